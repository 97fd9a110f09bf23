"""The index's catalog: what the numbers in its columns stand for, and which files it covers."""

import functools
import itertools
import operator
from collections.abc import Callable, Iterable
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct

from paceline.model.metrics import Direction
from paceline.model.naming import case_name
from paceline.model.runs import FORMAT, Annotation, Point, Run
from paceline.model.stored import RunSummary
from paceline.store.files import parse_params, parse_thresholds
from paceline.store.index_columns import Columns, from_samples
from paceline.store.rows import summarise_run

# Raise the last number with any change to what the index holds, or to which files are readable.
INDEX_VERSION = f"{FORMAT} 5"


class Label(Struct, frozen=True, array_like=True, gc=False):
    """Everything that describes a point apart from its numbers. Many points share one label."""

    benchmark: str
    params: bytes  # JSON
    metric: str
    unit: str
    better: Direction | None
    level: str
    version: str
    implementation: str
    logged_by: str  # the case, for a metric that one logged
    thresholds: bytes  # JSON
    case: str  # the name that benchmark and params make


class Entry(Struct, frozen=True, array_like=True, gc=False):
    """What one file of the store holds: a run's number, an annotation, or why it is unreadable."""

    stamp: str
    run: int | None = None
    annotation: tuple[str, Annotation] | None = None
    problem: str | None = None


class SegmentFile(Struct, frozen=True, array_like=True):
    """The name and size of one file of the index's columns."""

    name: str
    rows: int
    samples: int


class Catalog(Struct):
    """The index's tables of files, runs, labels and texts, which its columns refer to by number."""

    layout: str = INDEX_VERSION
    files: dict[str, Entry] = {}
    runs: list[RunSummary] = []  # some of which may have left the store
    environment_of: list[int] = []  # by run
    environments: list[bytes] = []  # JSON
    labels: list[Label] = []
    texts: list[str] = []
    segments: list[SegmentFile] = []


class _RawParamsPoint(Point, frozen=True, gc=False):
    """A point whose params and thresholds are left as undecoded JSON."""

    params: msgspec.Raw = msgspec.Raw(b"{}")  # type: ignore[assignment]
    thresholds: msgspec.Raw = msgspec.Raw(b"{}")  # type: ignore[assignment]


class RawParamsRun(Run, frozen=True):
    """A run whose points' params are left undecoded, as decoding would be most of indexing."""

    points: tuple[_RawParamsPoint, ...] = ()


class _Numbering(dict[Any, int]):
    """Maps keys to numbers, and calls `assign` for the number of a key that is new."""

    def __init__(self, known: Iterable[Any], assign: Callable[[Any], int]) -> None:
        super().__init__(zip(known, itertools.count()))
        self._assign = assign

    def __missing__(self, key: Any) -> int:
        number = self[key] = self._assign(key)
        return number


class RunEncoder:
    """Turns runs into columns, and adds their new labels and texts to the catalog."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        known = [msgspec.structs.astuple(label)[:-1] for label in catalog.labels]
        self._labels = _Numbering(known, self._add_label)
        self._texts = _Numbering(catalog.texts, functools.partial(_append, catalog.texts))
        self._environments = _Numbering(
            catalog.environments, functools.partial(_append, catalog.environments)
        )

    def add(self, run_id: str, run: RawParamsRun) -> Columns:
        """Add a run to the catalog and return its rows. Raise `BadFile` if a point is invalid."""
        encode, labels, points = msgspec.json.Encoder().encode, self._labels, run.points
        label = [
            labels[
                p.benchmark,
                bytes(p.params),
                p.metric,
                p.unit,
                p.better,
                p.level,
                p.version,
                p.implementation,
                p.case,
                bytes(p.thresholds),
            ]
            for p in points
        ]
        label += [
            labels[m.benchmark, encode(m.params), m.metric, "", None, "", m.version, "", "", b"{}"]
            for m in run.failures
        ]
        text = [self._texts[point.definition] for point in points]
        text += [self._texts[miss.reason] for miss in run.failures]
        samples = [*map(operator.attrgetter("samples"), points), *[()] * len(run.failures)]
        counts = np.fromiter(map(len, samples), np.intp, len(samples))
        flat = np.fromiter(itertools.chain.from_iterable(samples), np.float64, counts.sum())
        self._catalog.runs.append(summarise_run(run_id, run))
        self._catalog.environment_of.append(self._environments[encode(run.environment)])
        paired = [(point.ratio, point.error) for point in points] if run.reference else []
        return from_samples(label, len(self._catalog.runs) - 1, text, counts, flat, paired)

    def _add_label(self, key: Any) -> int:
        """Return the number of a new label, adding it unless only its JSON spacing is new."""
        benchmark, written, *rest = key
        params = parse_params(written)
        parse_thresholds(rest[-1])
        if (compact := msgspec.json.encode(params)) != written:
            return self._labels[benchmark, compact, *rest]
        self._catalog.labels.append(msgspec.convert([*key, case_name(benchmark, params)], Label))
        return len(self._catalog.labels) - 1


def _append(known: list[Any], item: Any) -> int:
    """Append an item to a list, and return its position."""
    known.append(item)
    return len(known) - 1
