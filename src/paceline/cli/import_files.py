from pathlib import Path
from typing import Any

import click

from paceline.cli import options
from paceline.model.errors import EXIT_FINE, EXIT_NOT_MEASURED


@click.command("import")
@click.argument("names", nargs=-1, required=True, metavar="FILE|DIR...")
@click.option("--commit", metavar="REV", help="The commit of results that name none.")
@click.option("--testbed", metavar="NAME", help="The testbed of results that name none.")
@click.option("--format", metavar="NAME", help="Read the files as this format.  [default: detect]")
@options.store
@options.output("json", "the counts as JSON")
def import_files(json_file: Path | None, **arguments: Any) -> int:
    """Store other tools' results, tables, or run files. - is standard input.

    The format is detected by content. What the store already has is not added again.

    \b
      paceline import .asv/results
      paceline import kernels.json --commit v1.2.0 --testbed a100
    """
    from paceline.record.import_files import import_files
    from paceline.report.json_report import render_json
    from paceline.report.stored import imported_line, undelivered
    from paceline.report.streams import Notices, print_lines

    imported = import_files(**arguments, progress=Notices())
    options.write(json_file, lambda: render_json(imported))
    print_lines([imported_line(imported)], stderr=options.takes_stdout(json_file))
    print_lines(undelivered(imported.delivery), stderr=True)
    return EXIT_NOT_MEASURED if imported.delivery.waiting else EXIT_FINE
