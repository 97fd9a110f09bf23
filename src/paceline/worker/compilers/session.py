"""Answers the requests with which the parent measures a case's compilation.

Ordinary workers only call the functions here, which install no hook.
"""

from __future__ import annotations

import contextlib
import math
import os
import signal
import statistics
import sys
import tempfile
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from paceline.worker import private_api, protocol

if TYPE_CHECKING:
    from paceline.worker.compilers.watcher import Watcher
    from paceline.worker.instance import Instance

JAX, DYNAMO, INDUCTOR, INDUCTOR_ON_GPU = "jax", "dynamo", "inductor", "inductor on a GPU"
INDUCTOR_CACHE = "TORCHINDUCTOR_CACHE_DIR"
_SLICE_NS, _ROUNDS, _LONG_CALL_NS = 20e6, 5, 0.5e9
# The eager calls are given up after so many seconds, plus those of so many compiled calls.
_EAGER_SECONDS, _EAGER_CALLS = 3.0, 100


class _OutOfTime(BaseException):
    """Abandons an eager call. A benchmark's own `except Exception` does not catch it."""


def compilers_in_use() -> list[str]:
    """Name the compilers that this process has used, whose code the latest case may thus run."""
    names = [JAX] * private_api.has_jax_started()
    if private_api.dynamo_records():
        is_on_gpu = sys.modules["torch"].cuda.is_initialized()
        inductor = INDUCTOR_ON_GPU if is_on_gpu else INDUCTOR
        names.append(inductor if private_api.has_inductor_run() else DYNAMO)
    return names


def lasting_cache_folder() -> str:
    """Return a folder for Inductor's cache that this side's workers share during one command."""
    own = os.path.dirname(os.environ[protocol.IMPORTS_VARIABLE])
    return os.path.join(own, f"compiled-{private_api.torch_build()}")


@contextlib.contextmanager
def lasting_cache() -> Iterator[None]:
    """Have Inductor use that folder within a block, and then this worker's own again."""
    own = os.environ[INDUCTOR_CACHE]
    os.environ[INDUCTOR_CACHE] = lasting_cache_folder()
    try:
        yield
    finally:
        os.environ[INDUCTOR_CACHE] = own


class CompilerSession:
    """The watchers of a worker. Each action of the request `compiler` has a method of its name."""

    def __init__(self) -> None:
        self._watchers: dict[str, Watcher] = {}  # by framework
        self._started: set[str] = set()
        self._own_folder = os.environ.get(INDUCTOR_CACHE)  # removed with this worker
        self._folder = ""

    def answer(self, action: str, instance: Instance | None, **arguments: Any) -> dict[str, Any]:
        """Serve a request. `instance` is the case that is set up, if any is."""
        if action == "speedup":
            assert instance is not None
            return {"speedup": self.speedup(instance)}
        return dict(getattr(self, action)(**arguments))

    def empty_caches(self, compilers: Sequence[str]) -> dict[str, Any]:
        """Start these compilers, and empty their caches both in memory and on disk."""
        for name in set(compilers) - self._started:
            self._start(name)
            self._started.add(name)
        if self._own_folder:
            os.makedirs(self._own_folder, exist_ok=True)
        self._folder = tempfile.mkdtemp(dir=self._own_folder)
        return self.keep_disk_cache()

    def keep_disk_cache(self) -> dict[str, Any]:
        """Empty the caches in memory, as starting the program again would."""
        for framework, watcher in self._watchers.items():
            watcher.reset(os.path.join(self._folder, framework))
        return {}

    def compiled(self) -> dict[str, Any]:
        """Return the fields of `Compiled` for all compilers together, or none if none has run."""
        found = [each for watcher in self._watchers.values() if (each := watcher.compiled())]
        if not found:
            return {}
        breaks = [each.graph_breaks for each in found if each.graph_breaks is not None]
        return {
            "seconds": sum(each.seconds for each in found),
            "recompilations": [event for each in found for event in each.recompilations],
            "graph_breaks": breaks[0] if breaks else None,
        }

    def speedup(self, instance: Instance) -> float | None:
        """Return an eager call's time over a compiled one's, or None if eager calls fail."""
        run = instance.loop.run
        call_ns = max(1, run(1))
        try:
            with _time_limit(_EAGER_SECONDS + _EAGER_CALLS * call_ns / 1e9):
                with self._eager():
                    run(1)  # in which JAX compiles each operator
                    eager_ns = max(1, run(1))
                if eager_ns > _LONG_CALL_NS:
                    return eager_ns / call_ns
                ratios = [self._one_round(instance, call_ns, eager_ns) for _ in range(_ROUNDS)]
        except (Exception, _OutOfTime):  # it may need more memory, or work only when compiled
            return None
        return statistics.median(ratios)

    def _one_round(self, instance: Instance, call_ns: int, eager_ns: int) -> float:
        """Time a slice of compiled calls and one of eager calls, and return the ratio of a call."""
        calls, eager_calls = (math.ceil(_SLICE_NS / each) for each in (call_ns, eager_ns))
        compiled = instance.loop.run(calls) / calls
        with self._eager():
            return instance.loop.run(eager_calls) / eager_calls / max(1.0, compiled)

    @contextlib.contextmanager
    def _eager(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            for watcher in self._watchers.values():
                stack.enter_context(watcher.eager())
            yield

    def _start(self, name: str) -> None:
        """Watch a compiler, and get what it does only once in a process out of the way."""
        if name == JAX:
            from paceline.worker.compilers.xla import XlaWatcher

            self._watchers["jax"] = xla = XlaWatcher()
            xla.start()
            return
        from paceline.worker.compilers.dynamo import DynamoWatcher

        dynamo = self._watchers.get("torch")
        self._watchers["torch"] = dynamo = (
            dynamo if isinstance(dynamo, DynamoWatcher) else DynamoWatcher()
        )
        # Inductor builds programs to find out about the processor, which takes many seconds.
        dynamo.reset(lasting_cache_folder())
        backend = "aot_eager" if name == DYNAMO else "inductor"
        dynamo.start(backend, "cuda" if name == INDUCTOR_ON_GPU else "cpu")


@contextlib.contextmanager
def _time_limit(seconds: float) -> Iterator[None]:
    """Raise `_OutOfTime` in the block after so many seconds, where the system has alarms."""
    if sys.platform == "win32":
        yield
        return

    def give_up(*_: object) -> None:
        raise _OutOfTime

    before = signal.signal(signal.SIGALRM, give_up)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
