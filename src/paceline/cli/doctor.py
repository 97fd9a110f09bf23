from pathlib import Path
from typing import Any

import click

from paceline.cli import options


@click.command()
@options.selection
@click.option("--budget", default="1m", metavar="1m", help="The longest for each measurement.")
@click.option(
    "--alignment/--no-alignment",
    default=True,
    help="Build compiled code three more times, moved, to see which cases that alone changes.",
)
@options.output("json", "the findings as JSON")
def doctor(json_file: Path | None, **arguments: Any) -> None:
    """Measure this machine's noise, and the smallest change it can resolve.

    \b
      paceline doctor
      paceline doctor -k matmul --budget 3m
    """
    from paceline.gate.doctor import doctor
    from paceline.report.console import open_console
    from paceline.report.diagnosis import print_diagnosis
    from paceline.report.json_report import render_json
    from paceline.report.progress import show_progress

    with show_progress() as progress:
        diagnosis = doctor(**arguments, progress=progress)
    options.write(json_file, lambda: render_json(diagnosis))
    print_diagnosis(open_console(stderr=options.takes_stdout(json_file)), diagnosis)
