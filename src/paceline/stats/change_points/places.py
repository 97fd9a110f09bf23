"""Where exactly a step is, by the likelihood of each place under the series' own noise."""

import itertools
import math
from typing import NamedTuple

import numpy as np

from paceline.stats.change_points.candidates import SHORTEST, Floats
from paceline.stats.change_points.evidence import stands_out
from paceline.stats.change_points.levels import CutSeries, quartile_width
from paceline.stats.change_points.noise import log_density, running_fits

LEFT_OUT = 0.0003  # of the likelihood, on each side of the bounds
_REACH = 60  # points that a step may move either way
_NEAR = np.array([0.98, 0.99, 1.0, 0.99, 0.98])  # a near miss is almost as useful as a hit
_BOUNDS_DOUBT = 1.2  # a density fitted to the same points makes the likelihood too sure
_DIFFERENT_NOISE = 4.5  # in logarithms of widths, times the root of the count
_CRISP = 6.0  # deviations between levels that leave a point in no doubt


class Place(NamedTuple):
    earliest: int
    latest: int
    sureness: float = 1.0  # the chance that the step is within two points of where it was put


def locate(
    levels: CutSeries, noise: float, inflation: float, first_edge: int = 1
) -> dict[int, Place]:
    """Move each edge to its likeliest place, and say how sure that is."""
    values, edges, centres = levels.values, list(levels.edges), levels.centres
    floor = 1e-3 * min(abs(b - a) for a, b in itertools.pairwise(centres))
    widths = [_width(ordered, max(noise, floor)) for ordered in levels.ordered]
    density, places = None, {}
    for edge in range(first_edge, len(edges) - 1):
        at = edges[edge]
        if _is_crisp(levels, edge, max(widths[edge - 1 : edge + 1])):
            places[at] = Place(at, at)
            continue
        if not stands_out(levels, edge, inflation):  # wherever it is
            places[at] = Place(edges[edge - 1] + 1, edges[edge + 1] - 1, 0.0)
            continue
        if density is None:
            lengths = [len(ordered) for ordered in levels.ordered]
            density = log_density(levels.residuals / np.array(widths).repeat(lengths))
        start, stop = max(edges[edge - 1], at - _REACH), min(edges[edge + 1], at + _REACH)
        window = values[start:stop]
        old = running_fits(density, window, centres[edge - 1], widths[edge - 1])
        new = running_fits(density, window[::-1], centres[edge], widths[edge])[::-1]
        fits = old[SHORTEST - 1 : -SHORTEST] + new[SHORTEST : 1 - SHORTEST]
        fits -= fits.item(fits.argmax())
        chances = np.exp(fits)
        near = np.correlate(chances, _NEAR, "full")[2:-2]
        best = int(near.argmax())
        mass = np.add.accumulate(chances ** (1 / (inflation * _BOUNDS_DOUBT)))
        total = mass.item(-1)
        low, high = mass.searchsorted((LEFT_OUT * total, (1 - LEFT_OUT) * total)).tolist()
        first = start + SHORTEST
        edges[edge] = first + best
        sureness = near.item(best) / float(chances.sum())
        places[first + best] = Place(first + min(low, best), first + max(high, best), sureness)
    levels.cut(edges)
    return places


def _is_crisp(levels: CutSeries, edge: int, width: float) -> bool:
    """Whether the levels are far apart, and the points beside the edge sit on their own."""
    at, size = levels.edges[edge], abs(levels.centres[edge] - levels.centres[edge - 1])
    beside = levels.residuals[at - SHORTEST : at + SHORTEST].tolist()
    return size > _CRISP * width and bool(max(map(abs, beside)) < size / 4)


def _width(ordered: Floats, noise: float) -> float:
    """A level's own noise where that clearly differs from the series', else the series'."""
    own = quartile_width(ordered)
    if own and abs(math.log(own / noise)) > _DIFFERENT_NOISE / math.sqrt(len(ordered)):
        return own
    return noise
