"""Timing, memory and errors on a real NVIDIA GPU, beside Triton's `do_bench`."""

import json
from collections.abc import Mapping
from pathlib import Path
from string import Template
from typing import Any

import click

from ..driver import Paceline
from ..outcomes import Outcome
from ..paths import template
from ..processes import execute
from ..record import Record, recording
from ..repository import Repository

PERCENT = 5
STEPS, INNER, MEBIBYTES = 1000, 4096, 64
BASE = {
    "small_cleared": STEPS,
    "small_hot": STEPS,
    "uneven": 100 * STEPS,
    "large": INNER,
    "mebibytes": MEBIBYTES,
    "offset": 2,
}
TIMED = [f"{work}_{cache}" for work in ("small", "cached", "large") for cache in ("cleared", "hot")]
# Two timers agree within this share, or within the gap between two launches.
AGREEMENT, LAUNCH_SECONDS = 0.05, 1.5e-6
NO_WAIT_SECONDS = 0.5e-6  # far less than a wait for an idle GPU takes
PARTS = ("equal", "planted", "arrays", "errors", "oversized")


@click.command()
@click.option(
    "--python",
    required=True,
    type=click.Path(exists=True, path_type=Path),
    help="An interpreter with the CUDA builds of PyTorch, Triton, JAX and CuPy.",
)
@click.option("--only", multiple=True, type=click.Choice(PARTS), help="Run only this part.")
@click.option("--budget", default="3m", help="For each comparison.")
def gpu(python: Path, only: tuple[str, ...], budget: str) -> None:
    """GPU times against Triton's, a planted 5%, each side's memory, JAX, and device errors."""
    with recording() as record:
        project = _Project(record, python.absolute(), budget)
        if {"equal", "planted"} & {*(only or PARTS)}:
            project.time_with_triton()
        for part in only or PARTS:
            getattr(project, f"check_{part}")()


class _Project:
    """A repository of GPU benchmarks, with a method for each part of the scenario."""

    def __init__(self, record: Record, python: Path, budget: str) -> None:
        self._record, self._python, self._root = record, python, record.folder / "project"
        self._paceline = Paceline(self._root, ("--python", python, "--budget", budget))
        self._repository = Repository(self._root)
        files = {
            f"benchmarks/bench_{n}.py": template(f"gpu/bench_{n}.py") for n in ("torch", "arrays")
        }
        files["reference.py"] = template("gpu/reference.py")
        self._base = self._repository.commit(files | _sources({}), "Add the kernels")
        self._triton: dict[str, Any] = {}

    def time_with_triton(self) -> None:
        argv = [str(each) for each in (self._python, "reference.py", STEPS, INNER, PERCENT / 100)]
        self._triton = json.loads(execute(argv, cwd=self._root).stdout)
        self._record.details["triton"] = self._triton
        self._record.figure("card", self._triton["card"])

    def check_equal(self) -> None:
        """Identical sides pass, and their times are Triton's."""
        outcome = self._compare("equal", {}, *TIMED, "processor")
        passed = not (outcome.blocked or outcome.undecided)
        self._record.figure("identical sides", _decision(outcome), "passed", passed)
        for case in TIMED:
            theirs, ours = self._triton["seconds"][case], _gpu_time(outcome, case).get("base", 0)
            met = abs(ours - theirs) <= max(AGREEMENT * theirs, LAUNCH_SECONDS)
            value = f"{ours * 1e6:.2f} µs, Triton {theirs * 1e6:.2f} µs"
            self._record.figure(case, value, "within 5% or 1.5 µs", met)
        ours, theirs = _base_time(outcome, "processor"), self._triton["seconds"]["processor"]
        met = 0 < ours < theirs + NO_WAIT_SECONDS and not _gpu_time(outcome, "processor")
        value = f"{ours * 1e9:.0f} ns, timeit {theirs * 1e9:.0f} ns"
        self._record.figure("processor", value, "no wait, and no GPU time", met)

    def check_planted(self) -> None:
        """Slowdowns that Triton has sized block, and the other cases do not."""
        sizes = self._triton["sizes"] | {"uneven": 10 * BASE["uneven"]}
        outcome = self._compare("planted", sizes, *TIMED, "uneven")
        for case, share in self._triton["planted"].items():
            result = _gpu_time(outcome, case)
            value = f"{result.get('verdict')} {(result.get('ratio') or 1) - 1:+.1%}"
            self._record.figure(
                f"{share:+.1%} in {case}", value, "blocks", bool(result.get("blocks"))
            )
        innocent = sorted({*outcome.blamed} - {*self._triton["planted"], "uneven"})
        self._record.figure("innocent cases blamed", innocent, "none", not innocent)
        ours, theirs = _base_time(outcome, "uneven"), self._triton["seconds"]["uneven"]
        value, met = f"{ours * 1e6:.0f} µs, alone {theirs * 1e6:.0f} µs", 0.9 < ours / theirs < 1.2
        self._record.figure("base beside 10 times the work", value, "none of head's time", met)

    def check_arrays(self) -> None:
        """Two JAX workers share the GPU, and each side reports its own memory."""
        allocating = ("allocating", "jax_allocating", "cupy_allocating")
        outcome = self._compare("arrays", {"mebibytes": 2 * MEBIBYTES}, "allocating", "jax_large")
        for case in allocating:
            result = _result(outcome, case, "device_memory")
            sides = [round((result.get(side) or 0) / 2**20) for side in ("base", "head")]
            met = sides == [MEBIBYTES, 2 * MEBIBYTES] and result["blocks"]
            self._record.figure(f"MiB of {case}", sides, f"{MEBIBYTES}, doubled, blocks", met)
        wall, own = _result(outcome, "jax_large", "time"), _gpu_time(outcome, "jax_large")
        ours, whole = own.get("base") or 0, wall.get("base") or 0
        met = 0.5 * whole < ours < 1.1 * whole and "jax_large" not in outcome.blamed
        value = f"{ours * 1e6:.0f} µs of {whole * 1e6:.0f} µs, {own.get('verdict')}"
        self._record.figure("jax_large", value, "most of its wall time; not blamed", met)

    def check_errors(self) -> None:
        """An error that spoils head's GPU context costs only its own case."""
        broken, others = ("illegal_access", "assertion"), ("cached_cleared", "cached_hot")
        outcome = self._compare("errors", {"offset": 2**42}, *broken, *others)
        for case in broken:
            failure = _result(outcome, case, "time").get("failure") or {}
            met = failure.get("side") == "head" and "CUDA" in failure["cause"]
            self._record.figure(case, failure.get("cause"), "fails on head", met)
        judged = [case for case in others if _result(outcome, case, "time").get("ratio")]
        self._record.figure("other cases measured", len(judged), "2", len(judged) == len(others))

    def check_oversized(self) -> None:
        """A case that fits on the GPU only once is measured one side at a time."""
        outcome = self._compare("oversized", {}, "oversized")
        met = not outcome.blocked and bool(_result(outcome, "oversized", "time").get("ratio"))
        self._record.figure("a case that fits only once", _decision(outcome), "measured", met)

    def _compare(self, part: str, changes: Mapping[str, int], *cases: str) -> Outcome:
        """Compare the first commit with one that has these changes, on these cases."""
        self._repository.switch("--detach", self._base)
        head = self._repository.commit(_sources(changes) | {"NOTES.md": part}, f"Check {part}")
        flags = [word for case in cases for word in ("-k", case)]
        flags += [] if part == "planted" else ["--full"]  # or unchanged cases get no GPU time
        outcome = self._paceline.compare(self._base, head, *flags)
        self._record.details[part] = outcome.raw
        click.echo(outcome.raw["stdout"])
        return outcome


def _sources(changes: Mapping[str, int]) -> dict[str, str]:
    names = ("kernels.py", "arrays.py")
    return {name: Template(template(f"gpu/{name}")).substitute(BASE, **changes) for name in names}


def _result(outcome: Outcome, case: str, metric: str) -> dict[str, Any]:
    """Return Paceline's result for a metric of a case, or an empty one."""
    results = outcome.raw["report"]["results"]
    named = (r for r in results if r["benchmark"].endswith(f".{case}") and r["metric"] == metric)
    return next(named, {})


def _base_time(outcome: Outcome, case: str) -> float:
    return _result(outcome, case, "time").get("base") or 0.0


def _gpu_time(outcome: Outcome, case: str) -> dict[str, Any]:
    return _result(outcome, case, f"gpu_time_{'hot' if case.endswith('_hot') else 'cleared'}")


def _decision(outcome: Outcome) -> str:
    decision = "blocked" if outcome.blocked else "exit 3" if outcome.undecided else "passed"
    return f"{decision} in {outcome.seconds:.0f} s"
