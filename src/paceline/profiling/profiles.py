"""One side's profile, in terms that the other side's can be matched with."""

import collections
import statistics
from collections.abc import Iterable, Mapping, Sequence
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
OTHER_COUNT = 1.02  # times as many calls; some are made only now and then
WAITING = Frame("waiting", "waiting, off the processor")
ITSELF = Frame("native", "the timed callable")  # where it is no Python function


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
        summed((frame._replace(shapes=""), count) for frame, count in side.calls.items())
        for side in (base, head)
    )
    return {frame for frame, count in after.items() if count > OTHER_COUNT * before.get(frame, 0)}


def typical(profiles: Sequence[Profile]) -> Profile:
    """Each stack's median."""
    stacks = {stack for profile in profiles for stack in profile.seconds}
    medians = {s: statistics.median(each.seconds.get(s, 0.0) for each in profiles) for s in stacks}
    return replace(profiles[0], seconds=medians)


def summed(amounts: Iterable[tuple[K, float]]) -> dict[K, float]:
    sums: dict[K, float] = collections.defaultdict(float)
    for key, amount in amounts:
        sums[key] += amount
    return dict(sums)


def averaged(tables: Iterable[Mapping[K, float]]) -> dict[K, float]:
    every = list(tables)
    return summed((key, amount / len(every)) for table in every for key, amount in table.items())
