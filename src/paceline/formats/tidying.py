"""What is done to every reader's results: checks, base units, and one result a series."""

import functools
import math
from collections.abc import Iterable
from decimal import Decimal
from typing import Any, NamedTuple

import msgspec
from msgspec import structs

from paceline.formats.records import FormatError, Origin, Result
from paceline.formats.source import Source
from paceline.formats.tool_units import count_warning, is_count, scaled, tool_unit
from paceline.model.directions import implied_direction
from paceline.model.metrics import Direction
from paceline.model.naming import MAX_NAME, stable
from paceline.model.runs import params_key
from paceline.model.texts import deeper_than, storable

MAX_RESULTS = 2_000_000
MAX_PARAMS_DEPTH = 8
_MAX_REASON = 2000


class Tidy(list[Result]):
    """From a reader of very many results, which has taken the steps below in bulk by itself."""


class Kind(NamedTuple):
    benchmark: str
    metric: str
    unit: str
    version: str
    scale: Decimal | None  # to the base unit
    better: Direction | None


def tidied(results: Iterable[Result], source: Source) -> list[Result]:
    if isinstance(results, Tidy):
        return results
    series: dict[tuple[object, ...], list[Result]] = {}
    origins: set[Origin] = set()
    not_finite = 0
    for count, given in enumerate(results, start=1):
        require_few(count)
        if given.origin not in origins:
            origins.add(storable_origin(given.origin))
        params = storable_params(given.params) if given.params else {}
        kind = kind_of(given.benchmark, given.metric, given.unit, given.version)
        if is_count(kind.metric, kind.unit):
            source.warn(count_warning(kind.metric))
        samples, processes = _finite(given, kind.scale)
        not_finite += len(given.samples) - len(samples)
        failure = "" if samples else storable(given.failure)[:_MAX_REASON]
        if samples or failure:
            result = structs.replace(
                given,
                benchmark=kind.benchmark,
                metric=kind.metric,
                samples=samples,
                unit=kind.unit,
                params=params,
                better=given.better or kind.better,
                processes=processes,
                failure=failure,
                version=kind.version,
                definition=storable(given.definition),
            )
            place = given.origin, kind[:4], params_key(params), failure
            series.setdefault(place, []).append(result)
    if not_finite:
        source.warn(f"left out {not_finite:,} of its values, which are not finite numbers")
    return [each[0] if len(each) == 1 else _joined(each) for each in series.values()]


def require_few(results: int) -> None:
    if results > MAX_RESULTS:
        raise FormatError(f"it has more than {MAX_RESULTS:,} results; split it")


@functools.lru_cache(maxsize=2**15)
def kind_of(benchmark: str, metric: str, unit: str, version: str) -> Kind:
    benchmark, metric, unit, version = (
        storable(text).strip() for text in (benchmark, metric, unit, version)
    )
    if not (benchmark and metric):
        raise FormatError("a benchmark or a metric in it has no name")
    if max(map(len, (benchmark, metric, unit, version))) > MAX_NAME:
        raise FormatError(f"{benchmark[:40]!r} has a name of over {MAX_NAME:,} characters")
    unit, scale = tool_unit(unit)
    better = implied_direction(metric, unit, benchmark)
    return Kind(benchmark, metric, unit, version, None if scale == 1 else scale, better)


def storable_origin(origin: Origin) -> Origin:
    if len(origin.commit) > MAX_NAME:
        raise FormatError(f"its commit is longer than {MAX_NAME:,} characters")
    if any(moment and not moment.tzinfo for moment in (origin.date, origin.measured)):
        raise ValueError("an origin's dates must have a time zone")
    try:
        msgspec.json.encode([origin.commit, origin.environment])
    except UnicodeError:
        raise FormatError("its commit or its machine is described in broken text") from None
    return origin


def storable_params(given: dict[str, Any]) -> dict[str, Any]:
    if deeper_than(given, MAX_PARAMS_DEPTH + 1):
        raise FormatError(f"its params are nested more than {MAX_PARAMS_DEPTH} deep")
    return {storable(str(name)): stable(value) for name, value in given.items()}


def _finite(result: Result, scale: Decimal | None) -> tuple[tuple[float, ...], tuple[int, ...]]:
    samples, processes = tuple(map(float, result.samples)), tuple(result.processes)
    if processes and len(processes) != len(samples):
        raise ValueError("`processes` must have one number for each sample")
    if scale is not None:
        samples = tuple(scaled(sample, scale) for sample in samples)
    if math.isfinite(sum(samples)):
        return samples, processes
    kept = [place for place, sample in enumerate(samples) if math.isfinite(sample)]
    return tuple(samples[i] for i in kept), tuple(processes[i] for i in kept if processes)


def _joined(results: list[Result]) -> Result:
    samples = tuple(sample for each in results for sample in each.samples)
    processes = [p for each in results for p in each.processes or [0] * len(each.samples)]
    return structs.replace(
        results[0], samples=samples, processes=tuple(processes) if any(processes) else ()
    )
