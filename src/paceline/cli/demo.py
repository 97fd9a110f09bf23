import sys
from pathlib import Path

import click

from paceline.model.errors import EXIT_FINE, EXIT_NOT_MEASURED, EXIT_REGRESSION


@click.command()
@click.argument("folder", required=False, type=click.Path(path_type=Path))
def demo(folder: Path | None) -> int:
    """Make a small repository with a slow pull request, and judge it.

    The repository is kept in FOLDER if you name one.
    """
    import tempfile

    from paceline.api import demo
    from paceline.api.compare import compare
    from paceline.report.console import open_console
    from paceline.report.progress import show_progress
    from paceline.report.terminal import print_comparison

    console = open_console()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as temporary:
        repository = folder or Path(temporary)
        demo.make_demo_repository(repository)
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
    kept = (
        f"The repository is in {folder}."
        if folder
        else "`paceline demo FOLDER` keeps the repository."
    )
    console.print(f"\nIn CI that command exits with {comparison.exit_code}. {kept}")
    return EXIT_FINE if comparison.exit_code == EXIT_REGRESSION else EXIT_NOT_MEASURED
