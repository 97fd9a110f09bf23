"""A comparison on the terminal: the worst first, and the verdict last, where the eye rests."""

from collections.abc import Sequence

from rich.console import Console
from rich.text import Text

from paceline.model.metrics import rules_for
from paceline.model.results import Comparison, Result, Verdict
from paceline.model.units import plural
from paceline.report import interval_bar, wording
from paceline.report.advice import advice, unmeasured_line
from paceline.report.causes import cause_lines
from paceline.report.console import open_table, print_table
from paceline.report.stored import delivery_lines
from paceline.report.wording import plain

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
_NAME_WIDTH = 28  # longer names fold before a column goes
_FIRST_TO_GO = (("throughput",), ("pairs", "runs"), ("95% interval",), ("base", "head"))


def print_comparison(console: Console, comparison: Comparison, everything: bool = False) -> None:
    console.print(f"base  {wording.describe_side(comparison.base, comparison.head)}")
    console.print(f"head  {wording.describe_side(comparison.head, comparison.base)}\n")
    if comparison.edits:
        console.print(
            "Head changes the gate. Base's thresholds and selection apply:", style="yellow"
        )
        for edit in comparison.edits:
            console.print(plain(f"  {edit.name}: {wording.describe_edit(edit)}"))
        console.print()
    measured = [result for result in comparison.results if not result.is_unmeasured]
    shown = measured if everything else _worth_a_row(measured)
    if shown:
        _print_rows(console, shown)
    further = [] if everything else wording.further(measured)
    if further:
        console.print(f"{wording.further_line(measured)}; --all shows them.", style="dim")
    if hidden := len(measured) - len(shown) - len(further):
        console.print(
            f"{plural(hidden, 'unchanged or minor result')} not shown; --all shows them.",
            style="dim",
        )
    if line := unmeasured_line(comparison):
        console.print(line, style="yellow")
    _print_details(console, comparison.results, everything)
    for digest in comparison.explanations:
        console.print(f"\nWhy {plain(digest.case)} got worse", style="bold")
        for line in (
            cause_lines(digest.causes, hunks=1)
            if digest.causes
            else [digest.summary, *digest.notes]
        ):
            console.print(f"  {plain(line)}")
    remarks = [f"Skipped {skip.name}: {skip.reason}" for skip in comparison.skipped]
    remarks += [
        *comparison.notes,
        *advice(comparison),
        *delivery_lines(comparison.delivery),
    ]
    if trailer := wording.accepting_trailer(comparison):
        remarks += [wording.HOW_TO_ACCEPT, f"  {trailer}"]
    if remarks:
        console.print()
        console.print("\n".join(map(plain, remarks)))
    style = "bold red" if comparison.exit_code else _STYLES[Verdict.INCONCLUSIVE]
    if not comparison.exit_code and comparison.verdict is not Verdict.INCONCLUSIVE:
        style = "bold green"
    console.print(
        Text.assemble(
            "\n", (wording.headline(comparison), style), f" ({wording.tally(comparison)})"
        )
    )


def _worth_a_row(results: Sequence[Result]) -> list[Result]:
    moved = wording.moved(results)
    still = [
        r
        for r in results
        if r.verdict is Verdict.UNCHANGED and not rules_for(r.metric).hide_unchanged
    ]
    return moved + (still if len(still) <= _MOST_UNCHANGED else [])


def _cells(result: Result) -> dict[str, str]:
    base, head = wording.values(result)
    ends = wording.shown_interval(result)
    bar = ""
    if ends and result.ratio and result.threshold:
        bar = interval_bar.draw(result.ratio, ends, result.threshold)
    return {
        "case": result.case,
        "metric": wording.metric(result),
        "verdict": wording.verdict(result),
        "base": base,
        "head": head,
        "change": wording.change(result),
        "95% interval": wording.interval(result),
        "lower     higher".center(interval_bar.WIDTH): bar,
        "pairs": str(result.pairs or ""),
        "runs": str(result.stored_runs or ""),
        "throughput": wording.throughput(result),
    }


def _print_rows(console: Console, results: Sequence[Result]) -> None:
    rows = [{header: plain(cell) for header, cell in _cells(r).items()} for r in results]
    widths = {
        header: 2 + max(len(header), *(len(row[header]) for row in rows))
        for header in rows[0]
        if any(row[header] for row in rows)
    }
    widths["case"] = min(widths["case"], _NAME_WIDTH)
    for headers in _FIRST_TO_GO:
        if sum(widths.values()) - 2 > console.width:
            widths = {header: width for header, width in widths.items() if header not in headers}
    table = open_table(list(widths), _NUMERIC)
    for row in rows:
        style = _STYLES.get(row["verdict"].split()[0], "")
        coloured = [h for h in widths if h in ("verdict", "change") or "higher" in h]
        table.add_row(*(Text(row[h], style=style if h in coloured else "") for h in widths))
    print_table(console, table)


def _print_details(console: Console, results: Sequence[Result], everything: bool) -> None:
    by_case = list(wording.needing_words(results).items())
    limit = len(by_case) if everything else _MOST_DETAILED
    for case, of_case in by_case[:limit]:
        console.print(f"\n{plain(case)}", style="bold")
        for result in of_case:
            console.print(f"  {wording.explanation(result)}")
            for line in wording.detail_lines(result):
                console.print(f"  │ {line}", style="dim")
        if command := wording.reproduction(of_case):
            console.print(f"  $ {command}")
    if len(by_case) > limit:
        console.print(f"\n{len(by_case) - limit:,} more cases; --all shows them.", style="dim")
