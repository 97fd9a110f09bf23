from pathlib import Path
from typing import Any

import click

from paceline.cli import options
from paceline.model.errors import EXIT_FINE, EXIT_REGRESSION, UsageError

listing = options.together(
    click.option("--all", "everything", is_flag=True, help="Print closed alerts too."),
    click.option("--last", default=20, type=click.IntRange(1), metavar="N", help="Print so many."),
    options.fail_on_alerts,
    options.store,
    options.output("json", "all the alerts as JSON"),
)


@click.command()
@options.threshold
@listing
def detect(**arguments: Any) -> int:
    """Find lasting changes in the stored history, and group them into alerts.

    \b
      paceline detect
      paceline detect --threshold 5% --strict --json alerts.json
    """
    return list_alerts(**arguments)


def list_alerts(
    json_file: Path | None, everything: bool, last: int, strict: bool, **arguments: Any
) -> int:
    from paceline.model.alerts import State
    from paceline.nightly.detect import detect
    from paceline.report.alerts import detection_lines
    from paceline.report.json_report import render_json
    from paceline.report.streams import Notices, print_lines

    detection = detect(**arguments, progress=Notices())
    options.write(json_file, lambda: render_json(detection))
    if strict and not detection.series:  # a mistyped store would pass for ever
        raise UsageError(f"--strict has nothing to judge. {detection.notes[-1]}")
    opened = [alert for alert in detection.alerts if alert.state is State.OPEN]
    lines = detection_lines(detection, detection.alerts if everything else opened, last)
    print_lines(lines, stderr=options.takes_stdout(json_file))
    return EXIT_REGRESSION if strict and opened else EXIT_FINE
