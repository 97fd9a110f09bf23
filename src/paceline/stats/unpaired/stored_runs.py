"""Judges a run that was measured alone against the stored runs before it, for `check`.

The interval is where a run of unchanged code would fall, given the noise between those runs. It is
widened by as much of the difference as the machine's pace could explain. The pace is the time of a
fixed task that is measured beside each run.
"""

import itertools
import math
import statistics
from collections.abc import Collection, Sequence

from msgspec import Struct, structs

from paceline.model.results import Verdict
from paceline.stats.estimate import MAD_TO_DEVIATION, median_deviation, upper_quantile
from paceline.stats.paired.head_vs_base import (
    NEARLY_ZERO,
    SHOWN_ALPHA,
    ChangeRule,
    verdict_from_interval,
)
from paceline.stats.paired.sequential import FALSE_BLOCK_RATE
from paceline.stats.unpaired.threshold import MEDIAN_ERROR, scaled_threshold

LEVEL_RUNS = 5  # stored runs whose median is the level that head is compared with
_FREEDOM = 8  # degrees, however long the history is, because its noise has heavy tails
# With fewer runs, the noise is at least what their own samples show. Without that, over 1% of the
# checks against one or three recorded runs blocked unchanged code.
_TRUSTED_RUNS = 8
_UNSEEN_NOISE = 0.3  # the share by which a shared machine may move, though one run has not shown it
_SLOPE_ERROR = 0.2  # of the slope against the pace, once the history has shown it several times
_CERTAIN_STEP = 30  # deviations; a single run that is further off than this is no outlier
_FOUR_FIFTHS = 1.28  # deviations within which four fifths of normal noise lies
# So many moves that all go one way are a drift, and not noise. A count that grows by 0.5% a commit
# then blocks after 5 commits instead of 11.
_FEWEST_FOR_DRIFT = 4
_STEP_DEVIATIONS = 4  # of the move between two runs, for it to start a new level
_EITHER_SIDE = 3  # runs on each side of such a move that must show that it lasted
_CLEAR_PACE_CHANGE = 0.15  # a smaller change in the pace's logarithm is too noisy to give a slope
# The most that a benchmark is taken to follow the pace, until its history shows how it does.
# Without this allowance, 4% of the checks against one recorded run blocked unchanged code.
_STEEPEST_SLOPE = 1.3


class RunSamples(Struct, frozen=True):
    """The samples that one run has for one series."""

    samples: Sequence[float]
    pace: float | None = None  # the time of a fixed task beside it, which shows the machine's speed
    restarts: bool = False  # a level was accepted here, so earlier runs no longer count

    @property
    def value(self) -> float:
        return statistics.median(self.samples)


class Judgement(Struct, frozen=True):
    """The verdict on one measurement of head, with the numbers behind it."""

    verdict: Verdict
    base: float  # at head's pace, where the history shows how to convert
    head: float
    ratio: float | None
    interval: tuple[float, float] | None
    runs: int  # how many stored runs the noise was taken from
    noise: float  # as a share of the level
    pace_ratio: float | None  # above 1 where the machine was slower for head
    worsening: float  # on the scale that was judged
    level_start: int = 0  # the first run of the present level; 0 if no step was seen
    by_anchor: bool = False  # it regressed against the start of the level, not its latest runs


def judge_against_history(
    history: Sequence[RunSamples],
    anchor: Sequence[RunSamples],
    head: RunSamples,
    rule: ChangeRule,
    family: int,
) -> Judgement:
    """Judge `head` against the latest stored runs, and for drift against their level's first runs.

    `history` is oldest first. `anchor` has older runs, which count if no step has come since.
    `family` is the number of series that are judged, which share the rate of false blocks.
    """
    runs = _AdjustedRuns([*anchor, *history], len(anchor), head, rule, family)
    end = len(anchor) + len(history)
    start = runs.level_start
    nearest = runs.judge_against(range(max(start, end - LEVEL_RUNS), end))
    if start == len(anchor) and anchor and not history[0].restarts:
        oldest = range(len(anchor))
    else:
        oldest = range(start, start + min(LEVEL_RUNS, (end - start) // 2))
    if oldest and nearest.verdict is not Verdict.REGRESSED:
        drifted = runs.judge_against(oldest)
        if drifted.verdict is Verdict.REGRESSED:
            nearest = structs.replace(drifted, by_anchor=True)
    return structs.replace(nearest, level_start=start - len(anchor))


def combine_repeats(judgements: Sequence[Judgement]) -> Judgement:
    """Combine the judgements of repeated measurements: a change counts only if all show it."""
    first = judgements[0]
    sign = -1 if first.verdict is Verdict.IMPROVED else 1
    disagreeing = [each for each in judgements if each.verdict is not first.verdict]
    mildest = min(disagreeing or judgements, key=lambda each: sign * each.worsening)
    if disagreeing and mildest.verdict is not Verdict.UNCHANGED:
        return structs.replace(mildest, verdict=Verdict.INCONCLUSIVE)
    return mildest


class _AdjustedRuns:
    """The stored runs of one series, converted to the speed that the machine had for head.

    Values are logarithms where all are above the floor.
    """

    def __init__(
        self,
        runs: Sequence[RunSamples],
        first: int,
        head: RunSamples,
        rule: ChangeRule,
        family: int,
    ) -> None:
        """The runs from `first` on are consecutive. Those before it are the anchor's."""
        self._runs, self._head, self._rule, self._family = runs, head, rule, family
        self._recent = len(runs) - first
        everything = [*runs, head]
        self._logarithmic = all(min(run.samples) > rule.floor for run in everything)
        raw = [self._scaled(run.value) for run in runs]
        self._paces = [
            math.log(run.pace / head.pace) if run.pace and head.pace and self._logarithmic else None
            for run in runs
        ]
        self._slope, self._pace_changes = _pace_slope(raw[first:], self._paces[first:])
        moves = (self._slope * (pace or 0.0) for pace in self._paces)
        self._values = [value - move for value, move in zip(raw, moves, strict=True)]

        recent = self._values[first:]
        restarts = [place for place, run in enumerate(runs[first:]) if run.restarts]
        self._noise = _noise_between_runs(recent, restarts)
        if self._recent < _TRUSTED_RUNS:
            own = [[*map(self._scaled, run.samples)] for run in everything[first:]]
            within = [_noise_within_run(samples) for samples in own if len(samples) > 1]
            # Samples also scatter with the pace, which has an allowance of its own. Taking the
            # quietest run then nearly doubles the 50% slowdowns that three runs catch.
            typical = min if any(pace is not None for pace in self._paces) else statistics.median
            self._noise = max(self._noise, typical(within or [0.0]))
        step = _find_level_start(recent, self._noise, self._threshold(runs[-1].value))
        self.level_start = first + max([step, *restarts])

    def _scaled(self, value: float) -> float:
        """Convert a value to the scale that is judged: its logarithm, or else itself."""
        return math.log(value) if self._logarithmic else value

    def _unscaled(self, value: float) -> float:
        return math.exp(min(value, 700)) if self._logarithmic else value

    def _magnitude(self, base: float) -> float:
        """Return the positive value that shares are taken of, even where `base` is zero."""
        return abs(base) or abs(self._head.value) or 1.0

    def _threshold(self, base: float) -> float:
        """Return the smallest shift from `base` that counts, on the scale that is judged."""
        return scaled_threshold(self._rule, self._magnitude(base), self._logarithmic)

    def judge_against(self, baseline: range) -> Judgement:
        """Judge head against the median of the runs at the positions in `baseline`."""
        level = statistics.median(self._values[place] for place in baseline)
        base, head = self._unscaled(level), self._head.value
        shift, threshold = self._scaled(head) - level, self._threshold(base)
        paces = [pace for place in baseline if (pace := self._paces[place]) is not None]
        slower = -statistics.median(paces) if paces else 0.0
        down, up = self._pace_allowance(slower)
        error = self._noise * math.sqrt(1 + 1 / len(baseline))
        shown = upper_quantile(_FREEDOM, SHOWN_ALPHA) * error
        low, high = shift - shown - down, shift + shown + up

        sign = 1 if shift > 0 else -1
        worse = sign == (-1 if self._rule.better == "higher" else 1)
        sure = max(shown, self._noise_limit(baseline, level, error, sign)) + (
            down if sign > 0 else up
        )
        worsening = abs(shift) if worse else -abs(shift)
        verdict = verdict_from_interval(worsening, abs(shift) - sure, max(-low, high), threshold)

        defined = abs(base) > NEARLY_ZERO
        ends = sorted(self._unscaled(level + end) / base for end in (low, high)) if defined else ()
        return Judgement(
            verdict=verdict,
            base=base,
            head=head,
            ratio=head / base if defined else None,
            interval=(ends[0], ends[1]) if ends else None,
            runs=self._recent,
            noise=self._noise if self._logarithmic else self._noise / self._magnitude(base),
            pace_ratio=math.exp(slower) if paces else None,
            worsening=worsening,
        )

    def _pace_allowance(self, slower: float) -> tuple[float, float]:
        """Return how far the true shift may lie below, and above, the one that was seen.

        `slower` is the logarithm of how much slower the machine was for head.
        """
        if self._pace_changes:
            allowance = max(_SLOPE_ERROR, 0.5 / self._pace_changes) * abs(slower)
            return allowance, allowance
        return _STEEPEST_SLOPE * max(slower, 0), _STEEPEST_SLOPE * max(-slower, 0)

    def _noise_limit(self, baseline: range, level: float, error: float, sign: int) -> float:
        """Return how far from `level`, in the direction `sign`, unchanged code might still be."""
        if not self._noise:
            return 0.0
        unseen = _UNSEEN_NOISE * (1 if self._logarithmic else self._magnitude(level))
        quantile = upper_quantile(_FREEDOM, FALSE_BLOCK_RATE / max(self._family, 1))
        limit = max(quantile * error * (1 + 1 / self._recent), unseen / self._recent**2)
        # However large the noise is, it cannot explain a value far beyond every stored run.
        since = range(
            baseline[0] if baseline[-1] < len(self._runs) - 1 else self.level_start,
            baseline[-1] + 1,
        )
        furthest = max(sign * (self._values[place] - level) for place in since)
        limit = min(limit, furthest + unseen + error)
        lone = baseline[0]
        if len(baseline) == 1 and lone == self.level_start > 0 and not self._runs[lone].restarts:
            back = sign * (self._values[lone - 1] - level)
            if back < _CERTAIN_STEP * self._noise:  # that one run may have been an outlier
                limit += max(back, 0.0)
        return limit


def _noise_between_runs(values: Sequence[float], restarts: Collection[int]) -> float:
    """Estimate one run's standard deviation from the moves between neighbouring runs.

    Steps and drift add nothing to it. The moves to the positions in `restarts` are left out.
    """
    moves = [b - a for i, (a, b) in enumerate(itertools.pairwise(values), 1) if i not in restarts]
    if not moves:
        return 0.0
    one_way = len(moves) >= _FEWEST_FOR_DRIFT and (min(moves) >= 0 or max(moves) <= 0)
    drift = statistics.median(moves) if one_way else 0.0
    sizes = sorted(abs(move - drift) for move in moves)
    # The median alone would be blind to a second mode that a fifth of the runs have, and
    # would block unchanged code several times as often.
    usual, high = statistics.median_low(sizes), sizes[int(0.8 * (len(sizes) - 1))]
    return max(MAD_TO_DEVIATION * usual, high / _FOUR_FIFTHS) / math.sqrt(2)


def _noise_within_run(samples: Sequence[float]) -> float:
    """Return the standard error of one run's median, which is the least that the noise can be."""
    spread = MAD_TO_DEVIATION * median_deviation(samples)
    return MEDIAN_ERROR * spread / math.sqrt(len(samples))


def _find_level_start(values: Sequence[float], noise: float, threshold: float) -> int:
    """Return the position at which the present level begins, or 0 if the series has no step.

    It follows the last jump that lasted, or that led to the newest run. The detector in
    change_points would wait for three runs, and meanwhile every check would be blamed for a step
    that is already merged.
    """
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


def _pace_slope(values: Sequence[float], paces: Sequence[float | None]) -> tuple[float, int]:
    """Return how far the values move with the pace, and how many changes of pace show that."""
    paced = [(value, pace) for value, pace in zip(values, paces, strict=True) if pace is not None]
    slopes = [
        (after[0] - before[0]) / (after[1] - before[1])
        for before, after in itertools.pairwise(paced)
        if abs(after[1] - before[1]) > _CLEAR_PACE_CHANGE
    ]
    return min(max(statistics.median(slopes or [0.0]), 0.0), _STEEPEST_SLOPE), len(slopes)
