"""Tells a slow drift from the staircase of steps that levels make of it."""

import itertools
import math

from paceline.stats.change_points.candidates import Floats
from paceline.stats.change_points.fits import Fits, Shift

_SHORTEST_DRIFT = 8  # points
# Costs are in squared deviations.
_STEP_COST = 9.0  # about what cutting pure noise at its best place gains
_DRIFT_COST = 24.0  # against one step, so that a step is a step where either would do
_BEND_COST = 12.0  # what two lines must gain over a ramp to show a jump
_BEND_POINTS = 3
_JUMP_SCORE = 4.5
_CURVE = 0.1  # share of their rise by which two lines through a curve may miss each other
_SLOPE_SCORE = 3.5
_LEAN_SCORE = 2.0
_CRISP = 6.0  # deviations from one point to the next
_LEAN_SHARE = 0.3
_LEAN_REACHES = (1, 3, 8, 20, 50, 125)


def with_drifts(
    values: Floats, edges: list[int], centres: list[float], noises: list[float]
) -> list[Shift]:
    """The steps between these levels, with drifts in place of those that a slope explains.

    `values` are rid of outliers. Each level's noise allows for the memory in it.
    """
    stairs = _Staircase(Fits(values), edges, centres, noises)
    shifts: list[Shift] = []
    for way, group in itertools.groupby(range(1, len(edges) - 1), stairs.gradual_way):
        run = list(group)
        drift = stairs.drift(run[0], run[-1]) if way else None
        shifts += [drift] if drift else [Shift(edges[e], centres[e - 1], centres[e]) for e in run]
    if all(shift.end is None for shift in shifts):
        return shifts
    shifts = [stairs.beside_drifts(shifts, at) for at in range(len(shifts))]
    return _joined(stairs.without_bends(shifts))


class _Staircase:
    def __init__(
        self, fits: Fits, edges: list[int], centres: list[float], noises: list[float]
    ) -> None:
        self.fits, self.edges, self.centres, self.noises = fits, edges, centres, noises
        self.lines = [fits.line(*span) for span in itertools.pairwise(edges)]
        self._ramps: dict[tuple[int, int], tuple[float, Shift]] = {}

    def gradual_way(self, edge: int) -> int:
        """Up or down, or 0 where the series jumps, so that the edge is no part of a drift."""
        way = 1 if self.centres[edge] > self.centres[edge - 1] else -1
        old, new = self.lines[edge - 1 : edge + 1]
        noise = self._noise(edge, edge)
        before, after = self._ends(edge)
        needed = _JUMP_SCORE * noise * math.sqrt(old.doubt + new.doubt)
        needed += _CURVE * max((old.slope * old.points + new.slope * new.points) * way, 0)
        if not new.leverage:  # too short for a slope of its own, but the old one may go on
            needed += max(old.slope * way, 0) * new.points
        if (after - before) * way <= needed:
            return way
        if not self._leans(edge):
            return 0
        # Two lines also miss each other where a drift begins or ends within one of them.
        lines = self.fits.stairs(self.edges[edge - 1 : edge + 2])
        lines += old.slope**2 * old.leverage + new.slope**2 * new.leverage
        gain, ramp = self._ramp(edge, edge)
        slow = (ramp.end or 0) - ramp.at >= max(
            min(_SHORTEST_DRIFT, old.points - 1, new.points - 1), 1
        )
        return way if slow and gain > lines - _BEND_COST * noise**2 else 0

    def drift(self, first: int, last: int) -> Shift | None:
        """The drift that the edges from `first` to `last` are, if they are one."""
        noise, old, new = self._noise(first, last), self.centres[first - 1], self.centres[last]
        if first == last and (abs(new - old) < noise or not self._leans(first)):
            return None
        gain, ramp = self._ramp(first, last)
        if (ramp.end or 0) - ramp.at < _SHORTEST_DRIFT:
            return None
        cost = (_DRIFT_COST if first == last else _STEP_COST * (first + 1.5 - last)) * noise**2
        if gain - cost <= self.fits.stairs(self.edges[first - 1 : last + 2]):
            # A curve fits no ramp, but its levels still slope.
            lines = self.lines[first - 1 : last + 1]
            rise = sum(line.slope * math.sqrt(line.leverage) for line in lines)
            needed = _SLOPE_SCORE * noise * math.sqrt(len(lines))
            if first == last or rise * math.copysign(1, new - old) <= needed:
                return None
        lower, upper = (min, max) if new > old else (max, min)
        at, end = min(ramp.at, self.edges[first]), max(ramp.end or 0, self.edges[last])
        return Shift(at, lower(ramp.before, old), upper(ramp.after, new), end)

    def beside_drifts(self, shifts: list[Shift], at: int) -> Shift:
        """A step that touches a drift is measured from that drift's end, not from its middle."""
        step = shifts[at]
        if step.end is not None:
            return step
        before, after = step.before, step.after
        if at and shifts[at - 1].end is not None:
            before = shifts[at - 1].after
        if at + 1 < len(shifts) and shifts[at + 1].end is not None:
            after = shifts[at + 1].before
        same_way = (after - before) * (step.after - step.before) > 0
        return Shift(step.at, before, after) if same_way else step

    def without_bends(self, shifts: list[Shift]) -> list[Shift]:
        """A step at a drift's end that is no more than a few points' worth of it belongs to it."""
        kept = shifts[:1]
        for shift in shifts[1:]:
            old = kept[-1]
            step, drift = (old, shift) if old.end is None else (shift, old)
            if step.end is None and drift.end is not None and self._is_bend(step, drift):
                kept[-1] = Shift(old.at, old.before, shift.after, max(drift.end, step.at))
            else:
                kept.append(shift)
        return kept

    def _is_bend(self, step: Shift, drift: Shift) -> bool:
        end, edge = drift.end or 0, self.edges.index(step.at)
        slope = (drift.after - drift.before) / (end - drift.at + 1)
        size = (step.after - step.before) * math.copysign(1, slope)
        touches = drift.at - _SHORTEST_DRIFT <= step.at <= end + _SHORTEST_DRIFT
        return touches and 0 < size < _BEND_POINTS * abs(slope) + 2 * self._noise(edge, edge)

    def _ramp(self, first: int, last: int) -> tuple[float, Shift]:
        if (first, last) not in self._ramps:
            self._ramps[first, last] = self.fits.ramp(self.edges[first - 1 : last + 2])
        return self._ramps[first, last]

    def _ends(self, edge: int) -> tuple[float, float]:
        """Where the lines through the two levels are, at the edge."""
        old, new = self.lines[edge - 1 : edge + 1]
        return old.mean + old.slope * old.points / 2, new.mean - new.slope * new.points / 2

    def _noise(self, first: int, last: int) -> float:
        """Of the levels around these edges."""
        squares = 0.0
        for level in range(first - 1, last + 1):
            squares += self.lines[level].points * self.noises[level] ** 2
        pooled = math.sqrt(squares / (self.edges[last + 1] - self.edges[first - 1]))
        # The running sums' rounding must not pass for a slope in an exact series.
        return max(pooled, 1e-4 * abs(self.centres[last] - self.centres[first - 1]))

    def _leans(self, edge: int) -> bool:
        """Whether the points beside an edge lean towards each other: spares most steps a fit."""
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
            if reach == 1 and abs(near) > max(_CRISP * noise, (1 - _LEAN_SHARE) * abs(whole)):
                break
        return False


def _joined(shifts: list[Shift]) -> list[Shift]:
    """Make one drift of its parts. The steps on top of it do not count towards its size."""
    kept: list[Shift] = []
    latest = None
    for shift in shifts:
        if shift.end is None:
            kept.append(shift)
        elif latest is not None and _continues(kept[latest], shift):
            old = kept[latest]
            rise = shift.after - shift.before
            kept[latest] = Shift(old.at, old.before, old.after + rise, shift.end)
        else:
            latest = len(kept)
            kept.append(shift)
    return sorted(kept, key=lambda shift: shift.at)


def _continues(old: Shift, new: Shift) -> bool:
    """Whether two drifts go one way, with a pause that is short beside them."""
    old_end, new_end = old.end or 0, new.end or 0
    same_way = (old.after > old.before) == (new.after > new.before)
    return same_way and new.at - old_end <= (old_end - old.at + new_end - new.at) / 2
