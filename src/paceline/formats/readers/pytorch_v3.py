"""The records of PyTorch's benchmark database, version 3: in a list, or one a line."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from paceline.formats.dates import parse_date
from paceline.formats.format import Format, convert_json, detect_in_documents, first_item, has_keys
from paceline.formats.readers.pytorch_dynamo import UNITS
from paceline.formats.records import FormatError, Origin, Result
from paceline.formats.source import Source
from paceline.formats.tables.columns import parse_column
from paceline.formats.tool_fields import Settings, add_distinguishing_params
from paceline.model.directions import implied_direction
from paceline.model.errors import UsageError


class _Part(Struct):
    """The `benchmark` or the `model` of a record."""

    name: str | None = None
    mode: str | None = None
    dtype: str | None = None
    backend: str | None = None
    extra_info: dict[str, Any] | None = None


class _Metric(Struct):
    name: str
    benchmark_values: list[float | None] | None = None
    unit: str | None = None
    extra_info: dict[str, Any] | None = None


class _Record(Struct):
    benchmark: _Part
    metric: _Metric
    model: _Part | None = None
    inputs: dict[str, Any] | None = None
    head_sha: str | None = None
    timestamp: int | float | str | None = None


def _is_record(document: Any) -> bool:
    """Return whether the JSON is a record of the database, or a list of them."""
    record = first_item(document) or document
    return has_keys(record, "benchmark", "metric") and has_keys(record["metric"], "name")


def _identify(record: _Record) -> tuple[str, Settings, Settings]:
    """Return a record's name, the params that name its case, and its other settings."""
    suite, model = record.benchmark, record.model or _Part()
    others = {**(model.extra_info or {}), **(suite.extra_info or {}), **(record.inputs or {})}
    if isinstance(others.get("args"), dict):
        others |= others.pop("args")
    params = {
        "suite": model.name and suite.name,
        "mode": suite.mode,
        "dtype": suite.dtype,
        "backend": model.backend,
        **{key: others.pop(key, None) for key in ("device", "input_config")},
    }
    return model.name or suite.name or "", {k: v for k, v in params.items() if v}, others


def _metric_and_unit(record: _Record, source: Source) -> tuple[str, str]:
    """Return a record's metric and unit. The unit may be part of the metric's name."""
    metric = record.metric
    named = parse_column(metric.name)
    unit = metric.unit or str((metric.extra_info or {}).get("unit") or "") or named.unit
    if not unit and record.benchmark.name == "TorchInductor" and metric.name in UNITS:
        return metric.name, UNITS[metric.name]
    if not unit and named.name.endswith("count"):
        return named.name, "count"
    if not unit and implied_direction(named.name) == "lower":
        source.warn(f"{metric.name[:80]!r} states no unit, so its values are kept as they are")
    return named.name, unit


def _read(source: Source) -> Iterator[Result]:
    """Yield a result for each record, with one origin for each commit."""
    records: list[_Record] = []
    origins: dict[str, Origin] = {}
    for line, document in source.documents():
        try:
            listed = document if isinstance(document, list) else [document]
            for record in convert_json(listed, list[_Record]) if _is_record(document) else ():
                records.append(record)
                if (commit := record.head_sha or "") not in origins:
                    measured = parse_date(str(record.timestamp)) if record.timestamp else None
                    origins[commit] = Origin(commit=commit, measured=measured)
        except UsageError as error:
            raise FormatError(error, line) from None
    identities = [*map(_identify, records)]
    # Each metric and commit is grouped separately, since their settings may differ without a sweep.
    keys = [f"{r.head_sha} {r.metric.name}" for r in records]
    all_params = add_distinguishing_params(
        [(key + i[0], *i[1:]) for key, i in zip(keys, identities, strict=True)]
    )
    for record, (name, _, _), params in zip(records, identities, all_params, strict=True):
        values = tuple(v for v in record.metric.benchmark_values or () if v is not None)
        metric, unit = _metric_and_unit(record, source)
        yield Result(name, metric, values, unit, params, origin=origins[record.head_sha or ""])


FORMAT = Format("pytorch-v3", detect_in_documents(_is_record), _read)
