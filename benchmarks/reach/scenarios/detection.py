"""How long detection takes on a framework's whole history."""

import time

import click
import numpy as np

import paceline
from paceline.stats.change_points.detector import find_steps

from ..record import recording

_STEPS_A_SERIES = 3
_TARGET = 30.0


def _made_up(series: int, points: int) -> np.ndarray:
    """Make up series with 0.5% to 5% of noise, outliers, gaps, and steps of 3% to 30%."""
    draw = np.random.default_rng(0)
    shape = series, points
    logs = draw.standard_t(4, shape) * 10 ** draw.uniform(-2.3, -1.3, (series, 1))
    jumps = (draw.random(shape) < _STEPS_A_SERIES / points) * draw.uniform(0.03, 0.3, shape)
    logs += np.cumsum(jumps * draw.choice((-1, 1), shape), axis=1)
    return np.where(draw.random(shape) < 0.02, np.nan, 1e-3 * np.exp(logs))


@click.command()
@click.option("--series", default=16_000)
@click.option("--points", default=1_000)
def detection(series: int, points: int) -> None:
    """The detector alone: on all series at once, as `detect` calls it, and one by one."""
    values = _made_up(series, points)
    with recording() as record:
        began = time.perf_counter()
        steps = sum(map(len, find_steps(values)))
        seconds = time.perf_counter() - began
        record.figure("steps found", f"{steps:,}")
        record.figure("at once, seconds", f"{seconds:.1f}", "under 30", seconds < _TARGET)
        began = time.perf_counter()
        for row in values:
            paceline.find_changes(row.tolist())
        record.figure("find_changes on each, seconds", f"{time.perf_counter() - began:.1f}")
