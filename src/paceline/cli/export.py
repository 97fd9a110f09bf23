from pathlib import Path
from typing import Any

import click

from paceline.cli import options
from paceline.model.errors import EXIT_FINE


@click.command()
@click.option(
    "--format",
    "form",
    type=click.Choice(["jsonl", "csv"], case_sensitive=False),
    help="The default is jsonl, or csv for an --out that ends so.",
)
@options.output("out", "the rows")
@options.keywords
@options.filters
@click.option("--failures", is_flag=True, help="Print the failures instead of the points.")
@options.store
def export(form: str | None, out_file: Path | None, **arguments: Any) -> int:
    """Print stored points, one a line, oldest first.

    \b
      paceline export -k matmul --since 2026-01-01
      paceline export --format csv --out results.csv
    """
    from paceline.record.export import export
    from paceline.report.streams import Notices
    from paceline.system.output_files import write_output

    target = out_file or Path("-")
    form = form or ("csv" if target.suffix.casefold() == ".csv" else "jsonl")
    write_output(target, export(form, **arguments, progress=Notices()))
    return EXIT_FINE
