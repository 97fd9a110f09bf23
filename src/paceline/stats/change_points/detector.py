"""Lasting steps and slow drifts in series. docs/detection-method.md explains the method."""

import functools
import itertools
import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from paceline.model.steps import Step
from paceline.stats.change_points.candidates import (
    SHORTEST,
    Floats,
    candidates,
    dense_ranks,
    fresh_candidate,
)
from paceline.stats.change_points.drifts import with_drifts
from paceline.stats.change_points.evidence import prune, stands_out, strength
from paceline.stats.change_points.fits import Shift
from paceline.stats.change_points.levels import CutSeries, deviation, middle, quartile_width
from paceline.stats.change_points.paired_ratios import paired_shifts
from paceline.stats.change_points.places import Place, locate

_OUTLIER = 2.5  # deviations
_LEAST_DRIFT = 1.5  # deviations
_WANDER = 0.01  # even a dedicated machine moves by this share over the months
_RESOLUTION = 2.0**-36  # differences below this share of a value are arithmetic's rounding


def find_steps(values: ArrayLike) -> list[list[Step]]:
    """The steps of each row. Whatever is not finite is a gap."""
    return [_steps(np.asarray(row, dtype=np.float64)) for row in np.asarray(values)]


def find_paired_steps(ratios: ArrayLike, errors: ArrayLike, smallest: float) -> list[Step]:
    """The steps of at least `smallest`, such as 0.02, in paired ratios to one reference.

    `errors` are the standard errors of the ratios' logarithms. One point can make a step.
    """
    given = np.asarray(ratios, dtype=np.float64)
    present = (np.isfinite(given) & (given > 0)).nonzero()[0]
    if len(present) < 2:
        return []
    known = np.asarray(errors, dtype=np.float64)[present]
    shifts = paired_shifts(np.log(given[present]), known, math.log1p(smallest))
    return [_step(shift, place, present, math.exp) for shift, place in shifts]


def _steps(row: Floats) -> list[Step]:
    present = np.isfinite(row).nonzero()[0]
    if len(present) < 2 * SHORTEST:
        return []
    given = row[present]
    values, restore, wander = _scaled(given)
    codes = dense_ranks(values)
    levels = CutSeries(values, candidates(values, codes, wander), wander)
    noise, inflation = prune(levels, codes)
    places = locate(levels, noise, inflation) if len(levels.edges) > 2 else {}
    if _add_fresh(levels, inflation):
        width = deviation(levels.residuals)
        places |= locate(levels, width, levels.inflation(width), len(levels.edges) - 2)
    if len(levels.edges) == 2:
        return []
    _drop_level_edges(levels)
    # A level is reported as the median of its own values, untouched by the scaling.
    spans = dict(zip(levels.centres, itertools.pairwise(levels.edges), strict=True))

    @functools.cache
    def level(centre: float) -> float:
        return middle(np.sort(given[slice(*spans[centre])])) if centre in spans else restore(centre)

    steps = []
    for shift in with_drifts(*_without_outliers(levels, noise, inflation)):
        place = places.get(shift.at) or Place(shift.at, shift.at)
        if shift.end is None:
            edge = levels.edges.index(shift.at)
            shown = stands_out(levels, edge, inflation, place.sureness)
        else:
            shown = abs(shift.after - shift.before) > max(_LEAST_DRIFT * noise, wander)
        if shown:
            steps.append(_step(shift, place, present, level))
    return steps


def _scaled(given: Floats) -> tuple[Floats, Callable[[float], float], float]:
    """Values without their unit, the way back, and the wander. Logarithms, if all are above 0."""
    low, high = given.item(given.argmin()), given.item(given.argmax())
    if low > 0:
        top = math.log(high)
        values = np.rint((np.log(given) - top) / _RESOLUTION) * _RESOLUTION
        return values, lambda v: math.exp(min(v, 0) + top), _WANDER
    unit = max(-low, high) or 1.0
    values = (given / unit / _RESOLUTION).round() * _RESOLUTION
    return values, lambda v: min(max(v, -1.0), 1.0) * unit, 0.0


def _add_fresh(levels: CutSeries, inflation: float) -> bool:
    edges = levels.edges
    residuals = levels.residuals[edges[-2] :]
    if len(residuals) < 2 * SHORTEST or not fresh_candidate(residuals, 0.0):
        return False
    if count := fresh_candidate(residuals, deviation(residuals)):
        levels.cut([*edges[:-1], edges[-1] - count, edges[-1]])
        if len(edges) == 2:
            inflation = levels.inflation(deviation(levels.residuals))
        if strength(levels, len(edges) - 1, inflation) < 1:
            levels.join(len(edges) - 1)
    return len(levels.edges) > len(edges)


def _drop_level_edges(levels: CutSeries) -> None:
    """Moving an edge can leave the same median on both sides of it."""
    edge = 1
    while edge < len(levels.centres):
        if levels.centres[edge - 1] == levels.centres[edge]:
            levels.join(edge)
        else:
            edge += 1


def _without_outliers(
    levels: CutSeries, noise: float, inflation: float
) -> tuple[Floats, list[int], list[float], list[float]]:
    edges = np.array(levels.edges)
    lengths = edges[1:] - edges[:-1]
    # The median of five follows a step or a slope exactly, and ignores two spikes.
    local = _running_median(levels.values)
    spreads = [quartile_width(ordered) for ordered in levels.ordered]
    limits = (_OUTLIER * np.maximum(spreads, noise)).repeat(lengths)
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
    lows, highs = np.minimum(values[:-1], values[1:]), np.maximum(values[:-1], values[1:])
    low, high = np.maximum(lows[:-3], lows[3:]), np.minimum(highs[:-3], highs[3:])
    medians = np.empty_like(values)
    own = values[2:-2]
    medians[2:-2] = np.maximum(np.minimum(low, high), np.minimum(np.maximum(low, high), own))
    medians[:2], medians[-2:] = medians[2], medians[-3]
    return medians


def _step(
    shift: Shift,
    place: Place,
    present: NDArray[np.intp],
    restore: Callable[[float], float],
) -> Step:
    before, after = restore(shift.before), restore(shift.after)
    ratio = after / before if before > 0 and after > 0 else None
    index = int(present[shift.at])
    if shift.end is not None:
        return Step(index, ratio, before, after, index, int(present[shift.end]), "drift")
    earliest, latest, _ = place
    return Step(index, ratio, before, after, int(present[earliest]), int(present[latest]))
