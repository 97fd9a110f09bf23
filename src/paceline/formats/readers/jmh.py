"""JMH's JSON, its CSV and the table that it prints. Each of its forks is a process."""

import itertools
import re
from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from paceline.formats.embedded_tables import has_header, parse_number, read_rows_under
from paceline.formats.format import Format, convert_json, first_item, has_keys, json_format
from paceline.formats.records import FormatError, Origin, Result
from paceline.formats.source import Source
from paceline.formats.tool_fields import parse_count, parse_param
from paceline.formats.tool_units import metric_for_unit
from paceline.model.runs import Environment

_COLUMNS = ("score", "benchmark", "mode", "threads", "samples", "unit")
# A build tool may put `[info]` before each line.
_HEADER = (
    r"^[ \t]*(?:\[\w+\] )?Benchmark((?:[ \t]+\(\S+\))*)[ \t]+Mode[ \t]+(?:Cnt|Samples)"
    r"[ \t]+Score[ \t].*Units[ \t]*$"
)
_NUMBER = r"(?:-?\d+(?:[.,]\d+)?|NaN)"
# A console that lacks ± and ≈ prints other signs for them.
_ROW = re.compile(
    r"\s*(?:\[\w+\] )?(?P<name>\S+)(?P<params>(?:\s+\S+)*?)\s+(?P<mode>thrpt|avgt|sample|ss)"
    rf"(?:\s+\d+)?\s+(?:(?P<score>{_NUMBER})|[≈~?] (?:0|10\S+))"
    rf"(?:\s+(?:[^\s\d]{{1,3}}\s*)?{_NUMBER})?\s+(?P<unit>[^\s\d±]\S*)"
)
_MAIN_UNIT = re.compile(r"\w+/op|ops/(?:[num]?s|min|hr|day)")
_MAX_ROW = 2000


class _Metric(Struct, rename="camel"):
    score: float
    score_unit: str
    raw_data: list[list[float]] = []  # by fork; the mode `sample` has a histogram instead


class _Benchmark(Struct, rename="camel"):
    benchmark: str
    mode: str
    primary_metric: _Metric
    threads: int = 1
    params: dict[str, Any] = {}
    secondary_metrics: dict[str, _Metric] = {}
    jdk_version: str = ""


def _read_json(document: Any, source: Source) -> Iterator[Result]:
    """Yield each benchmark's samples by fork, and the score of each secondary metric."""
    benchmarks = convert_json(document, list[_Benchmark])
    java = next((each.jdk_version for each in benchmarks), "")
    origin = Origin(environment=Environment(libraries={"java": java} if java else {}))
    for each in benchmarks:
        params = _make_params(each.params, each.mode, each.threads)
        primary = each.primary_metric
        forks = primary.raw_data if any(primary.raw_data) else [[primary.score]]
        yield Result(
            each.benchmark,
            metric_for_unit(primary.score_unit),
            tuple(value for fork in forks for value in fork),
            primary.score_unit,
            params,
            origin=origin,
            processes=tuple(place for place, fork in enumerate(forks) for _ in fork),
        )
        for name, metric in each.secondary_metrics.items():
            yield _make_score_result(f"{each.benchmark}:{name}", metric, params, origin)


def _make_score_result(
    label: str, metric: _Metric, params: dict[str, Any], origin: Origin
) -> Result:
    """Return a result with the score as its only sample. `label` is `benchmark[:metric]`.

    A secondary metric's raw data is not used, since some scores are sums. `gc.alloc.rate` gets no
    direction, because faster code allocates faster, whereas `gc.alloc.rate.norm` has one.
    """
    benchmark, _, name = label.partition(":")
    name = name.removeprefix(f"{benchmark.rpartition('.')[2]}·").replace("·", "")
    unit = metric.score_unit
    return Result(
        benchmark, name or metric_for_unit(unit), (metric.score,), unit, params, origin=origin
    )


def _read_csv(source: Source) -> Iterator[Result]:
    """Yield the score in each row of JMH's CSV."""
    origin = Origin()
    for row in read_rows_under(source, *_COLUMNS, own_columns=_COLUMNS):
        cells = row.cells
        if not (cells["score"] and cells["unit"]):
            raise FormatError("the row has no score or no unit", row.line)
        if ":" not in cells["benchmark"] and not _MAIN_UNIT.fullmatch(cells["unit"]):
            source.refuse_if_cut(row.line)
        given = {k[7:]: v for k, v in cells.items() if k.casefold().startswith("param: ") and v}
        params = _make_params(given, cells["mode"].casefold(), parse_count(cells["threads"]) or 1)
        metric = _Metric(_parse_score(cells["score"], row.line), cells["unit"])
        yield _make_score_result(cells["benchmark"], metric, params, origin)


def _parse_score(text: str, line: int) -> float:
    """Parse a score. JMH writes numbers in the user's locale, and never groups their digits."""
    return parse_number(text, line, decimal_comma="," in text)


def _read_console(source: Source) -> Iterator[Result]:
    """Yield the score in each row of the table that JMH prints at the end."""
    origin, header, last = Origin(), None, 0
    for line, text in source.lines():
        if found := re.match(_HEADER, text):
            header, last = found, line
        elif header and len(text) < _MAX_ROW and (row := _ROW.fullmatch(text)):
            is_main, last = ":" not in row["name"], line
            if is_main and not _MAIN_UNIT.fullmatch(row["unit"]):
                raise FormatError(f"{row['unit'][:40]!r} is no unit of JMH; is it cut short?", line)
            if is_main and not row["score"]:
                source.warn(f"left out {row['name'][:80]}, whose score is too small for its unit")
                continue
            params = _make_params(_parse_printed_params(header, row, line), row["mode"], 1)
            metric = _Metric(_parse_score(row["score"] or "0", line), row["unit"])
            yield _make_score_result(row["name"], metric, params, origin)
        elif header and line == last + 1 and re.match(r"\s*[\w\[]", text):
            source.refuse_if_cut(line)


def _parse_printed_params(header: re.Match[str], row: re.Match[str], line: int) -> dict[str, str]:
    """Return a printed row's params, by the names in the header's brackets."""
    names = list(re.finditer(r"\((\S+)\)", header[1]))
    values = row["params"].split()
    if len(values) != len(names):  # one has spaces in it; each ends where its heading does
        if row.end("params") > header.end(1) or not names:
            raise FormatError("its params are not aligned with their headings", line)
        ends = [row.end("name"), *(header.start(1) + name.end() for name in names)]
        values = [row.string[start:end].strip() for start, end in itertools.pairwise(ends)]
    return {name[1]: value for name, value in zip(names, values, strict=True) if value != "N/A"}


def _make_params(given: dict[str, Any], mode: str, threads: int) -> dict[str, Any]:
    """Return a benchmark's params, plus its mode and threads where those tell cases apart."""
    params = {key: parse_param(value) for key, value in given.items()}
    if mode not in ("thrpt", "avgt"):  # these two are told apart by their metrics
        params["jmh_mode"] = mode
    if threads != 1:
        params["jmh_threads"] = threads
    return params


FORMATS = (
    json_format(
        "jmh", lambda document: has_keys(first_item(document), "primaryMetric"), _read_json
    ),
    Format("jmh", lambda source: has_header(source, *_COLUMNS), _read_csv),
    Format("jmh", lambda source: source.has(_HEADER), _read_console, log=True),
)
