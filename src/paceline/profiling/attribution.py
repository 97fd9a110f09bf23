"""Decides which function or operator the time of a stack is charged to."""

import collections
from collections.abc import Container, Mapping
from typing import NamedTuple

from paceline.profiling.profiles import MAPPING, PAGE_FAULTS, Frame, Stack, sum_by_key

_OPERATOR_SHARE = 0.8  # of what a changed function adds, for one operator to be named in its place
_SUSPECT_SHARE = 0.7  # of what all changed functions add, for one to answer for page faults


class Attribution(NamedTuple):
    """The function or operator (`whole`) that a stack's time is charged to, and its context."""

    whole: Frame  # for an operator, without its shapes
    part: Frame | None  # the operator on its shapes, or the function below in which the time is
    caller: Frame | None  # an own function, where there is one
    callee: Frame | None  # the function that it called, or the operator's kernel
    depth: int  # how many of the stack's frames lead to it; zero if it is not on the stack


def without_system(stack: Stack) -> Stack:
    """Return a stack without its last frame, if that stands for the operating system."""
    return stack[:-1] if len(stack) > 1 and stack[-1].kind == "system" else stack


def attribute_stack(stack: Stack, own: Container[Frame]) -> Attribution:
    """Attribute a stack to its operator, or else to its innermost function that is in `own`.

    Library code is not blamed itself, since a copy too many is not the fault of `memcpy`. It is
    kept as the `part` in which the time was spent.
    """
    stack = without_system(stack)
    at = next((n for n, frame in enumerate(stack) if frame.kind == "operator"), None)
    if at is not None:
        kernel = stack[-1] if at < len(stack) - 1 else None
        whole = stack[at]._replace(shapes="")
        return Attribution(whole, stack[at], _caller(stack[:at], own), kernel, at + 1)
    at = next((n for n in reversed(range(len(stack))) if stack[n] in own), len(stack) - 1)
    part, callee = (stack[-1], stack[at + 1]) if at < len(stack) - 1 else (None, None)
    return Attribution(stack[at], part, _caller(stack[:at], own), callee, at + 1)


def attribute_stacks(
    added: Mapping[Stack, float], own: Container[Frame], changed: Mapping[Frame, Frame]
) -> dict[Stack, Attribution]:
    """Attribute each stack to its innermost changed function, or else as `attribute_stack` does.

    `added` has the seconds that each stack gains on head. `changed` has the frames that run changed
    code, each with the function that was edited: itself, or one that is inlined in it. Where a
    single operator accounts for what a changed function adds, the operator is kept.
    """
    found = {stack: attribute_stack(stack, own) for stack in added}
    groups: dict[Frame, dict[Stack, int]] = collections.defaultdict(dict)
    for stack in added:
        for depth in [n + 1 for n, frame in enumerate(stack) if frame in changed][-1:]:
            groups[changed[stack[depth - 1]]][stack] = depth
    for function, depths in groups.items():
        by_whole = sum_by_key((found[stack].whole, added[stack]) for stack in depths)
        top = max(by_whole, key=by_whole.__getitem__)
        is_operator = top.kind == "operator"
        is_operator &= by_whole[top] >= _OPERATOR_SHARE * sum(by_whole.values())
        for stack, depth in depths.items():
            if not is_operator:
                found[stack] = _charge(function, stack, depth, found[stack], own)
            elif found[stack].whole == top:
                found[stack] = found[stack]._replace(caller=function)
    return found | _faults_elsewhere(added, found, groups)


def _charge(
    function: Frame, stack: Stack, depth: int, plain: Attribution, own: Container[Frame]
) -> Attribution:
    """Charge a stack to the changed `function` at `depth`, in place of its `plain` attribution."""
    code = without_system(stack)
    part = plain.part if plain.whole == function else plain.whole
    callee = code[depth] if depth < len(code) else None
    return Attribution(function, part, _caller(stack[: depth - 1], own), callee, depth)


def _faults_elsewhere(
    added: Mapping[Stack, float],
    found: Mapping[Stack, Attribution],
    groups: Mapping[Frame, Container[Stack]],
) -> dict[Stack, Attribution]:
    """Charge the page faults of unchanged code to the changed function that stands out, if any.

    A function that allocates more can make the heap shrink and grow in every call. The faults then
    strike whichever code is the first to write to that memory.
    """
    gains = sum_by_key((found[s].whole, added[s]) for s in added if found[s].whole in groups)
    faulting = [
        stack
        for stack in added
        if stack[-1] in (PAGE_FAULTS, MAPPING) and not any(stack in g for g in groups.values())
    ]
    suspect = max(gains, key=gains.__getitem__, default=None)
    if suspect is None or sum(added[stack] for stack in faulting) <= 0:
        return {}
    if len(groups) > 1 and gains[suspect] <= _SUSPECT_SHARE * sum(map(abs, gains.values())):
        return {}
    return dict.fromkeys(faulting, Attribution(suspect, None, None, None, 0))


def _caller(above: Stack, own: Container[Frame]) -> Frame | None:
    """Return the nearest caller in `above`, preferring own code and graph nodes, then Python."""
    python = [frame for frame in above if frame.kind in ("python", "node")]
    near = [frame for frame in python if frame in own or frame.kind == "node"]
    return next(reversed(near or python or above), None)
