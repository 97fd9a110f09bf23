"""Works out what charts draw besides the points: the levels, their noise band, and sparklines."""

import itertools
from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from paceline.history.shifts import Shift
from paceline.model.alerts import Kind
from paceline.site.encoding import Floats
from paceline.stats.change_points.segmentation import sorted_median

_WIDTH = 2 * 1.4826  # two standard deviations, in median absolute deviations
_FEWEST = 5  # points that are needed to estimate the noise
_SPARK_POINTS, _SPARK_GROUP = 50, 3
_SPARK_LEAST_SPAN = 0.2  # of the value, so that a steady series looks steady
_SPARK_ZERO, _SPARK_HEIGHT = ord("0"), 40


class Stretch(Struct, frozen=True, array_like=True, gc=False):
    """A series' level from column `first` to `last`. `start` and `end` differ only in a drift."""

    first: int
    last: int
    start: float
    end: float
    width: float | None  # to each side; None where there are too few points to tell


def median(values: Floats) -> float:
    """Return the median. `np.median` takes several times as long on a short array."""
    return sorted_median(np.sort(values))


def fit_stretches(values: Floats, shifts: Sequence[Shift]) -> list[Stretch]:
    """Cut a series at its shifts, and return the level and the noise of each piece."""
    columns = np.flatnonzero(~np.isnan(values))
    drifts = [(shift.good, shift.bad) for shift in shifts if shift.kind is Kind.DRIFT]
    cuts = {shift.bad for shift in shifts if shift.kind not in (Kind.FAILURE, Kind.DRIFT)}
    cuts.update(column for good, bad in drifts for column in (good, bad + 1))
    edges = sorted({0, len(columns), *np.searchsorted(columns, list(cuts)).tolist()})
    found = []
    for begin, end in itertools.pairwise(edges):
        at = columns[begin:end]
        points, first, last = values[at], int(at[0]), int(at[-1])
        slope = 0.0
        if len(at) >= _FEWEST and any(good <= first and last <= bad for good, bad in drifts):
            half = len(at) // 2
            slope = median((points[-half:] - points[:half]) / (at[-half:] - at[:half]))
            points = points - slope * (at - first)
        level = median(points)
        width = _WIDTH * median(np.abs(points - level)) if len(at) >= _FEWEST else None
        found.append(Stretch(first, last, level, level + slope * (last - first), width))
    return found


def relative_noise(band: Sequence[Stretch]) -> float | None:
    """Return the band's half-width as a share of the level, in the latest stretch that has one."""
    for stretch in reversed(band):
        if stretch.width is not None:
            return stretch.width / abs(stretch.end) if stretch.end else None
    return None


def sparkline(points: Floats) -> str:
    """Encode the latest points as text: a character's code is a height, and a space is a failure.

    In a long series each character stands for a few points.
    """
    recent = points[-_SPARK_POINTS * _SPARK_GROUP :]
    if len(recent) > 2 * _SPARK_POINTS:
        groups = recent[len(recent) % _SPARK_GROUP :].reshape(-1, _SPARK_GROUP)
        recent = np.sort(groups)[:, _SPARK_GROUP // 2]
    known = ~np.isnan(recent)
    if not known.any():
        return ""
    low, high = recent[known].min() / 2, recent[known].max() / 2  # halved, not to overflow
    span = max(high - low, _SPARK_LEAST_SPAN * max(abs(low), abs(high))) or 1.0
    heights = np.rint(((recent / 2 - (low + high) / 2) / span + 0.5) * _SPARK_HEIGHT)
    return np.where(known, heights + _SPARK_ZERO, ord(" ")).astype(np.uint8).tobytes().decode()
