"""Where a command's reports go: the files that flags such as `--json` name, and the terminal."""

import contextlib
import dataclasses
import functools
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from paceline.cli.flags import Decorator, Function, combine
from paceline.model.errors import PacelineError, UsageError
from paceline.model.progress import Progress

if TYPE_CHECKING:
    from rich.console import Console

STDOUT = Path("-")


@dataclasses.dataclass(frozen=True)
class Outputs:
    """The file for each kind of report, or None if the user did not ask for it."""

    json: Path | None = None
    markdown: Path | None = None
    junit: Path | None = None
    html: Path | None = None
    opperf: Path | None = None
    csv: Path | None = None

    @property
    def files(self) -> list[Path]:
        return [file for file in dataclasses.astuple(self) if file is not None]

    @property
    def uses_stdout(self) -> bool:
        """Whether a report goes to standard output, so that all else must go to standard error."""
        return STDOUT in self.files

    def write(self, **renderers: Callable[[], str]) -> None:
        """Render and write each of these kinds of report, if the user asked for it."""
        for kind, render in renderers.items():
            if file := getattr(self, kind):
                from paceline.system.output_files import write_output

                write_output(file, [render().encode()])

    def write_json(self, result: object) -> None:
        """Write `result` to the `--json` file, if there is one."""
        from paceline.report.json_report import render_json

        self.write(json=lambda: render_json(result))

    def print(self, lines: Iterable[str]) -> None:
        """Print lines for a person: to standard output, unless a report goes there."""
        from paceline.report.streams import print_lines

        print_lines(lines, stderr=self.uses_stdout)

    def open_console(self) -> "Console":
        """Return a console for tables, on the stream that `print` uses."""
        from paceline.report.console import open_console

        return open_console(stderr=self.uses_stdout)


def output_flags(**descriptions: str) -> Decorator:
    """Give a command a flag for each of these kinds of report, and pass it `outputs`."""

    def collect(command: Function) -> Function:
        @functools.wraps(command)
        def with_outputs(*args: Any, **arguments: Any) -> Any:
            files = {kind: arguments.pop(f"{kind}_file") for kind in descriptions}
            return command(*args, outputs=Outputs(**files), **arguments)

        return with_outputs

    flags = (
        file_flag(f"--{kind}", f"{kind}_file", f"Write {what} to FILE; - is standard output.")
        for kind, what in descriptions.items()
    )
    return combine(*flags, collect)


def file_flag(flag: str, parameter: str, help: str) -> Decorator:
    """Return a flag that names a file to write, which is checked while the flags are parsed."""
    kind = click.Path(path_type=Path, dir_okay=False, allow_dash=True, readable=False)
    return click.option(
        flag, parameter, type=kind, callback=_check_writable, metavar="FILE", help=help
    )


def _check_writable(
    context: click.Context, option: click.Parameter, path: Path | None
) -> Path | None:
    """Refuse a file that cannot be written now, and not after ten minutes of measuring."""
    if path == STDOUT and context.meta.setdefault("paceline.stdout", option.name) != option.name:
        raise click.BadParameter("only one report can go to standard output.")
    if path is None or path == STDOUT:
        return path
    nearest = next(place for place in (path, *path.absolute().parents) if os.path.exists(place))
    if (nearest == path) == nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise click.BadParameter(f"cannot write {path}.")
    return path


@contextlib.contextmanager
def show_progress_or_error(outputs: Outputs, empty: Mapping[str, object]) -> Iterator[Progress]:
    """Show the progress of the block, and write the `--json` file if it cannot measure.

    `empty` has the fields that a program expects in that file even after an error.
    """
    from paceline.report.progress_display import show_progress

    try:
        with show_progress() as progress:
            yield progress
    except UsageError:
        raise
    except PacelineError as error:
        outputs.write_json({"exit_code": error.exit_code, **empty, "error": str(error)})
        raise
