"""What a store holds. These types are its format, so fields may be added but never changed."""

from datetime import datetime
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
from msgspec import Meta, Struct

from paceline.model.alerts import AlertSnapshot, Finding, State
from paceline.model.metrics import Direction
from paceline.model.naming import MAX_NAME, case_name, normalize_name

FORMAT = 1

Name = Annotated[str, Meta(min_length=1, max_length=MAX_NAME)]
Moment = Annotated[datetime, Meta(tz=True)]
Thresholds = dict[str, Annotated[float, Meta(gt=0)]]


class Commit(Struct, frozen=True, omit_defaults=True):
    """The measured project's commit. `date` is when it was committed."""

    hash: Name
    parents: tuple[str, ...] = ()
    author: str = ""
    email: str = ""
    date: Moment | None = None
    subject: str = ""


class Environment(Struct, frozen=True, omit_defaults=True):
    """What the numbers may depend on, besides the commit."""

    system: str = ""
    processor: str = ""
    cores: int | None = None
    memory: int | None = None
    devices: tuple[str, ...] = ()
    driver: str = ""
    python: str = ""
    libraries: dict[str, str] = {}
    threads: dict[str, str] = {}


class Point(Struct, frozen=True, omit_defaults=True, gc=False):
    """One metric of one case. Its value is the median of the samples, in SI base units."""

    benchmark: Name
    metric: Name
    samples: Annotated[tuple[float, ...], Meta(min_length=1)]
    params: dict[str, Any] = {}
    unit: str = ""
    better: Direction | None = None
    level: str = ""
    version: str = ""  # a new one starts the series afresh
    definition: str = ""  # a digest of the benchmark's source, which marks an edit
    case: str = ""  # for a logged metric, the case that logged it
    implementation: str = ""  # which kernel the library picked
    # The seconds that a fixed task took at the same time, which shows the machine's speed.
    pace: Annotated[float, Meta(gt=0)] | None = None
    thresholds: Thresholds = {}  # the benchmark's own, by metric
    anchor: str = ""  # the commit at which `check` found this level to begin
    accepted: bool = False  # an accepted regression, so a new level begins here
    ratio: Annotated[float, Meta(gt=0)] | None = None  # to the run's reference, measured in pairs
    error: Annotated[float, Meta(ge=0)] = 0.0  # the standard error of that ratio's logarithm
    duration: Annotated[float, Meta(ge=0)] = 0.0  # of one sample of its case, set-up included

    @property
    def name(self) -> str:
        return case_name(self.benchmark, self.params)

    @property
    def value(self) -> float:
        """The median of the samples, computed so that huge ones do not overflow."""
        ordered, middle = sorted(self.samples), len(self.samples) // 2
        return (
            ordered[middle] if len(ordered) % 2 else ordered[middle - 1] / 2 + ordered[middle] / 2
        )


class Miss(Struct, frozen=True, omit_defaults=True):
    """A case that failed or was skipped, and why."""

    benchmark: Name
    reason: str
    params: dict[str, Any] = {}
    metric: Name = "time"
    version: str = ""

    @property
    def name(self) -> str:
        return case_name(self.benchmark, self.params)


class Run(Struct, frozen=True, omit_defaults=True):
    """What was measured at one commit on one testbed. `dirty` keeps it out of the history."""

    format: Literal[1]
    measured: Moment
    testbed: Name
    commit: Commit | None = None
    dirty: bool = False
    source: str = ""  # what wrote it
    original: str = ""  # the run that its rows were exported from, which replaces it if it arrives
    environment: Environment = Environment()
    points: tuple[Point, ...] = ()
    failures: tuple[Miss, ...] = ()
    skipped: tuple[Miss, ...] = ()
    reference: str = ""  # the commit that its points' ratios are to
    selection: str = ""  # what a nightly job was asked for, so that a rerun need not measure it
    shard: str = ""  # as I/N, where other jobs measured the other cases
    disturbed: tuple[str, ...] = ()  # why it did not have its machine to itself

    @property
    def date(self) -> datetime:
        """The run's place in history: its commit's date if known, or else when it was measured."""
        return (self.commit and self.commit.date) or self.measured

    @property
    def commit_hash(self) -> str | None:
        return self.commit.hash if self.commit else None


class Annotation(Struct, frozen=True, omit_defaults=True):
    """A statement about a run, a commit, an alert or another annotation.

    Readers pass over kinds that they do not know. Each kind uses a few of the fields.
    """

    format: Literal[1]
    kind: Name
    date: Moment
    target: str = ""
    text: str = ""
    by: str = ""  # a person's name
    testbed: str = ""
    case: str = ""
    channel: str = ""
    state: State | None = None
    sighting: AlertSnapshot | None = None
    finding: Finding | None = None


class SeriesKey(NamedTuple):
    """What identifies a series within a testbed. Values in different units never share one."""

    benchmark: str
    params: bytes
    metric: str
    unit: str
    version: str


def params_key(params: dict[str, Any]) -> bytes:
    """Encode params as bytes that do not depend on the order they were written in."""
    return msgspec.json.encode(params, order="sorted")


def series_key(point: Point) -> SeriesKey:
    """Return the key of the series that a point belongs to."""
    benchmark, metric = normalize_name(point.benchmark), normalize_name(point.metric)
    return SeriesKey(benchmark, params_key(point.params), metric, point.unit, point.version)
