"""The results of a search for inputs that got slower."""

from msgspec import Struct

CRASH, HANG = "crash", "hang"  # stand where a finding's metric does


class Finding(Struct, frozen=True):
    """An input on which a function got worse, confirmed on fresh pairs."""

    function: str  # the dotted name that a user calls
    metric: str  # time, peak_memory, crash or hang
    ratio: float | None  # head / base; None for a crash or a hang
    interval: tuple[float, float] | None
    script: str  # the path of a Python file that shows it without Paceline
    call: str  # the source of the call
    input: str  # its arrays and containers, in words
    code: str  # the imports and the function `set_up`, which returns the call
    base: float | None = None  # seconds or bytes
    head: float | None = None
    pairs: int = 0
    needs: tuple[str, ...] = ()  # without which it is no worse
    growth: tuple[float, float] | None = None  # base's and head's exponents, if they differ
    cause: str = ""  # the function that holds the extra time, or how head failed
    group: int = 0  # findings with one cause have one number, counted from 1
    fresh_input: bool = False  # each call needs a `set_up` of its own
    blocks: bool = False  # in a comparison


class SearchResult(Struct, frozen=True):
    """What a search covered and found."""

    findings: tuple[Finding, ...] = ()  # worst first
    functions: int = 0  # of which a call worked on both sides
    calls: int = 0  # that worked on both sides
    undecided: tuple[str, ...] = ()  # functions that looked worse, with no time left to confirm it
    searched: tuple[str, ...] = ()  # the changed functions that some call reached
    unreached: tuple[str, ...] = ()  # the other changed functions
    is_cut_short: bool = False  # there was no time to run all examples and tests
