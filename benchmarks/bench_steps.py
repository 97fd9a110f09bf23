"""Benchmarks of the step detector, on seeded noise."""

import numpy as np

import paceline
from paceline.stats.change_points.detector import find_steps

_SERIES = 8


@paceline.benchmark(params={"steps": [0, 3]}, level="kernel", items=_SERIES, memory=False)
def find(steps: int) -> object:
    """Most series have no step, so the first case is most of a night's detection."""
    nights = np.arange(400)
    levels = 0.1 * (nights * (steps + 1) // len(nights))
    values = np.exp(levels + np.random.default_rng(0).normal(0, 0.02, (_SERIES, len(nights))))
    return lambda: find_steps(values)
