"""Estimates the shape of a series' noise, and how well some points fit a level under it."""

import functools
import math

import numpy as np
from numpy.typing import NDArray

from paceline.stats.change_points.candidates import Floats
from paceline.stats.estimate import MAD_TO_DEVIATION

# A density is kept on the scale of asinh, where bins widen towards the tails.
_BIN, _HALF = 0.05, 200
_GRID = np.arange(-_HALF, _HALF + 1) * _BIN
_SCORES, _WIDTHS = np.sinh(_GRID), np.cosh(_GRID)
_KERNEL = -0.5 * (np.arange(-20, 21) * _BIN) ** 2
# The points' own density is smoothed by this. It places a tenth more steps in two-moded noise.
_BANDWIDTH = 0.58
_OUTLIERS = 0.008 * np.exp(-0.5 * np.abs(_GRID))  # the points assumed far out, before any is seen
_SHAPES_WORTH = 200  # points: with fewer, the smooth shapes count for more than the points do
_SHAPE_TEMPERATURE = 2.0  # divides the log-likelihoods, so that several shapes share the weight
# Benchmarks' noise is seldom even: a run can be much slower than usual, but not much faster.
_SKEWS = (0.33, 0.5, 0.7, 1.0, 1.4, 2.0, 3.0, 4.5)
_TAILS = (
    (30, 30),
    (30, 4),
    (30, 2),
    (4, 4),
    (2, 2),
    (4, 30),
)  # degrees of freedom, below and above

# A level wanders about its median. These offsets, in deviations, are tried for each block
# of points. That gains 0.01 of F1, and halves both the false alarms and the ranges that miss.
_OFFSETS = np.linspace(-1.0, 1.0, 9)
_BLOCK = 12
_WANDER = np.exp(-0.5 * ((_OFFSETS[:, None] - _OFFSETS) / 0.19) ** 2)
_WANDER /= _WANDER.sum(axis=0)
_FIRST_OFFSET = np.exp(-0.5 * (_OFFSETS / 0.4) ** 2)


def _bins(scores: Floats) -> NDArray[np.intp]:
    """Return the bin of a density that each score, in deviations, falls into."""
    return (np.arcsinh(scores) / _BIN + (_HALF + 0.5)).clip(0, 2 * _HALF).astype(np.intp)


def _shape(skew: float, tails: tuple[int, int], centre: float = 0.0, scale: float = 1.0) -> Floats:
    """Return each bin's mass under halves of two Student's distributions, joined at their peak."""
    scores = (_SCORES - centre) / scale
    freedom = np.where(scores < 0, *tails)
    scores = np.where(scores < 0, scores, scores / skew)
    mass: Floats = (1 + scores**2 / freedom) ** (-(freedom + 1) / 2) * _WIDTHS
    mass /= mass.sum()
    return mass


@functools.cache
def _shapes() -> tuple[Floats, Floats]:
    """Return a table of smooth shapes that noise may have, and a table of their logarithms.

    Each has a median of 0 and a deviation near 1, as scaled residuals have.
    """
    shapes = []
    for skew in _SKEWS:
        for tails in _TAILS:
            mass = _shape(skew, tails)
            median = np.interp(0.5, mass.cumsum() - mass / 2, _SCORES)
            order = np.abs(_SCORES - median).argsort()
            middles = mass[order].cumsum() - mass[order] / 2
            deviation = MAD_TO_DEVIATION * np.interp(0.5, middles, np.abs(_SCORES - median)[order])
            scales = (each / deviation for each in (0.93, 1.07))
            shapes += [_shape(skew, tails, -median * scale, scale) for scale in scales]
    table = np.array(shapes)
    return table, np.log(table + 1e-300)


def log_density(scores: Floats) -> Floats:
    """Estimate the logarithm of the noise's density, by bin, from residuals in deviations.

    It blends smooth shapes, which are surer with few points, and the points themselves, which can
    show a second mode.
    """
    counts = np.bincount(_bins(scores), minlength=len(_GRID)).astype(np.float64)
    shapes, logs = _shapes()
    fits = logs @ counts
    weights = np.exp((fits - fits.max()) / _SHAPE_TEMPERATURE)
    kernel = np.exp(_KERNEL / (_BANDWIDTH * len(scores) ** -0.2) ** 2)
    mass = np.correlate(counts, kernel / kernel.sum(), "same")
    mass += (weights * (_SHAPES_WORTH / weights.sum())) @ shapes + _OUTLIERS
    density: Floats = np.log(mass / _WIDTHS)
    density -= density.max()
    return density


def running_fits(density: Floats, window: Floats, centre: float, width: float) -> Floats:
    """Return the log-likelihood that the first one, two, three... points belong to a level.

    The level is at `centre`, with a noise of `width`, and may wander a little.
    """
    count = len(window)
    each = np.zeros((len(_OFFSETS), -(-count // _BLOCK) * _BLOCK))
    each[:, :count] = density.take(_bins((window - centre) / width - _OFFSETS[:, None]))
    within = np.exp(each.reshape(len(_OFFSETS), -1, _BLOCK).cumsum(axis=2))
    starts, scales, belief = [], [0.0], _FIRST_OFFSET
    for whole in within[:, :, -1].T:
        starts.append(belief)
        belief = _WANDER @ (belief * whole)
        total = float(np.add.reduce(belief))
        belief /= total
        scales.append(scales[-1] + math.log(total))
    fits = np.log(np.einsum("bo,obp->bp", starts, within)) + np.array(scales[:-1])[:, None]
    running: Floats = fits.ravel()[:count] - math.log(width) * np.arange(1, count + 1)
    return running
