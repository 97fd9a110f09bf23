"""Writes the data of the first page, whose size does not grow with the series or the commits."""

import math
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

import numpy as np

from paceline.history.grid import Grid, History
from paceline.history.shifts import net_change
from paceline.model.alerts import Kind
from paceline.model.texts import truncate
from paceline.site import bands
from paceline.site.encoding import rounded
from paceline.site.series import SeriesSummary
from paceline.site.trends import Trend

PERIODS = {"week": 7, "month": 30, "year": 365}
MOST_ROWS = 6
_TREND_POINTS = 200  # in one card
_ALL_TREND_POINTS = 8_000  # in all cards together
_END_POINTS = 5  # points whose median is each end of a period, but at most a quarter of it


def _series_link(series: SeriesSummary) -> dict[str, Any]:
    """Return what a list needs to name a series and link to it."""
    return {
        "id": series.id,
        "name": truncate(series.label.case),
        "metric": truncate(series.label.metric),
        "testbed": series.testbed,
        "spark": series.spark,
    }


def largest_changes(
    history: History, every: Sequence[SeriesSummary], since: datetime
) -> dict[str, Any]:
    """Return the series that got most worse and most better since a date, and how many did.

    Each series counts with the sum of its steps, so one that was fixed again is not listed.
    """
    recent = [[history.slots[slot].date > since for slot in grid.slots] for grid in history.grids]
    found: dict[bool, list[tuple[float, SeriesSummary]]] = {True: [], False: []}
    for series in every:
        if not series.label.better or series.row in history.grids[series.testbed].derived:
            continue
        shifts = [
            shift
            for shift in series.shifts
            if shift.kind in (Kind.STEP, Kind.DRIFT) and recent[series.testbed][shift.bad]
        ]
        if levels := net_change(series.rule, shifts):
            net = _log_ratio(*levels)
            found[(net > 0) == (series.label.better == "lower")].append((net, series))
    return {
        name: {
            "count": len(found[worse]),
            "rows": [
                {
                    **_series_link(series),
                    "ratio": None if math.isinf(net) else rounded(math.exp(min(net, 700))),
                }
                for net, series in sorted(found[worse], key=lambda m: -abs(m[0]))[:MOST_ROWS]
            ],
        }
        for name, worse in (("worse", True), ("better", False))
    }


def _log_ratio(before: float, after: float) -> float:
    """Return log(after / before), or an infinity in the same direction if there is no ratio."""
    if before > 0 and after > 0:
        return math.log(after) - math.log(before)
    return math.copysign(math.inf, after - before)


def failing_series(every: Sequence[SeriesSummary]) -> dict[str, Any]:
    """Return how many series are failing, and those that failed most recently."""
    found = sorted((series for series in every if series.failing), key=lambda s: -s.last)
    rows = [{**_series_link(s), "reason": truncate(s.failing or "")} for s in found[:MOST_ROWS]]
    return {"count": len(found), "rows": rows}


def trend_card(history: History, grid: Grid, trend: Trend, cards: int) -> dict[str, Any]:
    """Return a trend's small chart and its change over each period, as one of `cards`."""
    dates = [history.slots[slot].date for slot in grid.slots[trend.columns]]
    count = min(len(dates), _TREND_POINTS, max(_ALL_TREND_POINTS // cards, 2))
    parts = np.array_split(trend.index, count)

    newest = max(slot.date for slot in history.slots)
    changes: dict[str, float | None] = {}
    shares: dict[str, float] = {}
    for period, days in PERIODS.items():
        since = newest - timedelta(days)
        before = sum(date <= since for date in dates)
        shares[period] = round(min((len(dates) - before) / max(len(dates) - 1, 1), 1), 3)
        ends = min(max((len(dates) - before) // 4, 1), _END_POINTS)
        within = trend.index[before:][-ends:]
        earlier = trend.index[:before][-ends:] if before else trend.index[:1]
        measurable = len(within) and len(dates) > 1
        changes[period] = (
            rounded(bands.median(within) / bands.median(earlier), 4) if measurable else None
        )
    return {
        "group": trend.group,
        "series": trend.series,
        "from": int(dates[0].timestamp()),
        "to": int(dates[-1].timestamp()),
        "points": [rounded(bands.median(part), 4) for part in parts],
        "changes": changes,
        "shares": shares,
    }
