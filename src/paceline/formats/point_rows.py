"""Gathers a table's rows into runs: those that `export` writes, and those of plain tables."""

import itertools
import json
import math
import re
import statistics
from array import array
from collections.abc import Iterator
from datetime import datetime
from typing import Any, BinaryIO, NamedTuple

import msgspec
from msgspec import structs

from paceline.formats.dates import parse_date_cell
from paceline.formats.layouts import MORE_PARAMS, as_exported
from paceline.formats.quantities import parse_samples
from paceline.formats.records import FormatError, UnknownFormat
from paceline.formats.tables import PADDING, Cells, Record, is_header, read_table
from paceline.formats.tidying import MAX_PARAMS_DEPTH
from paceline.model.base_units import in_base_unit
from paceline.model.directions import implied_direction
from paceline.model.errors import UsageError
from paceline.model.metrics import Direction
from paceline.model.naming import MAX_NAME, stable
from paceline.model.runs import Miss, Point, series_key
from paceline.model.stored import FailureRow, Row
from paceline.model.texts import deeper_than, storable

_OF_SERIES = ("benchmark", "params", "metric", "better", "level", "version", "implementation")
_OF_RUN = ("run", "commit", "testbed", "date", "measured", "dirty")
_KNOWN = {*Row.__struct_fields__, *FailureRow.__struct_fields__, "case", MORE_PARAMS}
_NESTED = ("points", "failures", "results", "benchmarks", "rows", "records", "data")
_DIRECTIONS: dict[str, Direction | None] = {"lower": "lower", "higher": "higher", "": None}
_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False, "": False}
_MOST_WARNINGS = 10
_FEWEST_DIGITS = 3  # a spreadsheet saves 0.0000123456 as 1.23E-05


class RowOrigin(NamedTuple):
    """What rows of one run share. An empty text is one that the file does not give."""

    run: str
    commit: str
    testbed: str
    date: datetime | None
    measured: datetime | None
    dirty: bool


class Group:
    """Packed tightly, since a file may have millions of rows in any order."""

    def __init__(self) -> None:
        self.kinds: list[Point] = []  # shared between groups, and without their samples
        self.ends, self.samples = array("L"), array("d")
        self.failures: list[Miss] = []
        self.reference = ""
        self.is_plain = False  # so rows that repeat a series are its samples

    def points(self) -> Iterator[Point]:
        series: dict[object, tuple[Point, list[float]]] = {}
        for kind, start, end in zip(self.kinds, [0, *self.ends], self.ends, strict=False):
            key = series_key(kind) if self.is_plain else start
            series.setdefault(key, (kind, []))[1].extend(self.samples[start:end])
        return (structs.replace(kind, samples=tuple(samples)) for kind, samples in series.values())


class Gathered:
    def __init__(self) -> None:
        self.groups: dict[RowOrigin, Group] = {}
        self._columns: set[str] = set()
        self._empty = self._edited = 0
        self._warnings: dict[str, None] = {}
        self._kinds: dict[bytes, Point] = {}
        self._by_cells: dict[bytes, Group] = {}

    def add(self, record: Record) -> None:
        cells = record.cells
        if not cells:
            self._empty += 1
            return
        self._columns.update(cells)
        unit = _text(cells, "unit")
        samples, unit = self._samples(cells, unit, record.decimal_comma)
        # Most rows repeat the cells of earlier ones, which need not be read again.
        key = msgspec.msgpack.encode([unit, cells.get(MORE_PARAMS), *map(cells.get, _OF_SERIES)])
        kind = self._kinds.get(key) or self._kinds.setdefault(key, _kind(cells, unit))
        if not samples and not _text(cells, "reason", math.inf):
            self._empty += 1
            return
        key = msgspec.msgpack.encode([*map(cells.get, _OF_RUN)])
        group = self._by_cells.get(key)
        if group is None:
            group = self._by_cells[key] = self.groups.setdefault(_origin(cells), Group())
        if samples:
            if cells.get("ratio") and (reference := _commit(_text(cells, "reference"))):
                kind, group.reference = _with_ratio(kind, record), reference
            group.is_plain = MORE_PARAMS in cells
            group.kinds.append(kind)
            group.samples.extend(samples)
            group.ends.append(len(group.samples))
        else:
            reason = _text(cells, "reason", math.inf)
            group.failures.append(
                Miss(kind.benchmark, reason, kind.params, kind.metric, kind.version)
            )

    def _samples(self, cells: Cells, unit: str, comma: bool) -> tuple[tuple[float, ...], str]:
        typed = cells.get("value")
        value, base = _numbers([] if typed in (None, "") else [typed], unit, comma)
        listed = cells.get("samples")
        if isinstance(listed, str):
            listed = _json_cell(listed, "samples") if listed else None
        if listed is None or listed == []:
            return value, base
        if not isinstance(listed, list):
            raise UsageError("samples must be a list, such as [1.5, 1.6]")
        samples, own = _numbers(listed, unit, comma)
        if value and not (own == base and _rounds_to(statistics.median(samples), value[0])):
            self._edited += 1
            return value, base
        return samples, own

    def warn(self, text: str) -> None:
        self._warnings[text] = None

    def warnings(self) -> Iterator[str]:
        yield from itertools.islice(self._warnings, _MOST_WARNINGS)
        if unknown := sorted(self._columns - _KNOWN):
            yield f"ignored the columns {', '.join(unknown)[:200]}; params go in `params`, as JSON"
        if self._empty:
            yield f"left out {self._empty:,} of its rows, which have no value"
        if self._edited:
            yield f"`value` was kept where `samples` disagrees: {self._edited:,} of its rows"


def read_rows(file: BinaryIO) -> Gathered:
    gathered, records = Gathered(), read_table(file, _NESTED)
    first = next((record for record in records if record.cells), None)
    if first is None or not is_header(first.cells, first.cells.values()):
        raise UnknownFormat(
            "found no rows, and no format that is known; a plain table needs a header and rows "
            "below it, with a column of names and one of values, such as benchmark,time (ms)",
            first.line if first else 1,
        )
    for record in as_exported(itertools.chain([first], records), gathered.warn):
        try:
            gathered.add(record)
        except UsageError as error:
            raise FormatError(error, record.line) from None
        except (UnicodeError, OverflowError, RecursionError):
            raise FormatError(
                "it has broken text, a huge number or deep nesting", record.line
            ) from None
    if not gathered.groups:
        raise FormatError("none of its rows has a value", first.line)
    return gathered


def _text(cells: Cells, name: str, longest: float = MAX_NAME) -> str:
    value = cells.get(name)
    if isinstance(value, list | dict):
        raise UsageError(f"{name} must be text")
    text = "" if value is None else storable(str(value)).strip(PADDING)
    if len(text) > longest:
        raise UsageError(f"{name} is longer than {MAX_NAME:,} characters")
    return text


def _json_cell(text: str, name: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        example = '{"n": 64}' if name == "params" else "[1.5, 1.6]"
        raise UsageError(f"{name} must be JSON, such as {example}, not {text[:40]!r}") from None


def _numbers(values: list[Any], unit: str, comma: bool) -> tuple[tuple[float, ...], str]:
    if {float, int}.issuperset(map(type, values)):
        converted, base = in_base_unit(map(float, values), unit)
        if all(map(math.isfinite, converted)):
            return converted, base
    return parse_samples([str(value)[:200] for value in values], unit, comma)


def _rounds_to(exact: float, shown: float) -> bool:
    if exact == shown:
        return True
    digits = len(re.sub(r"e.*|\D", "", repr(shown)).strip("0"))
    rounded = float(f"{exact:.{max(digits, _FEWEST_DIGITS)}g}")
    return math.isclose(rounded, shown, rel_tol=1e-12)


def _kind(cells: Cells, unit: str) -> Point:
    benchmark, metric = _text(cells, "benchmark"), _text(cells, "metric")
    for name, text in (("benchmark", benchmark), ("metric", metric)):
        if not text:
            raise UsageError(f"the row has no {name}; each needs benchmark, metric and value")
    if cells.keys().isdisjoint(("value", "samples", "reason")):
        raise UsageError("the row has no value; each needs benchmark, metric and value")
    params = cells.get("params") or {}
    params = _json_cell(params, "params") if isinstance(params, str) else params
    params = {**params, **cells.get(MORE_PARAMS, {})} if isinstance(params, dict) else params
    if not isinstance(params, dict) or deeper_than(params, MAX_PARAMS_DEPTH + 1):
        raise UsageError(
            f'params must be an object, such as {{"n": 64}}, at most {MAX_PARAMS_DEPTH} deep'
        )
    word = _text(cells, "better").casefold()
    if word not in _DIRECTIONS:
        raise UsageError(f"better must be lower, higher or empty, not {word[:40]!r}")
    better = _DIRECTIONS[word] or implied_direction(metric, unit, benchmark)
    params = {stable(name): stable(value) for name, value in params.items()}
    level = _text(cells, "level").casefold()
    return Point(
        benchmark,
        metric,
        (),
        params,
        unit,
        better,
        level,
        _text(cells, "version"),
        implementation=_text(cells, "implementation", math.inf),
    )


def _with_ratio(kind: Point, record: Record) -> Point:
    typed = [record.cells["ratio"], record.cells.get("error") or 0]
    (ratio, error), _ = _numbers(typed, "", record.decimal_comma)
    if ratio <= 0 or error < 0:
        raise UsageError("ratio must be above zero, and error not below it")
    return structs.replace(kind, ratio=ratio, error=error)


def _commit(text: str) -> str:
    if re.fullmatch(r"\d[.,]\d+E\+\d+", text):
        raise UsageError(f"a spreadsheet has turned the commit into the number {text}; restore it")
    return text.lower() if re.fullmatch(r"[0-9a-fA-F]{7,64}", text) else text


def _origin(cells: Cells) -> RowOrigin:
    run, commit, testbed, date, measured, dirty = (_text(cells, name) for name in _OF_RUN)
    if dirty.casefold() not in _TRUTH:
        raise UsageError(f"dirty must be true or false, not {dirty[:40]!r}")
    return RowOrigin(
        run.lower(),
        _commit(commit),
        testbed,
        parse_date_cell(date) if date else None,
        parse_date_cell(measured) if measured else None,
        _TRUTH[dirty.casefold()],
    )
