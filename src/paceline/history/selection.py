"""Reads the points of the index that pass a filter, in the order of history."""

from collections.abc import Iterator, Sequence
from datetime import datetime

import numpy as np
from msgspec import Raw, Struct

from paceline.model.name_filter import NameFilter
from paceline.model.naming import normalize_name
from paceline.model.stored import FailureRow, PointRow, RunSummary
from paceline.store.index import Index
from paceline.store.index_catalog import Label
from paceline.store.index_columns import Columns, Rows, join_columns

_BATCH_ROWS = 200_000


class Filter(Struct, frozen=True):
    """The conditions that `show` and `export` select results by. One that is unset admits all."""

    cases: NameFilter = NameFilter()
    metric: str | None = None
    level: str | None = None
    testbed: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    commits: frozenset[str] | None = None
    dirty: bool = False  # whether runs of edited trees pass

    def admits_label(self, label: Label) -> bool:
        return (
            self.cases.names(label.case)
            and (self.metric is None or normalize_name(self.metric) == normalize_name(label.metric))
            and self.level in (None, label.level)
        )

    def admits_run(self, run: RunSummary) -> bool:
        return (
            run.retracted is None
            and (self.dirty or not run.dirty)
            and (
                self.testbed is None or normalize_name(self.testbed) == normalize_name(run.testbed)
            )
            and (self.since is None or self.since <= run.date)
            and (self.until is None or run.date <= self.until)
            and (self.commits is None or run.commit in self.commits)
        )


class SelectedResults:
    """The index's results that have one of some labels and come from one of some runs."""

    def __init__(self, index: Index, labels: Sequence[int], runs: Sequence[int]) -> None:
        """`labels` and `runs` are numbers in the index. `runs` are in the order to read them in."""
        self.index, self.runs = index, runs
        wanted = np.array(labels, np.uint32)
        self._rows: list[Rows | None] = [
            None if len(labels) == len(index.labels) else part.rows_with_labels(wanted)
            for part in index.segments
        ]
        self._run_of = [
            part.run if rows is None else part.run[rows]
            for part, rows in zip(index.segments, self._rows, strict=True)
        ]
        self._counts = np.zeros(index.numbers, np.intp)
        for numbers in self._run_of:
            self._counts += np.bincount(numbers, minlength=index.numbers)
        names = sorted(labels, key=lambda number: _sort_key(index.labels[number]))
        self._label_ranks = np.zeros(len(index.labels), np.intp)
        self._label_ranks[names] = np.arange(len(names))

    def count(self, runs: Sequence[int]) -> int:
        """Return how many points and failures with the selected labels these runs have."""
        return int(self._counts[list(runs)].sum())

    def batches(self) -> Iterator[Columns]:
        """Yield the results by run and then by name, a few runs at a time to limit the memory."""
        batch, size = [], 0
        for number in self.runs:
            if self._counts[number]:
                batch.append(number)
                size += self._counts[number]
            if size >= _BATCH_ROWS:
                yield self._rows_of_runs(batch)
                batch, size = [], 0
        if batch:
            yield self._rows_of_runs(batch)

    def _rows_of_runs(self, runs: Sequence[int]) -> Columns:
        """Return the selected results of these runs, sorted by run and then by name."""
        ranks = np.zeros(self.index.numbers, np.intp)
        ranks[list(runs)] = np.arange(1, len(runs) + 1)
        inside, parts = ranks > 0, []
        for part, rows, numbers in zip(self.index.segments, self._rows, self._run_of, strict=True):
            found = np.flatnonzero(inside[numbers])
            parts.append(part.take(found if rows is None else rows[found]))
        whole = join_columns(parts)
        return whole.take(np.lexsort((self._label_ranks[whole.label], ranks[whole.run])))

    def points(self) -> Iterator[list[PointRow]]:
        """Yield the results that have a value, in batches, as rows for export."""
        for batch in self.batches():
            samples, starts = batch.samples.tolist(), batch.starts.tolist()
            columns = (column.tolist() for column in (batch.value, batch.ratio, batch.error))
            cells = zip(self._labels_and_runs(batch), *columns, starts, starts[1:], strict=False)
            yield [
                PointRow(
                    label.benchmark,
                    Raw(label.params),
                    label.metric,
                    label.unit,
                    value,
                    run.commit,
                    run.testbed,
                    run.date,
                    label.better,
                    label.level,
                    label.version,
                    samples[start:end],
                    run.measured,
                    run.id,
                    run.dirty,
                    label.implementation,
                    *(_paired_fields(run, ratio, error) if ratio > 0 else (None, None, None)),
                )
                for (label, run), value, ratio, error, start, end in cells
                if end > start
            ]

    def failures(self) -> Iterator[list[FailureRow]]:
        """Yield the failures, in batches, as rows for export."""
        for batch in self.batches():
            failed = batch.take(np.flatnonzero(np.isnan(batch.value)))
            yield [
                FailureRow(
                    label.benchmark,
                    Raw(label.params),
                    label.metric,
                    self.index.texts[text],
                    run.commit,
                    run.testbed,
                    run.date,
                    label.version,
                    run.measured,
                    run.id,
                    run.dirty,
                )
                for (label, run), text in zip(
                    self._labels_and_runs(failed), failed.text, strict=True
                )
            ]

    def _labels_and_runs(self, batch: Columns) -> Iterator[tuple[Label, RunSummary]]:
        """Yield the label and the run of each result in a batch."""
        labels = map(self.index.labels.__getitem__, batch.label.tolist())
        return zip(labels, map(self.index.runs.__getitem__, batch.run.tolist()), strict=True)


def _paired_fields(run: RunSummary, ratio: float, error: float) -> tuple[str, float, float]:
    """Return a point's reference commit, ratio and error, to the index's six digits."""
    return run.reference, float(f"{ratio:.6g}"), float(f"{error:.6g}")


def _sort_key(label: Label) -> tuple[object, ...]:
    """Return a key that sorts labels by content, so that a rebuilt index gives the same order."""
    return label.case, label.metric, label.unit, label.version, label.level, label.better or ""
