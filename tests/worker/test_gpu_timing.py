"""Calls on an asynchronous device, which is simulated together with the clock."""

import contextlib
import sys
from types import SimpleNamespace

import pytest
from simulated_gpu import EVENT_NS, LAUNCH_NS, QUEUE_LENGTH, WAIT_NS, SimulatedClock, SimulatedGpu

import paceline
from paceline.stats.paired import rounds
from paceline.stats.paired.rounds import Round
from paceline.worker import devices
from paceline.worker.definition import Definition
from paceline.worker.gpu_timing import GpuTime
from paceline.worker.instance import Instance, instance_of
from paceline.worker.protocol import Slice


@pytest.fixture
def gpu(monkeypatch):
    gpu = SimulatedGpu(SimulatedClock())
    monkeypatch.setattr(devices, "started_gpus", lambda: [gpu])
    for module in ("loops", "gpu_timing", "instance"):
        monkeypatch.setattr(f"paceline.worker.{module}.clock", gpu.clock)
    return gpu


def called_once(work, sync=None, **options):
    instance = Instance(Definition(lambda: work, [{}], sync, {}, options), {}, None)
    instance.first_call()
    instance.loop.probe_gpu()
    return instance


@pytest.mark.parametrize("kernel_ns", [2_000, 50_000])
def test_a_slice_waits_once_and_takes_the_longer_of_launching_and_running(gpu, kernel_ns):
    instance = called_once(lambda: gpu.launch(kernel_ns))
    gpu.run_other_process()
    piece = instance.slice(0, 100, False)
    assert piece.timed == 99 * max(kernel_ns, LAUNCH_NS) + kernel_ns + LAUNCH_NS + WAIT_NS
    assert piece.on_device and gpu.is_idle


def test_a_built_in_case_is_timed_without_its_own_wait(gpu):
    def call():
        call.launch()
        gpu.wait()

    call.launch = lambda: gpu.launch(2_000)
    instance = called_once(call, waits=True)
    before = gpu.waits
    instance.loop.run(50)
    assert gpu.waits == before + 1


@pytest.mark.parametrize("launch_ns", [LAUNCH_NS, 400_000])
@pytest.mark.parametrize(
    ("cache", "expected"), [("hot", 2_000 + EVENT_NS / 20), ("cleared", 5_000 + EVENT_NS)]
)
def test_the_gpus_time_leaves_out_the_launch_and_has_the_cache_as_asked(
    gpu, cache, expected, launch_ns
):
    loop = called_once(lambda: gpu.launch(2_000, "x", cold_ns=3_000, host_ns=launch_ns)).loop
    for _ in range(2):
        gpu.run_other_process()
        assert loop.time_on_gpu(20, cache) == (pytest.approx(expected), True)
        assert gpu.is_idle


def test_neither_time_has_the_work_of_a_fresh_set_up(gpu):
    def call(state):
        state.pop()
        gpu.launch(2_000)

    loop = called_once(paceline.fresh(lambda: gpu.launch(10**6) or [1], call)).loop
    assert loop.time_on_gpu(20, "cleared").nanoseconds == 2_000 + EVENT_NS
    assert loop.run(3) == 3 * (LAUNCH_NS + 2_000 + WAIT_NS)


def test_a_sync_runs_after_each_timed_call_but_not_between_the_events(gpu):
    loop = called_once(lambda: gpu.launch(2_000), sync=gpu.wait).loop
    assert loop.run(10) >= 10 * (LAUNCH_NS + 2_000 + WAIT_NS)
    assert loop.time_on_gpu(10, "hot") == (2_000 + EVENT_NS / 10, True)


def test_a_lazy_result_launches_its_work_between_the_events(gpu):
    loop = called_once(lambda: (gpu.launch(2_000) for _ in range(3))).loop
    assert loop.time_on_gpu(1, "cleared") == (6_000 + EVENT_NS, True)


@pytest.mark.parametrize("cause", ["waits", "fills the queue"])
def test_a_call_that_cannot_be_queued_ahead_is_known_to_have_gaps(gpu, cause):
    calls = {
        "waits": lambda: (gpu.launch(2_000), gpu.wait()),
        "fills the queue": lambda: [gpu.launch(2_000) for _ in range(2 * QUEUE_LENGTH)],
    }
    loop = called_once(calls[cause]).loop
    assert loop.on_device and not loop.time_on_gpu(1, "cleared").is_gapless


def test_a_gpu_whose_driver_has_no_events_is_still_waited_for(gpu):
    gpu.can_time, gpu.hold, gpu.begin = False, None, None
    instance = called_once(lambda: gpu.launch(50_000))
    piece = instance.slice(0, 10, False)
    assert piece.on_device and piece.timed > 500_000
    assert instance.loop.time_on_gpu(10, "hot") is None


def test_a_case_on_the_processor_pays_nothing_for_another_cases_gpu(gpu):
    piece = called_once(lambda: gpu.clock.spend(500)).slice(0, 10, False)
    assert (piece.timed, piece.on_device) == (5_000, False)


def test_a_rare_kernel_of_such_a_case_still_counts(gpu):
    calls = iter(range(1000))
    instance = called_once(lambda: next(calls) == 50 and gpu.launch(10**6))
    assert not instance.loop.on_device
    assert instance.slice(0, 100, False).timed > 10**6 and gpu.is_idle


def test_jax_arrays_on_a_gpu_are_waited_for_once_and_its_peak_is_the_calls_own(monkeypatch):
    class Device:
        platform, id, in_use, peak = "gpu", 0, 0, 9_000  # the peak is from compiling

        def memory_stats(self):
            return {"bytes_in_use": self.in_use, "peak_bytes_in_use": self.peak}

    class Array:
        def __init__(self, size, dtype=None):
            self.size, self.sharding = size, SimpleNamespace(device_set={device})
            device.in_use += size
            device.peak = max(device.peak, device.in_use)

        def __del__(self):
            device.in_use -= self.size

        def block_until_ready(self):
            waits.append(1)

    device, waits = Device(), []
    numpy = SimpleNamespace(zeros=Array)
    jax = SimpleNamespace(Array=Array, numpy=numpy, default_device=contextlib.nullcontext)
    monkeypatch.setitem(sys.modules, "jax", jax)
    instance = instance_of(lambda: Array(500))
    peaks = instance.peak_memory()
    assert (peaks.on_devices, peaks.unseen, device.in_use) == (500, None, 0)
    waits.clear()
    assert instance.slice(0, 10, False).on_device and waits == [1]


def test_time_without_a_core_disturbs_a_round_on_a_device_but_is_not_taken_off():
    piece = Slice(1000, 1000, 600, 0, 400, 0, 0, 0, on_device=True)
    assert (rounds.own_time(piece), rounds.own_time(piece._replace(on_device=False))) == (1000, 600)
    turn = Round(1, (piece,))
    assert not rounds.is_undisturbed(turn) and not rounds.mostly_computes([turn])


def test_five_percent_of_a_small_kernel_shows_through_jitter_and_a_busy_host(gpu):
    gpu.jitter = 0.03
    delays = iter([10**6 * (n % 150 == 149) for n in range(10_000)])
    sides = [
        called_once(lambda ns=ns: gpu.launch(ns, host_ns=LAUNCH_NS + next(delays))).loop
        for ns in (2_000, 2_100)
    ]
    timed = [[side.time_on_gpu(100, "hot") for side in sides] for _ in range(16)]
    assert not all(each.is_gapless for turn in timed for each in turn)
    base, head = rounds.typical_gpu_seconds(timed)
    assert (base, head / base) == (pytest.approx(2.04e-6, rel=0.01), pytest.approx(1.05, abs=0.01))


def test_rounds_with_gaps_are_left_out_even_if_they_are_most():
    gapless, late = (
        [GpuTime(1e3, True), GpuTime(2e3, True)],
        [GpuTime(1e3, True), GpuTime(9e3, False)],
    )
    assert rounds.typical_gpu_seconds([late, gapless, late]) == [1e-6, 2e-6]
