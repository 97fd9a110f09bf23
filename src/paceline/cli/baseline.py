from pathlib import Path
from typing import Any

import click

from paceline.cli import options


@click.command()
@click.argument("file")
@click.argument("command", nargs=-1, metavar="[-- COMMAND]")
@click.option("--test-name", required=True, metavar="NAME", help="The entry to judge against.")
@click.option("--sample-stats", metavar="JSON", help='As in \'{"mean": 6.9, "sigma": 0.5}\'.')
@click.option("--runs", type=click.IntRange(2), metavar="N", help="How often to time COMMAND.")
@click.option(
    "--better",
    type=click.Choice(["lower", "higher"], case_sensitive=False),
    help="The default is lower, unless the test's name implies higher.",
)
@click.option("--update", is_flag=True, help="On a pass, rewrite the entry and the commit.")
@click.option(
    "--out",
    "output",
    type=click.Path(path_type=Path, dir_okay=False),
    metavar="FILE",
    help="Update this copy instead; needed for a URL.",
)
@click.option("--commit", metavar="REV", help="The commit to record; the default is HEAD.")
@options.output("json", "the verdict as JSON")
def baseline(json_file: Path | None, **arguments: Any) -> int:
    """Hold a mean against a mean/sigma file, a path or a URL. It fails at z of 2 or more.

    Where higher is better, as for an accuracy, it fails at z of -2 or less.

    \b
      paceline baseline cpu.json --test-name mnist --sample-stats '{"mean": 6.9, "sigma": 0.5}'
      paceline baseline cpu.json --test-name mnist --runs 20 -- python main.py
    """
    from paceline.gate.baseline import baseline
    from paceline.report.baseline import z_test_lines
    from paceline.report.json_report import render_json
    from paceline.report.progress import show_progress
    from paceline.report.streams import print_lines

    with show_progress() as progress:
        test = baseline(**arguments, progress=progress)
    options.write(json_file, lambda: render_json(test))
    print_lines(z_test_lines(test), stderr=options.takes_stdout(json_file))
    return test.exit_code
