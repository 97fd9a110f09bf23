"""A call is over only when the work that it started is."""

import collections
import dataclasses
import io
import itertools
import sys
from types import SimpleNamespace

import pytest

from paceline.worker import waiting
from paceline.worker.instance import instance_of

Named = collections.namedtuple("Named", "label value")


@dataclasses.dataclass
class Data:
    value: object


class Plain:
    def __init__(self, value):
        self._value = value


NESTINGS = {
    "bare": lambda x: x,
    "tuple": lambda x: (1.0, x),
    "dict": lambda x: {"loss": 1.0, "state": {"w": [x]}},
    "named tuple": lambda x: Named("a", x),
    "dataclass": lambda x: [Data((None, x))],
    "generator": lambda x: ({"step": each} for each in [x]),
    "beside a long list": lambda x: (list(range(100_000)), x),
    "after many others": lambda x: [*([n] for n in range(20_000)), x],
}


def events_of(call, events, monkeypatch):
    """Of two calls after the first."""
    instance = instance_of(call)
    instance.first_call()
    assert "wait" in events
    events.clear()
    monkeypatch.setattr("paceline.worker.loops.clock", lambda: events.append("clock") or 0)
    instance.loop.run(2)
    instance.close()
    return events


WAITED = ["clock", "call", "wait", "call", "wait", "clock"]


@pytest.mark.parametrize("method", ["block_until_ready", "wait_to_read"])
@pytest.mark.parametrize("nesting", NESTINGS)
def test_a_lazy_array_is_waited_for_wherever_it_is(nesting, method, monkeypatch):
    events = []
    lazy = type("Lazy", (), {method: lambda _: events.append("wait")})
    nest = NESTINGS[nesting]
    assert events_of(lambda: events.append("call") or nest(lazy()), events, monkeypatch) == WAITED


def test_beside_jax_any_object_may_hold_one(monkeypatch):
    events = []
    lazy = type("Lazy", (), {"block_until_ready": lambda _: events.append("wait")})
    monkeypatch.setitem(sys.modules, "jax", SimpleNamespace())
    assert events_of(lambda: events.append("call") or Plain(lazy()), events, monkeypatch) == WAITED


def frameworks(wait):
    """Stand-ins for what needs a GPU, with the calls that each framework documents."""
    started = SimpleNamespace(is_initialized=lambda: True, synchronize=wait)
    idle = SimpleNamespace(is_initialized=lambda: False, synchronize=lambda: 1 / 0)
    gpu = SimpleNamespace(id=0, synchronize=wait)
    return {
        "cuda": ("torch", SimpleNamespace(cuda=started, xpu=idle)),
        "xpu": ("torch", SimpleNamespace(cuda=idle, xpu=started)),
        "mps": ("torch", SimpleNamespace(cuda=idle, mps=SimpleNamespace(is_available=lambda: True, synchronize=wait))),
        "npu": ("torch", SimpleNamespace(npu=started, device=lambda _: SimpleNamespace(type="npu"))),
        "cupy": ("cupy", SimpleNamespace(cuda=SimpleNamespace(Device=lambda: gpu))),
        "mxnet": ("mxnet", SimpleNamespace(nd=SimpleNamespace(waitall=wait))),
        "tensorflow": ("tensorflow", SimpleNamespace(
            config=SimpleNamespace(experimental=None, get_visible_devices=lambda: [SimpleNamespace(device_type=kind) for kind in ("CPU", "GPU", "GPU")]),
            test=SimpleNamespace(experimental=SimpleNamespace(sync_devices=wait)),
        )),
    }  # fmt: skip


@pytest.mark.parametrize("device", frameworks(None))
def test_a_slice_waits_for_its_device_whatever_its_calls_return(device, monkeypatch):
    events = []
    monkeypatch.setitem(sys.modules, *frameworks(lambda: events.append("wait"))[device])
    seen = events_of(lambda: events.append("call"), events, monkeypatch)
    work = [each for each in seen if each != "clock"]
    assert work == (WAITED[1:-1] if device == "mxnet" else ["call", "call", "wait"])
    assert seen[0] == seen[-1] == "clock"


class Cuda:
    """Two GPUs, of which the second is in use though the first is the current one."""

    def __init__(self):
        self.waited, self.held, self.peak = set(), 1000, 9000
        self.is_initialized, self.device_count, self.current_device = lambda: True, lambda: 3, int

    def synchronize(self, index=None):
        self.waited.add(index or 0)

    def memory_reserved(self, index):
        return self.held * (index == 1)

    def memory_allocated(self, index):
        return self.held * (index == 1)

    def max_memory_allocated(self, index):
        return self.peak * (index == 1)

    def reset_peak_memory_stats(self, index):
        self.peak = self.held if index == 1 else self.peak

    def work(self):
        self.peak = max(self.peak, self.held + 500)


def test_every_gpu_in_use_is_waited_for_and_its_peak_is_read(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(cuda=(cuda := Cuda())))
    peaks = instance_of(cuda.work).peak_memory()
    assert (cuda.waited, peaks.on_devices, peaks.unseen) == ({0, 1}, 500, None)


@pytest.mark.parametrize(("device", "named"), [("mps", "mps"), ("cupy", "CuPy"), ("mxnet", None)])
def test_memory_that_cannot_be_read_is_named(device, named, monkeypatch):
    monkeypatch.setitem(sys.modules, *frameworks(lambda: None)[device])
    unseen = instance_of(lambda: None).peak_memory().unseen
    assert named in unseen if named else unseen is None


def test_without_the_kernels_peak_a_frameworks_own_allocations_are_unseen(monkeypatch):
    monkeypatch.setattr("paceline.worker.platforms.memory.reset_peak", lambda: False)
    assert instance_of(lambda: None).peak_memory().unseen is None
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace())
    assert "torch" in instance_of(lambda: None).peak_memory().unseen


@pytest.mark.parametrize(
    "kind", ["generator", "map", "in a dict", "in a namespace", "nested", "async"]
)
def test_a_returned_iterator_is_consumed(kind):
    seen = []

    async def produce():
        for n in range(300):
            yield seen.append(n)

    calls = {
        "generator": lambda: (seen.append(n) for n in range(300)),
        "map": lambda: map(seen.append, range(300)),
        "in a dict": lambda: {"rows": map(seen.append, range(300))},
        "in a namespace": lambda: SimpleNamespace(rows=map(seen.append, range(300))),
        "nested": lambda: (map(seen.append, range(n, n + 2)) for n in range(0, 300, 2)),
        "async": produce,
    }
    instance = instance_of(calls[kind])
    instance.first_call()
    instance.loop.run(2)
    instance.close()
    assert seen == [*range(300)] * 3


def test_files_counters_and_an_objects_own_iterators_are_left_alone(monkeypatch):
    monkeypatch.setitem(sys.modules, "jax", SimpleNamespace())
    file, count, own = io.StringIO("a\nb"), itertools.count(), iter([1, 2])
    instance = instance_of(lambda: (file, count, Plain(own)))
    instance.first_call()
    instance.loop.run(1)
    assert (file.tell(), next(count), next(own)) == (0, 0, 1)


@pytest.mark.parametrize("returned", ["state", "a copy of it", "the loader"])
def test_a_loader_that_later_calls_need_is_left_alone(returned):
    state = {"loader": (n for n in itertools.count()), "seen": []}

    def step():
        state["seen"].append(next(state["loader"]))
        results = {"state": state, "a copy of it": dict(state), "the loader": state["loader"]}
        return results.pop(returned)

    instance = instance_of(step)
    instance.first_call()
    instance.loop.run(2)
    assert state["seen"] == [0, 1, 2]


def test_an_endless_generator_is_refused_with_the_way_out(monkeypatch):
    monkeypatch.setattr(waiting, "MAX_ITEMS", 1000)
    with pytest.raises(ValueError, match="do not return it"):
        instance_of(lambda: (n for n in itertools.count())).first_call()
