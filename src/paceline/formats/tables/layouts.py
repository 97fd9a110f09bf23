"""Converts a table as someone laid it out, long or wide, to rows as `export` writes them."""

import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from paceline.formats.quantities import parse_param_cell, parse_quantity, require_one_unit
from paceline.formats.records import FormatError
from paceline.formats.tables.columns import (
    ROLES,
    Column,
    is_status_column,
    normalize_unit_case,
    parse_column,
    parse_status,
)
from paceline.formats.tables.parser import Cells, Record
from paceline.formats.tables.preview import DATE, Notation, TablePreview, is_absent, strip_spread
from paceline.formats.tables.totals import TOTALS_WARNING, TotalsDetector, is_summary_label
from paceline.formats.tool_units import (
    OPERATIONS,
    metric_for_unit,
    operation_count_warning,
    parse_tool_unit,
    scale_exactly,
)
from paceline.formats.truncation import CUT_MESSAGE, DOUBTFUL_MESSAGE
from paceline.model.directions import implied_direction
from paceline.model.errors import UsageError
from paceline.model.naming import normalize_name

_PREVIEW_ROWS = 1000
_FAILED = re.compile(r"(fail|error|oom|time ?out|crash|out of memory)\D{0,100}", re.IGNORECASE)
_COMMIT = re.compile(r"(?=.*\d)(?=.*[a-f])[0-9a-f]{7,40}", re.IGNORECASE)
_STATISTICS = ("median", "mean", "average", "avg")
_LOCATING_ROLES = ("metric", "commit", "date", "testbed")  # a row of totals leaves these empty
_REPEAT_COUNTERS = re.compile(
    r"run|runs|run_id|trial|repeat|rep|repetition|iteration|iter|round|sample"
)
_AMOUNTS = ("count", "iterations", "iters", "range")  # may size the work, or only the timing loop
_BETTER = {"lower": "low|small|less|min", "higher": "high|big|more|max|larg|great"}

MORE_PARAMS = "more params"  # params that have their own columns; exported rows lack this cell

Warn = Callable[[str], None]


def to_export_rows(records: Iterable[Record], warn: Warn) -> Iterator[Record]:
    """Yield a record with the columns of `export` for each value in the table.

    A record with no cells stands for a row that has no value.
    """
    rest = iter(records)
    top = list(itertools.islice(rest, _PREVIEW_ROWS))
    preview = TablePreview(top)
    layouts: dict[tuple[str, ...], _Layout | None] = {}
    for record in itertools.chain(top, rest):
        names = tuple(record.cells)
        try:
            if names not in layouts:
                layouts[names] = None if _is_exported(names) else _Layout(record, preview, warn)
            if record.ending != "whole" and _last_column_is_measured(names, layouts[names]):
                if record.ending == "cut":
                    raise UsageError(CUT_MESSAGE)
                warn(DOUBTFUL_MESSAGE)
            if layout := layouts[names]:
                yield from layout.rows(record)
            else:
                cells = dict(zip(map(str.casefold, names), record.cells.values(), strict=True))
                yield Record(record.line, preview.with_iso_date(cells), preview.notation(record)[0])
        except UsageError as error:
            raise FormatError(error, record.line) from None
        except (OverflowError, RecursionError):
            raise FormatError("the row has a huge number or deep nesting", record.line) from None


def _last_column_is_measured(names: Sequence[str], layout: "_Layout | None") -> bool:
    """Return whether the last column holds measured values, which a cut file would falsify."""
    return names[-1] in layout.measures if layout else names[-1].casefold() == "value"


def _is_exported(names: Sequence[str]) -> bool:
    """Return whether `export` wrote these columns. Its rows are read back with no guessing."""
    folded = {name.casefold() for name in names}
    export_only = {
        "params",
        "samples",
        "reason",
        "measured",
        "reference",
        "dirty",
        "version",
        "ratio",
    }
    return not names or ({"benchmark", "metric"} <= folded and not folded.isdisjoint(export_only))


class _Layout:
    """The role of each column in a plain table: a name, a param, a measured value and so on."""

    def __init__(self, record: Record, preview: TablePreview, warn: Warn) -> None:
        self._preview, self._warn = preview, warn
        self._totals = TotalsDetector()
        self._statuses = [
            n
            for n in record.cells
            if is_status_column(parse_column(n).name, preview.columns.get(n, []))
        ]
        columns = {name: parse_column(name) for name in record.cells if name not in self._statuses}
        self._roles: dict[str, str] = {}
        for role, usual in ROLES.items():
            fitting = (n for word in usual.split() for n in columns if columns[n].name == word)
            if (name := next(fitting, None)) is not None:
                self._roles[role] = name
        for name in filter(preview.has_dates, columns):
            self._roles.setdefault("date", name)
        for name in (n for n, column in columns.items() if column.name in ("version", "tag")):
            self._roles.setdefault("commit", name)
        if "benchmark" not in self._roles and (name := self._find_name_column(columns)):
            self._roles["benchmark"] = name
        if "benchmark" not in self._roles and (name := self._roles.get("value")):
            column = columns[name]
            if column.unit and column.unit == normalize_unit_case(name):
                # A header that is only a unit, such as `TFLOPS`, is a benchmark like the others.
                columns[name] = column._replace(
                    name=metric_for_unit(column.unit), label=name.strip()
                )
                del self._roles["value"]
        self.measures = {n: columns[n] for role, n in self._roles.items() if role == "value"}
        self._params: dict[str, str] = {}
        for name, column in columns.items():
            if name not in self._roles.values():
                self._classify_column(name, column, record)
        self._find_swept_params(columns, record)
        if "benchmark" in self._roles and not (
            self.measures or self._roles.keys() & {"samples", "reason"}
        ):
            raise UsageError("the row has no value; name a column `value`, or `time (ms)`")
        if "benchmark" not in self._roles and "value" in self._roles:
            raise UsageError("the row has no benchmark; name a column `benchmark` or `name`")

    def _find_name_column(self, columns: dict[str, Column]) -> str | None:
        """Return the text column that names the benchmarks, or None if the headers name them."""
        is_history = self._roles.keys() & {"commit", "date"}
        is_metric = (implied_direction(column.name) for column in columns.values() if column.unit)
        if is_history and "value" not in self._roles and not all([*is_metric] or [False]):
            return None
        texts = [
            name
            for name, column in columns.items()
            if name not in self._roles.values()
            and not (column.role or column.unit or column.is_remark or column.is_bookkeeping)
            and not (is_history and column.is_setting)
            and self._preview.has_text(name)
        ]
        return min(texts, key=lambda name: columns[name].is_setting, default=None)

    def _find_swept_params(self, columns: dict[str, Column], record: Record) -> None:
        """Turn an unrecognised column of numbers into a param if it alone tells rows apart.

        Otherwise the rows of different cases would be pooled as samples, and one would hide
        another.
        """
        identifying = [name for role, name in self._roles.items() if role != "value"]
        identifying += [
            name for name, column in columns.items() if _REPEAT_COUNTERS.fullmatch(column.name)
        ]
        unknown = [
            name
            for name, column in self.measures.items()
            if column.unit in ("", "%")
            and not (column.role or implied_direction(column.label))
            and not _is_commit_or_date(column)
            and all(unit in ("", "%") for _, unit in self._preview.quantities(name, record))
        ]
        if len(unknown) == len(self.measures):  # one of them must be what was measured
            unknown = unknown[:-1] if "benchmark" in self._roles else []
        for name in unknown:
            if self._preview.varies_within(name, [*identifying, *self._params]):
                self._warn(
                    f"took {name[:80]!r} for a param, since it tells apart rows of one name; "
                    "if it was measured, number the repeats in a column `run`"
                )
                self._params[name] = self.measures.pop(name).name
        for name in (name for name, column in columns.items() if column.name in _AMOUNTS):
            if self._preview.varies_within(name, [*identifying, *self._params]):
                self._warn(
                    f"rows that differ only in {name[:80]!r} were taken for samples of one case; "
                    "if it is a param, name it `n`"
                )

    def _find_failure(self, cells: Cells) -> str | None:
        """Return why a row's run failed, "" if it succeeded, or None if it was skipped."""
        for name in self._statuses:
            status, cell = parse_status(parse_column(name).name, cells[name]), str(cells[name])
            if status != "skipped" and is_absent(cells[name]):
                continue
            if status == "failed":
                return cell if parse_column(name).name == "status" else f"{name}: {cell}"
            if status == "skipped":
                return None
            if status == "unknown":
                self._warn(f"took rows whose {name[:80]} is {cell[:40]!r} for successful ones")
        return ""

    def _classify_column(self, name: str, column: Column, record: Record) -> None:
        """Record a column that has no role as a measured value or as a param, or ignore it."""
        if column.name in ("error", "err") and self._preview.quantities(name, record):
            self._warn(
                f"ignored the column {name[:80]!r}, as the spread of a value; if it was measured, "
                "say of what, as in `test_error`"
            )
        if column.is_bookkeeping or column.name in _STATISTICS:
            return
        if column.is_remark or column.role not in (None, "benchmark", "value"):
            self._warn(f"ignored the column {name[:80]!r}")
            return
        # `size (MB)` may be what was put in, or what came out.
        identifying = (n for role, n in self._roles.items() if role != "value")
        is_size = parse_tool_unit(column.unit)[0] == "B" and column._replace(unit="").is_setting
        if is_size and self._preview.varies_within(name, identifying):
            self._params[name] = f"{column.name}_{column.unit.casefold()}"
            return
        numbers = [] if column.is_setting else self._preview.quantities(name, record)
        first = self._preview.columns.get(name, [None])[0]
        has_units = any(parse_tool_unit(unit)[0].endswith(("s", "B")) for _, unit in numbers)
        # `precision` may be fp16, and `loss` may name a function.
        is_word = isinstance(first, str) and first[:1].isalpha() and not _FAILED.fullmatch(first)
        if has_units or (column.is_measure and (numbers or column.unit or not is_word)):
            self.measures[name] = column
        elif not numbers or any(unit not in ("", "%") for _, unit in numbers):
            self._params[name] = column.name
        elif "benchmark" not in self._roles or _is_commit_or_date(column):
            self.measures[name] = column
        elif "value" in self._roles:
            self._params[name] = column.name
        elif all(value.is_integer() for value, _ in numbers):
            self._warn(f"took {name[:80]!r} for a param; give it a unit if it was measured")
            self._params[name] = column.name
        else:
            self.measures[name] = column

    def rows(self, record: Record) -> Iterator[Record]:
        """Yield a record with the columns of `export` for each measured cell of one row."""
        cells, notation = record.cells, self._preview.notation(record)
        shared = {role: cells[name] for role, name in self._roles.items() if role != "value"}
        if is_summary_label(shared.get("commit")) or is_summary_label(shared.get("date")):
            self._warn(TOTALS_WARNING)
            return
        if isinstance(name := shared.get("benchmark"), str):
            shared["benchmark"] = normalize_name(name).replace("\xa0", " ")
            has_gaps = not all(shared.get(role, 1) for role in _LOCATING_ROLES)
            values = {n: cells[n] for n in self.measures}
            if self._totals.is_total(name, values, notation[0], has_gaps):
                self._warn(TOTALS_WARNING)
                return
        shared = self._preview.with_iso_date(shared)
        own = {
            p: parse_param_cell(cells[n], notation[0])
            for n, p in self._params.items()
            if cells[n] not in (None, "")
        }
        shared[MORE_PARAMS] = own
        if "better" in shared:
            shared["better"] = _stated_direction(self._roles["better"], shared["better"])
        given = {n: column for n, column in self.measures.items() if not is_absent(cells[n])}
        if (failure := self._find_failure(cells)) != "":  # its numbers are not real measurements
            failed = {**shared, "samples": None, "reason": failure}
            for column in (given or self.measures).values():
                yield Record(record.line, self._make_row(failed, column, None, notation))
            return
        for header, column in given.items():
            yield Record(record.line, self._make_row(shared, column, cells[header], notation))
        if not given and "benchmark" not in shared:
            yield Record(record.line, {})
        elif not given:
            listed = shared.get("samples") or shared.get("reason")
            row = self._make_row(shared, parse_column("value"), None, notation) if listed else {}
            yield Record(record.line, row)

    def _make_row(self, shared: Cells, column: Column, cell: Any, notation: Notation) -> Cells:
        """Add one cell's samples, unit, metric and direction to the cells that its row shares."""
        row = dict(shared)
        is_main = column.role == "value" or "value" not in self._roles
        listed = _parse_sample_list(row.get("samples")) if column.role == "value" else []
        unit = column.unit or (str(row.get("unit") or "").strip() if is_main else "")
        if isinstance(cell, str) and _FAILED.fullmatch(cell):
            row["reason"], values = cell, []
        else:
            values = listed or _parse_sample_list(cell) or ([] if cell in (None, []) else [cell])
        row["samples"], row["unit"] = _convert_samples(values, unit, notation)
        if "benchmark" not in row:
            row["benchmark"], named = column.label, ""
        elif _is_commit_or_date(column):
            row["commit" if _COMMIT.fullmatch(column.label) else "date"], named = column.label, ""
        else:
            named = "" if column.role == "value" else column.name
        given = "" if named and not is_main else row.get("metric")
        row["metric"] = named or given or metric_for_unit(row["unit"])
        if named and given:
            row["metric"] = given if len(self.measures) == 1 else f"{given}_{named}"
        metric = str(row["metric"])
        if row["unit"] == OPERATIONS:
            self._warn(operation_count_warning(metric))
        # The header as written may say more than the metric's name: `FID ↓`, `free memory (MB)`.
        if not row.get("better") and ("benchmark" not in shared or metric == column.name):
            row["better"] = implied_direction(column.label, row["unit"], str(row["benchmark"]))
        needs_unit = re.search(r"time|latency|duration|mem|^value$", metric)
        if values and needs_unit and not row["unit"] and row.get("better") != "higher":
            self._warn(
                f"{metric[:80]!r} has values with no unit, which are kept as they are; give the "
                "unit in the header, as in `time (ms)`, in the cell, or in a column `unit`"
            )
        return row


def _stated_direction(header: str, cell: Any) -> str:
    """Read a cell of `better`, or the true or false of a column such as `higher_is_better`."""
    answer, name = "" if cell is None else str(cell).casefold(), parse_column(header).name
    is_flag = name.endswith("_is_better") and bool(answer)
    words = name if is_flag else answer
    direction = next((key for key, starts in _BETTER.items() if re.match(starts, words)), answer)
    if not is_flag or answer in ("true", "yes", "1"):
        return direction
    if answer in ("false", "no", "0"):
        return "lower" if direction == "higher" else "higher"
    raise UsageError(f"{header[:80]} must be true, false or empty, not {answer[:40]!r}")


def _is_commit_or_date(column: Column) -> bool:
    """Return whether the header is itself a commit or a date."""
    return bool(_COMMIT.fullmatch(column.label) or DATE.fullmatch(column.label))


def _parse_sample_list(cell: Any) -> list[Any]:
    """Return the items of a cell that is a list. A single number, which is a count, gives none."""
    if isinstance(cell, str) and cell.startswith("["):
        return [item for item in re.split(r"[\[\],;]\s*", cell) if item]
    return cell if isinstance(cell, list) else []


def _convert_samples(
    values: Sequence[Any], unit: str, notation: Notation
) -> tuple[list[float], str]:
    """Parse the values, and return them in their base unit along with that unit."""
    samples, bases = [], {parse_tool_unit(normalize_unit_case(unit))[0]} if unit else set()
    for value in values:
        if type(value) in (int, float):
            number, own = float(value), ""
        else:
            number, own = parse_quantity(strip_spread(str(value)), *notation)
        base, scale = parse_tool_unit(normalize_unit_case(own or unit))
        samples.append(number if scale == 1 else scale_exactly(number, scale))
        bases.add(base)
    return samples, require_one_unit(bases)
