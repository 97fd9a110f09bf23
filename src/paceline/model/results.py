"""The results of a comparison. Reports only format these."""

import math
from enum import StrEnum
from typing import Any, Literal

from msgspec import Struct

from paceline.model.causes import Digest
from paceline.model.findings import Finding
from paceline.model.metrics import DEFAULT_BOUND, OUTPUTS, Direction, rules_for
from paceline.model.naming import case_name
from paceline.model.stored import Delivery

Role = Literal["base", "head"]
ROLES: tuple[Role, Role] = ("base", "head")
NO_DIRECTION = "not judged, since it has no direction; pass better="
UNAFFECTED = "it runs and reads nothing that differs, and the sweep saw no slowdown"
MOOT = "not decided, since the change was blocked already; --full decides it"
NO_TIME = "not measured: the budget ran out; raise it with --budget"


class Verdict(StrEnum):
    """What a comparison says of a metric or of the whole change, in the order that reports use."""

    REGRESSED = "regressed"
    FAILED = "failed"
    INCONCLUSIVE = "inconclusive"
    IMPROVED = "improved"
    REMOVED = "removed"
    ADDED = "added"
    UNCHANGED = "unchanged"


class Gap(StrEnum):
    """Why an undecided result keeps the comparison from passing."""

    SUSPECT = "suspect"  # it seems worse than the bound, which has not been confirmed
    IMPRECISE = "imprecise"  # its interval does not rule out a slowdown beyond the bound
    UNSEEN = "unseen"  # its memory, or outputs that have to agree, cannot be read here
    UNMEASURED = "unmeasured"
    NO_BASELINE = "no_baseline"  # for `check`


class Failure(Struct, frozen=True):
    """Which side a case failed on, and how."""

    side: Literal["base", "head", "both"]
    cause: str
    detail: str = ""  # a traceback, or the end of the output


class Result(Struct, frozen=True):
    """The verdict on one metric of one case."""

    benchmark: str
    params: dict[str, Any]
    metric: str
    verdict: Verdict
    ratio: float | None = None  # head / base
    interval: tuple[float, float] | None = None
    pairs: int = 0
    case: str = ""  # what `-k` selects; `benchmark` is the logged name for a logged metric
    logged: bool = False
    unit: str = "s"
    better: Direction | None = "lower"
    base: float | None = None
    head: float | None = None
    threshold: float | None = None
    exact: bool = False
    throughput: dict[str, tuple[float, float]] = {}  # by unit: base, head
    blocks: bool = False
    accepted: str | None = None  # why this regression does not block
    reason: str | None = None
    failure: Failure | None = None
    reproduce: str | None = None
    stored_runs: int = 0  # the runs that `check` compared with, since it has no pairs
    implementations: tuple[str, str] | None = None  # the kernels that base and head picked
    readings: tuple[tuple[float, float], ...] = ()  # base and head, in each pair
    confirming: int = 0  # how many of the last pairs confirmed a suspect
    gap: Gap | None = None
    bound: float | None = None  # if it passes: the most by which it may be worse, as a share
    affected: bool | None = None  # its case may run or read something that differs; for `compare`

    @property
    def name(self) -> str:
        return case_name(self.benchmark, self.params)

    @property
    def counts(self) -> bool:
        """Whether this result affects the verdict on the whole change."""
        is_minor = rules_for(self.metric, self.logged).minor
        undecided = self.verdict is Verdict.INCONCLUSIVE and is_minor
        return self.better is not None and (self.gap is not None or not undecided)

    @property
    def worsening(self) -> float:
        """The logarithm of the ratio, positive if head is worse, or zero without a ratio."""
        size = math.log(self.ratio) if self.ratio and self.ratio > 0 else 0.0
        return -size if self.better == "higher" else size

    @property
    def is_unmeasured(self) -> bool:
        """Whether the budget left no time for it, as opposed to a failure that hid it."""
        return self.gap is Gap.UNMEASURED and self.failure is None

    @property
    def outputs_differ(self) -> bool:
        """Whether this is the result which says that the two sides computed different outputs."""
        return (self.metric, self.logged, self.verdict) == (OUTPUTS.name, False, Verdict.FAILED)


class Edit(Struct, frozen=True):
    """A change that head makes to the gate itself, such as editing or removing a benchmark."""

    name: str
    kind: Literal["edited", "retiered", "removed", "skipped"]
    detail: str = ""


class ChangedFunction(Struct, frozen=True):
    """A Python or compiled function that differs between the sides."""

    name: str
    file: str
    cases: int  # that were seen to enter it


class Skip(Struct, frozen=True):
    """A case that skipped itself, and so has no result."""

    name: str
    reason: str


class SideSummary(Struct, frozen=True):
    """What a report says about one side."""

    label: str
    commit: str | None  # for the working tree, the commit that it stands on
    python: str
    python_version: str
    uncommitted: bool = False
    built: bool = False
    env: dict[str, str] = {}
    threads: dict[str, str] = {}  # the thread settings in effect


class ShardIdentity(Struct, frozen=True):
    """Identifies a shard, so that `report` can check that several make up one comparison."""

    index: int  # from 1
    count: int
    comparison: str  # a digest of the sides and the settings
    suite: str  # a digest of the names of all shards' cases
    partition: str  # a digest of which shard has which case
    unmatched: tuple[str, ...] = ()  # notes that hold only if every shard has them


class Comparison(Struct, frozen=True):
    """Everything that `compare` or `check` found."""

    verdict: Verdict
    exit_code: int
    results: tuple[Result, ...]
    base: SideSummary
    head: SideSummary
    threshold: float
    budget: float
    seconds: float
    strict: bool = False
    edits: tuple[Edit, ...] = ()
    skipped: tuple[Skip, ...] = ()
    notes: tuple[str, ...] = ()
    testbed: str | None = None  # set only if base is stored runs
    delivery: Delivery | None = None  # of the run that `check --update` stored
    from_files: bool = False  # the sides are result files, and `stored_runs` are their processes
    format: int = 1
    shard: ShardIdentity | None = None
    explanations: tuple[Digest, ...] = ()  # of the worst regressions, with `--explain`
    bound: float = DEFAULT_BOUND
    needed_budget: float | None = None  # an estimate, where the budget ended too soon for a pass
    interrupted: bool = False  # by a signal, before the budget ended
    changed: tuple[ChangedFunction, ...] = ()
    untraced: int = 0  # cases that may enter those without that having been seen
    nothing_differs: bool = False  # that can run or be read, so nothing was measured
    findings: tuple[Finding, ...] = ()  # of the search in changed functions that no case enters
    searched: tuple[str, ...] = ()  # the changed functions that this search reached


class Hunt(Struct, frozen=True):
    """Everything that `hunt` found. `findings.SearchResult` describes the fields that it shares."""

    exit_code: int
    base: SideSummary
    head: SideSummary
    threshold: float
    budget: float
    seconds: float = 0.0
    findings: tuple[Finding, ...] = ()
    functions: int = 0
    calls: int = 0
    undecided: tuple[str, ...] = ()
    searched: tuple[str, ...] = ()
    unreached: tuple[str, ...] = ()
    is_cut_short: bool = False
    notes: tuple[str, ...] = ()
    benchmarks: str | None = None  # the file that `--save-benchmarks` wrote
    nothing_differs: bool = False  # so nothing was searched


def unseen_note(memory: str) -> str:
    """Return the reason to give for a peak that leaves out some kind of memory."""
    return f"it leaves out {memory}, which cannot be read here"


def implementation_note(picked: tuple[str, str]) -> str:
    """Return the note which says that base and head picked these different kernels."""
    return f"the implementation differs: {picked[0]} → {picked[1]}"
