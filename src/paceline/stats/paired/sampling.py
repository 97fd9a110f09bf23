"""Pairs that decide no verdict: they give a nightly run its ratio, or a bisection its next step."""

import math
import statistics
from collections.abc import Sequence

from msgspec import structs

from paceline.stats.paired.head_vs_base import compare_pairs
from paceline.stats.paired.sequential import SequentialTest, sampled_pairs

_FEWEST_PAIRS, _FEWEST_REPEATABLE, _MOST_PAIRS = 5, 2, 16
_TARGET_ERROR = 1 / 3  # the standard error that a ratio should have, in thresholds
_UNKNOWN_ERROR = 0.1  # of a ratio from one pair
_FEWEST_TO_PLACE, MOST_TO_PLACE = 3, 21
_LEAD = 4  # the lead in votes that places a step, once the pairs have disagreed


def paired_ratio(trial: SequentialTest) -> tuple[float, float] | None:
    """Return head over base with the standard error of its logarithm; None for values at or below
    0.

    Less memory than can be measured counts as the floor, so that a rise from there shows.
    """
    pairs, rule = sampled_pairs(trial), trial.rule
    if rule.repeatable:
        pairs = tuple((max(base, rule.floor), max(head, rule.floor)) for base, head in pairs)
        rule = structs.replace(rule, floor=0.0)
    evidence = compare_pairs(pairs, rule)
    if not evidence.logarithmic or abs(evidence.shift.centre) > 50:
        return None
    shift = evidence.shift
    return math.exp(shift.centre), shift.error if shift.freedom else _UNKNOWN_ERROR


def is_precise(trial: SequentialTest) -> bool:
    """Return whether there are enough pairs to store their ratio."""
    count = len(trial.pairs)
    if count < (_FEWEST_REPEATABLE if trial.rule.repeatable else _FEWEST_PAIRS):
        return False
    evidence = compare_pairs(sampled_pairs(trial), trial.rule)
    return (
        count >= _MOST_PAIRS
        or evidence.under_floor
        or evidence.shift.error <= _TARGET_ERROR * evidence.threshold
    )


def step_shares(trial: SequentialTest, base: float, head: float, relative: bool) -> list[float]:
    """Return how much of a known step from `base` to `head` each pair shows: 0 is none, 1 is all.

    Times are `relative`, and compared as ratios, since the machine's speed scales both sides.
    """
    pairs = sampled_pairs(trial)
    if relative and min(base, head, *map(min, pairs)) > 0:
        return [math.log(after / before) / math.log(head / base) for before, after in pairs]
    return [(after - before) / (head - base) for before, after in pairs]


def is_placed(shares: Sequence[float], whole: float) -> bool:
    """Return whether the pairs agree on which side of a commit has most of the step `whole`.

    Each pair has one vote, since among so few a single outlier would decide a mean.
    """
    lead = abs(sum(1 if share > whole / 2 else -1 for share in shares))
    # Stopping at a few unanimous votes saves a sixth of the pairs, and is hardly less accurate.
    return lead >= _LEAD or lead == len(shares) >= _FEWEST_TO_PLACE


def placed_share(shares: Sequence[float], whole: float) -> float:
    """Return how much of the step `whole` the pairs show, rounded to none or all of it.

    If the pairs clearly lie in between, there are several steps, and their median is returned.
    """
    ordered, centre = sorted(shares), statistics.median(shares)
    low, high = ordered[len(shares) // 5], ordered[-1 - len(shares) // 5]
    nearest = whole * (centre > whole / 2)
    between = low > 0 and high < whole and abs(centre - nearest) > whole / 5
    return centre if between else nearest
