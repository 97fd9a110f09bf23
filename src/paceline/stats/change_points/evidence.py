"""Judges whether two neighbouring levels differ by more than noise would make them."""

import functools
import itertools
import math
from collections.abc import Callable

import numpy as np

from paceline.stats.change_points.candidates import SHORTEST_LEVEL, Ranks, best_cut
from paceline.stats.change_points.segmentation import Segmentation, deviation, quartile_deviation

_RANK_SCORE = 3.4  # allows for having tried every position
_INNER_RANK_SCORE = 5.0  # and for a level between two others, every pair of positions
_ONLY_FAINT_SCORE = 4.0
_FAINT_SCORE = 6.5
_CERTAIN_SCORE = 8.0
# Normal noise that is shifted by d deviations leads by erf(d / 2).
_WANDER_SEPARATION = math.erf(0.6 / 2)  # a shift that no number of points makes a step
_CLEAR_SEPARATION = math.erf(1.8 / 2)
_LEAST_CONFIDENCE = 0.44  # that the place is right to within two points
_BRIEF = 6  # points: a level this short, and over, may be a burst of outliers
_RUN_CHANCE = 1.5e-3  # that noise alone ends a series with such a run
_RUN_SIZE = 2.2  # in deviations
_HEADROOM = 1.7  # noise may well go this much further than it has so far
_BURST_ODDS = 200  # how much less likely a run must be if it comes back, as a burst does
_SPIKE = 3.0  # a point this many times as far out as its level is no evidence for it
_FEWEST_FOR_QUARTILES = 30  # points for quartiles to show the noise
_NEARBY = 150  # points either side that tell what the noise can do


def prune_edges(levels: Segmentation, ranks: Ranks) -> tuple[float, float]:
    """Join levels, the most alike first, until every edge holds.

    Returns the noise that is left, and its inflation (see `Segmentation.inflation`).
    """
    while True:
        noise = deviation(levels.residuals)
        if len(levels.edges) == 2:
            return noise, 1.0
        inflation = levels.inflation(noise)
        strength = functools.partial(edge_strength, levels, inflation=inflation)
        strengths = [strength(edge) for edge in range(1, len(levels.edges) - 1)]
        if min(strengths) >= 1:
            return noise, inflation
        before = list(levels.edges)
        join_weakest(strengths, levels.join, strength)
        _recut_widened(levels, ranks, before)


def join_weakest(
    strengths: list[float], join: Callable[[int], object], strength: Callable[[int], float]
) -> None:
    """Remove the weakest edge again and again, until every edge has a strength of 1 or more.

    `strengths` are those of the edges numbered from 1. `join` removes the edge with a number,
    and `strength` judges its neighbours anew.
    """
    while strengths and (weakest := min(strengths)) < 1:
        at = strengths.index(weakest)
        join(at + 1)
        del strengths[at]
        for beside in range(max(at - 1, 0), min(at + 1, len(strengths))):
            strengths[beside] = strength(beside + 1)


def _recut_widened(levels: Segmentation, ranks: Ranks, before_joining: list[int]) -> None:
    """Move each faint edge beside a joined level to the best cut of its new, wider stretch."""
    edges = list(levels.edges)
    new_levels = set(itertools.pairwise(edges)) - set(itertools.pairwise(before_joining))
    widened = set(itertools.chain(*new_levels))
    for edge in range(1, len(edges) - 1):
        if edges[edge] in widened and levels.separation(edge)[0] < _CLEAR_SEPARATION:
            edges[edge] = edges[edge - 1] + best_cut(ranks[edges[edge - 1] : edges[edge + 1]])
    levels.cut(edges)


def edge_strength(levels: Segmentation, edge: int, inflation: float) -> float:
    """Return the evidence for an edge as a share of what it needs, so that 1 or more holds.

    Long levels take the Mann-Whitney test. A short one must be unlikely as a run of outliers.
    """
    if levels.centres[edge - 1] == levels.centres[edge]:
        return 0.0
    separation, variance = levels.separation(edge)
    start, at, stop = levels.edges[edge - 1 : edge + 2]
    at_an_end = start == 0 if at - start < stop - at else stop == len(levels.values)
    score = _RANK_SCORE if at_an_end else _INNER_RANK_SCORE
    by_ranks = (
        separation * separation / (score * score * variance * inflation + _WANDER_SEPARATION**2)
    )
    if by_ranks >= 1 or separation < _CLEAR_SEPARATION:
        return by_ranks
    if min(at - start, stop - at) >= 2 * _BRIEF and _is_beyond_memory(levels, edge, inflation):
        return 1.0
    return max(by_ranks, _strength_as_run(levels, edge, inflation))


def is_beyond_wander(
    levels: Segmentation, edge: int, inflation: float, confidence: float = 1.0
) -> bool:
    """Return whether an edge that holds is also more than a machine's slow wandering.

    A faint step must be abrupt, so that there is `confidence` in its place, or else beyond doubt.
    """
    separation, variance = levels.separation(edge)
    if separation >= _CLEAR_SEPARATION:
        return True
    if abs(levels.centres[edge] - levels.centres[edge - 1]) < levels.wander:
        return False
    score = separation / math.sqrt(variance * inflation)
    # Where there are other edges, the levels' far ends were picked from the noise as well.
    needed = _ONLY_FAINT_SCORE if len(levels.centres) == 2 else _FAINT_SCORE
    return score >= _CERTAIN_SCORE or (score >= needed and confidence >= _LEAST_CONFIDENCE)


def _is_beyond_memory(levels: Segmentation, edge: int, inflation: float) -> bool:
    """Return whether two levels are further apart than autocorrelated noise could take them.

    A steep drift looks like strong autocorrelation, and would otherwise fail the test of ranks.
    """
    values = levels.values[levels.edges[edge - 1] : levels.edges[edge + 1]]
    moves = values[1:] - values[:-1]
    reach = math.sqrt(moves.dot(moves) / len(moves) * (inflation + 1) / 4)
    return abs(levels.centres[edge] - levels.centres[edge - 1]) > _CERTAIN_SCORE * reach


def _strength_as_run(levels: Segmentation, edge: int, inflation: float) -> float:
    """Return an edge's strength from how unlikely its shorter level is as a run of outliers."""
    start, at, stop = levels.edges[edge - 1 : edge + 2]
    short, long = (edge, edge - 1) if stop - at <= at - start else (edge - 1, edge)
    distance = levels.centres[short] - levels.centres[long]
    side, distance = math.copysign(1, distance), abs(distance)
    run, centre = levels.ordered[short], levels.centres[long]
    limits = sorted((centre + side * distance / 2, centre + side * distance * _SPIKE))
    low, high = run.searchsorted(limits).tolist()
    far = high - low
    if far < SHORTEST_LEVEL:
        return 0.0
    residuals = levels.residuals
    noise = quartile_deviation(levels.ordered[long])
    if not noise or stop - start < _FEWEST_FOR_QUARTILES:
        noise = deviation(residuals[start:stop])
    if distance <= _RUN_SIZE * noise + min(levels.wander, 2 * noise):
        return 0.0
    # Outliers come in bursts, but unlike the points of a level they do not agree.
    scattered = run.item(-1) - run.item(0) > 2 * _RUN_SIZE * noise
    is_excursion = _is_excursion(levels.centres, short)
    if scattered and is_excursion and len(run) < _BRIEF:
        return 0.0
    first, last = levels.edges[short : short + 2]
    others = np.concatenate(
        (residuals[max(first - _NEARBY, 0) : first], residuals[last : last + _NEARBY])
    )
    nearest = abs(run.item(low if side > 0 else high - 1) - centre)
    as_far = np.count_nonzero(others >= nearest if side > 0 else others <= -nearest)
    # Beyond all that was seen the tail is as heavy as Cauchy's, or lighter once much was seen.
    seen = max(
        others.item(others.argmax()), -others.item(others.argmin()), quartile_deviation(run) / 2
    )
    unseen = min(1.0, _HEADROOM * seen / nearest) ** min(1 + len(others) / 30, 3)
    chance = max((as_far + unseen) / (len(others) + 1), 1e-12)
    surprise = -math.log(chance) * (1 + (far - 1) / inflation)
    ways = math.lgamma(len(run) + 1) - math.lgamma(far + 1)
    ways -= math.lgamma(len(run) - far + 1)
    # A run that ends the series had one place to be; any other had every place.
    places = len(run) / SHORTEST_LEVEL * (1 if last == len(residuals) else len(others))
    places *= _BURST_ODDS if is_excursion else 1
    return float(surprise - ways / inflation) / math.log(places / _RUN_CHANCE)


def _is_excursion(centres: list[float], level: int) -> bool:
    """Return whether the series comes back after this level to about where it was before it."""
    if not 0 < level < len(centres) - 1:
        return False
    before, own, after = centres[level - 1 : level + 2]
    return abs(after - before) < min(abs(own - before), abs(own - after))
