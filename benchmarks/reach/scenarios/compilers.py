"""A benchmark that uses `torch.compile`, and three changes that make it compile worse."""

from pathlib import Path
from string import Template
from typing import Any

import click

from ..driver import Paceline
from ..environments import interpreter
from ..outcomes import Outcome
from ..paths import template
from ..record import Record, recording
from ..repository import Repository

BASE = {"check": "", "pass_seconds": "0", "batch": "padded(x)"}
# For each count, the change that adds one to it, and what the report has to say about that.
COUNTS = {
    "graph_breaks": ({"check": "if x.isnan().any(): raise ValueError"}, "new at net.py:16"),
    "recompilations": ({"batch": "x"}, "forward was compiled again"),
}
PARTS = (*COUNTS, "compile_time", "harmless")


@click.command()
@click.option("--only", multiple=True, type=click.Choice(PARTS), help="Run only this part.")
@click.option(
    "--python",
    type=click.Path(exists=True, path_type=Path),
    help="An interpreter with PyTorch, instead of the one that is installed for this.",
)
def compilers(only: tuple[str, ...], python: Path | None) -> None:
    """An added graph break, an added recompilation, a doubled cold compile, and no change."""
    with recording() as record:
        project = _Project(record, python.absolute() if python else interpreter("torch"))
        for part in only or PARTS:
            if part in COUNTS:
                project.check_count(part)
            else:
                getattr(project, f"check_{part}")()


class _Project:
    """A repository with one benchmark, which is compared at Paceline's default settings."""

    def __init__(self, record: Record, python: Path) -> None:
        self._record, self._python, root = record, python, record.folder / "project"
        self._paceline, self._repository = Paceline(root, ("--python", python)), Repository(root)
        files = {"benchmarks/bench_net.py": template("compilers/bench_net.py"), "net.py": _net()}
        self._base = self._repository.commit(files, "Add the network")

    def check_count(self, metric: str) -> None:
        change, words = COUNTS[metric]
        outcome = self._compare(metric, **change)
        result = _result(outcome, metric)
        met = (result.get("base"), result.get("head")) == (0, 1) and result["blocks"]
        value = f"{result.get('base')} to {result.get('head')}, {_decision(outcome)}"
        is_named = words in outcome.raw["stdout"]
        self._record.figure(metric, value, "blocks, with its place", met and is_named)

    def check_compile_time(self) -> None:
        """Make the graph pass take as long as the whole cold compilation did."""
        self._repository.switch("--detach", self._base)
        _, run = self._paceline.call("run", "--python", self._python, "--samples", "1")
        [seconds] = [each["value"] for each in run["points"] if each["metric"] == "compile_time"]
        outcome = self._compare("compile_time", pass_seconds=f"{seconds:.2f}")
        result = _result(outcome, "compile_time")
        value = f"{result.get('ratio') or 0:.2f}× {seconds:.1f} s, {_decision(outcome)}"
        self._record.figure("compile_time", value, "blocks", bool(result.get("blocks")))

    def check_harmless(self) -> None:
        outcome = self._compare("harmless", check="x = x")
        passed = not (outcome.blocked or outcome.undecided)
        self._record.figure("a harmless edit", _decision(outcome), "passes", passed)

    def _compare(self, part: str, **changes: str) -> Outcome:
        self._repository.switch("--detach", self._base)
        head = self._repository.commit({"net.py": _net(**changes)}, f"Check {part}")
        outcome = self._paceline.compare(self._base, head)
        self._record.details[part] = outcome.raw
        click.echo(outcome.raw["stdout"])
        return outcome


def _net(**changes: str) -> str:
    return Template(template("compilers/net.py")).substitute(BASE, **changes)


def _result(outcome: Outcome, metric: str) -> dict[str, Any]:
    """Return Paceline's result for a metric, or an empty one."""
    return next((r for r in outcome.raw["report"]["results"] if r["metric"] == metric), {})


def _decision(outcome: Outcome) -> str:
    decision = "blocked" if outcome.blocked else "exit 3" if outcome.undecided else "passed"
    return f"{decision} in {outcome.seconds:.0f} s"
