"""NVBench's JSON, in the layout of 2021 and in layout 1, and the Markdown that it prints."""

import re
from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from paceline.formats.format import Format, convert_json, first_item, has_keys, json_format
from paceline.formats.quantities import parse_param_cell
from paceline.formats.records import FormatError, Origin, Result
from paceline.formats.source import Source
from paceline.formats.tables.parser import markdown_cells
from paceline.formats.tool_units import RATE
from paceline.model.runs import Environment

# Each metric with its unit, and the summaries that hold it, by their tag or their former name.
_METRICS = {
    ("gpu_time", "s"): ("nv/cold/time/gpu/mean", "Average GPU Time (Cold)"),
    ("time", "s"): (
        "nv/cold/time/cpu/mean",
        "nv/cpu_only/time/cpu/mean",
        "Average CPU Time (Cold)",
    ),
    ("batch_gpu_time", "s"): ("nv/batch/time/gpu/mean", "Average GPU Time (Batch)"),
    ("throughput", RATE): (
        "nv/cold/bw/item_rate",
        "nv/cpu_only/bw/item_rate",
        "Element Throughput",
    ),
    ("bandwidth", "B/s"): (
        "nv/cold/bw/global/bytes_per_second",
        "nv/cpu_only/bw/global/bytes_per_second",
        "Average Global Memory Throughput",
    ),
}
_BY_TAG = {tag: metric for metric, tags in _METRICS.items() for tag in tags}
_AXES = {"int64": int, "float64": float}

_Named = list[dict[str, Any]] | dict[str, dict[str, Any]] | None

_HEADER = r"\| +Samples +\| +CPU Time +\| +Noise +\|"
_METRIC_OF_COLUMN = {
    "CPU Time": "time",
    "GPU Time": "gpu_time",
    "Batch GPU": "batch_gpu_time",
    "Elem/s": "throughput",
    "GlobalMem BW": "bandwidth",
}
_FIGURE = re.compile(r"(\d+(?:\.\d+)?) ?([kKMGT]?|[num]?s|[kKMGT]?i?B(?:/s)?)")


class _State(Struct):
    """One benchmark's results for one device and one value of each axis."""

    device: int | None = None
    axis_values: _Named = None
    summaries: _Named = None
    is_skipped: bool = False
    skip_reason: str = ""


class _Benchmark(Struct):
    name: str
    states: list[_State] | dict[str, _State] | None = None


class _Device(Struct):
    name: str


class _File(Struct):
    benchmarks: list[_Benchmark]
    devices: list[_Device] | None = None


def _is_json_report(document: Any) -> bool:
    return has_keys(document, "benchmarks") and has_keys(
        first_item(document["benchmarks"]), "states"
    )


def _read_json(document: Any, source: Source) -> Iterator[Result]:
    """Yield the known summaries of each state, with its axes and device as params."""
    file = convert_json(document, _File)
    # The commit under `meta` is NVBench's own.
    origin = Origin(environment=Environment(devices=tuple(d.name for d in file.devices or ())))
    for benchmark in file.benchmarks:
        name, states = benchmark.name, benchmark.states or []
        for state in states.values() if isinstance(states, dict) else states:
            params: dict[str, Any] = {
                axis: convert_json(each.get("value"), _AXES.get(each.get("type", ""), str), axis)
                for axis, each in _index_by("name", state.axis_values).items()
            }
            if state.device is not None:
                params["Device"] = state.device
            if state.is_skipped:
                reason = state.skip_reason or "it was skipped"
                skipped = not reason.startswith("Unexpected error")
                yield Result(name, params=params, origin=origin, failure=reason, skipped=skipped)
                continue
            for tag, summary in _index_by("tag", state.summaries).items():
                value = (
                    _index_by("name", summary.get("data", summary)).get("value", {}).get("value")
                )
                if tag in _BY_TAG and value is not None:
                    metric, unit = _BY_TAG[tag]
                    samples = (convert_json(value, float, tag),)
                    yield Result(name, metric, samples, unit, params, origin=origin)


def _index_by(key: str, named: _Named) -> dict[str, dict[str, Any]]:
    """Return the entries by their `key`. Layout 1 has lists where the older one has objects."""
    return named if isinstance(named, dict) else {each[key]: each for each in named or ()}


def _read_markdown(source: Source) -> Iterator[Result]:
    """Yield the results in the printed tables: a heading a benchmark, and a table a device."""
    name, columns = "", list[str]()
    device: dict[str, Any] = {}
    for line, padded in source.lines():
        text = padded.strip()
        if re.search(_HEADER, text):
            columns = markdown_cells(text)
            if not name:
                raise FormatError("a table has no heading above it, such as `## copy`", line)
        elif not text.startswith("|"):
            columns = []
            if text.startswith("## "):
                name, device = text[len("## ") :], {}
            elif found := re.match(r"### \[(\d{1,9})\] ", text):
                device = {"Device": int(found[1])}
        elif columns and text.strip("|-: "):
            cells = markdown_cells(text)
            if len(cells) != len(columns) or cells[-1]:
                raise FormatError("the row does not fill its columns; is it cut short?", line)
            row = list(zip(columns, cells, strict=True))
            params = _parse_axes(row[: columns.index("Samples")]) | device
            for column, cell in row:
                if column in _METRIC_OF_COLUMN and (figure := _FIGURE.fullmatch(cell)):
                    unit = figure[2] + RATE * (column == "Elem/s")
                    yield Result(name, _METRIC_OF_COLUMN[column], (float(figure[1]),), unit, params)


def _parse_axes(cells: list[tuple[str, str]]) -> dict[str, Any]:
    """Return the params in the cells before `Samples`.

    A size with a unit is a summary and not an axis. A power of two is printed as `2^3 = 8`.
    """
    return {
        column: parse_param_cell(cell.rpartition(" = ")[2])
        for column, cell in cells
        if cell and not re.fullmatch(r"[\d.]+ [KMGT]?i?B", cell)
    }


FORMATS = (
    json_format("nvbench", _is_json_report, _read_json),
    Format("nvbench", lambda source: source.has(_HEADER), _read_markdown, log=True),
)
