"""Least-squares fits of levels, lines and ramps to any stretch of a series."""

import itertools
from typing import NamedTuple

import numpy as np

from paceline.stats.change_points.candidates import Floats

# How far beyond its outer edges a ramp may reach: the further, the less the exact point matters.
_OUTWARDS = np.array([-30, -12, -5, -2, -1, 0, 1, 2, 3, 4, 5, 6, *np.geomspace(8, 1500, 20)], int)
_TOO_FRESH = 4  # points at the end of a series, whose slope says nothing yet


class Shift(NamedTuple):
    """A step, or with `end` a drift, among the points that are present."""

    at: int
    before: float
    after: float
    end: int | None = None


class Line(NamedTuple):
    mean: float
    slope: float
    points: int
    leverage: float  # the sum of the squared distances in time from the middle

    @property
    def doubt(self) -> float:
        """The variance of either end, as a share of one point's."""
        return (4 if self.leverage else 1) / self.points


class Fits:
    """Running sums, from which a fit takes constant time. A gain is the squares it explains."""

    def __init__(self, values: Floats) -> None:
        self.plain, self.timed = np.zeros(len(values) + 1), np.zeros(len(values) + 1)
        values.cumsum(out=self.plain[1:])
        (values * np.arange(len(values))).cumsum(out=self.timed[1:])

    def mean(self, start: int, stop: int) -> float:
        return (self.plain.item(stop) - self.plain.item(start)) / (stop - start)

    def line(self, start: int, stop: int) -> Line:
        count, mean = stop - start, self.mean(start, stop)
        leverage = (count**3 - count) / 12
        moment = self.timed.item(stop) - self.timed.item(start)
        moment -= mean * count * (start + stop - 1) / 2
        if count <= (_TOO_FRESH if stop == len(self.plain) - 1 else 2):
            return Line(mean, 0.0, count, 0.0)
        return Line(mean, moment / leverage, count, leverage)

    def stairs(self, edges: list[int]) -> float:
        """The gain of a level between each two edges."""
        whole = self.mean(edges[0], edges[-1])
        return sum((b - a) * (self.mean(a, b) - whole) ** 2 for a, b in itertools.pairwise(edges))

    def ramp(self, edges: list[int]) -> tuple[float, Shift]:
        """The best fit that is flat, then straight, then flat, in place of these levels."""
        start, stop = edges[0], edges[-1]
        count, mean = stop - start, self.mean(start, stop)
        # The shape is 0 up to `first` and 1 from `last` on.
        first = np.minimum(np.maximum(edges[1] - 1 - _OUTWARDS, start), stop - 1)[:, None]
        last = np.maximum(np.minimum(edges[-2] + _OUTWARDS, stop - 1), start)
        length = np.maximum(last - first, 1.0)
        plain = self.plain[last]
        rising = self.timed[last] - self.timed[first] - first * (plain - self.plain[first])
        total = length / 2 + (stop - 0.5 - last)
        squares = np.maximum(total * (1 - total / count) - (length - 1 / length) / 6, 1e-9)
        product = rising / length + (self.plain[stop] - plain) - total * mean
        gains = product * product / squares * (last > first)
        best = row, column = divmod(int(gains.argmax()), len(last))
        size = product.item(best) / squares.item(best)
        before = mean - size * total.item(best) / count
        return gains.item(best), Shift(
            first.item(row) + 1, before, before + size, last.item(column)
        )
