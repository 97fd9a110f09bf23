from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from paceline.cli import options
from paceline.model.errors import EXIT_FINE, EXIT_NOT_MEASURED, EXIT_USAGE

if TYPE_CHECKING:
    from paceline.model.stored import Inventory


@click.group()
def store() -> None:
    """Look after a store: list, sync, copy, verify, retract, schema.

    \b
      paceline store list
      paceline store verify --store git:paceline-log
    """


@store.command("list")
@click.option("--last", default=40, type=click.IntRange(1), metavar="N", help="List so many runs.")
@options.store
@options.output("json", "all the runs as JSON")
def list_runs(json_file: Path | None, last: int, **arguments: Any) -> int:
    """Show the latest runs, with their ids.

    \b
      paceline store list --last 10
    """
    from paceline.model.units import plural
    from paceline.record.store_commands import list_runs
    from paceline.report.json_report import render_json
    from paceline.report.stored import run_lines
    from paceline.report.streams import Notices, print_lines

    runs = list_runs(**arguments, progress=Notices())
    options.write(json_file, lambda: render_json({"runs": runs}))
    count = plural(len(runs), "run") + "; --last shows more" * (len(runs) > last)
    print_lines([*run_lines(runs[-last:]), count], stderr=options.takes_stdout(json_file))
    return EXIT_FINE


@store.command()
@options.store
@click.option("--at-exit", is_flag=True, hidden=True)  # how `log_data` calls it
@options.output("json", "what was sent as JSON")
def sync(json_file: Path | None, at_exit: bool, **arguments: Any) -> int:
    """Send what was kept locally to the store that it was meant for.

    \b
      paceline store sync
    """
    from paceline.model.units import plural
    from paceline.record.store_commands import sync
    from paceline.report.json_report import render_json
    from paceline.report.stored import undelivered
    from paceline.report.streams import Notices, print_lines

    notices = Notices()
    deliveries = sync(**arguments, others=not at_exit, progress=notices)
    options.write(json_file, lambda: render_json({"deliveries": deliveries}))
    lines = [f"Sent {plural(d.sent, 'file')} to {d.store}." for d in deliveries if d.sent]
    problems = [line for delivery in deliveries for line in undelivered(delivery)]
    lines += ["Nothing is waiting."] * (not problems and not notices.warned)
    if not at_exit:
        print_lines(lines, stderr=options.takes_stdout(json_file))
    print_lines(problems, stderr=True)
    return EXIT_NOT_MEASURED if problems or notices.warned else EXIT_FINE


@store.command()
def schema() -> int:
    """Print the JSON Schema of a store's files.

    \b
      paceline store schema > store.schema.json
    """
    from paceline.report.json_report import render_json
    from paceline.store.schema import json_schema

    options.write(Path("-"), lambda: render_json(json_schema()))
    return EXIT_FINE


def _report(inventory: "Inventory", json_file: Path | None, copied: bool) -> int:
    from paceline.report.json_report import render_json
    from paceline.report.stored import inventory_lines
    from paceline.report.streams import print_lines

    options.write(json_file, lambda: render_json(inventory))
    print_lines(inventory_lines(inventory, copied), stderr=options.takes_stdout(json_file))
    return EXIT_FINE if all(file.newer for file in inventory.skipped) else EXIT_USAGE


@store.command()
@click.argument("source")
@click.argument("target")
@options.output("json", "the counts as JSON")
def copy(json_file: Path | None, **arguments: Any) -> int:
    """Add to TARGET what SOURCE has and it lacks. Each may be any kind of store.

    \b
      paceline store copy git:paceline-log s3://BUCKET/PREFIX
    """
    from paceline.record.store_commands import copy
    from paceline.report.streams import Notices

    return _report(copy(**arguments, progress=Notices()), json_file, copied=True)


@store.command()
@options.store
@options.output("json", "the findings as JSON")
def verify(json_file: Path | None, **arguments: Any) -> int:
    """Read every file, and name the damaged ones. It exits with 2 if there are any.

    \b
      paceline store verify --store git:paceline-log
    """
    from paceline.record.store_commands import verify
    from paceline.report.streams import Notices

    return _report(verify(**arguments, progress=Notices()), json_file, copied=False)


@store.command()
@click.argument("run")
@click.option("--note", "reason", default="", metavar="TEXT", help="Why, for those who come later.")
@click.option("--undo", is_flag=True, help="Bring a retracted run back.")
@options.store
def retract(**arguments: Any) -> int:
    """Take a bad run out of the history. Its file stays.

    \b
      paceline store retract 8be41c02 --note "A fan had failed"
    """
    from paceline.model.units import plural
    from paceline.record.store_commands import retract
    from paceline.report.stored import undelivered
    from paceline.report.streams import Notices, print_lines

    run, delivery = retract(**arguments, progress=Notices())
    state = "in the history" if arguments["undo"] else "retracted"
    what = f"Run {run.id[:8]} ({plural(run.points, 'point')} on {run.testbed})"
    print_lines([f"{what} is {'now' if delivery else 'already'} {state}."])
    print_lines(undelivered(delivery) if delivery else [], stderr=True)
    return EXIT_NOT_MEASURED if delivery and delivery.waiting else EXIT_FINE
