"""Divides a history among files, so that each view loads only what it shows."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from paceline.history.environments import differences
from paceline.history.grid import Grid, History
from paceline.history.shifts import Shift
from paceline.model.alerts import Detection, Kind, State
from paceline.model.links import page_templates
from paceline.model.runs import Annotation
from paceline.site import catalog, overview, series
from paceline.site.alerts import AlertPages, clipped
from paceline.site.encoding import packed, packed_ratios
from paceline.site.panels import Panel, with_data
from paceline.site.trends import trends_of
from paceline.sources.releases import Release

# Together these keep a site under 2,000 files, however many series and commits it has.
_MOST_SERIES_FILES = 1_000
_MOST_COLUMN_FILES = 500
_MOST_ALERT_FILES = 100
_POINTS_A_FILE = 16_000
_CHANGES_A_FILE = 500
_MOST_DIFFERENCES = 8


@dataclass(frozen=True)
class Subject:
    """Everything that a dashboard is made from."""

    title: str
    built: datetime
    history: History
    steps: Sequence[Mapping[int, Sequence[Shift]]]
    detection: Detection
    threshold: float
    repository: str | None = None
    releases: Sequence[Release] = ()
    notes: Sequence[tuple[int, Annotation]] = ()  # with their slots
    panels: Sequence[Panel] = ()


def contents(subject: Subject) -> Iterator[tuple[str, Any]]:
    """Each file's name and content, one at a time: together they may be hundreds of megabytes."""
    history = subject.history
    by_testbed = [
        series.describe(history, testbed, steps, subject.threshold)
        for testbed, steps in enumerate(subject.steps)
    ]
    every = [each for testbed in by_testbed for each in testbed]
    pages = AlertPages(history, every)
    alerts_of: dict[str, dict[int, str]] = defaultdict(dict)
    yield from _alert_files(subject, pages, alerts_of)

    cells = sum(grid.values.size for grid in history.grids)
    count = min(max(cells // _POINTS_A_FILE, 1), _MOST_SERIES_FILES)
    shards: list[list[series.Series]] = [[] for _ in range(count)]
    for each in every:
        shards[int(each.id[:8], 16) % count].append(each)
    for number, shard in enumerate(shards):
        yield f"series-{number}", [series.in_full(history, s, alerts_of[s.id]) for s in shard]

    blocks = [_block(history, grid) for grid in history.grids]
    for testbed, (grid, block) in enumerate(zip(history.grids, blocks, strict=True)):
        yield f"changes-{testbed}", catalog.changes(by_testbed[testbed])
        for start in range(0, len(grid.slots), block):
            columns = range(start, min(start + block, len(grid.slots)))
            yield f"columns-{testbed}-{start // block}", [_column(grid, c) for c in columns]
    yield "catalog", catalog.catalog(history, every)
    yield "commits", _commits(subject, blocks)
    for number, panel in enumerate(subject.panels):
        yield f"panel-{number}", with_data(panel, history, every)

    trends = [
        (testbed, trend)
        for testbed, grid in enumerate(history.grids)
        for trend in trends_of(grid, subject.steps[testbed])
    ]
    whole = [
        {"testbed": n, "group": t.group, "columns": t.columns.tolist(), "values": packed(t.index)}
        for n, t in trends
    ]
    yield "trends", whole
    cards = [
        {"testbed": n, **overview.trend_card(history, history.grids[n], trend, len(trends))}
        for n, trend in trends
    ]
    yield "overview", {**_overview(subject, every, pages), "trends": cards, "seriesFiles": count}


def _alert_files(
    subject: Subject, pages: AlertPages, alerts_of: dict[str, dict[int, str]]
) -> Iterator[tuple[str, Any]]:
    """Meanwhile notes in `alerts_of` which alert each series' step at a column belongs to."""
    alerts = subject.detection.alerts
    changes = sum(len(alert.changes) for alert in alerts)
    count = min(changes // _CHANGES_A_FILE + 1, _MOST_ALERT_FILES)
    for number in range(count):
        details = {alert.id: pages.detail(alert) for alert in alerts[number::count]}
        for identity, detail in details.items():
            for change in detail["changes"]:
                alerts_of[change["series"]][change["column"]] = identity
        yield f"alerts-{number}", details
    yield "alerts", [{**pages.brief(alert), "file": n % count} for n, alert in enumerate(alerts)]


def _block(history: History, grid: Grid) -> int:
    """The columns in one file."""
    columns = sum(len(each.slots) for each in history.grids)
    return max(math.ceil(columns / _MOST_COLUMN_FILES), _POINTS_A_FILE // max(len(grid.labels), 1))


def _column(grid: Grid, column: int) -> dict[str, Any]:
    paired = None if grid.paired is None else grid.paired[:, column]
    return {
        "values": packed(grid.values[:, column].copy()),
        "paired": packed_ratios(paired) if paired is not None and (paired > 0).any() else None,
        "failed": grid.failed[:, column].nonzero()[0].tolist(),
    }


def _commits(subject: Subject, blocks: Sequence[int]) -> dict[str, Any]:
    return {
        "slots": [
            (slot.commit, int(slot.date.timestamp()), clipped(slot.author), clipped(slot.subject))
            for slot in subject.history.slots
        ],
        "releases": subject.releases,
        "notes": [
            {"slot": slot, "text": a.text, "by": a.by, "case": a.case, "testbed": a.testbed}
            for slot, a in subject.notes
        ],
        "testbeds": [
            {"slots": grid.slots.tolist(), "block": block, "environments": list(_upgrades(grid))}
            for grid, block in zip(subject.history.grids, blocks, strict=True)
        ],
    }


def _upgrades(grid: Grid) -> Iterator[tuple[int, str]]:
    for column in range(1, len(grid.environments)):
        before, after = grid.environments[column - 1 : column + 1]
        if before != after and (found := differences(before, after)):
            more = len(found) - _MOST_DIFFERENCES
            listed = "; ".join(found[:_MOST_DIFFERENCES])
            yield column, clipped(listed, 600) + f"; and {more} more" * (more > 0)


def _overview(
    subject: Subject, every: Sequence[series.Series], pages: AlertPages
) -> dict[str, Any]:
    history, detection = subject.history, subject.detection
    standing = [alert for alert in detection.alerts if alert.state is State.OPEN]
    silent = {name for alert in standing if alert.kind is Kind.SILENCE for name in alert.testbeds}
    newest = max((slot.date for slot in history.slots), default=subject.built)
    return {
        "title": subject.title,
        "built": int(subject.built.timestamp()),
        "newest": int(newest.timestamp()),
        "forge": subject.repository and [subject.repository, *page_templates(subject.repository)],
        "threshold": subject.threshold,
        "series": len(every),
        "commits": len(history.slots),
        "remarks": [clipped(note, 500) for note in detection.notes[: overview.MOST_ROWS]],
        "open": len(standing),
        "alerts": [pages.brief(alert) for alert in standing[: overview.MOST_ROWS - 1]],
        "movers": {
            period: overview.movers(history, every, newest - timedelta(days))
            for period, days in overview.PERIODS.items()
        },
        "failing": overview.failing(every),
        "testbeds": [
            {
                "name": grid.testbed,
                "series": len(grid.labels),
                "commits": len(grid.slots),
                "reported": int(max(grid.measured).timestamp()),
                "silent": grid.testbed in silent,
                "machine": clipped(_machine(grid)),
            }
            for grid in history.grids
        ],
        "panels": [panel.source.spec for panel in subject.panels],
    }


def _machine(grid: Grid) -> str:
    latest = grid.environments[-1]
    return ", ".join(filter(None, dict.fromkeys([latest.processor, *latest.devices])))
