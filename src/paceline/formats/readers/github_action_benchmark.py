"""github-action-benchmark: the list that it takes from custom tools, and the history it keeps."""

import re
from collections.abc import Iterator
from typing import Any

from msgspec import Struct, field

from paceline.formats.format import Format, convert_json, has_keys, json_format
from paceline.formats.records import FormatError, Origin, Result
from paceline.formats.source import Source, parse_json_at
from paceline.formats.tool_fields import (
    date_from_milliseconds,
    parse_commit_hash,
    parse_optional_date,
)
from paceline.formats.tool_units import metric_for_unit, parse_tool_unit
from paceline.model.directions import implied_direction
from paceline.model.metrics import Direction

_NAME = "github-action-benchmark"
_ASSIGNMENT = r"^[ \t]*window\.BENCHMARK_DATA\s*=\s*"
_KEYS = {"name", "unit", "value", "range", "extra", "biggerIsBetter"}
_BIGGER_IS_BETTER = ("benchmarkjs", "pytest", "customBiggerIsBetter")


class _Bench(Struct):
    """One measured value."""

    name: str
    value: float | None
    unit: str = ""
    bigger_is_better: bool | None = field(default=None, name="biggerIsBetter")

    def __post_init__(self) -> None:
        # For Go, some versions left the rest of the line here.
        self.unit = re.split(r"\t| {2}", self.unit.strip())[0]


class _Commit(Struct):
    id: str
    message: str = ""
    timestamp: str | None = None
    author: dict[str, Any] | None = None


class _Entry(Struct):
    """The values of one run in the history, with its commit."""

    commit: _Commit
    benches: list[_Bench]
    date: float = 0
    tool: str = ""


def _is_custom_list(document: Any) -> bool:
    """Return whether the JSON is a list of the entries that the action takes from custom tools.

    With any other key it is a plain table, whose other columns must not be lost.
    """
    return isinstance(document, list) and all(
        has_keys(each, "name", "unit", "value") and _KEYS.issuperset(each) for each in document
    )


def _read_list(document: Any, source: Source) -> Iterator[Result]:
    """Return the results in a custom tool's list."""
    benches = convert_json(document, list[_Bench])
    # One direction holds for the whole list, and the workflow names it. Times and rates show it.
    shown = {implied_direction("value", each.unit) for each in benches if _is_time_or_rate(each)}
    usual = shown.pop() if len(shown) == 1 else None
    return (
        _make_result(each, _find_direction(each, None) or usual, {}, Origin()) for each in benches
    )


def _read_script(source: Source) -> Iterator[Result]:
    """Yield the results in data.js, by parsing the JSON that it assigns. Nothing is executed."""
    assignment = re.search(_ASSIGNMENT, source.text, re.MULTILINE)
    if assignment is None:
        raise FormatError("it does not assign window.BENCHMARK_DATA", 1)
    try:
        yield from _read_history(parse_json_at(source.text, assignment.end())[0], source)
    except FormatError as error:
        raise error if error.line else FormatError(error, 1) from None


def _read_history(document: Any, source: Source) -> Iterator[Result]:
    """Yield the results of every suite and commit in the action's history."""
    suites = convert_json(document.get("entries"), dict[str, list[_Entry]], "entries")
    for suite, entries in suites.items():
        params = {"suite": suite}
        for entry in entries:
            commit, author = entry.commit, entry.commit.author or {}
            origin = Origin(
                commit=parse_commit_hash(commit.id),
                date=parse_optional_date(commit.timestamp, source),
                measured=date_from_milliseconds(entry.date),
                author=str(author.get("name") or ""),
                email=str(author.get("email") or ""),
                subject=commit.message.partition("\n")[0],
            )
            usual: Direction = "higher" if entry.tool in _BIGGER_IS_BETTER else "lower"
            chosen = usual if entry.tool.startswith("custom") else None
            for bench in entry.benches:
                yield _make_result(bench, _find_direction(bench, chosen) or usual, params, origin)


def _make_result(
    bench: _Bench, better: Direction | None, params: dict[str, Any], origin: Origin
) -> Result:
    """Return a value as a result. Its metric comes from its unit if that is a time or a rate."""
    metric = metric_for_unit(bench.unit) if _is_time_or_rate(bench) else "value"
    samples = () if bench.value is None else (bench.value,)
    return Result(bench.name, metric, samples, bench.unit, params, better, origin)


def _is_time_or_rate(bench: _Bench) -> bool:
    base = parse_tool_unit(bench.unit)[0]
    return base == "s" or base.endswith("/s")


def _find_direction(bench: _Bench, of_workflow: Direction | None) -> Direction | None:
    """Return which direction is better for a value, or None if nothing tells.

    A workflow names one direction for all its values, even where it mixes times and rates, so for
    those the unit decides.
    """
    if bench.bigger_is_better is not None:
        return "higher" if bench.bigger_is_better else "lower"
    if of_workflow and not _is_time_or_rate(bench):
        return of_workflow
    return implied_direction("value", parse_tool_unit(bench.unit)[0], bench.name)


FORMATS = (
    json_format(_NAME, _is_custom_list, _read_list),
    json_format(_NAME, lambda document: has_keys(document, "lastUpdate", "entries"), _read_history),
    Format(_NAME, lambda source: source.has(_ASSIGNMENT), _read_script),
)
