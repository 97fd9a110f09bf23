from typing import Any

import click

from paceline.cli import options, verdicts


@click.command()
@click.argument("base", required=False)
@click.argument("head", required=False)
@options.selection
@options.gate
@click.option("--base-python", metavar="PATH", help="Base's interpreter.")
@click.option("--head-python", metavar="PATH", help="Head's interpreter.")
@click.option(
    "--base-env",
    multiple=True,
    callback=options.assignments,
    metavar="NAME=VALUE",
    help="A setting for base.",
)
@click.option(
    "--head-env",
    multiple=True,
    callback=options.assignments,
    metavar="NAME=VALUE",
    help="A setting for head.",
)
@verdicts.reports
def compare(**arguments: Any) -> int:
    """Judge HEAD (default: the working tree) against BASE.

    For a branch name, base is the merge base.

    \b
      paceline compare main
      paceline compare v1.2.0 v1.3.0 -k matmul
      paceline compare --base-python old/bin/python --head-python new/bin/python
      paceline compare --base-env OMP_NUM_THREADS=1 --head-env OMP_NUM_THREADS=4
    """
    from paceline.api.compare import compare

    return verdicts.judge_and_report(compare, **arguments)
