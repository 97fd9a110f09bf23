"""Everything that `explain` found about one case."""

from msgspec import Struct

from paceline.model.causes import Cause, Difference, Flame
from paceline.model.results import Result, SideSummary, Verdict


class Operator(Struct, frozen=True):
    """One operator on one set of shapes. Each tuple has base's and head's figure for a call."""

    name: str
    shapes: str
    seconds: tuple[float, float]
    calls: tuple[float, float]
    kernels: tuple[str, str]


class Instruction(Struct, frozen=True):
    """A machine instruction, with the seconds of one call that were spent on it."""

    text: str
    seconds: float = 0.0
    source: str = ""  # file and line, where the binary knows them


class Assembler(Struct, frozen=True):
    """The hot instructions of one native function, with base's and head's side by side.

    A row of two `None` stands for instructions that are left out.
    """

    function: str
    library: str
    seconds: tuple[float, float]
    rows: tuple[tuple[Instruction | None, Instruction | None], ...]
    remark: str = ""


class Explanation(Struct, frozen=True):
    """The result of `paceline explain`: why one case is slower, or uses more memory, on head."""

    case: str
    verdict: Verdict
    summary: str
    causes: tuple[Cause, ...]  # the largest first
    results: tuple[Result, ...]  # the time and the peak memory, measured without a profiler
    savings: tuple[Cause, ...] = ()
    operators: tuple[Operator, ...] = ()
    assembler: tuple[Assembler, ...] = ()
    environment: tuple[Difference, ...] = ()
    flames: tuple[Flame, ...] = ()
    profilers: tuple[str, ...] = ()
    pairs: int = 0
    notes: tuple[str, ...] = ()
    base: SideSummary | None = None
    head: SideSummary | None = None
    seconds: float = 0.0
    unexplained: float = 0.0  # the seconds of the slowdown that `causes` and `savings` leave
    page_faults: tuple[float, float] | None = None  # in one call, on base and on head
    system_time: tuple[float, float] | None = None  # the seconds of one call in the system
