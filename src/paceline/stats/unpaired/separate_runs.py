"""Judges two sets of processes that were measured apart and have no history, for `compare --files`.

A process is one piece of evidence, however many iterations it timed. The files cannot show how the
machine differed between them, so an allowance for that is added to the scatter that they show.
"""

import math
import statistics
from collections.abc import Sequence

from msgspec import Struct

from paceline.model.results import Verdict
from paceline.stats.estimate import upper_quantile
from paceline.stats.paired.head_vs_base import SHOWN_ALPHA, ChangeRule, verdict_from_interval
from paceline.stats.paired.sequential import FALSE_BLOCK_RATE
from paceline.stats.unpaired.threshold import MEDIAN_ERROR, scaled_threshold

Processes = Sequence[Sequence[float]]  # the samples of each

_ONE_PROCESS_ALLOWANCE = 0.45  # what two timings of the same code differ by on a shared machine
_LEAST_ALLOWANCE = 0.1  # more processes do not average out what lasts for the whole of a file
_FEWEST_FREEDOM = 8  # degrees; the allowance already covers what a few values cannot show


class Difference(Struct, frozen=True):
    """The verdict on two sets of processes, with the numbers behind it."""

    verdict: Verdict
    base: float
    head: float
    ratio: float | None = None
    interval: tuple[float, float] | None = None
    allowance: float = 0.0  # for the difference between the machines, as a share of the level


def compare_processes(
    base: Processes, head: Processes, rule: ChangeRule, timed: bool, family: int
) -> Difference:
    """Judge whether head's processes differ from base's.

    `timed` says that the metric depends on the machine's speed. `family` is the number of metrics
    that are compared, which share the rate of false blocks.
    """
    sides = base, head
    before, after = (statistics.median(map(statistics.median, side)) for side in sides)
    ratio = after / before if before else None
    same = sorted(map(sorted, base)) == sorted(map(sorted, head))
    if same or (rule.floor and abs(after - before) <= rule.floor):
        return Difference(Verdict.UNCHANGED, before, after, 1.0 if same else ratio)

    logarithmic = min(min(process) for side in sides for process in side) > 0
    size = abs(before) or abs(after) or 1.0

    def scaled(value: float) -> float:
        return math.log(value) if logarithmic else value / size

    def scaled_share(share: float) -> float:
        return math.log1p(share) if logarithmic else share

    evidence = [[*map(scaled, _independent_values(side))] for side in sides]
    error = math.hypot(
        *(_median_error(each, len(side)) for each, side in zip(evidence, sides, strict=True))
    )
    allowance = scaled_share(_LEAST_ALLOWANCE)
    if timed:
        one_over_count = statistics.fmean(1 / len(side) for side in sides)
        allowance = max(allowance, scaled_share(_ONE_PROCESS_ALLOWANCE) * math.sqrt(one_over_count))
    elif not error and min(map(len, evidence)) > 1:  # a count that repeats exactly
        allowance = 0.0
    freedom = max(_FEWEST_FREEDOM, min(map(len, sides)) - 1)
    shown, sure = (
        math.hypot(allowance, upper_quantile(freedom, alpha) * error)
        for alpha in (SHOWN_ALPHA, FALSE_BLOCK_RATE / family)
    )
    shift = scaled(after) - scaled(before)
    threshold = scaled_threshold(rule, size, logarithmic) / (1 if logarithmic else size)

    worsening = -shift if rule.better == "higher" else shift
    verdict = verdict_from_interval(worsening, abs(shift) - sure, abs(shift) + shown, threshold)
    interval = None
    if logarithmic:
        interval = math.exp(min(shift - shown, 700)), math.exp(min(shift + shown, 700))
    return Difference(
        verdict, before, after, ratio, interval, math.expm1(allowance) if logarithmic else allowance
    )


def _independent_values(side: Processes) -> Sequence[float]:
    """Return the median of each process, or the samples of a side that has only one process.

    Those samples can only widen the interval, since the allowance is added in any case.
    """
    return [*map(statistics.median, side)] if len(side) > 1 else side[0]


def _median_error(values: Sequence[float], processes: int) -> float:
    """Return the standard error of the median of `values`, ignoring outliers.

    The samples of a single process count as a few independent values at most.
    """
    if len(values) < 2:
        return 0.0
    centre = statistics.median(values)
    scatter = 1.4826 * statistics.median(abs(value - centre) for value in values)
    count = processes if processes > 1 else min(len(values), _FEWEST_FREEDOM)
    return (
        MEDIAN_ERROR
        * (scatter or statistics.fmean(abs(v - centre) for v in values))
        / math.sqrt(count)
    )
