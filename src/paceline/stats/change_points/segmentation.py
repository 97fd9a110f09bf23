"""A series cut into levels, with the noise that is left within them."""

import itertools

import numpy as np

from paceline.stats.change_points.candidates import Floats
from paceline.stats.estimate import MAD_TO_DEVIATION

_MEAN_TO_DEVIATION = 1.25  # for the mean absolute residual of normal noise
_QUARTILES_APART = 1.35  # deviations, in normal noise
_CLIP = 2.0  # deviations beyond which a point says no more about the autocorrelation
_SMOOTH = 0.85  # the share of moves that follow the last in a curve without noise, which is a drift
_MOST_CORRELATION = 0.92  # an autocorrelation nearer to 1 would leave no evidence for any step


def sorted_median(ordered: Floats) -> float:
    """Return the median of values that are already sorted."""
    count = len(ordered)
    low, high = ordered.item((count - 1) // 2), ordered.item(count // 2)
    return low if low == high else low / 2 + high / 2


def quartile_deviation(ordered: Floats) -> float:
    """Estimate the standard deviation of sorted values from their quartiles."""
    quarter = len(ordered) // 4
    return (ordered.item(-1 - quarter) - ordered.item(quarter)) / _QUARTILES_APART


def deviation(residuals: Floats) -> float:
    """Estimate the standard deviation of residuals, ignoring outliers.

    It is zero only if nearly every residual is.
    """
    sizes = np.abs(residuals)
    sizes.sort()
    # Most residuals of coarsely rounded values are zero.
    kept = len(sizes) - len(sizes) // 10
    return MAD_TO_DEVIATION * sorted_median(sizes) or _MEAN_TO_DEVIATION * float(
        sizes[:kept].mean()
    )


class Segmentation:
    """A series cut into levels. Level `i` has the points from `edges[i]` up to `edges[i + 1]`.

    `ordered` has each level's sorted values, `centres` their medians, and `residuals` each point's
    distance from its level's median.
    """

    def __init__(self, values: Floats, edges: list[int], wander: float) -> None:
        self.values = values
        self.wander = wander  # how far a machine's speed moves by itself
        self.residuals = np.empty_like(values)
        self.edges = [0, len(values)]
        self.ordered: list[Floats] = []
        self.centres: list[float] = []
        self._known: dict[tuple[int, int], tuple[Floats, float]] = {}
        self._leads: dict[tuple[int, ...], tuple[float, float]] = {}
        self.cut(edges)

    def cut(self, edges: list[int]) -> None:
        """Cut the series at these edges instead. Levels that stay the same are not fitted again."""
        known, self._known = self._known, {}
        for span in itertools.pairwise(edges):
            self._known[span] = known.get(span) or self._fit(*span)
        self.edges = edges
        self.ordered = [ordered for ordered, _ in self._known.values()]
        self.centres = [centre for _, centre in self._known.values()]

    def join(self, edge: int) -> None:
        """Make one level of the two that meet at `edges[edge]`."""
        start, at, stop = self.edges[edge - 1 : edge + 2]
        ordered, centre = fitted = self._fit(start, stop)
        self._known.pop((start, at))
        self._known.pop((at, stop))
        self._known[start, stop] = fitted
        del self.edges[edge]
        self.ordered[edge - 1 : edge + 1] = [ordered]
        self.centres[edge - 1 : edge + 1] = [centre]

    def separation(self, edge: int) -> tuple[float, float]:
        """Return how far apart the two levels at an edge are, and its variance if they are alike.

        It is the Mann-Whitney statistic, from 0 for levels that are alike to 1 for no overlap.
        """
        key = tuple(self.edges[edge - 1 : edge + 2])
        if key not in self._leads:
            few, many = sorted(self.ordered[edge - 1 : edge + 1], key=len)
            pairs, separation = len(few) * len(many), 1.0
            if few.item(0) <= many.item(-1) and few.item(-1) >= many.item(0):
                below = np.add.reduce(many.searchsorted(few) + many.searchsorted(few, "right"))
                separation = abs(int(below) / pairs - 1)
            self._leads[key] = separation, (len(few) + len(many) + 1) / (3 * pairs)
        return self._leads[key]

    def _fit(self, start: int, stop: int) -> tuple[Floats, float]:
        """Update the residuals of one level, and return its sorted values and its median."""
        values = self.values[start:stop]
        ordered = values.copy()
        ordered.sort()
        centre = sorted_median(ordered)
        np.subtract(values, centre, out=self.residuals[start:stop])
        return ordered, centre

    def inflation(self, noise: float) -> float:
        """Return how many points are worth one independent point, given their autocorrelation."""
        if not noise:
            return 1.0
        count, edges = len(self.values), np.array(self.edges)
        starts, lengths = edges[:-1], edges[1:] - edges[:-1]
        scores = np.tanh(self.residuals / (_CLIP * noise))
        # Take a line out of each level, or a quarter of the drifts would pass for autocorrelation.
        times = np.arange(count) - (starts + (lengths - 1) / 2).repeat(lengths)
        slopes = np.add.reduceat(scores * times, starts) * 12 / (lengths**3.0 - lengths)
        means = np.add.reduceat(scores, starts) / lengths
        scores -= means.repeat(lengths) + slopes.repeat(lengths) * times
        total = float(scores.dot(scores))
        if total < 1e-9:
            return 1.0
        correlation = float(scores[1:].dot(scores[:-1])) / total
        # Fitting levels hides part of the autocorrelation. Correcting for that halves the false
        # alarms in short series of autocorrelated noise.
        correlation += len(starts) * (2 + 8 * max(correlation, 0)) / count - 0.5 / count**0.5
        if correlation > 0.25 and self._is_smooth():
            return 1.0
        correlation = min(max(correlation, 0.0), _MOST_CORRELATION)
        return (1 + correlation) / (1 - correlation)

    def _is_smooth(self) -> bool:
        """Return whether nearly every move goes the same way as the last, as on an exact curve."""
        moves = self.values[1:] - self.values[:-1]
        return bool(np.count_nonzero(moves[1:] * moves[:-1] > 0) > _SMOOTH * (len(moves) - 1))
