"""The verdict on a run measured alone, against the stored runs before it.

The interval is where a run of unchanged code would fall, from the noise between those runs. It is
widened by however much of the difference the machine's pace could explain.
"""

import math
import statistics
from collections.abc import Sequence

from msgspec import Struct, structs

from paceline.model.results import Verdict
from paceline.stats.paired.decision import JUST_UNDER, NEARLY_ZERO, SHOWN_ALPHA, Rule, zone_verdict
from paceline.stats.paired.sequential import FALSE_BLOCK_RATE
from paceline.stats.student import upper_quantile
from paceline.stats.unpaired.levels import (
    STEEPEST_SLOPE,
    last_step,
    noise_between,
    noise_within,
    pace_slope,
)

LEVEL_RUNS = 5  # their median is a level
_FREEDOM = 8  # however long the history: its noise has heavy tails
_TRUSTED_RUNS = 8  # fewer cannot vouch for less noise than their own samples have
_UNSEEN_NOISE = 0.3  # what a shared machine may do that one run has not shown
_PACE_DOUBT = 0.2  # in a slope that the history has shown several times
_PLAIN_STEP = 30  # deviations; a lone run that is further off than this is no outlier


class Observed(Struct, frozen=True):
    """One run's part in a series."""

    samples: Sequence[float]
    pace: float | None = None
    restarts: bool = False  # a level was accepted here, so no earlier run is held against it

    @property
    def value(self) -> float:
        return statistics.median(self.samples)


class Judgement(Struct, frozen=True):
    verdict: Verdict
    base: float  # at head's pace, where the history shows how to convert
    head: float
    ratio: float | None
    interval: tuple[float, float] | None
    runs: int  # that the noise was taken from
    noise: float  # as a share of the level
    pace_ratio: float | None  # above 1 where the machine was slower for head
    worsening: float  # on the scale that was judged
    level_start: int = 0  # the first run of the present level; 0 if no step was seen
    by_anchor: bool = False


def judge(
    history: Sequence[Observed], anchor: Sequence[Observed], head: Observed, rule: Rule, family: int
) -> Judgement:
    """`history` is oldest first. `anchor` has older runs, which count if no step came since."""
    scene = _Scene([*anchor, *history], len(anchor), head, rule, family)
    end = len(anchor) + len(history)
    start = scene.level_start
    nearest = scene.against(range(max(start, end - LEVEL_RUNS), end))
    if start == len(anchor) and anchor and not history[0].restarts:
        oldest = range(len(anchor))
    else:
        oldest = range(start, start + min(LEVEL_RUNS, (end - start) // 2))
    if oldest and nearest.verdict is not Verdict.REGRESSED:
        drifted = scene.against(oldest)
        if drifted.verdict is Verdict.REGRESSED:
            nearest = structs.replace(drifted, by_anchor=True)
    return structs.replace(nearest, level_start=start - len(anchor))


def confirmed(judgements: Sequence[Judgement]) -> Judgement:
    """A suspect is measured again, and is changed only if every one of its runs says so."""
    first = judgements[0]
    sign = -1 if first.verdict is Verdict.IMPROVED else 1
    dissent = [each for each in judgements if each.verdict is not first.verdict]
    mildest = min(dissent or judgements, key=lambda each: sign * each.worsening)
    if dissent and mildest.verdict is not Verdict.UNCHANGED:
        return structs.replace(mildest, verdict=Verdict.INCONCLUSIVE)
    return mildest


class _Scene:
    """The runs of one series on one scale, brought to head's pace."""

    def __init__(
        self, runs: Sequence[Observed], first: int, head: Observed, rule: Rule, family: int
    ) -> None:
        """Those from `first` on are consecutive."""
        self._runs, self._head, self._rule, self._family = runs, head, rule, family
        self._recent = len(runs) - first
        everything = [*runs, head]
        self._logarithmic = all(min(run.samples) > rule.floor for run in everything)
        raw = [self._scaled(run.value) for run in runs]
        self._paces = [
            math.log(run.pace / head.pace) if run.pace and head.pace and self._logarithmic else None
            for run in runs
        ]
        self._slope, self._pace_changes = pace_slope(raw[first:], self._paces[first:])
        moves = (self._slope * (pace or 0.0) for pace in self._paces)
        self._values = [value - move for value, move in zip(raw, moves, strict=True)]

        recent = self._values[first:]
        restarts = [place for place, run in enumerate(runs[first:]) if run.restarts]
        self._noise = noise_between(recent, restarts)
        if self._recent < _TRUSTED_RUNS:
            own = [[*map(self._scaled, run.samples)] for run in everything[first:]]
            within = [noise_within(samples) for samples in own if len(samples) > 1]
            # Samples also scatter with the pace, which is allowed for apart.
            typical = min if any(pace is not None for pace in self._paces) else statistics.median
            self._noise = max(self._noise, typical(within or [0.0]))
        step = last_step(recent, self._noise, self._threshold(runs[-1].value))
        self.level_start = first + max([step, *restarts])

    def _scaled(self, value: float) -> float:
        return math.log(value) if self._logarithmic else value

    def _unscaled(self, value: float) -> float:
        return math.exp(min(value, 700)) if self._logarithmic else value

    def _size(self, base: float) -> float:
        return abs(base) or abs(self._head.value) or 1.0

    def _threshold(self, base: float) -> float:
        rule, size = self._rule, self._size(base)
        share = max(rule.threshold, rule.floor / size)
        return (math.log1p(share) if self._logarithmic else share * size) * JUST_UNDER

    def against(self, places: range) -> Judgement:
        level = statistics.median(self._values[place] for place in places)
        base, head = self._unscaled(level), self._head.value
        shift, threshold = self._scaled(head) - level, self._threshold(base)
        paces = [pace for place in places if (pace := self._paces[place]) is not None]
        slower = -statistics.median(paces) if paces else 0.0
        down, up = self._pace_doubt(slower)
        error = self._noise * math.sqrt(1 + 1 / len(places))
        shown = upper_quantile(_FREEDOM, SHOWN_ALPHA) * error
        low, high = shift - shown - down, shift + shown + up

        sign = 1 if shift > 0 else -1
        worse = sign == (-1 if self._rule.better == "higher" else 1)
        sure = max(shown, self._reach(places, level, error, sign)) + (down if sign > 0 else up)
        worsening = abs(shift) if worse else -abs(shift)
        verdict = zone_verdict(worsening, abs(shift) - sure, max(-low, high), threshold)

        defined = abs(base) > NEARLY_ZERO
        ends = sorted(self._unscaled(level + end) / base for end in (low, high)) if defined else ()
        return Judgement(
            verdict=verdict,
            base=base,
            head=head,
            ratio=head / base if defined else None,
            interval=(ends[0], ends[1]) if ends else None,
            runs=self._recent,
            noise=self._noise if self._logarithmic else self._noise / self._size(base),
            pace_ratio=math.exp(slower) if paces else None,
            worsening=worsening,
        )

    def _pace_doubt(self, slower: float) -> tuple[float, float]:
        """How far the true shift may lie below, and above, the one that was seen."""
        if self._pace_changes:
            doubt = max(_PACE_DOUBT, 0.5 / self._pace_changes) * abs(slower)
            return doubt, doubt
        return STEEPEST_SLOPE * max(slower, 0), STEEPEST_SLOPE * max(-slower, 0)

    def _reach(self, places: range, level: float, error: float, sign: int) -> float:
        """How far from the level, on head's side, unchanged code might still be seen."""
        if not self._noise:
            return 0.0
        unseen = _UNSEEN_NOISE * (1 if self._logarithmic else self._size(level))
        quantile = upper_quantile(_FREEDOM, FALSE_BLOCK_RATE / max(self._family, 1))
        reach = max(quantile * error * (1 + 1 / self._recent), unseen / self._recent**2)
        # Whatever the noise, nothing explains a value far beyond every run that was ever seen.
        since = range(
            places[0] if places[-1] < len(self._runs) - 1 else self.level_start, places[-1] + 1
        )
        furthest = max(sign * (self._values[place] - level) for place in since)
        reach = min(reach, furthest + unseen + error)
        lone = places[0]
        if len(places) == 1 and lone == self.level_start > 0 and not self._runs[lone].restarts:
            back = sign * (self._values[lone - 1] - level)
            if back < _PLAIN_STEP * self._noise:  # that run may have been a stroke of luck
                reach += max(back, 0.0)
        return reach
