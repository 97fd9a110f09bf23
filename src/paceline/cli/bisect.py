from pathlib import Path
from typing import Any

import click

from paceline.cli import options
from paceline.cli.run import recorded


@click.command()
@click.argument("good")
@click.argument("bad")
@options.selection
@click.option("--metric", metavar="NAME", help="Only this metric.")
@options.threshold
@options.long_budget
@click.option("--restart", is_flag=True, help="Forget what an interrupted try had measured.")
@options.store
@options.testbed
@options.placement
@options.output("json", "the commit, its author and the ratio as JSON")
def bisect(json_file: Path | None, **arguments: Any) -> int:
    """Confirm that BAD is worse than GOOD, and find the commit that made it so.

    With -k, cases of any tier are chosen. An interrupted search resumes.

    \b
      paceline bisect v1.2.0 main -k matmul
    """
    from paceline.nightly.bisect import bisect
    from paceline.report.alerts import bisection_lines
    from paceline.report.json_report import render_json
    from paceline.report.streams import print_lines

    nothing = dict.fromkeys(("commit", "author", "ratio"))
    bisection = recorded(bisect, json_file, nothing, **arguments)
    options.write(json_file, lambda: render_json(bisection))
    print_lines(bisection_lines(bisection), stderr=options.takes_stdout(json_file))
    return bisection.exit_code
