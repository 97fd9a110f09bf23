"""The JSON of pyperf and pyperformance. Each of its runs is a process."""

import re
from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from paceline.formats.format import convert_json, first_item, has_keys, json_format
from paceline.formats.records import FormatError, Origin, Result
from paceline.formats.source import Source
from paceline.formats.tool_fields import parse_commit_hash, parse_count, parse_optional_date
from paceline.model.runs import Environment

_METRICS = {"second": ("time", "s"), "byte": ("peak_memory", "B"), "integer": ("value", "")}


class _Run(Struct):
    metadata: dict[str, Any] = {}
    values: list[float] = []  # none in the run that calibrates
    samples: list[float] = []  # their name before 0.9.6


class _Benchmark(Struct):
    runs: list[_Run]
    metadata: dict[str, Any] = {}
    common_metadata: dict[str, Any] = {}


class _File(Struct):
    benchmarks: list[_Benchmark]
    metadata: dict[str, Any] | None = None


def _detect(document: Any) -> bool:
    """Return whether the JSON has pyperf's benchmarks, which are lists of runs."""
    return has_keys(document, "benchmarks", "version") and has_keys(
        first_item(document["benchmarks"]), "runs"
    )


def _read(document: Any, source: Source) -> Iterator[Result]:
    """Yield a result for each run of each benchmark."""
    file, origin = convert_json(document, _File), None
    for benchmark in (each for each in file.benchmarks if each.runs):
        metadata = (file.metadata or {}) | benchmark.common_metadata | benchmark.metadata
        metadata |= benchmark.runs[0].metadata
        origin = origin or _read_origin(metadata, source)
        unit = metadata.get("unit", "second")
        if unit not in _METRICS:
            raise FormatError(f"its unit is {unit!r:.40}, not second, byte or integer")
        metric, unit = _METRICS[unit]
        name = convert_json(metadata.get("name"), str, "a benchmark's name")
        for process, run in enumerate(benchmark.runs):
            values = tuple(run.values or run.samples)
            processes = (process,) * len(values)
            yield Result(name, metric, values, unit, origin=origin, processes=processes)


def _read_origin(metadata: dict[str, Any], source: Source) -> Origin:
    """Return the commit, dates and machine in pyperf's metadata."""
    system = str(metadata.get("platform", ""))
    architecture = re.search(r"x86_64|aarch64|arm64|ppc64le|s390x|i686", system)
    return Origin(
        commit=parse_commit_hash(metadata.get("commit_id")),
        date=parse_optional_date(metadata.get("commit_date"), source),
        measured=parse_optional_date(metadata.get("date"), source),
        platform=f"{system.partition('-')[0]} {architecture[0] if architecture else ''}",
        environment=Environment(
            system=system,
            processor=str(metadata.get("cpu_model_name", "")),
            cores=parse_count(metadata.get("cpu_count")),
            python=str(metadata.get("python_version", "")).partition(" ")[0],
        ),
    )


FORMAT = json_format("pyperf", _detect, _read)
