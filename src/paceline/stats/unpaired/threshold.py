"""Whether a difference between two values is large enough to count as a change.

`check`, `compare --files`, detection and the dashboard all ask this here, so that they agree.
The dashboard's page compares any two commits by itself; web/src/threshold.ts is its copy.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from paceline.stats.estimate import MAD_TO_DEVIATION
from paceline.stats.paired.head_vs_base import JUST_UNDER, ChangeRule

MEDIAN_ERROR = 1.25  # the standard error of a median over that of a mean, for normal noise
MOST_INDEPENDENT_POINTS = 30  # more points do not make a level surer, because machines wander
_ERRORS_APART = 2.0  # standard errors within which two levels cannot be told apart


class Level(NamedTuple):
    """The typical value of a stretch of a series, with its standard error in the same unit."""

    value: float
    error: float = 0.0


def scaled_threshold(rule: ChangeRule, level: float, logarithmic: bool) -> float:
    """Return the smallest shift from `level` that counts: its threshold or floor, if larger.

    The shift is a difference of logarithms if `logarithmic`, and otherwise of values.
    """
    smallest = max(rule.threshold * level, rule.floor)
    return (math.log1p(smallest / level) if logarithmic else smallest) * JUST_UNDER


def passes_threshold(rule: ChangeRule, before: float, after: float) -> bool:
    """Return whether two values differ by more than the floor, and by the threshold or more.

    The threshold is a share of the smaller value, so the order of the two does not matter.
    """
    difference, smaller = abs(after - before), min(abs(before), abs(after))
    return difference > rule.floor and difference >= scaled_threshold(rule, smaller, False)


def is_same_level(rule: ChangeRule, old: Level, new: Level, step_size: float) -> bool:
    """Return whether a series has come back to an old level after a step of `step_size`.

    The gap that remains must be under the threshold or within the noise of the two levels. It
    must also be under half of the step, or a small step would count as undone by itself.
    """
    gap = abs(new.value - old.value)
    within_noise = gap <= _ERRORS_APART * math.hypot(old.error, new.error)
    too_small = not passes_threshold(rule, old.value, new.value)
    return gap < step_size / 2 and (within_noise or too_small)


def level_error(points: NDArray[np.float64]) -> float:
    """Return the standard error of the median of consecutive points, or 0 for a single point.

    The noise is taken from the moves between neighbours, so that a small step adds nothing.
    """
    if len(points) < 2:
        return 0.0
    half_moves = np.abs(points[1:] / 2 - points[:-1] / 2)  # halved, so that they cannot overflow
    half_moves.sort()
    noise = MAD_TO_DEVIATION * math.sqrt(2) * float(half_moves[(len(half_moves) - 1) // 2])
    return MEDIAN_ERROR * noise / math.sqrt(min(len(points), MOST_INDEPENDENT_POINTS))
