"""The sentences and table cells that all formats of a comparison's report share."""

import collections
import math
import re
import unicodedata
from collections.abc import Sequence

from paceline.model.metrics import LOAD_TIME
from paceline.model.patterns import is_cost
from paceline.model.results import (
    MOOT,
    UNAFFECTED,
    Comparison,
    Edit,
    Gap,
    Result,
    SideSummary,
    Verdict,
)
from paceline.model.units import (
    format_change,
    format_duration,
    format_threshold,
    format_value,
    plural,
)

_COLOUR_CODES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_LOG_COMMAND = re.compile(r"^\s*:(?=:)|##(?=\[|vso)")  # commands that CI systems obey in a log
HOW_TO_ACCEPT = (
    "If this is intended, add this line to a commit message, or pass its names to --accept:"
)
BASE_DECIDES = "Base's thresholds and choice of cases still apply to this comparison."
_NO_BASELINE = "no baseline is stored for this kind of machine"
_DIFFERENT, _UNMEASURED = "different", "not measured"
_MOST_DIFFERING, _MOST_UNDECIDED = 10, 10
_MAX_LINE = 160
_MAX_ADVISED = 8  # with more benchmarks than this, the suggested trailer accepts `*`
_LABELS = (_DIFFERENT, *Verdict, "accepted", _UNMEASURED)
_EDITS = {"retiered": "moved to another tier"}
_WHERE = {"head": "on head", "base": "on base only", "both": "on both sides"}


def sanitize(text: str) -> str:
    """Return `text` as one line that a terminal or a CI log will show and not obey.

    Colour codes are removed, control characters are replaced, and CI log commands are broken up.
    """
    return "".join(
        (" " if letter.isspace() else "?")
        if unicodedata.category(letter) in ("Cc", "Cf", "Cs", "Cn", "Zl", "Zp")
        else letter
        for letter in _LOG_COMMAND.sub(r"\g<0> ", _COLOUR_CODES.sub("", text))
    )


def sanitize_lines(text: str) -> list[str]:
    """Split `text` into lines, and sanitize each."""
    return [sanitize(line) for line in text.strip("\n").splitlines()]


def failure_output_lines(result: Result) -> list[str]:
    """Return the traceback or output of a failed result, with long lines cut short."""
    lines = sanitize_lines(result.failure.detail if result.failure else "")
    return [line[:_MAX_LINE] + "..." * (len(line) > _MAX_LINE) for line in lines]


def headline(comparison: Comparison) -> str:
    """Return the sentence that says whether the change passed, and why."""
    if comparison.nothing_differs:
        return "Passed: nothing that can run or be read differs between the sides"
    results = comparison.results
    blocking = sum(r.blocks for r in results if r.verdict is Verdict.REGRESSED)
    wrong = sum(r.blocks for r in results if r.outputs_differ)
    broken = sum(r.blocks for r in results if r.verdict is Verdict.FAILED) - wrong
    blocking += len({each.group for each in comparison.findings if each.blocks})
    if blocking:
        return f"Blocked: {plural(blocking, 'regression')}"
    if broken:
        return f"Failed: {plural(broken, 'case')} could not run on head"
    if wrong:
        return f"Failed: the outputs of {plural(wrong, 'case')} differ from base's"
    if comparison.verdict is Verdict.FAILED:
        return "Failed: nothing could be measured"
    if comparison.delivery and comparison.delivery.waiting:
        return "Failed: no regression, but the result did not reach the store"
    if any(result.gap for result in results):
        status = "Interrupted" if comparison.interrupted else "Not passed"
        return f"{status}: {_describe_gaps(comparison)}"
    return _headline_without_gaps(comparison)


def _describe_gaps(comparison: Comparison) -> str:
    """Count the cases that keep the comparison from passing, by the reason for each."""
    counts = {gap: len({r.case for r in comparison.results if r.gap is gap}) for gap in Gap}
    if counts[Gap.NO_BASELINE]:
        return f"{_NO_BASELINE}, so nothing was judged"
    bound = format_threshold(comparison.bound)
    words = {
        Gap.SUSPECT: "much worse but not yet confirmed",
        Gap.IMPRECISE: f"too uncertain to rule out a regression of {bound}",
        Gap.UNSEEN: "with memory or outputs that cannot be read",
        Gap.UNMEASURED: "not measured",
    }
    return ", ".join(f"{plural(counts[g], 'case')} {how}" for g, how in words.items() if counts[g])


def _headline_without_gaps(comparison: Comparison) -> str:
    """Return the headline for a comparison in which nothing blocks or lacks evidence."""
    results = comparison.results
    undecided = sum(r.counts for r in results if r.verdict is Verdict.INCONCLUSIVE)
    if comparison.testbed and undecided and not any(r.stored_runs for r in results):
        outcome = "which fails --strict" if comparison.exit_code else "so this run is the first"
        return f"Nothing was judged: {_NO_BASELINE}, {outcome}"
    if comparison.exit_code:
        cause = "a case fails on both sides"
        cause = "head changes the benchmarks or their settings" if comparison.edits else cause
        cause = f"{plural(undecided, 'inconclusive result')}" if undecided else cause
        return f"Failed under --strict: {cause}"
    if comparison.verdict is Verdict.ADDED:
        return "Passed, but nothing was compared: every case is new"
    accepted = sum(bool(r.accepted) for r in results if r.verdict is Verdict.REGRESSED)
    parts = [f"Passed, with {plural(accepted, 'accepted regression')}"]
    parts = parts if accepted else ["Passed: no regression"]
    if comparison.findings:
        parts = [
            f"Passed, but a search found that {comparison.findings[0].function} got worse",
            *parts[:accepted],
        ]
        return "; ".join(parts)
    if bounds := [result.bound for result in results if result.bound is not None]:
        most = format_threshold(math.ceil(1000 * max(*bounds, 0.001)) / 1000)
        which = "else " * bool(accepted) + "that is affected " * any(map(_is_dismissed, results))
        parts.append(f"nothing {which}can be more than {most} worse")
    elif all(result.affected is False for result in results):
        parts.append("no measured case runs the changed code")
    if differing := sum(result.outputs_differ for result in results):
        parts.append(f"the outputs of {plural(differing, 'case')} differ")
    if unjudged := sum(bool(r.failure) and not r.outputs_differ for r in results):
        parts.append(f"{plural(unjudged, 'failing case')} not judged")
    return "; ".join(parts)


def _is_dismissed(result: Result) -> bool:
    """Return whether a result is unchanged only because its case is not affected."""
    return result.reason == UNAFFECTED


def count_summary(comparison: Comparison) -> str:
    """Return the count of results by verdict, with the threshold and the time taken."""
    if comparison.nothing_differs:
        return f"took {format_duration(comparison.seconds)}"
    counts = collections.Counter(
        verdict_label(r) for r in comparison.results if not is_undecided_minor(r)
    )
    parts = [f"{counts[each]:,} {each}" for each in _LABELS if counts[each]]
    if comparison.skipped:
        parts.append(f"{len(comparison.skipped):,} skipped")
    threshold, seconds = format_threshold(comparison.threshold), format_duration(comparison.seconds)
    return f"{', '.join(parts) or 'no results'}; threshold {threshold}; took {seconds}"


def describe_side(side: SideSummary, other: SideSummary) -> str:
    """Name a side by its revision and variables, and by its Python if `other` has another."""
    parts, commit = [side.label], (side.commit or "")[:10]
    if commit and (side.commit or "").startswith(side.label):
        parts = [commit]
    elif commit:
        parts = [f"{side.label} ({commit}{', with uncommitted edits' * side.uncommitted})"]
    if side.python != other.python:
        parts.append(side.python)
    parts += [f"{key}={value}" for key, value in side.env.items()]
    return sanitize(", ".join(parts))


def describe_edit(edit: Edit) -> str:
    """Say what head did to a benchmark or to the config, such as "removed"."""
    return _EDITS.get(edit.kind, edit.kind) + (f" ({edit.detail})" if edit.detail else "")


def is_undecided_minor(result: Result) -> bool:
    """Return whether this is an undecided minor metric, which does not affect the verdict."""
    return result.better is not None and not result.counts


def own_model_cases(results: Sequence[Result]) -> set[str]:
    """Return the cases that measure a model of the user's own. Only those have a load time."""
    return {each.case for each in results if each.metric == LOAD_TIME.name and not each.logged}


def notable_results(results: Sequence[Result]) -> list[Result]:
    """Return the results that lead a report: those listed that are not unchanged, in order."""
    return [
        result for result in _listed_results(results) if result.verdict is not Verdict.UNCHANGED
    ]


def _listed_results(results: Sequence[Result]) -> list[Result]:
    """Return the results that get a row of their own, and are not merely counted."""
    rest = set(map(id, overflow_results(results)))
    return [r for r in results if not (is_undecided_minor(r) or r.is_unmeasured or id(r) in rest)]


def overflow_results(results: Sequence[Result]) -> list[Result]:
    """Return the inconclusive results and differing outputs beyond the first ten of each.

    Reports only count or fold these, so that hundreds of them cannot crowd out a regression.
    """
    undecided = (
        r for r in results if r.verdict is Verdict.INCONCLUSIVE and not is_undecided_minor(r)
    )
    ordinary = [r for r in undecided if r.gap is not Gap.SUSPECT and not r.is_unmeasured]
    differing = [result for result in results if result.outputs_differ]
    return differing[_MOST_DIFFERING:] + ordinary[_MOST_UNDECIDED:]


def describe_overflow(results: Sequence[Result]) -> str:
    """Count the results that `overflow_results` leaves out; empty if there are none."""
    rest = overflow_results(results)
    differing, with_gaps = sum(r.outputs_differ for r in rest), sum(bool(r.gap) for r in rest)
    parts = [f"{plural(differing, 'more case')} with different outputs"] * bool(differing)
    if undecided := len(rest) - differing:
        ending = f" ({with_gaps:,} of them too uncertain for a pass)" * bool(with_gaps)
        parts.append(plural(undecided, "more inconclusive result") + ending)
    return " and ".join(parts)


def verdict_label(result: Result) -> str:
    """Return the result's verdict, or "accepted", "different" or "not measured" instead."""
    if result.accepted:
        return "accepted"
    if result.outputs_differ:
        return _DIFFERENT
    return _UNMEASURED if result.is_unmeasured else str(result.verdict)


def verdict_text(result: Result) -> str:
    """Return the text of the verdict column, which for a failure names the side."""
    if result.failure and not result.outputs_differ:
        return f"failed on {result.failure.side}"
    return verdict_label(result)


def metric_name(result: Result) -> str:
    """Return the metric's name, after the name it was logged under if that is not the case's."""
    return result.metric if result.name == result.case else f"{result.benchmark} {result.metric}"


def value_texts(result: Result) -> tuple[str, str]:
    """Format base's and head's values with their unit; a missing one is empty."""
    base, head = (
        "" if value is None else format_value(value, result.unit)
        for value in (result.base, result.head)
    )
    return base, head


def _shows_ratio(result: Result) -> bool:
    """Return whether the change should be shown as a ratio, and not as a difference.

    A ratio would mislead for negative values, and for amounts too small to count as a change.
    """
    if result.ratio is None or result.ratio <= 0 or (result.base or 0) < 0:
        return False
    if _is_dismissed(result) and result.unit == "s":
        return True
    width = max(abs(end - 1) for end in result.interval or (result.ratio,))
    return result.verdict is not Verdict.UNCHANGED or width <= 2 * (result.threshold or 0)


def change_text(result: Result) -> str:
    """Format the change from base to head as a ratio, or else as a difference."""
    if result.base is None or result.head is None:
        return ""
    if result.ratio is not None and _shows_ratio(result):
        return format_change(result.ratio)
    difference = result.head - result.base
    return "+" * (difference >= 0) + format_value(difference, result.unit)


def shown_interval(result: Result) -> tuple[float, float] | None:
    """Return the ratio's interval, or None if the result is exact or has no useful ratio."""
    return result.interval if _shows_ratio(result) and not result.exact else None


def interval_text(result: Result) -> str:
    """Format the ratio's interval, such as "+2.1% to +4.0%", or return "exact" or nothing."""
    ends = shown_interval(result)
    if result.exact:
        return "exact"
    if ends and result.affected is False and result.verdict is Verdict.UNCHANGED:
        return "not affected"  # it was timed only briefly, so its interval would look alarming
    return "" if ends is None else f"{format_change(ends[0])} to {format_change(ends[1])}"


def throughput_text(result: Result) -> str:
    """Format each of the result's throughputs as "base → head"."""
    return ", ".join(
        f"{format_value(base, unit)} → {format_value(head, unit)}"
        for unit, (base, head) in result.throughput.items()
    )


def describe_result(result: Result) -> str:
    """Describe a result in one line, including the reason that a table row has no room for."""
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
        interval = "95% interval " * (" to " in interval_text(result)) + interval_text(result)
        size = ", ".join(filter(None, (change_text(result), interval)))
        parts[0] += f", {' → '.join(value_texts(result))} ({size})"
    parts += [f"accepted by {result.accepted}"] if result.accepted else []
    return sanitize("; ".join([*parts, *filter(None, [result.reason])]))


def results_with_details(results: Sequence[Result]) -> dict[str, list[Result]]:
    """Group by case the results that have a reason or a command to show below the table."""
    by_case: dict[str, list[Result]] = {}
    is_crowded = bool(overflow_results(results))
    for result in _listed_results(results):
        is_routine = result.verdict is Verdict.INCONCLUSIVE and result.bound is not None
        is_left_out = _is_dismissed(result) or result.reason == MOOT or (is_crowded and is_routine)
        if (result.reproduce or result.reason) and not is_left_out:
            by_case.setdefault(result.case, []).append(result)
    return by_case


def reproduce_command(results: Sequence[Result]) -> str:
    """Return the first command that reproduces one of these results; empty if none has one."""
    return sanitize(next((result.reproduce for result in results if result.reproduce), ""))


def accepting_trailer(comparison: Comparison) -> str:
    """Return the commit trailer that accepts every blocking result; empty if none blocks."""
    blockers = [r for r in comparison.results if r.blocks]
    blockers = [r for r in blockers if r.verdict is Verdict.REGRESSED or r.outputs_differ]
    # These would block in their turn, once the others were accepted. In a case that runs no
    # changed code, such a reading is nearly always noise, and accepting it would only hide more.
    undecided = (r for r in comparison.results if r.reason == MOOT and r.affected is not False)
    blockers += [r for r in undecided if r.worsening > (r.threshold or 0)]
    costs: dict[str, None] = {}
    others: dict[str, None] = {}  # a wildcard does not accept these, so each is named in full
    for result in [] if comparison.from_files else blockers:  # files have no commit message
        name = result.case.partition("[")[0]
        if not result.logged and is_cost(result.metric, result.unit):
            costs[name] = None
        else:
            others[f"{name}:{result.metric}"] = None
    patterns = [*(["*"] if len(costs) > _MAX_ADVISED else costs), *others]
    return sanitize(f"Paceline-Accept: {', '.join(patterns)}") if patterns else ""
