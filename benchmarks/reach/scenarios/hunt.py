"""Whether `hunt` finds real regressions between releases, and nothing between equal ones."""

import json
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from ..driver import Paceline
from ..environments import pinned
from ..outcomes import Share
from ..processes import execute
from ..record import Record, recording

_OLD_NUMPY = "numpy==1.26.4"
_KNOWN = [
    {
        "old": ["numpy==2.2.6"],
        "new": ["numpy==2.3.5"],
        "scope": ["--package", "numpy"],
        "operator": "numpy.unique",
    },
    {
        "old": ["scipy==1.11.4", _OLD_NUMPY],
        "new": ["scipy==1.12.0", _OLD_NUMPY],
        "scope": ["--package", "scipy.optimize"],
        "operator": "optimize.nnls",
    },
]
_EQUAL = {
    "numpy": (["numpy==2.3.5"], "--package"),
    "scipy.stats": (["scipy==1.16.3", _OLD_NUMPY], "--package"),
    "pandas": (["pandas==2.1.1", _OLD_NUMPY], "--package"),
    "sklearn": (["scikit-learn==1.5.0", "pandas==2.0.3", "scipy==1.11.4", _OLD_NUMPY], "--package"),
    "onnxruntime.ops": (["onnxruntime==1.21.0", "onnx==1.17.0", _OLD_NUMPY], "--suite"),
}
_BY_HAND_RATIO = 1.25
# NetworkX's `maximal_matching` has tests and no benchmark.
_PLANTED_FILE = "networkx/algorithms/matching.py"
_LINEAR, _QUADRATIC = (
    "if u not in nodes and v not in nodes",
    "if u not in list(nodes) and v not in nodes",
)

_budget = click.option("--budget", default="10m", help="The time for each search.")


def _hunt(record: Record, base: Path, head: Path, *arguments: str) -> Any:
    root = record.folder / "project"
    root.mkdir(exist_ok=True)
    finished, report = Paceline(root).call(
        "hunt", "--base-python", base, "--head-python", head, *arguments, accept=(0, 1, 3)
    )
    click.echo(finished.stdout)
    return report


def _ratios_by_hand(findings: Sequence[Any], base: Path, head: Path, most: int) -> list[float]:
    """Run the scripts of evenly spaced findings of time on both sides, and return their ratios."""
    timed = [each for each in findings if each["metric"] == "time"]
    count, ratios = min(most, len(timed)), []
    for each in (timed[(2 * n + 1) * len(timed) // (2 * count)] for n in range(count)):
        before, after = (
            float(execute([python, each["script"]]).stdout.split()[-1]) for python in (base, head)
        )
        click.echo(f"{each['function']}: {each['ratio']:.2f}×, and {after / before:.2f}× by hand")
        ratios.append(after / before)
    return ratios


@click.command("hunt")
@click.argument("cases", required=False, type=click.Path(exists=True, path_type=Path))
@click.option("-k", "keywords", multiple=True, help="Only the regressions of these operators.")
@click.option("--scripts", default=8, help="How many of each search's scripts to run by hand.")
@_budget
def known_regressions(
    cases: Path | None, keywords: Sequence[str], scripts: int, budget: str
) -> None:
    """Regressions that real releases shipped, each searched for with only its scope.

    CASES is a JSON list of more, each with the requirements `old` and `new`, the flags `scope`,
    and the end of the function's name as `operator`.
    """
    searches: dict[str, list[Any]] = {}
    for case in [*_KNOWN, *(json.loads(cases.read_text()) if cases else ())]:
        if not keywords or any(word in case["operator"] for word in keywords):
            searches.setdefault(repr((case["old"], case["new"], case["scope"])), []).append(case)
    with recording() as record:
        found, ratios = [], []
        for same in searches.values():
            base, head = pinned(same[0]["old"]), pinned(same[0]["new"])
            report = _hunt(record, base, head, *same[0]["scope"], "--budget", budget)
            record.details[same[0]["operator"]] = report
            for name in (case["operator"] for case in same):
                hits = [f for f in report["findings"] if f".{f['function']}".endswith(f".{name}")]
                found.append(bool(hits))
                size = f"{hits[0]['ratio'] or 0:.1f}×" if hits else "missed"
                record.figure(name, f"{size}, of {len(report['findings'])}")
            ratios += _ratios_by_hand(report["findings"], base, head, scripts)
        record.at_least("found", Share.of(found), 80)
        shown = Share.of([ratio >= _BY_HAND_RATIO for ratio in ratios])
        record.at_least(f"scripts that show {_BY_HAND_RATIO}× by hand", shown, 95)


@click.command("hunt-equal")
@_budget
def equal_environments(budget: str) -> None:
    """Five libraries, each searched in full between two environments with the same releases."""
    with recording() as record:
        for name, (requirements, flag) in _EQUAL.items():
            base, head = pinned(requirements), pinned(requirements, copy="b")
            report = record.details[name] = _hunt(
                record, base, head, flag, name, "--full", "--budget", budget
            )
            value = f"{len(report['findings'])} in {report.get('calls', 0):,} calls"
            record.figure(name, value, "no finding", report["exit_code"] == 0)


@click.command("hunt-in-compare")
@click.argument("networkx", type=click.Path(exists=True, path_type=Path))
def in_compare(networkx: Path) -> None:
    """A quadratic planted in a function that no benchmark calls.

    NETWORKX is a clone of that project, whose suite downloads a data set unless that is replaced.
    """
    with recording() as record:
        root = Path(shutil.copytree(networkx, record.folder / "project", symlinks=True))
        source = (root / _PLANTED_FILE).read_text()
        (root / _PLANTED_FILE).write_text(source.replace(_LINEAR, _QUADRATIC, 1))
        python = pinned(["numpy", "scipy", "pandas"])
        finished, report = Paceline(root).call(
            "compare", "HEAD", "--python", python, accept=(0, 1, 3)
        )
        click.echo(finished.stderr + finished.stdout)
        names = [each["function"] for each in report.get("findings", ())]
        record.figure(
            "found", ", ".join(names), "maximal_matching", "networkx.maximal_matching" in names
        )
        record.figure("seconds", f"{finished.seconds:.0f}", "at most 180", finished.seconds <= 180)
