"""Sets a case up, times its calls, measures its peak memory, and tears it down."""

from __future__ import annotations

import contextlib
import gc
import inspect
import sys
from collections.abc import Sequence
from typing import Any, Callable, ContextManager, NamedTuple

from paceline.worker import devices, parts
from paceline.worker.clocks import clock, process_clock
from paceline.worker.definition import Definition
from paceline.worker.loops import WORK_KINDS, Loop
from paceline.worker.phases import marker
from paceline.worker.platforms import WINDOWS, memory, scheduling
from paceline.worker.protocol import Slice
from paceline.worker.seeds import seed_generators
from paceline.worker.waiting import FirstResult

_SECOND_CALL_BELOW_NS = 100_000_000
_LONG_CALL_NS = 25_000_000  # cold caches cost such a call next to nothing
_OWN_ALLOCATORS = ("torch", "jax", "tensorflow", "mxnet", "onnxruntime", "tvm")  # not tracemalloc's


class FirstCall(NamedTuple):
    """The times and the result of a case's first call."""

    slice: Slice
    began: int  # the process's processor time
    collecting: int  # nanoseconds of it in full garbage collections, which earlier cases caused
    result: FirstResult
    arguments: tuple[Any, ...]  # the state that `paceline.fresh` made for it


class Peaks(NamedTuple):
    """The bytes that a case's calls needed at most, on the host and on accelerators."""

    bytes: int
    on_devices: int | None = None
    unseen: str | None = None  # memory that the work uses, and that neither figure includes


class _FullCollections:
    """Adds up the time that full garbage collections take within a `with` block."""

    nanoseconds = 0

    def __enter__(self) -> _FullCollections:
        gc.callbacks.append(self._on_collection)
        return self

    def __exit__(self, *_: object) -> None:
        gc.callbacks.remove(self._on_collection)

    def _on_collection(self, phase: str, info: dict[str, int]) -> None:
        if info["generation"] == 2:
            self.nanoseconds += clock() if phase == "stop" else -clock()


class Instance:
    """A case that is set up, by calling its benchmark function when this is made."""

    def __init__(self, definition: Definition, params: dict[str, Any], seed: int | None) -> None:
        self._events: Any = None
        self._generator: Any = None
        self._timed_ns = 0
        self.call_ns = 0  # of the latest call
        if seed is not None:
            seed_generators(seed)
        work = self._resolve(definition.function(**params))
        if inspect.isgenerator(work) or inspect.isasyncgen(work):
            self._generator = work
            work = self._advance()
        if not (callable(work) or isinstance(work, WORK_KINDS)):
            raise TypeError(
                f"the benchmark gave {type(work).__name__}, not a callable; "
                "end it with `return lambda: work()`"
            )
        if inspect.iscoroutinefunction(work):  # starting the event loop is no part of a first call
            self._resolve(_nothing())
        waits = "waits" in definition.options
        if waits and hasattr(work, "launch"):  # the same call of a built-in case, without its wait
            work, waits = work.launch, False
        self.loop = Loop(work, definition.sync, self._resolve, waits)

    def first_call(self, keep: int = 0, nested_iterators: bool = True) -> FirstCall:
        """Make and time the first call. The arguments are those of `Loop.first_call`."""
        loop = self.loop
        results: list[FirstResult] = []

        def call() -> int:
            timed, result = loop.first_call(arguments, keep, nested_iterators)
            results.append(result)
            return timed

        arguments = loop.arguments()
        marker.end_set_up()
        began = process_clock()
        with _FullCollections() as collections:
            measured = self._measure_slice(call, False)
        self.call_ns = measured.timed
        return FirstCall(measured, began, collections.nanoseconds, results[0], arguments)

    def slice(self, discard: int, calls: int, threads: bool, renew: bool = True) -> Slice:
        """Make `discard` untimed calls, then time `calls` more.

        With `threads`, the waits of other threads are read too. With `renew`, a case that replaces
        its inputs from time to time may do so first.
        """
        loop = self.loop
        if renew and loop.renew and loop.renew(self._timed_ns) and self.call_ns < _LONG_CALL_NS:
            loop.run(1)  # to warm the new inputs up
        loop.wake_gpu()
        discarded = loop.run(discard) if discard else 0
        parts.begin_slice()
        measured = self._measure_slice(lambda: loop.run(calls), threads, discarded)
        parts.end_slice(measured.timed / calls)
        self._timed_ns += measured.timed
        self.call_ns = measured.timed // calls
        return measured

    def count(self, calls: int, counters: Sequence[str]) -> dict[str, float]:
        """Make some untimed calls, and return how much each counter rose per call."""
        before = read_counters(counters)
        self.loop.run(calls)
        return {name: (now - before[name]) / calls for name, now in read_counters(counters).items()}

    def _measure_slice(self, work: Callable[[], int], threads: bool, discarded: int = 0) -> Slice:
        """Run `work`, which returns its timed nanoseconds, and add the kernel's accounting."""
        others_waited = scheduling.others_waited() if threads else 0
        processor, everyone, sleeps = scheduling.usage()
        waited = scheduling.waited()
        start = clock()
        timed = work()
        elapsed = clock() - start
        waited = scheduling.waited() - waited
        processor_after, everyone_after, sleeps_after = scheduling.usage()
        processor = processor_after - processor
        return Slice(
            timed=timed,
            elapsed=elapsed,
            processor=processor,
            others=0 if self.loop.in_child else max(0, everyone_after - everyone - processor),
            waited=waited,
            others_waited=max(0, scheduling.others_waited() - others_waited) if threads else 0,
            sleeps=sleeps_after - sleeps if sleeps >= 0 else -1,
            discarded=discarded,
            on_device=self.loop.on_device,
        )

    def peak_memory(self, watch: ContextManager[None] | None = None) -> Peaks:
        """Measure how much memory the first calls need above what the set-up holds.

        `watch` is entered around those calls.
        """
        arguments = self.loop.arguments()
        gc.collect()
        with memory.PeakMeter() as meter, watch or contextlib.nullcontext():
            timed, result = self.loop.first_call(arguments)
            used = [each for each in result.devices or devices.in_use() if each.has_memory]
            del result
            if not arguments and timed < _SECOND_CALL_BELOW_NS:
                self.loop.run(1)
        unseen = [f"the memory of {each.name}" for each in used if not each.watch_peak]
        if not meter.is_resident:
            unseen += [f"what {name} allocates" for name in _OWN_ALLOCATORS if name in sys.modules]
        return Peaks(meter.bytes, self._device_peak(used), unseen[0] if unseen else None)

    def _device_peak(self, used: Sequence[devices.Device]) -> int | None:
        """Return the peak bytes of one more call, on those of these devices that report theirs.

        A first call also holds the workspaces and tuning buffers that a library makes once.
        """
        watchers = [each.watch_peak for each in used if each.watch_peak]
        if not watchers:
            return None
        arguments = self.loop.arguments()
        readers = [watch() for watch in watchers]
        try:
            self.loop.run_once(arguments)
        finally:
            peaks = [read() for read in readers]
        return sum(peaks)

    def close(self) -> None:
        """Run the benchmark's tear-down, which is whatever follows its `yield`."""
        try:
            if self._generator is not None and self._advance() is not None:
                raise TypeError("the benchmark yielded twice; yield one callable, then tear down")
        finally:
            # The loop refers back to this object, which would keep the inputs alive.
            del self.loop
            if self._events is not None:
                self._events.close()

    def _advance(self) -> Any:
        """Run a generator benchmark up to its next `yield`, and return what that gives."""
        if inspect.isgenerator(self._generator):
            return next(self._generator, None)
        try:
            return self._resolve(self._generator.__anext__())
        except StopAsyncIteration:
            return None

    def _resolve(self, value: Any) -> Any:
        """Await `value` if it needs it. Set-up, calls and tear-down share one event loop."""
        if not inspect.isawaitable(value):
            return value
        import asyncio

        if self._events is None:
            running = value.get_loop() if isinstance(value, asyncio.Future) else None
            self._events = running or asyncio.new_event_loop()
            asyncio.set_event_loop(self._events)
        return self._events.run_until_complete(value)


def read_counters(names: Sequence[str], children_only: bool = False) -> dict[str, float]:
    """Return these `getrusage` fields, summed over this process and its finished children.

    Windows has no such counters, so there the result is empty.
    """
    if WINDOWS or not names:
        return {}
    import resource

    usages = [resource.getrusage(resource.RUSAGE_CHILDREN)]
    if not children_only:
        usages.append(resource.getrusage(resource.RUSAGE_SELF))
    return {name: sum(getattr(usage, name) for usage in usages) for name in names}


async def _nothing() -> None:
    pass


def instance_of(work: Any) -> Instance:
    """Return an instance for a callable that needs no further set-up."""
    return Instance(Definition(lambda: work, [{}], None, {}, {}), {}, None)
