"""Runs of the shape that `paceline run` writes for a framework's operators, with seeded numbers."""

import functools
import hashlib
import math
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
from msgspec import structs
from numpy.typing import NDArray

from paceline.model.runs import Commit, Environment, Point, Run
from paceline.store.files import pack

SAMPLES = 5
_SHAPES = ([1], [64, 64], [256, 256], [1024, 1024])
_CASES = [
    {"shape": shape, "dtype": dtype, "pass": direction}
    for shape in _SHAPES
    for dtype in ("float32", "bfloat16")
    for direction in ("forward", "backward")
]
_ENVIRONMENT = Environment(
    "Linux-6.8.0", "AMD EPYC 7763", 4, libraries={f"library-{n}": f"1.{n}.0" for n in range(60)}
)


def _hash(*parts: object) -> str:
    return hashlib.sha1(repr(parts).encode()).hexdigest()


@functools.cache
def _step(
    commit: int, operators: int
) -> tuple[NDArray[np.int64], NDArray[np.float64], float] | None:
    """Return which operators a commit moves, how far, and until which commit.

    One commit in five moves a few, and one in 250 moves a tenth of them. Four times in ten, that is
    undone within 30 commits.
    """
    draw = np.random.default_rng([1, commit])
    broad = commit % 250 == 125
    if not (broad or draw.random() < 0.2):
        return None
    moved = draw.integers(operators, size=operators // 10 if broad else 3)
    sizes = draw.uniform(1.05, 1.6, len(moved)) ** draw.choice([-1, 1])
    return moved, sizes, math.inf if draw.random() > 0.4 else commit + int(draw.integers(5, 30))


def _stepped(number: int, series: int) -> NDArray[np.float64]:
    """Return the factor by which the steps so far have moved each series."""
    factors = np.ones(-(-series // len(_CASES)))
    steps = (_step(commit, len(factors)) for commit in range(1, number + 1))
    for moved, sizes, until in filter(None, steps):
        if number < until:
            factors[moved] *= sizes
    return np.repeat(factors, len(_CASES))[:series, None]


def made_up_run(number: int, series: int, steps: bool = False) -> Run:
    levels = 10 ** np.random.default_rng(0).uniform(-6, -1, (series, 1))
    if steps:
        levels *= _stepped(number, series)
    draw = np.random.default_rng(number + 1)
    samples = (levels * draw.lognormal(0, 0.05, (series, SAMPLES))).tolist()
    paces = draw.integers(400, 900, series).tolist()
    points = tuple(
        Point(
            f"ops.operator_{place // len(_CASES)}",
            "time",
            tuple(float(f"{sample:.5g}") for sample in samples[place]),
            _CASES[place % len(_CASES)],
            "s",
            "lower",
            "operator",
            definition=_hash(place // len(_CASES))[:8],
            pace=paces[place] / 1e7,
        )
        for place in range(series)
    )
    date = datetime(2024, 1, 1, tzinfo=UTC) + timedelta(hours=number)
    commit = Commit(_hash(number), (_hash(number - 1),), "Reach", "", date, f"Change {number}")
    return Run(1, date, "box", commit, source="run", environment=_ENVIRONMENT, points=points)


def _paired(run: Run, number: int) -> Run:
    """Add the ratio that `nightly` would store, with the first commit as the reference."""
    series = len(run.points)
    draw = np.random.default_rng([2, number])
    errors = draw.uniform(0.002, 0.01, series)
    ratios = _stepped(number, series)[:, 0] * np.exp(draw.normal(0, errors))
    points = tuple(
        structs.replace(point, ratio=float(f"{ratio:.6g}"), error=float(f"{error:.2g}"))
        for point, ratio, error in zip(run.points, ratios, errors, strict=True)
    )
    return structs.replace(run, source="nightly", reference=_hash(0), points=points)


def write_runs(
    store: Path, numbers: Iterable[int], series: int, steps: bool = False, paired: bool = False
) -> int:
    """Write the runs to a store, and return their total size in bytes."""
    size = 0
    for number in numbers:
        run = made_up_run(number, series, steps)
        packed = pack(_paired(run, number) if paired else run)
        (store / packed.name).parent.mkdir(parents=True, exist_ok=True)
        size += (store / packed.name).write_bytes(packed.content)
    return size
