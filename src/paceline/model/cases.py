"""A case, and the selection by which a user chooses cases."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from paceline.model.errors import UsageError, suggest_nearest
from paceline.model.metrics import Metric
from paceline.model.name_filter import NameFilter
from paceline.model.naming import DEFAULT_TIMEOUT, LEVELS, TIERS, case_name
from paceline.model.suite_folders import split_file


class Command(Struct, frozen=True):
    """What a command benchmark runs, with its params filled in."""

    run: str | tuple[str, ...]
    cwd: str = "."
    env: dict[str, str] = {}


ANY_FORMAT = "auto"


class Program(Command, frozen=True):
    """A command that times itself, and reports its benchmarks in a format that Paceline reads."""

    format: str = ANY_FORMAT
    output: str | None = None  # the file that it writes, below `cwd`
    params: dict[str, Any] = {}  # from the config; its cases add the params that it reports


class Outputs(Struct, frozen=True):
    """A sample of the numbers that a built-in case computes. NaN and infinity are there as text."""

    numbers: tuple[float | str, ...]
    tolerance: float


class Case(Struct, frozen=True):
    """A benchmark with one choice of params, as its definition describes it.

    The modules of `paceline.measure.kinds` decide from these fields how it is measured.
    """

    benchmark: str
    params: dict[str, Any] = {}
    file: str = ""  # as `file_in` names it; empty for a command; @NAME for a suite
    command: Command | None = None
    level: str = "operator"
    tier: str = "pr"
    timeout: float = DEFAULT_TIMEOUT
    thresholds: dict[str, float] = {}  # by metric, with "*" for any
    work: dict[str, float] = {}  # items, bytes or flops a call
    warmup: int = 0
    exclusive: bool = False
    memory: bool = True
    gpu_cache: str | None = None  # "cleared" or "hot"; None leaves it to the config
    version: str = ""
    # Whether differing outputs block, or the tolerance with which they do. None only reports them.
    check_outputs: bool | float | None = None
    # For asv and pytest-benchmark suites:
    metric: Metric | None = None  # for a benchmark that returns a value and is not timed
    cold: bool = False  # its time is that of the first call in a process of its own
    may_use_up: bool = False  # a call may consume its input; the first pair finds out
    cache: str = ""  # the key of its `setup_cache`, which several cases may share
    cache_timeout: float = DEFAULT_TIMEOUT
    definition: str = ""  # a digest of its source; also set for another repository's cases
    # For a built-in suite:
    recipe: dict[str, Any] | None = None  # the data from which the worker sets the case up
    steady: bool = False  # an operator: every call does the same work
    implementation: str = ""  # which kernel the library picked
    outputs: Outputs | None = None
    new_tokens: int = 0  # that a call generates
    # The compilers that each side may use for it, by role. Its first reading finds them.
    compilers: dict[str, tuple[str, ...]] = {}
    # For the case that times the project's import:
    imports: tuple[str, ...] = ()  # its modules

    @property
    def name(self) -> str:
        return case_name(self.benchmark, self.params)

    @property
    def program(self) -> Program | None:
        """The self-timing program that reports this case, if any. `file` is then its name."""
        return self.command if isinstance(self.command, Program) else None

    @property
    def suite(self) -> str:
        """The built-in suite or the folder that the case is from.

        Each gets workers of its own, and a built-in suite arranges their threads.
        """
        return self.recipe["suite"] if self.recipe else split_file(self.file)[0]


class Selection(NameFilter, frozen=True):
    """The cases that a user asks for: by name, and with `--level` and `--tier`."""

    keywords: tuple[str, ...] = ()  # repeated, so that it may be given by position
    level: str | None = None
    tier: str = "pr"

    def __post_init__(self) -> None:
        super().__post_init__()
        require_one_of("tier", self.tier, TIERS)
        if self.level is not None:
            require_one_of("level", self.level, LEVELS)

    @property
    def is_partial(self) -> bool:
        """Whether the user has asked for less than all the cases of a tier."""
        return super().is_partial or self.level is not None

    def includes(self, case: Case) -> bool:
        """Return whether the case is in the tier and level, and passes by its name.

        A case that a program reports also goes by the program's name.
        """
        programs = [case.file] if case.program and case.file else []
        return (
            TIERS.index(case.tier) <= TIERS.index(self.tier)
            and self.level in (None, case.level)
            and self.names(case.name, *programs)
        )


def require_one_of(what: str, typed: str, choices: tuple[str, ...]) -> None:
    """Raise `UsageError`, with a suggestion, unless what the user typed is one of the choices."""
    if typed not in choices:
        hint = suggest_nearest(typed, choices, f"choose from {', '.join(choices)}")
        raise UsageError(f"unknown {what} {typed!r}; {hint}")


def as_tuple(texts: Sequence[str]) -> tuple[str, ...]:
    """Return the strings as a tuple. A single string counts as one item, not as its letters."""
    return (texts,) if isinstance(texts, str) else tuple(texts)
