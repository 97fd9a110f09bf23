"""Places the shifts of all testbeds on one line of commits, and follows what became of them."""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from paceline.history.commit_values import label_key, make_series_key
from paceline.history.grid import Grid, History
from paceline.history.shifts import Shift, is_recovered
from paceline.model.alerts import Change, Kind
from paceline.model.runs import SeriesKey, params_key
from paceline.stats.unpaired.threshold import Level, level_error

SeriesName = tuple[str, str, bytes, str, str]  # testbed, benchmark, params, metric, version

_OLD_POINTS = 10  # points before a change whose median is the old level
_LATEST_POINTS = 3  # points whose median is the present level; a paired ratio needs only one


class PlacedChange(NamedTuple):
    """A change with its place in `History.slots`: it happened after `good`, and by `bad`."""

    change: Change
    name: SeriesName
    good: int
    bad: int
    earliest: int
    latest: int
    worse: bool

    @property
    def is_sure(self) -> bool:
        """Whether the noise leaves no doubt about where the change happened."""
        return (self.earliest, self.latest) == (self.good, self.bad)


def series_name(change: Change) -> SeriesName:
    """Return the name that identifies a change's series across detections. It has no unit."""
    key = make_series_key(
        change.benchmark, params_key(change.params), change.metric, "", change.version
    )
    return _name_from_key(change.testbed, key)


def _name_from_key(testbed: str, key: SeriesKey) -> SeriesName:
    return testbed, key.benchmark, key.params, key.metric, key.version


def place_changes(
    history: History, shifts: Sequence[Mapping[int, Sequence[Shift]]]
) -> Iterator[PlacedChange]:
    """Yield a placed change for each shift, bar those without a direction and derived throughputs.

    `shifts` are by grid, and then by row.
    """
    for grid, by_row in zip(history.grids, shifts, strict=True):
        places = grid.slots.tolist()
        for row, own in by_row.items():
            if row in grid.derived:
                continue
            label = grid.labels[row]
            params = msgspec.json.decode(label.params)
            name = _name_from_key(grid.testbed, label_key(label))
            for shift in own:
                if shift.worse is None:
                    continue
                good, bad = places[shift.good], places[shift.bad]
                change = Change(
                    label.benchmark,
                    params,
                    label.metric,
                    grid.testbed,
                    shift.ratio,
                    history.slots[good].commit,
                    history.slots[bad].commit,
                    history.slots[bad].date,
                    shift.kind,
                    label.logged_by or label.case,
                    label.unit,
                    label.version,
                    label.better,
                    shift.before,
                    shift.after,
                    shift.paired,
                    shift.reason,
                    shift.recovered,
                )
                bounds = places[shift.earliest], places[shift.latest]
                yield PlacedChange(change, name, good, bad, *bounds, shift.worse)


class Recoveries:
    """Says whether, and how far, a series has recovered since a change for the worse."""

    def __init__(self, history: History, changes: Iterable[PlacedChange]) -> None:
        self._by_series: dict[SeriesName, list[PlacedChange]] = {}
        for each in sorted(changes, key=lambda each: each.bad):
            self._by_series.setdefault(each.name, []).append(each)
        self._grids = {grid.testbed: grid for grid in history.grids}
        self._rows: dict[str, dict[SeriesName, int]] = {}

    def is_back(self, change: Change, good: int) -> bool:
        """Return whether a series' latest points are back at its level up to slot `good`.

        This looks at the points themselves, for a change whose step is no longer detected or whose
        recovery is not detected yet. A series that has lost its points counts as back.
        """
        grid = self._grids.get(change.testbed)
        row = None if grid is None else self._rows_by_name(grid).get(series_name(change))
        if grid is None or row is None:
            return True
        paired = change.paired and grid.paired is not None
        values = grid.paired[row] if paired and grid.paired is not None else grid.values[row]
        split = int(grid.slots.searchsorted(good, "right"))
        old, new = (side[~np.isnan(side)] for side in (values[:split], values[split:]))
        if change.kind is Kind.FAILURE:
            return len(new) > 0 or not grid.failed[row, split:].any()
        if not (len(old) and len(new)):
            return True
        old, new = old[-_OLD_POINTS:], new[-1 if paired else -_LATEST_POINTS :]
        # The floor is in the metric's unit, so paired ratios are turned into values.
        scale = (change.before or 1.0) / (float(np.median(old)) or 1.0) if paired else 1.0
        before, now = (
            Level(float(np.median(side)) * scale, level_error(side.astype(float)) * scale)
            for side in (old, new)
        )
        difference = (change.after or 0.0) - (change.before or 0.0)
        step = before.value * (change.ratio - 1) if change.ratio else difference
        return is_recovered(grid.rules[row], before, step, now)

    def remaining(self, placed: PlacedChange) -> float | None:
        """Return the ratio that is left of a change that later improvements undid in part, or None.

        Improvements after the next change for the worse are left out, as they may belong to that
        one.
        """
        later = (each for each in self._by_series[placed.name] if each.bad > placed.bad)
        improvements = [
            each.change.ratio for each in itertools.takewhile(lambda e: not e.worse, later)
        ]
        first = placed.change.ratio
        if not (first and improvements and all(improvements)):
            return None
        left = first * math.prod(filter(None, improvements))
        return left if min(first, 1) < left < max(first, 1) else None

    def _rows_by_name(self, grid: Grid) -> dict[SeriesName, int]:
        """Return the row of each series of a grid."""
        if grid.testbed not in self._rows:
            self._rows[grid.testbed] = {
                _name_from_key(grid.testbed, label_key(label)): row
                for row, label in enumerate(grid.labels)
            }
        return self._rows[grid.testbed]
