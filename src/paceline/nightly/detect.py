"""`detect`: find the changes in a store's history, and group them into alerts."""

import functools
import itertools
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC, datetime

import msgspec
import numpy as np
from msgspec import structs

from paceline.config.repositories import owners_of
from paceline.config.settings import Config
from paceline.history.alerts import alert_of, silence_alerts, with_span
from paceline.history.changes import Recoveries, placed_changes
from paceline.history.grid import History
from paceline.history.gridding import history_of
from paceline.history.grouping import widest_range
from paceline.history.order import in_order
from paceline.history.recognition import Event, events_of, sighting_of
from paceline.history.records import SIGHTED, Record, records_of
from paceline.history.selection import Filter
from paceline.history.shifts import Shift, shifts_of
from paceline.history.silence import silences
from paceline.model.alerts import Alert, AlertSnapshot, Detection, Person, State
from paceline.model.cases import Case
from paceline.model.progress import Progress
from paceline.model.runs import Annotation
from paceline.model.stored import Delivery
from paceline.model.units import parse_threshold, plural
from paceline.record.query import line_of
from paceline.record.stores import Location, open_store
from paceline.report.reproduction import alert_command
from paceline.sources.authors import Span, describe_span
from paceline.sources.commits import describe_commits, off_line, resolve_commits
from paceline.sources.git import Git
from paceline.store.backend import StoreError
from paceline.store.catalog import Label
from paceline.store.files import pack, parse_thresholds
from paceline.store.index import open_index
from paceline.store.store import ProjectStore

_GIT_CALLS_AT_ONCE = 4


@dataclass(frozen=True)
class Analysis:
    history: History
    steps: list[dict[int, list[Shift]]]  # for each grid, by row
    detection: Detection
    annotations: dict[str, Annotation]
    records: dict[str, Record]  # by the alert's id, as are the next two
    unrecorded: dict[str, AlertSnapshot]
    leeway: dict[str, tuple[str | None, str | None]]  # the widest range that its step may be in


def detect(
    *,
    path: Location = ".",
    store: Location | None = None,
    threshold: str | float | None = None,
    progress: Progress | None = None,
) -> Detection:
    opened = open_store(path, store, progress)
    if threshold is not None:
        config = structs.replace(opened.config, threshold=parse_threshold(threshold))
        opened = structs.replace(opened, config=config)
    return detect_in(opened)


def detect_in(opened: ProjectStore) -> Detection:
    return analyse_and_record(opened).detection


def analyse_and_record(opened: ProjectStore) -> Analysis:
    """Store the new alerts, so that they keep their ids. Someone who may only read goes on."""
    analysis, now = analyse(opened), datetime.now(UTC)
    notes = [Annotation(1, SIGHTED, now, key, sighting=s) for key, s in analysis.unrecorded.items()]
    try:
        problem = annotate(opened, notes).problem if notes else None
    except StoreError as error:
        problem = str(error)
    if problem:
        opened.log.progress.warn(f"new alerts are not yet in {opened.log.address}: {problem}")
    return analysis


def annotate(opened: ProjectStore, notes: Iterable[Annotation]) -> Delivery:
    return opened.log.add(map(pack, notes))


def analyse(opened: ProjectStore) -> Analysis:
    """Writes nothing to the store."""
    index, git = open_index(opened.log), opened.project.git
    line = line_of(opened, index)
    usable = [n for n in in_order(index.runs, line) if Filter().admits_run(index.runs[n])]
    aside = off_line(git, index.commits(), line) if git else set()
    ordered = [number for number in usable if index.runs[number].commit not in aside]
    history = history_of(index, ordered, len(usable) - len(ordered))
    nightly = {index.runs[number].testbed for number in ordered if index.runs[number].selection}
    annotations = index.annotations
    del index  # its mapped files would count against the memory of all that follows

    thresholds = functools.partial(_thresholds, opened.config)
    steps = [shifts_of(grid, history.texts, thresholds) for grid in history.grids]
    changes, records = list(placed_changes(history, steps)), records_of(annotations)
    events = events_of(history, [each for each in changes if each.worse], records)
    alerts = _alerts(opened, history, events, Recoveries(history, changes), nightly)
    # An alert that nobody heard of before it was merged need not be shown.
    hidden = {e.id for e in events if e.merged_into and not (e.record.told or e.record.decision)}
    alerts = [alert for alert in alerts if alert.id not in hidden]
    unrecorded = {event.id: sighting_of(history, event) for event in events if event.new}
    silent = silences(history, _unmeasured(git, history, line), datetime.now(UTC))
    for alert, sighting in silence_alerts(history, silent, records):
        alerts.append(alert)
        unrecorded |= {alert.id: sighting} if sighting else {}

    alerts.sort(key=lambda alert: (alert.state is State.OPEN, alert.date, alert.id), reverse=True)
    gains = sorted((each for each in changes if not each.worse), key=lambda each: -each.bad)
    left_out = f"Left out {plural(history.off_line, 'run')} off the first-parent line."
    empty = f"The store {opened.log.address} has no history; see --store, or `paceline nightly`."
    detection = Detection(
        tuple(alerts),
        tuple(each.change for each in gains),
        series=sum(len(grid.labels) for grid in history.grids),
        points=sum(int(np.count_nonzero(~np.isnan(grid.values))) for grid in history.grids),
        latest=max((slot.date for slot in history.slots), default=None),
        notes=(left_out,) * bool(history.off_line) + (empty,) * (not history.grids),
    )
    leeway = {
        event.id: (history.slots[good].commit, history.slots[bad].commit)
        for event in events
        for good, bad in [widest_range(event.seen or event.lost, len(history.slots))]
    }
    records |= {event.id: event.record for event in events}
    return Analysis(history, steps, detection, annotations, records, unrecorded, leeway)


def _thresholds(config: Config, label: Label) -> dict[str, float]:
    own = parse_thresholds(label.thresholds)
    if config.thresholds:
        benchmark = label.logged_by.partition("[")[0] or label.benchmark
        own = config.thresholds_of(
            Case(benchmark, msgspec.json.decode(label.params), thresholds=own)
        )
    return {"*": config.threshold, **own}


def _alerts(
    opened: ProjectStore,
    history: History,
    events: list[Event],
    recoveries: Recoveries,
    nightly: set[str],
) -> list[Alert]:
    git = opened.project.git
    alerts = [alert_of(history, event, recoveries, nightly) for event in events]
    ends = {commit for alert in alerts for commit in (alert.good, alert.bad) if commit}
    at_hand = resolve_commits(git, ends) if git and ends else {}

    def span_of(alert: Alert) -> Span | None:
        good, bad = at_hand.get(alert.good or ""), at_hand.get(alert.bad or "")
        return describe_span(git, good, bad) if git and good and bad else None

    with ThreadPoolExecutor(_GIT_CALLS_AT_ONCE) as pool:
        spans = list(pool.map(span_of, alerts))
    found = []
    for event, alert, span in zip(events, alerts, spans, strict=True):
        slots = history.slots[event.good : event.bad + 1]
        # Commits that nobody measured have authors too, whom the runs do not name.
        whole = all(b.parent in (None, a.commit) for a, b in itertools.pairwise(slots))
        known = [Person(slot.author) for slot in slots[1:] if slot.author and whole]
        owners = owners_of(alert.changes, opened.config.repositories)
        alert = structs.replace(with_span(alert, span, known), owners=owners)
        found.append(structs.replace(alert, reproduce=alert_command(alert, opened.config)))
    return found


def _unmeasured(git: Git | None, history: History, line: list[str]) -> Mapping[str, datetime]:
    """By testbed, the date of the commit that follows the last one that it measured."""
    following: dict[str | None, str] = dict(itertools.pairwise(line))
    lasts = {grid.testbed: history.slots[grid.slots[-1]].commit for grid in history.grids}
    nexts = {name: following[last] for name, last in lasts.items() if last in following}
    described = describe_commits(git, set(nexts.values())) if git else {}
    return {name: date for name, commit in nexts.items() if (date := described[commit].date)}
