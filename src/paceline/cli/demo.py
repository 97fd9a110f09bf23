import sys
from pathlib import Path

import click

from paceline.model.errors import EXIT_FINE, EXIT_NOT_MEASURED, EXIT_REGRESSION


@click.command()
@click.argument("folder", required=False, type=click.Path(path_type=Path))
def demo(folder: Path | None) -> int:
    """Make a small repository, block its slow pull request, and find a slow commit overnight.

    It ends with a dashboard to open. The repository is kept in FOLDER if you name one.

    \b
      paceline demo
      paceline demo tinynet
    """
    import tempfile

    from paceline.report.streams import print_lines
    from paceline.scaffold.demo import make_demo_repository
    from paceline.system.cache import open_cache

    site = (folder / ".paceline/site" if folder else open_cache() / "demo").resolve()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as temporary:
        repository = (folder or Path(temporary, "tinynet")).resolve()
        make_demo_repository(repository)
        blocked, found = _gate(repository), _night(repository, site)
    kept = f"The repository is in {folder}." if folder else "`paceline demo FOLDER` keeps it all."
    print_lines(["", kept, f"Open the dashboard: {(site / 'index.html').as_uri()}"])
    return EXIT_FINE if blocked and found else EXIT_NOT_MEASURED


def _gate(repository: Path) -> bool:
    from paceline.gate.compare import compare
    from paceline.report.console import open_console
    from paceline.report.progress import show_progress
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
            demo.BASE_BRANCH, path=repository, python=sys.executable, progress=progress
        )
    print_comparison(console, comparison)
    console.print(f"\nIn CI that command exits with {comparison.exit_code}.")
    return comparison.exit_code == EXIT_REGRESSION


def _night(repository: Path, site: Path) -> bool:
    from paceline.nightly.job import nightly
    from paceline.report.console import open_console
    from paceline.report.night import night_lines, problem_lines
    from paceline.report.progress import show_progress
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
        night = nightly(
            path=repository,
            store=repository / ".paceline/store",  # not one that the user's variables name
            python=sys.executable,
            budget="3m",
            commits=2,
            reference=f"HEAD~{count}",
            site=site,
            dry_run=True,
            progress=progress,
        )
    print_lines(night_lines(night))
    print_lines(problem_lines(night), stderr=True)
    subjects = (culprit.subject for alert in night.alerts for culprit in alert.culprits)
    return demo.GUILTY_SUBJECT in subjects
