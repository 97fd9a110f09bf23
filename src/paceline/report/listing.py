"""The cases of a project, on the terminal."""

from rich.console import Console

from paceline.model.listing import CaseList
from paceline.model.units import plural
from paceline.report.console import open_table, print_table
from paceline.report.operators import left_out_lines
from paceline.report.wording import sanitize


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
        f"; {listing.unselected:,} more are not selected, such as those of other tiers (--tier)"
        if listing.unselected
        else ""
    )
    console.print(plural(len(listing.cases), "case") + others, style="dim")
