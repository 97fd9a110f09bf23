"""Operators' results, with forward and backward side by side: as opperf's JSON, and as tables."""

import collections
import json
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import Struct

from paceline.model.cases import Case
from paceline.model.listing import LeftOut
from paceline.model.metrics import COMPUTE_TIME, PEAK_MEMORY, TIME
from paceline.model.naming import case_name
from paceline.model.stored import Recording
from paceline.model.units import format_value, plural
from paceline.report.markdown_parts import code, table_row
from paceline.report.streams import aligned
from paceline.suites.opperf import memory_key, shown_inputs

_MOST_ROWS = 60
_MOST_REASONS = 12
_PASSES = ("forward", "backward")


class Line(Struct):
    """One operator on one choice of inputs."""

    operator: str
    variant: str
    inputs: dict[str, Any]
    dtype: str
    ctx: str
    values: dict[tuple[str, str], float] = {}  # by pass and metric

    def shown(self, direction: str, metric: str, unit: str = "s") -> str:
        value = self.values.get((direction, metric))
        return "" if value is None else format_value(value, unit)

    def described(self) -> str:
        return ", ".join(f"{name}={value}" for name, value in self.inputs.items())


def lines_of(recording: Recording, cases: Sequence[Case]) -> list[Line]:
    recipes = {case.name: case.recipe or {} for case in cases}
    lines: dict[tuple[str, str], Line] = {}
    for point in recording.points:
        recipe, params = recipes[case_name(point.benchmark, point.params)], point.params
        line = Line(
            recipe["operator"],
            params["inputs"],
            shown_inputs(recipe["arguments"]),
            params["dtype"],
            params.get("ctx", "cpu"),
        )
        line = lines.setdefault((line.operator, line.variant), line)
        line.values[params["pass"], point.metric] = point.value
    return list(lines.values())


def render_opperf(lines: Sequence[Line]) -> str:
    """Milliseconds and kilobytes. As with opperf, the profiler's times replace the wall times."""
    results: dict[str, list[dict[str, Any]]] = {}
    for line in lines:
        row: dict[str, Any] = {"inputs": line.inputs}
        for direction in _PASSES:
            seconds = line.values.get(
                (direction, COMPUTE_TIME.name), line.values.get((direction, TIME.name))
            )
            if seconds is not None:
                row[f"avg_time_{direction}_{line.operator}"] = float(f"{seconds * 1e3:.5g}")
        if ("forward", PEAK_MEMORY.name) in line.values:
            row[memory_key(line.ctx)] = line.values["forward", PEAK_MEMORY.name] / 1000
        results.setdefault(line.operator, []).append(row)
    return json.dumps([{name: rows} for name, rows in results.items()], indent=2) + "\n"


def _cells(lines: Sequence[Line]) -> list[list[str]]:
    profiled = any(metric == COMPUTE_TIME.name for line in lines for _, metric in line.values)
    times = [
        (each, metric)
        for metric in (TIME.name, COMPUTE_TIME.name)[: 1 + profiled]
        for each in _PASSES
    ]
    names = [direction + " compute" * (metric != TIME.name) for direction, metric in times]
    rows = [
        [
            line.operator,
            line.variant,
            line.dtype,
            *(line.shown(*each) for each in times),
            line.shown("forward", PEAK_MEMORY.name, "B"),
            line.described(),
        ]
        for line in lines
    ]
    return [["operator", "inputs", "dtype", *names, "memory", "arguments"], *rows]


def coverage(lines: Sequence[Line]) -> str:
    forward, backward = (
        len({line.operator for line in lines if (direction, TIME.name) in line.values})
        for direction in _PASSES
    )
    return f"{plural(forward, 'operator')} forward and {backward:,} backward"


def operator_lines(lines: Sequence[Line]) -> Iterator[str]:
    header, *rows = _cells(lines)
    yield from aligned([header, *rows[:_MOST_ROWS]], numeric=range(3, len(header) - 1))
    if len(rows) > _MOST_ROWS:
        yield f"... and {len(rows) - _MOST_ROWS:,} more; --markdown and --json have them all."
    yield f"Measured {coverage(lines)}."


def left_out_lines(left_out: Sequence[LeftOut], everything: bool = False) -> Iterator[str]:
    """Many are summed up by their reason."""
    if everything or len(left_out) <= _MOST_REASONS:
        for each in left_out:
            yield f"Left out {each.benchmark}{f' ({each.part})' * bool(each.part)}: {each.reason}"
        return
    reasons = collections.Counter(e.reason.partition(" (")[0] for e in left_out if not e.part)
    yield f"Left out {plural(reasons.total(), 'operator')}; --json and `paceline list` name each."
    yield from (f"{count:7,}  {reason}" for reason, count in reasons.most_common(_MOST_REASONS))


def render_operators_markdown(recording: Recording, lines: Sequence[Line]) -> str:
    header, *rows = _cells(lines)
    rule = [
        "---" if name in ("operator", "inputs", "dtype", "arguments") else "---:" for name in header
    ]
    table = [header, rule, *([code(row[0]), *row[1:-1], code(row[-1])] for row in rows)]
    parts = [
        f"# Operators\n\n{coverage(lines)}, on {code(recording.testbed)}.",
        "\n".join(map(table_row, table)),
    ]
    failed = [(case_name(each.benchmark, each.params), each.reason) for each in recording.failures]
    left_out = [(f"{e.benchmark} {e.part}".strip(), e.reason) for e in recording.left_out]
    for title, items in (("Failed", failed), ("Left out", left_out)):
        if items:
            parts += [
                f"## {title}",
                "\n".join(f"- {code(name)}: {code(why)}" for name, why in items),
            ]
    return "\n\n".join(parts) + "\n"
