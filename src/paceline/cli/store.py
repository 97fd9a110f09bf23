"""The `store` command, whose subcommands maintain a store of results."""

from typing import TYPE_CHECKING, Any

import click

from paceline.cli.flags import store_flag
from paceline.cli.outputs import STDOUT, Outputs, output_flags
from paceline.model.errors import EXIT_NOT_MEASURED, EXIT_OK, EXIT_USAGE

if TYPE_CHECKING:
    from paceline.model.stored import Inventory


@click.group()
def store() -> None:
    """List, copy, verify or retract the runs in a store.

    \b
      paceline store list
      paceline store verify --store git:paceline-log
    """


@store.command("list")
@click.option(
    "--last",
    default=40,
    type=click.IntRange(1),
    metavar="N",
    help="List this many runs. The default is 40.",
)
@store_flag
@output_flags(json="all the runs as JSON")
def list_runs(outputs: Outputs, last: int, **arguments: Any) -> int:
    """List the latest runs, with their ids.

    \b
      paceline store list --last 10
    """
    from paceline.model.units import plural
    from paceline.record.store_commands import list_runs
    from paceline.report.progress_display import show_progress
    from paceline.report.stored import run_lines

    with show_progress() as progress:
        runs = list_runs(**arguments, progress=progress)
    outputs.write_json({"runs": runs})
    count = plural(len(runs), "run") + "; --last shows more" * (len(runs) > last)
    outputs.print([*run_lines(runs[-last:]), count])
    return EXIT_OK


@store.command()
@store_flag
@click.option("--at-exit", is_flag=True, hidden=True)  # how `log_data` calls it
@output_flags(json="what was sent as JSON")
def sync(outputs: Outputs, at_exit: bool, **arguments: Any) -> int:
    """Send results that are still waiting on this machine.

    Results wait in .paceline when their store cannot be reached, or when a script that logs values
    is killed. Each goes to the store that it was meant for. It exits with 3 if any still wait.

    \b
      paceline store sync
    """
    from paceline.model.units import plural
    from paceline.record.store_commands import sync
    from paceline.report.progress_display import show_progress
    from paceline.report.stored import undelivered_lines
    from paceline.report.streams import print_lines

    with show_progress() as progress:
        deliveries = sync(**arguments, others=not at_exit, progress=progress)
    outputs.write_json({"deliveries": deliveries})
    lines = [f"Sent {plural(d.sent, 'file')} to {d.store}." for d in deliveries if d.sent]
    problems = [line for delivery in deliveries for line in undelivered_lines(delivery)]
    lines += ["Nothing is waiting."] * (not problems and not progress.warned)
    if not at_exit:
        outputs.print(lines)
    print_lines(problems, stderr=True)
    return EXIT_NOT_MEASURED if problems or progress.warned else EXIT_OK


@store.command()
def schema() -> int:
    """Print the JSON Schema of a store's files.

    \b
      paceline store schema > store.schema.json
    """
    from paceline.store.schema import json_schema

    Outputs(json=STDOUT).write_json(json_schema())
    return EXIT_OK


def _report_inventory(inventory: "Inventory", outputs: Outputs, copied: bool) -> int:
    """Write and print what `copy` or `verify` read, and return the exit code."""
    from paceline.report.stored import inventory_lines

    outputs.write_json(inventory)
    outputs.print(inventory_lines(inventory, copied))
    return EXIT_OK if all(file.newer for file in inventory.skipped) else EXIT_USAGE


@store.command()
@click.argument("source")
@click.argument("target")
@output_flags(json="the counts as JSON")
def copy(outputs: Outputs, **arguments: Any) -> int:
    """Copy the files that TARGET lacks from SOURCE.

    Each may be any kind of store, and the command can be run again. It leaves damaged files
    behind, and then exits with 2.

    \b
      paceline store copy git:paceline-log s3://BUCKET/PREFIX
    """
    from paceline.record.store_commands import copy
    from paceline.report.progress_display import show_progress

    with show_progress() as progress:
        inventory = copy(**arguments, progress=progress)
    return _report_inventory(inventory, outputs, copied=True)


@store.command()
@store_flag
@output_flags(json="the findings as JSON")
def verify(outputs: Outputs, **arguments: Any) -> int:
    """Read every file, and name the damaged ones.

    It also prints the store's size. It exits with 2 if a file is damaged.

    \b
      paceline store verify --store git:paceline-log
    """
    from paceline.record.store_commands import verify
    from paceline.report.progress_display import show_progress

    with show_progress() as progress:
        inventory = verify(**arguments, progress=progress)
    return _report_inventory(inventory, outputs, copied=False)


@store.command()
@click.argument("run")
@click.option(
    "--note",
    "reason",
    default="",
    metavar="TEXT",
    help="Your reason, which is stored with the decision.",
)
@click.option("--undo", is_flag=True, help="Bring a retracted run back.")
@store_flag
def retract(**arguments: Any) -> int:
    """Take a bad run out of the history.

    RUN is an id from `store list`, or the start of one. The run no longer counts in exports,
    queries, alerts or baselines, and `run A..B` measures its commit again. Its file is kept.

    \b
      paceline store retract 8be41c02 --note "A fan had failed"
    """
    from paceline.model.units import plural
    from paceline.record.store_commands import retract
    from paceline.report.progress_display import show_progress
    from paceline.report.stored import undelivered_lines
    from paceline.report.streams import print_lines

    with show_progress() as progress:
        run, delivery = retract(**arguments, progress=progress)
    state = "in the history" if arguments["undo"] else "retracted"
    what = f"Run {run.id[:8]} ({plural(run.points, 'point')} on {run.testbed})"
    print_lines([f"{what} is {'now' if delivery else 'already'} {state}."])
    print_lines(undelivered_lines(delivery) if delivery else [], stderr=True)
    return EXIT_NOT_MEASURED if delivery and delivery.waiting else EXIT_OK
