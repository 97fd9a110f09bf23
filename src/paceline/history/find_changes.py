"""`paceline.find_changes`, which finds the lasting steps in any list of numbers."""

import math
import reprlib
from collections.abc import Iterable, Mapping, Set
from typing import Any, SupportsFloat

import numpy as np
from numpy.typing import NDArray

from paceline.model.errors import UsageError
from paceline.model.steps import Step
from paceline.stats.change_points.detector import find_steps

_WANTED = "give one series of numbers, oldest first, with None or NaN where one is missing"


def find_changes(values: Iterable[SupportsFloat | None]) -> list[Step]:
    """Return the lasting steps and slow drifts in one series, oldest first.

    None, NaN and infinities are gaps, and count towards positions. A step's `index` is its first
    point at the new level. Steps up and down are both returned, however small.
    """
    return find_steps(_to_array(values)[None])[0]


def _to_array(values: Any) -> NDArray[np.float64]:
    """Convert a caller's series to floats, with NaN for gaps, or raise a usage error."""
    if isinstance(values, str | bytes | bytearray | Mapping | Set) or not np.iterable(values):
        raise UsageError(f"find_changes cannot read a {type(values).__name__}: {_WANTED}")
    if len(shape := getattr(values, "shape", ())) > 1:
        raise UsageError(f"find_changes got a table of shape {tuple(shape)}: {_WANTED}")
    if isinstance(values, np.ma.MaskedArray):
        values = values.tolist()
    if hasattr(values, "__array__") and (array := np.asarray(values)).dtype.kind in "fiub":
        return array.astype(np.float64)
    items = list(values)
    if set(map(type, items)) <= {float, np.float64, type(None)}:
        return np.array(items, dtype=np.float64)
    return np.array([_to_float(item, at) for at, item in enumerate(items)], dtype=np.float64)


def _to_float(item: Any, at: int) -> float:
    """Convert the item at position `at` to a float, or raise a usage error that names it."""
    if item is None or type(item).__name__ == "NAType":  # pandas' gap, without importing pandas
        return math.nan
    is_real = not isinstance(item, str | bytes | np.complexfloating | np.datetime64)
    try:
        if is_real and not getattr(item, "ndim", 0):
            return float(item)
    except (TypeError, ValueError, OverflowError):
        pass
    shown = "too large" if isinstance(item, int) else reprlib.repr(item)
    raise UsageError(f"find_changes: the value at position {at} is {shown}: {_WANTED}")
