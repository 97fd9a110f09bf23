"""The verdict on two sets of processes that were measured apart, with no history behind them.

A process is one piece of evidence, however many iterations it timed. The files cannot show how
the machine differed between them, so that is allowed for beyond the scatter that they do show.
"""

import math
import statistics
from collections.abc import Sequence

from msgspec import Struct

from paceline.model.results import Verdict
from paceline.stats.paired.decision import JUST_UNDER, SHOWN_ALPHA, Rule, zone_verdict
from paceline.stats.paired.sequential import FALSE_BLOCK_RATE
from paceline.stats.student import upper_quantile

Processes = Sequence[Sequence[float]]  # the samples of each

ONE_PROCESS_DOUBT = 0.45  # what two timings of the same code differ by on a shared machine
LEAST_DOUBT = 0.1  # more processes do not average out what lasts for the whole of a file
_FEWEST_FREEDOM = 8  # the doubt already stands for what a few values cannot show


class Difference(Struct, frozen=True):
    verdict: Verdict
    base: float
    head: float
    ratio: float | None = None
    interval: tuple[float, float] | None = None
    doubt: float = 0.0  # as a share of the level


def difference(
    base: Processes, head: Processes, rule: Rule, timed: bool, family: int
) -> Difference:
    """`timed` says that the metric depends on the machine's speed."""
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

    def width(share: float) -> float:
        return math.log1p(share) if logarithmic else share

    evidence = [[*map(scaled, _independent(side))] for side in sides]
    error = math.hypot(
        *(_error(each, len(side)) for each, side in zip(evidence, sides, strict=True))
    )
    doubt = width(LEAST_DOUBT)
    if timed:
        lone = statistics.fmean(1 / len(side) for side in sides)
        doubt = max(doubt, width(ONE_PROCESS_DOUBT) * math.sqrt(lone))
    elif not error and min(map(len, evidence)) > 1:  # a count that repeats exactly
        doubt = 0.0
    freedom = max(_FEWEST_FREEDOM, min(map(len, sides)) - 1)
    shown, sure = (
        math.hypot(doubt, upper_quantile(freedom, alpha) * error)
        for alpha in (SHOWN_ALPHA, FALSE_BLOCK_RATE / family)
    )
    shift, threshold = scaled(after) - scaled(before), width(rule.threshold) * JUST_UNDER

    worsening = -shift if rule.better == "higher" else shift
    verdict = zone_verdict(worsening, abs(shift) - sure, abs(shift) + shown, threshold)
    interval = None
    if logarithmic:
        interval = math.exp(min(shift - shown, 700)), math.exp(min(shift + shown, 700))
    return Difference(
        verdict, before, after, ratio, interval, math.expm1(doubt) if logarithmic else doubt
    )


def _independent(side: Processes) -> Sequence[float]:
    """One value a process; for a lone one, its samples, which can only add to the doubt."""
    return [*map(statistics.median, side)] if len(side) > 1 else side[0]


def _error(values: Sequence[float], processes: int) -> float:
    """Of their median. A lone process's samples count as a few at most, and outliers as none."""
    if len(values) < 2:
        return 0.0
    centre = statistics.median(values)
    scatter = 1.4826 * statistics.median(abs(value - centre) for value in values)
    count = processes if processes > 1 else min(len(values), _FEWEST_FREEDOM)
    return 1.25 * (scatter or statistics.fmean(abs(v - centre) for v in values)) / math.sqrt(count)
