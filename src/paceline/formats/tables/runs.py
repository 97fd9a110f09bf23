"""Groups a table's rows into runs, whether `export` or a person wrote the table."""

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
from paceline.formats.normalization import MAX_PARAMS_DEPTH
from paceline.formats.quantities import parse_samples
from paceline.formats.records import FormatError, UnknownFormat
from paceline.formats.tables.layouts import MORE_PARAMS, to_export_rows
from paceline.formats.tables.parser import PADDING, Cells, Record, is_header, read_table
from paceline.model.directions import implied_direction
from paceline.model.errors import UsageError
from paceline.model.metrics import Direction
from paceline.model.naming import MAX_NAME, stable_value
from paceline.model.runs import Miss, Point, series_key
from paceline.model.stored import FailureRow, PointRow
from paceline.model.texts import escape_surrogates, is_deeper_than
from paceline.model.units import in_base_unit

_SERIES_COLUMNS = ("benchmark", "params", "metric", "better", "level", "version", "implementation")
_RUN_COLUMNS = ("run", "commit", "testbed", "date", "measured", "dirty")
_KNOWN_COLUMNS = {*PointRow.__struct_fields__, *FailureRow.__struct_fields__, "case", MORE_PARAMS}
_ROW_LIST_KEYS = ("points", "failures", "results", "benchmarks", "rows", "records", "data")
_DIRECTIONS: dict[str, Direction | None] = {"lower": "lower", "higher": "higher", "": None}
_BOOLEANS = {
    "true": True,
    "yes": True,
    "1": True,
    "false": False,
    "no": False,
    "0": False,
    "": False,
}
_MAX_WARNINGS = 10
_MIN_DIGITS = 3  # a spreadsheet saves 0.0000123456 as 1.23E-05


class RowOrigin(NamedTuple):
    """What rows of one run share. An empty text is one that the file does not give."""

    run: str
    commit: str
    testbed: str
    date: datetime | None
    measured: datetime | None
    dirty: bool


class RunRows:
    """The rows of one run, packed in arrays because a file may have millions in any order."""

    def __init__(self) -> None:
        self.templates: list[Point] = []  # a point without samples for each row; runs share them
        self.samples = array("d")
        self.ends = array("L")  # where each row's samples end
        self.failures: list[Miss] = []
        self.reference = ""
        self.is_plain = False  # in a plain table, rows that repeat a series are its samples

    def points(self) -> Iterator[Point]:
        """Return the run's points, with their samples."""
        series: dict[object, tuple[Point, list[float]]] = {}
        for template, start, end in zip(self.templates, [0, *self.ends], self.ends, strict=False):
            key = series_key(template) if self.is_plain else start
            series.setdefault(key, (template, []))[1].extend(self.samples[start:end])
        return (
            structs.replace(template, samples=tuple(samples))
            for template, samples in series.values()
        )


class TableRuns:
    """The runs in a table, by their origin, and the warnings about its rows."""

    def __init__(self) -> None:
        self.groups: dict[RowOrigin, RunRows] = {}
        self._columns: set[str] = set()
        self._empty = self._edited = 0
        self._warnings: dict[str, None] = {}
        self._templates: dict[bytes, Point] = {}
        self._by_cells: dict[bytes, RunRows] = {}

    def add(self, record: Record) -> None:
        """Add a row with the columns of `export` to its run, as a point or as a failure."""
        cells = record.cells
        if not cells:
            self._empty += 1
            return
        self._columns.update(cells)
        unit = _read_text(cells, "unit")
        samples, unit = self._read_samples(cells, unit, record.decimal_comma)
        # Most rows repeat the cells of earlier ones, which need not be read again.
        key = msgspec.msgpack.encode(
            [unit, cells.get(MORE_PARAMS), *map(cells.get, _SERIES_COLUMNS)]
        )
        template = self._templates.get(key) or self._templates.setdefault(
            key, _make_template(cells, unit)
        )
        if not samples and not _read_text(cells, "reason", math.inf):
            self._empty += 1
            return
        key = msgspec.msgpack.encode([*map(cells.get, _RUN_COLUMNS)])
        group = self._by_cells.get(key)
        if group is None:
            group = self._by_cells[key] = self.groups.setdefault(_read_origin(cells), RunRows())
        if samples:
            if cells.get("ratio") and (
                reference := _normalize_commit(_read_text(cells, "reference"))
            ):
                template, group.reference = _with_ratio(template, record), reference
            group.is_plain = MORE_PARAMS in cells
            group.templates.append(template)
            group.samples.extend(samples)
            group.ends.append(len(group.samples))
        else:
            reason = _read_text(cells, "reason", math.inf)
            group.failures.append(
                Miss(template.benchmark, reason, template.params, template.metric, template.version)
            )

    def _read_samples(self, cells: Cells, unit: str, comma: bool) -> tuple[tuple[float, ...], str]:
        """Return a row's samples and base unit. A `value` that was edited wins over `samples`."""
        written = cells.get("value")
        value, base = _parse_numbers([] if written in (None, "") else [written], unit, comma)
        listed = cells.get("samples")
        if isinstance(listed, str):
            listed = _parse_json_cell(listed, "samples") if listed else None
        if listed is None or listed == []:
            return value, base
        if not isinstance(listed, list):
            raise UsageError("samples must be a list, such as [1.5, 1.6]")
        samples, own = _parse_numbers(listed, unit, comma)
        if value and not (own == base and _rounds_to(statistics.median(samples), value[0])):
            self._edited += 1
            return value, base
        return samples, own

    def warn(self, text: str) -> None:
        self._warnings[text] = None

    def warnings(self) -> Iterator[str]:
        """Yield the warnings for the whole table, once every row has been added."""
        yield from itertools.islice(self._warnings, _MAX_WARNINGS)
        if unknown := sorted(self._columns - _KNOWN_COLUMNS):
            yield f"ignored the columns {', '.join(unknown)[:200]}; params go in `params`, as JSON"
        if self._empty:
            yield f"left out {self._empty:,} of its rows, which have no value"
        if self._edited:
            yield f"`value` was kept where `samples` disagrees: {self._edited:,} of its rows"


def read_rows(file: BinaryIO) -> TableRuns:
    """Read a table into runs. Raise `UnknownFormat` if the file has no header and rows."""
    table, records = TableRuns(), read_table(file, _ROW_LIST_KEYS)
    first = next((record for record in records if record.cells), None)
    if first is None or not is_header(first.cells, first.cells.values()):
        raise UnknownFormat(
            "found no rows, and no format that is known; a plain table needs a header and rows "
            "below it, with a column of names and one of values, such as benchmark,time (ms)",
            first.line if first else 1,
        )
    for record in to_export_rows(itertools.chain([first], records), table.warn):
        try:
            table.add(record)
        except UsageError as error:
            raise FormatError(error, record.line) from None
        except (UnicodeError, OverflowError, RecursionError):
            raise FormatError(
                "the row has invalid Unicode, a huge number or deep nesting", record.line
            ) from None
    if not table.groups:
        raise FormatError("none of its rows has a value", first.line)
    return table


def _read_text(cells: Cells, name: str, longest: float = MAX_NAME) -> str:
    """Return the stripped text in a column, or "". Raise if it is too long, or a list or object."""
    value = cells.get(name)
    if isinstance(value, list | dict):
        raise UsageError(f"{name} must be text")
    text = "" if value is None else escape_surrogates(str(value)).strip(PADDING)
    if len(text) > longest:
        raise UsageError(f"{name} is longer than {MAX_NAME:,} characters")
    return text


def _parse_json_cell(text: str, name: str) -> Any:
    """Parse the JSON in a cell of the column `params` or `samples`."""
    try:
        return json.loads(text)
    except ValueError:
        example = '{"n": 64}' if name == "params" else "[1.5, 1.6]"
        raise UsageError(f"{name} must be JSON, such as {example}, not {text[:40]!r}") from None


def _parse_numbers(values: list[Any], unit: str, comma: bool) -> tuple[tuple[float, ...], str]:
    """Return numbers, or texts of numbers, in their base unit along with that unit."""
    if {float, int}.issuperset(map(type, values)):
        converted, base = in_base_unit(map(float, values), unit)
        if all(map(math.isfinite, converted)):
            return converted, base
    return parse_samples([str(value)[:200] for value in values], unit, comma)


def _rounds_to(exact: float, shown: float) -> bool:
    """Return whether `shown` is `exact`, rounded to as many digits as `shown` has."""
    if exact == shown:
        return True
    digits = len(re.sub(r"e.*|\D", "", repr(shown)).strip("0"))
    rounded = float(f"{exact:.{max(digits, _MIN_DIGITS)}g}")
    return math.isclose(rounded, shown, rel_tol=1e-12)


def _make_template(cells: Cells, unit: str) -> Point:
    """Check the cells that name a row's series, and return them as a point with no samples."""
    benchmark, metric = _read_text(cells, "benchmark"), _read_text(cells, "metric")
    for name, text in (("benchmark", benchmark), ("metric", metric)):
        if not text:
            raise UsageError(f"the row has no {name}; each needs benchmark, metric and value")
    if cells.keys().isdisjoint(("value", "samples", "reason")):
        raise UsageError("the row has no value; each needs benchmark, metric and value")
    params = cells.get("params") or {}
    params = _parse_json_cell(params, "params") if isinstance(params, str) else params
    params = {**params, **cells.get(MORE_PARAMS, {})} if isinstance(params, dict) else params
    if not isinstance(params, dict) or is_deeper_than(params, MAX_PARAMS_DEPTH + 1):
        raise UsageError(
            f'params must be an object, such as {{"n": 64}}, at most {MAX_PARAMS_DEPTH} deep'
        )
    word = _read_text(cells, "better").casefold()
    if word not in _DIRECTIONS:
        raise UsageError(f"better must be lower, higher or empty, not {word[:40]!r}")
    better = _DIRECTIONS[word] or implied_direction(metric, unit, benchmark)
    params = {stable_value(name): stable_value(value) for name, value in params.items()}
    level = _read_text(cells, "level").casefold()
    return Point(
        benchmark,
        metric,
        (),
        params,
        unit,
        better,
        level,
        _read_text(cells, "version"),
        implementation=_read_text(cells, "implementation", math.inf),
    )


def _with_ratio(template: Point, record: Record) -> Point:
    """Return the point with the row's ratio to the reference commit, and that ratio's error."""
    written = [record.cells["ratio"], record.cells.get("error") or 0]
    (ratio, error), _ = _parse_numbers(written, "", record.decimal_comma)
    if ratio <= 0 or error < 0:
        raise UsageError("ratio must be above zero, and error not below it")
    return structs.replace(template, ratio=ratio, error=error)


def _normalize_commit(text: str) -> str:
    """Return a hash in lower case and other names as they are. Refuse one such as `1.2E+07`."""
    if re.fullmatch(r"\d[.,]\d+E\+\d+", text):
        raise UsageError(f"a spreadsheet has turned the commit into the number {text}; restore it")
    return text.lower() if re.fullmatch(r"[0-9a-fA-F]{7,64}", text) else text


def _read_origin(cells: Cells) -> RowOrigin:
    """Return the run, commit, testbed and dates that a row gives."""
    run, commit, testbed, date, measured, dirty = (_read_text(cells, name) for name in _RUN_COLUMNS)
    if dirty.casefold() not in _BOOLEANS:
        raise UsageError(f"dirty must be true or false, not {dirty[:40]!r}")
    return RowOrigin(
        run.lower(),
        _normalize_commit(commit),
        testbed,
        parse_date_cell(date) if date else None,
        parse_date_cell(measured) if measured else None,
        _BOOLEANS[dirty.casefold()],
    )
