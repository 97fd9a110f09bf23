"""MXNet's opperf: its Markdown table, its JSON, and the dict that `run_performance_test` gives."""

import ast
import re
import warnings
from collections.abc import Iterator
from typing import Any

from paceline.formats.embedded_tables import has_header, parse_number, read_rows_under
from paceline.formats.format import Format, convert_json, first_item, json_format
from paceline.formats.records import FormatError, Result
from paceline.formats.source import Source

_NAME = "mxnet-opperf"
_MAX_INPUTS = 10_000
# By the start of a key or of a column's name: metric, unit and pass.
_FIGURES = {
    "avg_time_forward": ("time", "ms", "forward"),
    "avg_forward_time": ("time", "ms", "forward"),
    "avg_time_backward": ("time", "ms", "backward"),
    "avg_backward_time": ("time", "ms", "backward"),
    # The profiler counts kilobytes, though the table's header says bytes.
    "avg_time_mem_alloc": ("peak_memory", "kB", ""),
    "max_storage_mem_alloc": ("peak_memory", "kB", ""),
    "max_mem_usage": ("peak_memory", "kB", ""),
    "avg_time": ("time", "ms", ""),
    **{f"p{n}_time": (f"time_p{n}", "ms", "") for n in (50, 90, 99)},
}
_KEY = r"'((?:avg_time|p\d\d_time|max_storage_mem_alloc)_[^'\n]*)':\s*"
_PRINTED = re.compile(
    rf"{_KEY}(?:np\.float\d+\()?(?P<figure>[^\s,()}}]+)|'(?P<operator>[\w.]+)':\s*(?=\[\s*\{{)"
    r"|(?P<inputs>'inputs':\s*(?=\{))|(?P<bracket>[\[\]{}])"
)


def _make_result(operator: str, inputs: dict[str, Any], key: str, value: float) -> Iterator[Result]:
    """Yield the result for one of opperf's keys, or nothing if the key is not a known metric."""
    for start, (metric, unit, which) in _FIGURES.items():
        if key.startswith(start):
            params = {**inputs, "pass": which} if which else inputs
            yield Result(operator, metric, (value,), unit, params)
            return


def _parse_inputs(text: str) -> dict[str, Any]:
    """Parse an operator's printed inputs into params.

    Only literals are read. Anything else, such as an array's repr, stays text.
    """
    try:
        with warnings.catch_warnings(action="ignore"):
            value = ast.literal_eval(text[:_MAX_INPUTS])
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        value = None
    if isinstance(value, dict):
        return value
    text = re.sub(r" at 0x\w+", "", " ".join(text.split()))
    return {"inputs": text[:_MAX_INPUTS]} if text.strip("-") else {}


def _is_markdown(source: Source) -> bool:
    """Return whether the text has the header of opperf's Markdown table."""
    times = ("avg forward time (ms)", "avg time (ms)")
    return any(has_header(source, time, "operator", "inputs") for time in times)


def _read_markdown(source: Source) -> Iterator[Result]:
    """Yield a result for each time and memory column of each row."""
    for row in read_rows_under(source, "operator", "inputs"):
        inputs = _parse_inputs(row.cells["inputs"])
        for name in row.cells:
            key = re.sub(r"\W+", "_", name)
            if key.startswith(tuple(_FIGURES)) and (value := row.number(name)) is not None:
                yield from _make_result(row.name("operator"), inputs, key, value)


def _is_json(document: Any) -> bool:
    """Return whether the JSON maps operators to entries with `avg_time_` keys."""
    table = first_item(document) or document
    entries = map(first_item, table.values()) if isinstance(table, dict) else ()
    return any(key.startswith("avg_time_") for e in entries if isinstance(e, dict) for key in e)


def _read_json(document: Any, source: Source) -> Iterator[Result]:
    """Yield a result for each time and memory key of each operator's entries."""
    tables = document if isinstance(document, list) else [document]
    for table in convert_json(tables, list[dict[str, list[dict[str, Any]]]]):
        for operator, entries in table.items():
            for entry in entries:
                inputs = entry.get("inputs")
                inputs = inputs if isinstance(inputs, dict) else _parse_inputs(str(inputs or ""))
                for key, value in entry.items():
                    if key.startswith(tuple(_FIGURES)) and value is not None:
                        yield from _make_result(
                            operator, inputs, key, convert_json(value, float, key)
                        )


def _read_printed(source: Source) -> Iterator[Result]:
    """Yield the results in a printed Python dict from `run_performance_test`.

    It is scanned piece by piece, since it is often printed among other things, or pasted in part.
    """
    text, place, depth, operator = source.text, 0, 0, ""
    figures: dict[str, float] = {}
    inputs: dict[str, Any] = {}
    line = 1
    while found := _PRINTED.search(text, place):
        line += text.count("\n", place, found.end())
        place = found.end()
        if found["figure"]:
            figures[found[1]] = parse_number(found["figure"], line)
        elif found["operator"]:
            operator, depth = found["operator"], max(depth, 1)
        elif found["inputs"]:
            end = _find_closing_brace(text, place)
            inputs, line, place = (
                _parse_inputs(text[place:end]),
                line + text.count("\n", place, end),
                end,
            )
        elif operator:
            depth = max(0, depth + (1 if found["bracket"] in "[{" else -1))
            operator = operator if depth else ""
        if found["bracket"] == "}":
            for key, value in figures.items():
                yield from _make_result(
                    operator or _operator_from_keys(figures), inputs, key, value
                )
            figures, inputs = {}, {}
    if figures or depth:
        raise FormatError("the printed results are cut short", line)


def _find_closing_brace(text: str, start: int) -> int:
    """Return the position after the brace that closes the one at `start`."""
    depth = 0
    for found in re.compile("[{}]").finditer(text, start):
        depth += 1 if found[0] == "{" else -1
        if not depth:
            return found.end()
    raise FormatError("the printed inputs are cut short", text.count("\n", 0, start) + 1)


def _operator_from_keys(figures: dict[str, float]) -> str:
    """Return the operator's name in a key such as `avg_time_forward_add`, or ""."""
    names = (re.match(r"avg_time_(?!mem_alloc)(?:(?:for|back)ward_)?(.+)", key) for key in figures)
    return next((name[1] for name in names if name), "")


FORMATS = (
    json_format(_NAME, _is_json, _read_json),
    Format(_NAME, _is_markdown, _read_markdown, log=True),
    Format(_NAME, lambda source: source.has(r"'avg_time_\w+':\s*[\dn]"), _read_printed, log=True),
)
