"""The `detect` command: find the changes in a store's history, and group them into alerts."""

import functools
import itertools
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np
from msgspec import structs

from paceline.config.repositories import find_owners
from paceline.history.alert_matching import AlertGroup, assign_to_alerts, make_snapshot
from paceline.history.alert_records import SIGHTED, AlertRecord, read_alert_records
from paceline.history.alerts import add_authors, build_alert, silence_alerts, worst_first
from paceline.history.changes import ChangeLine, PlacedChange
from paceline.history.grid import History
from paceline.history.grid_builder import build_history, stored_thresholds
from paceline.history.levels import SeriesLevels, find_levels
from paceline.history.order import order_runs
from paceline.history.ranking import with_ranks
from paceline.history.selection import Filter
from paceline.history.silence import find_silent_testbeds
from paceline.model.alerts import Alert, AlertSnapshot, Detection, Person, State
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
from paceline.store.files import pack
from paceline.store.index import open_index
from paceline.store.store import ProjectStore

_GIT_CALLS_AT_ONCE = 4


@dataclass(frozen=True)
class Analysis:
    """A store's history, with the steps and alerts that were found in it."""

    history: History
    levels: list[dict[int, SeriesLevels]]  # for each grid, of the rows that have a shift
    detection: Detection
    annotations: dict[str, Annotation]
    records: dict[str, AlertRecord]  # by alert id, as are the next two
    unrecorded: dict[str, AlertSnapshot]
    placed: dict[str, list[PlacedChange]]  # in the order of the alert's changes

    def widest_range(self, placed: PlacedChange) -> tuple[str | None, str | None]:
        """Return the commits that a change may lie between, for all the noise.

        That is one more commit each way than its own range, since one odd point can misplace it.
        """
        slots = self.history.slots
        ends = max(placed.earliest - 1, 0), min(placed.latest + 1, len(slots) - 1)
        return slots[ends[0]].commit, slots[ends[1]].commit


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
    project_store.store.progress.step("Analysing the history")
    line = main_line_of(project_store, index)
    usable = [n for n in order_runs(index.runs, line) if Filter().admits_run(index.runs[n])]
    off_main_line = commits_outside_history(git, index.commits(), line) if git else set()
    ordered = [number for number in usable if index.runs[number].commit not in off_main_line]
    thresholds = functools.partial(stored_thresholds, project_store.config)
    history = build_history(index, ordered, len(usable) - len(ordered), thresholds)
    nightly_testbeds = {
        index.runs[number].testbed for number in ordered if index.runs[number].selection
    }
    annotations = index.annotations
    del index  # its mapped files would count against the memory of all that follows

    levels = [find_levels(grid, history.texts) for grid in history.grids]
    change_line, records = ChangeLine(history, levels), read_alert_records(annotations)
    changes = list(change_line.changes())
    events = assign_to_alerts(history, [each for each in changes if each.worse], records)
    for event in events:
        event.align(change_line)
    placed = {event.id: worst_first(event, change_line) for event in events}
    alerts = _build_alerts(project_store, history, events, placed, nightly_testbeds)
    # An alert that nobody heard of before it was merged need not be shown.
    hidden = {e.id for e in events if e.merged_into and not (e.record.told or e.record.decision)}
    alerts = [alert for alert in alerts if alert.id not in hidden]
    unrecorded = {event.id: make_snapshot(history, event) for event in events if event.new}
    silent = find_silent_testbeds(
        history, _first_unmeasured_dates(git, history, line), datetime.now(UTC)
    )
    for alert, snapshot in silence_alerts(history, silent, records):
        alerts.append(structs.replace(alert, store_flags=project_store.flags))
        unrecorded |= {alert.id: snapshot} if snapshot else {}

    alerts.sort(key=lambda alert: (alert.state is State.OPEN, alert.date, alert.id), reverse=True)
    gains = sorted((each for each in changes if not each.worse), key=lambda each: -each.bad)
    left_out = f"Left out {plural(history.off_line, 'run')} off the first-parent line."
    address = project_store.store.address
    empty = (
        f"The store {address} has no history; check --store, or record some with `paceline run`."
    )
    detection = Detection(
        tuple(with_ranks(alerts)),
        tuple(each.change for each in gains),
        series=sum(len(grid.labels) for grid in history.grids),
        points=sum(int(np.count_nonzero(~np.isnan(grid.values))) for grid in history.grids),
        latest=max((slot.date for slot in history.slots), default=None),
        notes=(left_out,) * bool(history.off_line) + (empty,) * (not history.grids),
        testbeds=tuple(grid.testbed for grid in history.grids),
    )
    records |= {event.id: event.record for event in events}
    return Analysis(history, levels, detection, annotations, records, unrecorded, placed)


def _build_alerts(
    project_store: ProjectStore,
    history: History,
    events: list[AlertGroup],
    placed: Mapping[str, list[PlacedChange]],
    nightly_testbeds: set[str],
) -> list[Alert]:
    """Return an alert for each event, with its authors, owners and command to reproduce it."""
    git = project_store.project.git
    alerts = [build_alert(history, event, placed[event.id], nightly_testbeds) for event in events]
    ends = {commit for alert in alerts for commit in (alert.good, alert.bad) if commit}
    resolved = resolve_commits(git, ends) if git and ends else {}

    def span_of(alert: Alert) -> RangeSummary | None:
        good, bad = resolved.get(alert.good or ""), resolved.get(alert.bad or "")
        return summarise_range(git, good, bad) if git and good and bad else None

    with ThreadPoolExecutor(_GIT_CALLS_AT_ONCE) as pool:
        spans = list(pool.map(span_of, alerts))
    found = []
    flags = project_store.flags
    for alert, span in zip(alerts, spans, strict=True):
        worst = placed[alert.id][0]
        slots = history.slots[worst.good : worst.bad + 1]
        # Runs name only their own commit's author, so those are complete only without gaps.
        is_gapless = all(b.parent in (None, a.commit) for a, b in itertools.pairwise(slots))
        known = [Person(slot.author) for slot in slots[1:] if slot.author and is_gapless]
        owners = find_owners(alert.changes, project_store.config.repositories)
        alert = structs.replace(add_authors(alert, span, known), owners=owners, store_flags=flags)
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
