from pathlib import Path
from typing import Any

import click

from paceline.cli import options
from paceline.cli.run import recorded
from paceline.model.errors import EXIT_REGRESSION


@click.command()
@options.selection
@options.long_budget
@click.option(
    "--commits", type=click.IntRange(1), metavar="8", help="The most new commits to measure."
)
@click.option("--reference", metavar="REV", help="Pair with this commit from now on.")
@click.option("--repin", is_flag=True, help="Make HEAD the reference, once it is measured.")
@click.option("--site", metavar="DIR", help="Where the dashboard goes.")
@click.option("--dry-run", is_flag=True, help="Do everything, but print the messages.")
@options.fail_on_alerts
@options.store
@options.testbed
@options.placement
@options.output("json", "what was done as JSON")
def nightly(json_file: Path | None, strict: bool, **arguments: Any) -> int:
    """Measure the new commits, find what got slower, and tell its author.

    It measures, stores, detects, confirms, bisects, explains, notifies and rebuilds the dashboard.
    The tier is nightly unless you name one. It is safe to run again after any failure.

    \b
      paceline nightly --store git:paceline-log
      paceline nightly --tier weekly --budget 6h
    """
    from paceline.model.alerts import State
    from paceline.nightly.job import nightly
    from paceline.report.json_report import render_json
    from paceline.report.night import night_lines, problem_lines
    from paceline.report.streams import print_lines

    night = recorded(nightly, json_file, {"runs": [], "alerts": []}, **arguments)
    options.write(json_file, lambda: render_json(night))
    print_lines(night_lines(night), stderr=options.takes_stdout(json_file))
    print_lines(problem_lines(night), stderr=True)
    alarmed = any(alert.state is State.OPEN and not alert.waiting for alert in night.alerts)
    return EXIT_REGRESSION if strict and alarmed else night.exit_code
