"""Turns the runs of a serving benchmark into results.

SGLang's benchmark began as a copy of vLLM's, so most of their fields have the same names.
"""

import contextlib
import math
import re
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

from paceline.formats.format import convert_json
from paceline.formats.records import FormatError, Origin, Result
from paceline.formats.source import Source
from paceline.formats.tool_fields import (
    Settings,
    add_distinguishing_params,
    find_commit_hash,
    parse_optional_date,
    parse_param,
)
from paceline.model.metrics import Direction
from paceline.model.runs import Environment

UNNAMED_MODEL = "serving"
_SWEEP_RATIO = 1.5  # repeats of one run differ by less in their mean lengths
_LATENCY = re.compile(r"(mean|median|p\d+(?:\.\d+)?)_(ttft|tpot|itl|e2el|e2e_latency)_ms")
# The metric and the unit of each field that is better higher. The peak rate is left out, since it
# is counted in whole seconds, and so depends on when the run began.
_HIGHER = {
    "request_throughput": ("request_throughput", "requests/s"),
    "request_inthroughput": ("request_throughput", "requests/s"),  # as early vLLM spelled it
    "request_goodput": ("request_goodput", "requests/s"),
    "request_goodput:": ("request_goodput", "requests/s"),  # likewise
    "input_throughput": ("input_throughput", "tokens/s"),
    "output_throughput": ("output_throughput", "tokens/s"),
    "total_throughput": ("total_token_throughput", "tokens/s"),
    "total_token_throughput": ("total_token_throughput", "tokens/s"),
    "accept_length": ("accept_length", "tokens"),
    "spec_decode_acceptance_length": ("accept_length", "tokens"),
    "spec_decode_acceptance_rate": ("acceptance_rate", "%"),
    "rtfx": ("rtfx", "ratio"),
}
# A setting with one of these values is no param, so that releases which lack it give the same case.
_DEFAULTS: dict[str, tuple[object, ...]] = {
    "backend": ("vllm", "openai", "sglang"),
    "burstiness": (1,),
    "best_of": (1,),
    "use_beam_search": (False,),
    "random_range_ratio": (0,),
}


class ServingRun(NamedTuple):
    """One run of a benchmark against a server."""

    line: int
    fields: dict[str, Any]  # by the names that the tool's JSON has
    model: str
    params: Settings  # that describe the load
    others: Settings  # that become params only where a file's runs differ in them
    libraries: dict[str, str]  # the server's version, where the file has it


class _Value(NamedTuple):
    metric: str
    number: float
    unit: str
    better: Direction | None


def runs_in_json(source: Source, is_run: Callable[[Any], bool]) -> Iterator[tuple[int, Settings]]:
    """Yield the line and fields of each run, whether it stands alone, on a line or in a list."""
    for line, document in source.documents():
        for fields in document if isinstance(document, list) else [document]:
            if is_run(fields):
                yield line, fields


def pick_settings(fields: Settings, names: Sequence[str]) -> Settings:
    """Return the named fields that are set and lack their default, each in one spelling."""
    picked = {name: _normalize_setting(fields.get(name)) for name in names}
    return {
        name: value
        for name, value in picked.items()
        if isinstance(value, str | int | float) and value not in ("", *_DEFAULTS.get(name, ()))
    }


def _normalize_setting(value: Any) -> Any:
    """Return 10 for "10" and 10.0, and "inf" for infinity, which JSON cannot hold."""
    if isinstance(value, str):
        value = parse_param(re.sub(r"^(\d+)\.0$", r"\1", value))
    if isinstance(value, float):
        return int(value) if value.is_integer() else value if math.isfinite(value) else str(value)
    return value


def results_of(runs: Sequence[ServingRun], source: Source) -> Iterator[Result]:
    """Yield the metrics or the failure of each run. A run counts as one process."""
    origins: dict[object, Origin] = {}
    stated = add_distinguishing_params([(run.model, run.params, run.others) for run in runs])
    all_params = _with_rough_lengths(runs, stated)
    for process, (run, params) in enumerate(zip(runs, all_params, strict=True)):
        own = _origin_of(run, source)
        origin = origins.setdefault((own.commit, own.measured, *run.libraries.values()), own)
        if _number(run, "completed") == 0:
            failure = _describe_failure(run)
            yield Result(run.model, "request_throughput", (), "", params, None, origin, (), failure)
            continue
        for metric, number, unit, better in (*_speeds(run), *_counts(run)):
            yield Result(run.model, metric, (number,), unit, params, better, origin, (process,))


def _number(run: ServingRun, name: str) -> float | None:
    """Return a field as a number, or None if it is missing or null."""
    try:
        return None if run.fields.get(name) is None else convert_json(run.fields[name], float, name)
    except FormatError as error:
        raise FormatError(error, run.line) from None


def _speeds(run: ServingRun) -> Iterator[_Value]:
    """Yield the rates and latencies. The tools write zero for one that they could not measure."""
    for name in run.fields:
        if found := _LATENCY.fullmatch(name):
            if (number := _number(run, name)) is not None and not number <= 0:
                subject = found[2].replace("e2e_latency", "e2el")
                yield _Value(f"{found[1]}_{subject}", number, "ms", "lower")
        elif name in _HIGHER and (number := _number(run, name)) is not None:
            metric, unit = _HIGHER[name]
            if number or unit.endswith("/s"):
                yield _Value(metric, number, unit, "higher")


def _counts(run: ServingRun) -> Iterator[_Value]:
    """Yield how many requests succeeded, and their mean lengths.

    Latencies leave out the requests that failed, so a server that drops some looks faster.
    """
    completed, sent = _number(run, "completed"), _number(run, "num_prompts")
    failed = _number(run, "failed")
    if failed is None and completed is not None and sent is not None and sent >= completed:
        failed = sent - completed
    if failed is not None:
        yield _Value("failed_requests", failed, "count", "lower")
    elif completed is not None:
        yield _Value("completed_requests", completed, "count", "higher")
    for part, length in _mean_lengths(run).items():
        yield _Value(f"mean_{part}_len", length, "tokens", None)


def _mean_lengths(run: ServingRun) -> dict[str, float]:
    """Return the tokens of a request's "input" and "output" on average, where they are known."""
    completed = _number(run, "completed")
    totals = {part: _number(run, f"total_{part}_tokens") for part in ("input", "output")}
    lengths = {part: total / completed for part, total in totals.items() if total and completed}
    return {part: length for part, length in lengths.items() if 1 <= length < 1e12}


def _with_rough_lengths(runs: Sequence[ServingRun], stated: Sequence[Settings]) -> list[Settings]:
    """Return each run's params, with a mean length added where only that tells runs apart.

    vLLM does not record the lengths that it was asked for. They are rounded to a power of two, so
    that repeats of a run agree in them.
    """
    groups: dict[tuple[object, ...], list[float]] = {}
    keyed = [
        {
            (part, run.model, repr(sorted(params.items()))): length
            for part, length in _mean_lengths(run).items()
        }
        for run, params in zip(runs, stated, strict=True)
    ]
    for lengths in keyed:
        for key, length in lengths.items():
            groups.setdefault(key, []).append(length)
    swept = {key for key, lengths in groups.items() if max(lengths) > _SWEEP_RATIO * min(lengths)}
    return [
        params
        | {
            f"rough_{key[0]}_len": 2 ** round(math.log2(length))
            for key, length in lengths.items()
            if key in swept
        }
        for params, lengths in zip(stated, keyed, strict=True)
    ]


def _describe_failure(run: ServingRun) -> str:
    """Say that no request succeeded, with the last line of the first error if the file has any."""
    errors = run.fields.get("errors")
    texts = (
        (each.strip() for each in errors if isinstance(each, str))
        if isinstance(errors, list)
        else ()
    )
    first = next(filter(None, texts), "")
    return "no request succeeded" + (f": {first.splitlines()[-1]}" if first else "")


def _origin_of(run: ServingRun, source: Source) -> Origin:
    """Return the date of a run, and the commit if the user has added one to its fields."""
    written, measured = run.fields.get("date"), None
    with contextlib.suppress(ValueError):
        measured = datetime.strptime(str(written), "%Y%m%d-%H%M%S").replace(tzinfo=UTC)
    return Origin(
        commit=find_commit_hash(run.fields),
        measured=measured or parse_optional_date(written, source),
        environment=Environment(libraries=run.libraries),
    )


def is_result_field(name: str) -> bool:
    """Return whether a field holds something that a run measured, and not one of its settings."""
    return name in _HIGHER or name.endswith("_ms") or name.startswith(("total_", "spec_decode_"))
