"""Everything that `profile` found about one case on one side. All seconds are of one call."""

from msgspec import Struct

from paceline.model.results import SideSummary


class InnerFunction(Struct, frozen=True):
    """A library's function, or work of the operating system, in which a function's time is."""

    name: str
    seconds: float


class HotFunction(Struct, frozen=True):
    """A function or operator, with its own time and that of the libraries that it calls."""

    name: str
    seconds: float
    share: float
    kind: str  # python, native, operator or waiting
    calls: float | None = None  # where they were counted
    file: str = ""  # its source or its library
    line: int = 0
    inside: tuple[InnerFunction, ...] = ()  # the largest first


class HotOperator(Struct, frozen=True):
    """One operator on one set of shapes."""

    name: str
    shapes: str
    seconds: float
    calls: float
    kernel: str = ""


class Box(Struct, frozen=True):
    """A box of the flame graph, with its callees' seconds. Those follow it, one deeper."""

    depth: int
    name: str
    seconds: float
    kind: str


class CaseProfile(Struct, frozen=True):
    """The result of `paceline profile`: where the time of one case goes."""

    case: str
    seconds: float  # measured without a profiler; those of `functions` add up to it
    functions: tuple[HotFunction, ...]  # the largest first
    operators: tuple[HotOperator, ...]
    flames: tuple[Box, ...]
    side: SideSummary
    page_faults: float | None = None
    system_time: float | None = None
    profilers: tuple[str, ...] = ()
    samples: int = 0  # how many processes were profiled
    notes: tuple[str, ...] = ()
    took: float = 0.0  # the seconds of the whole command
