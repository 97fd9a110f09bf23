"""Estimates a machine's noise, and the effect of code alignment, from pairs of identical code."""

import math
from collections.abc import Sequence

from paceline.stats.estimate import Estimate, estimate
from paceline.stats.paired.head_vs_base import ValuePair

# A slowdown of 1.5 T is confirmed nine times in ten once T is this many standard errors.
_ERRORS_PER_THRESHOLD = 4.0
# Below this, effects that more pairs do not average out take over.
_FINEST = 0.003
_MARGIN = 1.5  # a suggested threshold is this many times the effect of code alignment


def _log_ratio(pairs: Sequence[ValuePair]) -> Estimate:
    """Estimate the logarithm of head over base."""
    return estimate([math.log(head / base) for base, head in pairs])


def paired_scatter(pairs: Sequence[ValuePair]) -> float:
    """Return the standard deviation of one pair's log ratio."""
    return _log_ratio(pairs).error * math.sqrt(len(pairs))


def unpaired_scatter(pairs: Sequence[ValuePair]) -> float:
    """Return what `paired_scatter` would be if the sides had been measured at different times."""
    bases, heads = zip(*pairs, strict=True)
    half = len(pairs) // 2
    return paired_scatter(list(zip(bases, heads[half:] + heads[:half], strict=True)))


def smallest_threshold(scatter: float, affordable_pairs: float) -> float:
    """Return the smallest threshold that so many pairs with this `scatter` can decide."""
    threshold = _ERRORS_PER_THRESHOLD * scatter / math.sqrt(max(affordable_pairs, 1))
    return math.ceil(max(threshold, _FINEST) * 1000) / 1000


def alignment_spread(placements: Sequence[Sequence[ValuePair]]) -> float:
    """Return by what share the slowest placement of the code in memory exceeds the fastest.

    Each placement has its pairs against the original. One whose effect may be noise is left out.
    """
    shifts = [0.0]
    for shift in map(_log_ratio, placements):
        low, high = shift.interval(0.005)
        if low > 0 or high < 0:
            shifts.append(shift.centre)
    return math.expm1(max(shifts) - min(shifts))


def threshold_above(spread: float, current: float) -> float | None:
    """Return a threshold in whole percent safely above `spread`, or None if `current` is."""
    wanted = _MARGIN * spread
    return math.ceil(wanted * 100) / 100 if wanted > current else None
