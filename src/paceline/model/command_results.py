"""What the commands `doctor`, `baseline` and `nightly` return."""

from typing import Literal

from msgspec import Struct

from paceline.model.alerts import Alert
from paceline.model.metrics import Direction
from paceline.model.notifications import NotifyResult
from paceline.model.results import Hunt
from paceline.model.stored import Delivery, RunSummary

Z_LIMIT = 2  # `baseline` fails a mean that is this many standard deviations worse


class SystemFeature(Struct, frozen=True):
    """A feature of the operating system that makes measuring more precise."""

    name: str
    available: bool
    without: str  # the consequence of not having it


class CaseNoise(Struct, frozen=True):
    """How much one case's time varies, as standard deviations relative to that time."""

    case: str
    seconds: float
    pairs: int
    unpaired: float  # between one process and the next
    paired: float  # of the ratio within a pair
    resolves: float  # the smallest threshold that the budget can decide


class Diagnosis(Struct, frozen=True):
    """The result of `paceline doctor`. `resolves` is the smallest usable threshold."""

    facilities: tuple[SystemFeature, ...]
    cases: tuple[CaseNoise, ...]
    resolves: float
    threshold: float
    budget: float
    alignment: dict[str, float] | None = None  # by case: the change from moving code in memory
    suggested_thresholds: dict[str, float] = {}
    notes: tuple[str, ...] = ()


class MeanAndSigma(Struct, frozen=True):
    """A mean with its standard deviation, where that is known."""

    mean: float
    sigma: float | None


class ZTest(Struct, frozen=True):
    """The result of `paceline baseline`: one sample tested against the baseline in a file."""

    verdict: Literal["regressed", "passed", "added"]
    exit_code: int
    test: str
    z: float | None  # None for a new test, and where sigma is zero
    baseline: MeanAndSigma | None
    sample: MeanAndSigma
    runs: int | None = None
    updated: str | None = None  # the file that was written
    commit: str | None = None
    notes: tuple[str, ...] = ()
    better: Direction = "lower"

    @property
    def worse(self) -> Direction:
        """The direction in which a change is a regression."""
        return "higher" if self.better == "lower" else "lower"


class NightlyResult(Struct, frozen=True):
    """The result of `paceline nightly`."""

    exit_code: int
    testbed: str
    reference: str | None  # the commit that the next job will pair with
    runs: tuple[RunSummary, ...]
    alerts: tuple[Alert, ...]  # the open ones, and those that this job opened or closed
    notified: NotifyResult
    site: str | None  # the dashboard's folder
    delivery: Delivery
    problems: tuple[str, ...]  # why the exit code is not 0
    notes: tuple[str, ...]
    seconds: float
    hunt: Hunt | None = None  # the search of a job in the weekly tier
