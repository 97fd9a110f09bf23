"""Rust's `#[bench]` output, which Criterion's `--output-format bencher` imitates."""

import re
from collections.abc import Iterator
from typing import Any

from msgspec import Struct, structs

from paceline.formats.format import Format, convert_json, detect_in_documents, has_keys
from paceline.formats.records import Result
from paceline.formats.source import Source
from paceline.formats.tool_units import metric_for_unit, parse_tool_unit
from paceline.model.directions import implied_direction

_NUMBER = r"\d[\d,]*(?:\.\d+)?"
_FIGURES = rf"bench:[ \t]+({_NUMBER}) ([^\s/]+/\w+) \(\+/- *{_NUMBER}\)(?: = ({_NUMBER}) MB/s)?"
_SIGNATURE = rf" \.\.\. bench: |{_FIGURES}"
_TARGET = re.compile(r"\s*Running .*[/\\]([\w-]+)-[0-9a-f]{16}\b")


class _Bench(Struct):
    name: str
    median: float
    mib_per_second: float | None = None  # in spite of its name, the MB/s of the console


def _make_results(bench: _Bench, unit: str = "ns/iter", process: int = 0) -> Iterator[Result]:
    """Yield a benchmark's median, and its bandwidth if it has one.

    Other harnesses print their own units in this layout, such as `cycles/iter` and `MS/s`.
    """
    base, amount = parse_tool_unit(unit)[0], unit.partition("/")[0]
    if base.endswith("/s"):
        metric = metric_for_unit(unit)
    else:
        metric, unit = ("time", amount) if parse_tool_unit(amount)[0] == "s" else (amount, "count")
    better = implied_direction(metric, unit) or "lower"  # what an iteration takes is a cost
    yield Result(bench.name, metric, (bench.median,), unit, better=better, processes=(process,))
    if bench.mib_per_second is not None:
        yield Result(bench.name, "bandwidth", (bench.mib_per_second,), "MB/s", processes=(process,))


def _read_console(source: Source) -> Iterator[Result]:
    """Return the results and failures in the output of `cargo bench`."""
    found: list[tuple[str, Result]] = []
    name, target, process, unfinished = "", "", 0, False
    for number, line in source.lines():
        line = line.lstrip()
        if running := _TARGET.match(line):
            target = running[1]
        elif re.fullmatch(r"running \d+ tests?|test result: .*", line):
            unfinished = line.startswith("running")
            process += unfinished
        else:
            # What a benchmark prints comes between its name and its figures.
            head, dots, rest = line.partition(" ...")
            if dots and head.startswith("test "):
                name, line = head[len("test ") :].strip(), rest.strip()
            figures = re.search(_FIGURES, line) if name else None
            if figures:
                median, rate = (n and float(n.replace(",", "")) for n in figures.group(1, 3))
                results = _make_results(
                    _Bench(name, median or 0.0, rate or None), figures[2], process
                )
                found += ((target, result) for result in results)
            elif name and line == "FAILED":
                found.append((target, Result(name, failure="it failed")))
            elif head.startswith("test") and not line.startswith(("ok", "ignored")):
                source.refuse_if_cut(number)
            if figures or line.startswith(("ok", "ignored", "FAILED")):
                name = ""
    if unfinished:
        source.warn("it ends before `test result`, so results may be missing")
    return _add_target_where_names_clash(found)


def _add_target_where_names_clash(found: list[tuple[str, Result]]) -> Iterator[Result]:
    """Yield the results, with the Cargo target as a param where two targets share a name.

    Cargo names the targets on standard error, which a log may lack, so they are not always added.
    """
    targets: dict[str, set[str]] = {}
    for target, result in found:
        targets.setdefault(result.benchmark, set()).add(target)
    for target, result in found:
        clashes = len(targets[result.benchmark]) > 1
        yield structs.replace(result, params={"target": target}) if clashes else result


def _is_suite_start(event: Any) -> bool:
    """Return whether the JSON is the event with which a test program starts."""
    return has_keys(event, "type", "event", "test_count") and event["type"] == "suite"


def _read_events(source: Source) -> Iterator[Result]:
    """Yield the results and failures in libtest's JSON events."""
    process = 0
    for line, event in source.documents():
        process += _is_suite_start(event)
        if has_keys(event, "type", "name", "median"):
            yield from _make_results(convert_json(event, _Bench, f"line {line:,}"), process=process)
        elif has_keys(event, "name", "event") and event["event"] == "failed":
            yield Result(str(event["name"]), failure="it failed")


FORMATS = (
    Format("libtest", lambda source: source.has(_SIGNATURE), _read_console, log=True),
    Format("libtest", detect_in_documents(_is_suite_start), _read_events),
)
