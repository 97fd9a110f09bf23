"""asv's result files, versions 1 and 2, with the benchmarks.json and machine.json around them."""

import functools
import itertools
import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from msgspec import Struct

from paceline.formats.format import Format, convert_json, detect_in_documents, has_keys
from paceline.formats.normalization import (
    NormalizedResults,
    SeriesInfo,
    check_origin,
    check_result_count,
    describe_series,
    normalize_params,
)
from paceline.formats.records import CompanionFile, FormatError, Origin, Result
from paceline.formats.source import Source
from paceline.formats.tool_fields import date_from_milliseconds, parse_commit_hash, parse_count
from paceline.formats.tool_units import scale_exactly
from paceline.model.naming import MAX_CASES, asv_names
from paceline.model.runs import Environment
from paceline.model.texts import escape_surrogates
from paceline.model.units import base_unit

_NUMBER_TYPES = {float, int, type(None)}
_Axes = tuple[tuple[str, ...], ...]  # the reprs of each param's values


class _Declared(Struct, frozen=True):
    """An entry of benchmarks.json, which describes the latest version of a benchmark."""

    type: str | None = None
    unit: str | None = None
    param_names: tuple[str, ...] = ()
    params: _Axes = ()


_UNDECLARED = _Declared()


class _Entry(Struct):
    """One benchmark's results, with a value for each case: null if it failed, NaN if skipped."""

    result: list[float | None] | None = None
    params: _Axes | None = None
    samples: list[tuple[float, ...] | None] | None = None
    version: str | float | None = None
    started_at: float | None = None


class _File(Struct):
    """A result file, which is for one commit, machine and environment."""

    commit_hash: str
    results: dict[str, Any]
    date: float | None = None
    params: dict[str, Any] = {}
    python: str = ""
    requirements: dict[str, Any] = {}
    env_vars: dict[str, Any] = {}
    result_columns: list[str] | None = None  # since version 2
    benchmark_version: dict[str, Any] = {}
    started_at: dict[str, Any] = {}


def _is_result_file(document: Any) -> bool:
    return has_keys(document, "commit_hash", "results", "params")


def _read(source: Source) -> NormalizedResults:
    """Read asv's result files, normalizing the results here because there may be millions."""
    results = NormalizedResults()
    for line, document in (each for each in source.documents() if _is_result_file(each[1])):
        try:
            file = convert_json(document, _File)
            entries = {name: _parse_entry(file, name) for name in file.results}
            declared = _find_declarations(source)
            origin = check_origin(_read_origin(file, entries, source))
            for name, entry in entries.items():
                results += _make_results(
                    name, entry, declared.get(name, _UNDECLARED), origin, source
                )
                check_result_count(len(results))
        except FormatError as error:
            raise FormatError(error, line) from None
    return results


def _parse_entry(file: _File, name: str) -> _Entry:
    """Return one benchmark's results in the same form, whichever version of the file it is."""
    given = file.results[name]
    if file.result_columns is not None:
        cells = dict(zip(file.result_columns, convert_json(given, list[Any], name), strict=False))
    else:
        cells = dict(given) if isinstance(given, dict) else {"result": given}
        cells.update(version=file.benchmark_version.get(name), started_at=file.started_at.get(name))
        if not isinstance(cells.get("result"), list | None):
            cells["result"] = [cells["result"]]
        if isinstance(next(iter(cells.get("samples") or ()), None), int | float):
            cells["samples"] = [cells["samples"]]
    values = cells.get("result")
    if isinstance(values, list) and not _NUMBER_TYPES.issuperset(map(type, values)):
        # A `track_` benchmark may return anything. Anything but a number counts as a failure.
        cells["result"] = [float(v) if isinstance(v, int | float) else None for v in values]
    return convert_json(cells, _Entry, name)


def _make_results(
    name: str, entry: _Entry, declared: _Declared, origin: Origin, source: Source
) -> Iterator[Result]:
    """Yield a normalized result for each case of one benchmark."""
    axes = entry.params or (declared.params if len(entry.result or ()) > 1 else ())
    cases = _expand_cases(declared.param_names, axes)
    values = [None] * len(cases) if entry.result is None else entry.result
    if len(values) != len(cases):
        raise FormatError(f"{name[:80]} has {len(values):,} values for {len(cases):,} cases")
    info, definition = _describe_benchmark(name, declared.type, declared.unit or "", entry.version)
    name, metric, unit, version, scale, better = info
    recorded = itertools.chain(entry.samples or (), itertools.repeat(None))
    for params, value, samples in zip(cases, values, recorded, strict=False):
        if value is None or value != value:
            skipped = value is not None
            why = "asv skipped it" if skipped else "it failed under asv"
            yield Result(name, metric, (), unit, params, better, origin, (), why, skipped, version)
            continue
        kept = samples or (value,)
        if scale is not None:
            kept = tuple(scale_exactly(each, scale) for each in kept)
        if math.isfinite(sum(kept)):
            yield Result(
                name, metric, kept, unit, params, better, origin, (), "", False, version, definition
            )
        else:
            source.warn("left out values that are not finite numbers")


@functools.lru_cache(maxsize=2**15)
def _describe_benchmark(
    name: str, declared: str | None, unit: str, asv_version: object
) -> tuple[SeriesInfo, str]:
    """Return a benchmark's series, and the digest of its source if asv's version is one."""
    metric, unit = asv_names.metric_of(asv_names.kind_of(name) or declared, unit)
    version = asv_names.version_of(asv_version)
    info = describe_series(name, metric, unit, version)
    # The unit as `run` stores it, so that the series continues.
    unit, scale = base_unit(escape_surrogates(unit))
    info = info._replace(unit=unit, scale=None if scale == 1 else scale)
    definition = "" if version else str(asv_version or "")[:12]
    # In asv lower is better, so that is the default where the name and the unit imply nothing.
    return info._replace(better=info.better or "lower"), definition


@functools.lru_cache(maxsize=4096)
def _expand_cases(declared_names: tuple[str, ...], axes: _Axes) -> list[dict[str, Any]]:
    """Return the params of each case, in the order in which asv lists their values."""
    if math.prod(map(len, axes)) > MAX_CASES:
        raise FormatError(f"a benchmark in it has more than {MAX_CASES:,} cases")
    # If the number of names does not fit, they belong to a later version of the benchmark.
    names = asv_names.param_names(declared_names * (len(declared_names) == len(axes)), len(axes))
    choices = itertools.product(*map(asv_names.param_values, axes))
    return [normalize_params(dict(zip(names, choice, strict=True))) for choice in choices]


def _read_origin(file: _File, entries: dict[str, _Entry], source: Source) -> Origin:
    """Return the commit, dates, machine and environment of a result file."""
    described = None if "machine" in file.params else source.beside("machine.json")
    machine = described.json if described and has_keys(described.json) else {}
    machine = {key: str(value or "") for key, value in (machine | file.params).items()}
    python = file.python or machine.get("python", "")
    # With `--python=same` it is the interpreter's path, in which the environment has a name.
    is_path = len(parts := re.split(r"[/\\]", python)) > 1
    interpreter, python = (parts[-3:][0], "") if is_path else (python and f"py{python}", python)
    # asv has one environment for each choice of these, and their numbers are not comparable.
    required = {key: str(value) for key, value in file.requirements.items() if value is not None}
    variables = {key: str(value) for key, value in file.env_vars.items() if value is not None}
    choices = [*sorted(required.items()), *sorted(variables.items())]
    words = [interpreter, *(k.removeprefix("pip+") + v for k, v in choices)]
    started = min((e.started_at for e in entries.values() if e.started_at), default=None)
    return Origin(
        commit=parse_commit_hash(file.commit_hash) or file.commit_hash,
        date=date_from_milliseconds(file.date),
        measured=date_from_milliseconds(started),
        machine=machine.get("machine", ""),
        variant="-".join(filter(None, words)),
        environment=Environment(
            system=machine.get("os", ""),
            processor=machine.get("cpu", ""),
            cores=parse_count(machine.get("num_cpu")),
            python=python,
            libraries={key: version for key, version in required.items() if version},
            threads={key: value for key, value in variables.items() if key.endswith("_THREADS")},
        ),
    )


def _find_declarations(source: Source) -> dict[str, _Declared]:
    """Return the entries of the benchmarks.json beside or above a result file, by benchmark."""
    folder = source.path.resolve().parent if source.path else None
    for path in (folder / "benchmarks.json", folder.parent / "benchmarks.json") if folder else ():
        if path.is_file():
            status = path.stat()
            return _read_declarations(path, status.st_mtime_ns, status.st_size)
    source.warn("found no benchmarks.json above it, so params are named param1, param2...")
    return {}


@functools.lru_cache(maxsize=4)
def _read_declarations(path: Path, *stamp: int) -> dict[str, _Declared]:
    """Parse a benchmarks.json. `stamp` is its time and size, so that an edit misses the cache."""
    try:
        source = Source(b"", path).beside(path.name)
        document = next((value for _, value in source.documents()), None) if source else None
        entries = convert_json(document, dict[str, Any])
        return {k: convert_json(v, _Declared, k) for k, v in entries.items() if isinstance(v, dict)}
    except FormatError as error:
        raise FormatError(f"{path}, which describes it: {error}") from None


def _is_companion(source: Source) -> bool:
    """Return whether the file is asv's benchmarks.json or machine.json."""
    document = source.json
    if not has_keys(document, "version") or "results" in document:
        return False
    described = any(has_keys(entry, "param_names", "params") for entry in document.values())
    return described or (isinstance(document.get("machine"), str) and "cpu" in document)


def _refuse_companion(source: Source) -> Sequence[Result]:
    raise CompanionFile("it describes asv's results and holds none; import the results folder")


FORMATS = (
    Format("asv", detect_in_documents(_is_result_file), _read, document=True),
    Format("asv", _is_companion, _refuse_companion),
)
