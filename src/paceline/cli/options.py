"""Options that several commands share, so that one thing has one flag."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

F = TypeVar("F", bound=Callable[..., Any])


def selection(command: F) -> F:
    for option in (
        click.option(
            "--python", metavar="PATH", help="The interpreter, or its environment's folder."
        ),
        click.option(
            "--tier",
            metavar="TIER",
            help="pr (default), nightly or weekly; each includes those before.",
        ),
        click.option("--level", metavar="LEVEL", help="Only kernel, operator or model cases."),
        click.option(
            "-k",
            "keywords",
            multiple=True,
            metavar="TEXT",
            help="Only cases with this in their name.",
        ),
    ):
        command = option(command)
    return command


def output(kind: str, what: str) -> Callable[[F], F]:
    return click.option(
        f"--{kind}",
        f"{kind}_file",
        type=click.Path(path_type=Path, dir_okay=False, allow_dash=True, readable=False),
        callback=_writable,
        metavar="FILE",
        help=f"Write {what} to FILE; - is standard output.",
    )


def _writable(_context: click.Context, _option: click.Parameter, path: Path | None) -> Path | None:
    """Found out now, not after ten minutes of measuring."""
    if path is None or str(path) == "-":
        return path
    nearest = next(place for place in (path, *path.absolute().parents) if os.path.exists(place))
    if (nearest == path) == nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise click.BadParameter(f"cannot write {path}.")
    return path


def write(path: Path | None, render: Callable[[], str]) -> None:
    if path is None:
        return
    if str(path) == "-":
        click.echo(render().encode(), nl=False)
    else:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(render(), encoding="utf-8")


def takes_stdout(*paths: Path | None) -> bool:
    """Whether a file goes to standard output, so that the table must go to standard error."""
    return Path("-") in paths
