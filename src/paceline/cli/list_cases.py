from pathlib import Path
from typing import Any

import click

from paceline.cli import options
from paceline.model.errors import EXIT_FINE, EXIT_NOT_MEASURED


@click.command("list")
@options.selection
@options.output("json", "the cases as JSON")
def list_cases(json_file: Path | None, **arguments: Any) -> int:
    """Show the cases of the working tree.

    \b
      paceline list
      paceline list --tier nightly --suite torch.ops -k conv
    """
    from paceline.gate.list_cases import list_cases
    from paceline.report.console import open_console
    from paceline.report.json_report import render_json
    from paceline.report.listing import print_cases
    from paceline.report.progress import show_progress

    with show_progress() as progress:
        listing = list_cases(**arguments, progress=progress)
    options.write(json_file, lambda: render_json(listing))
    print_cases(open_console(stderr=options.takes_stdout(json_file)), listing)
    return EXIT_FINE if all(file.skipped for file in listing.unloaded) else EXIT_NOT_MEASURED
