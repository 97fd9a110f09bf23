"""The timed loops. Each makes a number of calls and returns their nanoseconds."""

from __future__ import annotations

import functools
import inspect
from collections.abc import AsyncIterator, Awaitable, Iterable
from itertools import repeat
from typing import Any, Callable, NamedTuple

from paceline.worker import devices
from paceline.worker.clocks import clock
from paceline.worker.definition import Fresh
from paceline.worker.gpu_timing import HOT, GpuTime, GpuTimer
from paceline.worker.waiting import FirstResult, Waits, in_order, sync_takes_result

_IDLE_WAIT_NS = 50_000  # a longer wait for a GPU shows that it had work after all


class PeriodicSetUp(NamedTuple):
    """Work whose set-up may be run again between slices."""

    call: Callable[[], object]
    # Takes the nanoseconds of all slices so far, and returns whether it ran the set-up.
    renew: Callable[[int], bool]


class SelfTimed(NamedTuple):
    """Work that measures its own time."""

    call: Callable[[], int]  # returns the nanoseconds that count
    in_child: bool = False  # it waits for a child, whose time is not a thread pool's


class Inlined(NamedTuple):
    """Work that can also run in a loop of its own, which saves the time of calling a function."""

    call: Callable[[], object]
    repeat: Callable[[Iterable[None]], object]  # does the work once for each item


WORK_KINDS = (Fresh, PeriodicSetUp, SelfTimed, Inlined)


class Loop:
    """Times calls of one piece of work. The first call shows which kind of loop it needs."""

    def __init__(
        self,
        work: Callable[[], object] | Fresh | PeriodicSetUp | SelfTimed | Inlined,
        sync: Callable[..., object] | None,
        resolve: Callable[[Any], Any],
        waits: bool = False,
    ) -> None:
        """`resolve` awaits a value if needed. `waits` says that the work waits for its device."""
        self._waits_itself = waits
        self._make = work.make if isinstance(work, Fresh) else None
        self._call: Callable[..., Any] = work.call if isinstance(work, WORK_KINDS) else work
        self._times_itself = isinstance(work, SelfTimed)
        self.in_child = isinstance(work, SelfTimed) and work.in_child
        self.renew = work.renew if isinstance(work, PeriodicSetUp) else None
        self._repeat = work.repeat if isinstance(work, Inlined) else None
        self._sync = sync
        self._resolve = resolve
        self._awaits = self._is_async_generator = False
        self._device_waits: list[Callable[[], object]] = []
        self._waits = Waits()
        self._gpu_timer: GpuTimer | None = None
        self.on_device = False  # its calls give an accelerator work, or may do so
        self._may_be_off_device = False  # `probe_gpu` has yet to find that out

    def set_up_each_call(self, work: Fresh) -> None:
        """Switch to work with a new input for each call, keeping what the first call showed."""
        self._make, self._call, self.renew = work.make, work.call, None

    def arguments(self) -> tuple[Any, ...]:
        """Return the next call's arguments: a new input for `fresh` work, and otherwise none."""
        if self._make is None:
            return ()
        state = self._resolve(self._make())
        if self._sync is not None and not sync_takes_result(self._sync):
            self._sync()
        # Otherwise the call's time would include work that its set-up queued.
        for wait in self._device_waits:
            wait()
        return (state,)

    def first_call(
        self, arguments: tuple[Any, ...], keep: int = 0, nested_iterators: bool = True
    ) -> tuple[int, FirstResult]:
        """Make the first call and finish its work. Return its nanoseconds and its result.

        Of each iterator in the result, the first `keep` items are kept.
        """
        start = clock()
        box = [self._call(*arguments)]  # `FirstResult` counts references, so no name may hold it
        self._is_async_generator = inspect.isasyncgen(box[0])
        self._awaits = self._is_async_generator or inspect.isawaitable(box[0])
        if self._awaits:
            box = [
                self._resolve(_consume_async(box[0], keep) if self._is_async_generator else box[0])
            ]
        timed = clock() - start
        if self._times_itself:
            return box[0], FirstResult([None], None, 0)
        first = FirstResult(box, self._sync, keep)
        if self._waits_itself:
            first.gpus = devices.started_gpus()
        else:
            self._waits = first.finish(nested_iterators)
            # Searching the result takes time, which counts only if work went on meanwhile.
            timed = clock() - start if any(self._waits) else timed
        self._note_devices(first)
        return timed, first

    def _note_devices(self, first: FirstResult) -> None:
        """Keep what the first call has shown about the devices that this process uses."""
        self._device_waits = [gpu.wait for gpu in first.gpus]
        if self._sync is None:
            self._device_waits += [device.wait for device in first.devices if device.wait]
        accelerators = [device for device in first.devices if device.has_memory]
        self.on_device = bool(first.gpus or accelerators)
        if first.gpus and not self._awaits:
            self._gpu_timer = GpuTimer(first.gpus)
            are_all_seen = all(device.may_be_cuda for device in accelerators)
            self._may_be_off_device = are_all_seen and not first.is_on_accelerator()

    def probe_gpu(self) -> None:
        """Find out once whether the calls use the GPU, which another case may have started."""
        if self._may_be_off_device and self._gpu_timer:
            self._may_be_off_device = False
            self.on_device = self._gpu_timer.is_used_by(self._next_launch)

    def wake_gpu(self) -> None:
        """Have the GPU switch to this process, if the calls use one."""
        if self.on_device and self._gpu_timer:
            self._gpu_timer.wake()

    def time_on_gpu(self, calls: int, cache: str) -> GpuTime | None:
        """Make up to `calls` calls, and return their time on the GPU's clock, if there is one."""
        if self._gpu_timer is None or not self._gpu_timer.can_time:
            return None
        if self._make is not None:
            return self._gpu_timer.time_calls(self._next_launch, 1, cache)
        if cache == HOT:  # the other side has had the cache
            self.run(1)
        return self._gpu_timer.time_calls(self._next_launch, calls, cache)

    def _next_launch(self) -> Callable[[], object]:
        """Set the next call up, and return what makes it without waiting for a device's queue."""
        call, finish = functools.partial(self._call, *self.arguments()), self._waits.on_host
        return call if finish is None else lambda: finish(call())

    def run_once(self, arguments: tuple[Any, ...]) -> None:
        """Make one call with these `arguments`, and finish its work."""
        self._time_calls(1, functools.partial(self._call, *arguments))

    def run(self, calls: int) -> int:
        """Make `calls` calls, and return their total nanoseconds without any set-up."""
        if self._times_itself:
            return sum(self._call() for _ in range(calls))
        if self._make is None:
            return self._time_calls(calls, self._call)
        return sum(self._time_one_call(self.arguments()[0]) for _ in range(calls))

    def _time_calls(self, calls: int, call: Callable[[], Any]) -> int:
        """Return the nanoseconds of `calls` calls in a row, each waited for if it needs that."""
        (wait, drain, _), repeats = self._waits, repeat(None, calls)
        if self._awaits:
            awaitable_call = (
                (lambda: _consume_async(call(), 0)) if self._is_async_generator else call
            )
            timed = _time_async_calls(calls, awaitable_call, in_order(wait, drain))
            return int(self._resolve(timed))
        if drain is not None:
            return self._time_queued_calls(calls, call, drain)
        inlined, start = self._repeat, clock()
        if wait is not None:
            for _ in repeats:
                wait(call())
        elif inlined is not None:
            inlined(repeats)
        else:
            for _ in repeats:
                call()
        return clock() - start

    def _time_queued_calls(
        self, calls: int, call: Callable[[], Any], drain: Callable[[Any], object]
    ) -> int:
        """Return the nanoseconds of `calls` calls in a row, with one `drain` of their device."""
        wait, repeats = self._waits.each_call, repeat(None, calls - 1)
        start = clock()
        if wait is None:
            for _ in repeats:
                call()
            last = call()
        else:
            for _ in repeats:
                wait(call())
            wait(last := call())
        queued = clock()
        drain(last)
        drained = clock()
        counts = self.on_device or self._gpu_timer is None or drained - queued > _IDLE_WAIT_NS
        waited = drained - queued if counts else 0
        del last  # freeing a result is part of every call
        return queued - start + waited + clock() - drained

    def _time_one_call(self, state: Any) -> int:
        """Return the nanoseconds of one call of `fresh` work on its input `state`."""
        call = self._call
        if self._awaits or any(self._waits):
            return self._time_calls(1, lambda: call(state))
        start = clock()
        call(state)
        return clock() - start


async def _consume_async(generator: AsyncIterator[Any], keep: int) -> list[Any]:
    """Exhaust an asynchronous generator, and return its first `keep` items."""
    kept: list[Any] = []
    async for item in generator:
        if len(kept) < keep:
            kept.append(item)
    return kept


async def _time_async_calls(
    calls: int, call: Callable[[], Awaitable[Any]], wait: Callable[[Any], object] | None
) -> int:
    """Return the nanoseconds of `calls` awaited calls in a row."""
    repeats = repeat(None, calls)
    start = clock()
    for _ in repeats:
        result = await call()
        if wait is not None:
            wait(result)
    return clock() - start
