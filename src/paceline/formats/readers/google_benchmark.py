"""Google Benchmark's JSON, its CSV, and the table that it prints."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from paceline.formats.embedded_tables import has_header, read_rows_under
from paceline.formats.format import Format, convert_json, first_item, has_keys, json_format
from paceline.formats.records import FormatError, Origin, Result
from paceline.formats.source import Source
from paceline.formats.tool_fields import (
    find_commit_hash,
    parse_count,
    parse_optional_date,
    split_name_and_params,
)
from paceline.formats.tool_units import RATE
from paceline.model.directions import names_a_rate
from paceline.model.runs import Environment

_NAME = "google-benchmark"
_ARGUMENT = re.compile(r"([^:<>]+):(-?[\d.]+)")
_SETTINGS = ("repeats", "min_time", "min_warmup_time")  # they change nothing that is measured
_METRICS = {"real_time": "time", "bytes_per_second": "bandwidth", "items_per_second": "throughput"}
_RATE_NAME = re.compile(r"throughput|per[_ ]?sec", re.IGNORECASE)
_OVER_SECONDS = re.compile(r"/ ?s(ec)?$", re.IGNORECASE)

_CSV_HEADER = ("real_time", "cpu_time", "name", "iterations")
_TIMES = ("real_time", "cpu_time")
_NOT_MEASURED = {
    *("name", "run_name", "run_type", "family_index", "per_family_instance_index", "threads"),
    *("repetitions", "repetition_index", "iterations", "time_unit", "label", "aggregate_name"),
    *("aggregate_unit", "error_occurred", "error_message", "skipped", "skip_message"),
}
_COLUMNS = {*_NOT_MEASURED, *_TIMES, "bytes_per_second", "items_per_second"}

_CONSOLE_HEADER = r"^[ \t]*Benchmark[ \t]+Time(?:\((\w+)\))?[ \t]+CPU(?:\(\w+\))?[ \t]+Iterations"
_NUMBER = r"-?\d{1,30}(?:\.\d{1,30})?(?:e[-+]?\d{1,3})?"
_TIME = rf"({_NUMBER})(?: ?([num]?s|%))?"
_FIGURES = re.compile(rf"(?<=\S)\s+{_TIME}\s+{_TIME}\s+(\d{{1,20}})(?= |\t|$)")
_FAILED = re.compile(r"(?<=\S)\s+(ERROR OCCURRED|SKIPPED): '")
_VALUE = rf"({_NUMBER})([kKMGTPE]i?|[munpfa])?(B/s| items/s|/s|s|%)?(?=\s|$)"
_NAMED_COUNTER = re.compile(rf"\s+([^=\s][^=]{{0,200}})={_VALUE}")
_BARE_COUNTER = re.compile(rf"\s+{_VALUE}")
_POWERS = {letter: power for power, letter in enumerate("afpnum KMGTPE", start=-6)}
_OLD_RATES = {"B/s": "bytes_per_second", " items/s": "items_per_second"}
_COLUMN_WIDTH = 10


@dataclass
class _Row:
    """One repetition or aggregate of a benchmark, from any of the three layouts."""

    name: str
    values: dict[str, tuple[float, str]] = field(default_factory=dict)  # with their units
    iterations: float | None = None
    aggregate: str | None = None  # empty for a repetition; None where the layout does not say
    failure: str = ""
    skipped: bool = False


def _counter_unit(name: str, is_rate: bool = False) -> str:
    """Return a user counter's unit if it is a rate, and "" otherwise.

    JSON and CSV do not say which counters are rates, so there only the name can tell.
    """
    if not (
        is_rate or _RATE_NAME.search(name) or (_OVER_SECONDS.search(name) and names_a_rate(name))
    ):
        return ""
    return "B/s" if re.match(r"bytes(_per_second|/s)?$", name, re.IGNORECASE) else RATE


def _read_printed_origin(source: Source) -> Origin:
    """Return the date and the number of cores that are printed above the table."""
    date = re.search(r"^(\d[-\d/T:+ Z]{15,30})\n(?:Running |Run on \()", source.text, re.MULTILINE)
    cores = re.search(r"^Run on \((\d+) X ", source.text, re.MULTILINE)
    return Origin(
        measured=parse_optional_date(date and date[1], source),
        environment=Environment(cores=parse_count(cores and cores[1])),
    )


def _make_results(rows: Sequence[_Row], origin: Origin) -> Iterator[Result]:
    """Yield each repetition as a sample, or the median or mean where there are only aggregates."""
    _mark_aggregates(rows)
    kinds: dict[str, set[str | None]] = {}
    for row in rows:
        kinds.setdefault(row.name, set()).add(row.aggregate)
    for row in rows:
        best = next((kind for kind in ("", "median") if kind in kinds[row.name]), "mean")
        if row.aggregate != best:
            continue
        name, params = split_name_and_params(row.name, _ARGUMENT)
        params = {key: value for key, value in params.items() if key not in _SETTINGS}
        if row.failure:
            yield Result(
                name, params=params, origin=origin, failure=row.failure, skipped=row.skipped
            )
        else:
            for key, (value, unit) in row.values.items():
                yield Result(name, _METRICS.get(key, key), (value,), unit, params, origin=origin)


def _mark_aggregates(rows: Sequence[_Row]) -> None:
    """Set `aggregate` from the name's suffix, on the rows whose layout does not give it.

    The neighbouring rows decide, since `BM_mean` may be a benchmark and `BM_sum_max` a statistic.
    """
    names = {row.name for row in rows}
    base, iterations = "", None
    for row in (row for row in rows if row.aggregate is None):
        stem, _, suffix = row.name.rpartition("_")
        if suffix == "mean" and not names.isdisjoint((f"{stem}_stddev", f"{stem}_median")):
            base, iterations = stem, row.iterations
        elif not row.name.startswith(f"{base}_") or (
            row.iterations != iterations and suffix != "stddev"  # which once had no iterations
        ):
            base = ""
        if base and f"{row.name}_mean" not in names:
            row.name, row.aggregate = base, row.name[len(base) + 1 :]
        elif suffix in ("BigO", "RMS"):
            row.name, row.aggregate = stem, suffix
        else:
            row.aggregate = ""


def _is_json_report(document: Any) -> bool:
    if not has_keys(document, "benchmarks"):
        return False
    timed = has_keys(first_item(document["benchmarks"]), "name", "real_time", "cpu_time")
    return timed or has_keys(document.get("context"), "num_cpus", "mhz_per_cpu")


def _read_json(document: Any, source: Source) -> Iterator[Result]:
    """Return the results in the output of `--benchmark_format=json`."""
    context = convert_json(document.get("context", {}), dict[str, Any], "context")
    origin = Origin(
        commit=find_commit_hash(context),
        measured=parse_optional_date(context.get("date"), source),
        environment=Environment(cores=parse_count(context.get("num_cpus"))),
    )
    rows = []
    for entry in convert_json(document.get("benchmarks"), list[dict[str, Any]], "benchmarks"):
        numbers = {k: v for k, v in entry.items() if type(v) in (int, float)}
        numbers.update(
            {k: convert_json(entry[k], float, k) for k in _TIMES if entry.get(k) is not None}
        )
        row = _make_row(entry, numbers)
        if entry.get("run_type") == "iteration":
            row.aggregate = ""
        elif has_keys(entry, "aggregate_name", "run_name"):
            row.name, row.aggregate = str(entry["run_name"]), str(entry["aggregate_name"])
        rows.append(row)
    return _make_results(rows, origin)


def _read_csv(source: Source) -> Iterator[Result]:
    """Return the results in the output of `--benchmark_format=csv`."""
    rows = []
    for line in read_rows_under(source, *_CSV_HEADER, own_columns=_COLUMNS):
        if re.search("_(BigO|RMS)$", line.cells["name"]):
            continue
        numeric = [key for key in line.cells if key not in _NOT_MEASURED or key == "iterations"]
        numbers = {key: value for key in numeric if (value := line.number(key)) is not None}
        flag = line.cells.get("error_occurred", "").casefold()
        # A skipped benchmark has a message, and `false` here.
        facts = {"error_occurred": flag == "true", "skipped": flag == "false" and not numbers}
        try:
            rows.append(_make_row({**line.cells, **facts}, numbers))
        except FormatError as error:
            raise FormatError(error, line.line) from None
    return _make_results(rows, _read_printed_origin(source))


def _make_row(entry: Mapping[str, Any], numbers: Mapping[str, float]) -> _Row:
    """Make a row from a JSON or CSV entry and the numbers in it."""
    row = _Row(convert_json(entry.get("name"), str, "name"), iterations=numbers.get("iterations"))
    if entry.get("error_occurred") or entry.get("skipped"):
        row.skipped = not entry.get("error_occurred")
        row.failure = str(entry.get("error_message") or entry.get("skip_message") or "no reason")
        return row
    unit = entry.get("time_unit", "ns")  # the only one before 1.1
    if unit not in ("ns", "us", "ms", "s"):
        raise FormatError(f"{row.name[:80]} has the time_unit {unit!r:.40}, not ns, us, ms or s")
    for key, value in numbers.items():
        if key not in _NOT_MEASURED:
            row.values[key] = value, unit if key in _TIMES else _counter_unit(key)
    return row


def _read_console(source: Source) -> Iterator[Result]:
    """Return the results in the printed table."""
    rows: list[_Row] = []
    header, last = None, 0
    for number, line in source.lines():
        if found := re.match(_CONSOLE_HEADER, line):
            header = found
        elif row := _parse_console_row(line, header):
            rows.append(row)
            last = number
        elif number == last + 1 and re.fullmatch(r"\w\S*(\s+[\d.]+( [num]?s?)?){0,2}", line):
            source.refuse_if_cut(number)
    return _make_results(rows, _read_printed_origin(source))


def _parse_console_row(line: str, header: re.Match[str] | None) -> _Row | None:
    """Parse a line of the printed table, or return None if it is not a row."""
    if failed := _FAILED.search(line):
        reason = line[failed.end() :].removesuffix("'") or "no reason"
        return _Row(line[: failed.start()].strip(), failure=reason, skipped=failed[1] == "SKIPPED")
    found = _FIGURES.search(line)
    old_unit = header and header[1]
    if not (found and (found[2] or old_unit) and (found[4] or old_unit)):
        return None
    row = _Row(line[: found.start()].strip(), iterations=int(found[5]))
    row.values["real_time"] = float(found[1]), found[2] or old_unit or ""
    row.values["cpu_time"] = float(found[3]), found[4] or old_unit or ""
    columns = header.string[header.end() :] if header else ""
    row.values.update(_parse_counters(line[found.end() :], "" if "..." in columns else columns))
    return row


def _parse_counters(text: str, columns: str) -> Iterator[tuple[str, tuple[float, str]]]:
    """Yield the name, value and unit of each counter after a row's iterations.

    A counter is printed as `name=value`, or under its heading in the header's rest, `columns`.
    """
    place = 0
    while found := _BARE_COUNTER.match(text, place) or _NAMED_COUNTER.match(text, place):
        *named, number, prefix, suffix = found.groups("")
        if named:
            name = named[0]
        elif suffix in _OLD_RATES:
            name = _OLD_RATES[suffix]
        elif columns:
            # A padded value is as wide as its heading, which may have spaces in it.
            width = len(found[0]) if found[0].startswith("  ") else _COLUMN_WIDTH + 1
            end = (columns + " ").find(" ", min(width, len(columns)))
            name, columns = columns[:end].strip(), columns[end:]
        else:
            return  # the label
        place = found.end()
        # Before 1.8.3 the binary prefixes of bytes had no `i`.
        binary = prefix.endswith("i") or name == "bytes_per_second" or suffix in _OLD_RATES
        power = _POWERS[prefix[:1].replace("k", "K") or " "]
        value = float(Decimal(number) * Decimal(1024 if binary and power > 0 else 1000) ** power)
        yield name, (value, "s" if suffix == "s" else _counter_unit(name, suffix.endswith("/s")))


FORMATS = (
    json_format(_NAME, _is_json_report, _read_json),
    Format(_NAME, lambda source: has_header(source, *_CSV_HEADER), _read_csv),
    Format(_NAME, lambda source: source.has(_CONSOLE_HEADER), _read_console, log=True),
)
