"""Finds steps in the logarithms of paired ratios, where each point comes with its own error."""

import itertools
import math

import numpy as np

from paceline.stats.change_points.candidates import Floats
from paceline.stats.change_points.drifts import LevelChange, find_drifts
from paceline.stats.change_points.evidence import join_weakest
from paceline.stats.change_points.location import Location, bounds_around
from paceline.stats.paired.head_vs_base import JUST_UNDER
from paceline.stats.unpaired.threshold import MOST_INDEPENDENT_POINTS

# The z-scores that a step needs. The low one for the newest points finds a fifth more slowdowns on
# their first night. It doubles the false steps, but a fresh experiment confirms each.
_LAST_SCORE = 2.7
_LATEST_SCORE = 4.0  # for the last level, which could have begun anywhere
_PAST_SCORE = 5.0  # for a level that is over, which could also have ended anywhere
_CANDIDATE_SCORE = 3.0
_ODD_SCORE = 2.5  # errors beyond both neighbours; such points would add most false steps
_LEAST_ERROR, _MOST_ERROR = 1e-6, 10.0  # keep the weights finite and above zero
_FEWEST_MOVES = 4  # between points, for their scatter to say anything about the errors


def find_ratio_changes(
    values: Floats, errors: Floats, smallest: float
) -> list[tuple[LevelChange, Location]]:
    """Return the steps and drifts of at least `smallest`, each with the range that it may be in."""
    smallest *= JUST_UNDER
    errors = _adjusted_errors(values, errors, smallest)
    values = _without_odd_points(values, errors)
    fit = _WeightedMeans(values, errors)
    edges = fit.pruned(fit.candidate_edges(), smallest)
    if len(edges) == 2:
        return []
    bounds = fit.locate_edges(edges)
    spans = list(itertools.pairwise(edges))
    centres = [fit.mean(*span) for span in spans]
    noises = [math.sqrt((stop - start) / fit.weight(start, stop)) for start, stop in spans]
    changes = find_drifts(values, edges, centres, noises)
    return [
        (change, bounds.get(change.at) or Location(change.at, change.at))
        for change in changes
        if abs(change.after - change.before) >= smallest
    ]


def _low_median(values: Floats) -> float:
    return float(np.partition(values, (len(values) - 1) // 2)[(len(values) - 1) // 2])


def _adjusted_errors(values: Floats, errors: Floats, smallest: float) -> Floats:
    """Return errors that can be trusted, since those that come from few pairs are often too small.

    None is less than the median error, and all are widened if the points scatter by more.
    Each of the two takes away about a third of the false steps.
    """
    errors = np.where(np.isfinite(errors), np.minimum(errors, _MOST_ERROR), -1.0)
    stated = errors[errors > 0]
    unknown = errors < 0
    usual = _low_median(stated) if len(stated) else smallest / 4 * bool(unknown.any())
    errors = np.maximum(np.where(unknown, 2 * usual, errors), max(usual, _LEAST_ERROR))
    if len(values) <= _FEWEST_MOVES:
        return errors
    # Nights differ by more than the pairs of one night can show.
    moves = (values[1:] - values[:-1]) / np.hypot(errors[1:], errors[:-1])
    excess = _low_median(np.abs(moves - _low_median(moves))) / 0.675
    # A few moves say little, and may be steps themselves.
    excess = min(excess - 1 / math.sqrt(len(moves)), len(moves) / 2)
    return errors * max(1.0, excess)


def _without_odd_points(values: Floats, errors: Floats) -> Floats:
    """Replace each point that lies well beyond both its neighbours with the nearer of the two."""
    values = values.copy()
    lows, highs = np.minimum(values[:-2], values[2:]), np.maximum(values[:-2], values[2:])
    beyond = np.maximum(values[1:-1] - highs, lows - values[1:-1])
    for at in (beyond > _ODD_SCORE * errors[1:-1]).nonzero()[0].tolist():
        values[at + 1] = sorted(values[at : at + 3].tolist())[1]
    return values


class _WeightedMeans:
    """Gives the mean of any stretch of a series, with each point weighted by its error."""

    def __init__(self, values: Floats, errors: Floats) -> None:
        self.values, self.errors = values, errors
        # Errors are capped, as the weight of a far larger one would be lost in the running sums.
        weights = np.minimum(errors, 1e4 * errors.min()) ** -2.0
        self.weights = np.concatenate(([0.0], weights.cumsum()))
        self.sums = np.concatenate(([0.0], (weights * values).cumsum()))

    def weight(self, start: int, stop: int) -> float:
        """Return the summed weight of a stretch, which is one over the variance of its mean."""
        return float(self.weights.item(stop) - self.weights.item(start))

    def mean(self, start: int, stop: int) -> float:
        return float(self.sums.item(stop) - self.sums.item(start)) / self.weight(start, stop)

    def _gains(self, start: int, stop: int) -> Floats:
        """Return the squared z-score of a cut at each position from `start + 1` on."""
        left = self.weights[start + 1 : stop] - self.weights[start]
        total = self.weight(start, stop)
        sums = self.sums[start + 1 : stop] - self.sums[start] - left * self.mean(start, stop)
        gains: Floats = sums * sums * total / (left * (total - left))
        return gains

    def candidate_edges(self) -> list[int]:
        """Return tentative edges: at every jump, before the last point, and at the best cuts."""
        count = len(self.values)
        moves = np.abs(np.diff(self.values)) / np.hypot(self.errors[1:], self.errors[:-1])
        edges = sorted(
            {0, count - 1, count, *((moves > _CANDIDATE_SCORE).nonzero()[0] + 1).tolist()}
        )
        unsplit = list(itertools.pairwise(edges))
        while unsplit:
            start, stop = unsplit.pop()
            if stop - start > 1:
                gains = self._gains(start, stop)
                best = int(gains.argmax())
                if gains[best] > _CANDIDATE_SCORE**2:
                    edges.append(start + 1 + best)
                    unsplit += [(start, edges[-1]), (edges[-1], stop)]
        return sorted(edges)

    def _strength(self, edges: list[int], edge: int, smallest: float) -> float:
        """Return the evidence for an edge as a share of what it needs, so that 1 or more holds."""
        start, at, stop = edges[edge - 1 : edge + 2]
        size = abs(self.mean(at, stop) - self.mean(start, at))
        variance = sum(
            max(1, (b - a) / MOST_INDEPENDENT_POINTS) / self.weight(a, b)
            for a, b in ((start, at), (at, stop))
        )
        score = size / math.sqrt(variance)
        if stop < len(self.values):
            return score / (_LATEST_SCORE if start == 0 else _PAST_SCORE)
        is_fresh = stop - at <= 2 and size >= smallest
        return score / (_LAST_SCORE if is_fresh else _LATEST_SCORE)

    def pruned(self, edges: list[int], smallest: float) -> list[int]:
        """Join levels, the most alike first, until every edge holds, and return the edges left."""
        strengths = [self._strength(edges, edge, smallest) for edge in range(1, len(edges) - 1)]
        join_weakest(strengths, edges.pop, lambda edge: self._strength(edges, edge, smallest))
        return edges

    def locate_edges(self, edges: list[int]) -> dict[int, Location]:
        """Move each edge to its likeliest position, and return their ranges by that position."""
        bounds = {}
        for edge in range(1, len(edges) - 1):
            start, stop = edges[edge - 1], edges[edge + 1]
            gains = self._gains(start, stop)
            best = int(gains.argmax())
            # Halved once more than a normal likelihood, for the errors' heavy tails.
            weights = np.exp((gains - gains[best]) / 4)
            edges[edge] = start + 1 + best
            bounds[edges[edge]] = Location(*bounds_around(weights, best, start + 1))
        return bounds
