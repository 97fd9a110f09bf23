"""What commands that read or write a store report."""

from datetime import datetime
from typing import Any

from msgspec import Struct

from paceline.model.listing import LeftOut
from paceline.model.metrics import Direction


class WeightedOperator(Struct, frozen=True):
    """One operator of a model on one set of inputs, with its share of the model's time."""

    name: str
    inputs: str
    calls: int  # in one call of the model
    share: float  # of the model's time


class ModelSuite(Struct, frozen=True):
    """The benchmark file that `ops --from-model` wrote from one model's operator calls."""

    case: str  # the model's
    file: str
    seconds: float  # that the model takes
    coverage: float  # the share of those that its operators take when called one after another
    operators: tuple[WeightedOperator, ...]  # the largest share first
    left_out: dict[str, str] = {}  # why, by operator


class Delivery(Struct, frozen=True):
    """Whether a command's files reached the store, or are waiting in the local outbox."""

    store: str
    sent: int = 0  # files from the local outbox that have now reached the store
    waiting: int = 0  # files that are still in the outbox
    problem: str | None = None


class PointRow(Struct, frozen=True, gc=False):
    """A point as `export` and `run --json` show it."""

    benchmark: str
    params: Any
    metric: str
    unit: str
    value: float
    commit: str | None
    testbed: str
    date: datetime
    better: Direction | None
    level: str
    version: str
    samples: list[float]
    measured: datetime
    run: str
    dirty: bool
    implementation: str = ""
    reference: str | None = None
    ratio: float | None = None  # to that commit, measured in pairs
    error: float | None = None


class FailureRow(Struct, frozen=True, gc=False):
    """A case that failed or was skipped, as `export` and `run --json` show it."""

    benchmark: str
    params: Any
    metric: str
    reason: str
    commit: str | None
    testbed: str
    date: datetime
    version: str
    measured: datetime
    run: str
    dirty: bool


class RunSummary(Struct, frozen=True):
    """A stored run's details and counts, without its points."""

    id: str
    measured: datetime
    date: datetime
    testbed: str
    commit: str | None
    parent: str | None
    author: str
    subject: str
    dirty: bool
    source: str
    points: int
    failures: int
    original: str = ""
    retracted: str | None = None  # the reason
    reference: str = ""
    selection: str = ""


class Recording(Struct, frozen=True):
    """What `run` or `log` stored."""

    exit_code: int
    testbed: str
    runs: tuple[RunSummary, ...]
    points: tuple[PointRow, ...]
    failures: tuple[FailureRow, ...]
    delivery: Delivery
    skipped: tuple[FailureRow, ...] = ()
    left_out: tuple[LeftOut, ...] = ()
    already_measured: int = 0  # commits of the range
    notes: tuple[str, ...] = ()
    model: ModelSuite | None = None  # for `ops --from-model`


class ImportResult(Struct, frozen=True):
    """What `import` stored."""

    runs: int
    points: int
    failures: int
    already_stored: int  # rows
    delivery: Delivery


class UnreadableFile(Struct, frozen=True):
    """A file of the store that cannot be read, as it is damaged or has a `newer` format."""

    name: str
    problem: str
    newer: bool


class Inventory(Struct, frozen=True):
    """What `store verify` read, or `store copy` copied."""

    store: str
    runs: int
    annotations: int
    points: int
    bytes: int
    skipped: tuple[UnreadableFile, ...]
    already_stored: int = 0
    waiting: int = 0
