"""`export`: stored points, or failures, as text."""

from collections.abc import Iterator, Sequence

from paceline.formats import exports
from paceline.history.selection import Filter
from paceline.model.cases import as_tuple
from paceline.model.progress import Progress
from paceline.model.stored import FailureRow, Row
from paceline.record.query import read_index, select
from paceline.record.stores import Location, open_store


def export(
    form: str = "jsonl",
    *,
    path: Location = ".",
    store: Location | None = None,
    keywords: Sequence[str] = (),
    metric: str | None = None,
    level: str | None = None,
    testbed: str | None = None,
    since: str | None = None,
    until: str | None = None,
    commit: str | None = None,
    dirty: bool = False,
    failures: bool = False,
    progress: Progress | None = None,
) -> Iterator[bytes]:
    """UTF-8, a part at a time. Any error is raised before the first."""
    opened = open_store(path, store, progress)
    wanted = Filter(as_tuple(keywords), metric, level, testbed, dirty=dirty)
    selected = select(opened, *read_index(opened, wanted, since, until, commit))
    batches = selected.failures() if failures else selected.points()
    if form == "csv":
        return exports.as_csv(FailureRow if failures else Row, batches)
    return exports.as_json_lines(batches)
