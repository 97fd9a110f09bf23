"""What `doctor` and `list` print about a project's cases."""

import json

from rich.console import Console

from paceline.model.command_results import Diagnosis
from paceline.model.listing import CaseList
from paceline.model.units import format_duration, format_threshold, format_value, plural
from paceline.report.console import open_table, print_table
from paceline.report.operators import left_out_lines
from paceline.report.wording import sanitize

_HEADERS = ("case", "time", "noise alone", "noise in pairs", "pairs", "smallest threshold")
_KEY = (
    "Noise is how much a case's time varies between processes: each measured alone, or two "
    "measured in pairs as `compare` does."
)


def print_diagnosis(console: Console, diagnosis: Diagnosis) -> None:
    """Print what the machine supports, each case's noise, and the thresholds that they allow."""
    for facility in diagnosis.facilities:
        state = "yes" if facility.available else f"no, so {facility.without}"
        console.print(f"{facility.name}: {state}", style="" if facility.available else "yellow")
    table = open_table(_HEADERS, _HEADERS[1:])
    for case in diagnosis.cases:
        table.add_row(
            sanitize(case.case),
            format_value(case.seconds, "s"),
            f"{case.unpaired:.1%}",
            f"{case.paired:.1%}",
            str(case.pairs),
            format_threshold(case.resolves),
        )
    console.print()
    print_table(console, table)
    console.print()
    console.print(_KEY, style="dim")
    for note in diagnosis.notes:
        console.print(sanitize(note))
    console.print(
        f"With the gate's budget of {format_duration(diagnosis.budget)}, a typical case supports a "
        f"threshold of {format_threshold(diagnosis.resolves)}, which reliably catches a change of "
        f"{1.5 * diagnosis.resolves:.2%}. "
        f"Your threshold is {format_threshold(diagnosis.threshold)}.",
        style="bold",
    )
    if diagnosis.suggested_thresholds:
        _print_suggestions(console, diagnosis)
    elif diagnosis.alignment is not None:
        console.print("No case depends on code alignment enough to need a larger threshold.")


def _print_suggestions(console: Console, diagnosis: Diagnosis) -> None:
    """Print config lines with larger thresholds for the cases that code alignment affects."""
    console.print(
        "\nThe time of these cases changes with where their code lies in memory, which any edit "
        "can shift. To avoid false regressions, add to paceline.toml:\n\n[thresholds]"
    )
    for name, threshold in diagnosis.suggested_thresholds.items():
        key, moved = json.dumps(name, ensure_ascii=False), (diagnosis.alignment or {})[name]
        console.print(
            sanitize(f'{key} = {{ time = "{format_threshold(threshold)}" }}  # moved {moved:.1%}')
        )


def print_cases(console: Console, listing: CaseList) -> None:
    """Print a table of the selected cases, then the files and operators that were left out."""
    table = open_table(["case", "level", "tier"], ())
    for case in listing.cases:
        table.add_row(sanitize(case.case), case.level, case.tier)
    if listing.cases:
        print_table(console, table)
    for file in listing.unloaded:
        reason = f"skipped: {file.reason}" if file.skipped else file.reason
        console.print(sanitize(f"{file.module}: {reason}"), style="" if file.skipped else "red")
    for line in left_out_lines(listing.left_out, everything=True):
        console.print(sanitize(line), style="dim")
    others = (
        f"; {listing.unselected:,} more are not selected by name, level or tier"
        if listing.unselected
        else ""
    )
    console.print(plural(len(listing.cases), "case") + others, style="dim")
