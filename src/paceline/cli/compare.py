from pathlib import Path
from typing import Any

import click

from paceline.cli import options


def _settings(
    _context: click.Context, _option: click.Parameter, typed: tuple[str, ...]
) -> dict[str, str]:
    settings = {}
    for setting in typed:
        name, equals, value = setting.partition("=")
        if not (name.strip() and equals):
            raise click.BadParameter(f"write NAME=VALUE, not {setting!r}.")
        settings[name.strip()] = value
    return settings


@click.command()
@click.argument("base", required=False)
@click.argument("head", required=False)
@options.selection
@click.option("--threshold", metavar="2%", help="The smallest change that counts.")
@click.option("--budget", metavar="10m", help="The longest to measure, builds apart.")
@click.option(
    "--accept", multiple=True, metavar="PATTERN", help="Report these cases' regressions, but pass."
)
@click.option(
    "--strict", is_flag=True, help="Also fail on inconclusive results and edited benchmarks."
)
@click.option("--base-python", metavar="PATH", help="Base's interpreter.")
@click.option("--head-python", metavar="PATH", help="Head's interpreter.")
@click.option(
    "--base-env",
    multiple=True,
    callback=_settings,
    metavar="NAME=VALUE",
    help="A setting for base.",
)
@click.option(
    "--head-env",
    multiple=True,
    callback=_settings,
    metavar="NAME=VALUE",
    help="A setting for head.",
)
@options.output("json", "the results as JSON")
@options.output("markdown", "a pull-request comment")
@options.output("junit", "JUnit XML")
@click.option(
    "--all", "everything", is_flag=True, help="Print unchanged results too, however many."
)
def compare(
    json_file: Path | None,
    markdown_file: Path | None,
    junit_file: Path | None,
    everything: bool,
    **arguments: Any,
) -> int:
    """Judge HEAD (default: the working tree) against BASE.

    For a branch name, base is the merge base.

    \b
      paceline compare main
      paceline compare v1.2.0 v1.3.0 -k matmul
      paceline compare --base-python old/bin/python --head-python new/bin/python
      paceline compare --base-env OMP_NUM_THREADS=1 --head-env OMP_NUM_THREADS=4
    """
    from paceline.api.compare import compare
    from paceline.model.errors import MeasurementError
    from paceline.report import json_report, junit, markdown
    from paceline.report.console import open_console
    from paceline.report.progress import show_progress
    from paceline.report.terminal import print_comparison

    try:
        with show_progress() as progress:
            comparison = compare(**arguments, progress=progress)
    except MeasurementError as error:
        # A pipeline's next step must not find an earlier run's report, or none.
        message = str(error)
        options.write(json_file, lambda: json_report.render_json_error(message))
        options.write(markdown_file, lambda: markdown.render_markdown_error(message))
        options.write(junit_file, lambda: junit.render_junit_error(message))
        raise
    try:
        options.write(json_file, lambda: json_report.render_json(comparison))
        options.write(markdown_file, lambda: markdown.render_markdown(comparison))
        options.write(junit_file, lambda: junit.render_junit(comparison))
    finally:
        console = open_console(stderr=options.takes_stdout(json_file, markdown_file, junit_file))
        print_comparison(console, comparison, everything)
    return comparison.exit_code
