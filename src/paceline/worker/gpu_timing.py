"""Times calls on a GPU's own clock, without the time that the host takes to launch them.

The GPU is held up while the host queues the calls between two events. It then runs them with no
gaps, so neither a slow launch nor a busy host is in the time between those events.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Callable, NamedTuple, Protocol

from paceline.worker.clocks import clock

CLEARED, HOT = CACHE_STATES = ("cleared", "hot")
# A longer call either spends its wall time on the GPU anyway, or launches too much to be queued.
LONGEST_CALL_NS = 100_000_000

# More calls at once would fill the queue of launches, of which JAX allows 32.
_MOST_CALLS = {CLEARED: 8, HOT: 24}
_HOLD_FACTOR, _HOLD_MARGIN_NS = 1.5, 200_000
_PROBES = 3
_LEAST_WORK_NS = 700  # less than the launch of an empty kernel takes on the GPU


# Does any set-up that the next calls need, and returns the call, which only queues its work.
MakeCall = Callable[[], Callable[[], object]]


class GpuError(Exception):
    """Raised when a GPU reports an error, which may be that of an earlier kernel."""


class Gpu(Protocol):
    """A GPU that runs queued work in order. Only `wait` blocks the host."""

    @property
    def can_time(self) -> bool:
        """Whether it can do more than `wait`."""

    def wait(self) -> None:
        """Return when all queued work is done. Raise `GpuError` if any of it has failed."""

    def hold(self, nanoseconds: int) -> None:
        """Queue a pause, which touches no memory."""

    def clear_cache(self) -> None:
        """Queue work that pushes everything else out of the cache."""

    def begin(self, span: int) -> None:
        """Queue the event that starts the span of this number."""

    def end(self, span: int) -> None:
        """Queue the event that ends it."""

    def has_begun(self, span: int) -> bool:
        """Return whether the GPU has reached the start of a span."""

    def nanoseconds(self, span: int) -> float:
        """Return the time between a span's events, which must both have been reached."""


class GpuTime(NamedTuple):
    """What a GPU's clock showed for some calls."""

    nanoseconds: float  # of one call
    # All were queued before the first began. If not, the time has gaps in which the GPU was idle.
    is_gapless: bool


class GpuTimer:
    """Times one case on the GPUs that its process uses. The slowest of those gives the time."""

    def __init__(self, gpus: Sequence[Gpu]) -> None:
        self._gpus = gpus
        self._launch_ns: float | None = None  # the host's time to queue one call

    def wake(self) -> None:
        """Have the GPUs switch to this process, which would otherwise delay its next call."""
        for gpu in self._gpus if self.can_time else ():
            gpu.hold(0)
            gpu.wait()

    @property
    def can_time(self) -> bool:
        return all(gpu.can_time for gpu in self._gpus)

    def time_calls(self, make: MakeCall, calls: int, cache: str) -> GpuTime:
        """Time up to `calls` calls: each after clearing the cache, or all in a row if it is hot."""
        calls = min(calls, _MOST_CALLS[cache])
        batch = _Batch(calls, 1, clears=True) if cache == CLEARED else _Batch(1, calls, False)
        if self._launch_ns is None:  # with no hold, the host shows how long it needs
            for gpu in self._gpus if batch.clears else ():
                gpu.clear_cache()  # the first time takes an allocation
            self._launch_ns = self._run(make(), batch, 0)[0] / calls
        hold_ns = min(_HOLD_FACTOR * self._launch_ns * calls, 2 * LONGEST_CALL_NS) + _HOLD_MARGIN_NS
        _, is_gapless = self._run(make(), batch, int(hold_ns))
        spans = (max(gpu.nanoseconds(span) for gpu in self._gpus) for span in range(batch.spans))
        return GpuTime(sum(spans) / calls, is_gapless)

    def is_used_by(self, make: MakeCall) -> bool:
        """Return whether a call gives a GPU any work. In doubt, it does."""
        if not self.can_time:
            return True

        def spans(make: MakeCall) -> Iterator[float]:
            timer = GpuTimer(self._gpus)
            return (timer.time_calls(make, 1, HOT).nanoseconds for _ in range(_PROBES))

        # A span is too long if the host fell behind, but never too short.
        least = min(spans(lambda: lambda: None)) + _LEAST_WORK_NS
        return all(each > least for each in spans(make))

    def _run(self, call: Callable[[], object], batch: _Batch, hold_ns: int) -> tuple[int, bool]:
        """Queue a hold and then a batch, and wait for them.

        Return the host's nanoseconds of queueing, and whether the hold outlasted that.
        """
        gpus = self._gpus
        for gpu in gpus:
            gpu.hold(hold_ns)
        start = clock()
        for span in range(batch.spans):
            for gpu in gpus:
                if batch.clears:
                    gpu.clear_cache()
                gpu.begin(span)
            for _ in range(batch.calls):
                call()
            for gpu in gpus:
                gpu.end(span)
        queueing, is_gapless = clock() - start, not any(gpu.has_begun(0) for gpu in gpus)
        for gpu in gpus:
            gpu.wait()
        return queueing, is_gapless


class _Batch(NamedTuple):
    """What is queued behind one hold."""

    spans: int
    calls: int  # in each span
    clears: bool  # the cache, before each span
