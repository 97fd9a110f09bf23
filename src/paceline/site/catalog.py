"""Writes the catalog, which has a short row for every series, for searching and comparing."""

from collections.abc import Sequence
from typing import Any

from paceline.history.grid import History
from paceline.history.shifts import Shift
from paceline.model.naming import case_name
from paceline.site import bands
from paceline.site.encoding import rounded
from paceline.site.series import SeriesSummary, tone_of
from paceline.site.trends import trend_group
from paceline.suites.adapters import KINDS


def suite_and_framework(benchmark: str) -> tuple[str, str]:
    """Return a benchmark's built-in suite and its framework, or else its module and ""."""
    parts = benchmark.split(".")
    if len(parts) > 2 and parts[1] in KINDS:
        return f"{parts[0]}.{parts[1]}", parts[0]
    return parts[0] if len(parts) > 1 else "", ""


def param_text(value: Any) -> str:
    """Return a param's value as it is written in a case's name."""
    return case_name("", {"": value})[2:-1]


def build_catalog(history: History, every: Sequence[SeriesSummary]) -> dict[str, Any]:
    """Return a row for each series, with the values that rows share in tables of their own.

    Rows are in the order of the grids' rows, which is also the order within the files of columns.
    """
    benchmarks: dict[str, int] = {}
    params: dict[bytes, tuple[int, SeriesSummary]] = {}
    kinds: dict[tuple[Any, ...], int] = {}
    rules: dict[tuple[float, float | None], int] = {}
    rows = []
    for series in every:
        label, change = series.label, None
        kind = label.metric, label.unit, label.better, trend_group(label), label.version
        if level_shifts := series.level_shifts:
            slot = history.slots[history.grids[series.testbed].slots[level_shifts[-1].bad]]
            when = int(slot.date.timestamp())
            change = rounded(level_shifts[-1].ratio), tone_of(level_shifts[-1].worse), when
        rows.append(
            (
                series.id,
                benchmarks.setdefault(label.benchmark, len(benchmarks)),
                params.setdefault(label.params, (len(params), series))[0],
                kinds.setdefault(kind, len(kinds)),
                series.testbed,
                series.level,
                rounded(bands.relative_noise(series.band), 3),
                rounded(bands.relative_noise(series.paired_band), 3),
                series.failing is not None,
                change,
                series.spark,
                rules.setdefault(
                    (series.rule.threshold, rounded(series.rule.floor, 3)), len(rules)
                ),
            )
        )
    return {
        "benchmarks": [(name, *suite_and_framework(name)) for name in benchmarks],
        "params": [
            [(key, param_text(value)) for key, value in series.params.items()]
            for _, series in params.values()
        ],
        "kinds": list(kinds),
        "rules": list(rules),
        "rows": rows,
    }


def steps_for_comparing(testbed: Sequence[SeriesSummary]) -> dict[int, Any]:
    """Return, by row, the steps and levels of a testbed's series, for comparing two commits."""
    return {
        series.row: {
            "steps": [_step_for_comparing(shift) for shift in series.level_shifts],
            "band": series.band,
            "pairedBand": series.paired_band,
        }
        for series in testbed
        if series.level_shifts
    }


def _step_for_comparing(shift: Shift) -> tuple[Any, ...]:
    """Return a step's range, ratio and kind, then its size and the errors of its two levels."""
    sizes = abs(shift.difference), shift.before_error, shift.after_error
    return shift.good, shift.bad, rounded(shift.ratio), shift.kind, *(rounded(x, 3) for x in sizes)
