"""A comparison on the terminal: the worst results first, and the verdict on the last line."""

import math
from collections.abc import Sequence

from rich.console import Console
from rich.text import Text

from paceline.model.metrics import rules_for
from paceline.model.results import Comparison, Result, Verdict
from paceline.model.units import plural
from paceline.report import findings, wording
from paceline.report.advice import advice_lines, unmeasured_line
from paceline.report.changes import change_lines
from paceline.report.console import open_table, print_table
from paceline.report.explanation import cause_lines
from paceline.report.stored import delivery_lines
from paceline.report.wording import sanitize

_STYLES = {
    "regressed": "bold red",
    "failed": "bold magenta",
    "inconclusive": "bold yellow",
    "different": "bold magenta",
    "accepted": "yellow",
    "improved": "green",
    "unchanged": "dim",
}
_MOST_UNCHANGED = 25
_MOST_DETAILED = 20
_NUMERIC = ("base", "head", "change", "pairs", "runs")
_NAME_WIDTH = 28  # longer names wrap before any column is dropped
# On a narrow terminal, columns are dropped in this order until the table fits.
_COLUMNS_TO_DROP = (("throughput",), ("pairs", "runs"), ("95% interval",), ("base", "head"))

_BAR_MIDDLE = 10  # cells on each side of no change
_CELLS_PER_THRESHOLD = 2
_BAR_WIDTH = 2 * _BAR_MIDDLE + 1


def print_comparison(console: Console, comparison: Comparison, everything: bool = False) -> None:
    """Print a comparison's full report. With `everything`, no result is left out."""
    console.print(f"base  {wording.describe_side(comparison.base, comparison.head)}")
    console.print(f"head  {wording.describe_side(comparison.head, comparison.base)}\n")
    if comparison.edits:
        console.print(
            f"Head changes the gate's benchmarks or settings. {wording.BASE_DECIDES}",
            style="yellow",
        )
        for edit in comparison.edits:
            console.print(sanitize(f"  {edit.name}: {wording.describe_edit(edit)}"))
        console.print()
    if comparison.findings:
        console.print(f"{findings.TITLE}:\n", style="bold yellow")
        console.print("\n".join(findings.finding_lines(comparison.findings, findings.MOST_IN_GATE)))
    measured = [result for result in comparison.results if not result.is_unmeasured]
    shown = measured if everything else _results_to_show(measured)
    if shown:
        _print_rows(console, shown)
    overflow = [] if everything else wording.overflow_results(measured)
    if overflow:
        console.print(f"{wording.describe_overflow(measured)}; --all shows them.", style="dim")
    if hidden := len(measured) - len(shown) - len(overflow):
        console.print(
            f"{plural(hidden, 'result')} not shown, such as unchanged memory and first calls; "
            "--all shows them.",
            style="dim",
        )
    if line := unmeasured_line(comparison):
        console.print(line, style="yellow")
    _print_details(console, comparison.results, everything)
    _print_causes(console, comparison)
    remarks = [f"Skipped {skip.name}: {skip.reason}" for skip in comparison.skipped]
    remarks += [
        *change_lines(comparison),
        *comparison.notes,
        *advice_lines(comparison),
        *delivery_lines(comparison.delivery),
    ]
    if trailer := wording.accepting_trailer(comparison):
        remarks += [wording.HOW_TO_ACCEPT, f"  {trailer}"]
    if remarks:
        console.print()
        console.print("\n".join(map(sanitize, remarks)))
    _print_verdict(console, comparison)


def print_explanations(console: Console, comparison: Comparison) -> None:
    """Print what profiling adds to a report that is already printed, and the verdict again."""
    _print_causes(console, comparison)
    _print_verdict(console, comparison)


def _print_causes(console: Console, comparison: Comparison) -> None:
    said: set[str] = set()
    for digest in comparison.explanations:
        console.print(f"\nWhy {sanitize(digest.case)} got worse", style="bold")
        lines = cause_lines(digest.causes, hunks=1) if digest.causes else [digest.summary]
        for line in (*lines, *(note for note in digest.notes if note not in said)):
            console.print(f"  {sanitize(line)}")
        said.update(digest.notes)


def _print_verdict(console: Console, comparison: Comparison) -> None:
    style = "bold red" if comparison.exit_code else _STYLES[Verdict.INCONCLUSIVE]
    if not comparison.exit_code and comparison.verdict is not Verdict.INCONCLUSIVE:
        style = "bold green"
    console.print(
        Text.assemble(
            "\n", (wording.headline(comparison), style), f" ({wording.count_summary(comparison)})"
        )
    )


def _results_to_show(results: Sequence[Result]) -> list[Result]:
    """Return the results for the table: the notable ones, and the unchanged if they are few."""
    notable, models = wording.notable_results(results), wording.own_model_cases(results)
    unchanged = [
        r
        for r in results
        if r.verdict is Verdict.UNCHANGED
        and (r.case in models or not rules_for(r.metric).hide_unchanged)
    ]
    undecided = [
        r
        for r in results
        if wording.is_undecided_minor(r)
        and (r.case in models or rules_for(r.metric, r.logged).show_undecided)
    ]
    for others in (undecided + unchanged, unchanged):
        if len(others) <= _MOST_UNCHANGED:
            return notable + others
    return notable


def _cells(result: Result) -> dict[str, str]:
    """Return the text of a result's table cells, by column header."""
    base, head = wording.value_texts(result)
    ends = wording.shown_interval(result)
    bar = ""
    if ends and result.ratio and result.threshold:
        bar = draw_interval(result.ratio, ends, result.threshold)
    return {
        "case": result.case,
        "metric": wording.metric_name(result),
        "verdict": wording.verdict_text(result),
        "base": base,
        "head": head,
        "change": wording.change_text(result),
        "95% interval": wording.interval_text(result),
        "lower     higher".center(_BAR_WIDTH): bar,
        "pairs": str(result.pairs or ""),
        "runs": str(result.stored_runs or ""),
        "throughput": wording.throughput_text(result),
    }


def _print_rows(console: Console, results: Sequence[Result]) -> None:
    """Print the table of results, without empty columns or those that do not fit."""
    rows = [{header: sanitize(cell) for header, cell in _cells(r).items()} for r in results]
    widths = {
        header: 2 + max(len(header), *(len(row[header]) for row in rows))
        for header in rows[0]
        if any(row[header] for row in rows)
    }
    widths["case"] = min(widths["case"], _NAME_WIDTH)
    if len({r.case for r in results}) == 1 and wording.own_model_cases(results):
        console.print(rows[0]["case"], style="bold")  # it is long, and would be in every row
        del widths["case"]
    for headers in _COLUMNS_TO_DROP:
        if sum(widths.values()) - 2 > console.width:
            widths = {header: width for header, width in widths.items() if header not in headers}
    table = open_table(list(widths), _NUMERIC)
    for row in rows:
        style = _STYLES.get(row["verdict"].split()[0], "")
        coloured = [h for h in widths if h in ("verdict", "change") or "higher" in h]
        table.add_row(*(Text(row[h], style=style if h in coloured else "") for h in widths))
    print_table(console, table)


def _print_details(console: Console, results: Sequence[Result], everything: bool) -> None:
    """Print each case's reasons, failure output and command to reproduce it."""
    by_case = list(wording.results_with_details(results).items())
    limit = len(by_case) if everything else _MOST_DETAILED
    for case, of_case in by_case[:limit]:
        console.print(f"\n{sanitize(case)}", style="bold")
        for result in of_case:
            console.print(f"  {wording.describe_result(result)}")
            for line in wording.failure_output_lines(result):
                console.print(f"  │ {line}", style="dim")
        if command := wording.reproduce_command(of_case):
            console.print(f"  $ {command}")
    if len(by_case) > limit:
        console.print(f"\n{len(by_case) - limit:,} more cases; --all shows them.", style="dim")


def draw_interval(ratio: float, interval: tuple[float, float], threshold: float) -> str:
    """Draw a ratio and its interval as one line of text, on an axis scaled to the threshold.

    `│` marks no change and `┊` the threshold either way. An arrow is a ratio beyond the axis.
    """

    def column(value: float) -> int:
        return _BAR_MIDDLE + round(
            _CELLS_PER_THRESHOLD * math.log(max(value, 1e-9)) / math.log1p(threshold)
        )

    def clamped_column(value: float) -> int:
        return min(max(column(value), 0), _BAR_WIDTH - 1)

    cells = [" "] * _BAR_WIDTH
    cells[_BAR_MIDDLE - _CELLS_PER_THRESHOLD] = cells[_BAR_MIDDLE + _CELLS_PER_THRESHOLD] = "┊"
    cells[_BAR_MIDDLE] = "│"
    for index in range(clamped_column(interval[0]), clamped_column(interval[1]) + 1):
        cells[index] = "━"
    cells[clamped_column(ratio)] = (
        "◀" if column(ratio) < 0 else "▶" if column(ratio) >= _BAR_WIDTH else "●"
    )
    return "".join(cells)
