from typing import Any

import click
from click.core import ParameterSource

from paceline.cli import options, verdicts

_FOR_FILES = ("base", "head", "keywords", "threshold", "bound", "accept", "strict", "everything")


@click.command()
@click.argument("base", required=False)
@click.argument("head", required=False)
@click.option("--files", is_flag=True, help="BASE and HEAD are result files of another tool.")
@click.option("--format", metavar="NAME", help="With --files: their format, if it is not detected.")
@options.selection
@options.gate
@options.sides
@click.option("--explain", is_flag=True, help="Profile each regression, and report its causes.")
@options.shard
@options.store
@options.testbed
@options.placement
@verdicts.reports
def compare(files: bool, format: str | None, **arguments: Any) -> int:
    """Judge HEAD (default: the working tree) against BASE.

    For a branch name, base is the merge base.

    \b
      paceline compare main
      paceline compare v1.2.0 v1.3.0 -k matmul
      paceline compare --base-python old/bin/python --head-python new/bin/python
      paceline compare --base-env OMP_NUM_THREADS=1 --head-env OMP_NUM_THREADS=4
      paceline compare main --shard 1/4 --json shard-1.json
      paceline compare --files before.json after.json
    """
    if files:
        return _compare_files(format, arguments)
    if format:
        raise click.UsageError("--format goes with --files.")
    from paceline.gate.compare import compare

    return verdicts.judge_and_report(compare, reports_partly=True, **arguments)


def _compare_files(format: str | None, arguments: dict[str, Any]) -> int:
    from paceline.gate.compare_files import compare_files

    if arguments["head"] is None:
        raise click.UsageError("--files needs two files: BASE and HEAD.")
    fitting = {k: v for k, v in arguments.items() if k in _FOR_FILES or k.endswith("_file")}
    context = click.get_current_context()
    for option in context.command.params:
        is_given = context.get_parameter_source(option.name or "") is ParameterSource.COMMANDLINE
        if is_given and option.name in arguments.keys() - fitting.keys():
            raise click.UsageError(f"{option.opts[0]} is for measuring, which --files does not do.")
    return verdicts.judge_and_report(compare_files, format=format, **fitting)
