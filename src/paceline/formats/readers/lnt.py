"""LNT's reports, in formats 0, 1, 2 and 5."""

import re
from collections.abc import Iterator
from typing import Any

from msgspec import Struct, structs

from paceline.formats.format import convert_json, has_keys, json_format
from paceline.formats.records import Origin, Result
from paceline.formats.source import Source
from paceline.formats.tool_fields import find_commit_hash, parse_commit_hash, parse_optional_date
from paceline.model.runs import Environment

_OLD_NAME = re.compile(r"(?:[^.]*\.)?(.+?)\.([^.]+)(\.status|\.success)?")
_OLD_METRICS = {
    "compile": "compile_time",
    "exec": "execution_time",
    "user": "user_time",
    "sys": "sys_time",
    "wall": "wall_time",
    "size": "size_bytes",
    "mem": "mem_bytes",
}
_NOT_MEASURED = ("name", "id", "run_id", "test_id", "hash", "hash_status", "profile")
_FAILED = 1  # 0 is a pass, and 2 a failure that was expected


class _OldTest(Struct, rename="pascal"):
    """One metric of one test, in formats 0 and 1."""

    name: str
    data: list[Any]


class _Report(Struct):
    """A report in format 2, to which the others are converted."""

    machine: dict[str, Any]
    run: dict[str, Any]
    tests: list[dict[str, Any]]


def _detect(document: Any) -> bool:
    """Return whether the JSON has the top-level keys of one of LNT's formats."""
    layouts = ("machine run tests", "Machine Run Tests", "format_version machine commit tests")
    return any(has_keys(document, *keys.split()) for keys in layouts)


def _read(document: Any, source: Source) -> Iterator[Result]:
    """Yield a result for each metric of each test, or a failure where its status is FAIL."""
    has_units = "run" in document or "Run" in document
    if not has_units:
        source.warn("its values are kept with no unit, since only its suite's schema gives them")
        document = _convert_format_5(document)
    report = convert_json(
        _convert_old_format(document) if "Tests" in document else document, _Report
    )
    machine, run = report.machine, report.run
    revision = parse_commit_hash(run.get("llvm_project_revision"))
    origin = Origin(
        commit=find_commit_hash(run) or ("" if revision.isdigit() else revision),
        measured=parse_optional_date(run.get("start_time"), source),
        machine=str(machine.get("name", "")),
        environment=Environment(
            system=str(machine.get("os", "")), processor=str(machine.get("hardware", ""))
        ),
    )
    for test in report.tests:
        name = convert_json(test.get("name"), str, "a test's name")
        values = {
            key: convert_json(
                value if isinstance(value, list) else [value], list[float | None], name
            )
            for key, value in test.items()
            if key not in _NOT_MEASURED and not _is_text_field(key, value)
        }
        failed = {key[:-7] for key in values if key.endswith("_status") and _FAILED in values[key]}
        for stage in sorted(failed):
            metric = _OLD_METRICS.get(stage, "execution_time" if stage == "execution" else stage)
            yield Result(name, metric, origin=origin, failure=f"its {stage}_status is FAIL")
        for metric, samples in values.items():
            if not metric.endswith("_status") and metric.rpartition("_")[0] not in failed:
                result = _make_result(name, metric, [s for s in samples if s is not None], origin)
                yield result if has_units else structs.replace(result, unit="")


def _is_text_field(key: str, value: Any) -> bool:
    """Return whether a test's field is text that a schema added, such as another hash."""
    first = value[0] if isinstance(value, list) and value else value
    return (
        isinstance(first, str | dict)
        and not _unit_of_metric(key)
        and not key.endswith(("_status", "score"))
    )


def _unit_of_metric(metric: str) -> str:
    """Return the unit that the ending of an LNT metric's name implies, or ""."""
    return "s" if metric.endswith("_time") else "B" if metric.endswith(("_bytes", "size")) else ""


def _make_result(name: str, metric: str, samples: list[float], origin: Origin) -> Result:
    """Return one metric's samples as a result, each from a process of its own."""
    return Result(
        name,
        metric,
        tuple(samples),
        _unit_of_metric(metric),
        origin=origin,
        processes=tuple(range(len(samples))),  # each is a run of the test's program
    )


def _convert_old_format(document: dict[str, Any]) -> dict[str, Any]:
    """Convert format 0 or 1, with an entry for each `suite.test.metric`, to format 2."""
    tests: dict[str, dict[str, Any]] = {}
    for old in convert_json(document["Tests"], list[_OldTest], "Tests"):
        if found := _OLD_NAME.fullmatch(old.name):
            name, kind, status = found.groups()
            metric, data = _OLD_METRICS.get(kind, kind), old.data
            if status:
                metric = f"{metric.removesuffix('_time').removesuffix('_bytes')}_status"
                data = [int(not each) for each in data] if status == ".success" else data
            tests.setdefault(name, {"name": name}).setdefault(metric, []).extend(data)
    machine, run = document["Machine"], document["Run"]
    return {
        "machine": {**machine.get("Info", {}), "name": machine.get("Name", "")},
        "run": {**run.get("Info", {}), "start_time": run.get("Start Time")},
        "tests": list(tests.values()),
    }


def _convert_format_5(document: dict[str, Any]) -> dict[str, Any]:
    """Convert format 5, which has an object for each sample, to format 2."""
    tests = []
    for test in convert_json(document["tests"], list[dict[str, Any]], "tests"):
        metrics: dict[str, list[Any]] = {}
        for sample in convert_json(test.get("samples", []), list[dict[str, Any]], "samples"):
            for metric, value in sample.items():
                metrics.setdefault(metric, []).append(value)
        tests.append({**metrics, "name": test.get("name")})
    machine, revision = document["machine"], document["commit"].get("value")
    return {
        "machine": {**machine.get("fields", {}), "name": machine.get("name", "")},
        "run": {**document.get("run_parameters", {}), "llvm_project_revision": revision},
        "tests": tests,
    }


FORMAT = json_format("lnt", _detect, _read)
