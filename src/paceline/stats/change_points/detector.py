"""Finds the lasting steps and slow drifts in a series, of plain values or of paired ratios.

The two need different finders. A plain value has no error of its own, so the noise has to be learnt
from the series, and a step takes three points. A paired ratio comes with its error, so one point
can be a step (paired_ratios.py). Both propose edges, join levels until every edge holds, locate
each edge, and tell drifts from steps.

The constants in this package were tuned on planted steps in recorded and in synthetic noise. Where
a comment says what a special case gains, that was measured by taking it out.
"""

import functools
import itertools
import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from paceline.model.steps import SHORTEST_LEVEL, Step
from paceline.stats.change_points.candidates import Floats, candidate_edges, trailing_run_length
from paceline.stats.change_points.drifts import LevelChange, find_drifts
from paceline.stats.change_points.evidence import edge_strength, is_beyond_wander, prune_edges
from paceline.stats.change_points.location import Location, locate_edges
from paceline.stats.change_points.paired_ratios import find_ratio_changes
from paceline.stats.change_points.segmentation import (
    Segmentation,
    deviation,
    quartile_deviation,
    sorted_median,
)

_OUTLIER_LIMIT = 2.5  # deviations at which a point is clipped, so that a spike hides no slope
_LEAST_DRIFT = 1.5  # deviations; a smaller drift is the machine's wander
# Even a dedicated machine moves by this share over the months. Allowing for that takes away two
# thirds of the false alarms.
_WANDER = 0.01
_RESOLUTION = 2.0**-36  # differences below this share of a value are arithmetic's rounding


def find_steps(values: ArrayLike) -> list[list[Step]]:
    """Return the steps and drifts of each row of a table. A value that is not finite is a gap."""
    return [_steps_of_row(np.asarray(row, dtype=np.float64)) for row in np.asarray(values)]


def find_paired_steps(ratios: ArrayLike, errors: ArrayLike, smallest: float) -> list[Step]:
    """Return the steps of at least `smallest`, such as 0.02, in paired ratios to one reference.

    `errors` are the standard errors of the ratios' logarithms. One point can make a step.
    """
    given = np.asarray(ratios, dtype=np.float64)
    present = (np.isfinite(given) & (given > 0)).nonzero()[0]
    if len(present) < 2:
        return []
    known = np.asarray(errors, dtype=np.float64)[present]
    changes = find_ratio_changes(np.log(given[present]), known, math.log1p(smallest))
    return [_to_step(change, location, present, math.exp) for change, location in changes]


def _steps_of_row(row: Floats) -> list[Step]:
    """Return the steps and drifts of one series of plain values."""
    present = np.isfinite(row).nonzero()[0]
    if len(present) < 2 * SHORTEST_LEVEL:
        return []
    given = row[present]
    values, restore, wander = _without_unit(given)
    levels = Segmentation(values, candidate_edges(values, wander), wander)
    noise, inflation = prune_edges(levels)
    locations = locate_edges(levels, noise, inflation) if len(levels.edges) > 2 else {}
    if _add_trailing_level(levels, inflation):
        width = deviation(levels.residuals)
        locations |= locate_edges(levels, width, levels.inflation(width), len(levels.edges) - 2)
    if len(levels.edges) == 2:
        return []
    _join_equal_levels(levels)
    # A level is reported as the median of its own values, untouched by the scaling.
    spans = dict(zip(levels.centres, itertools.pairwise(levels.edges), strict=True))

    @functools.cache
    def level_value(centre: float) -> float:
        """Return a level's value in the series' unit: the median of its points, if it has any."""
        return (
            sorted_median(np.sort(given[slice(*spans[centre])]))
            if centre in spans
            else restore(centre)
        )

    steps = []
    for change in find_drifts(*_without_outliers(levels, noise, inflation)):
        location = locations.get(change.at) or Location(change.at, change.at)
        if change.end is None:
            edge = levels.edges.index(change.at)
            is_reported = is_beyond_wander(levels, edge, inflation, location.confidence)
        else:
            is_reported = abs(change.after - change.before) > max(_LEAST_DRIFT * noise, wander)
        if is_reported:
            steps.append(_to_step(change, location, present, level_value))
    return steps


def _without_unit(given: Floats) -> tuple[Floats, Callable[[float], float], float]:
    """Scale a series to be free of its unit, using logarithms if every value is above zero.

    Returns the scaled values, a function that converts one back, and the wander on that scale.
    """
    low, high = given.item(given.argmin()), given.item(given.argmax())
    if low > 0:
        top = math.log(high)
        values = np.rint((np.log(given) - top) / _RESOLUTION) * _RESOLUTION
        return values, lambda v: math.exp(min(v, 0) + top), _WANDER
    unit = max(-low, high) or 1.0
    values = (given / unit / _RESOLUTION).round() * _RESOLUTION
    return values, lambda v: min(max(v, -1.0), 1.0) * unit, 0.0


def _add_trailing_level(levels: Segmentation, inflation: float) -> bool:
    """Cut off the last few points as a new level if they hold as one. Return whether they did.

    This raises the share of 10% steps that are found after three points from 70% to over 90%.
    """
    edges = levels.edges
    residuals = levels.residuals[edges[-2] :]
    if len(residuals) < 2 * SHORTEST_LEVEL or not trailing_run_length(residuals, 0.0):
        return False
    if count := trailing_run_length(residuals, deviation(residuals)):
        levels.cut([*edges[:-1], edges[-1] - count, edges[-1]])
        if len(edges) == 2:  # pruning had no edge to judge, and so left the inflation at 1
            inflation = levels.inflation(deviation(levels.residuals))
        if edge_strength(levels, len(edges) - 1, inflation) < 1:
            levels.join(len(edges) - 1)
    return len(levels.edges) > len(edges)


def _join_equal_levels(levels: Segmentation) -> None:
    """Join neighbouring levels with the same median, which moving an edge can leave."""
    edge = 1
    while edge < len(levels.centres):
        if levels.centres[edge - 1] == levels.centres[edge]:
            levels.join(edge)
        else:
            edge += 1


def _without_outliers(
    levels: Segmentation, noise: float, inflation: float
) -> tuple[Floats, list[int], list[float], list[float]]:
    """Return the arguments of `find_drifts`: values with outliers clipped, and their levels."""
    edges = np.array(levels.edges)
    lengths = edges[1:] - edges[:-1]
    # The median of five follows a step or a slope exactly, and ignores two spikes.
    local = _running_median(levels.values)
    spreads = [quartile_deviation(ordered) for ordered in levels.ordered]
    limits = (_OUTLIER_LIMIT * np.maximum(spreads, noise)).repeat(lengths)
    cleaned = np.minimum(np.maximum(levels.values, local - limits), local + limits)
    # From neighbours, so that a drift within a level does not count as noise.
    moves = np.zeros(len(cleaned))
    moves[1:] = cleaned[1:] - cleaned[:-1]
    moves[edges[:-1]] = 0
    rises = np.add.reduceat(moves, edges[:-1])
    squares = np.add.reduceat(moves * moves, edges[:-1]) - rises * rises / (lengths - 1)
    squares = np.maximum(squares, 0) / (2 * (lengths - 1))
    noises = np.sqrt(squares * inflation * (inflation + 1) / 2)
    return cleaned, levels.edges, levels.centres, noises.tolist()


def _running_median(values: Floats) -> Floats:
    """Return the median of the five points around each point."""
    lows, highs = np.minimum(values[:-1], values[1:]), np.maximum(values[:-1], values[1:])
    low, high = np.maximum(lows[:-3], lows[3:]), np.minimum(highs[:-3], highs[3:])
    medians = np.empty_like(values)
    own = values[2:-2]
    medians[2:-2] = np.maximum(np.minimum(low, high), np.minimum(np.maximum(low, high), own))
    medians[:2], medians[-2:] = medians[2], medians[-3]
    return medians


def _to_step(
    change: LevelChange,
    location: Location,
    present: NDArray[np.intp],
    restore: Callable[[float], float],
) -> Step:
    """Convert a change among the `present` points to the positions and the unit of the series."""
    before, after = restore(change.before), restore(change.after)
    ratio = after / before if before > 0 and after > 0 else None
    index = int(present[change.at])
    if change.end is not None:
        return Step(index, ratio, before, after, index, int(present[change.end]), "drift")
    earliest, latest, _ = location
    return Step(index, ratio, before, after, int(present[earliest]), int(present[latest]))
