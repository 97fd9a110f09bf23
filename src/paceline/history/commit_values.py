"""Which results form one series, and what value a series has at each commit.

`show`, detection and the dashboard all build their series here, so that they agree.
"""

import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgspec
import numpy as np
from msgspec import structs
from numpy.typing import NDArray

from paceline.model.directions import stored_direction
from paceline.model.naming import normalize_name
from paceline.model.runs import SeriesKey, params_key
from paceline.model.stored import RunSummary
from paceline.store.index import Index
from paceline.store.index_catalog import Label
from paceline.store.index_columns import Columns, Floats, Rows, UInt32s

_HAS_FAILURES_ONLY = 1  # the recency of a label that never had a value; 0 is an unused label


def make_series_key(
    benchmark: str, params: bytes, metric: str, unit: str, version: str
) -> SeriesKey:
    """Return the key of a series, which is the same however the names' accents are encoded.

    `params` must come from `params_key`. Their text is the benchmark's input, so it is left as is.
    """
    return SeriesKey(normalize_name(benchmark), params, normalize_name(metric), unit, version)


def label_key(label: Label) -> SeriesKey:
    """Return the key of the series that the results with this label belong to."""
    params = _sort_params(label.params)
    return make_series_key(label.benchmark, params, label.metric, label.unit, label.version)


@functools.lru_cache(maxsize=2**16)
def _sort_params(params: bytes) -> bytes:
    return params_key(msgspec.json.decode(params))


def slot_key(run: RunSummary) -> str:
    """Return a key that the runs of one commit share. An edited or unnamed tree has its own."""
    return run.commit if run.commit and not run.dirty else run.id


class CommitValues(NamedTuple):
    """What each series of a testbed gave at each commit: a row a series, a column a commit."""

    values: Floats  # the median of the commit's runs; NaN in a gap or a failure
    failed: NDArray[np.bool_]  # it was tried, and no run gave a value
    texts: UInt32s  # in `Index.texts`: the latest value's definition, or else the failure's reason


class Layout:
    """Assigns each result of one testbed to a row, for its series, and a column, for its commit."""

    def __init__(
        self, index: Index, segments: Sequence[Columns], runs_by_column: Sequence[Sequence[int]]
    ) -> None:
        """`runs_by_column` has the numbers of each commit's runs, the latest last."""
        self._segments = segments
        self._column_of_run = np.full(index.numbers, -1)
        self._order_of_run = np.zeros(index.numbers, np.intp)  # among the runs of its commit
        for column, numbers in enumerate(runs_by_column):
            self._column_of_run[list(numbers)] = column
            self._order_of_run[list(numbers)] = range(len(numbers))
        self._has_several_runs = np.array([len(numbers) > 1 for numbers in runs_by_column])
        self._row_of_label, self.labels = _assign_rows(index.labels, self._recency(index))
        self.shape = len(self.labels), len(runs_by_column)

    def results(self) -> Iterator[tuple[Columns, Rows, Rows]]:
        """Yield each segment, this testbed's rows in it, and their cells in the flattened table."""
        for segment, rows in self._own_rows():
            row, column = self._row_of_label[segment.label[rows]], self._columns(segment, rows)
            yield segment, rows, row * self.shape[1] + column

    def commit_values(self) -> CommitValues:
        """Combine the results into one value, or one failure, for each series and commit."""
        values, texts = np.full(self.shape, np.nan), np.zeros(self.shape, np.uint32)
        tried = np.zeros(self.shape, bool)
        repeated = []
        for segment, rows, cells in self.results():
            run, value, text = segment.run[rows], segment.value[rows], segment.text[rows]
            values.put(cells, value)
            texts.put(cells, text)
            tried.put(cells, True)
            again = self._has_several_runs[self._column_of_run[run]]
            order = self._order_of_run[run[again]]
            repeated.append((cells[again], value[again], text[again], order))
        if repeated:
            _combine_repeats(values, texts, *map(np.concatenate, zip(*repeated, strict=True)))
        return CommitValues(values, tried & np.isnan(values), texts)

    def _own_rows(self) -> Iterator[tuple[Columns, Rows]]:
        """Yield each segment with the rows in it that come from this testbed's runs."""
        for segment in self._segments:
            yield segment, np.flatnonzero(self._column_of_run[segment.run] >= 0)

    def _columns(self, segment: Columns, rows: Rows) -> Rows:
        """Return the column of the commit that each of these results was measured at."""
        return self._column_of_run[segment.run[rows]]

    def _recency(self, index: Index) -> Rows:
        """Return a rank for each label of the index, which is higher the later its last value."""
        recency = np.zeros(len(index.labels), np.intp)
        for segment, rows in self._own_rows():
            has_value = ~np.isnan(segment.value[rows])
            ranks = _HAS_FAILURES_ONLY + has_value * (1 + self._columns(segment, rows))
            np.maximum.at(recency, segment.label[rows], ranks)
        return recency


def _assign_rows(labels: Sequence[Label], recency: Rows) -> tuple[Rows, list[Label]]:
    """Return the row of each label, and for each row the label of its latest value.

    Rows are sorted by name. A failure has no unit, so it joins the latest series of its version.
    """
    used = np.flatnonzero(recency)
    oldest_first = used[np.argsort(recency[used], kind="stable")].tolist()
    keys = {number: label_key(labels[number]) for number in oldest_first}
    names = {n: (key.benchmark, key.params, key.metric, key.version) for n, key in keys.items()}
    own_units = {n: key.unit for n, key in keys.items() if recency[n] > _HAS_FAILURES_ONLY}
    latest_units = {names[number]: unit for number, unit in own_units.items()}
    series = {n: (name, own_units.get(n, latest_units.get(name, ""))) for n, name in names.items()}
    latest_labels = {key: labels[number] for number, key in series.items()}
    rows = {key: row for row, key in enumerate(sorted(latest_labels))}
    row_of_label = np.zeros(len(labels), np.intp)
    row_of_label[list(series)] = [rows[key] for key in series.values()]
    return row_of_label, [_with_judged_direction(latest_labels[key]) for key in rows]


def _with_judged_direction(label: Label) -> Label:
    """Return the label with the direction in which its series is judged."""
    better = stored_direction(label.better, label.metric, label.unit, label.benchmark)
    return label if better == label.better else structs.replace(label, better=better)


def _combine_repeats(
    values: Floats, texts: UInt32s, cells: Rows, value: Floats, text: UInt32s, run_order: Rows
) -> None:
    """Fill the cells that several runs share with their median value and their latest text.

    A failure's reason is only kept where no run gave a value.
    """
    has_value = ~np.isnan(value)
    order = np.lexsort((run_order, has_value))
    texts.put(cells[order], text[order])
    cells, value = cells[has_value], value[has_value]
    order = np.lexsort((value, cells))
    distinct, first, counts = np.unique(cells[order], return_index=True, return_counts=True)
    low, high = value[order[first + (counts - 1) // 2]], value[order[first + counts // 2]]
    values.put(distinct, low / 2 + high / 2)
