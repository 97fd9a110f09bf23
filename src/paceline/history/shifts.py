"""The steps of each series that matter: beyond its threshold, with their direction and cause."""

import functools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np
from msgspec import Struct, structs

from paceline.history.environments import lasting_differences
from paceline.history.grid import Grid
from paceline.model.alerts import Kind
from paceline.model.metrics import THROUGHPUTS, TIME, floor_for, threshold_for
from paceline.model.spelling import composed
from paceline.model.steps import Step
from paceline.stats.change_points.detector import find_paired_steps, find_steps
from paceline.stats.paired.decision import JUST_UNDER
from paceline.store.catalog import Label
from paceline.store.columns import Rows

Thresholds = Callable[[Label], Mapping[str, float]]  # by metric, with "*" for any

_RATES = {(metric.name, metric.unit) for metric in THROUGHPUTS.values()}
_NEAR = 2  # points by which the noise may put a step beside the edit that caused it
_MOST_REASONS = 5
_ROUNDING = 1e-6
_CONSTANT = 3  # points on each side
_ABANDONED = 10  # commits since a failing case was last tried, beyond its usual pause


class Shift(Struct, frozen=True):
    """A change within a grid. Positions are its columns."""

    good: int
    bad: int
    earliest: int  # `good`, as early as the noise allows
    latest: int  # `bad`, as late
    kind: Kind
    worse: bool | None  # None for a metric with no direction
    ratio: float | None = None
    before: float | None = None
    after: float | None = None
    paired: bool = False
    reason: str = ""
    recovered: bool = False
    derived: bool = False  # a throughput that only repeats what its case's time says


def shifts_of(grid: Grid, texts: Sequence[str], thresholds: Thresholds) -> dict[int, list[Shift]]:
    """By row, oldest first."""
    finder = _Finder(grid, texts, thresholds)
    failing = grid.failed.sum(axis=1)
    paired = np.zeros(len(failing)) if grid.paired is None else (grid.paired > 0).sum(axis=1)
    found = {}
    for row, steps in enumerate(find_steps(grid.values)):
        shifts = finder.changes(row, steps, paired[row] > 1) if steps or paired[row] > 1 else []
        shifts += finder.failure(row) if failing[row] else ()
        if shifts:
            found[row] = shifts
    return found


class _Finder:
    def __init__(self, grid: Grid, texts: Sequence[str], thresholds: Thresholds) -> None:
        self._grid, self._texts, self._thresholds = grid, texts, thresholds
        self._times = {
            (label.case, label.version): row
            for row, label in enumerate(grid.labels)
            if label.metric == TIME.name
        }
        self._one_environment = all(each is grid.environments[0] for each in grid.environments)
        self._differences = functools.cache(self._environment_differences)

    def changes(self, row: int, steps: Sequence[Step], is_paired: bool) -> list[Shift]:
        grid, label = self._grid, self._grid.labels[row]
        time = self._times.get((label.case, label.version))
        own = not label.logged_by and time is not None and self._is_ours(time)
        derived = own and (label.metric, label.unit) in _RATES
        judged = grid.labels[time] if derived and time is not None else label
        thresholds = self._thresholds(judged)
        threshold = threshold_for(judged.metric, bool(label.logged_by), thresholds)
        wall = 0.0 if time is None else float(np.nanmax(grid.values[time], initial=0.0))
        floor = floor_for(label.metric, bool(label.logged_by), threshold, wall)
        # As at the gate, a logged constant has changed if it differs at all.
        exact = composed(label.metric) not in thresholds and (
            bool(label.logged_by) or label.unit == ""
        )

        def matters(shift: Shift) -> bool:
            constant = exact and _is_constant(grid.values[row], shift)
            return _is_beyond(shift, _ROUNDING if constant else threshold, floor)

        present = np.flatnonzero(~np.isnan(grid.values[row]))
        plain = [self._shift(row, step, present) for step in steps]
        found = [*filter(matters, _with_recovery(plain, threshold, floor))]
        if is_paired and grid.paired is not None and grid.errors is not None:
            ratios, errors = grid.paired[row].astype(float), grid.errors[row].astype(float)
            present = np.flatnonzero(ratios > 0)
            sized = present[grid.values[row, present] > floor]  # below it, ratios are to the floor
            scale = (
                float(np.median(grid.values[row, sized] / ratios[sized])) if len(sized) else floor
            )
            steps = find_paired_steps(ratios, errors, _ROUNDING if exact else threshold)
            paired = [self._shift(row, step, present, scale) for step in steps]
            paired = [*filter(matters, _with_recovery(paired, threshold, floor))]
            found = paired + [each for each in found if _adds_to(each, paired, present)]
        found.sort(key=lambda shift: shift.bad)
        return [structs.replace(shift, derived=True) for shift in found] if derived else found

    def failure(self, row: int) -> Iterator[Shift]:
        """Of a case that once worked, and fails now."""
        grid = self._grid
        working = ~np.isnan(grid.values[row])
        tried = np.flatnonzero(working | grid.failed[row])
        if working[tried[-1]] or not working.any():
            return
        if len(working) - tried[-1] > _ABANDONED + 2 * np.diff(tried).max():
            return
        good = int(np.flatnonzero(working)[-1])
        bad = int(tried[tried.searchsorted(good) + 1])
        reason = self._texts[grid.texts[row, tried[-1]]]
        before = float(grid.values[row, good])
        yield Shift(good, bad, good, bad, Kind.FAILURE, True, before=before, reason=reason)

    def _is_ours(self, row: int) -> bool:
        """Whether Paceline measured it, which leaves a definition."""
        present = np.flatnonzero(~np.isnan(self._grid.values[row]))
        return bool(len(present) and self._texts[self._grid.texts[row, present[-1]]])

    def _shift(self, row: int, step: Step, present: Rows, scale: float | None = None) -> Shift:
        """`present` are the columns with a point; `scale` turns paired ratios into values."""
        at, first, last = present.searchsorted([step.index, step.earliest, step.latest]).tolist()
        last = min(last, len(present) - 1)
        if step.kind == "drift":
            kind, reason = Kind.DRIFT, ""
            good = earliest = max(at - 1, 0)
            bad = last
        else:
            near = range(max(first, at - _NEAR, 1), min(last, at + _NEAR) + 1)
            kind, reason, place = self._cause(row, present, sorted(near, key=lambda n: abs(n - at)))
            good, bad, earliest = (place or at) - 1, place or at, max(first - 1, 0)
        better = self._grid.labels[row].better
        return Shift(
            good=int(present[good]),
            bad=int(present[bad]),
            earliest=int(present[earliest]),
            latest=int(present[last]),
            kind=kind,
            worse=None if better is None else (step.after > step.before) == (better == "lower"),
            ratio=step.ratio,
            before=step.before * (scale or 1.0),
            after=step.after * (scale or 1.0),
            paired=scale is not None,
            reason=reason,
        )

    def _cause(self, row: int, present: Rows, places: Sequence[int]) -> tuple[Kind, str, int]:
        """What else changed at one of these places among the points, and at which."""
        for place in places:
            old, new = self._grid.texts[row, present[place - 1 : place + 1]]
            if old != new and self._texts[old] and self._texts[new]:
                return Kind.DEFINITION, "the benchmark was edited", place
        for place in () if self._one_environment else places:
            sides = present[max(place - 3, 0) : place], present[place : place + 3]
            if found := self._differences(*(tuple(side.tolist()) for side in sides)):
                return Kind.ENVIRONMENT, found, place
        return Kind.STEP, "", 0

    def _environment_differences(self, before: tuple[int, ...], after: tuple[int, ...]) -> str:
        sides = ([self._grid.environments[column] for column in side] for side in (before, after))
        found = lasting_differences(*sides)
        more = len(found) - _MOST_REASONS
        return "; ".join(found[:_MOST_REASONS]) + f"; and {more} more" * (more > 0)


def _is_constant(values: np.ndarray, shift: Shift) -> bool:
    before, after = values[: shift.good + 1], values[shift.bad :]
    sides = before[~np.isnan(before)][-_CONSTANT:], after[~np.isnan(after)][:_CONSTANT]
    return all(np.ptp(side) <= _ROUNDING * abs(side[0]) for side in sides)


def _is_beyond(shift: Shift, threshold: float, floor: float) -> bool:
    before, after = shift.before or 0.0, shift.after or 0.0
    smaller = min(abs(before), abs(after))
    return abs(after - before) > floor and abs(after - before) >= threshold * smaller * JUST_UNDER


def _with_recovery(shifts: Sequence[Shift], threshold: float, floor: float) -> Iterator[Shift]:
    for place, shift in enumerate(shifts):
        recovered = bool(shift.worse) and _recovers(shift, shifts[place + 1 :], threshold, floor)
        yield structs.replace(shift, recovered=True) if recovered else shift


def _recovers(shift: Shift, later: Sequence[Shift], threshold: float, floor: float) -> bool:
    """Whether a later level is back, or would be but for a new machine or a new definition."""
    before, after = shift.before or 0.0, shift.after or 0.0
    size, undisturbed = after - before, after
    left = max(min(threshold * abs(before), abs(size) / 2), min(abs(size), abs(before)) / 10, floor)
    for each in later:
        if each.kind in (Kind.STEP, Kind.DRIFT):
            undisturbed *= each.ratio or 1.0
        for level in (each.after or 0.0, undisturbed):
            if not each.worse and (level - before) * math.copysign(1, size) < left:
                return True
    return False


def _adds_to(plain: Shift, paired: Sequence[Shift], present: Rows) -> bool:
    """Where there are ratios, values only add the noise of the machine and what ratios cancel."""
    if any(plain.earliest < each.bad and each.good < plain.latest for each in paired):
        return False
    covered = present[0] < plain.latest and plain.earliest < present[-1]
    return not covered or plain.kind in (Kind.ENVIRONMENT, Kind.DEFINITION)
