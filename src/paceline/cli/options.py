"""Options that several commands share, so that one thing has one flag."""

import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

F = TypeVar("F", bound=Callable[..., Any])
FILE = click.Path(path_type=Path, dir_okay=False, allow_dash=True, readable=False)


def together(*options: Callable[[Any], Any]) -> Callable[[F], F]:
    return lambda command: functools.reduce(lambda f, option: option(f), options[::-1], command)


keywords = click.option(
    "-k", "keywords", multiple=True, metavar="TEXT", help="Only cases with this in their name."
)
_level = click.option("--level", metavar="LEVEL", help="Only kernel, operator or model cases.")
tier_and_python = together(
    click.option(
        "--tier",
        metavar="TIER",
        help="pr (default), nightly or weekly; each includes those before.",
    ),
    click.option("--python", metavar="PATH", help="The interpreter, or its environment's folder."),
)
suite_settings = together(
    click.option("--dtype", metavar="float32", help="Of built-in suites' tensors."),
    click.option(
        "--ctx", metavar="cpu", help="The device for built-in suites: cpu, cuda or cuda:N."
    ),
    click.option(
        "--import",
        "imports",
        multiple=True,
        metavar="MODULE",
        help="Import it, for the operators that it registers.",
    ),
)
selection = together(
    keywords,
    _level,
    tier_and_python,
    click.option(
        "--suite",
        "suites",
        multiple=True,
        metavar="NAME",
        help="Only this built-in suite, such as torch.ops.",
    ),
    suite_settings,
)
_budget = click.option("--budget", metavar="10m", help="The longest to measure, builds apart.")
long_budget = click.option("--budget", metavar="1h", help="The longest to take, builds included.")
threshold = click.option("--threshold", metavar="2%", help="The smallest change that counts.")
fail_on_alerts = click.option("--strict", is_flag=True, help="Exit with 1 if an alert is open.")
gate = together(
    threshold,
    _budget,
    click.option(
        "--bound", metavar="25%", help="The slowdown that an undecided case must rule out to pass."
    ),
    click.option(
        "--accept",
        multiple=True,
        metavar="PATTERN",
        help="Report these cases' regressions, but pass.",
    ),
    click.option(
        "--trailers/--no-trailers",
        default=True,
        help="Whether to honour Paceline-Accept lines in commit messages.",
    ),
    click.option(
        "--strict", is_flag=True, help="Also fail on inconclusive results and edited benchmarks."
    ),
)
samples = click.option(
    "--samples", type=click.IntRange(1), metavar="5", help="Fresh processes for each case."
)
sampling = together(samples, _budget)
store = click.option(
    "--store", metavar="STORE", help="A path, git:BRANCH, git:URL#BRANCH or s3://BUCKET/PREFIX."
)
testbed = click.option(
    "--testbed", metavar="NAME", help="Name this kind of machine; with Ray, the nodes' label."
)
shard = click.option("--shard", metavar="I/N", help="Only the Ith of N equally long parts.")
target = click.option("--target", metavar="ssh://HOST", help="Measure on this device.")
placement = together(
    click.option("--engine", metavar="ray", help="Share the cases among a Ray cluster's nodes."),
    click.option(
        "--address",
        metavar="HOST:PORT",
        help="The Ray cluster (default: RAY_ADDRESS, else a new one here).",
    ),
    target,
)
filters = together(
    click.option("--metric", metavar="NAME", help="Only this metric."),
    _level,
    click.option("--testbed", metavar="NAME", help="Only this testbed."),
    click.option("--since", metavar="DATE", help="Only from this date on."),
    click.option("--until", metavar="DATE", help="Only up to this date."),
    click.option("--commit", metavar="REV", help="Only this commit, or those of A..B."),
    click.option("--dirty", is_flag=True, help="Include runs of trees with edits."),
)


def assignments(
    _context: click.Context, _option: click.Parameter, typed: tuple[str, ...]
) -> dict[str, str]:
    settings: dict[str, str] = {}
    for setting in typed:
        name, equals, value = setting.partition("=")
        if not (name.strip() and equals):
            raise click.BadParameter(f"write NAME=VALUE, not {setting!r}.")
        if settings.setdefault(name.strip(), value) != value:
            raise click.BadParameter(f"{name.strip()} is given twice.")
    return settings


sides = together(
    click.option("--base-python", metavar="PATH", help="Base's interpreter."),
    click.option("--head-python", metavar="PATH", help="Head's interpreter."),
    click.option(
        "--base-env",
        multiple=True,
        callback=assignments,
        metavar="NAME=VALUE",
        help="A setting for base.",
    ),
    click.option(
        "--head-env",
        multiple=True,
        callback=assignments,
        metavar="NAME=VALUE",
        help="A setting for head.",
    ),
)


def output(kind: str, what: str) -> Callable[[F], F]:
    return click.option(
        f"--{kind}",
        f"{kind}_file",
        type=FILE,
        callback=writable,
        metavar="FILE",
        help=f"Write {what} to FILE; - is standard output.",
    )


def writable(context: click.Context, option: click.Parameter, path: Path | None) -> Path | None:
    """Found out now, not after ten minutes of measuring."""
    if str(path) == "-" and context.meta.setdefault("paceline.stdout", option) is not option:
        raise click.BadParameter("only one report can go to standard output.")
    if path is None or str(path) == "-":
        return path
    nearest = next(place for place in (path, *path.absolute().parents) if os.path.exists(place))
    if (nearest == path) == nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise click.BadParameter(f"cannot write {path}.")
    return path


def write(path: Path | None, render: Callable[[], str]) -> None:
    if path is not None:
        from paceline.system.output_files import write_output

        write_output(path, [render().encode()])


def takes_stdout(*paths: Path | None) -> bool:
    """Whether a file goes to standard output, so that the table must go to standard error."""
    return Path("-") in paths
