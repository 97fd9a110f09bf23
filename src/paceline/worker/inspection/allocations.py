"""Finds the lines of code that hold the memory at a call's peak.

It watches the same memory level that `peak_memory` comes from, so it sees every allocator,
including native ones.
"""

from __future__ import annotations

import collections
import contextlib
import os
import sys
import tracemalloc
from collections.abc import Iterator
from typing import Any, Callable, Tuple

from paceline.worker.platforms import memory

Place = Tuple[Tuple[str, str, int], ...]  # name, file and line of each call, the outermost first
_RECENT_ALLOCATIONS = 200  # how many are searched for the one that a release belongs to
_SMALL = 64 * 1024
_MAX_DEPTH = 200


class AllocationTracker:
    """Attributes changes of the memory level to call stacks, and keeps who held the peak."""

    def __init__(self) -> None:
        self._entries: list[tuple[Place, int]] = []
        self._held = collections.Counter()  # type: collections.Counter[Place]
        self._level = self._peak = 0
        self.at_peak: dict[Place, int] = {}

    def enter(self, place: Place, change: int, transient: int) -> None:
        """Record that the memory level moved by `change` bytes while `place` was running.

        `transient` more bytes were held on top of the new level, and are already free again.
        """
        rise = max(0, change + transient)
        if self._level + rise > self._peak:
            self._peak = self._level + rise
            self.at_peak = {**self._held, place: self._held[place] + rise}
        if change > 0:
            self._level += change
            self._held[place] += change
            if change < _SMALL and self._entries and self._entries[-1][0] == place:
                change += self._entries.pop()[1]
            self._entries.append((place, change))
        self._release(-change)

    def _release(self, size: int) -> None:
        """Subtract `size` bytes from the latest allocation of about that size.

        If there is none, subtract them from the latest allocations.
        """
        entries = self._entries
        while size > 0 and entries:
            recent = range(len(entries) - 1, max(-1, len(entries) - 1 - _RECENT_ALLOCATIONS), -1)
            index = next((n for n in recent if abs(entries[n][1] - size) < size / 20), recent[0])
            place, held = entries.pop(index)
            freed = min(held, size)
            if held > freed:
                entries.insert(index, (place, held - freed))
            self._held[place] -= freed
            self._level, size = self._level - freed, size - freed


@contextlib.contextmanager
def _memory_reader() -> Iterator[Callable[[], tuple[int, int]]]:
    """Yield a function that reads the memory level, and how far above it any new peak was."""
    highest = faults = 0

    def new_peak_above(peak: int, level: int) -> int:
        nonlocal highest
        is_new, highest = peak > highest, max(peak, highest)
        return max(0, peak - level) * is_new

    def traced() -> tuple[int, int]:
        level, peak = tracemalloc.get_traced_memory()
        return level - level % 4096, new_peak_above(peak - peak % 4096, level)

    if tracemalloc.is_tracing():  # `PeakMeter` could not use resident memory
        yield traced
        return
    handle, page = os.open("/proc/self/statm", os.O_RDONLY), os.sysconf("SC_PAGE_SIZE")

    def resident() -> tuple[int, int]:
        nonlocal faults
        _, pages, shared = map(int, os.pread(handle, 128, 0).split()[:3])
        now, above = memory.page_faults(), 0
        if (now - faults) * page >= _SMALL:  # reading the peak takes ten times as long
            faults, above = now, new_peak_above(memory.process_peak(), pages * page)
        return (pages - shared) * page, above

    try:
        yield resident
    finally:
        os.close(handle)


@contextlib.contextmanager
def track_allocations(tracker: AllocationTracker) -> Iterator[None]:
    """Trace each line inside the block, and report its changes of memory to `tracker`."""
    with _memory_reader() as read:
        level, running, line = read()[0], None, 0

        def hook(frame: Any, event: str, _: object) -> Any:
            nonlocal level, running, line
            now, transient = read()
            if now != level or transient:
                tracker.enter(_call_stack(running, line), now - level, transient)
            level, running = now, frame.f_back if event == "return" else frame
            line = running.f_lineno if running else 0
            return hook

        sys.settrace(hook)
        try:
            yield
        finally:
            sys.settrace(None)


def _call_stack(frame: Any, line: int) -> Place:
    """Return the calls that lead to `frame`, outermost first, with `line` as the last one's."""
    calls: list[tuple[str, str, int]] = []
    while frame is not None and len(calls) < _MAX_DEPTH:
        code = frame.f_code
        calls.append((code.co_name, code.co_filename, (frame.f_lineno if calls else line) or 1))
        frame = frame.f_back
    return tuple(reversed(calls))
