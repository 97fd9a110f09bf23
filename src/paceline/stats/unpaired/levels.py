"""The noise and the steps in a short series of runs, and how it follows the machine's pace.

Values are on the scale that is judged: logarithms, where they allow it.
"""

import itertools
import math
import statistics
from collections.abc import Collection, Sequence

from paceline.stats.estimate import MAD_TO_DEVIATION, median_deviation

_FOUR_FIFTHS = 1.28  # deviations within which four fifths of normal noise lies
_MEDIAN_ERROR = 1.25
_FEWEST_FOR_DRIFT = 4
_STEP_DEVIATIONS = 4
_EITHER_SIDE = 3
_CLEAR_PACE_CHANGE = 0.15
STEEPEST_SLOPE = 1.3


def noise_between(values: Sequence[float], restarts: Collection[int]) -> float:
    """The standard deviation of one run, from neighbours, so that neither step nor drift adds."""
    moves = [b - a for i, (a, b) in enumerate(itertools.pairwise(values), 1) if i not in restarts]
    if not moves:
        return 0.0
    one_way = len(moves) >= _FEWEST_FOR_DRIFT and (min(moves) >= 0 or max(moves) <= 0)
    drift = statistics.median(moves) if one_way else 0.0
    sizes = sorted(abs(move - drift) for move in moves)
    # The median alone would be blind to a second mode that a fifth of the runs have.
    usual, high = statistics.median_low(sizes), sizes[int(0.8 * (len(sizes) - 1))]
    return max(MAD_TO_DEVIATION * usual, high / _FOUR_FIFTHS) / math.sqrt(2)


def noise_within(samples: Sequence[float]) -> float:
    """What one run's samples say about the error of their median: the least that noise can be."""
    spread = MAD_TO_DEVIATION * median_deviation(samples)
    return _MEDIAN_ERROR * spread / math.sqrt(len(samples))


def last_step(values: Sequence[float], noise: float, threshold: float) -> int:
    """Where the present level begins: after a jump that lasted, or that is the newest run."""
    least = max(threshold, _STEP_DEVIATIONS * math.sqrt(2) * noise)
    for place in range(len(values) - 1, 0, -1):
        jump = values[place] - values[place - 1]
        if abs(jump) >= least:
            sign = math.copysign(1, jump)
            before = statistics.median_high(sign * v for v in values[:place][-_EITHER_SIDE:])
            after = statistics.median_low(sign * v for v in values[place:][:_EITHER_SIDE])
            if after - before >= least / 2:
                return place
    return 0


def pace_slope(values: Sequence[float], paces: Sequence[float | None]) -> tuple[float, int]:
    """How far the value moves with the yardstick, and how many changes of pace show that."""
    paced = [(value, pace) for value, pace in zip(values, paces, strict=True) if pace is not None]
    slopes = [
        (after[0] - before[0]) / (after[1] - before[1])
        for before, after in itertools.pairwise(paced)
        if abs(after[1] - before[1]) > _CLEAR_PACE_CHANGE
    ]
    return min(max(statistics.median(slopes or [0.0]), 0.0), STEEPEST_SLOPE), len(slopes)
