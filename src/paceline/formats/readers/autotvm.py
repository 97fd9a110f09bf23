"""TVM's tuning logs. A workload's result is its fastest schedule, which is the one TVM applies."""

import statistics
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from paceline.formats.format import Format, convert_json, detect_in_documents, has_keys
from paceline.formats.records import FormatError, Origin, Result
from paceline.formats.source import Source, parse_json_at

_MAX_TIMESTAMP = 2**32
_ERRORS = (
    "",
    "an instantiation error",
    "a compile error on the host",
    "a compile error on the device",
    "a runtime error on the device",
    "a wrong answer",
    "a build timeout",
    "a run timeout",
)


def _is_record(document: Any) -> bool:
    """Return whether the JSON is a trial's record, from AutoTVM or from the auto-scheduler."""
    return has_keys(document, "input", "config", "result") or has_keys(document, "i", "r", "v")


def _format_argument(argument: Any) -> str:
    """Return a task's argument as short text, such as `float32(1,3)` for a tensor."""
    if isinstance(argument, list) and len(argument) == 3 and argument[0] == "TENSOR":
        return f"{argument[2]}{_format_argument(argument[1])}"
    if isinstance(argument, list):
        return f"({','.join(map(_format_argument, argument))})"
    return str(argument)


def _parse_workload(given: list[Any]) -> tuple[str, str, str]:
    """Return the task, the target and the arguments in a record's input."""
    if isinstance(given[0], list):  # the auto-scheduler's: a key, which is JSON in a string
        task, *arguments = parse_json_at(given[0][0], 0)[0]
        return str(task), str(given[0][1]), _format_argument(arguments)
    return str(given[1]), str(given[0]), _format_argument(given[2])


def _read(source: Source) -> Iterator[Result]:
    """Yield the times of each workload's fastest trial, or a failure if all its trials failed."""
    best: dict[tuple[str, str, str], list[float]] = {}
    errors: dict[tuple[str, str, str], int] = {}
    trials, latest = 0, 0.0
    for line, record in source.documents():
        if not _is_record(record):
            continue
        try:
            workload = _parse_workload(record.get("input") or record["i"])
            costs, error, _, moment = record.get("result") or record["r"]
            costs = [] if error else convert_json(costs, list[float])
            latest = max(latest, convert_json(moment, float))
        except (FormatError, LookupError, TypeError, ValueError):
            raise FormatError("it is not a whole tuning record", line) from None
        trials += 1
        if not costs:
            errors[workload] = error
        elif workload not in best or statistics.fmean(costs) < statistics.fmean(best[workload]):
            best[workload] = costs
    if trials > len(best.keys() | errors.keys()):
        source.warn(f"of its {trials:,} trials, the fastest of each workload was kept")
    origin = Origin(
        measured=datetime.fromtimestamp(latest, UTC) if 0 < latest < _MAX_TIMESTAMP else None
    )
    for workload in {**best, **errors}:
        task, target, arguments = workload
        params = {"target": target, "args": arguments}
        if workload in best:
            yield Result(task, "time", tuple(best[workload]), "s", params, origin=origin)
        else:
            last = dict(enumerate(_ERRORS)).get(errors[workload]) or "an unknown error"
            cause = f"every trial failed, the last with {last}"
            yield Result(task, params=params, origin=origin, failure=cause)


FORMAT = Format("autotvm", detect_in_documents(_is_record), _read)
