"""PyTorch's operator_benchmark: its console output, its CSV and its `--output-json`."""

import re
from collections.abc import Iterator
from typing import Any

from paceline.formats.embedded_tables import has_header, parse_number, read_rows_under
from paceline.formats.format import Format, convert_json, first_item, has_keys, json_format
from paceline.formats.records import FormatError, Result
from paceline.formats.source import Source

_NAME = "pytorch-operator-benchmark"
_COLUMNS = ("benchmarking module name", "case name", "execution time")
_EXTRAS = {
    "peak memory (kb)": ("peak_memory", "KiB"),
    "memory bandwidth (gb/s)": ("bandwidth", "GB/s"),
}
_HEADING = re.compile(r"\s*# (?:Benchmarking (?P<framework>\w+)|(?P<key>Mode|Name)): *(?P<text>.*)")
_TIME = re.compile(r"(Forward|Backward) Execution Time \((\w+)\) *: *(\S+)")


def _make_params(backward: bool, mode: str, framework: str = "") -> dict[str, Any]:
    """Return a case's pass, and its mode and framework unless those are the defaults.

    The inputs are not params: they are spelled out in the case's name, which is all that the CSV
    has of them.
    """
    params = {"pass": "backward" if backward else "forward"}
    if mode.casefold() not in ("", "eager"):
        params["mode"] = mode.casefold()
    if framework.casefold() not in ("", "pytorch"):
        params["framework"] = framework
    return params


def _read_console(source: Source) -> Iterator[Result]:
    """Yield the time, memory and bandwidth that are printed under each case's heading."""
    heading: dict[str, str] = {}
    params: dict[str, Any] = {}
    waiting = 0  # the line of a case that has no time yet
    for line, text in source.lines():
        if found := _HEADING.match(text):
            if found["framework"]:
                heading, params = {"framework": found["framework"]}, {}
            heading[found["key"] or "module"], waiting = found["text"], line
        elif (found := _TIME.search(text)) and "Name" in heading:
            modes = heading.get("Mode", ""), heading.get("framework", "")
            params, waiting = _make_params(found[1] == "Backward", *modes), 0
            yield Result(heading["Name"], "time", (parse_number(found[3], line),), found[2], params)
        elif params and (extra := _EXTRAS.get(text.partition(":")[0].strip().casefold())):
            value = parse_number(text.partition(":")[2], line)
            yield Result(heading["Name"], extra[0], (value,) if value else (), extra[1], params)
    if waiting:
        raise FormatError("the last case has no execution time; is it cut short?", waiting)


def _read_csv(source: Source) -> Iterator[Result]:
    """Yield the time, memory and bandwidth in each row."""
    for row in read_rows_under(source, *_COLUMNS):
        name = row.name("case name").removesuffix("_BACKWARD")
        flag = row.cells.get("run_backward") or row.cells.get("run backward", "")
        backward = flag.casefold() == "true"
        params = _make_params(backward, "", row.cells.get("benchmarking framework", ""))
        for column, (metric, unit) in {"execution time": ("time", "us"), **_EXTRAS}.items():
            if value := row.number(column):  # zero is what it writes for "not measured"
                yield Result(name, metric, (value,), unit, params)


def _read_json(document: Any, source: Source) -> Iterator[Result]:
    """Yield the time, memory and bandwidth in each entry of `--output-json`."""
    for entry in convert_json(document, list[dict[str, Any]]):
        name = str(entry["test_name"])
        mode = str(entry.get("runtime") or entry.get("mode") or "")
        params = _make_params(entry.get("run") == "Backward", mode)
        figures = {
            "latency": ("time", str(entry["latency unit"])),
            **{column.partition(" (")[0]: kind for column, kind in _EXTRAS.items()},
        }
        for key, (metric, unit) in figures.items():
            if value := convert_json(entry.get(key) or 0, float, name):
                yield Result(name, metric, (value,), unit, params)


FORMATS = (
    json_format(_NAME, lambda d: has_keys(first_item(d), "test_name", "latency unit"), _read_json),
    Format(_NAME, lambda source: has_header(source, *_COLUMNS), _read_csv, log=True),
    Format(_NAME, lambda s: s.has(r"# Benchmarking (PyTorch|Caffe2): "), _read_console, log=True),
)
