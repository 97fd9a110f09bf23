"""Profiles in a form that can be matched between the sides, and the attribution of stacks."""

import collections
import statistics
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple, TypeVar

K = TypeVar("K")

# A kernel is an operator that another calls; a node is a place in an ONNX graph.
Kind = Literal["python", "native", "operator", "kernel", "node", "waiting"]


class Frame(NamedTuple):
    """A function or operator, identified by name, since any edit moves lines and addresses."""

    kind: Kind
    name: str
    shapes: str = ""


Stack = tuple[Frame, ...]  # the outermost first
Kernels = tuple[str, ...]  # what an operator ran, the most informative first
CALL_COUNT_TOLERANCE = 1.02  # a smaller ratio of counts is no change: some calls are rare
WAITING = Frame("waiting", "waiting, off the processor")
TIMED_CALLABLE = Frame("native", "the timed callable")  # if it is not a Python function


class Symbol(NamedTuple):
    """A native function in one side's binary."""

    library: str
    name: str
    start: int  # only its place within a page can be relied on


@dataclass
class Profile:
    """Where one side spends the time of one call of a case."""

    seconds: dict[Stack, float] = field(default_factory=dict)  # without its callees
    calls: dict[Frame, float] = field(default_factory=dict)
    kernels: dict[Frame, Kernels] = field(default_factory=dict)  # by operator
    instructions: dict[tuple[Symbol, int], float] = field(default_factory=dict)  # by offset

    @property
    def total(self) -> float:
        return sum(self.seconds.values())

    def scaled(self, factor: float) -> "Profile":
        """Return a copy with all times multiplied by `factor`."""
        return Profile(
            {stack: factor * seconds for stack, seconds in self.seconds.items()},
            self.calls,
            self.kernels,
            {place: factor * seconds for place, seconds in self.instructions.items()},
        )


Profiles = tuple[Profile, Profile]  # base and head, from one pair


def called_more(base: Profile, head: Profile) -> set[Frame]:
    """Return the functions, and the operators on any shapes, that head calls more than base."""
    before, after = (
        sum_by_key((frame._replace(shapes=""), count) for frame, count in side.calls.items())
        for side in (base, head)
    )
    return {
        frame
        for frame, count in after.items()
        if count > CALL_COUNT_TOLERANCE * before.get(frame, 0)
    }


def median_profile(profiles: Sequence[Profile]) -> Profile:
    """Return the first profile, with each stack's time replaced by its median over all."""
    stacks = {stack for profile in profiles for stack in profile.seconds}
    medians = {s: statistics.median(each.seconds.get(s, 0.0) for each in profiles) for s in stacks}
    return replace(profiles[0], seconds=medians)


def sum_by_key(amounts: Iterable[tuple[K, float]]) -> dict[K, float]:
    """Add up (key, amount) pairs into a total for each key."""
    sums: dict[K, float] = collections.defaultdict(float)
    for key, amount in amounts:
        sums[key] += amount
    return dict(sums)


def mean_by_key(tables: Iterable[Mapping[K, float]]) -> dict[K, float]:
    """Return each key's mean over the tables, counting it as zero where it is missing."""
    every = list(tables)
    return sum_by_key(
        (key, amount / len(every)) for table in every for key, amount in table.items()
    )


class Attribution(NamedTuple):
    """The function or operator (`whole`) that a stack's time is charged to, and its context."""

    whole: Frame  # for an operator, without its shapes
    part: Frame | None  # the operator on its shapes, or the library's innermost function
    caller: Frame | None  # an own function, where there is one
    callee: Frame | None  # the library function that it called, or the operator's kernel


def attribute_stack(stack: Stack, own: Container[Frame]) -> Attribution:
    """Attribute a stack to its operator, or else to its innermost function that is in `own`.

    Library code is not blamed itself, since a copy too many is not the fault of `memcpy`. It is
    kept as the `part` in which the time was spent.
    """
    at = next((n for n, frame in enumerate(stack) if frame.kind == "operator"), None)
    if at is not None:
        kernel = stack[-1] if at < len(stack) - 1 else None
        return Attribution(
            stack[at]._replace(shapes=""), stack[at], _caller(stack[:at], own), kernel
        )
    at = next((n for n in reversed(range(len(stack))) if stack[n] in own), len(stack) - 1)
    if at == len(stack) - 1:
        return Attribution(stack[at], None, _caller(stack[:at], own), None)
    return Attribution(stack[at], stack[-1], _caller(stack[:at], own), stack[at + 1])


def _caller(above: Stack, own: Container[Frame]) -> Frame | None:
    """Return the nearest caller in `above`, preferring own code and graph nodes, then Python."""
    python = [frame for frame in above if frame.kind in ("python", "node")]
    near = [frame for frame in python if frame in own or frame.kind == "node"]
    return next(reversed(near or python or above), None)
