"""A comparison on the terminal: the worst first, and the verdict last, where the eye rests."""

from collections.abc import Sequence

from rich.console import Console
from rich.text import Text

from paceline.model.results import Comparison, Result, Verdict
from paceline.model.units import plural
from paceline.report import interval_bar, wording
from paceline.report.console import open_table, print_table
from paceline.report.wording import plain

_STYLES = {
    "regressed": "bold red",
    "failed": "bold magenta",
    "inconclusive": "bold yellow",
    "accepted": "yellow",
    "improved": "green",
    "unchanged": "dim",
}
_MOST_UNCHANGED = 25
_MOST_DETAILED = 20
_NUMERIC = ("base", "head", "change", "pairs")
_FIRST_TO_GO = ("throughput", "pairs", "base", "head", "95% interval", "metric")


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
    shown = comparison.results if everything else _worth_a_row(comparison.results)
    if shown:
        _print_rows(console, shown)
    if hidden := len(comparison.results) - len(shown):
        console.print(
            f"{plural(hidden, 'unchanged result')} not shown; --all shows them.", style="dim"
        )
    _print_details(console, comparison.results, everything)
    remarks = [f"Skipped {skip.name}: {skip.reason}" for skip in comparison.skipped]
    remarks += [*comparison.notes, *wording.advice(comparison)]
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
    moved = [result for result in results if result.verdict is not Verdict.UNCHANGED]
    still = [r for r in results if r.verdict is Verdict.UNCHANGED and r.metric != "peak_memory"]
    return moved + (still if len(still) <= _MOST_UNCHANGED else [])


def _cells(result: Result) -> dict[str, str]:
    base, head = wording.values(result)
    ends = wording.shown_interval(result)
    bar = ""
    if ends and result.ratio and result.threshold:
        bar = interval_bar.draw(result.ratio, ends, result.threshold)
    return {
        "case": result.name,
        "metric": result.metric,
        "verdict": wording.label(result),
        "base": base,
        "head": head,
        "change": wording.change(result),
        "95% interval": wording.interval(result),
        "lower     higher".center(interval_bar.WIDTH): bar,
        "pairs": str(result.pairs or ""),
        "throughput": wording.throughput(result),
    }


def _print_rows(console: Console, results: Sequence[Result]) -> None:
    rows = [{header: plain(cell) for header, cell in _cells(r).items()} for r in results]
    widths = {
        header: 2 + max(len(header), *(len(row[header]) for row in rows))
        for header in rows[0]
        if any(row[header] for row in rows)
    }
    widths["case"] = min(widths["case"], 34)
    for header in _FIRST_TO_GO[:-1]:
        if sum(widths.values()) - 2 > console.width:
            widths.pop(header, None)
    if "base" not in widths and any(row["base"] for row in rows):
        widths.pop("head", None)
    table = open_table(list(widths), _NUMERIC)
    for row in rows:
        style = _STYLES.get(row["verdict"], "")
        coloured = [h for h in widths if h in ("verdict", "change") or "higher" in h]
        table.add_row(*(Text(row[h], style=style if h in coloured else "") for h in widths))
    print_table(console, table)


def _print_details(console: Console, results: Sequence[Result], everything: bool) -> None:
    detailed = [
        result
        for result in results
        if result.verdict is Verdict.REGRESSED
        or (
            wording.explanation(result)
            and not (result.verdict is Verdict.INCONCLUSIVE and result.better)
        )
    ]
    limit = len(detailed) if everything else _MOST_DETAILED
    for result in detailed[:limit]:
        why = wording.explanation(result) or f"{result.metric} {wording.change(result)}"
        console.print(Text.assemble("\n", (plain(result.name), "bold"), ": ", plain(why)))
        for line in wording.plain_lines(result.failure.detail if result.failure else ""):
            console.print(f"  │ {line}", style="dim")
        if result.reproduce:
            console.print(f"  $ {plain(result.reproduce)}")
    if len(detailed) > limit:
        console.print(
            f"\n{len(detailed) - limit:,} more like these; --all shows them.", style="dim"
        )
