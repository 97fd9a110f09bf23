"""Notes which values were logged during each timed slice, since they may be parts of its time."""

from __future__ import annotations

import statistics
from typing import Any

_MOST_SLICES, _MOST_VALUES = 64, 256  # the latest slices, and the first values in each

# The entries that have been logged to in the current slice, by identity. None between slices.
_in_slice: dict[int, tuple[dict[str, Any], list[float]]] | None = None


def begin_slice() -> None:
    global _in_slice
    _in_slice = {}


def note(entry: dict[str, Any], value: float) -> None:
    """Note a value that has just been logged to this entry."""
    if _in_slice is not None:
        values = _in_slice.setdefault(id(entry), (entry, []))[1]
        if len(values) < _MOST_VALUES:
            values.append(value)


def end_slice(call_ns: float) -> None:
    """Add a row to the `slices` of each entry: its median, and the wall seconds of a call."""
    global _in_slice
    for entry, values in (_in_slice or {}).values():
        row = statistics.median(values), call_ns / 1e9
        entry["slices"] = [*entry.get("slices", ()), row][-_MOST_SLICES:]
    _in_slice = None
