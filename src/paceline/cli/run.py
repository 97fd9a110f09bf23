from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from paceline.cli import options
from paceline.model.errors import PacelineError, UsageError

if TYPE_CHECKING:
    from paceline.model.stored import Recording

T = TypeVar("T")
NO_POINTS: dict[str, object] = {"points": [], "failures": []}


@click.command()
@click.argument("revisions", required=False, metavar="[REV | A..B]")
@options.selection
@options.store
@options.testbed
@options.sampling
@click.option(
    "--every", default=1, type=click.IntRange(1), metavar="N", help="Only every Nth commit."
)
@click.option("--force", is_flag=True, help="Measure a range's commits again.")
@options.shard
@options.placement
@options.output("json", "the points and failures as JSON")
def run(json_file: Path | None, **arguments: Any) -> int:
    """Measure the working tree, a commit or a range, and store the results.

    A range skips what is already measured, so an interrupted one resumes.

    \b
      paceline run
      paceline run v1.2.0..main --every 10 --store git:paceline-log
      paceline run --tier weekly --engine ray --address head:6379 --testbed a100
    """
    from paceline.record.run import run

    recording = recorded(run, json_file, NO_POINTS, **arguments)
    return report_recording(recording, json_file, options.takes_stdout(json_file))


def recorded(
    measure: Callable[..., T],
    json_file: Path | None,
    empty: Mapping[str, object],
    /,
    **arguments: Any,
) -> T:
    """`empty` has the fields that a program expects of the JSON, even after an error."""
    from paceline.report.json_report import render_json
    from paceline.report.progress import show_progress

    try:
        with show_progress() as progress:
            return measure(**arguments, progress=progress)
    except UsageError:
        raise
    except PacelineError as error:
        nothing = {"exit_code": error.exit_code, **empty, "error": str(error)}
        options.write(json_file, lambda: render_json(nothing))
        raise


def report_recording(
    recording: "Recording", json_file: Path | None, stderr: bool, table: bool = True
) -> int:
    from paceline.report.json_report import render_json
    from paceline.report.operators import left_out_lines
    from paceline.report.stored import recording_lines, undelivered
    from paceline.report.streams import print_lines

    options.write(json_file, lambda: render_json(recording))
    print_lines([*left_out_lines(recording.left_out), *recording_lines(recording, table)], stderr)
    print_lines(undelivered(recording.delivery), stderr=True)
    return recording.exit_code
