"""One short row for every series, to search and compare by."""

from collections.abc import Sequence
from typing import Any

from paceline.history.grid import History
from paceline.model.naming import case_name
from paceline.site import bands
from paceline.site.encoding import short
from paceline.site.series import Series, tone_of
from paceline.site.trends import group_of
from paceline.suites.adapters import KINDS


def suite_and_framework(benchmark: str) -> tuple[str, str]:
    """A built-in suite and its framework, or else the benchmark's module."""
    parts = benchmark.split(".")
    if len(parts) > 2 and parts[1] in KINDS:
        return f"{parts[0]}.{parts[1]}", parts[0]
    return parts[0] if len(parts) > 1 else "", ""


def param_text(value: Any) -> str:
    return case_name("", {"": value})[2:-1]


def catalog(history: History, every: Sequence[Series]) -> dict[str, Any]:
    """Rows are in the order of the grids', which is also that of the files of columns."""
    benchmarks: dict[str, int] = {}
    params: dict[bytes, tuple[int, Series]] = {}
    kinds: dict[tuple[Any, ...], int] = {}
    rows = []
    for series in every:
        label, change = series.label, None
        kind = label.metric, label.unit, label.better, group_of(label), label.version
        if moves := series.moves:
            slot = history.slots[history.grids[series.testbed].slots[moves[-1].bad]]
            when = int(slot.date.timestamp())
            change = short(moves[-1].ratio), tone_of(moves[-1].worse), when
        rows.append(
            (
                series.id,
                benchmarks.setdefault(label.benchmark, len(benchmarks)),
                params.setdefault(label.params, (len(params), series))[0],
                kinds.setdefault(kind, len(kinds)),
                series.testbed,
                series.level,
                short(bands.relative_noise(series.band), 3),
                short(bands.relative_noise(series.paired_band), 3),
                series.failing is not None,
                change,
                series.spark,
            )
        )
    return {
        "benchmarks": [(name, *suite_and_framework(name)) for name in benchmarks],
        "params": [
            [(key, param_text(value)) for key, value in series.params.items()]
            for _, series in params.values()
        ],
        "kinds": list(kinds),
        "rows": rows,
    }


def changes(testbed: Sequence[Series]) -> dict[int, Any]:
    """By row, what a comparison of two commits needs to know of a series that has steps."""
    return {
        series.row: {
            "least": short(series.least, 3),
            "steps": [(s.good, s.bad, short(s.ratio), s.kind) for s in series.moves],
            "band": series.band,
            "pairedBand": series.paired_band,
        }
        for series in testbed
        if series.moves
    }
