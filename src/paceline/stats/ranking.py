"""Ranks times that were measured in turns, and decides when they are precise enough.

Every argument of type `Times` has one time from each repeat, in the same order for all.
"""

import math
import statistics
from collections.abc import Sequence

from paceline.model.rankings import Ratio
from paceline.stats.estimate import Estimate, estimate

Times = Sequence[float]

# Each end of an interval is wrong this often. With 95% intervals, one run in twenty would name a
# winner between two equal statements.
_ALPHA = 0.005
# What new processes do not average out, such as where a statement's own code lies in memory.
_FIXED_ERROR = 0.003
_WIDEST = math.log(1e6)
_PRECISE, _PRECISE_SHARE, _PRECISE_AT_MOST = 0.008, 0.06, 0.05  # margins of a log ratio
FEWEST_REPEATS, ENOUGH_REPEATS = 3, 6
_FITTED_SIZES = 3  # the largest; at small ones, a call's fixed cost hides the growth
_BEND = 0.2  # between the exponents of two neighbouring stretches of a curve


def _log_ratio(times: Times, reference: Times) -> Estimate:
    return estimate([math.log(a / b) for a, b in zip(times, reference, strict=True)])


def _margin(found: Estimate) -> float:
    """Return half the width of an estimate's interval."""
    return min(_WIDEST, math.hypot(found.interval(_ALPHA)[1] - found.centre, _FIXED_ERROR))


def ratio_between(times: Times, reference: Times) -> Ratio:
    """Return how many times as long as `reference` these times are."""
    found = _log_ratio(times, reference)
    centre, margin = found.centre, _margin(found)
    return Ratio(math.exp(centre), (math.exp(centre - margin), math.exp(centre + margin)))


def _fastest(times: Sequence[Times]) -> int:
    """Return the index of the times that no others beat, repeat by repeat."""
    best = min(range(len(times)), key=lambda index: statistics.median(times[index]))
    for index, each in enumerate(times):
        if _log_ratio(each, times[best]).centre < 0:
            best = index
    return best


def ratios_to_fastest(times: Sequence[Times]) -> list[Ratio]:
    """Return each one's ratio to the fastest, whose own ratio is exactly 1."""
    best = _fastest(times)
    ratios = (ratio_between(each, times[best]) for each in times)
    return [
        Ratio(1.0, (1.0, 1.0)) if index == best else Ratio(max(each.ratio, 1.0), each.interval)
        for index, each in enumerate(ratios)
    ]


def places(times: Sequence[Times]) -> list[int]:
    """Return each one's place, from 1. One that ties with the first of a place shares it."""
    ratios, found = ratios_to_fastest(times), [1] * len(times)
    order = sorted(
        range(len(times)), key=lambda index: (ratios[index].ratio, ratios[index].interval[1])
    )
    first = order[0]
    for position, index in enumerate(order, 1):
        if ratio_between(times[index], times[first]).is_tie:
            found[index] = found[first]
        else:
            found[index], first = position, index
    return found


def is_precise(ratio: Ratio) -> bool:
    """Return whether an interval is narrow enough. A large difference needs less precision."""
    wanted = min(_PRECISE_AT_MOST, max(_PRECISE, _PRECISE_SHARE * abs(math.log(ratio.ratio))))
    return math.log(ratio.interval[1] / ratio.interval[0]) / 2 <= wanted


def has_enough_repeats(
    ratios: Sequence[Ratio], repeats: int, is_late: bool, may_run_over: bool
) -> bool:
    """Return whether to stop, given the ratios that will be reported.

    `is_late` says that another repeat would end after the budget. Slow work then still gets a few
    more repeats if a ratio is undecided or, with `may_run_over`, if it is a rough tie.
    """
    if repeats < FEWEST_REPEATS:
        return False
    if not is_late:
        return repeats >= ENOUGH_REPEATS and all(map(is_precise, ratios))
    is_open = any(each.is_rough_tie if may_run_over else each.is_undecided for each in ratios)
    return not is_open or repeats >= ENOUGH_REPEATS


def is_bent(sizes: Sequence[float], times: Sequence[Times]) -> bool:
    """Return whether no one power fits the largest sizes. `sizes` are in ascending order."""
    if len(sizes) < _FITTED_SIZES:
        return False
    earlier, last = (
        growth_exponent(sizes[s], times[s])[0] for s in (slice(-3, -1), slice(-2, None))
    )
    return abs(last - earlier) > _BEND


def fitted_count(sizes: Sequence[float], times: Sequence[Times]) -> int:
    """Return how many of the largest sizes give a curve's exponent."""
    return 2 if is_bent(sizes, times) else min(len(sizes), _FITTED_SIZES)


def growth_exponent(
    sizes: Sequence[float], times: Sequence[Times]
) -> tuple[float, tuple[float, float]]:
    """Return the power of the size with which the time grows, and its interval.

    `sizes` are different from each other, and at least two.
    """
    log_sizes = [math.log(size) for size in sizes]
    slopes = [
        statistics.linear_regression(log_sizes, [math.log(each) for each in repeat]).slope
        for repeat in zip(*times, strict=True)
    ]
    found = estimate(slopes)
    return found.centre, (found.centre - _margin(found), found.centre + _margin(found))
