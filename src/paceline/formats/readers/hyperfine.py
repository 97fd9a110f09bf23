"""What hyperfine writes as JSON, CSV or Markdown. Each of its runs is a process."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from msgspec import Struct

from paceline.formats.embedded_tables import has_header, read_rows_under
from paceline.formats.format import Format, convert_json, first_item, has_keys, json_format
from paceline.formats.records import FormatError, Result
from paceline.formats.source import Source
from paceline.formats.tool_fields import parse_param

_HEADER = ("stddev", "command", "mean", "user", "system")
_COLUMNS = {"command", "mean", "stddev", "median", "user", "system", "min", "max"}
_TABLE = ("relative", "command")
_TABLE_HEADER = r"^[ \t]*\| *Command *\| *Mean \[\w+\] *\|.*Relative"
_METRICS = {"time_wall_clock": ("time", "s"), "memory_peak_resident": ("peak_memory", "B")}


class _Command(Struct):
    """One command's results, before hyperfine 2.0."""

    command: str
    mean: float
    median: float | None = None
    user: float | None = None
    system: float | None = None
    times: list[float] | None = None
    memory_usage_byte: list[float] | None = None
    exit_codes: list[int | None] = []
    parameters: dict[str, Any] = {}
    parameter: Any = None  # before 1.11 there was one, with no name


class _Quantity(Struct):
    value: float | None = None
    median: float | None = None
    unit: str = ""


class _CommandV2(Struct):
    """One command's results since hyperfine 2.0, which may measure more than time."""

    command: str
    name: str | None = None
    measurements: list[dict[str, _Quantity | int | None]] = []
    summary: dict[str, _Quantity | None] = {}
    parameters: dict[str, Any] = {}


def _detect(document: Any) -> bool:
    """Return whether the JSON is from `hyperfine --export-json`."""
    first = has_keys(document, "results") and first_item(document["results"])
    return any(has_keys(first, "command", key) for key in ("mean", "measurements", "summary"))


def _read_json(document: Any, source: Source) -> Iterator[Result]:
    """Yield each command's results, and warn of any that exited with an error."""
    for place, given in enumerate(
        convert_json(document.get("results"), list[dict[str, Any]], "results")
    ):
        if "measurements" in given or "summary" in given:
            new = convert_json(given, _CommandV2, f"results[{place}]")
            codes = [run.get("exit_code", 0) for run in new.measurements]
            yield from _make_v2_results(new)
        else:
            command = convert_json(given, _Command, f"results[{place}]")
            codes = [*command.exit_codes]
            yield from _make_results(command)
        if any(code != 0 for code in codes):
            source.warn(f"{given['command'][:80]!r} was timed although it did not exit with 0")


def _make_v2_results(command: _CommandV2) -> Iterator[Result]:
    """Yield a result for each quantity of each run, or of the summary if no runs are listed."""
    name = command.name or command.command
    params = {
        key: parse_param(value.get("value") if isinstance(value, dict) else value)
        for key, value in command.parameters.items()
    }
    runs: list[Mapping[str, object]] = [*command.measurements] or [command.summary]
    for process, run in enumerate(runs):
        for key, quantity in run.items():
            if isinstance(quantity, _Quantity):
                value = quantity.median if quantity.value is None else quantity.value
                metric, unit = _METRICS.get(key, (key, quantity.unit))
                if value is not None:
                    unit = quantity.unit or unit
                    yield Result(name, metric, (value,), unit, params, processes=(process,))


def _read_csv(source: Source) -> Iterator[Result]:
    """Yield the results in the output of `--export-csv`."""
    for line in read_rows_under(source, *_HEADER, own_columns=_COLUMNS):
        mean, median, user, system = map(line.number, ("mean", "median", "user", "system"))
        if mean is None:
            raise FormatError("the row has no mean", line.line)
        command = _Command(line.cells["command"], mean, median, user, system)
        for column, cell in line.cells.items():
            if column.casefold().startswith("parameter"):
                is_number = line.decimal_comma and re.fullmatch(r"-?\d+,\d+", cell)
                name = column[len("parameter_") :] or "parameter"
                command.parameters[name] = cell.replace(",", ".") if is_number else cell
        yield from _make_results(command)


def _read_markdown(source: Source) -> Iterator[Result]:
    """Yield each command's mean time in the output of `--export-markdown`."""
    for row in read_rows_under(source, *_TABLE):
        for column in (name for name in row.cells if name.startswith("mean [")):
            if mean := row.number(column):
                yield Result(row.name("command"), "time", (mean,), column[len("mean [") : -1])


def _make_results(command: _Command) -> Iterator[Result]:
    """Yield a command's wall time, processor time and peak memory."""
    given = command.parameters if command.parameter is None else {"parameter": command.parameter}
    params = {key: parse_param(value) for key, value in given.items()}
    times = command.times or [command.mean if command.median is None else command.median]
    cpu_times = [] if command.user is None else [command.user + (command.system or 0)]
    for metric, unit, samples in (
        ("time", "s", times),
        ("cpu_time", "s", cpu_times),
        ("peak_memory", "B", command.memory_usage_byte or []),
    ):
        processes = tuple(range(len(samples)))
        yield Result(command.command, metric, tuple(samples), unit, params, processes=processes)


FORMATS = (
    json_format("hyperfine", _detect, _read_json),
    Format("hyperfine", lambda source: has_header(source, *_HEADER), _read_csv),
    Format("hyperfine", lambda source: source.has(_TABLE_HEADER), _read_markdown, log=True),
)
