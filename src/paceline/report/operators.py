"""What `paceline ops` reports: operators' times, as tables or as opperf's JSON."""

import collections
import json
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import Struct

from paceline.model.cases import Case
from paceline.model.listing import LeftOut
from paceline.model.metrics import COMPUTE_TIME, PEAK_MEMORY, TIME
from paceline.model.naming import case_name
from paceline.model.stored import ModelSuite, Recording
from paceline.model.units import format_value, plural
from paceline.report.markdown_parts import code, table_row
from paceline.report.streams import align_columns
from paceline.suites.opperf import memory_key, opperf_inputs

_MOST_ROWS = 60
_MOST_REASONS = 12
_PASSES = ("forward", "backward")

_MOST_MODEL_ROWS = 15
_LOW_COVERAGE, _HIGH_COVERAGE = 0.75, 1.1


class OperatorRow(Struct):
    """The measurements of one operator on one choice of inputs."""

    operator: str
    variant: str
    inputs: dict[str, Any]
    dtype: str
    ctx: str
    values: dict[tuple[str, str], float] = {}  # by pass and metric

    def format_metric(self, direction: str, metric: str, unit: str = "s") -> str:
        """Format a metric of the forward or backward pass; empty if it was not measured."""
        value = self.values.get((direction, metric))
        return "" if value is None else format_value(value, unit)

    def format_inputs(self) -> str:
        return ", ".join(f"{name}={value}" for name, value in self.inputs.items())


def collect_operator_rows(recording: Recording, cases: Sequence[Case]) -> list[OperatorRow]:
    """Gather a recording's points into one row for each operator and choice of inputs."""
    recipes = {case.name: case.recipe or {} for case in cases}
    operator_rows: dict[tuple[str, str], OperatorRow] = {}
    for point in recording.points:
        recipe, params = recipes[case_name(point.benchmark, point.params)], point.params
        entry = OperatorRow(
            recipe["operator"],
            params["inputs"],
            opperf_inputs(recipe["arguments"]),
            params["dtype"],
            params.get("ctx", "cpu"),
        )
        entry = operator_rows.setdefault((entry.operator, entry.variant), entry)
        entry.values[params["pass"], point.metric] = point.value
    return list(operator_rows.values())


def render_opperf(operator_rows: Sequence[OperatorRow]) -> str:
    """Return the rows in opperf's JSON format, in milliseconds and kilobytes.

    As in opperf, the profiler's times replace the wall times where there are any.
    """
    results: dict[str, list[dict[str, Any]]] = {}
    for entry in operator_rows:
        row: dict[str, Any] = {"inputs": entry.inputs}
        for direction in _PASSES:
            seconds = entry.values.get(
                (direction, COMPUTE_TIME.name), entry.values.get((direction, TIME.name))
            )
            if seconds is not None:
                row[f"avg_time_{direction}_{entry.operator}"] = float(f"{seconds * 1e3:.5g}")
        if ("forward", PEAK_MEMORY.name) in entry.values:
            row[memory_key(entry.ctx)] = entry.values["forward", PEAK_MEMORY.name] / 1000
        results.setdefault(entry.operator, []).append(row)
    return json.dumps([{name: rows} for name, rows in results.items()], indent=2) + "\n"


def _table_cells(operator_rows: Sequence[OperatorRow]) -> list[list[str]]:
    """Return the table of operators as rows of text, the header first."""
    profiled = any(
        metric == COMPUTE_TIME.name for entry in operator_rows for _, metric in entry.values
    )
    times = [
        (each, metric)
        for metric in (TIME.name, COMPUTE_TIME.name)[: 1 + profiled]
        for each in _PASSES
    ]
    names = [direction + " compute" * (metric != TIME.name) for direction, metric in times]
    rows = [
        [
            entry.operator,
            entry.variant,
            entry.dtype,
            *(entry.format_metric(*each) for each in times),
            entry.format_metric("forward", PEAK_MEMORY.name, "B"),
            entry.format_inputs(),
        ]
        for entry in operator_rows
    ]
    return [["operator", "inputs", "dtype", *names, "memory", "arguments"], *rows]


def _count_operators(operator_rows: Sequence[OperatorRow]) -> str:
    """Say how many operators had their forward pass measured, and how many their backward."""
    forward, backward = (
        len({entry.operator for entry in operator_rows if (direction, TIME.name) in entry.values})
        for direction in _PASSES
    )
    return (
        f"the forward pass of {plural(forward, 'operator')} and the backward pass of {backward:,}"
    )


def operator_lines(operator_rows: Sequence[OperatorRow]) -> Iterator[str]:
    """Yield the table of operators for the terminal, cut short if it is long."""
    header, *rows = _table_cells(operator_rows)
    yield from align_columns([header, *rows[:_MOST_ROWS]], numeric=range(3, len(header) - 1))
    if len(rows) > _MOST_ROWS:
        yield f"... and {len(rows) - _MOST_ROWS:,} more; --markdown and --json have them all."
    yield f"Measured {_count_operators(operator_rows)}."


def left_out_lines(left_out: Sequence[LeftOut], everything: bool = False) -> Iterator[str]:
    """Yield why operators were left out. Many are counted by reason, unless `everything`."""
    if everything or len(left_out) <= _MOST_REASONS:
        for each in left_out:
            yield f"Left out {each.benchmark}{f' ({each.part})' * bool(each.part)}: {each.reason}"
        return
    reasons = collections.Counter(e.reason.partition(" (")[0] for e in left_out if not e.part)
    yield f"Left out {plural(reasons.total(), 'operator')}; --json and `paceline list` name them."
    yield from (f"{count:7,}  {reason}" for reason, count in reasons.most_common(_MOST_REASONS))


def render_operators_markdown(recording: Recording, operator_rows: Sequence[OperatorRow]) -> str:
    header, *rows = _table_cells(operator_rows)
    rule = [
        "---" if name in ("operator", "inputs", "dtype", "arguments") else "---:" for name in header
    ]
    table = [header, rule, *([code(row[0]), *row[1:-1], code(row[-1])] for row in rows)]
    parts = [
        f"# Operators\n\nMeasured {_count_operators(operator_rows)}, on {code(recording.testbed)}.",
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


def model_suite_lines(suite: ModelSuite) -> Iterator[str]:
    """Yield the operators that `ops --from-model` recorded, and their share of its time."""
    shown = suite.operators[:_MOST_MODEL_ROWS]
    rows = [(each.name, each.inputs, str(each.calls), f"{each.share:.1%}") for each in shown]
    yield from align_columns([("operator", "inputs", "calls", "share"), *rows], numeric=(2, 3))
    if rest := suite.operators[_MOST_MODEL_ROWS:]:
        yield f"and {len(rest):,} more, with {sum(each.share for each in rest):.1%} of the time"
    yield from (f"Left out {name}: {reason}" for name, reason in suite.left_out.items())
    yield ""
    yield (
        f"These {plural(len(suite.operators), 'call')} account for {suite.coverage:.0%} of "
        f"the {format_value(suite.seconds, 's')} that {suite.case} takes."
    )
    if suite.coverage < _LOW_COVERAGE:
        yield "The rest is Python code or operators left out, so keep benchmarking the model too."
    elif suite.coverage > _HIGH_COVERAGE:
        yield "Operators are slower alone than in the model, so the suite overweights small ones."
    yield f"Wrote {suite.file}. Commit it, and `paceline compare` will run it by default."
