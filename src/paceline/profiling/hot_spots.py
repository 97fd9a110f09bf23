"""Sums one side's profile up by function and by operator, and makes its flame graph."""

import collections
from collections.abc import Callable, Mapping

from paceline.model.hot_spots import Box, HotFunction, HotOperator, InnerFunction
from paceline.profiling.attribution import attribute_stack, without_system
from paceline.profiling.flames import merge_stacks
from paceline.profiling.origins import Origin
from paceline.profiling.profiles import Frame, Profile, Stack, frame_title, sum_by_key

_MOST_INSIDE, _LEAST_INSIDE = 5, 0.02  # the share of a function's time


def hot_functions(
    seconds: Mapping[Stack, float],
    counted: Profile,
    origins: Mapping[Frame, Origin],
    absorbs: Callable[[Frame], bool],
) -> list[HotFunction]:
    """Return the functions and operators by their time, the largest first. Those times add up.

    A function for which `absorbs` is true includes the time of the others that it calls, unless an
    operator is among those. `counted` has the calls.
    """
    own = {frame for stack in seconds for frame in stack if absorbs(frame)}
    groups: dict[Frame, list[tuple[Frame, float]]] = collections.defaultdict(list)
    for stack, each in seconds.items():
        whole, innermost = attribute_stack(stack, own).whole, without_system(stack)[-1]
        is_own_time = innermost._replace(shapes="") == whole
        groups[whole].append((stack[-1] if is_own_time else innermost, each))
    calls = sum_by_key((frame._replace(shapes=""), n) for frame, n in counted.calls.items())
    total, found = sum(seconds.values()), []
    for whole, parts in groups.items():
        by_part, origin = sum_by_key(parts), origins.get(whole)
        spent = sum(by_part.values())
        inside = [
            InnerFunction(part.name, each)
            for part, each in sorted(by_part.items(), key=lambda item: -item[1])
            if part._replace(shapes="") != whole and each >= _LEAST_INSIDE * spent
        ]
        found.append(
            HotFunction(
                whole.name,
                spent,
                spent / total,
                whole.kind,
                calls.get(whole),
                origin.shown if origin else "",
                origin.span.first if origin and origin.span else 0,
                tuple(inside[:_MOST_INSIDE]),
            )
        )
    return sorted(found, key=lambda each: -each.seconds)


def hot_operators(seconds: Mapping[Stack, float], counted: Profile) -> list[HotOperator]:
    """Return the operators by their input shapes, the largest first."""
    totals = sum_by_key(
        (frame, each)
        for stack, each in seconds.items()
        for frame in stack
        if frame.kind == "operator"
    )

    def kernel(operator: Frame) -> str:
        # The inner operators, such as aten::expand, say nothing about how it computes.
        return next((word for word in counted.kernels.get(operator, ()) if "::" not in word), "")

    rows = (
        HotOperator(frame.name, frame.shapes, each, counted.calls.get(frame, 0), kernel(frame))
        for frame, each in totals.items()
    )
    return sorted(rows, key=lambda row: -row.seconds)


def flame_boxes(case: str, seconds: Mapping[Stack, float]) -> list[Box]:
    """Return the flame graph of one side."""
    return [
        Box(len(stack), frame_title(stack[-1]), each, stack[-1].kind)
        if stack
        else Box(0, case, each, "case")
        for stack, [each] in merge_stacks({s: [each] for s, each in seconds.items()}).items()
    ]
