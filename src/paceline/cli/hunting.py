"""The command that searches for inputs which got slower: hunt."""

from typing import Any

import click

from paceline.cli.flags import flags_of
from paceline.cli.outputs import Outputs, output_flags, show_progress_or_error
from paceline.model.options import HuntOptions


@click.command()
@click.argument("base", required=False)
@click.argument("head", required=False)
@flags_of(HuntOptions)
@output_flags(json="the findings as JSON", markdown="the findings as Markdown")
def hunt(outputs: Outputs, **arguments: Any) -> int:
    """Search for inputs that got slower, with no benchmark written.

    BASE and HEAD are as in `compare`. It records the calls of a library's tests, examples and
    benchmarks, varies them, and reports those that are confirmed to be worse on head, each with a
    script in .paceline/findings. Without --package or --suite, it searches the changed functions.

    It exits with 1 for a finding. It exits with 3 if no call works on both sides, or if the budget
    ends before any suspect is confirmed.

    \b
      paceline hunt main
      paceline hunt --base-python old/bin/python --head-python new/bin/python --package scipy.stats
      paceline hunt v1.2.0 v1.3.0 --save-benchmarks benchmarks/bench_found.py
    """
    from paceline.report.findings import hunt_lines, render_hunt_markdown
    from paceline.search.hunt import hunt

    with show_progress_or_error(outputs, {"findings": []}) as progress:
        result = hunt(HuntOptions(**arguments, progress=progress))
    outputs.write_json(result)
    outputs.write(markdown=lambda: render_hunt_markdown(result))
    outputs.print(hunt_lines(result))
    return result.exit_code
