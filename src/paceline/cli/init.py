import textwrap
from typing import Any

import click

from paceline.model.errors import EXIT_FINE

_WIDTH = 100


@click.command()
@click.option("--ci", metavar="SERVICE", help="Also write pipelines: github, gitlab or jenkins.")
@click.option(
    "--source",
    metavar="URL",
    help="Where pipelines install Paceline from: a git URL, a wheel's URL or a path. By default, "
    "the URL that this copy came from, else the CI variable PACELINE_SOURCE.",
)
@click.option(
    "--runner", metavar="LABEL", help="The nightly job's runner; the default is paceline."
)
@click.option(
    "--gate-runner", metavar="LABEL", help="Run the gate on a runner of yours, not a shared one."
)
@click.option("--tests", metavar="COMMAND", help="Installs and runs the correctness tests.")
@click.option("--branch", metavar="NAME", help="The default branch, if git does not show it.")
def init(**arguments: Any) -> int:
    """Write a config, a first benchmark and CI pipelines. It overwrites nothing.

    \b
      paceline init
      paceline init --ci github --source https://HOST/OWNER/paceline.git@TAG
    """
    from paceline.report.streams import print_lines
    from paceline.scaffold.init import init

    done = init(**arguments)
    lines = [*(f"Wrote {file}" for file in done.written), *(f"Kept  {file}" for file in done.kept)]
    lines += ["", "Next:"]
    for number, step in enumerate(done.steps, start=1):
        prose, *to_paste = step.split("\n")
        lines += textwrap.wrap(
            prose,
            _WIDTH,
            initial_indent=f"{number:2}. ",
            subsequent_indent="    ",
            break_long_words=False,
            break_on_hyphens=False,
        )
        lines += [f"  {line}" for line in to_paste]
    print_lines(lines)
    return EXIT_FINE
