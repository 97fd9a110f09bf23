from pathlib import Path
from typing import Any

import click

from paceline.cli import options
from paceline.model.errors import EXIT_FINE


@click.command()
@click.option("--out", required=True, metavar="DIR", help="A new folder, or an earlier dashboard.")
@options.store
@options.output("json", "what was written as JSON")
def site(json_file: Path | None, out: str, **arguments: Any) -> int:
    """Write the dashboard, as static files.

    \b
      paceline site --out public --store git:paceline-log
    """
    from paceline.model.units import format_value, plural
    from paceline.nightly.site import site
    from paceline.report.json_report import render_json
    from paceline.report.streams import Notices, print_lines

    if not out.strip():
        raise click.UsageError("--out is empty; name a folder.")
    built = site(out, **arguments, progress=Notices())
    options.write(json_file, lambda: render_json(built))
    lines = [
        f"{built.series:,} series over {plural(built.commits, 'commit')}, with "
        f"{plural(built.open_alerts, 'open alert')}: {plural(built.files, 'file')}, "
        f"{format_value(built.bytes, 'B')}.",
        f"Open {built.index}",
    ]
    print_lines(lines, stderr=options.takes_stdout(json_file))
    return EXIT_FINE
