"""One side's profile, in terms that the other side's can be matched with."""

import collections
import statistics
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple, TypeVar

K = TypeVar("K")

# A kernel is an operator that another calls; a node is a place in an ONNX graph.
Kind = Literal["python", "native", "operator", "kernel", "node", "waiting"]


class Frame(NamedTuple):
    """Known by its name, never by a line or an address, which any edit moves."""

    kind: Kind
    name: str
    shapes: str = ""


Stack = tuple[Frame, ...]  # the outermost first
Kernels = tuple[str, ...]  # what an operator ran: the most telling first
CALL_COUNT_TOLERANCE = 1.02  # times as many calls; some are made only now and then
WAITING = Frame("waiting", "waiting, off the processor")
TIMED_CALLABLE = Frame("native", "the timed callable")  # where it is no Python function


class Symbol(NamedTuple):
    """A native function in one side's binary."""

    library: str
    name: str
    start: int  # only its place within a page can be relied on


@dataclass
class Profile:
    """For one call of the case."""

    seconds: dict[Stack, float] = field(default_factory=dict)  # each stack's own
    calls: dict[Frame, float] = field(default_factory=dict)
    kernels: dict[Frame, Kernels] = field(default_factory=dict)  # by operator
    instructions: dict[tuple[Symbol, int], float] = field(default_factory=dict)  # by offset

    @property
    def total(self) -> float:
        return sum(self.seconds.values())

    def scaled(self, factor: float) -> "Profile":
        return Profile(
            {stack: factor * seconds for stack, seconds in self.seconds.items()},
            self.calls,
            self.kernels,
            {place: factor * seconds for place, seconds in self.instructions.items()},
        )


Profiles = tuple[Profile, Profile]  # base and head, from one pair


def called_more(base: Profile, head: Profile) -> set[Frame]:
    """Operators are given without their shapes."""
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
    """Each stack's median."""
    stacks = {stack for profile in profiles for stack in profile.seconds}
    medians = {s: statistics.median(each.seconds.get(s, 0.0) for each in profiles) for s in stacks}
    return replace(profiles[0], seconds=medians)


def sum_by_key(amounts: Iterable[tuple[K, float]]) -> dict[K, float]:
    sums: dict[K, float] = collections.defaultdict(float)
    for key, amount in amounts:
        sums[key] += amount
    return dict(sums)


def mean_by_key(tables: Iterable[Mapping[K, float]]) -> dict[K, float]:
    every = list(tables)
    return sum_by_key(
        (key, amount / len(every)) for table in every for key, amount in table.items()
    )


class Attribution(NamedTuple):
    whole: Frame  # for an operator, without its shapes
    part: Frame | None  # the operator on its shapes, or the library's innermost function
    caller: Frame | None  # an own function, where there is one
    callee: Frame | None  # the library function that it called, or the operator's kernel


def attribute_stack(stack: Stack, own: Container[Frame]) -> Attribution:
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
    python = [frame for frame in above if frame.kind in ("python", "node")]
    near = [frame for frame in python if frame in own or frame.kind == "node"]
    return next(reversed(near or python or above), None)
