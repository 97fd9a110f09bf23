"""Adjusts and orders the results of a comparison, and gives the verdict on the whole change."""

import math
from collections.abc import Iterable, Sequence

from msgspec import structs

from paceline.model import errors
from paceline.model.findings import Finding
from paceline.model.metrics import IMPORT_TIME, TIME, rules_for
from paceline.model.patterns import Acceptance, why_accepted
from paceline.model.results import Edit, Gap, Result, Verdict

_BY_BASE = "judged by base's definition, since head has changed or dropped its own"
_ACCEPTED_BY = {
    "unless faster": "its shorter wall time",
    "never": "default, since this metric never blocks",
}
_UNJUDGED = (Verdict.FAILED, Verdict.REMOVED)


def apply_blocking_rules(results: Sequence[Result]) -> list[Result]:
    """Keep results from blocking or preventing a pass where their metric's row says so."""
    measured = (result for result in results if not result.logged)
    faster = {r.case for r in measured if (r.metric, r.verdict) == (TIME.name, Verdict.IMPROVED)}

    def apply(result: Result) -> Result:
        blocks = rules_for(result.metric, result.logged).blocks
        if blocks == "always" or (blocks == "unless faster" and result.case not in faster):
            return result
        if result.blocks and result.verdict is Verdict.REGRESSED:
            return structs.replace(result, blocks=False, accepted=_ACCEPTED_BY[blocks])
        return structs.replace(result, gap=None, bound=None)

    return list(map(apply, results))


def with_base_definition(own: Sequence[Result], by_base: Iterable[Result]) -> list[Result]:
    """Merge the results by head's definitions with those by base's, keeping the worse of each."""
    results = {(r.case, r.benchmark, r.metric): r for r in own}
    for result in by_base:
        key = result.case, result.benchmark, result.metric
        if _severity(result) > (_severity(results[key]) if key in results else 0):
            reason = "; ".join(filter(None, (result.reason, _BY_BASE)))
            results[key] = structs.replace(result, reason=reason)
    return list(results.values())


def _severity(result: Result) -> int:
    """Rank a result from 0, for one that passes, up to 4, for one that blocks."""
    if result.blocks:
        return 4
    if result.gap:
        return 3 if result.gap is Gap.SUSPECT else 2
    return int(result.verdict is Verdict.REGRESSED or result.outputs_differ)


def acceptance_of(result: Result, acceptances: Iterable[Acceptance]) -> str | None:
    """Return why a regression of this result is accepted, or None if no acceptance matches it."""
    names = result.case, result.name
    return why_accepted(acceptances, names, result.metric, result.logged, result.unit)


def apply_bound_to_unpaired(
    result: Result, bound: float, acceptances: Sequence[Acceptance], pace: float | None = None
) -> Result:
    """Mark an undecided unpaired result as a suspect if it exceeds the bound, or else add its
    bound.

    Unpaired intervals are too wide to rule a gross slowdown out, so the estimate has to. `pace` is
    how much longer the machine itself now takes for a fixed task, as a ratio.
    """
    is_open = result.verdict in (Verdict.INCONCLUSIVE, Verdict.UNCHANGED) and result.counts
    if not is_open or result.ratio is None or min(result.ratio, result.base or 0) <= 0:
        return result
    gross = max(math.log1p(bound), 1.5 * math.log1p(result.threshold or 0))
    if result.verdict is Verdict.INCONCLUSIVE and result.worsening >= gross + math.log(
        max(pace or 1, 1)
    ):
        is_accepted = acceptance_of(result, acceptances) is not None
        return result if is_accepted else structs.replace(result, gap=Gap.SUSPECT)
    low, high = result.interval or (0.0, math.inf)
    worst = high if result.better == "lower" else 1 / low if low > 0 else math.inf
    has_useful_bound = math.isfinite(worst) and result.unit != "B"  # memory may be under its floor
    return structs.replace(result, bound=max(0.0, worst - 1)) if has_useful_bound else result


def worst_first(results: Sequence[Result]) -> list[Result]:
    """Sort results for a report: differing outputs, then the worst, and the unmeasured last."""
    order, differing = list(Verdict), {result.case for result in results if result.outputs_differ}

    def rank(result: Result) -> tuple[float, bool, float, str]:
        place: float = order.index(result.verdict)
        size = abs(result.worsening) if result.ratio and result.ratio > 0 else math.inf
        if result.outputs_differ or (result.blocks and result.case in differing):
            place = -1
        elif result.gap is Gap.SUSPECT:
            place = order.index(Verdict.REGRESSED) + 0.5
        elif result.is_unmeasured:
            place = len(order)
        elif result.verdict is Verdict.INCONCLUSIVE:
            size = result.worsening
        elif result.verdict is Verdict.UNCHANGED:
            size = 0.0
        return place, not (result.blocks or result.gap), -size, result.case

    return sorted(results, key=rank)


def overall_verdict(
    results: Sequence[Result],
    edits: Sequence[Edit],
    strict: bool,
    partial: bool = False,
    findings: Sequence[Finding] = (),
) -> tuple[Verdict, int]:
    """Return the verdict on the whole change, and the exit code.

    `partial` is for one of several shards, which may pass without having judged anything.
    """
    # An import that is no slower must not hide that no benchmark could be compared.
    own = [r for r in results if r.blocks or (r.metric, r.logged) != (IMPORT_TIME.name, False)]
    verdicts = {r.verdict for r in own if r.counts} if own else {r.verdict for r in results}
    blocking = {result.verdict for result in results if result.blocks}
    if Verdict.REGRESSED in blocking or any(each.blocks for each in findings):
        return Verdict.REGRESSED, errors.EXIT_REGRESSION
    if blocking or (verdicts <= {*_UNJUDGED} and not partial):
        return Verdict.FAILED, errors.EXIT_NOT_MEASURED
    if any(result.gap for result in results):
        return Verdict.INCONCLUSIVE, errors.EXIT_NOT_MEASURED
    if verdicts - {*_UNJUDGED} == {Verdict.ADDED}:
        verdict = Verdict.ADDED
    else:
        notable = (Verdict.REGRESSED, Verdict.INCONCLUSIVE, Verdict.IMPROVED)
        verdict = next((each for each in notable if each in verdicts), Verdict.UNCHANGED)
    unjudged = Verdict.INCONCLUSIVE in verdicts or any(
        result.failure and result.failure.side == "both" for result in results
    )
    return verdict, errors.EXIT_NOT_MEASURED if strict and (unjudged or edits) else errors.EXIT_OK
