"""Steps in the logarithms of paired ratios, where each point comes with its own error."""

import itertools
import math

import numpy as np

from paceline.stats.change_points.candidates import Floats
from paceline.stats.change_points.drifts import with_drifts
from paceline.stats.change_points.fits import Shift
from paceline.stats.change_points.places import LEFT_OUT, Place
from paceline.stats.paired.decision import JUST_UNDER

_LAST_SCORE = 2.7  # for the last point, which a fresh experiment will confirm
_LATEST_SCORE = 4.0  # for the last level, which could have begun anywhere
_SCORE = 5.0  # for a level that is over
_CANDIDATE_SCORE = 3.0
_ODD_SCORE = 2.5
_LEAST_ERROR, _MOST_ERROR = 1e-6, 10.0
_FEWEST_MOVES = 4
_REMEMBERED = 30  # points of a level that count: nights are not independent for ever


def paired_shifts(values: Floats, errors: Floats, smallest: float) -> list[tuple[Shift, Place]]:
    """The shifts of at least `smallest`, and where else each step may be."""
    smallest *= JUST_UNDER
    errors = _believed(values, errors, smallest)
    values = _without_odd_points(values, errors)
    fit = _Fit(values, errors)
    edges = fit.pruned(fit.candidates(), smallest)
    if len(edges) == 2:
        return []
    bounds = fit.locate(edges)
    spans = list(itertools.pairwise(edges))
    centres = [fit.mean(*span) for span in spans]
    noises = [math.sqrt((stop - start) / fit.weight(start, stop)) for start, stop in spans]
    shifts = with_drifts(values, edges, centres, noises)
    return [
        (shift, bounds.get(shift.at) or Place(shift.at, shift.at))
        for shift in shifts
        if abs(shift.after - shift.before) >= smallest
    ]


def _median(values: Floats) -> float:
    return float(np.partition(values, (len(values) - 1) // 2)[(len(values) - 1) // 2])


def _believed(values: Floats, errors: Floats, smallest: float) -> Floats:
    """Errors from few pairs are often too small: none counts as less than the usual one."""
    errors = np.where(np.isfinite(errors), np.minimum(errors, _MOST_ERROR), -1.0)
    stated = errors[errors > 0]
    unknown = errors < 0
    usual = _median(stated) if len(stated) else smallest / 4 * bool(unknown.any())
    errors = np.maximum(np.where(unknown, 2 * usual, errors), max(usual, _LEAST_ERROR))
    if len(values) <= _FEWEST_MOVES:
        return errors
    # Nights differ by more than the pairs of one night can show.
    moves = (values[1:] - values[:-1]) / np.hypot(errors[1:], errors[:-1])
    excess = _median(np.abs(moves - _median(moves))) / 0.675
    # A few moves say little, and may be steps themselves.
    excess = min(excess - 1 / math.sqrt(len(moves)), len(moves) / 2)
    return errors * max(1.0, excess)


def _without_odd_points(values: Floats, errors: Floats) -> Floats:
    """A point well beyond both its neighbours takes the value of the nearer one."""
    values = values.copy()
    lows, highs = np.minimum(values[:-2], values[2:]), np.maximum(values[:-2], values[2:])
    beyond = np.maximum(values[1:-1] - highs, lows - values[1:-1])
    for at in (beyond > _ODD_SCORE * errors[1:-1]).nonzero()[0].tolist():
        values[at + 1] = sorted(values[at : at + 3].tolist())[1]
    return values


class _Fit:
    """Weighted means over any stretch."""

    def __init__(self, values: Floats, errors: Floats) -> None:
        self.values, self.errors = values, errors
        # An error so large says nothing, and would vanish from the sums.
        weights = np.minimum(errors, 1e4 * errors.min()) ** -2.0
        self.weights = np.concatenate(([0.0], weights.cumsum()))
        self.sums = np.concatenate(([0.0], (weights * values).cumsum()))

    def weight(self, start: int, stop: int) -> float:
        return float(self.weights.item(stop) - self.weights.item(start))

    def mean(self, start: int, stop: int) -> float:
        return float(self.sums.item(stop) - self.sums.item(start)) / self.weight(start, stop)

    def _gains(self, start: int, stop: int) -> Floats:
        """The squared score of a cut at each place from `start + 1` on."""
        left = self.weights[start + 1 : stop] - self.weights[start]
        total = self.weight(start, stop)
        sums = self.sums[start + 1 : stop] - self.sums[start] - left * self.mean(start, stop)
        gains: Floats = sums * sums * total / (left * (total - left))
        return gains

    def candidates(self) -> list[int]:
        count = len(self.values)
        moves = np.abs(np.diff(self.values)) / np.hypot(self.errors[1:], self.errors[:-1])
        edges = sorted(
            {0, count - 1, count, *((moves > _CANDIDATE_SCORE).nonzero()[0] + 1).tolist()}
        )
        waiting = list(itertools.pairwise(edges))
        while waiting:
            start, stop = waiting.pop()
            if stop - start > 1:
                gains = self._gains(start, stop)
                best = int(gains.argmax())
                if gains[best] > _CANDIDATE_SCORE**2:
                    edges.append(start + 1 + best)
                    waiting += [(start, edges[-1]), (edges[-1], stop)]
        return sorted(edges)

    def _strength(self, start: int, at: int, stop: int, smallest: float) -> float:
        size = abs(self.mean(at, stop) - self.mean(start, at))
        variance = sum(
            max(1, (b - a) / _REMEMBERED) / self.weight(a, b) for a, b in ((start, at), (at, stop))
        )
        score = size / math.sqrt(variance)
        if stop < len(self.values):
            return score / (_LATEST_SCORE if start == 0 else _SCORE)
        is_fresh = stop - at <= 2 and size >= smallest
        return score / (_LAST_SCORE if is_fresh else _LATEST_SCORE)

    def pruned(self, edges: list[int], smallest: float) -> list[int]:
        """Join levels, the most alike first, until every edge holds."""

        def strength(at: int) -> float:
            return self._strength(edges[at], edges[at + 1], edges[at + 2], smallest)

        strengths = [strength(at) for at in range(len(edges) - 2)]
        while strengths and (weakest := min(strengths)) < 1:
            at = strengths.index(weakest)
            del edges[at + 1], strengths[at]
            for beside in range(max(at - 1, 0), min(at + 1, len(strengths))):
                strengths[beside] = strength(beside)
        return edges

    def locate(self, edges: list[int]) -> dict[int, Place]:
        """Move each edge to its likeliest place. Gives the earliest and latest place of each."""
        bounds = {}
        for edge in range(1, len(edges) - 1):
            start, stop = edges[edge - 1], edges[edge + 1]
            gains = self._gains(start, stop)
            best = int(gains.argmax())
            # Halved once more than a normal likelihood, for the errors' heavy tails.
            mass = np.exp((gains - gains[best]) / 4).cumsum()
            low, high = mass.searchsorted((LEFT_OUT * mass[-1], (1 - LEFT_OUT) * mass[-1]))
            edges[edge] = start + 1 + best
            bounds[edges[edge]] = Place(
                start + 1 + min(int(low), best), start + 1 + max(int(high), best)
            )
        return bounds
