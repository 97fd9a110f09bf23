"""Checks every reader's results, converts them to base units, and joins those of one series."""

import functools
import math
from collections.abc import Iterable
from decimal import Decimal
from typing import Any, NamedTuple

import msgspec
from msgspec import structs

from paceline.formats.records import FormatError, Origin, Result
from paceline.formats.source import Source
from paceline.formats.tool_units import (
    is_operation_count,
    operation_count_warning,
    parse_tool_unit,
    scale_exactly,
)
from paceline.model.directions import implied_direction
from paceline.model.metrics import Direction
from paceline.model.naming import MAX_NAME, stable_value
from paceline.model.runs import params_key
from paceline.model.texts import escape_surrogates, is_deeper_than

MAX_RESULTS = 2_000_000
MAX_PARAMS_DEPTH = 8
_MAX_REASON = 2000


class NormalizedResults(list[Result]):
    """Results that `normalize_results` passes through, as the reader normalized them in bulk."""


class SeriesInfo(NamedTuple):
    """The checked names, base unit and better direction of a series."""

    benchmark: str
    metric: str
    unit: str
    version: str
    scale: Decimal | None  # the factor to the base unit, or None if it is 1
    better: Direction | None


def normalize_results(results: Iterable[Result], source: Source) -> list[Result]:
    """Return one checked result for each series and origin, in base units.

    Values that are not finite are left out, with a warning on `source`.
    """
    if isinstance(results, NormalizedResults):
        return results
    series: dict[tuple[object, ...], list[Result]] = {}
    origins: set[Origin] = set()
    not_finite = 0
    for count, given in enumerate(results, start=1):
        check_result_count(count)
        if given.origin not in origins:
            origins.add(check_origin(given.origin))
        params = normalize_params(given.params) if given.params else {}
        info = describe_series(given.benchmark, given.metric, given.unit, given.version)
        if is_operation_count(info.metric, info.unit):
            source.warn(operation_count_warning(info.metric))
        samples, processes = _finite_samples(given, info.scale)
        not_finite += len(given.samples) - len(samples)
        failure = "" if samples else escape_surrogates(given.failure)[:_MAX_REASON]
        if samples or failure:
            result = structs.replace(
                given,
                benchmark=info.benchmark,
                metric=info.metric,
                samples=samples,
                unit=info.unit,
                params=params,
                better=given.better or info.better,
                processes=processes,
                failure=failure,
                version=info.version,
                definition=escape_surrogates(given.definition),
            )
            place = given.origin, info[:4], params_key(params), failure
            series.setdefault(place, []).append(result)
    if not_finite:
        source.warn(f"left out {not_finite:,} of its values, which are not finite numbers")
    return [each[0] if len(each) == 1 else _join_samples(each) for each in series.values()]


def check_result_count(results: int) -> None:
    """Raise `FormatError` if a file has more results than the limit."""
    if results > MAX_RESULTS:
        raise FormatError(f"it has more than {MAX_RESULTS:,} results; split it")


@functools.lru_cache(maxsize=2**15)
def describe_series(benchmark: str, metric: str, unit: str, version: str) -> SeriesInfo:
    """Check a series' names, and work out its base unit and which direction is better."""
    benchmark, metric, unit, version = (
        escape_surrogates(text).strip() for text in (benchmark, metric, unit, version)
    )
    if not (benchmark and metric):
        raise FormatError("a benchmark or a metric in it has no name")
    if max(map(len, (benchmark, metric, unit, version))) > MAX_NAME:
        raise FormatError(f"{benchmark[:40]!r} has a name of over {MAX_NAME:,} characters")
    unit, scale = parse_tool_unit(unit)
    better = implied_direction(metric, unit, benchmark)
    return SeriesInfo(benchmark, metric, unit, version, None if scale == 1 else scale, better)


def check_origin(origin: Origin) -> Origin:
    """Return the origin if it can be stored, and raise otherwise."""
    if len(origin.commit) > MAX_NAME:
        raise FormatError(f"its commit is longer than {MAX_NAME:,} characters")
    if any(moment and not moment.tzinfo for moment in (origin.date, origin.measured)):
        raise ValueError("an origin's dates must have a time zone")
    try:
        msgspec.json.encode([origin.commit, origin.environment])
    except UnicodeError:
        raise FormatError("the description of its commit or machine is not valid Unicode") from None
    return origin


def normalize_params(given: dict[str, Any]) -> dict[str, Any]:
    """Return the params as JSON values that can be stored. Raise if they are nested too deep."""
    if is_deeper_than(given, MAX_PARAMS_DEPTH + 1):
        raise FormatError(f"its params are nested more than {MAX_PARAMS_DEPTH} deep")
    return {escape_surrogates(str(name)): stable_value(value) for name, value in given.items()}


def _finite_samples(
    result: Result, scale: Decimal | None
) -> tuple[tuple[float, ...], tuple[int, ...]]:
    """Return a result's finite samples multiplied by `scale`, and the process of each."""
    samples, processes = tuple(map(float, result.samples)), tuple(result.processes)
    if processes and len(processes) != len(samples):
        raise ValueError("`processes` must have one number for each sample")
    if scale is not None:
        samples = tuple(scale_exactly(sample, scale) for sample in samples)
    if math.isfinite(sum(samples)):
        return samples, processes
    kept = [place for place, sample in enumerate(samples) if math.isfinite(sample)]
    return tuple(samples[i] for i in kept), tuple(processes[i] for i in kept if processes)


def _join_samples(results: list[Result]) -> Result:
    """Combine the results of one series into one that has all their samples."""
    samples = tuple(sample for each in results for sample in each.samples)
    processes = [p for each in results for p in each.processes or [0] * len(each.samples)]
    return structs.replace(
        results[0], samples=samples, processes=tuple(processes) if any(processes) else ()
    )
