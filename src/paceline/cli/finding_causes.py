"""The commands that find the cause of a slowdown: bisect, explain and profile."""

import contextlib
from collections.abc import Iterator
from typing import Any

import click

from paceline.cli.flags import flags_of
from paceline.cli.outputs import Outputs, output_flags, show_progress_or_error
from paceline.model.errors import EXIT_OK, PacelineError, UsageError
from paceline.model.options import BisectOptions, ExplainOptions, ProfileOptions
from paceline.model.progress import Progress


@click.command()
@click.argument("good")
@click.argument("bad")
@flags_of(BisectOptions)
@output_flags(json="the commit, its author and the ratio as JSON")
def bisect(outputs: Outputs, **arguments: Any) -> int:
    """Find the commit between GOOD and BAD that caused a slowdown.

    It first confirms that BAD is worse than GOOD, and then halves the range along first parents.
    With -k, it selects cases of any tier. If a search is interrupted or runs out of time, the same
    command resumes it. Open alerts that the search covers are confirmed or dismissed.

    It exits with 0 if it has an answer, even if that is "not reproduced", and otherwise with 3.

    \b
      paceline bisect v1.2.0 main -k matmul
    """
    from paceline.nightly.bisect import bisect
    from paceline.report.alerts import bisection_lines

    with show_progress_or_error(outputs, dict.fromkeys(("commit", "author", "ratio"))) as progress:
        bisection = bisect(BisectOptions(**arguments, progress=progress))
    outputs.write_json(bisection)
    outputs.print(bisection_lines(bisection))
    return bisection.exit_code


@click.command()
@click.argument("base", required=False)
@click.argument("head", required=False)
@flags_of(ExplainOptions)
@output_flags(
    json="the causes as JSON",
    markdown="the causes as Markdown",
    html="one self-contained page, with a flame graph and both sides' assembler,",
)
def explain(outputs: Outputs, **arguments: Any) -> int:
    """Find which operator, function and instruction got slower.

    BASE and HEAD are as in `compare`. BASE alone may also be an alert's id, which stands for its
    commits and its worst case. With -k, it selects cases of any tier. If several cases are
    selected, it explains the one that slowed down most.

    It exits with 0 whatever it finds, and with 3 if the case does not run on both sides.

    \b
      paceline explain main -k resnet18 --html why.html
      paceline explain 3fa2c1                      # an alert
      paceline explain --base-python old/bin/python --head-python new/bin/python -k unique
    """
    from paceline.nightly.explain_alert import explain_sides_or_alert
    from paceline.report.explanation import explanation_lines, render_explanation_markdown
    from paceline.report.html_explanation import render_explanation_html

    with _show_progress_or_error_pages(outputs, "causes") as progress:
        explanation = explain_sides_or_alert(ExplainOptions(**arguments, progress=progress))
    outputs.write_json(explanation)
    outputs.write(
        markdown=lambda: render_explanation_markdown(explanation),
        html=lambda: render_explanation_html(explanation),
    )
    outputs.print(explanation_lines(explanation))
    return EXIT_OK


@click.command()
@click.argument("revision", required=False)
@flags_of(ProfileOptions)
@output_flags(json="the functions as JSON", html="one self-contained page, with a flame graph,")
def profile(outputs: Outputs, **arguments: Any) -> int:
    """Show in which functions and operators the time of one case goes.

    It profiles the working tree, or REVISION with the working tree's benchmarks. With -k, it
    selects cases of any tier. If several cases are selected, it profiles the first.

    It exits with 3 if the case does not run, or cannot be profiled.

    \b
      paceline profile -k matmul --html flames.html
      paceline profile v1.2.0 -k matmul
      paceline profile --model distilbert/distilgpt2
    """
    from paceline.desk.profile import profile
    from paceline.report.hot_spots import profile_lines
    from paceline.report.html_hot_spots import render_profile_html

    with _show_progress_or_error_pages(outputs, "functions") as progress:
        found = profile(ProfileOptions(**arguments, progress=progress))
    outputs.write_json(found)
    outputs.write(html=lambda: render_profile_html(found))
    outputs.print(profile_lines(found, has_page=outputs.html is not None))
    return EXIT_OK


@contextlib.contextmanager
def _show_progress_or_error_pages(outputs: Outputs, listed: str) -> Iterator[Progress]:
    """Show the progress of the block, and write every requested report if it cannot measure.

    The JSON then has an empty list under the name `listed`.
    """
    from paceline.report.html_parts import render_html_error
    from paceline.report.markdown import render_markdown_error

    try:
        with show_progress_or_error(outputs, {listed: []}) as progress:
            yield progress
    except UsageError:
        raise
    except PacelineError as error:
        message = str(error)
        outputs.write(
            markdown=lambda: render_markdown_error(message), html=lambda: render_html_error(message)
        )
        raise
