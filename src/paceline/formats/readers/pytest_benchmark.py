"""pytest-benchmark's JSON, from `--benchmark-json` or `.benchmarks`, and its printed tables."""

import re
from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from paceline.formats.format import Format, convert_json, first_item, has_keys, json_format
from paceline.formats.records import FormatError, Origin, Result
from paceline.formats.source import Source
from paceline.formats.tool_fields import parse_commit_hash, parse_count, parse_optional_date
from paceline.model.naming import case_of
from paceline.model.runs import Environment

_HEADER = r"^[ \t]*Name \(time in (\w+)\)(  +[A-Z][\w()/ ]*)$"
_FIGURE = re.compile(r"\d[\d,]*(?:\.\d+)?|\d+;\d+")
_RELATIVE = re.compile(r" \((?:>?[\d.]+|inf)\)")
_SAVED_RUN = re.compile(r" \(\d{4}[^()]*\)$")  # which `--benchmark-compare` prints beside NOW


class _Stats(Struct):
    median: float
    rounds: int = 0
    data: list[float | str] = []


class _Test(Struct):
    name: str
    stats: _Stats
    fullname: str = ""
    params: dict[str, Any] | None = None


class _File(Struct):
    benchmarks: list[_Test]
    machine_info: dict[str, Any] = {}
    commit_info: dict[str, Any] = {}
    datetime: str = ""


def _is_json_report(document: Any) -> bool:
    return has_keys(document, "benchmarks") and (
        "machine_info" in document
        or has_keys(first_item(document["benchmarks"]), "fullname", "stats")
    )


def _read_json(document: Any, source: Source) -> Iterator[Result]:
    """Yield each test's times: all its samples if the file has them, and otherwise its median."""
    file = convert_json(document, _File)
    origin = _read_origin(file, source)
    for test in file.benchmarks:
        name, params = case_of(test.fullname or test.name, test.params)
        stats = test.stats
        # Samples may have been left out or cut, while the median is of them all.
        data = [sample for sample in stats.data if isinstance(sample, float)]
        samples = data if 0 < len(data) == stats.rounds else [stats.median]
        yield Result(name, "time", tuple(samples), "s", params, origin=origin)


def _read_origin(file: _File, source: Source) -> Origin:
    """Return the commit, dates and machine that the file gives."""
    machine, commit = file.machine_info, file.commit_info
    cpu = machine["cpu"] if has_keys(machine.get("cpu")) else {}
    system = machine.get("system", "")
    if commit.get("dirty") is True:  # as most CI checkouts are once built, so it is still history
        source.warn("it was measured with uncommitted changes, and is stored under its commit")
    return Origin(
        commit=parse_commit_hash(commit.get("id")),
        date=parse_optional_date(commit.get("time"), source)
        if parse_commit_hash(commit.get("id"))
        else None,
        measured=parse_optional_date(file.datetime, source),
        platform=f"{system} {machine.get('machine', '')}",
        environment=Environment(
            system=f"{system} {machine.get('release', '')}".strip(),
            processor=str(cpu.get("brand_raw") or cpu.get("brand") or ""),
            cores=parse_count(cpu.get("count")),
            python=str(machine.get("python_version", "")),
        ),
    )


def _read_console(source: Source) -> Iterator[Result]:
    """Yield the median, or else the mean, of each row. Each table has its own unit."""
    unit, rules = "", 0
    columns: list[str] = []
    for line, text in source.lines():
        if header := re.match(_HEADER, text):
            unit, rules, columns = header[1], 0, re.sub(r" \(\S+\)", "", header[2]).split()
            if not {"Median", "Mean"} & {*columns}:
                raise FormatError("the table has no Median or Mean; see --benchmark-columns", line)
        elif re.fullmatch(r"\s*-{10,}", text):
            rules += 1
        elif columns and rules == 1 and text:
            name, *cells = _RELATIVE.sub("", text).strip().rsplit(maxsplit=len(columns))
            if len(cells) < len(columns) or not all(map(_FIGURE.fullmatch, cells)):
                raise FormatError("the row does not fill its columns; is it cut or wrapped?", line)
            if _SAVED_RUN.search(name):
                source.warn("left out the saved runs that it is compared with")
                continue
            typed = cells[columns.index("Median" if "Median" in columns else "Mean")]
            value = float(typed.replace(",", ""))
            yield Result(name.removesuffix(" (NOW)"), "time", (value,), unit)
    if columns and rules < 2:
        source.warn("it ends before its table does, so results may be missing")


FORMATS = (
    json_format("pytest-benchmark", _is_json_report, _read_json),
    Format("pytest-benchmark", lambda source: source.has(_HEADER), _read_console, log=True),
)
