"""The sentences and cells that every kind of report shares."""

import collections
import math
import re
import unicodedata
from collections.abc import Sequence

from paceline.model.patterns import is_cost
from paceline.model.results import Comparison, Edit, Gap, Result, SideSummary, Verdict
from paceline.model.units import (
    format_change,
    format_duration,
    format_threshold,
    format_value,
    plural,
)

_COLOUR_CODES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_LOG_COMMAND = re.compile(r"^\s*:(?=:)|##(?=\[|vso)")  # what CI systems act on in a log
HOW_TO_ACCEPT = "If this is intended, pass --accept, or add this line to a commit message:"
_DIFFERENT, _UNMEASURED = "different", "not measured"
_MOST_DIFFERING, _MOST_UNDECIDED = 10, 10
_MAX_LINE = 160
_MAX_ADVISED = 8
_LABELS = (_DIFFERENT, *Verdict, "accepted", _UNMEASURED)
_WHERE = {"head": "on head", "base": "on base only", "both": "on both sides"}


def sanitize(text: str) -> str:
    """One line with no control characters, so that users' text stays text."""
    return "".join(
        (" " if letter.isspace() else "?")
        if unicodedata.category(letter) in ("Cc", "Cf", "Cs", "Cn", "Zl", "Zp")
        else letter
        for letter in _LOG_COMMAND.sub(r"\g<0> ", _COLOUR_CODES.sub("", text))
    )


def plain_lines(text: str) -> list[str]:
    return [sanitize(line) for line in text.strip("\n").splitlines()]


def failure_output_lines(result: Result) -> list[str]:
    lines = plain_lines(result.failure.detail if result.failure else "")
    return [line[:_MAX_LINE] + "..." * (len(line) > _MAX_LINE) for line in lines]


def headline(comparison: Comparison) -> str:
    results = comparison.results
    blocking = sum(r.blocks for r in results if r.verdict is Verdict.REGRESSED)
    wrong = sum(r.blocks for r in results if r.outputs_differ)
    broken = sum(r.blocks for r in results if r.verdict is Verdict.FAILED) - wrong
    if blocking:
        return f"Blocked: {plural(blocking, 'regression')}"
    if broken:
        return f"Failed: {plural(broken, 'case')} broken on head"
    if wrong:
        return f"Failed: the outputs of {plural(wrong, 'case')} differ from base's"
    if comparison.verdict is Verdict.FAILED:
        return "Failed: nothing could be measured"
    if comparison.delivery and comparison.delivery.waiting:
        return "Failed: no regression, but the result did not reach the store"
    if any(result.gap for result in results):
        return f"{'Interrupted' if comparison.interrupted else 'Not passed'}: {_describe_gaps(comparison)}"
    return _headline_without_gaps(comparison)


def _describe_gaps(comparison: Comparison) -> str:
    counts = {gap: len({r.case for r in comparison.results if r.gap is gap}) for gap in Gap}
    if counts[Gap.NO_BASELINE]:
        return "there is no baseline for this testbed, so nothing was judged"
    words = {
        Gap.SUSPECT: "much worse but unconfirmed",
        Gap.IMPRECISE: f"possibly {format_threshold(comparison.bound)} worse",
        Gap.UNSEEN: "with memory or outputs that cannot be read",
        Gap.UNMEASURED: "not measured",
    }
    return ", ".join(f"{plural(counts[g], 'case')} {how}" for g, how in words.items() if counts[g])


def _headline_without_gaps(comparison: Comparison) -> str:
    results = comparison.results
    undecided = sum(r.counts for r in results if r.verdict is Verdict.INCONCLUSIVE)
    if comparison.testbed and undecided and not any(r.stored_runs for r in results):
        done = "which fails --strict" if comparison.exit_code else "so this run becomes the first"
        return f"Nothing was judged: there is no baseline for this testbed, {done}"
    if comparison.exit_code:
        cause = "head changes the gate" if comparison.edits else "a case fails on both sides"
        cause = f"{plural(undecided, 'result')} undecided" if undecided else cause
        return f"Failed under --strict: {cause}"
    if comparison.verdict is Verdict.ADDED:
        return "Passed, but nothing was compared: every case is new"
    accepted = sum(bool(r.accepted) for r in results if r.verdict is Verdict.REGRESSED)
    parts = [f"Passed, with {plural(accepted, 'accepted regression')}"]
    parts = parts if accepted else ["Passed: no regression"]
    if bounds := [result.bound for result in results if result.bound is not None]:
        most = format_threshold(math.ceil(1000 * max(*bounds, 0.001)) / 1000)
        parts.append(f"nothing {'else ' * bool(accepted)}is more than {most} worse")
    if differing := sum(result.outputs_differ for result in results):
        parts.append(f"the outputs of {plural(differing, 'case')} differ")
    if unjudged := sum(bool(r.failure) and not r.outputs_differ for r in results):
        parts.append(f"{plural(unjudged, 'failing case')} not judged")
    return "; ".join(parts)


def count_summary(comparison: Comparison) -> str:
    counts = collections.Counter(
        verdict_label(r) for r in comparison.results if not is_undecided_minor(r)
    )
    parts = [f"{counts[each]:,} {each}" for each in _LABELS if counts[each]]
    if comparison.skipped:
        parts.append(f"{len(comparison.skipped):,} skipped")
    threshold, seconds = format_threshold(comparison.threshold), format_duration(comparison.seconds)
    return f"{', '.join(parts) or 'no results'}; threshold {threshold}; took {seconds}"


def describe_side(side: SideSummary, other: SideSummary) -> str:
    parts, commit = [side.label], (side.commit or "")[:10]
    if commit and (side.commit or "").startswith(side.label):
        parts = [commit]
    elif commit:
        parts = [f"{side.label} ({commit}{', with edits' * side.uncommitted})"]
    if side.python != other.python:
        parts.append(side.python)
    parts += [f"{key}={value}" for key, value in side.env.items()]
    return sanitize(", ".join(parts))


def describe_edit(edit: Edit) -> str:
    return edit.kind + (f" ({edit.detail})" if edit.detail else "")


def is_undecided_minor(result: Result) -> bool:
    """A minor metric that was taken along and stayed undecided."""
    return result.better is not None and not result.counts


def notable_results(results: Sequence[Result]) -> list[Result]:
    """Those that every report shows first. `results` are worst first."""
    return [
        result for result in _listed_results(results) if result.verdict is not Verdict.UNCHANGED
    ]


def _listed_results(results: Sequence[Result]) -> list[Result]:
    rest = set(map(id, overflow_results(results)))
    return [r for r in results if not (is_undecided_minor(r) or r.is_unmeasured or id(r) in rest)]


def overflow_results(results: Sequence[Result]) -> list[Result]:
    """What reports only count or fold, so that hundreds of them cannot crowd out a regression."""
    undecided = (
        r for r in results if r.verdict is Verdict.INCONCLUSIVE and not is_undecided_minor(r)
    )
    ordinary = [r for r in undecided if r.gap is not Gap.SUSPECT and not r.is_unmeasured]
    differing = [result for result in results if result.outputs_differ]
    return differing[_MOST_DIFFERING:] + ordinary[_MOST_UNDECIDED:]


def describe_overflow(results: Sequence[Result]) -> str:
    rest = overflow_results(results)
    differing, with_gaps = sum(r.outputs_differ for r in rest), sum(bool(r.gap) for r in rest)
    parts = [f"{plural(differing, 'more case')} with different outputs"] * bool(differing)
    if undecided := len(rest) - differing:
        ending = f", of which {with_gaps:,} prevent a pass" * bool(with_gaps)
        parts.append(plural(undecided, "more inconclusive result") + ending)
    return " and ".join(parts)


def verdict_label(result: Result) -> str:
    if result.accepted:
        return "accepted"
    if result.outputs_differ:
        return _DIFFERENT
    return _UNMEASURED if result.is_unmeasured else str(result.verdict)


def verdict_text(result: Result) -> str:
    if result.failure and not result.outputs_differ:
        return f"failed on {result.failure.side}"
    return verdict_label(result)


def metric_name(result: Result) -> str:
    """With the name that it was logged under, where that is not the case's."""
    return result.metric if result.name == result.case else f"{result.benchmark} {result.metric}"


def value_texts(result: Result) -> tuple[str, str]:
    base, head = (
        "" if value is None else format_value(value, result.unit)
        for value in (result.base, result.head)
    )
    return base, head


def _shows_ratio(result: Result) -> bool:
    """A ratio of two specks of memory, or of values below zero, would only mislead."""
    if result.ratio is None or result.ratio <= 0 or (result.base or 0) < 0:
        return False
    width = max(abs(end - 1) for end in result.interval or (result.ratio,))
    return result.verdict is not Verdict.UNCHANGED or width <= 2 * (result.threshold or 0)


def change_text(result: Result) -> str:
    if result.base is None or result.head is None:
        return ""
    if result.ratio is not None and _shows_ratio(result):
        return format_change(result.ratio)
    difference = result.head - result.base
    return "+" * (difference >= 0) + format_value(difference, result.unit)


def shown_interval(result: Result) -> tuple[float, float] | None:
    return result.interval if _shows_ratio(result) and not result.exact else None


def interval_text(result: Result) -> str:
    ends = shown_interval(result)
    if result.exact:
        return "exact"
    return "" if ends is None else f"{format_change(ends[0])} to {format_change(ends[1])}"


def throughput_text(result: Result) -> str:
    return ", ".join(
        f"{format_value(base, unit)} → {format_value(head, unit)}"
        for unit, (base, head) in result.throughput.items()
    )


def describe_result(result: Result) -> str:
    """The result in one line, with what a row of the table cannot say."""
    if result.outputs_differ:
        accepted = f"; accepted by {result.accepted}" * bool(result.accepted)
        return sanitize(f"{result.reason}{accepted}")
    if result.failure:
        what = f"{metric_name(result)} " * (result.metric != "time")
        return sanitize(
            f"{what}failed {_WHERE[result.failure.side]}: {result.reason or result.failure.cause}"
        )
    parts = [
        f"{metric_name(result)} {result.verdict}" if change_text(result) else str(result.verdict)
    ]
    if change_text(result):
        size = ", ".join(filter(None, (change_text(result), interval_text(result))))
        parts[0] += f", {' → '.join(value_texts(result))} ({size})"
    parts += [f"accepted by {result.accepted}"] if result.accepted else []
    return sanitize("; ".join([*parts, *filter(None, [result.reason])]))


def results_with_details(results: Sequence[Result]) -> dict[str, list[Result]]:
    """By case: the results that a reader has to act on, or that come with a reason."""
    by_case: dict[str, list[Result]] = {}
    is_crowded = bool(overflow_results(results))
    for result in _listed_results(results):
        is_routine = result.verdict is Verdict.INCONCLUSIVE and result.bound is not None
        if (result.reproduce or result.reason) and not (is_crowded and is_routine):
            by_case.setdefault(result.case, []).append(result)
    return by_case


def reproduce_command(results: Sequence[Result]) -> str:
    return sanitize(next((result.reproduce for result in results if result.reproduce), ""))


def accepting_trailer(comparison: Comparison) -> str:
    """The line that accepts every blocking regression; empty if there is none."""
    blockers = [r for r in comparison.results if r.blocks]
    blockers = [r for r in blockers if r.verdict is Verdict.REGRESSED or r.outputs_differ]
    costs: dict[str, None] = {}
    others: dict[str, None] = {}  # which no wildcard covers
    for result in [] if comparison.from_files else blockers:  # files have no commit message
        name = result.case.partition("[")[0]
        if not result.logged and is_cost(result.metric, result.unit):
            costs[name] = None
        else:
            others[f"{name}:{result.metric}"] = None
    patterns = [*(["*"] if len(costs) > _MAX_ADVISED else costs), *others]
    return sanitize(f"Paceline-Accept: {', '.join(patterns)}") if patterns else ""
