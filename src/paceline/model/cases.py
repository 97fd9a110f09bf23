"""Cases, and choosing among them."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from paceline.model.errors import UsageError, suggestion
from paceline.model.metrics import PEAK_MEMORY, TIME, Metric
from paceline.model.naming import DEFAULT_TIMEOUT, LEVELS, TIERS, case_name
from paceline.model.spelling import contains
from paceline.model.suite_folders import split_file


class Command(Struct, frozen=True):
    """What a command benchmark runs, with its params filled in."""

    run: str | tuple[str, ...]
    cwd: str = "."
    env: dict[str, str] = {}


ANY_FORMAT = "auto"


class Program(Command, frozen=True):
    """A command that times itself, and reports its benchmarks in a format that can be read."""

    format: str = ANY_FORMAT
    output: str | None = None  # the file that it writes, below `cwd`
    params: dict[str, Any] = {}  # its own, where its cases also have those that it reports


class Outputs(Struct, frozen=True):
    """A sample of what a case computes. NaN and infinity are there as text."""

    numbers: tuple[float | str, ...]
    tolerance: float


class Case(Struct, frozen=True):
    """A benchmark with one choice of params."""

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
    version: str = ""
    # Whether differing outputs block, or the tolerance with which they do. None only reports them.
    check_outputs: bool | float | None = None
    # For asv's and pytest-benchmark's:
    metric: Metric | None = None  # the one that it gives, where it is not timed
    cold: bool = False  # its time is that of the first call in a process of its own
    may_use_up: bool = False  # what its set-up made, which the first pair finds out
    cache: str = ""  # stands for its `setup_cache`
    cache_timeout: float = DEFAULT_TIMEOUT
    definition: str = ""  # a digest of its source; also for another repository's
    # For a built-in suite:
    recipe: dict[str, Any] | None = None  # what the worker sets it up from
    steady: bool = False  # every call does the same, so it needs little calibration
    implementation: str = ""  # which kernel the library picked
    outputs: Outputs | None = None

    @property
    def name(self) -> str:
        return case_name(self.benchmark, self.params)

    @property
    def program(self) -> Program | None:
        """Its cases have its name as their `file`."""
        return self.command if isinstance(self.command, Program) else None

    @property
    def expected_metrics(self) -> list[Metric]:
        """Those that it is sure to give, where it is not a program."""
        is_weighed = self.memory and self.command is None
        return [self.metric] if self.metric else [TIME, PEAK_MEMORY] if is_weighed else [TIME]

    @property
    def needs_own_process(self) -> bool:
        return self.exclusive or self.cold or self.command is not None

    @property
    def is_built_in_model(self) -> bool:
        return self.recipe is not None and self.level == "model"

    @property
    def suite(self) -> str:
        """Each gets processes of its own. A built-in one arranges their threads."""
        return self.recipe["suite"] if self.recipe else split_file(self.file)[0]


class Selection(Struct, frozen=True):
    keywords: tuple[str, ...] = ()
    level: str | None = None
    tier: str = "pr"

    def __post_init__(self) -> None:
        require_one_of("tier", self.tier, TIERS)
        if self.level is not None:
            require_one_of("level", self.level, LEVELS)

    def includes(self, case: Case) -> bool:
        return (
            TIERS.index(case.tier) <= TIERS.index(self.tier)
            and self.level in (None, case.level)
            and (self.names(case.name) or bool(case.program and self.names(case.file)))
        )

    def names(self, name: str) -> bool:
        return not self.keywords or any(contains(name, keyword) for keyword in self.keywords)


def require_one_of(what: str, typed: str, choices: tuple[str, ...]) -> None:
    if typed not in choices:
        way_out = suggestion(typed, choices, f"choose from {', '.join(choices)}")
        raise UsageError(f"unknown {what} {typed!r}; {way_out}")


def as_tuple(texts: Sequence[str]) -> tuple[str, ...]:
    """One text where several are expected is one text, not its letters."""
    return (texts,) if isinstance(texts, str) else tuple(texts)
