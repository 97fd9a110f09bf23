"""Finds testbeds that used to report regularly, and have stopped though there are new commits."""

import itertools
import statistics
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timedelta

from msgspec import Struct

from paceline.history.grid import Grid, History

_ONE_JOB = timedelta(hours=6)  # runs closer than this are one report
_FEWEST_REPORTS = 4  # before a testbed counts as reporting regularly
_RECENT_REPORTS = 30  # that its usual pause is taken from
_SHORTEST_SILENCE = timedelta(days=2)


class Silence(Struct, frozen=True):
    """A testbed that has stopped reporting."""

    testbed: str
    commit: str | None  # the last that it measured
    since: datetime
    usual: timedelta  # between its reports


def find_silent_testbeds(
    history: History, unmeasured: Mapping[str, datetime], now: datetime
) -> list[Silence]:
    """Return the testbeds that have left a newer commit unmeasured for much longer than usual.

    `unmeasured` has, by testbed, the date of the commit that follows the last one that it measured.
    """
    found = []
    for grid in history.grids:
        pauses = _pauses_between_reports(grid.measured)[-_RECENT_REPORTS:]
        if len(pauses) + 1 < _FEWEST_REPORTS:
            continue
        usual = timedelta(seconds=statistics.median(pause.total_seconds() for pause in pauses))
        # The second longest pause allows for weekends, but not for one earlier outage.
        patience = max(3 * usual, 1.5 * sorted(pauses)[-2], _SHORTEST_SILENCE)
        last = max(grid.measured)
        later = _later_reports(grid, history.grids)
        waited = [max(later) - max(min(later) - usual, last)] if later else []
        if grid.testbed in unmeasured:
            waited.append(now - max(unmeasured[grid.testbed], last))
        if any(time > patience for time in waited):
            found.append(Silence(grid.testbed, history.slots[grid.slots[-1]].commit, last, usual))
    return found


def _pauses_between_reports(moments: Iterable[datetime]) -> list[timedelta]:
    """Return the times between a testbed's jobs, given the times of its runs."""
    starts: list[datetime] = []
    for moment in sorted(moments):
        if not starts or moment - starts[-1] >= _ONE_JOB:
            starts.append(moment)
    return [later - earlier for earlier, later in itertools.pairwise(starts)]


def _later_reports(grid: Grid, grids: Sequence[Grid]) -> list[datetime]:
    """Return the times at which other testbeds measured commits newer than this one's last."""
    return [
        moment
        for other in grids
        for moment in other.measured[other.slots.searchsorted(grid.slots[-1], "right") :]
    ]
