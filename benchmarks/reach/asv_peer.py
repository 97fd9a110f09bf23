"""NumPy's own asv suite, and what asv itself makes of it."""

import contextlib
import itertools
import json
import math
import re
import shutil
import sys
import tempfile
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import click

from paceline.worker import asv_names
from paceline.worker.params import case_name

from .environments import PEER_NUMPY, interpreter
from .paths import STATE
from .processes import ONE_THREAD, execute

_BATCH = 200
_GIT = ("git", "-c", "user.name=Reach", "-c", "user.email=reach@example.invalid")


def numpy_suite() -> Path:
    """Return the `benchmarks` folder of NumPy's source distribution, with its asv.conf.json."""
    kept = STATE / "numpy-suite"
    if not kept.exists():
        with tempfile.TemporaryDirectory() as scratch:
            # pip unpacks the sources, then stops for want of NumPy's build tools.
            only_unpack = ("--no-deps", "--no-binary=:all:", "--no-build-isolation", "--no-clean")
            pip = (sys.executable, "-m", "pip", "download", f"--dest={scratch}", *only_unpack)
            done = execute([*pip, f"numpy=={PEER_NUMPY}"], env={"TMPDIR": scratch}, accept=range(3))
            found = next(Path(scratch).glob("*/numpy*/benchmarks"), None)
            if found is None:
                raise done.error("pip did not unpack NumPy's sources")
            shutil.copytree(found, kept)
    return kept


def asv_cases() -> dict[str, str]:
    """Map Paceline's name of each case that asv finds to asv's own name for it."""
    kept = STATE / "numpy-suite-cases.json"
    if not kept.exists():
        with _asv_run("--bench=just-discover") as results:
            described = json.loads((results / "benchmarks.json").read_text())
        found = (each for name, each in described.items() if name != "version")
        kept.write_text(json.dumps({k: v for each in found for k, v in _names(each).items()}))
    return dict(json.loads(kept.read_text()))


def runnable(cases: Collection[str]) -> set[str]:
    """Return the cases that `asv run --quick` can time. The answer is cached, since the whole suite
    takes long.
    """
    kept = STATE / "numpy-suite-quick.json"
    known = json.loads(kept.read_text()) if kept.exists() else {}
    unknown = sorted(set(cases) - known.keys())
    for start in range(0, len(unknown), _BATCH):
        click.echo(f"asv runs {len(unknown) - start} more cases", err=True)
        known |= asv_times(unknown[start : start + _BATCH], "--quick")
        kept.write_text(json.dumps(known))
    return {case for case in cases if known[case] is not None}


def asv_times(cases: Collection[str], *options: str) -> dict[str, float | None]:
    """Return asv's time for each case, or None where asv failed or skipped it."""
    names = asv_cases()
    with _asv_run(*(f"--bench=^{re.escape(names[case])}$" for case in cases), *options) as results:
        described = json.loads((results / "benchmarks.json").read_text())
        [saved] = results.glob("*/*-existing*.json")
        rows = json.loads(saved.read_text())["results"]
    times = {
        case: time
        for name, row in rows.items()
        for case, time in zip(_names(described[name]), row[0] or (), strict=False)
        if time is not None and math.isfinite(time)
    }
    return {case: times.get(case) for case in cases}


@contextlib.contextmanager
def _asv_run(*options: str) -> Iterator[Path]:
    """Run asv and yield its results folder. asv saves results only for a commit, so an empty one is
    made.
    """
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        folder = shutil.copytree(numpy_suite(), root / "benchmarks")
        execute([*_GIT, "init"], cwd=root)
        execute([*_GIT, "commit", "--allow-empty", "--message=Start"], cwd=root)
        asv, env = (interpreter("peers"), "-m", "asv"), {"HOME": scratch, **ONE_THREAD}
        execute([*asv, "machine", "--yes"], cwd=folder, env=env)
        commit = execute([*_GIT, "rev-parse", "HEAD"], cwd=root).stdout.strip()
        run = ("run", "--python=same", f"--set-commit-hash={commit}", *options)
        execute([*asv, *run], cwd=folder, env=env, accept=(0, 2))
        yield folder / "results"


def _names(benchmark: dict[str, Any]) -> dict[str, str]:
    name, keys, axes = benchmark["name"], benchmark["param_names"], benchmark["params"]
    ours, theirs = itertools.product(*map(asv_names.param_values, axes)), itertools.product(*axes)
    return {
        case_name(name, dict(zip(keys, values, strict=True))): (
            f"{name}({', '.join(texts)})" if texts else name
        )
        for values, texts in zip(ours, theirs, strict=True)
    }
