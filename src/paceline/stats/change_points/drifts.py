"""Tells a slow drift from the staircase of steps that cutting it into levels makes of it."""

import itertools
import math
from typing import NamedTuple

import numpy as np

from paceline.stats.change_points.candidates import Floats

_SHORTEST_DRIFT = 8  # points; a shorter ramp is reported as steps
# Costs are in squared deviations.
_STEP_COST = 9.0  # about what cutting pure noise at its best place gains
_DRIFT_COST = 24.0  # against one step, so that a step is preferred where either would fit
# What two lines must gain over a ramp to show a jump. Without that test, a fifth of the drifts
# would not be found as one drift.
_BEND_COST = 12.0
# A step of up to so many points' worth of a drift's slope is part of it. That takes away over half
# of the false steps that are left at the ends of drifts.
_BEND_POINTS = 3
_JUMP_SCORE = 4.5  # standard errors by which two levels' lines must miss each other at a jump
# The share of their rise by which two lines through a curve may miss each other. A curve without
# noise needs it to be one drift.
_CURVE = 0.1
_SLOPE_SCORE = 3.5  # the z-score of the levels' own slopes that shows a curved drift
# Near an edge, the difference between the levels must shrink by this z-score and this share to
# suggest a slope. It is tried with each of these numbers of points.
_LEAN_SCORE = 2.0
_LEAN_SHARE = 0.3
_LEAN_REACHES = (1, 3, 8, 20, 50, 125)
# The distances from its outer edges at which a ramp's ends are tried, more coarsely further out.
_OUTWARDS = np.array([-30, -12, -5, -2, -1, 0, 1, 2, 3, 4, 5, 6, *np.geomspace(8, 1500, 20)], int)


class LevelChange(NamedTuple):
    """A step, or with `end` a drift. Positions count only the points that are present."""

    at: int
    before: float
    after: float
    end: int | None = None


def find_drifts(
    values: Floats, edges: list[int], centres: list[float], noises: list[float]
) -> list[LevelChange]:
    """Return the steps between these levels, with a drift in place of those that a slope explains.

    `values` must be free of outliers, and each level's noise must allow for its autocorrelation.
    """
    staircase = _Staircase(_Fits(values), edges, centres, noises)
    changes: list[LevelChange] = []
    for direction, group in itertools.groupby(
        range(1, len(edges) - 1), staircase.gradual_direction
    ):
        run = list(group)
        drift = staircase.drift(run[0], run[-1]) if direction else None
        changes += (
            [drift] if drift else [LevelChange(edges[e], centres[e - 1], centres[e]) for e in run]
        )
    if all(change.end is None for change in changes):
        return changes
    changes = [staircase.measured_from_drifts(changes, at) for at in range(len(changes))]
    return _join_drifts(staircase.absorb_bends(changes))


class _Staircase:
    """A series cut into levels, with a straight line fitted through each."""

    def __init__(
        self, fits: "_Fits", edges: list[int], centres: list[float], noises: list[float]
    ) -> None:
        self.fits, self.edges, self.centres, self.noises = fits, edges, centres, noises
        self.lines = [fits.line(*span) for span in itertools.pairwise(edges)]
        self._ramps: dict[tuple[int, int], tuple[float, LevelChange]] = {}

    def gradual_direction(self, edge: int) -> int:
        """Return 1 or -1 if the series rises or falls gradually at an edge, and 0 if it jumps."""
        direction = 1 if self.centres[edge] > self.centres[edge - 1] else -1
        old, new = self.lines[edge - 1 : edge + 1]
        noise = self._noise(edge, edge)
        before, after = self._line_ends(edge)
        needed = _JUMP_SCORE * noise * math.sqrt(old.end_variance + new.end_variance)
        needed += _CURVE * max((old.slope * old.points + new.slope * new.points) * direction, 0)
        if (after - before) * direction <= needed:
            return direction
        if not self._leans(edge):
            return 0
        # Two lines also miss each other where a drift begins or ends within one of them.
        lines = self.fits.levels_gain(self.edges[edge - 1 : edge + 2])
        lines += old.slope**2 * old.leverage + new.slope**2 * new.leverage
        gain, ramp = self._ramp(edge, edge)
        slow = (ramp.end or 0) - ramp.at >= max(
            min(_SHORTEST_DRIFT, old.points - 1, new.points - 1), 1
        )
        return direction if slow and gain > lines - _BEND_COST * noise**2 else 0

    def drift(self, first: int, last: int) -> LevelChange | None:
        """Return the drift that explains the edges from `first` to `last`, or None for steps."""
        noise, old, new = self._noise(first, last), self.centres[first - 1], self.centres[last]
        if first == last and (abs(new - old) < noise or not self._leans(first)):
            return None
        gain, ramp = self._ramp(first, last)
        if (ramp.end or 0) - ramp.at < _SHORTEST_DRIFT:
            return None
        cost = (_DRIFT_COST if first == last else _STEP_COST * (first + 1.5 - last)) * noise**2
        if gain - cost <= self.fits.levels_gain(self.edges[first - 1 : last + 2]):
            # A curve fits no ramp, but its levels still slope.
            lines = self.lines[first - 1 : last + 1]
            rise = sum(line.slope * math.sqrt(line.leverage) for line in lines)
            needed = _SLOPE_SCORE * noise * math.sqrt(len(lines))
            if first == last or rise * math.copysign(1, new - old) <= needed:
                return None
        lower, upper = (min, max) if new > old else (max, min)
        at, end = min(ramp.at, self.edges[first]), max(ramp.end or 0, self.edges[last])
        return LevelChange(at, lower(ramp.before, old), upper(ramp.after, new), end)

    def measured_from_drifts(self, changes: list[LevelChange], at: int) -> LevelChange:
        """Return one change, measured from the near end of any drift beside it, not its middle."""
        step = changes[at]
        if step.end is not None:
            return step
        before, after = step.before, step.after
        if at and changes[at - 1].end is not None:
            before = changes[at - 1].after
        if at + 1 < len(changes) and changes[at + 1].end is not None:
            after = changes[at + 1].before
        same_direction = (after - before) * (step.after - step.before) > 0
        return LevelChange(step.at, before, after) if same_direction else step

    def absorb_bends(self, changes: list[LevelChange]) -> list[LevelChange]:
        """Merge into each drift a step at its end that is only a few points' worth of its slope."""
        kept = changes[:1]
        for change in changes[1:]:
            old = kept[-1]
            step, drift = (old, change) if old.end is None else (change, old)
            if step.end is None and drift.end is not None and self._is_bend(step, drift):
                kept[-1] = LevelChange(old.at, old.before, change.after, max(drift.end, step.at))
            else:
                kept.append(change)
        return kept

    def _is_bend(self, step: LevelChange, drift: LevelChange) -> bool:
        """Return whether a step touches a drift, goes its way, and is small enough to be in it."""
        end, edge = drift.end or 0, self.edges.index(step.at)
        slope = (drift.after - drift.before) / (end - drift.at + 1)
        size = (step.after - step.before) * math.copysign(1, slope)
        touches = drift.at - _SHORTEST_DRIFT <= step.at <= end + _SHORTEST_DRIFT
        return touches and 0 < size < _BEND_POINTS * abs(slope) + 2 * self._noise(edge, edge)

    def _ramp(self, first: int, last: int) -> tuple[float, LevelChange]:
        """Return the gain and the shape of the best ramp across the edges `first` to `last`."""
        if (first, last) not in self._ramps:
            self._ramps[first, last] = self.fits.ramp(self.edges[first - 1 : last + 2])
        return self._ramps[first, last]

    def _line_ends(self, edge: int) -> tuple[float, float]:
        """Return the values that the lines through the two levels at an edge have at that edge."""
        old, new = self.lines[edge - 1 : edge + 1]
        return old.mean + old.slope * old.points / 2, new.mean - new.slope * new.points / 2

    def _noise(self, first: int, last: int) -> float:
        """Return the pooled noise of the levels around the edges from `first` to `last`."""
        squares = 0.0
        for level in range(first - 1, last + 1):
            squares += self.lines[level].points * self.noises[level] ** 2
        pooled = math.sqrt(squares / (self.edges[last + 1] - self.edges[first - 1]))
        # The running sums' rounding must not pass for a slope in an exact series.
        return max(pooled, 1e-4 * abs(self.centres[last] - self.centres[first - 1]))

    def _leans(self, edge: int) -> bool:
        """Return whether the points near an edge differ less than its two whole levels do.

        A slope makes them do so. This cheap test spares most steps the fitting of a ramp.
        """
        old, new = self.lines[edge - 1 : edge + 1]
        at, whole, noise = self.edges[edge], new.mean - old.mean, self._noise(edge, edge)
        for reach in _LEAN_REACHES:
            left, right = min(reach, old.points), min(reach, new.points)
            near = self.fits.mean(at, at + right) - self.fits.mean(at - left, at)
            spread = 1 / left + 1 / right - 1 / old.points - 1 / new.points
            if spread < 1e-9:
                break
            needed = max(_LEAN_SCORE * noise * math.sqrt(spread), _LEAN_SHARE * abs(whole))
            if (whole - near) * math.copysign(1, whole) > needed:
                return True
        return False


def _join_drifts(changes: list[LevelChange]) -> list[LevelChange]:
    """Join the parts of one drift. A step on top of it does not count towards its size."""
    kept: list[LevelChange] = []
    latest = None
    for change in changes:
        if change.end is None:
            kept.append(change)
        elif latest is not None and _continues(kept[latest], change):
            old = kept[latest]
            rise = change.after - change.before
            kept[latest] = LevelChange(old.at, old.before, old.after + rise, change.end)
        else:
            latest = len(kept)
            kept.append(change)
    return sorted(kept, key=lambda change: change.at)


def _continues(old: LevelChange, new: LevelChange) -> bool:
    """Return whether two drifts go the same way, with a pause that is short beside them."""
    old_end, new_end = old.end or 0, new.end or 0
    same_direction = (old.after > old.before) == (new.after > new.before)
    return same_direction and new.at - old_end <= (old_end - old.at + new_end - new.at) / 2


class _Line(NamedTuple):
    """A least-squares line through the points of one level."""

    mean: float
    slope: float
    points: int
    leverage: float  # the sum of the squared distances in time from the middle

    @property
    def end_variance(self) -> float:
        """The variance of the line's value at either end, as a share of one point's variance."""
        return (4 if self.leverage else 1) / self.points


class _Fits:
    """Fits levels, lines and ramps to any stretch of a series, in constant time, from running sums.

    The gain of a fit is the sum of squares that it explains.
    """

    def __init__(self, values: Floats) -> None:
        self.sums, self.moments = np.zeros(len(values) + 1), np.zeros(len(values) + 1)
        values.cumsum(out=self.sums[1:])
        (values * np.arange(len(values))).cumsum(out=self.moments[1:])

    def mean(self, start: int, stop: int) -> float:
        return (self.sums.item(stop) - self.sums.item(start)) / (stop - start)

    def line(self, start: int, stop: int) -> _Line:
        """Fit a line to a stretch. One that is too short gets no slope."""
        count, mean = stop - start, self.mean(start, stop)
        leverage = (count**3 - count) / 12
        moment = self.moments.item(stop) - self.moments.item(start)
        moment -= mean * count * (start + stop - 1) / 2
        if count <= 2:
            return _Line(mean, 0.0, count, 0.0)
        return _Line(mean, moment / leverage, count, leverage)

    def levels_gain(self, edges: list[int]) -> float:
        """Return the gain of fitting a flat level between each two neighbouring edges."""
        whole = self.mean(edges[0], edges[-1])
        return sum((b - a) * (self.mean(a, b) - whole) ** 2 for a, b in itertools.pairwise(edges))

    def ramp(self, edges: list[int]) -> tuple[float, LevelChange]:
        """Fit a shape that is flat, then sloping, then flat, and return its gain and its drift."""
        start, stop = edges[0], edges[-1]
        count, mean = stop - start, self.mean(start, stop)
        # The shape is 0 up to `first` and 1 from `last` on.
        first = np.minimum(np.maximum(edges[1] - 1 - _OUTWARDS, start), stop - 1)[:, None]
        last = np.maximum(np.minimum(edges[-2] + _OUTWARDS, stop - 1), start)
        length = np.maximum(last - first, 1.0)
        at_last = self.sums[last]
        rising = self.moments[last] - self.moments[first] - first * (at_last - self.sums[first])
        total = length / 2 + (stop - 0.5 - last)
        squares = np.maximum(total * (1 - total / count) - (length - 1 / length) / 6, 1e-9)
        product = rising / length + (self.sums[stop] - at_last) - total * mean
        gains = product * product / squares * (last > first)
        best = row, column = divmod(int(gains.argmax()), len(last))
        size = product.item(best) / squares.item(best)
        before = mean - size * total.item(best) / count
        return gains.item(best), LevelChange(
            first.item(row) + 1, before, before + size, last.item(column)
        )
