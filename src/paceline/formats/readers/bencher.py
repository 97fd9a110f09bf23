"""The Bencher Metric Format, versions 0 and 1."""

import re
from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from paceline.formats.format import convert_json, first_item, has_keys, json_format
from paceline.formats.records import Result
from paceline.formats.source import Source
from paceline.formats.tool_units import RATE
from paceline.model.directions import implied_direction

_BOUNDS = {"lower_value", "upper_value", "lower_bound", "upper_bound"}
# The file has no units: they belong to the measure.
_BUILT_IN = {
    "latency": ("time", "ns"),
    "throughput": ("throughput", RATE),
    "build-time": ("build_time", "s"),
    "file-size": ("file_size", "B"),
}
_COUNTED = re.compile(r"\b(blocks|instructions|cycles|accesses|misses|allocations)$")


class _Variant(Struct):
    """A benchmark's measures for one choice of params."""

    measures: dict[str, dict[str, float | None]]
    parameters: dict[str, Any] = {}


def _detect(document: Any) -> bool:
    """Return whether the JSON is an object of benchmarks in Bencher's format."""
    return has_keys(document) and bool(document) and all(map(_is_benchmark, document.values()))


def _is_benchmark(value: Any) -> bool:
    """Return whether the value is an object of measures, or a list of variants that have them."""
    if not has_keys(value):
        return has_keys(first_item(value), "measures")
    return bool(value) and all(
        has_keys(each, "value") and each.keys() - _BOUNDS == {"value"} for each in value.values()
    )


def _read(document: Any, source: Source) -> Iterator[Result]:
    """Yield a result for each value of each measure, leaving out its bounds."""
    for name, given in convert_json(document, dict[str, Any]).items():
        variants = given if isinstance(given, list) else [{"measures": given}]
        for variant in convert_json(variants, list[_Variant], name):
            for measure, figures in variant.measures.items():
                metric, unit = _metric_and_unit(measure, source)
                # What Bencher's own measures count is a cost.
                better = implied_direction(metric, unit) or ("lower" if unit == "count" else None)
                for key, value in figures.items():
                    if key not in _BOUNDS and value is not None:
                        yield Result(
                            name,
                            metric if key == "value" else f"{metric}_{key}",
                            (value,),
                            unit,
                            variant.parameters,
                            better,
                        )


def _metric_and_unit(measure: str, source: Source) -> tuple[str, str]:
    """Return the metric and unit for a Bencher measure, and warn if the unit is unknown."""
    slug = re.sub(r"[\s_]+", "-", measure.strip().casefold())
    if slug in _BUILT_IN:
        return _BUILT_IN[slug]
    if slug.endswith("bytes") or _COUNTED.search(slug):
        return measure, "B" if slug.endswith("bytes") else "count"
    source.warn(f"the measure {measure[:80]!r} is kept with no unit, since the file gives none")
    return measure, ""


FORMAT = json_format("bencher", _detect, _read)
