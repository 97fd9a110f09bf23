from pathlib import Path
from typing import Any

import click

from paceline.cli import options
from paceline.model.errors import EXIT_FINE


@click.command()
@click.argument("case")
@options.filters
@click.option(
    "--last", default=10, type=click.IntRange(0), metavar="N", help="List so many commits."
)
@click.option(
    "--all", "everything", is_flag=True, help="Every match, and commits of other branches."
)
@options.store
@options.output("json", "the series as JSON")
def show(json_file: Path | None, last: int, **arguments: Any) -> int:
    """Show the history of a case, or of those with CASE in their name.

    \b
      paceline show matmul
      paceline show 'bench_ops.matmul[n=64]' --metric time --last 30
    """
    from paceline.record.show import show
    from paceline.report.json_report import render_json
    from paceline.report.series import series_lines
    from paceline.report.streams import Notices, print_lines

    shown = show(**arguments, progress=Notices())
    options.write(json_file, lambda: render_json(shown))
    print_lines(series_lines(shown, last), stderr=options.takes_stdout(json_file))
    for note in shown.notes:
        Notices().warn(note)
    return EXIT_FINE
