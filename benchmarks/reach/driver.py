"""Calls Paceline as its users do: through the command line and its JSON."""

import json
import os
import sys
from collections.abc import Container, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .outcomes import Outcome
from .processes import Finished, execute
from .projects import Change

SCRIPT = Path(sys.executable).with_name("paceline")


@dataclass(frozen=True)
class Paceline:
    root: Path
    """The project's folder. The build cache and the JSON go beside it."""
    options: tuple[str | Path, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    script: Path = SCRIPT

    def judge(self, change: Change) -> Outcome:
        return self.compare(change.base, change.head)

    def compare(self, *sides: str | Path) -> Outcome:
        finished, report = self.call("compare", *sides, *self.options, accept=(0, 1, 3))
        results = report["results"]
        return Outcome(
            blocked=finished.code == 1,
            seconds=finished.seconds,
            verdicts={_case(r): r["verdict"] for r in results if r["metric"] == "time"},
            blamed=sorted({_case(r) for r in results if r["verdict"] == "regressed"}),
            raw={"report": report, "stdout": finished.stdout, "peak_rss": finished.peak_rss},
            undecided=finished.code == 3,
        )

    def suggested_thresholds(self) -> dict[str, float]:
        return dict(self.call("doctor")[1]["suggested_thresholds"])

    def call(self, *arguments: str | Path, accept: Container[int] = (0, 1)) -> tuple[Finished, Any]:
        output = self.root.parent / "paceline.json"
        output.unlink(missing_ok=True)
        env = {
            **self.env,
            "PACELINE_CACHE": str(self.root.parent / "cache"),
            # Gives command benchmarks a `python` that is no version manager's slow shim.
            "PATH": os.pathsep.join([str(self.script.parent), *os.get_exec_path()]),
        }
        argv = [self.script, *arguments, "--json", output]
        finished = execute(argv, cwd=self.root, env=env, accept=accept)
        # A crash exits 1 too, and must not count as a block.
        if not output.exists():
            raise finished.error("Paceline wrote no JSON")
        return finished, json.loads(output.read_text())


def time_results(outcome: Outcome) -> dict[str, Any]:
    """Return Paceline's result for the time of each case."""
    return {_case(r): r for r in outcome.raw["report"]["results"] if r["metric"] == "time"}


def _case(result: Mapping[str, Any]) -> str:
    name: str = result["benchmark"].rpartition(".")[2]
    return f"{name}{list(result['params'].values())}" if result["params"] else name
