"""Finds where exactly a step is, by the likelihood of each place under the series' own noise."""

import itertools
import math
from typing import NamedTuple

import numpy as np

from paceline.stats.change_points.candidates import SHORTEST_LEVEL, Floats
from paceline.stats.change_points.evidence import is_beyond_wander
from paceline.stats.change_points.noise import log_density, running_fits
from paceline.stats.change_points.segmentation import Segmentation, quartile_deviation

_LEFT_OUT = 0.0003  # of the likelihood, on each side of the bounds
_REACH = 60  # points that a step may move either way
_NEAR = np.array([0.98, 0.99, 1.0, 0.99, 0.98])  # a near miss is almost as useful as a hit
_OVERCONFIDENCE = 1.2  # a density fitted to the same points makes the likelihood too sure
_DIFFERENT_NOISE = 4.5  # in logarithms of widths, times the root of the count
_ABRUPT = 6.0  # deviations between levels that leave a point in no doubt


class Location(NamedTuple):
    """The range of positions that the noise allows a step to have."""

    earliest: int
    latest: int
    confidence: float = 1.0  # the chance that the step is within two points of where it was put


def locate_edges(
    levels: Segmentation, noise: float, inflation: float, first_edge: int = 1
) -> dict[int, Location]:
    """Move each edge from `first_edge` on to its likeliest position, and return their ranges.

    The result is keyed by each edge's new position.
    """
    values, edges, centres = levels.values, list(levels.edges), levels.centres
    floor = 1e-3 * min(abs(b - a) for a, b in itertools.pairwise(centres))
    widths = [_level_noise(ordered, max(noise, floor)) for ordered in levels.ordered]
    density, locations = None, {}
    for edge in range(first_edge, len(edges) - 1):
        at = edges[edge]
        if _is_abrupt(levels, edge, max(widths[edge - 1 : edge + 1])):
            locations[at] = Location(at, at)
            continue
        if not is_beyond_wander(levels, edge, inflation):  # wherever it is
            locations[at] = Location(edges[edge - 1] + 1, edges[edge + 1] - 1, 0.0)
            continue
        if density is None:
            lengths = [len(ordered) for ordered in levels.ordered]
            density = log_density(levels.residuals / np.array(widths).repeat(lengths))
        start, stop = max(edges[edge - 1], at - _REACH), min(edges[edge + 1], at + _REACH)
        window = values[start:stop]
        old = running_fits(density, window, centres[edge - 1], widths[edge - 1])
        new = running_fits(density, window[::-1], centres[edge], widths[edge])[::-1]
        fits = old[SHORTEST_LEVEL - 1 : -SHORTEST_LEVEL] + new[SHORTEST_LEVEL : 1 - SHORTEST_LEVEL]
        fits -= fits.item(fits.argmax())
        chances = np.exp(fits)
        near = np.correlate(chances, _NEAR, "full")[2:-2]
        best = int(near.argmax())
        first = start + SHORTEST_LEVEL
        edges[edge] = first + best
        bounds = bounds_around(chances ** (1 / (inflation * _OVERCONFIDENCE)), best, first)
        locations[first + best] = Location(*bounds, near.item(best) / float(chances.sum()))
    levels.cut(edges)
    return locations


def bounds_around(weights: Floats, best: int, first: int) -> tuple[int, int]:
    """Return the earliest and the latest position that hold nearly all of a step's likelihood.

    `weights` are the likelihoods of the positions from `first` on. The bounds include `best`,
    which is an index into them.
    """
    mass = np.add.accumulate(weights)
    total = mass.item(-1)
    low, high = mass.searchsorted((_LEFT_OUT * total, (1 - _LEFT_OUT) * total)).tolist()
    return first + min(low, best), first + max(high, best)


def _is_abrupt(levels: Segmentation, edge: int, width: float) -> bool:
    """Return whether two levels are far apart, and each point beside the edge is at its own."""
    at, size = levels.edges[edge], abs(levels.centres[edge] - levels.centres[edge - 1])
    beside = levels.residuals[at - SHORTEST_LEVEL : at + SHORTEST_LEVEL].tolist()
    return size > _ABRUPT * width and bool(max(map(abs, beside)) < size / 4)


def _level_noise(ordered: Floats, noise: float) -> float:
    """Return a level's own noise if that clearly differs from the series', and else the series'."""
    own = quartile_deviation(ordered)
    if own and abs(math.log(own / noise)) > _DIFFERENT_NOISE / math.sqrt(len(ordered)):
        return own
    return noise
