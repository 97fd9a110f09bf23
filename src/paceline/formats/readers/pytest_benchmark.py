"""What pytest-benchmark writes with `--benchmark-json`, or saves in `.benchmarks`."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from paceline.formats.documents import first_of, has_keys, json_format, shaped
from paceline.formats.records import Origin, Result
from paceline.formats.source import Source
from paceline.formats.tool_facts import commit_hash, count, moment
from paceline.model.naming import case_of
from paceline.model.runs import Environment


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


def _detect(document: Any) -> bool:
    return has_keys(document, "benchmarks") and (
        "machine_info" in document
        or has_keys(first_of(document["benchmarks"]), "fullname", "stats")
    )


def _read(document: Any, source: Source) -> Iterator[Result]:
    file = shaped(document, _File)
    origin = _origin(file, source)
    for test in file.benchmarks:
        name, params = case_of(test.fullname or test.name, test.params)
        stats = test.stats
        # Samples may have been left out or cut, while the median is of them all.
        data = [sample for sample in stats.data if isinstance(sample, float)]
        samples = data if 0 < len(data) == stats.rounds else [stats.median]
        yield Result(name, "time", tuple(samples), "s", params, origin=origin)


def _origin(file: _File, source: Source) -> Origin:
    machine, commit = file.machine_info, file.commit_info
    cpu = machine["cpu"] if has_keys(machine.get("cpu")) else {}
    system = machine.get("system", "")
    if commit.get("dirty") is True:  # as most CI checkouts are once built, so it is still history
        source.warn("it was measured with uncommitted changes, and is stored under its commit")
    return Origin(
        commit=commit_hash(commit.get("id")),
        date=moment(commit.get("time"), source) if commit_hash(commit.get("id")) else None,
        measured=moment(file.datetime, source),
        platform=f"{system} {machine.get('machine', '')}",
        environment=Environment(
            system=f"{system} {machine.get('release', '')}".strip(),
            processor=str(cpu.get("brand_raw") or cpu.get("brand") or ""),
            cores=count(cpu.get("count")),
            python=str(machine.get("python_version", "")),
        ),
    )


FORMAT = json_format("pytest-benchmark", _detect, _read)
