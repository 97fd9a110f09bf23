"""The commands for getting started: demo, init, list, doctor and completion."""

import sys
import textwrap
from pathlib import Path
from typing import Any

import click

from paceline.cli.flags import flags_of
from paceline.cli.outputs import Outputs, output_flags
from paceline.model.errors import EXIT_NOT_MEASURED, EXIT_OK, EXIT_REGRESSION
from paceline.model.options import CompareOptions, DoctorOptions, ListOptions, NightlyOptions

COMPLETION_VARIABLE = "_PACELINE_COMPLETE"  # click's scripts set it when they call the program
_LINE_WIDTH = 100


@click.command()
@click.argument("folder", required=False, type=click.Path(path_type=Path))
def demo(folder: Path | None) -> int:
    """See Paceline block a slow pull request and find a slow commit.

    It makes a small repository, runs `compare` on a pull request and `nightly` on the main branch,
    and ends with a dashboard to open. The repository is kept in FOLDER if you name one.

    \b
      paceline demo
      paceline demo tinynet
    """
    import tempfile

    from paceline.report.streams import print_lines
    from paceline.scaffold.demo import BASE_BRANCH, PULL_REQUEST, make_demo_repository
    from paceline.system.cache import open_cache

    site = (folder / ".paceline/site" if folder else open_cache() / "demo").resolve()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as temporary:
        repository = (folder or Path(temporary, "tinynet")).resolve()
        make_demo_repository(repository)
        blocked, found = _demonstrate_gate(repository), _demonstrate_nightly(repository, site)
    hint = "To keep the repository and try commands in it, run `paceline demo FOLDER`."
    explain = f"paceline explain {BASE_BRANCH} {PULL_REQUEST} -k softmax"
    kept = f"The repository is in {folder}. Try `{explain}` there." if folder else hint
    print_lines(["", kept, f"Open the dashboard: {(site / 'index.html').as_uri()}"])
    return EXIT_OK if blocked and found else EXIT_NOT_MEASURED


def _demonstrate_gate(repository: Path) -> bool:
    """Run `compare` on the demo's pull request, print it, and return whether it was blocked."""
    from paceline.gate.compare import compare
    from paceline.report.console import open_console
    from paceline.report.progress_display import show_progress
    from paceline.report.terminal import print_comparison
    from paceline.scaffold import demo

    console = open_console()
    console.print(
        f'A pull request to a small NumPy neural-network library: "{demo.SLOW_SUBJECT}".\n'
        f"\n$ paceline compare {demo.BASE_BRANCH}\n",
        style="bold",
    )
    with show_progress() as progress:
        comparison = compare(
            CompareOptions(
                demo.BASE_BRANCH, path=repository, python=sys.executable, progress=progress
            )
        )
    print_comparison(console, comparison)
    console.print(f"\nIn CI that command exits with {comparison.exit_code}.")
    return comparison.exit_code == EXIT_REGRESSION


def _demonstrate_nightly(repository: Path, site: Path) -> bool:
    """Add commits, run and print the nightly job, and return whether it found the slow one."""
    from paceline.nightly.job import nightly
    from paceline.report.console import open_console
    from paceline.report.nightly import night_lines, problem_lines
    from paceline.report.progress_display import show_progress
    from paceline.report.streams import print_lines
    from paceline.scaffold import demo

    demo.add_second_day(repository)
    count = len(demo.SECOND_DAY)
    open_console().print(
        f"\nMeanwhile {count} commits reach {demo.BASE_BRANCH} without the gate. That night:\n"
        f"\n$ paceline nightly --reference HEAD~{count} --commits 2 --dry-run\n",
        style="bold",
    )
    with show_progress() as progress:
        options = NightlyOptions(
            path=repository,
            store=repository / ".paceline/store",  # never the one that PACELINE_STORE names
            python=sys.executable,
            budget="3m",
            commits=2,
            reference=f"HEAD~{count}",
            site=site,
            dry_run=True,
            progress=progress,
        )
        night = nightly(options)
    print_lines(night_lines(night))
    print_lines(problem_lines(night), stderr=True)
    subjects = (culprit.subject for alert in night.alerts for culprit in alert.culprits)
    return demo.GUILTY_SUBJECT in subjects


@click.command()
@click.option(
    "--ci", metavar="SERVICE", help="Also write the pipelines for github, gitlab or jenkins."
)
@click.option(
    "--source",
    metavar="URL",
    help="Where the pipelines install Paceline from: a git URL, a wheel's URL or a path. The "
    "default is the URL that this copy came from, or else the CI variable PACELINE_SOURCE.",
)
@click.option(
    "--runner",
    metavar="LABEL",
    help="The label of the dedicated runner for the nightly job, which also names the testbed. "
    "The default is paceline.",
)
@click.option(
    "--gate-runner",
    metavar="LABEL",
    help="Judge pull requests on your own runner with this label, such as one with a GPU, instead "
    "of on shared runners.",
)
@click.option(
    "--tests",
    metavar="COMMAND",
    help="The command that installs and runs the correctness tests, in a new virtual environment. "
    "The default is pytest, if the project has tests.",
)
@click.option(
    "--branch",
    metavar="NAME",
    help="The branch that the nightly job measures. The default is origin/HEAD, or else main, "
    "master or the current branch.",
)
def init(**arguments: Any) -> int:
    """Write a config, a first benchmark and CI pipelines.

    It never overwrites a file, and it ends with a list of what you have to do next.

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
            _LINE_WIDTH,
            initial_indent=f"{number:2}. ",
            subsequent_indent="    ",
            break_long_words=False,
            break_on_hyphens=False,
        )
        lines += [f"  {line}" for line in to_paste]
    print_lines(lines)
    return EXIT_OK


@click.command("list")
@flags_of(ListOptions)
@output_flags(json="the cases as JSON")
def list_cases(outputs: Outputs, **arguments: Any) -> int:
    """List the benchmark cases of the working tree.

    It also lists the operators that a built-in suite leaves out, with the reasons. It exits with 3
    if a benchmark file cannot be imported.

    \b
      paceline list
      paceline list --tier nightly --suite torch.ops -k conv
    """
    from paceline.gate.list_cases import list_cases
    from paceline.report.cases import print_cases
    from paceline.report.progress_display import show_progress

    with show_progress() as progress:
        listing = list_cases(ListOptions(**arguments, progress=progress))
    outputs.write_json(listing)
    print_cases(outputs.open_console(), listing)
    return EXIT_OK if all(file.skipped for file in listing.unloaded) else EXIT_NOT_MEASURED


@click.command()
@flags_of(DoctorOptions)
@output_flags(json="the findings as JSON")
def doctor(outputs: Outputs, **arguments: Any) -> int:
    """Measure this machine's noise, and the smallest change it can detect.

    It compares up to ten of the project's cases with themselves, or built-in cases if there are
    none. It prints their noise, the smallest threshold that the budget can decide, and the
    features that this system lacks. For a compiled project, it also suggests thresholds for the
    cases that depend on where their code lies in memory.

    \b
      paceline doctor
      paceline doctor -k matmul --budget 3m
    """
    from paceline.gate.doctor import doctor
    from paceline.report.cases import print_diagnosis
    from paceline.report.progress_display import show_progress

    with show_progress() as progress:
        diagnosis = doctor(DoctorOptions(**arguments, progress=progress))
    outputs.write_json(diagnosis)
    print_diagnosis(outputs.open_console(), diagnosis)
    return EXIT_OK


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"], case_sensitive=False))
@click.pass_context
def completion(context: click.Context, shell: str) -> int:
    """Print the script that gives a shell tab completion.

    Tab then completes commands, flags, paths, branches and tags, and the names of tiers, levels,
    backends, suites, dtypes and formats. It does not complete cases, since listing them runs the
    project's code, or the ids of alerts and runs, which may need the network.

    The script keeps working after an upgrade of Paceline. Bash must be version 4.4 or later.

    \b
      paceline completion bash > ~/.paceline.bash    # then source it in ~/.bashrc
      paceline completion zsh > ~/.paceline.zsh      # then source it in ~/.zshrc, after compinit
      paceline completion fish > ~/.config/fish/completions/paceline.fish
    """
    from click.shell_completion import get_completion_class

    completer: Any = get_completion_class(shell)
    click.echo(completer(context.find_root().command, {}, "paceline", COMPLETION_VARIABLE).source())
    return EXIT_OK
