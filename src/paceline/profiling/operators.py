"""Turns a framework profiler's flat list of events into the operators that the model called."""

import bisect
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from paceline.profiling.profiles import Frame, Kernels, Stack, sum_by_key

TRACERS = {name: f"paceline.suites.{name}.traces" for name in ("torch", "onnxruntime")}
_MOST_SHAPES = 3
_MOST_KERNELS = 2
_INPUTS = " inputs"  # ends a remark on their layout or type


@dataclass
class OperatorCall:
    """One call of an operator by the model itself, with the time of the operators inside it."""

    start: int
    end: int
    frames: Stack  # its node, if it has one, and itself
    remark: str  # its inputs' layout, or its provider
    inside: dict[Stack, float] = field(default_factory=dict)  # own nanoseconds, below `frames`


def format_shapes(shapes: Sequence[Any]) -> str:
    """Format the first few input shapes of an operator, such as "8×64, 64×64"."""

    def text(shape: Sequence[Any]) -> str:
        if shape and isinstance(shape[0], list):  # a list of tensors
            return f"[{format_shapes(shape)}]"
        return "×".join(map(str, shape))

    return ", ".join([*map(text, shapes[:_MOST_SHAPES]), *"…" * (len(shapes) > _MOST_SHAPES)])


def outermost_operators(events: Iterable[Sequence[Any]], epoch: int) -> list[OperatorCall]:
    """Nest a profiler's events by their times, and return the outermost operator calls.

    `epoch` is how far the events' clock is ahead of the monotonic one.
    """
    found: list[OperatorCall] = []
    open_: list[tuple[int, Stack]] = []  # the end of each operator that is running
    for start, length, name, shapes, remark, node in sorted(events, key=lambda e: (e[0], -e[1])):
        start -= epoch
        while open_ and start + length > open_[-1][0]:
            open_.pop()
        path: Stack = ()
        if open_:
            found[-1].inside[open_[-1][1]] -= length
            path = (*open_[-1][1], Frame("kernel", name))
        else:
            frames = (Frame("node", node),) * bool(node)
            operator = Frame("operator", name, format_shapes(shapes))
            found.append(OperatorCall(start, start + length, (*frames, operator), remark))
        found[-1].inside[path] = found[-1].inside.get(path, 0) + length
        open_.append((start + length, path))
    return found


def kernels_by_operator(
    called: Sequence[OperatorCall], picked: Iterable[Sequence[Any]]
) -> dict[Frame, Kernels]:
    """Return what each operator ran: library kernels, its inputs' layout, then inner operators.

    `picked` has the time, on the calls' clock, at which a library started each kernel.
    """
    words: dict[Frame, list[str]] = {each.frames[-1]: [] for each in called}
    starts = [each.start for each in called]
    for time, kernel in picked:
        if (index := bisect.bisect(starts, time) - 1) >= 0 and time <= called[index].end:
            words[called[index].frames[-1]].append(kernel)
    for each in called:
        words[each.frames[-1]].append(each.remark)
    inner = sum_by_key(
        ((each.frames[-1], path[-1].name), ns)
        for each in called
        for path, ns in each.inside.items()
        if path
    )
    for operator, name in sorted(inner, key=lambda key: -inner[key]):
        words[operator].append(name)
    return {
        operator: tuple(dict.fromkeys(filter(None, found))) for operator, found in words.items()
    }


def differing_kernels(base: Kernels, head: Kernels) -> tuple[str, str]:
    """Name the kernels that only base has and that only head has, or twice the first of both."""
    if {*base} == {*head}:
        return (", ".join((head or base)[:1]),) * 2
    before, after = (
        [w for w in own if w not in other] for own, other in ((base, head), (head, base))
    )
    return ", ".join(before[:_MOST_KERNELS]), ", ".join(after[:_MOST_KERNELS])


def describe_kernel_changes(base: Kernels, head: Kernels) -> Iterator[str]:
    """Yield a remark on each change in an operator's input layout or kernels."""
    old, new = (next((w for w in side if w.endswith(_INPUTS)), "") for side in (base, head))
    if old != new:
        yield f"it now gets {new or f'ordinary{_INPUTS}'} instead of {old or f'ordinary{_INPUTS}'}"
    before, after = differing_kernels(
        tuple(word for word in base if word != old), tuple(word for word in head if word != new)
    )
    if before and after and before != after:
        yield f"its kernel changed from {before} to {after}"
    elif before != after:
        yield f"it now also runs {after}" if after else f"it no longer runs {before}"
