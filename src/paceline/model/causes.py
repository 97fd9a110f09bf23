"""The causes that profiling finds for a slowdown.

Alerts store these types, so they and their docstrings are part of the store's published schema.
"""

from collections.abc import Iterable

from msgspec import Struct


class Hunk(Struct, frozen=True):
    """Lines of the diff."""

    file: str
    line: int  # on head
    function: str  # the cause itself, or the nearest caller of it that the diff touches
    lines: tuple[str, ...]  # each starts with +, - or a space


class Cause(Struct, frozen=True):
    name: str
    kind: str  # python, native, operator, waiting or memory
    seconds: float  # that it adds to a call; below zero for a saving, and zero for memory
    share: float | None = None  # of the slowdown, or of the added memory
    base: float = 0.0  # seconds a call; for memory, bytes
    head: float = 0.0
    interval: tuple[float, float] | None = None  # of `seconds`
    bytes: float = 0.0  # that it adds to the peak
    calls: tuple[float, float] | None = None  # on base and head, in one call of the case
    file: str = ""  # its source or its library
    line: int = 0
    details: tuple[str, ...] = ()
    hunks: tuple[Hunk, ...] = ()


class Flame(Struct, frozen=True):
    """A box of the flame graph, with its callees' seconds. Those follow it, one deeper."""

    depth: int
    name: str
    base: float
    head: float


class Difference(Struct, frozen=True):
    """In the sides' environments. Empty where a side lacks it."""

    name: str
    base: str
    head: str


# What a comparison or an alert keeps of an explanation: its summary and largest causes.
class Digest(Struct, frozen=True, omit_defaults=True):
    """An explanation in bounded space."""

    case: str
    summary: str
    causes: tuple[Cause, ...] = ()
    flames: tuple[Flame, ...] = ()
    environment: tuple[Difference, ...] = ()
    notes: tuple[str, ...] = ()


def digests_in_order(digests: Iterable[Digest], cases: Iterable[str]) -> tuple[Digest, ...]:
    """Return the digests of `cases`, in the order of those cases."""
    by_case = {digest.case: digest for digest in digests}
    return tuple(by_case[case] for case in dict.fromkeys(cases) if case in by_case)
