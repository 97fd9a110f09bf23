"""Whose time a stack's is.

An operator's, if it is in one. Otherwise that of the innermost own function, since nobody mends
`memcpy` for a copy too many. The library code where it was spent is kept as a part of that.
"""

from collections.abc import Container
from typing import NamedTuple

from paceline.profiling.profiles import Frame, Stack


class Owner(NamedTuple):
    whole: Frame  # for an operator, without its shapes
    part: Frame | None  # the operator on its shapes, or the library's innermost function
    caller: Frame | None  # an own function, where there is one
    callee: Frame | None  # the library function that it called, or the operator's kernel


def owner_of(stack: Stack, own: Container[Frame]) -> Owner:
    at = next((n for n, frame in enumerate(stack) if frame.kind == "operator"), None)
    if at is not None:
        kernel = stack[-1] if at < len(stack) - 1 else None
        return Owner(stack[at]._replace(shapes=""), stack[at], _caller(stack[:at], own), kernel)
    at = next((n for n in reversed(range(len(stack))) if stack[n] in own), len(stack) - 1)
    if at == len(stack) - 1:
        return Owner(stack[at], None, _caller(stack[:at], own), None)
    return Owner(stack[at], stack[-1], _caller(stack[:at], own), stack[at + 1])


def _caller(above: Stack, own: Container[Frame]) -> Frame | None:
    python = [frame for frame in above if frame.kind in ("python", "node")]
    near = [frame for frame in python if frame in own or frame.kind == "node"]
    return next(reversed(near or python or above), None)
