"""What the commands `doctor`, `baseline` and `nightly` return."""

from msgspec import Struct


class Facility(Struct, frozen=True):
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

    facilities: tuple[Facility, ...]
    cases: tuple[CaseNoise, ...]
    resolves: float
    threshold: float
    budget: float
    alignment: dict[str, float] | None = None  # by case: the change from moving code in memory
    suggested_thresholds: dict[str, float] = {}
    notes: tuple[str, ...] = ()
