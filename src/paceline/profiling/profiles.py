"""Profiles in a form that can be matched between the sides."""

import collections
import statistics
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple, TypeVar

K = TypeVar("K")

# A kernel is an operator that another calls; a node is a place in an ONNX graph.
Kind = Literal["python", "native", "operator", "kernel", "node", "waiting", "system"]


class Frame(NamedTuple):
    """A function or operator, identified by name, since any edit moves lines and addresses."""

    kind: Kind
    name: str
    shapes: str = ""


Stack = tuple[Frame, ...]  # the outermost first
Kernels = tuple[str, ...]  # what an operator ran, the most informative first
CALL_COUNT_TOLERANCE = 1.02  # a smaller ratio of counts is no change: some calls are rare
WAITING = Frame("waiting", "waiting, off the processor")
# These end a stack, below the function that the operating system works or waits for.
PAGE_FAULTS = Frame("system", "page faults")
MAPPING = Frame("system", "mapping and unmapping memory")
SYSTEM_CALLS = Frame("system", "system calls")
SLEEPING = Frame("system", "sleeping")
TIMED_CALLABLE = Frame("native", "the timed callable")  # if it is not a Python function


class Symbol(NamedTuple):
    """A native function in one side's binary."""

    library: str
    name: str
    start: int  # only its place within a page can be relied on


class SystemUse(NamedTuple):
    """What one side's call asks of the operating system, measured without a profiler."""

    faults: float
    share: float  # of the call's time, that the processor spends in the system

    @classmethod
    def from_counters(cls, counters: Mapping[str, float], seconds: float) -> "SystemUse":
        """Convert the rise of `getrusage`'s counters in a call that took `seconds`."""
        system, user = counters.get("ru_stime", 0.0), counters.get("ru_utime", 0.0)
        faults = counters.get("ru_minflt", 0.0) + counters.get("ru_majflt", 0.0)
        return cls(faults, system / (max(seconds, system + user) or 1.0))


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


def frame_title(frame: Frame) -> str:
    """Return a frame's name, followed for an operator by its input shapes."""
    return f"{frame.name} on {frame.shapes}" if frame.shapes else frame.name


def system_seconds(seconds: Mapping[Stack, float]) -> float:
    """Return the seconds of these stacks in which the operating system works for them."""
    return sum(
        each for stack, each in seconds.items() if stack[-1] in (PAGE_FAULTS, MAPPING, SYSTEM_CALLS)
    )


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
