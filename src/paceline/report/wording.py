"""The sentences and cells that every kind of report shares."""

import collections
import re
import unicodedata

from paceline.model.results import Comparison, Edit, Result, SideSummary, Verdict
from paceline.model.units import (
    format_change,
    format_duration,
    format_threshold,
    format_value,
    plural,
)

_COLOUR_CODES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_LOG_COMMAND = re.compile(r"^\s*:(?=:)|##(?=\[|vso)")  # what CI systems act on in a log
_WHERE = {"head": "on head", "base": "on base only", "both": "on both sides"}


def plain(text: str) -> str:
    """One line with no control characters, so that users' text stays text."""
    return "".join(
        (" " if letter.isspace() else "?")
        if unicodedata.category(letter) in ("Cc", "Cf", "Cs", "Cn", "Zl", "Zp")
        else letter
        for letter in _LOG_COMMAND.sub(r"\g<0> ", _COLOUR_CODES.sub("", text))
    )


def plain_lines(text: str) -> list[str]:
    return [plain(line) for line in text.strip("\n").splitlines()]


def headline(comparison: Comparison) -> str:
    results = comparison.results
    blocking = sum(r.blocks for r in results if r.verdict is Verdict.REGRESSED)
    doubtful = sum(r.better is not None for r in results if r.verdict is Verdict.INCONCLUSIVE)
    broken = sum(r.blocks for r in results if r.verdict is Verdict.FAILED)
    if blocking:
        return f"Blocked: {plural(blocking, 'regression')}"
    if broken:
        return f"Failed: {plural(broken, 'case')} broken on head"
    if comparison.verdict is Verdict.FAILED:
        return "Failed: nothing could be measured"
    if doubtful:
        ending = ", which fails --strict" if comparison.strict else ""
        return f"Inconclusive: {plural(doubtful, 'result')} undecided within the budget{ending}"
    if comparison.exit_code:
        cause = "head changes the gate" if comparison.edits else "a case fails on both sides"
        return f"Failed under --strict: {cause}"
    if comparison.verdict is Verdict.REGRESSED:
        return (
            f"Passed, with {plural(sum(bool(r.accepted) for r in results), 'accepted regression')}"
        )
    if comparison.verdict is Verdict.ADDED:
        return "Passed, but nothing was compared: every case is new"
    return "Passed: no regression"


def tally(comparison: Comparison) -> str:
    counts = collections.Counter(result.verdict for result in comparison.results)
    parts = [f"{counts[verdict]:,} {verdict}" for verdict in Verdict if counts[verdict]]
    if comparison.skipped:
        parts.append(f"{len(comparison.skipped):,} skipped")
    threshold, seconds = format_threshold(comparison.threshold), format_duration(comparison.seconds)
    return f"{', '.join(parts)}; threshold {threshold}; took {seconds}"


def describe_side(side: SideSummary, other: SideSummary) -> str:
    parts = [side.label]
    if side.commit and side.commit != other.commit and not side.label.startswith("working"):
        parts = [
            side.commit[:10]
            if side.commit.startswith(side.label)
            else f"{side.label} ({side.commit[:10]})"
        ]
    if side.python != other.python:
        parts.append(side.python)
    parts += [f"{key}={value}" for key, value in side.env.items()]
    return plain(", ".join(parts))


def describe_edit(edit: Edit) -> str:
    return edit.kind + (f" ({edit.detail})" if edit.detail else "")


def label(result: Result) -> str:
    return "accepted" if result.accepted else str(result.verdict)


def values(result: Result) -> tuple[str, str]:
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


def change(result: Result) -> str:
    if result.base is None or result.head is None:
        return ""
    if result.ratio is not None and _shows_ratio(result):
        return format_change(result.ratio)
    difference = result.head - result.base
    return "+" * (difference >= 0) + format_value(difference, result.unit)


def shown_interval(result: Result) -> tuple[float, float] | None:
    return result.interval if _shows_ratio(result) else None


def interval(result: Result) -> str:
    ends = shown_interval(result)
    if result.exact:
        return "exact"
    return "" if ends is None else f"{format_change(ends[0])} to {format_change(ends[1])}"


def throughput(result: Result) -> str:
    return ", ".join(
        f"{format_value(base, unit)} → {format_value(head, unit)}"
        for unit, (base, head) in result.throughput.items()
    )


def explanation(result: Result) -> str:
    """What the verdict's row cannot say."""
    if result.failure:
        return plain(f"failed {_WHERE[result.failure.side]}: {result.failure.cause}")
    return plain(f"accepted ({result.accepted})" if result.accepted else result.reason or "")


def advice(comparison: Comparison) -> list[str]:
    lines = []
    results = comparison.results
    if any(r.verdict is Verdict.INCONCLUSIVE and r.better for r in results):
        lines.append(
            f"Inconclusive is not a pass: the budget of {format_duration(comparison.budget)} ended "
            "first. Raise --budget, select fewer cases with -k, or run `paceline doctor`."
        )
    blocker = next((r for r in results if r.blocks and r.verdict is Verdict.REGRESSED), None)
    if blocker:
        name = plain(blocker.case.partition("[")[0]).replace("`", "")
        lines.append(
            "If a slowdown is intended, pass --accept, or add a line such as "
            f"`Paceline-Accept: {name}` to a commit message."
        )
    return lines
