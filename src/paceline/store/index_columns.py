"""The index's points as NumPy arrays.

A segment is a file of these arrays, sorted by label, which is read through a memory map. That is
quicker to build and to read than Parquet or DuckDB and needs no further dependency, at the price of
a larger cache. The `engines` scenario in benchmarks/reach compares the three.
"""

import mmap
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Float32s = NDArray[np.float32]
UInt32s = NDArray[np.uint32]
Rows = NDArray[np.intp]

_LARGEST_RATIO = 1e30  # it must fit in a float32


class Columns(NamedTuple):
    """Points and failures as arrays, with one row for each.

    The samples of row i are `samples[starts[i] : starts[i + 1]]`. A failure has no samples, and its
    value is NaN.
    """

    value: Floats
    samples: Floats
    ratio: Float32s  # to the run's reference; NaN where it has none
    error: Float32s
    label: UInt32s
    run: UInt32s
    text: UInt32s  # a point's definition, or a failure's reason
    starts: UInt32s

    @property
    def rows(self) -> int:
        """Return the number of rows."""
        return len(self.label)

    def take(self, rows: Rows) -> "Columns":
        """Return the given rows, with their samples, as new columns."""
        first = self.starts[rows].astype(np.intp)
        counts = self.starts[rows + 1] - first
        starts = _start_offsets(counts)
        samples = self.samples[_concatenated_ranges(first, counts)]
        by_row = (column[rows] for column in self[2:-1])
        return Columns._make((self.value[rows], samples, *by_row, starts))

    def rows_with_labels(self, labels: UInt32s) -> Rows:
        """Return the rows of a segment that have these labels.

        A binary search finds them, so that only their pages of the file are read.
        """
        first = self.label.searchsorted(labels, "left")
        return _concatenated_ranges(first, self.label.searchsorted(labels, "right") - first)


def _concatenated_ranges(first: Rows, counts: Rows) -> Rows:
    """Return the indices of the ranges that begin at `first` and have these lengths, end to end."""
    before = np.cumsum(counts) - counts
    indices: Rows = np.repeat(first - before, counts) + np.arange(counts.sum())
    return indices


def _start_offsets(counts: Rows) -> UInt32s:
    """Return where each row's samples start, followed by the total, from the rows' counts."""
    return np.concatenate([[0], np.cumsum(counts)]).astype(np.uint32)


def from_samples(
    label: Sequence[int],
    run: int,
    text: Sequence[int],
    counts: Rows,
    samples: Floats,
    paired: Sequence[tuple[float | None, float]] = (),
) -> Columns:
    """Return the columns of one run, in which each row's value is the median of its samples.

    `counts` says how many of `samples` each row has. `paired` has the ratio and the error of the
    first rows.
    """
    starts = _start_offsets(counts)
    value = np.full(len(counts), np.nan)
    for count in set(counts.tolist()) - {0}:
        rows = np.flatnonzero(counts == count)
        ordered = np.sort(samples[starts[rows, None] + np.arange(count)], axis=1)
        low, high = ordered[:, (count - 1) // 2], ordered[:, count // 2]
        value[rows] = low if count % 2 else low / 2 + high / 2
    runs = np.full(len(counts), run, np.uint32)
    ratios = np.full((len(counts), 2), np.nan, np.float32)
    ratios[: len(paired)] = np.array(paired, np.float64).reshape(-1, 2).clip(0, _LARGEST_RATIO)
    numbers = np.array(label, np.uint32), runs, np.array(text, np.uint32)
    return Columns(value, samples, ratios[:, 0], ratios[:, 1], *numbers, starts)


def join_columns(parts: Sequence[Columns]) -> Columns:
    """Return the rows of all the parts as one set of columns."""
    parts = parts or [from_samples((), 0, (), np.zeros(0, np.intp), np.zeros(0))]
    counts = np.concatenate([np.diff(part.starts) for part in parts]).astype(np.intp)
    columns = (np.concatenate(same) for same in list(zip(*parts, strict=True))[:-1])
    return Columns._make((*columns, _start_offsets(counts)))


def as_segment(parts: Sequence[Columns]) -> Columns:
    """Join the parts, and sort their rows by label."""
    whole = join_columns(parts)
    return whole.take(np.argsort(whole.label, kind="stable"))


def segment_bytes(segment: Columns) -> bytes:
    """Return the content of a segment's file: its arrays, one after another."""
    return b"".join(column.data for column in segment)


def map_segment(path: Path, rows: int, samples: int) -> Columns:
    """Map a segment's file into memory; raise `OSError` or `ValueError` if it is unusable."""
    with path.open("rb") as file:
        mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    floats = np.frombuffer(mapped, np.float64, rows + samples)
    singles = np.frombuffer(mapped, np.float32, 2 * rows, floats.nbytes)
    numbers = np.frombuffer(mapped, np.uint32, offset=floats.nbytes + singles.nbytes)
    if len(numbers) != 4 * rows + 1 or numbers[-1] != samples:
        raise ValueError(f"{path} is damaged")
    rest = np.split(numbers, [rows, 2 * rows, 3 * rows])
    return Columns(floats[:rows], floats[rows:], singles[:rows], singles[rows:], *rest)
