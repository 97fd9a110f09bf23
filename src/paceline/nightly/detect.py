"""The `detect` command: find the changes in a store's history, and group them into alerts."""

import functools
import itertools
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC, datetime

import msgspec
import numpy as np
from msgspec import structs

from paceline.config.repositories import find_owners
from paceline.config.settings import Config
from paceline.history.alert_matching import AlertGroup, assign_to_alerts, make_snapshot
from paceline.history.alert_records import SIGHTED, AlertRecord, read_alert_records
from paceline.history.alerts import add_authors, build_alert, silence_alerts
from paceline.history.changes import Recoveries, place_changes
from paceline.history.grid import History
from paceline.history.grid_builder import build_history
from paceline.history.grouping import widest_range
from paceline.history.order import order_runs
from paceline.history.selection import Filter
from paceline.history.shifts import Shift, find_shifts
from paceline.history.silence import find_silent_testbeds
from paceline.model.alerts import Alert, AlertSnapshot, Detection, Person, State
from paceline.model.cases import Case
from paceline.model.progress import Progress
from paceline.model.runs import Annotation
from paceline.model.stored import Delivery
from paceline.model.units import parse_threshold, plural
from paceline.record.query import main_line_of
from paceline.record.stores import Location, open_store
from paceline.report.reproduction import alert_command
from paceline.sources.authors import RangeSummary, summarise_range
from paceline.sources.commits import commits_outside_history, describe_commits, resolve_commits
from paceline.sources.git import Git
from paceline.store.backend import StoreError
from paceline.store.files import pack, parse_thresholds
from paceline.store.index import open_index
from paceline.store.index_catalog import Label
from paceline.store.store import ProjectStore

_GIT_CALLS_AT_ONCE = 4


@dataclass(frozen=True)
class Analysis:
    """A store's history, with the steps and alerts that were found in it."""

    history: History
    steps: list[dict[int, list[Shift]]]  # for each grid, by row
    detection: Detection
    annotations: dict[str, Annotation]
    records: dict[str, AlertRecord]  # by alert id, as are the next two
    unrecorded: dict[str, AlertSnapshot]
    widest_ranges: dict[str, tuple[str | None, str | None]]  # that its step may lie in


def detect(
    *,
    path: Location = ".",
    store: Location | None = None,
    threshold: str | float | None = None,
    progress: Progress | None = None,
) -> Detection:
    """Find the store's alerts, and store the new ones. `threshold` replaces the config's."""
    project_store = open_store(path, store, progress)
    if threshold is not None:
        config = structs.replace(project_store.config, threshold=parse_threshold(threshold))
        project_store = structs.replace(project_store, config=config)
    return analyse_and_record(project_store).detection


def analyse_and_record(project_store: ProjectStore) -> Analysis:
    """Analyse the store, and store the new alerts so that they keep their ids.

    A store that cannot be written only causes a warning, since the user may have read access alone.
    """
    analysis, now = analyse(project_store), datetime.now(UTC)
    notes = [Annotation(1, SIGHTED, now, key, sighting=s) for key, s in analysis.unrecorded.items()]
    try:
        problem = store_annotations(project_store, notes).problem if notes else None
    except StoreError as error:
        problem = str(error)
    if problem:
        project_store.store.progress.warn(
            f"new alerts are not yet in {project_store.store.address}: {problem}"
        )
    return analysis


def store_annotations(project_store: ProjectStore, notes: Iterable[Annotation]) -> Delivery:
    """Add annotations to the store."""
    return project_store.store.add(map(pack, notes))


def analyse(project_store: ProjectStore) -> Analysis:
    """Read the store's history, and find its steps and alerts. Nothing is written to the store."""
    index, git = open_index(project_store.store), project_store.project.git
    line = main_line_of(project_store, index)
    usable = [n for n in order_runs(index.runs, line) if Filter().admits_run(index.runs[n])]
    off_main_line = commits_outside_history(git, index.commits(), line) if git else set()
    ordered = [number for number in usable if index.runs[number].commit not in off_main_line]
    thresholds = functools.partial(_thresholds_for, project_store.config)
    history = build_history(index, ordered, len(usable) - len(ordered), thresholds)
    nightly_testbeds = {
        index.runs[number].testbed for number in ordered if index.runs[number].selection
    }
    annotations = index.annotations
    del index  # its mapped files would count against the memory of all that follows

    steps = [find_shifts(grid, history.texts) for grid in history.grids]
    changes, records = list(place_changes(history, steps)), read_alert_records(annotations)
    events = assign_to_alerts(history, [each for each in changes if each.worse], records)
    alerts = _build_alerts(
        project_store, history, events, Recoveries(history, changes), nightly_testbeds
    )
    # An alert that nobody heard of before it was merged need not be shown.
    hidden = {e.id for e in events if e.merged_into and not (e.record.told or e.record.decision)}
    alerts = [alert for alert in alerts if alert.id not in hidden]
    unrecorded = {event.id: make_snapshot(history, event) for event in events if event.new}
    silent = find_silent_testbeds(
        history, _first_unmeasured_dates(git, history, line), datetime.now(UTC)
    )
    for alert, snapshot in silence_alerts(history, silent, records):
        alerts.append(alert)
        unrecorded |= {alert.id: snapshot} if snapshot else {}

    alerts.sort(key=lambda alert: (alert.state is State.OPEN, alert.date, alert.id), reverse=True)
    gains = sorted((each for each in changes if not each.worse), key=lambda each: -each.bad)
    left_out = f"Left out {plural(history.off_line, 'run')} off the first-parent line."
    address = project_store.store.address
    empty = (
        f"The store {address} has no history; check --store, or record some with `paceline run`."
    )
    detection = Detection(
        tuple(alerts),
        tuple(each.change for each in gains),
        series=sum(len(grid.labels) for grid in history.grids),
        points=sum(int(np.count_nonzero(~np.isnan(grid.values))) for grid in history.grids),
        latest=max((slot.date for slot in history.slots), default=None),
        notes=(left_out,) * bool(history.off_line) + (empty,) * (not history.grids),
    )
    widest_ranges = {
        event.id: (history.slots[good].commit, history.slots[bad].commit)
        for event in events
        for good, bad in [widest_range(event.seen or event.lost, len(history.slots))]
    }
    records |= {event.id: event.record for event in events}
    return Analysis(history, steps, detection, annotations, records, unrecorded, widest_ranges)


def _thresholds_for(config: Config, label: Label) -> dict[str, float]:
    """Return a stored series' thresholds by metric, with "*" for any other metric."""
    own = parse_thresholds(label.thresholds)
    if config.thresholds:
        benchmark = label.logged_by.partition("[")[0] or label.benchmark
        own = config.thresholds_of(
            Case(benchmark, msgspec.json.decode(label.params), thresholds=own)
        )
    return {"*": config.threshold, **own}


def _build_alerts(
    project_store: ProjectStore,
    history: History,
    events: list[AlertGroup],
    recoveries: Recoveries,
    nightly_testbeds: set[str],
) -> list[Alert]:
    """Return an alert for each event, with its authors, owners and command to reproduce it."""
    git = project_store.project.git
    alerts = [build_alert(history, event, recoveries, nightly_testbeds) for event in events]
    ends = {commit for alert in alerts for commit in (alert.good, alert.bad) if commit}
    resolved = resolve_commits(git, ends) if git and ends else {}

    def span_of(alert: Alert) -> RangeSummary | None:
        good, bad = resolved.get(alert.good or ""), resolved.get(alert.bad or "")
        return summarise_range(git, good, bad) if git and good and bad else None

    with ThreadPoolExecutor(_GIT_CALLS_AT_ONCE) as pool:
        spans = list(pool.map(span_of, alerts))
    found = []
    for event, alert, span in zip(events, alerts, spans, strict=True):
        slots = history.slots[event.good : event.bad + 1]
        # Runs name only their own commit's author, so those are complete only without gaps.
        is_gapless = all(b.parent in (None, a.commit) for a, b in itertools.pairwise(slots))
        known = [Person(slot.author) for slot in slots[1:] if slot.author and is_gapless]
        owners = find_owners(alert.changes, project_store.config.repositories)
        alert = structs.replace(add_authors(alert, span, known), owners=owners)
        found.append(structs.replace(alert, reproduce=alert_command(alert, project_store.config)))
    return found


def _first_unmeasured_dates(
    git: Git | None, history: History, line: list[str]
) -> Mapping[str, datetime]:
    """Return, for each testbed, the date of the commit after the last one that it measured."""
    following: dict[str | None, str] = dict(itertools.pairwise(line))
    last_measured = {grid.testbed: history.slots[grid.slots[-1]].commit for grid in history.grids}
    first_unmeasured = {
        name: following[last] for name, last in last_measured.items() if last in following
    }
    described = describe_commits(git, set(first_unmeasured.values())) if git else {}
    return {
        name: date for name, commit in first_unmeasured.items() if (date := described[commit].date)
    }
