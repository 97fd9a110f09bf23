"""Writes a benchmark file that repeats a model's recorded operator calls without the model."""

import builtins
import collections
import keyword
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from paceline.model.stored import WeightedOperator
from paceline.model.units import format_threshold
from paceline.profiling.operators import format_shapes

RECORDERS = {name: f"paceline.suites.{name}.recorder" for name in ("torch", "onnxruntime")}
HEADING = '"""Written by `paceline ops --from-model`'
_ABOUT = '''
`weighted` calls its operators in the model's proportions. Each of the others blocks only where it
alone would slow the model down by the threshold.
"""'''
_WEIGHTED_CASE = """}


@paceline.benchmark(level="model", memory=False)
def weighted():
    return in_turn([(make(), count) for count, make in CALLS.values() if count])"""
_OWN_CASE_SHARE = 0.01  # of the model's time; lesser calls are only in the weighted case
_WIDEST_THRESHOLD = 0.5
_LEEWAY = 0.1  # by which fewer calls may shift the shares, in all
_ROUNDED_UP = 0.5
_RESERVED_NAMES = {
    "call",
    "in_turn",
    "Node",
    "Graph",
    "tensor",
    "torch",
    "np",
    "onnx",
    "onnxruntime",
    "functools",
    "paceline",
    "weighted",
}


def module_for(case: str) -> str:
    """Return the module name for the benchmark file that is made from a model's case."""
    benchmark, _, params = case.partition("[")
    modes = re.findall(r"\b(inference|training)\b", params)
    words = [re.split(r"\.|::", benchmark)[-1], *modes[:1], "ops"]
    return "bench_" + re.sub(r"\W+", "_", "_".join(words), flags=re.ASCII).strip("_")


def operator_sources(calls: Sequence[Mapping[str, Any]]) -> dict[WeightedOperator, str]:
    """Map each recorded operator call to the source code that makes it, largest share first.

    Calls that differ in other arguments than their shapes are numbered.
    """
    seen, found = collections.Counter[tuple[str, str]](), {}
    for call in calls:
        inputs = format_shapes(call["shapes"]).replace("×", "x").replace("…", "...") or "none"
        seen[call["name"], inputs] += 1
        number = seen[call["name"], inputs]
        label = inputs + f" #{number}" * (number > 1)
        found[WeightedOperator(call["name"], label, call["count"], call["share"])] = call["source"]
    return dict(sorted(found.items(), key=lambda item: -item[0].share))


def reduced_call_counts(operators: Sequence[WeightedOperator]) -> list[int]:
    """Return the smallest call counts that keep the operators' shares of the time.

    A model with twelve equal layers, for example, needs only the calls of one.
    """
    total = sum(each.share for each in operators)
    for divisor in range(max(each.calls for each in operators), 1, -1):
        counts = [int(each.calls / divisor + _ROUNDED_UP) for each in operators]
        shares = [each.share * n / each.calls for each, n in zip(operators, counts, strict=True)]
        errors = (abs(s * divisor - each.share) for each, s in zip(operators, shares, strict=True))
        if sum(errors) <= _LEEWAY * total:
            return counts
    return [each.calls for each in operators]


def suite_text(
    case: str,
    sources: Mapping[WeightedOperator, str],
    prelude: str,
    imports: Sequence[str],
    threshold: float,
) -> str:
    """Return the source of the benchmark file for the model `case`.

    `prelude` is the source of the framework's helpers, and `threshold` is that of the whole model.
    """
    return "\n".join(_suite_lines(case, sources, prelude, imports, threshold)) + "\n"


def _suite_lines(
    case: str,
    sources: Mapping[WeightedOperator, str],
    prelude: str,
    imports: Sequence[str],
    threshold: float,
) -> Iterator[str]:
    """Yield the benchmark file's source: helpers, the table of calls, then the benchmarks."""
    operators = list(sources)
    yield f"{HEADING}. Run that again when the model changes."
    yield _ABOUT
    header, _, helpers = prelude.partition('"""\n')[2].partition("\n\n\n")
    yield "\n".join([header, "", *(f"import {name}" for name in ("paceline", *imports))])
    yield f"\n\n{helpers}\n\nMODEL = {case!a}"
    yield "# By operator and inputs: the calls in the weighted case, and how to make one."
    yield "CALLS = {"
    for each, count in zip(operators, reduced_call_counts(operators), strict=True):
        yield f"    # {each.share:.1%} of the model's time, in {each.calls} calls"
        yield f"    {(each.name, each.inputs)!a}: ({count}, lambda: {sources[each]}),"
    yield _WEIGHTED_CASE
    large = [each for each in operators if each.share >= _OWN_CASE_SHARE]
    for name in dict.fromkeys(each.name for each in large):
        own = [each for each in large if each.name == name]
        limit = format_threshold(
            round(max(threshold, min(_WIDEST_THRESHOLD, threshold / own[0].share)), 3)
        )
        params = {"inputs": [each.inputs for each in own]}
        function = re.sub(r"\W", "_", name)
        function += "_" * (
            keyword.iskeyword(function) or function in _RESERVED_NAMES or function in dir(builtins)
        )
        yield f"\n\n@paceline.benchmark(params={params!a}, threshold={limit!a}, memory=False)"
        yield f"def {function}(inputs):\n    return in_turn([(CALLS[{name!a}, inputs][1](), 1)])"
