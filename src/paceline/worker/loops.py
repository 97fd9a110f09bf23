"""The timed loops. Each makes a number of calls and returns their nanoseconds."""

from __future__ import annotations

import inspect
from collections.abc import AsyncIterator, Awaitable
from itertools import repeat
from typing import Any, Callable, NamedTuple

from paceline.worker.clocks import clock
from paceline.worker.definition import Fresh
from paceline.worker.waiting import FirstResult, sync_takes_result


class PeriodicSetUp(NamedTuple):
    """Work whose set-up may be run again between slices."""

    call: Callable[[], object]
    # Takes the nanoseconds of all slices so far, and returns whether it ran the set-up.
    renew: Callable[[int], bool]


class SelfTimed(NamedTuple):
    """Work that measures its own time."""

    call: Callable[[], int]  # returns the nanoseconds that count
    in_child: bool = False  # it waits for a child, whose time is not a thread pool's


WORK_KINDS = (Fresh, PeriodicSetUp, SelfTimed)


class Loop:
    """Times calls of one piece of work. The first call shows which kind of loop it needs."""

    def __init__(
        self,
        work: Callable[[], object] | Fresh | PeriodicSetUp | SelfTimed,
        sync: Callable[..., object] | None,
        resolve: Callable[[Any], Any],
        waits: bool = False,
    ) -> None:
        """`resolve` awaits a value if needed. `waits` says that the work waits for its device."""
        self._waits = waits
        self._make = work.make if isinstance(work, Fresh) else None
        self._call: Callable[..., Any] = work.call if isinstance(work, WORK_KINDS) else work
        self._times_itself = isinstance(work, SelfTimed)
        self.in_child = isinstance(work, SelfTimed) and work.in_child
        self.renew = work.renew if isinstance(work, PeriodicSetUp) else None
        self._sync = sync
        self._resolve = resolve
        self._awaits = self._is_async_generator = False
        self._device_waits: list[Callable[[], object]] = []
        self._wait: Callable[[Any], object] | None = None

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
        self._wait = None if self._waits else first.finish(nested_iterators)
        if self._sync is None:
            self._device_waits = [device.wait for device in first.devices if device.wait]
        # Searching the result takes time, which counts only if work went on meanwhile.
        return timed if self._wait is None else clock() - start, first

    def run(self, calls: int) -> int:
        """Make `calls` calls, and return their total nanoseconds without any set-up."""
        if self._times_itself:
            return sum(self._call() for _ in range(calls))
        if self._make is None:
            return self._time_calls(calls, self._call)
        return sum(self._time_one_call(self.arguments()[0]) for _ in range(calls))

    def _time_calls(self, calls: int, call: Callable[[], Any]) -> int:
        """Return the nanoseconds of `calls` calls in a row, each waited for if it needs that."""
        wait, repeats = self._wait, repeat(None, calls)
        if self._awaits:
            awaitable_call = (
                (lambda: _consume_async(call(), 0)) if self._is_async_generator else call
            )
            return int(self._resolve(_time_async_calls(calls, awaitable_call, wait)))
        start = clock()
        if wait is None:
            for _ in repeats:
                call()
        else:
            for _ in repeats:
                wait(call())
        return clock() - start

    def _time_one_call(self, state: Any) -> int:
        """Return the nanoseconds of one call of `fresh` work on its input `state`."""
        call = self._call
        if self._awaits or self._wait is not None:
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
