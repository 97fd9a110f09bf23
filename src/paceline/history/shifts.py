"""Finds the changes of each series that pass its threshold, with their direction and their cause.

It also says which of them were undone later. The dashboard and the alerts both start from these.
"""

import functools
import math
from collections.abc import Iterator, Sequence

import numpy as np
from msgspec import Struct, structs

from paceline.history.environments import STEADY_RUNS, lasting_differences, list_differences
from paceline.history.grid import Grid
from paceline.model.alerts import Kind
from paceline.model.steps import Step
from paceline.stats.change_points.detector import find_paired_steps, find_steps
from paceline.stats.paired.head_vs_base import ChangeRule
from paceline.stats.unpaired.threshold import Level, is_same_level, level_error, passes_threshold
from paceline.store.index_columns import Floats, Rows

_NEAR_CAUSE = 2  # points by which the noise may put a step beside the edit that caused it
_MOST_REASONS = 5
_ROUNDING = 1e-6  # the share by which single-precision arithmetic can change a constant
_CONSTANT_POINTS = 3  # equal points on each side of a step that show a series to be a constant


class Shift(Struct, frozen=True):
    """A step, a drift or a new failure in one series of a grid. Positions are its columns."""

    good: int
    bad: int
    earliest: int  # `good`, as early as the noise allows
    latest: int  # `bad`, as late as the noise allows
    kind: Kind
    worse: bool | None  # None for a metric with no direction
    ratio: float | None = None
    before: float | None = None
    after: float | None = None
    before_error: float = 0.0  # the standard error of `before`, in its unit
    after_error: float = 0.0
    paired: bool = False
    reason: str = ""
    recovered: bool = False

    @property
    def old_level(self) -> Level:
        return Level(self.before or 0.0, self.before_error)

    @property
    def new_level(self) -> Level:
        return Level(self.after or 0.0, self.after_error)

    @property
    def difference(self) -> float:
        return self.new_level.value - self.old_level.value


def find_shifts(grid: Grid, texts: Sequence[str]) -> dict[int, list[Shift]]:
    """Return the shifts of each row that has any, oldest first."""
    finder = _ShiftFinder(grid, texts)
    failures = grid.failed.sum(axis=1)
    ratios = np.zeros(len(grid.labels)) if grid.paired is None else (grid.paired > 0).sum(axis=1)
    found = {}
    for row, steps in enumerate(find_steps(grid.values)):
        shifts = finder.in_values(row, steps) if steps else []
        if ratios[row] > 1:
            shifts = finder.with_paired(row, shifts)
        shifts.sort(key=lambda shift: shift.bad)
        if failures[row] and (failure := finder.current_failure(row)):
            shifts.append(failure)
        if shifts:
            found[row] = shifts
    return found


def is_recovered(rule: ChangeRule, old: Level, step: float, now: Level) -> bool:
    """Return whether a series that moved by `step` from `old` is back there, or beyond it."""
    is_beyond = (now.value - old.value) * math.copysign(1, step) <= 0
    return is_beyond or is_same_level(rule, old, now, abs(step))


def net_change(rule: ChangeRule, shifts: Sequence[Shift]) -> tuple[float, float] | None:
    """Return the levels before and after these shifts of one series, or None if they cancel.

    Ratios are multiplied where all have one, so that whatever happened in between is left out.
    """
    if not shifts:
        return None
    old, new = shifts[0].old_level, shifts[-1].new_level
    if all(shift.ratio for shift in shifts):
        new = Level(math.prod((shift.ratio or 1.0 for shift in shifts), start=old.value), new.error)
    smallest = min(abs(shift.difference) for shift in shifts)
    return None if is_same_level(rule, old, new, smallest) else (old.value, new.value)


class _ShiftFinder:
    """Turns the steps that the detector finds in a grid's rows into shifts."""

    def __init__(self, grid: Grid, texts: Sequence[str]) -> None:
        self._grid, self._texts = grid, texts
        self._one_environment = all(each is grid.environments[0] for each in grid.environments)
        self._differences = functools.cache(self._environment_differences)

    def in_values(self, row: int, steps: Sequence[Step]) -> list[Shift]:
        """Return the shifts for those steps in a row's measured values that pass its threshold."""
        return self._passing_shifts(row, steps, self._grid.values[row])

    def with_paired(self, row: int, unpaired: Sequence[Shift]) -> list[Shift]:
        """Return the shifts in a row's paired ratios, and those of `unpaired` that they miss."""
        grid, rule = self._grid, self._grid.rules[row]
        if grid.paired is None or grid.errors is None:
            return list(unpaired)
        ratios, errors = grid.paired[row].astype(float), grid.errors[row].astype(float)
        present = np.flatnonzero(ratios > 0)
        # The ratio of a value below the floor is a ratio to the floor, and so gives no scale.
        usable = present[grid.values[row, present] > rule.floor]
        scales = grid.values[row, usable] / ratios[usable]
        scale = float(np.median(scales)) if len(usable) else rule.floor
        steps = find_paired_steps(ratios, errors, _ROUNDING if rule.exact else rule.threshold)
        paired = self._passing_shifts(row, steps, ratios, scale)
        return paired + [each for each in unpaired if _is_missed_by_ratios(each, paired, present)]

    def current_failure(self, row: int) -> Shift | None:
        """Return the shift at which a case began to fail, if it once worked and still fails."""
        grid = self._grid
        working = np.flatnonzero(~np.isnan(grid.values[row]))
        if not len(working) or not grid.is_failing(row):
            return None
        good, tried = int(working[-1]), grid.tried_columns(row)
        bad = int(tried[tried.searchsorted(good) + 1])
        reason = self._texts[grid.texts[row, tried[-1]]]
        before = float(grid.values[row, good])
        return Shift(good, bad, good, bad, Kind.FAILURE, True, before=before, reason=reason)

    def _passing_shifts(
        self, row: int, steps: Sequence[Step], series: Floats, scale: float | None = None
    ) -> list[Shift]:
        """Convert the steps of `series` to shifts, mark the recovered, and drop the small ones.

        `scale` is given for a series of paired ratios, and turns them into values.
        """
        rule, present = self._grid.rules[row], np.flatnonzero(~np.isnan(series))
        errors = _level_errors(series, steps)
        shifts = [
            self._to_shift(row, step, present, (errors[number], errors[number + 1]), scale)
            for number, step in enumerate(steps)
        ]
        # A step that is too small to report may still complete a recovery.
        marked = _mark_recovered(rule, shifts)
        return [each for each in marked if _is_large_enough(rule, each, self._grid.values[row])]

    def _to_shift(
        self, row: int, step: Step, present: Rows, errors: tuple[float, float], scale: float | None
    ) -> Shift:
        """Convert one step. `present` are the columns with a point; `errors` are of its levels."""
        at, first, last = present.searchsorted([step.index, step.earliest, step.latest]).tolist()
        last = min(last, len(present) - 1)
        if step.kind == "drift":
            kind, reason = Kind.DRIFT, ""
            good = earliest = max(at - 1, 0)
            bad = last
        else:
            near = range(max(first, at - _NEAR_CAUSE, 1), min(last, at + _NEAR_CAUSE) + 1)
            nearest_first = sorted(near, key=lambda place: abs(place - at))
            kind, reason, bad = self._find_cause(row, present, nearest_first) or (Kind.STEP, "", at)
            good, earliest = bad - 1, max(first - 1, 0)
        better, factor = self._grid.labels[row].better, scale or 1.0
        return Shift(
            good=int(present[good]),
            bad=int(present[bad]),
            earliest=int(present[earliest]),
            latest=int(present[last]),
            kind=kind,
            worse=None if better is None else (step.after > step.before) == (better == "lower"),
            ratio=step.ratio,
            before=step.before * factor,
            after=step.after * factor,
            before_error=errors[0] * factor,
            after_error=errors[1] * factor,
            paired=scale is not None,
            reason=reason,
        )

    def _find_cause(
        self, row: int, present: Rows, places: Sequence[int]
    ) -> tuple[Kind, str, int] | None:
        """Look for an edited benchmark, then for a new environment, at these places in `present`.

        Returns the kind of the step that it explains, its description and its place.
        """
        for place in places:
            old, new = self._grid.texts[row, present[place - 1 : place + 1]]
            if old != new and self._texts[old] and self._texts[new]:
                return Kind.DEFINITION, "the benchmark was edited", place
        for place in () if self._one_environment else places:
            before, after = present[:place][-STEADY_RUNS:], present[place:][:STEADY_RUNS]
            if found := self._differences(tuple(before.tolist()), tuple(after.tolist())):
                return Kind.ENVIRONMENT, found, place
        return None

    def _environment_differences(self, before: tuple[int, ...], after: tuple[int, ...]) -> str:
        """Describe how the environment differs between two sets of columns, or return ""."""
        sides = ([self._grid.environments[column] for column in side] for side in (before, after))
        return list_differences(lasting_differences(*sides), _MOST_REASONS)


def _level_errors(series: Floats, steps: Sequence[Step]) -> list[float]:
    """Return the standard error of each level: before the first step, and after every step."""
    starts = [0, *(step.latest if step.kind == "drift" else step.index for step in steps)]
    stops = [*(step.index for step in steps), len(series)]
    levels = (series[start:stop] for start, stop in zip(starts, stops, strict=True))
    return [level_error(points[np.isfinite(points)]) for points in levels]


def _is_large_enough(rule: ChangeRule, shift: Shift, values: Floats) -> bool:
    """Return whether a shift passes the threshold, or changes a constant that must stay exact."""
    if rule.exact and _is_between_constants(values, shift):
        rule = structs.replace(rule, threshold=_ROUNDING)
    return passes_threshold(rule, shift.old_level.value, shift.new_level.value)


def _is_between_constants(values: Floats, shift: Shift) -> bool:
    """Return whether the few points on each side of a shift are equal, but for rounding."""
    before, after = (
        side[~np.isnan(side)] for side in (values[: shift.good + 1], values[shift.bad :])
    )
    sides = before[-_CONSTANT_POINTS:], after[:_CONSTANT_POINTS]
    return all(np.ptp(side) <= _ROUNDING * abs(side[0]) for side in sides)


def _mark_recovered(rule: ChangeRule, shifts: Sequence[Shift]) -> Iterator[Shift]:
    """Yield a series' shifts, with `recovered` set on each worsening that was undone later."""
    for place, shift in enumerate(shifts):
        recovered = shift.worse and _is_undone_by(rule, shift, shifts[place + 1 :])
        yield structs.replace(shift, recovered=True) if recovered else shift


def _is_undone_by(rule: ChangeRule, shift: Shift, later: Sequence[Shift]) -> bool:
    """Return whether a later improvement brings the series back to its level before `shift`.

    It also counts if the series would be back but for a new environment or an edited benchmark.
    """
    by_code_alone = shift.new_level.value
    for each in later:
        if each.kind in (Kind.STEP, Kind.DRIFT):
            by_code_alone *= each.ratio or 1.0
        for now in (each.new_level, Level(by_code_alone, each.after_error)):
            if not each.worse and is_recovered(rule, shift.old_level, shift.difference, now):
                return True
    return False


def _is_missed_by_ratios(unpaired: Shift, paired: Sequence[Shift], with_ratios: Rows) -> bool:
    """Return whether a shift in the measured values, which no paired shift overlaps, is real.

    It is real outside the columns `with_ratios`, and for a new environment or definition, which
    both sides of a pair share. Any other shift in the values alone is the machine's noise.
    """
    if any(unpaired.earliest < each.bad and each.good < unpaired.latest for each in paired):
        return False
    covered = with_ratios[0] < unpaired.latest and unpaired.earliest < with_ratios[-1]
    return not covered or unpaired.kind in (Kind.ENVIRONMENT, Kind.DEFINITION)
