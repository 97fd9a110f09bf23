"""The command that ranks statements, commands or cases by their time: time."""

import contextlib
import dataclasses
from typing import TYPE_CHECKING, Any

import click

from paceline.cli.flags import flags_of
from paceline.cli.outputs import Outputs, output_flags, show_progress_or_error
from paceline.model.errors import EXIT_OK, PacelineError
from paceline.model.options import TimeOptions

if TYPE_CHECKING:
    from paceline.model.rankings import Ranking

_MOST_SAVED = 3


@click.command()
@click.argument("statements", nargs=-1, metavar="[STATEMENT]...")
@click.option(
    "--watch",
    is_flag=True,
    help="Measure again each time that a file is saved, against the files as they are now.",
)
@flags_of(TimeOptions)
@output_flags(
    json="the ranking as JSON",
    markdown="the ranking as Markdown",
    html="the ranking and its curves as a web page",
    csv="the times as CSV",
)
def time(outputs: Outputs, watch: bool, **arguments: Any) -> int:
    """Rank Python statements, shell commands or benchmarks by their time.

    They take turns, so that noise hits all alike. Each gets its time and its ratio to the fastest,
    with a 99% interval. Across sizes, each also gets its curve and exponent. Statements and
    commands need no project, config or git.

    It exits with 3 if one of them fails.

    \b
      paceline time -s 'xs = list(range(1000))' 'sorted(xs)[0]' 'min(xs)'
      paceline time --param n=10,100,1000 -s 'xs = list(range(n))' 'n in xs' 'n in set(xs)'
      paceline time 'gzip -1 -c data.csv' 'gzip -9 -c data.csv'
      paceline time -k matmul --watch
    """
    from paceline.desk.timing import time_candidates

    options = TimeOptions(**arguments)
    if watch:
        with contextlib.suppress(KeyboardInterrupt):
            _watch(options, outputs)
        return EXIT_OK
    with show_progress_or_error(outputs, {"results": []}) as progress:
        ranking = time_candidates(dataclasses.replace(options, progress=progress))
    _report(ranking, outputs)
    return ranking.exit_code


def _watch(options: TimeOptions, outputs: Outputs) -> None:
    """Print an answer now and after each save, until the user interrupts."""
    from paceline.desk.watching import watch
    from paceline.model.units import first_few
    from paceline.report.progress_display import show_progress
    from paceline.report.streams import print_lines
    from paceline.report.wording import sanitize_lines

    ignored = {file.resolve() for file in outputs.files}
    with (
        show_progress() as progress,
        contextlib.closing(
            watch(dataclasses.replace(options, progress=progress), ignored)
        ) as answers,
    ):
        for answer in answers:
            if answer.saved:
                outputs.print(["", f"Saved {first_few(answer.saved, _MOST_SAVED)}"])
            if isinstance(answer.outcome, PacelineError):
                print_lines(sanitize_lines(f"paceline: {answer.outcome}"), stderr=True)
            else:
                _report(answer.outcome, outputs)
            if not answer.saved:
                print_lines(["", "Watching for saves. Press Ctrl-C to stop."], stderr=True)


def _report(ranking: "Ranking", outputs: Outputs) -> None:
    """Write the reports that were asked for, and print the ranking."""
    from paceline.report.html_ranking import render_ranking_html
    from paceline.report.ranking import ranking_lines, render_ranking_csv, render_ranking_markdown

    outputs.write_json(ranking)
    outputs.write(
        markdown=lambda: render_ranking_markdown(ranking),
        html=lambda: render_ranking_html(ranking),
        csv=lambda: render_ranking_csv(ranking),
    )
    outputs.print(ranking_lines(ranking))
