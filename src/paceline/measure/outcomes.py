"""Turns the state of a case, once it has been measured, into one result for each of its metrics."""

import collections
import math
from collections.abc import Sequence

from msgspec import structs

from paceline.measure.case_state import CaseState
from paceline.measure.parts import results_within_wholes
from paceline.measure.priorities import Priority
from paceline.measure.readings import NOT_FINITE, Cores, reported_names
from paceline.measure.verdict import acceptance_of, apply_blocking_rules, with_base_definition
from paceline.model import own_models
from paceline.model.metrics import OUTPUTS, THREADED_TIME, THROUGHPUTS, TIME, Metric
from paceline.model.patterns import Acceptance
from paceline.model.results import (
    MOOT,
    NO_DIRECTION,
    NO_TIME,
    UNAFFECTED,
    Failure,
    Gap,
    Result,
    Skip,
    Verdict,
    implementation_note,
    unseen_note,
)
from paceline.model.units import plural
from paceline.stats.agreement import describe_disagreement
from paceline.system.worker_process import WorkerFailure
from paceline.worker import protocol

_GAPS = {Priority.CONFIRM: Gap.SUSPECT, Priority.BOUND: Gap.IMPRECISE}
_MOST_EVENTS = 3


def skip_of(state: CaseState) -> Skip | None:
    """Return the skip to report if head skips the case and it does not run on base either."""
    head, base = state.failures.get("head"), state.failures.get("base")
    if head and base and head.kind == protocol.SKIPPED:
        return Skip(state.case.name, head.cause)
    return None


def results_of(state: CaseState, acceptances: Sequence[Acceptance]) -> list[Result]:
    """Return a result for each metric: the worse of those by head's definition and by base's."""
    if state.case.imports and state.failures:  # the benchmarks that import it report that
        return []
    results = _results_by_one_definition(state, acceptances)
    if state.by_base and _base_definition_counts(state.by_base):
        return with_base_definition(results, _results_by_one_definition(state.by_base, acceptances))
    return with_base_definition(results, ())


def _base_definition_counts(state: CaseState) -> bool:
    """Return whether base's definition was run and works, or head is so slow that it times out."""
    head = state.failures.get("head")
    return not state.is_dormant and (not state.failures or bool(head and head.timed_out))


def _results_by_one_definition(state: CaseState, acceptances: Sequence[Acceptance]) -> list[Result]:
    """Return the results of this state alone, without regard to its `by_base`."""
    if state.failures:
        return [] if skip_of(state) else [_result_of_failures(state)]
    plan, observed = state.plan, state.observed
    results = [
        _judged_result(state, metric, acceptances)
        for metric, trial in state.trials.items()
        if trial.pairs
        and metric not in observed.not_finite
        and not plan.main_kind.is_redundant(state.case, metric, state.trials)
    ]
    # Whatever the budget did not reach is reported, not left out.
    unread = [kind for task, kind in plan.kinds.items() if task not in observed.latest]
    unread = [] if state.is_only_swept and not state.is_unread else unread
    results += [_unmeasured(state, m) for kind in unread for m in kind.expected_metrics(state.case)]
    results += [
        _inconclusive(state, metric, reason, None)
        for metric, reason in observed.unmeasured.items()
        if metric not in state.trials
    ]
    for metric, roles in observed.not_finite.items():
        failure = Failure("both" if len(roles) > 1 else min(roles), NOT_FINITE)
        results.append(_failed(state, metric, failure))
    for metric, (role, value) in observed.one_sided.items():
        if metric not in state.trials and metric not in observed.not_finite:
            bare = _bare_result(state, metric, Verdict.ADDED if role == "head" else Verdict.REMOVED)
            results.append(structs.replace(bare, **{role: value if math.isfinite(value) else None}))
    if outputs := _result_of_outputs(state, acceptances):
        results = [outputs, *map(_without_improvement, results)]
    elif state.plan.check_outputs and observed.agreement and observed.agreement.is_mostly_random:
        reason = "its outputs vary from run to run, so they were not compared; give it a fixed seed"
        results.append(_inconclusive(state, OUTPUTS, reason, None))
    elif state.case.suite == own_models.SUITE and observed.agreement:
        agreeing = _bare_result(state, OUTPUTS, Verdict.UNCHANGED)
        if varying := observed.agreement.varying:
            reason = f"that leaves out what varies from run to run, in {plural(varying, 'place')}"
            agreeing = structs.replace(agreeing, reason=reason)
        results.append(agreeing)
    return apply_blocking_rules(results_within_wholes(results))


def _bare_result(state: CaseState, metric: Metric, verdict: Verdict) -> Result:
    """Return a result that has the names, the unit and the verdict, but no values."""
    benchmark, name = reported_names(state.case, metric)
    return Result(
        benchmark,
        state.case.params,
        name,
        verdict,
        case=state.case.name,
        logged=bool(metric.logged_as),
        unit=metric.unit,
        better=metric.better,
        affected=state.is_affected,
    )


def _inconclusive(state: CaseState, metric: Metric, reason: str, gap: Gap | None) -> Result:
    """Return an inconclusive result without values. With a `gap`, it prevents a pass."""
    bare = _bare_result(state, metric, Verdict.INCONCLUSIVE)
    return structs.replace(bare, reason=reason, gap=gap)


def _unmeasured(state: CaseState, metric: Metric) -> Result:
    """Return the result for a metric for which the budget left no time."""
    return _inconclusive(state, metric, NO_TIME, Gap.UNMEASURED)


def _failed(state: CaseState, metric: Metric, failure: Failure) -> Result:
    """Return a failed result, which blocks if only head fails."""
    bare = _bare_result(state, metric, Verdict.FAILED)
    blocks = failure.side == "head"
    return structs.replace(bare, failure=failure, reason=failure.cause, blocks=blocks)


def _result_of_outputs(state: CaseState, acceptances: Sequence[Acceptance]) -> Result | None:
    """Return the result for outputs that differ or cannot be compared, or None if they agree.

    Those of a built-in model or kernel have to agree. Others have to only if the benchmark says so.
    """
    base, head = (state.plan.on_base or state.case).outputs, state.case.outputs
    setting, agreement = state.plan.check_outputs, state.observed.agreement
    if base and head:
        tolerance = setting if isinstance(setting, float) else head.tolerance
        cause, must_agree = describe_disagreement(base.numbers, head.numbers, tolerance), True
    else:
        cause = agreement.cause if agreement and agreement.differing else None
        must_agree = bool(setting)
    if not cause and must_agree and agreement and agreement.unread:
        reason = f"its outputs have to agree, but a value of type {agreement.unread} cannot be read"
        return _inconclusive(state, OUTPUTS, reason, Gap.UNSEEN)
    if not cause:
        return None
    result = _failed(state, OUTPUTS, Failure("head", cause))
    accepted = acceptance_of(result, acceptances) if must_agree else None
    blocks = must_agree and accepted is None
    if agreement and agreement.is_open:
        reason = f"{cause}, but it is not yet known whether base agrees with itself"
        return _inconclusive(state, OUTPUTS, reason, Gap.SUSPECT if blocks else None)
    return structs.replace(result, blocks=blocks, accepted=accepted)


def _without_improvement(result: Result) -> Result:
    """Turn an improvement into an inconclusive result, for a case whose outputs differ.

    A logged metric, such as an accuracy, keeps its verdict.
    """
    if result.verdict is not Verdict.IMPROVED or result.logged:
        return result
    reason = "it does not count as a gain, since the outputs differ"
    return structs.replace(result, verdict=Verdict.INCONCLUSIVE, reason=reason)


def _result_of_failures(state: CaseState) -> Result:
    """Return the one result of a case that fails, is skipped or is missing on some side."""
    if "head" not in state.failures:  # the budget ended before head was tried
        return _unmeasured(state, state.plan.main_kind.expected_metrics(state.case)[0])
    base, head = state.failures.get("base"), state.failures["head"]
    result = _failed_added_or_removed(state, base, head)
    if result.failure and "base" not in state.failures:
        return structs.replace(result, reason=f"{result.reason}; there was no time to try base")
    # An import that takes too long is not broken, and hides every case of its file.
    is_slow = any(each and each.timed_out and each.in_import for each in (base, head))
    return structs.replace(result, gap=Gap.UNMEASURED) if is_slow and not result.blocks else result


def _failed_added_or_removed(
    state: CaseState, base: WorkerFailure | None, head: WorkerFailure | None
) -> Result:
    """Return a failed result if a side raised an error, and else an added or a removed one."""
    base_raised = base is not None and base.kind == protocol.RAISED
    if head and head.kind == protocol.RAISED:
        failure = Failure("both" if base_raised else "head", head.cause, head.detail)
        return _failed(state, TIME, failure)
    if base and base_raised:
        return _failed(state, TIME, Failure("base", base.cause, base.detail))
    result = _bare_result(state, TIME, Verdict.REMOVED if head else Verdict.ADDED)
    if (absence := head or base) and absence.kind == protocol.SKIPPED:
        reason = f"skipped on {'head' if head else 'base'}: {absence.cause}"
        return structs.replace(result, reason=reason)
    return result


def _judged_result(state: CaseState, metric: Metric, acceptances: Sequence[Acceptance]) -> Result:
    """Return the result for a metric that both sides gave, with its values and its verdict."""
    trial = state.trials[metric]
    evidence, (verdict, gap, reason) = trial.evidence(), _verdict_gap_and_reason(state, metric)
    bare = _bare_result(state, metric, verdict)
    accepted = acceptance_of(bare, acceptances)
    is_bounded = verdict in (Verdict.UNCHANGED, Verdict.INCONCLUSIVE) and not (
        gap
        or metric.better is None
        or state.plan.rules_of(metric).minor
        or metric in state.observed.dismissed
    )
    result = structs.replace(
        bare,
        ratio=evidence.ratio,
        interval=_possible_part(evidence.interval, metric),
        pairs=len(trial.pairs),
        readings=trial.pairs,
        confirming=len(trial.fresh),
        base=evidence.base,
        head=evidence.head,
        threshold=trial.rule.threshold,
        exact=evidence.constant and evidence.rule.exact,
        blocks=verdict is Verdict.REGRESSED and accepted is None,
        accepted=accepted if verdict is Verdict.REGRESSED else None,
        gap=None if accepted else gap,
        bound=evidence.bound if is_bounded else None,
        reason=reason,
    )
    if metric == TIME:
        return _with_details_of_time(result, state, evidence.base, evidence.head)
    if state.plan.rules_of(metric).exact:
        return _with_details_of_count(result, state, metric)
    return result


def _with_details_of_count(result: Result, state: CaseState, metric: Metric) -> Result:
    """Give a count its exact values, and name what only the side with more of them has."""
    base, head = state.trials[metric].pairs[0]
    fewer, more = [side.get(metric, []) for side in state.observed.events] or ([], [])
    label = "new"
    if head < base:
        fewer, more, label = more, fewer, "gone"
    shared, texts = collections.Counter(identity for _, identity in fewer), []
    for text, identity in more if head != base else ():
        shared[identity] -= 1
        texts += [f"{label} at {text}"] * (shared[identity] < 0)
    texts = list(dict.fromkeys(texts))
    if len(texts) > _MOST_EVENTS:
        texts[_MOST_EVENTS:] = [f"and {len(texts) - _MOST_EVENTS:,} more"]
    return structs.replace(
        result,
        base=base,
        head=head,
        ratio=head / base if base else None,
        interval=None,
        exact=True,
        bound=None,
        reason="; ".join(texts) or result.reason,
    )


def _verdict_gap_and_reason(
    state: CaseState, metric: Metric
) -> tuple[Verdict, Gap | None, str | None]:
    """Return a metric's verdict, why it prevents a pass if it does, and what to tell the user."""
    trial = state.trials[metric]
    verdict, pairs = trial.verdict or Verdict.INCONCLUSIVE, plural(len(trial.pairs), "pair")
    if metric.better is None and verdict is not Verdict.UNCHANGED:
        return Verdict.INCONCLUSIVE, None, NO_DIRECTION
    if metric in state.observed.dismissed:
        return verdict, None, UNAFFECTED
    if (unseen := state.observed.unseen.get(metric)) and verdict is not Verdict.REGRESSED:
        return Verdict.INCONCLUSIVE, Gap.UNSEEN, unseen_note(unseen)
    if verdict is not Verdict.INCONCLUSIVE:
        if metric != TIME or not state.fallback_cause:
            return verdict, None, None
        cause = state.fallback_cause.cause
        return verdict, None, f"base ran its own definition, since head's fails there ({cause})"
    urgency = state.observed.urgencies.get(metric)
    gap = _GAPS.get(urgency.priority) if urgency else None
    if state.is_moot:
        return verdict, gap, MOOT
    if gap is Gap.SUSPECT:
        return verdict, gap, f"it seems much worse, but {pairs} did not confirm that"
    if gap:
        return verdict, gap, f"{pairs} did not rule out a large slowdown"
    if state.plan.rules_of(metric).minor:
        return verdict, None, None
    if state.is_given_up(metric):
        return verdict, None, f"too noisy to decide in {pairs}"
    return verdict, None, "the budget ran out before it was decided"


def _with_details_of_time(result: Result, state: CaseState, base: float, head: float) -> Result:
    """Add the throughputs that follow from the sides' times, and the kernels that they picked."""
    base_work, reason = state.definition("base").work, result.reason
    picked = (state.plan.on_base or state.case).implementation, state.case.implementation
    if all(picked) and picked[0] != picked[1]:
        reason = "; ".join(filter(None, (reason, implementation_note(picked))))
    if state.observed.method.cores is Cores.SHARED:
        reason = "; ".join(filter(None, (reason, _on_one_core_note(state))))
    throughput = {
        THROUGHPUTS[work].unit: (base_work.get(work, count) / base, count / head)
        for work, count in state.case.work.items()
    }
    implementations = picked if any(picked) else None
    return structs.replace(
        result, throughput=throughput, implementations=implementations, reason=reason
    )


def _on_one_core_note(state: CaseState) -> str:
    """Return the note that says how threaded work was measured on a busy machine."""
    rest = "checked coarsely, as threaded_time" if THREADED_TIME in state.trials else "not checked"
    return (
        "the machine was busy, so this is the work of its threads, timed on one core; "
        f"whether they still run in parallel was {rest}"
    )


def _possible_part(
    interval: tuple[float, float] | None, metric: Metric
) -> tuple[float, float] | None:
    """Cut an interval off at zero if the metric is a measured time or size."""
    if interval is None or metric.logged_as or metric.unit not in ("s", "B"):
        return interval
    return max(interval[0], 0.0), interval[1]
