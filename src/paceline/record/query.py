"""Reads stored results through the user's filters, for `paceline.query`, `export` and `show`."""

import re
from collections.abc import Iterator
from datetime import timedelta
from typing import Any

from msgspec import structs

from paceline.formats import exports
from paceline.formats.dates import parse_date
from paceline.history.frames import as_columns
from paceline.history.order import order_runs
from paceline.history.selection import Filter, SelectedResults
from paceline.model.cases import require_one_of
from paceline.model.errors import UsageError, suggest_nearest
from paceline.model.name_filter import NameFilter
from paceline.model.naming import LEVELS, normalize_name
from paceline.model.options import QueryOptions
from paceline.model.shared_options import FilterOptions
from paceline.model.stored import FailureRow, PointRow
from paceline.model.units import plural
from paceline.record.stores import open_store
from paceline.sources.commits import main_history, parse_commit
from paceline.sources.revisions import Revisions
from paceline.store.index import Index, open_index
from paceline.store.store import ProjectStore


def query(options: QueryOptions) -> dict[str, Any]:
    """Return the stored points that pass the filters, oldest first, as a dict of columns."""
    return as_columns(_select(options))


def export(options: QueryOptions, format: str, failures: bool) -> Iterator[bytes]:
    """Return the stored points, or the failures, as chunks of CSV or JSON Lines in UTF-8.

    Any error is raised before the first chunk.
    """
    selected = _select(options)
    batches = selected.failures() if failures else selected.points()
    if format == "csv":
        return exports.encode_csv(FailureRow if failures else PointRow, batches)
    return exports.encode_json_lines(batches)


def read_index(
    project_store: ProjectStore, options: FilterOptions, cases: NameFilter
) -> tuple[Index, Filter]:
    """Open the store's index, and return it with the filter that `options` describe."""
    if options.level is not None:
        require_one_of("level", options.level, LEVELS)
    since = None if options.since is None else parse_date(str(options.since))
    until = None if options.until is None else parse_date(str(options.until))
    if until and not re.search(r":|\d{9}|T\d", str(options.until)):
        until += timedelta(days=1, microseconds=-1)  # a date without a time includes the whole day
    index = open_index(project_store.store)
    return index, Filter(
        cases=cases,
        metric=options.metric,
        level=options.level,
        testbed=options.testbed,
        since=since,
        until=until,
        commits=None
        if options.commit is None
        else _resolve_commit_filter(project_store, index, options.commit),
        dirty=options.dirty,
    )


def _resolve_commit_filter(project_store: ProjectStore, index: Index, typed: str) -> frozenset[str]:
    """Return the commits that `--commit` selects: a revision, the start of a hash, or a range."""
    git, stored = project_store.project.git, index.commits()
    if ".." not in typed:
        name = typed if typed in stored else parse_commit(git, typed)
        return frozenset([name] if name in stored else (c for c in stored if c.startswith(name)))
    if git is None:
        raise UsageError(f"the range {typed} needs git; run this in the checkout, or use --since")
    return frozenset(Revisions(git, project_store.store.progress).commits_in_range(typed))


def main_line_of(project_store: ProjectStore, index: Index) -> list[str]:
    """Return the first-parent line of commits that orders the history, or nothing without git."""
    git = project_store.project.git
    return main_history(git, index.commits()) if git else []


def _select(options: QueryOptions) -> SelectedResults:
    """Return the stored results that pass the filters, and say why if there are none."""
    project_store = open_store(options.path, options.store, options.progress)
    index, wanted = read_index(project_store, options, options.name_filter())
    labels = [number for number, label in enumerate(index.labels) if wanted.admits_label(label)]
    ordered = order_runs(index.runs, main_line_of(project_store, index))
    selected = SelectedResults(
        index, labels, [n for n in ordered if wanted.admits_run(index.runs[n])]
    )
    for note in dirty_run_notes(selected, wanted):
        project_store.store.progress.warn(note)
    if not selected.count(selected.runs):
        project_store.store.progress.stage(
            explain_empty_result(index, wanted, str(project_store.store.address))
        )
    return selected


def dirty_run_notes(selected: SelectedResults, wanted: Filter) -> list[str]:
    """Return a note on how many results `--dirty` would add, or no note if it would add none."""
    with_dirty = structs.replace(wanted, dirty=True)
    runs = selected.index.runs.items()
    edited = [n for n, run in runs if with_dirty.admits_run(run) and not wanted.admits_run(run)]
    count = selected.count(edited)
    return [f"left out {plural(count, 'result')} from trees with edits; see --dirty"] * bool(count)


def explain_empty_result(index: Index, wanted: Filter, address: str) -> str:
    """Return a message that says why no result passed the filter, and what to try."""
    if not index.runs:
        return (
            f"the store {address} is empty, or does not exist; "
            "check --store, or record results with `paceline run`"
        )
    asked = {label.case for label in index.labels if wanted.cases.asks_for(label.case)}
    if asked and all(map(wanted.cases.excludes, asked)):
        return f"{wanted.cases.describe_exclusions()} leaves out every selected case"
    if not asked and (keywords := wanted.cases.keywords):
        names = {label.benchmark for label in index.labels}
        names |= {name.rpartition(".")[2] for name in names}
        advice = suggest_nearest(keywords[0], names, "`paceline export` lists everything")
        return f"no stored case has {keywords[0]!r} in its name; {advice}"
    if not asked and wanted.cases.regexes:
        request = wanted.cases.describe_request()
        return f"the store has no case {request}; `paceline export` lists everything"
    for what, typed, known in (
        ("metric", wanted.metric, {label.metric for label in index.labels}),
        ("testbed", wanted.testbed, {run.testbed for run in index.runs.values()}),
    ):
        if typed is not None and normalize_name(typed) not in map(normalize_name, known):
            others = f"there are {', '.join(sorted(known)[:8])}"
            return f"the store has no {what} {typed!r}; {suggest_nearest(typed, known, others)}"
    return "no stored result matches; `paceline store list` shows the runs"
