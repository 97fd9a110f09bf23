"""A comparison as a pull-request comment."""

from collections.abc import Iterator, Sequence

from paceline.model.metrics import THROUGHPUTS
from paceline.model.results import Comparison, Result, Verdict
from paceline.model.units import plural
from paceline.report import findings, wording
from paceline.report.advice import advice_lines, unmeasured_line
from paceline.report.changes import change_lines
from paceline.report.explanation import markdown_digest
from paceline.report.markdown_parts import code, code_block, folded, table_row
from paceline.report.stored import delivery_lines

_RATES = {each.unit for each in THROUGHPUTS.values()}
_MARKS = {
    "regressed": "🔴",
    "failed": "❌",
    "inconclusive": "🟡",
    "different": "⚠️",
    "accepted": "🟠",
    "improved": "🟢",
}
_HEADER = (
    "| case | metric | verdict | base | head | change | 95% interval | {evidence} |\n"
    "| --- | --- | --- | ---: | ---: | ---: | --- | ---: |"
)


def _row(result: Result) -> str:
    """Return a result as a row of the Markdown table."""
    label = wording.verdict_label(result)
    quantities = [*wording.value_texts(result), wording.change_text(result)]
    if result.unit not in ("s", "B", ""):  # the user's own unit
        quantities = [code(cell) for cell in quantities]
    if result.throughput:
        rates = wording.throughput_text(result)
        known = all(unit in _RATES for unit in result.throughput)
        quantities[2] += f"<br><sub>{rates if known else code(rates)}</sub>"
    cells = [
        code(result.case),
        code(wording.metric_name(result)),
        f"{_MARKS[label]} **{wording.verdict_text(result)}**" if label in _MARKS else label,
        *quantities,
        wording.interval_text(result),
        str(result.pairs or result.stored_runs or ""),
    ]
    return table_row(cells)


def _case_details(case: str, results: Sequence[Result]) -> str:
    """Return one case's results in words, with any output and the command to reproduce them."""
    parts = [code(case)]
    for result in results:
        parts.append(f"- {code(wording.describe_result(result))}")
        if lines := wording.failure_output_lines(result):
            parts.append(code_block(lines, "text"))
    if command := wording.reproduce_command(results):
        parts.append(code_block([command], "sh"))
    return "\n\n".join(parts)


def _join_within(items: Sequence[str], room: int, separator: str) -> str:
    """Join as many whole items as fit in `room` characters, and count the rest."""
    for count, item in enumerate(items):
        room -= len(item) + len(separator)
        if room < 0:
            rest = f"\n\n{len(items) - count:,} more did not fit; the JSON report has them all."
            return separator.join(items[:count]) + rest
    return separator.join(items)


def _sections(comparison: Comparison) -> Iterator[str]:
    """Yield the comment's paragraphs. Each has its own size limit, so none crowds out another."""
    base, head = comparison.base, comparison.head
    unpaired = comparison.testbed or comparison.from_files
    header = _HEADER.format(evidence="runs" if unpaired else "pairs")
    yield f"### Paceline: {wording.headline(comparison)}"
    yield (
        f"{code(wording.describe_side(head, base))} against "
        f"{code(wording.describe_side(base, head))}: {wording.count_summary(comparison)}."
    )
    if comparison.edits:
        edits = [f"- {code(e.name)}: {code(wording.describe_edit(e))}" for e in comparison.edits]
        yield f"**This change edits the benchmarks or their settings.** {wording.BASE_DECIDES}"
        yield _join_within(edits, 5_000, "\n")
    if comparison.findings:
        yield f"**{findings.TITLE}:**"
        yield _join_within(
            findings.markdown_findings(comparison.findings, findings.MOST_IN_GATE), 6_000, "\n\n"
        )
    notable = wording.notable_results(comparison.results)
    if notable:
        yield header + "\n" + _join_within([_row(result) for result in notable], 14_000, "\n")
    if line := wording.describe_overflow(comparison.results):
        yield f"{line}; the JSON report has them all."
    if line := unmeasured_line(comparison):
        yield code(line)
    causes = [f"- {code(r.case)}: {code(r.failure.cause)}" for r in notable if r.failure]
    if causes:
        yield _join_within(causes, 3_000, "\n")
    if explanations := [markdown_digest(digest) for digest in comparison.explanations]:
        yield _join_within(explanations, 8_000, "\n\n")
    yield from change_lines(comparison, code)
    yield from advice_lines(comparison)
    if trailer := wording.accepting_trailer(comparison):
        yield f"{wording.HOW_TO_ACCEPT} {code(trailer)}"
    details = [
        _case_details(*item) for item in wording.results_with_details(comparison.results).items()
    ]
    if details:
        yield folded("Details, and how to reproduce", _join_within(details, 10_000, "\n\n"))
    unchanged = [
        _row(result) for result in comparison.results if result.verdict is Verdict.UNCHANGED
    ]
    if unchanged:
        yield folded(
            plural(len(unchanged), "unchanged result"),
            header + "\n" + _join_within(unchanged, 7_000, "\n"),
        )
    other_kernels = [
        r for r in comparison.results if r.implementations and len({*r.implementations}) > 1
    ]
    if other_kernels:
        yield _join_within(
            [f"- {code(r.case)}: {code(r.reason or '')}" for r in other_kernels], 2_000, "\n"
        )
    remarks = [
        f"- {code(note)}" for note in (*comparison.notes, *delivery_lines(comparison.delivery))
    ]
    remarks += [f"- Skipped {code(skip.name)}: {code(skip.reason)}" for skip in comparison.skipped]
    if remarks:
        yield _join_within(remarks, 4_000, "\n")


def render_markdown(comparison: Comparison) -> str:
    return "\n\n".join(_sections(comparison)) + "\n"


def render_markdown_error(message: str) -> str:
    """Return a comment that says that nothing could be measured, and why."""
    cause = code_block(wording.sanitize_lines(message[:10_000]), "text")
    return f"### Paceline: could not measure\n\n{cause}\n"
