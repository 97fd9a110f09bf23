"""What `doctor` found."""

from msgspec import Struct


class Facility(Struct, frozen=True):
    name: str
    available: bool
    without: str  # what its absence costs


class CaseNoise(Struct, frozen=True):
    """Scatters are standard deviations, as shares of the time."""

    case: str
    seconds: float
    pairs: int
    unpaired: float  # between one process and the next
    paired: float  # of the ratio within a pair
    resolves: float  # the smallest threshold that the budget can decide


class Diagnosis(Struct, frozen=True):
    facilities: tuple[Facility, ...]
    cases: tuple[CaseNoise, ...]
    resolves: float
    threshold: float
    budget: float
    alignment: dict[str, float] | None = None  # how far moving the code alone moved each case
    suggested_thresholds: dict[str, float] = {}
    notes: tuple[str, ...] = ()
