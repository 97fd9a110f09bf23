"""From finished contests to their results."""

import math
from collections.abc import Sequence

from msgspec import structs

from paceline.measure.case_state import CaseState
from paceline.measure.priorities import Need
from paceline.measure.readings import NOT_FINITE, reported_names
from paceline.measure.verdict import acceptance_of, excusing_cpu_time, with_base_definition
from paceline.model.metrics import FIRST_CALL, OUTPUTS, PEAK_MEMORY, THROUGHPUTS, TIME, Metric
from paceline.model.patterns import Acceptance
from paceline.model.results import (
    NO_DIRECTION,
    NO_TIME,
    Failure,
    Gap,
    Result,
    Skip,
    Verdict,
    implementation_note,
    unseen_note,
)
from paceline.model.units import plural
from paceline.stats.agreement import disagreement
from paceline.stats.paired.sequential import Trial
from paceline.system.worker_process import WorkerFailure
from paceline.worker import protocol

_GAPS = {Need.CONFIRM: Gap.SUSPECT, Need.BOUND: Gap.IMPRECISE}


def skip_of(contest: CaseState) -> Skip | None:
    head, base = contest.troubles.get("head"), contest.troubles.get("base")
    if head and base and head.kind == protocol.SKIPPED:
        return Skip(contest.case.name, head.cause)
    return None


def results_of(contest: CaseState, acceptances: Sequence[Acceptance]) -> list[Result]:
    """One for each metric."""
    by_base = _by_base_definition(contest.by_base, acceptances)
    return with_base_definition(_own_results(contest, acceptances), by_base)


def _by_base_definition(
    contest: CaseState | None, acceptances: Sequence[Acceptance]
) -> list[Result]:
    """It has no say where it no longer runs on head, unless head is so slow that it times out."""
    if contest is None or contest.is_dormant:
        return []
    head = contest.troubles.get("head")
    if contest.troubles and not (head and head.timed_out):
        return []
    return _own_results(contest, acceptances)


def _own_results(contest: CaseState, acceptances: Sequence[Acceptance]) -> list[Result]:
    if contest.troubles:
        return [] if skip_of(contest) else [_troubled(contest)]
    results = [
        _judged(contest, metric, trial, acceptances)
        for metric, trial in contest.trials.items()
        if trial.pairs and metric not in contest.not_finite and not contest.is_quiet(metric)
    ]
    # Whatever the budget did not reach is said, not left out.
    expected = (
        [] if contest.case.program and not contest.is_unread else contest.case.expected_metrics
    )
    for metric in dict.fromkeys([*expected, *(m for m in contest.trials if m != FIRST_CALL)]):
        if metric in contest.not_finite or metric in contest.one_sided:
            continue
        if metric not in contest.trials or not contest.trials[metric].pairs:
            results.append(_unmeasured(contest, metric))
    for metric, roles in contest.not_finite.items():
        failure = Failure("both" if len(roles) > 1 else min(roles), NOT_FINITE)
        results.append(_failed(contest, metric, failure))
    for metric, (role, value) in contest.one_sided.items():
        if metric not in contest.trials and metric not in contest.not_finite:
            lone = _blank(contest, metric, Verdict.ADDED if role == "head" else Verdict.REMOVED)
            results.append(structs.replace(lone, **{role: value if math.isfinite(value) else None}))
    if outputs := _outputs(contest, acceptances):
        results = [outputs, *map(_never_improved, results)]
    return excusing_cpu_time(results)


def _unmeasured(contest: CaseState, metric: Metric) -> Result:
    blank = _blank(contest, metric, Verdict.INCONCLUSIVE)
    return structs.replace(blank, gap=Gap.UNMEASURED, reason=NO_TIME)


def _outputs(contest: CaseState, acceptances: Sequence[Acceptance]) -> Result | None:
    """None where the sides agree. A built-in model's or kernel's outputs have to."""
    base, head = (contest.on_base or contest.case).outputs, contest.case.outputs
    setting, found = contest.check_outputs, contest.agreement
    if base and head:
        tolerance = setting if isinstance(setting, float) else head.tolerance
        cause, must_agree = disagreement(base.numbers, head.numbers, tolerance), True
    else:
        cause, must_agree = found.cause if found and found.differing else None, bool(setting)
    if not cause and must_agree and found and found.unread:
        reason = f"its outputs have to agree, but a value of type {found.unread} cannot be read"
        blank = _blank(contest, OUTPUTS, Verdict.INCONCLUSIVE)
        return structs.replace(blank, reason=reason, gap=Gap.UNSEEN)
    if not cause:
        return None
    result = _failed(contest, OUTPUTS, Failure("head", cause))
    accepted = acceptance_of(result, acceptances) if must_agree else None
    blocks = must_agree and accepted is None
    if found and found.is_open:
        reason = f"{cause}, but it is not yet known whether base agrees with itself"
        blank = _blank(contest, OUTPUTS, Verdict.INCONCLUSIVE)
        return structs.replace(blank, reason=reason, gap=Gap.SUSPECT if blocks else None)
    return structs.replace(result, blocks=blocks, accepted=accepted)


def _never_improved(result: Result) -> Result:
    """Faster and wrong is no gain. A logged metric, such as an accuracy, speaks for itself."""
    if result.verdict is not Verdict.IMPROVED or result.logged:
        return result
    reason = "it does not count as a gain, since the outputs differ"
    return structs.replace(result, verdict=Verdict.INCONCLUSIVE, reason=reason)


def _blank(contest: CaseState, metric: Metric, verdict: Verdict) -> Result:
    case = contest.case
    benchmark, name = reported_names(case, metric)
    return Result(
        benchmark,
        case.params,
        name,
        verdict,
        case=case.name,
        logged=bool(metric.logged_as),
        unit=metric.unit,
        better=metric.better,
    )


def _failed(contest: CaseState, metric: Metric, failure: Failure) -> Result:
    return structs.replace(
        _blank(contest, metric, Verdict.FAILED),
        failure=failure,
        reason=failure.cause,
        blocks=failure.side == "head",
    )


def _troubled(contest: CaseState) -> Result:
    """The budget may have ended before the other side was tried."""
    base, head = contest.troubles.get("base"), contest.troubles.get("head")
    if "head" not in contest.troubles:
        return _unmeasured(contest, contest.case.metric or TIME)
    result = _by_troubles(contest, base, head)
    if result.failure and "base" not in contest.troubles:
        return structs.replace(result, reason=f"{result.reason}; there was no time to try base")
    # An import that takes too long is not broken, and hides every case of its file.
    is_slow = any(each and each.timed_out and each.in_import for each in (base, head))
    return structs.replace(result, gap=Gap.UNMEASURED) if is_slow and not result.blocks else result


def _by_troubles(
    contest: CaseState, base: WorkerFailure | None, head: WorkerFailure | None
) -> Result:
    base_broken = base is not None and base.kind == protocol.RAISED
    if head and head.kind == protocol.RAISED:
        return _failed(
            contest, TIME, Failure("both" if base_broken else "head", head.cause, head.detail)
        )
    if base and base_broken:
        return _failed(contest, TIME, Failure("base", base.cause, base.detail))
    trouble = head or base
    skipped = trouble is not None and trouble.kind == protocol.SKIPPED
    return structs.replace(
        _blank(contest, TIME, Verdict.REMOVED if head else Verdict.ADDED),
        reason=f"skipped on {'head' if head else 'base'}: {trouble.cause}"
        if trouble and skipped
        else None,
    )


def _judged(
    contest: CaseState, metric: Metric, trial: Trial, acceptances: Sequence[Acceptance]
) -> Result:
    evidence, verdict = trial.evidence(), trial.verdict or Verdict.INCONCLUSIVE
    standing, reason, gap = contest.standings.get(metric), None, None
    if metric.better is None and verdict is not Verdict.UNCHANGED:
        verdict, reason = Verdict.INCONCLUSIVE, NO_DIRECTION
    elif metric == PEAK_MEMORY and contest.unseen and verdict is not Verdict.REGRESSED:
        verdict, gap, reason = Verdict.INCONCLUSIVE, Gap.UNSEEN, unseen_note(contest.unseen)
    elif verdict is Verdict.INCONCLUSIVE:
        gap = _GAPS.get(standing.need) if standing else None
        pairs = plural(len(trial.pairs), "pair")
        if gap is Gap.SUSPECT:
            reason = f"it reads as much worse, but {pairs} did not confirm that"
        elif gap:
            reason = f"{pairs} did not rule out a gross slowdown"
        elif not contest.is_minor(metric):
            is_noisy = contest.is_given_up(metric)
            reason = f"too noisy to decide in {pairs}" if is_noisy else "the budget ended first"
    elif contest.fell_back and metric == TIME:
        reason = (
            f"base ran its own definition, since head's fails there ({contest.fell_back.cause})"
        )
    result = _blank(contest, metric, verdict)
    accepted = acceptance_of(result, acceptances)
    is_bounded = verdict in (Verdict.UNCHANGED, Verdict.INCONCLUSIVE) and not (
        gap or metric.better is None or contest.is_minor(metric)
    )
    picked = (contest.on_base or contest.case).implementation, contest.case.implementation
    if metric == TIME and all(picked) and picked[0] != picked[1]:
        reason = "; ".join(filter(None, (reason, implementation_note(picked))))
    base_work = contest.definition("base").work
    return structs.replace(
        result,
        ratio=evidence.ratio,
        interval=evidence.interval,
        pairs=len(trial.pairs),
        readings=trial.pairs,
        confirming=len(trial.fresh),
        base=evidence.base,
        head=evidence.head,
        threshold=trial.rule.threshold,
        exact=evidence.constant and evidence.rule.exact,
        throughput={
            THROUGHPUTS[kind].unit: (
                base_work.get(kind, count) / evidence.base,
                count / evidence.head,
            )
            for kind, count in contest.case.work.items()
            if metric == TIME
        },
        blocks=verdict is Verdict.REGRESSED and accepted is None,
        accepted=accepted if verdict is Verdict.REGRESSED else None,
        gap=None if accepted else gap,
        bound=evidence.bound if is_bounded else None,
        implementations=picked if metric == TIME and any(picked) else None,
        reason=reason,
    )
