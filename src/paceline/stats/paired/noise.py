"""What pairs of identical code say about a machine, and about code alignment."""

import math
from collections.abc import Sequence

from paceline.stats.estimate import Estimate, estimate
from paceline.stats.paired.decision import Pair

# A slowdown of 1.5 T is confirmed nine times in ten once T is this many standard errors.
_ERRORS_PER_THRESHOLD = 4.0
# Below this, effects that more pairs do not average out take over.
_FINEST = 0.003
_MARGIN = 1.5


def _shift(pairs: Sequence[Pair]) -> Estimate:
    return estimate([math.log(head / base) for base, head in pairs])


def paired_scatter(pairs: Sequence[Pair]) -> float:
    return _shift(pairs).error * math.sqrt(len(pairs))


def unpaired_scatter(pairs: Sequence[Pair]) -> float:
    """The same, had each side been measured at another time."""
    bases, heads = zip(*pairs, strict=True)
    half = len(pairs) // 2
    return paired_scatter(list(zip(bases, heads[half:] + heads[:half], strict=True)))


def smallest_threshold(scatter: float, affordable_pairs: float) -> float:
    threshold = _ERRORS_PER_THRESHOLD * scatter / math.sqrt(max(affordable_pairs, 1))
    return math.ceil(max(threshold, _FINEST) * 1000) / 1000


def alignment_spread(placements: Sequence[Sequence[Pair]]) -> float:
    """From the fastest placement of the code to the slowest, leaving out what may be noise."""
    shifts = [0.0]
    for shift in map(_shift, placements):
        low, high = shift.interval(0.005)
        if low > 0 or high < 0:
            shifts.append(shift.centre)
    return math.expm1(max(shifts) - min(shifts))


def threshold_above(spread: float, current: float) -> float | None:
    """A threshold, in whole percent, that clears the spread; None if the current one does."""
    wanted = _MARGIN * spread
    return math.ceil(wanted * 100) / 100 if wanted > current else None
