"""The summary that MLPerf Inference's LoadGen writes, `mlperf_log_summary.txt`."""

import re
from collections.abc import Iterator
from pathlib import Path

from paceline.formats.embedded_tables import parse_number
from paceline.formats.format import Format
from paceline.formats.records import FormatError, Origin, Result
from paceline.formats.source import Source
from paceline.model.metrics import Direction

_TITLE = "MLPerf Results Summary"
_SCENARIOS = ("offline", "server", "singlestream", "multistream", "interactive")
_LATENCY = re.compile(r"(min|max|mean|[\d.]+)(?:th)? (?:percentile )?(.*) \(ns\)")
_SUBJECTS = {
    "latency": "latency",
    "first token latency": "first_token_latency",
    "time to output token": "output_token_time",
    "time per output token": "output_token_time",
}
_RATES = {
    "samples per second": "samples_per_second",
    "completed samples per second": "samples_per_second",
    "scheduled samples per second": "scheduled_samples_per_second",
    "tokens per second": "tokens_per_second",
    "tokens per second (inferred)": "tokens_per_second",
    "completed tokens per second": "tokens_per_second",
    "completed tokens per second (inferred)": "tokens_per_second",
    "qps w/ loadgen overhead": "queries_per_second",
    "qps w/o loadgen overhead": "queries_per_second_without_loadgen",
    "tps w/ loadgen overhead": "tokens_per_second",
    "tps w/o loadgen overhead": "tokens_per_second_without_loadgen",
}

_Fields = list[tuple[int, str, str]]  # line, key and value


def _metric_and_unit(key: str) -> tuple[str, str] | None:
    """Return the metric and unit for a key of the summary, or None if it is not a measurement."""
    if key in _RATES:
        return _RATES[key], "1/s"
    if key == "samples per query":  # what early MultiStream runs were ranked by
        return "samples_per_query", "count"
    found = _LATENCY.fullmatch(key)
    if not found or found[2] not in _SUBJECTS:
        return None
    which = found[1] if found[1].isalpha() else f"p{found[1].removesuffix('.00')}"
    which = which.replace(".90", ".9")
    return _SUBJECTS[found[2]] + ("" if which == "p50" else f"_{which}"), "ns"


def _system_and_model(path: Path | None) -> tuple[str, str]:
    """Return the system and model in results/SYSTEM/MODEL/SCENARIO/performance/run_1/, or ""."""
    folders = path.absolute().parts[:-1] if path else ()
    if len(folders) < 6 or folders[-2] != "performance" or folders[-3].lower() not in _SCENARIOS:
        return "", ""
    return folders[-5] * (folders[-6] == "results"), folders[-4]


def _read_summaries(source: Source) -> Iterator[_Fields]:
    """Yield the `key : value` lines of each summary, and raise if the last is cut short."""
    fields: _Fields | None = None
    for line, text in source.lines():
        key, colon, value = text.partition(":")
        if _TITLE in text or "Test Parameters Used" in text:
            yield from [fields] if fields else ()
            fields = [] if _TITLE in text else None
        elif colon and fields is not None:
            fields.append((line, " ".join(key.casefold().split()), value.strip()))
    last = source.text.rpartition(_TITLE)[2]
    if "encountered" not in last and not ("99.90 percentile" in last and last.endswith("\n")):
        raise FormatError("the summary is cut short", source.text.rstrip().count("\n") + 1)
    yield from [fields] if fields else ()


def _read(source: Source) -> Iterator[Result]:
    """Yield the rates and latencies in each summary, with the scenario as a param."""
    system, model = _system_and_model(source.path)
    origin = Origin(machine=system)
    for process, fields in enumerate(_read_summaries(source)):
        by_key = {key: value for _, key, value in fields}
        name = model or by_key.get("sut name") or "mlperf"
        params = {"scenario": by_key.get("scenario", "").replace(" ", "")}
        if by_key.get("result is") == "INVALID":
            source.warn("LoadGen calls the run INVALID, so it is not fit for a submission")
        figures: dict[tuple[str, str], float] = {}
        for line, key, value in fields:
            if kind := _metric_and_unit(key):  # the headline is repeated further down
                figures.setdefault(kind, parse_number(value, line))
        for (metric, unit), figure in figures.items():
            better: Direction | None = "higher" if metric == "samples_per_query" else None
            yield Result(name, metric, (figure,), unit, params, better, origin, (process,))


FORMAT = Format("mlperf", lambda source: source.has(rf"^\s?{_TITLE}\s*$"), _read, log=True)
