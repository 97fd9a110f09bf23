from typing import Any

import click

from paceline.cli import options, verdicts


@click.command()
@options.selection
@options.gate
@options.samples
@click.option("--update", is_flag=True, help="Store the result if it passes, as the new baseline.")
@options.store
@options.testbed
@verdicts.reports
def check(**arguments: Any) -> int:
    """Judge the working tree against the stored runs of its nearest ancestors.

    It needs one build where `compare` needs two, but sees only changes that are larger than the
    noise between runs.

    \b
      paceline check --store git:paceline-log             # on a pull request
      paceline check --store git:paceline-log --update    # on main
    """
    from paceline.gate.check import check

    return verdicts.judge_and_report(check, **arguments)
