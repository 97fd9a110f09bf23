"""Criterion.rs: its console output, its folder, and the messages of cargo-criterion."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from msgspec import Struct

from paceline.formats.format import Format, convert_json, has_keys, json_format
from paceline.formats.records import CompanionFile, FormatError, Result
from paceline.formats.source import Source
from paceline.formats.tool_units import RATE, metric_for_unit, parse_tool_unit

_QUANTITY = r"(\d+(?:\.\d+)?) +([^\s\]%]+)"
_INTERVAL = rf"(time|thrpt): +\[{_QUANTITY} +{_QUANTITY} +{_QUANTITY}\]"
_PROGRESS = re.compile(r"(.+?): (?:Warming|Collecting|Analyzing|Profiling)")
_REMARK = re.compile(
    r"(?:Warning|change|time|thrpt):|Performance has |No change in |Change within |Gnuplot "
    r"|Found \d+ outliers|\d+ \([\d.]+%\) (?:low|high)|(?:slope|mean|median) +\[|Running .*[/\\]"
)
_MIN_TERMINAL_WIDTH = 30
_MAX_LINE = 1000
_WORK = {"bytes": ("bandwidth", "B/s"), "elements": ("throughput", RATE)}


class _Estimate(Struct):
    point_estimate: float


class _Samples(Struct):
    iters: list[float]
    times: list[float]  # of all the iterations of a sample, in nanoseconds


class _Benchmark(Struct):
    full_id: str
    throughput: dict[str, Any] | None = None


class _Message(Struct):
    """What cargo-criterion prints as JSON when a benchmark is complete."""

    id: str
    iteration_count: list[float]
    measured_values: list[float]
    unit: str
    throughput: list[dict[str, Any]] = []


def _id_in_progress_line(text: str) -> str:
    """Return the benchmark's id in a `Benchmarking ...` line, or "" for any other line.

    A terminal crops these lines, and the next output may be joined on.
    """
    _, marker, rest = text[-_MAX_LINE:].rpartition("Benchmarking ")
    if found := marker and _PROGRESS.match(rest):
        return found[1]
    crops = range(_MIN_TERMINAL_WIDTH, len(rest))
    joined = (rest[at:] for at in crops if f"{rest[at:]}: Analyzing".startswith(rest[:at]))
    return next(joined, rest).strip() if marker else ""


def _read_console(source: Source) -> Iterator[Result]:
    """Yield the middle estimate of each `time:` and `thrpt:` interval in Criterion's output."""
    # Progress goes to standard error, so it may be missing, or out of step with the results.
    ids = {_id_in_progress_line(line) for _, line in source.lines()}
    name = above = started = ""
    for number, line in source.lines():
        if found := re.search(_INTERVAL, line):
            value, unit = float(found[4]), found[5]
            if found[1] == "time":  # a long name has a line of its own
                before = line[: found.start()].strip()
                above = above if above in ids or not started else ""
                name, above, started = (
                    _id_in_progress_line(before) or before or above or started,
                    "",
                    "",
                )
            if not name:
                raise FormatError("a result has no benchmark's name above it", number)
            own = found[1] == "time" and parse_tool_unit(unit)[0] != "s"
            yield Result(name, unit if own else metric_for_unit(unit), (value,), unit)
        elif re.search(r"(time|thrpt):[^\]]{0,80}$", line):
            source.refuse_if_cut(number)
        elif announced := _id_in_progress_line(line):
            started = announced
        elif line.strip() and not _REMARK.match(line.strip()):
            above = line.strip()


def _is_estimates(document: Any) -> bool:
    """Return whether the JSON is that of an estimates.json."""
    return has_keys(document) and any(
        has_keys(document.get(key), "point_estimate") for key in ("median", "Median")
    )


def _read_estimates(document: Any, source: Source) -> Iterator[Result]:
    """Yield the results of an estimates.json, with the name and samples from files beside it."""
    estimates = {key.casefold(): value for key, value in document.items()}
    folder = source.path.resolve().parent if source.path else None
    if "std_dev" not in estimates and "stddev" not in estimates:
        raise CompanionFile("it holds the change between two runs; import new/estimates.json")
    latest = folder.with_name("new") if folder and folder.name else None
    whole = source.folder and source.folder.resolve() != folder
    if whole and latest and latest != folder and latest.is_dir():
        raise CompanionFile("it is a baseline; name its own folder to import it")
    described = _read_json_beside(source, "benchmark.json")
    if described is None and not (folder and folder.parent.name):
        raise FormatError("it does not name its benchmark; import it from Criterion's folder")
    benchmark = (
        _Benchmark(folder.parent.name)
        if described is None and folder
        else convert_json(described, _Benchmark, "benchmark.json")
    )
    sampled = _read_json_beside(source, "sample.json")
    if has_keys(sampled):
        samples = convert_json(sampled, _Samples, "sample.json")
    else:
        samples = _Samples(
            [1], [convert_json(estimates["median"], _Estimate, "median").point_estimate]
        )
    yield from _make_results(benchmark.full_id, samples, (benchmark.throughput or {}).items())


def _read_json_beside(source: Source, name: str) -> Any:
    """Return the JSON in a file of the same folder, or None if there is no such file."""
    other = source.beside(name)
    try:
        return next((value for _, value in other.documents()), None) if other else None
    except FormatError as error:
        raise FormatError(f"{name} beside it: {error}") from None


def _make_results(
    name: str, samples: _Samples, work: Iterable[tuple[str, Any]], unit: str = "ns"
) -> Iterator[Result]:
    """Yield a benchmark's time for one iteration, and a rate for each amount of `work`."""
    if len(samples.times) != len(samples.iters) or not all(samples.iters):
        raise FormatError(f"the samples of {name[:80]} do not match their numbers of iterations")
    times = tuple(time / count for time, count in zip(samples.times, samples.iters, strict=True))
    yield Result(name, metric_for_unit(unit), times, unit)
    for kind, amount in work:
        metric, rate = _WORK.get(str(kind).casefold().removesuffix("decimal"), ("", ""))
        if metric and unit == "ns" and all(times):
            yield Result(name, metric, tuple(amount * 1e9 / time for time in times), rate)


def _is_message(document: Any) -> bool:
    """Return whether the JSON is cargo-criterion's message about a finished benchmark."""
    return has_keys(document, "reason", "id", "measured_values")


def _read_message(document: Any, source: Source) -> Iterator[Result]:
    """Return the results in one of cargo-criterion's messages."""
    message = convert_json(document, _Message)
    work = [(each["unit"], each["per_iteration"]) for each in message.throughput]
    samples = _Samples(message.iteration_count, message.measured_values)
    return _make_results(message.id, samples, work, message.unit)


def _is_companion(source: Source) -> bool:
    """Return whether the file is one that Criterion keeps beside an estimates.json."""
    return (
        has_keys(source.json, "group_id", "full_id")
        or has_keys(source.json, "iters", "times")
        or source.text.startswith("group,function,value,")
        or (source.path is not None and source.path.name == "tukey.json")  # four bare numbers
    )


def _refuse_companion(source: Source) -> Sequence[Result]:
    raise CompanionFile("it is read along with the estimates.json beside it; import that")


FORMATS = (
    Format("criterion", lambda source: source.has(_INTERVAL), _read_console, log=True),
    json_format("criterion", _is_estimates, _read_estimates),
    json_format("criterion", _is_message, _read_message),
    Format("criterion", _is_companion, _refuse_companion),
)
