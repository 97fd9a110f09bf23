"""Reading a store: `query`, and the selection that `export` and `show` share with it."""

import re
from collections.abc import Sequence
from datetime import date, datetime, timedelta
from typing import Any

from msgspec import structs

from paceline.formats.dates import parse_date
from paceline.history.frames import as_columns
from paceline.history.order import in_order
from paceline.history.selection import Filter, Selected
from paceline.model.cases import as_tuple, require_one_of
from paceline.model.errors import UsageError, suggestion
from paceline.model.naming import LEVELS
from paceline.model.progress import Progress
from paceline.model.spelling import composed, contains
from paceline.model.units import plural
from paceline.record.stores import Location, open_store
from paceline.sources.commits import main_line, named_commit
from paceline.sources.revisions import Revisions
from paceline.store.index import Index, open_index
from paceline.store.store import ProjectStore

Day = str | date | datetime


def query(
    store: Location | None = None,
    *,
    path: Location = ".",
    keywords: Sequence[str] = (),
    metric: str | None = None,
    level: str | None = None,
    testbed: str | None = None,
    since: Day | None = None,
    until: Day | None = None,
    commit: str | None = None,
    dirty: bool = False,
    progress: Progress | None = None,
) -> dict[str, Any]:
    """Stored points, oldest first, as columns for `pandas.DataFrame` or `polars.DataFrame`."""
    opened = open_store(path, store, progress)
    wanted = Filter(as_tuple(keywords), metric, level, testbed, dirty=dirty)
    return as_columns(select(opened, *read_index(opened, wanted, since, until, commit)))


def read_index(
    opened: ProjectStore, wanted: Filter, since: Day | None, until: Day | None, commit: str | None
) -> tuple[Index, Filter]:
    """The index, and the filter with the dates and commits that the user typed."""
    if wanted.level is not None:
        require_one_of("level", wanted.level, LEVELS)
    end = None if until is None else parse_date(str(until))
    if end and not re.search(r":|\d{9}|T\d", str(until)):  # a day is meant to its end
        end += timedelta(days=1, microseconds=-1)
    wanted = structs.replace(
        wanted, since=None if since is None else parse_date(str(since)), until=end
    )
    index = open_index(opened.log)
    commits = None if commit is None else _commits(opened, index, commit)
    return index, structs.replace(wanted, commits=commits)


def _commits(opened: ProjectStore, index: Index, typed: str) -> frozenset[str]:
    git, stored = opened.project.git, index.commits()
    if ".." not in typed:
        name = typed if typed in stored else named_commit(git, typed)
        return frozenset([name] if name in stored else (c for c in stored if c.startswith(name)))
    if git is None:
        raise UsageError(f"the range {typed} needs the project's checkout; or use --since")
    return frozenset(Revisions(git, opened.log.progress).span(typed))


def line_of(opened: ProjectStore, index: Index) -> list[str]:
    git = opened.project.git
    return main_line(git, index.commits()) if git else []


def select(opened: ProjectStore, index: Index, wanted: Filter) -> Selected:
    labels = [number for number, label in enumerate(index.labels) if wanted.admits_label(label)]
    ordered = in_order(index.runs, line_of(opened, index))
    selected = Selected(index, labels, [n for n in ordered if wanted.admits_run(index.runs[n])])
    for note in left_out(selected, wanted):
        opened.log.progress.warn(note)
    if not selected.count(selected.runs):
        opened.log.progress.stage(why_empty(index, wanted, str(opened.log.address)))
    return selected


def left_out(selected: Selected, wanted: Filter) -> list[str]:
    with_dirty = structs.replace(wanted, dirty=True)
    runs = selected.index.runs.items()
    edited = [n for n, run in runs if with_dirty.admits_run(run) and not wanted.admits_run(run)]
    count = selected.count(edited)
    return [f"left out {plural(count, 'result')} from trees with edits; see --dirty"] * bool(count)


def why_empty(index: Index, wanted: Filter, address: str) -> str:
    if not index.runs:
        return f"the store {address} is empty, or does not exist; see --store, or `paceline run`"
    cases = {form for label in index.labels for form in (label.benchmark, label.case)}
    if wanted.keywords and not any(
        contains(case, word) for word in wanted.keywords for case in cases
    ):
        names = {label.benchmark for label in index.labels}
        names |= {name.rpartition(".")[2] for name in names}
        way_out = suggestion(wanted.keywords[0], names, "`paceline export` lists everything")
        return f"no stored case has {wanted.keywords[0]!r} in its name; {way_out}"
    for what, typed, known in (
        ("metric", wanted.metric, {label.metric for label in index.labels}),
        ("testbed", wanted.testbed, {run.testbed for run in index.runs.values()}),
    ):
        if typed is not None and composed(typed) not in map(composed, known):
            others = f"there are {', '.join(sorted(known)[:8])}"
            return f"the store has no {what} {typed!r}; {suggestion(typed, known, others)}"
    return "no stored result matches; `paceline store list` shows the runs"
