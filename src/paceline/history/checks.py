"""Makes the results of `check` from a working tree's points and the stored points before them."""

from collections.abc import Mapping, Sequence

from msgspec import Struct, structs

from paceline.history.baselines import StoredPoint
from paceline.model.cases import Case
from paceline.model.metrics import Metric, floor_for, threshold_for
from paceline.model.patterns import Acceptance, why_accepted
from paceline.model.results import (
    NO_DIRECTION,
    NO_TIME,
    Failure,
    Gap,
    Result,
    Verdict,
    implementation_note,
)
from paceline.model.runs import Miss, Point
from paceline.model.units import format_change, format_threshold, plural
from paceline.stats.paired.head_vs_base import ChangeRule
from paceline.stats.unpaired.stored_runs import (
    Judgement,
    RunSamples,
    combine_repeats,
    judge_against_history,
)

_NOTABLE_PACE = 0.1  # a smaller change in the machine's speed is not given as a reason


class CheckedPoint(Struct, frozen=True):
    """A point of head, the stored points that it is compared with, and the judgements so far."""

    point: Point
    past: Sequence[StoredPoint]
    anchor: Sequence[StoredPoint]
    rule: ChangeRule
    judgements: tuple[Judgement, ...] = ()  # one for each time that head was measured

    def with_run(self, point: Point, family: int) -> "CheckedPoint":
        """Return a copy in which one more measurement of head has been judged.

        `family` is the number of series that the check judges, which share its rate of false
        blocks.
        """
        past, anchor = ([each.as_samples() for each in part] for part in (self.past, self.anchor))
        judgement = judge_against_history(
            past, anchor, RunSamples(point.samples, point.pace), self.rule, family
        )
        return structs.replace(self, judgements=(*self.judgements, judgement))

    @property
    def judgement(self) -> Judgement:
        """The judgement of all of head's measurements together."""
        return combine_repeats(self.judgements)

    @property
    def is_suspect(self) -> bool:
        """Whether it seems to have changed, and so has to be measured again."""
        moved = self.judgement.verdict in (Verdict.REGRESSED, Verdict.IMPROVED)
        return moved and self.rule.better is not None

    @property
    def edited(self) -> bool:
        """Whether the benchmark's definition differs from that of the latest stored point."""
        return self.past[-1].point.definition not in ("", self.point.definition)


def rule_for(point: Point, thresholds: Mapping[str, float], time: float) -> ChangeRule:
    """Return the threshold, floor and direction that a point is judged by.

    `thresholds` are by metric, with "*" for any. `time` is the case's wall time.
    """
    threshold = threshold_for(point.metric, bool(point.case), thresholds)
    return ChangeRule(
        threshold, floor_for(point.metric, bool(point.case), threshold, time), point.better
    )


def result_without_comparison(point: Point, verdict: Verdict, reason: str | None = None) -> Result:
    """Return a result with this verdict that has only the point's own value, and no comparison."""
    side = "base" if verdict is Verdict.REMOVED else "head"
    blank = Result(
        point.benchmark,
        point.params,
        point.metric,
        verdict,
        case=point.case or point.name,
        logged=bool(point.case),
        unit=point.unit,
        better=point.better,
        reason=reason,
    )
    return structs.replace(blank, **{side: point.value})


def unmeasured_result(case: Case, metric: Metric) -> Result:
    """Return the inconclusive result of a metric that the budget left no time for."""
    names = case.benchmark, case.params, metric.name
    blank = Result(*names, Verdict.INCONCLUSIVE, case=case.name, unit=metric.unit)
    return as_inconclusive(blank, Gap.UNMEASURED, NO_TIME)


def as_inconclusive(result: Result, gap: Gap | None, reason: str) -> Result:
    """Return a copy of a result that is inconclusive for this reason, and does not block."""
    return structs.replace(
        result, verdict=Verdict.INCONCLUSIVE, blocks=False, accepted=None, gap=gap, reason=reason
    )


def failed_result(miss: Miss, detail: str, before_too: bool) -> Result:
    """Return the result of a case that failed. It blocks unless the baseline failed too."""
    return Result(
        miss.benchmark,
        miss.params,
        miss.metric,
        Verdict.FAILED,
        case=miss.name,
        blocks=not before_too,
        reason=miss.reason,
        failure=Failure("both" if before_too else "head", miss.reason, detail),
    )


def acceptance_of(point: Point, acceptances: Sequence[Acceptance]) -> str | None:
    """Return the reason why a regression of this point is accepted, or None if it is not."""
    names = (point.case or point.name, point.name)
    return why_accepted(acceptances, names, point.metric, bool(point.case), point.unit)


def judged_result(held: CheckedPoint, accepted: str | None) -> Result:
    """Return the result of a point that was compared with its stored past.

    `accepted` is the reason for accepting a regression, if there is one.
    """
    judgement = held.judgement
    verdict, reason = judgement.verdict, _describe_verdict(held)
    if held.rule.better is None and verdict is not Verdict.UNCHANGED:
        verdict, reason = Verdict.INCONCLUSIVE, NO_DIRECTION
    regressed = verdict is Verdict.REGRESSED
    return structs.replace(
        result_without_comparison(held.point, verdict, reason),
        ratio=judgement.ratio,
        interval=judgement.interval,
        base=judgement.base,
        head=judgement.head,
        threshold=held.rule.threshold,
        stored_runs=judgement.runs,
        blocks=regressed and accepted is None,
        accepted=accepted if regressed else None,
    )


def _describe_verdict(held: CheckedPoint) -> str | None:
    """Say why a result is inconclusive, or what a reader should know about a decided one."""
    judgement, threshold = held.judgement, held.rule.threshold
    if judgement.verdict is Verdict.INCONCLUSIVE:
        if judgement.pace_ratio and abs(judgement.pace_ratio - 1) > max(threshold, _NOTABLE_PACE):
            pace = format_change(judgement.pace_ratio)
            return f"the machine has changed speed since the baseline: a fixed task takes {pace}"
        if len({each.verdict for each in held.judgements}) > 1:
            return "it did not repeat when measured again"
        runs, noise = plural(judgement.runs, "stored run"), f"{judgement.noise:.1%}"
        if judgement.noise > threshold:
            limit = format_threshold(threshold)
            return f"the noise of its {runs}, {noise}, exceeds the threshold of {limit}"
        return f"{runs}, with a noise of {noise}, cannot tell this from the threshold"
    parts = []
    if judgement.by_anchor:
        anchor = anchor_commit(held)[:10]
        parts.append(f"it has drifted since the anchor, {anchor}; earlier commits share in this")
    implementations = held.past[-1].point.implementation, held.point.implementation
    if all(implementations) and implementations[0] != implementations[1]:
        parts.append(implementation_note(implementations))
    if held.edited and judgement.verdict is not Verdict.UNCHANGED:
        parts.append("the benchmark was edited; if it now does other work, give it a new version=")
    return "; ".join(parts) or None


def anchor_commit(held: CheckedPoint) -> str:
    """Return the commit at which the series' present level began, which drift is measured from."""
    start = held.judgement.level_start
    uses_older_anchor = held.anchor and not start and not held.past[0].point.accepted
    return (held.anchor[0] if uses_older_anchor else held.past[start]).commit
