"""Writes the catalog, which has a short row for every series, for searching and comparing."""

import itertools
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from paceline.history.grid import History
from paceline.history.ranking import size_between
from paceline.model.alerts import ratio_of
from paceline.model.metrics import PEAK_MEMORY, TIME
from paceline.model.naming import case_name
from paceline.site import bands
from paceline.site.encoding import rounded
from paceline.site.series import SeriesSummary, tone_of
from paceline.site.trends import trend_group
from paceline.suites.adapters import COMPILE_SUITE, KINDS

# By pass and metric. These are also the columns that `paceline ops` prints.
_OPERATOR_COLUMNS = {
    ("forward", TIME.name): "forward",
    ("backward", TIME.name): "backward",
    ("forward", PEAK_MEMORY.name): "memory",
}
_LARGEST_SIZE = 1e4  # JSON has no infinity


def suite_and_framework(benchmark: str) -> tuple[str, str]:
    """Return a benchmark's built-in suite and its framework, or else its module and ""."""
    parts = benchmark.split(".")
    if len(parts) > 2 and (parts[1] in KINDS or ".".join(parts[:2]) == COMPILE_SUITE):
        return f"{parts[0]}.{parts[1]}", parts[0]
    return parts[0] if len(parts) > 1 else "", ""


def _built_in_kind(benchmark: str) -> str:
    """Return `ops`, `kernels` or `models` for a benchmark of a built-in suite, or else ""."""
    return suite_and_framework(benchmark)[0].partition(".")[2]


def operator_column(series: SeriesSummary) -> str:
    """Return a series' column in the table of built-in operators, or "" if it has none."""
    if "inputs" not in series.params or _built_in_kind(series.label.benchmark) != "ops":
        return ""
    return _OPERATOR_COLUMNS.get((str(series.params.get("pass")), series.label.metric), "")


def param_text(value: Any) -> str:
    """Return a param's value as it is written in a case's name."""
    return case_name("", {"": value})[2:-1]


def tied_params(
    benchmark: str, cases: Collection[Mapping[str, str]]
) -> tuple[tuple[str, ...], ...]:
    """Return the groups of a benchmark's params that change together, and so are charted as one.

    Two params are tied if the value of one tells that of the other. The built-in suites' sizes
    always are, also where the cases that were measured do not show it.
    """
    keys = dict.fromkeys(key for case in cases for key in case)
    values = {key: {case[key] for case in cases if key in case} for key in keys}
    varying = [key for key in keys if len(values[key]) > 1]
    kind = _built_in_kind(benchmark)

    def are_tied(first: str, second: str) -> bool:
        if kind == "ops" and "inputs" in keys:
            return {first, second} == {"inputs", "shapes"}
        if kind == "kernels":
            return {first, second}.isdisjoint({"dtype", "ctx"})
        pairs = {(case[first], case[second]) for case in cases if first in case and second in case}
        return len(pairs) == max(len(values[first]), len(values[second]))

    groups = {key: {key} for key in varying}
    for first, second in itertools.combinations(varying, 2):
        if are_tied(first, second):
            joined = groups[first] | groups[second]
            groups.update(dict.fromkeys(joined, joined))
    tied = (tuple(key for key in varying if key in group) for group in groups.values())
    return tuple(dict.fromkeys(group for group in tied if len(group) > 1))


def replaced_series(every: Sequence[SeriesSummary]) -> set[str]:
    """Return the ids of the series whose case has been measured since in another version."""
    versions = defaultdict(list)
    if any(series.label.version for series in every):
        for series in every:
            versions[series.testbed, series.label.case, series.label.metric].append(series)
    return {
        old.id
        for alike in versions.values()
        for old, new in itertools.permutations(alike, 2)
        if old.last < new.last and old.label.version != new.label.version
    }


def build_catalog(history: History, every: Sequence[SeriesSummary]) -> dict[str, Any]:
    """Return a row for each series, with the values that rows share in tables of their own.

    Rows are in the order of the grids' rows, which is also the order within the files of columns.
    """
    choices = {series.label.params: series.params for series in every}
    texts = {name: {k: param_text(v) for k, v in each.items()} for name, each in choices.items()}
    params = {name: number for number, name in enumerate(texts)}
    cases: dict[str, dict[bytes, dict[str, str]]] = defaultdict(dict)
    for series in every:
        cases[series.label.benchmark][series.label.params] = texts[series.label.params]
    benchmarks = {name: number for number, name in enumerate(cases)}
    ties = {name: tied_params(name, own.values()) for name, own in cases.items()}
    replaced = replaced_series(every)
    kinds: dict[tuple[Any, ...], int] = {}
    rows = []
    for series in every:
        label = series.label
        kind = (
            *(label.metric, label.unit, label.better, trend_group(label), label.version),
            *(operator_column(series), ties[label.benchmark]),
        )
        row: tuple[Any, ...] = (
            series.id,
            benchmarks[label.benchmark],
            params[label.params],
            kinds.setdefault(kind, len(kinds)),
            series.testbed,
            series.level,
            rounded(bands.relative_noise(series.band), 3),
            rounded(bands.relative_noise(series.paired_band), 3),
            series.failing is not None,
            _latest_change(history, series),
            series.spark,
            series.ended,
        )
        if series.ended or series.id in replaced:
            row += _date_at(history, series, series.last), series.id in replaced
        rows.append(row)
    return {
        "benchmarks": [(name, *suite_and_framework(name)) for name in benchmarks],
        "params": [list(each.items()) for each in texts.values()],
        "kinds": list(kinds),
        "rows": rows,
    }


def _latest_change(history: History, series: SeriesSummary) -> tuple[Any, ...] | None:
    """Return the ratio, tone and date of a series' latest shift, and the size that ranks it."""
    if not series.shifts:
        return None
    shift = series.shifts[-1]
    return (
        rounded(ratio_of(shift.before, shift.after), series.digits),
        tone_of(shift.worse),
        _date_at(history, series, shift.bad),
        rounded(min(size_between(shift.before or 0, shift.after or 0), _LARGEST_SIZE), 3),
    )


def _date_at(history: History, series: SeriesSummary, column: int) -> int:
    return int(history.slots[history.grids[series.testbed].slots[column]].date.timestamp())
