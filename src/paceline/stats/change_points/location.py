"""Finds where exactly a step is, by the likelihood of each place under the series' own noise."""

import itertools
from typing import NamedTuple

import numpy as np

from paceline.model.steps import SHORTEST_LEVEL
from paceline.stats.change_points.candidates import Floats
from paceline.stats.change_points.noise import log_density, running_fits
from paceline.stats.change_points.segmentation import Segmentation

_LEFT_OUT = 0.0003  # the share of the likelihood that may lie beyond each bound
_REACH = 60  # points that a step may move either way
# A step is put where it is likeliest to be within two points, not exactly. That gains 0.01 of F1.
_NEAR = np.array([0.98, 0.99, 1.0, 0.99, 0.98])
_OVERCONFIDENCE = 1.2  # a density fitted to the same points makes the likelihood too sure
# Levels so many deviations apart need no likelihood. Skipping it more than halves the time.
_ABRUPT = 6.0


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
    width = max(noise, floor)
    density, locations = None, {}
    for edge in range(first_edge, len(edges) - 1):
        at = edges[edge]
        if _is_abrupt(levels, edge, width):
            locations[at] = Location(at, at)
            continue
        if density is None:
            density = log_density(levels.residuals / width)
        start, stop = max(edges[edge - 1], at - _REACH), min(edges[edge + 1], at + _REACH)
        window = values[start:stop]
        old = running_fits(density, window, centres[edge - 1], width)
        new = running_fits(density, window[::-1], centres[edge], width)[::-1]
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
