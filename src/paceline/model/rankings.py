"""The result of `paceline time`. The JSON report has these fields."""

from typing import Any

from msgspec import Struct

_ROUGH_TIE, _WIDEST_TIE = 1.05**2, 1.25**2  # from one end of its interval to the other


class Ratio(Struct, frozen=True):
    """The ratio of two times, with its 99% interval."""

    ratio: float
    interval: tuple[float, float]

    @property
    def is_tie(self) -> bool:
        """Whether the interval allows that the two times are equal."""
        return self.interval[0] <= 1 <= self.interval[1]

    @property
    def is_rough_tie(self) -> bool:
        """Whether it is a tie that may hide a difference of over 5%."""
        return self.is_tie and self.interval[1] / self.interval[0] > _ROUGH_TIE

    @property
    def is_undecided(self) -> bool:
        """Whether the interval allows both equal times and a difference of over 25%."""
        return self.is_tie and self.is_wide

    @property
    def is_wide(self) -> bool:
        """Whether the ratio is uncertain by over 25%."""
        return self.interval[1] / self.interval[0] > _WIDEST_TIE


class RankedTime(Struct, frozen=True, kw_only=True):
    """The time of one statement, command or case."""

    name: str
    seconds: float
    ratio: float  # to the fastest of all
    interval: tuple[float, float]
    place: int  # from 1, among those of its size; times that tie share a place
    params: dict[str, Any] = {}
    # These three are set if a param is a size.
    size: float | None = None
    curve: str | None = None  # its name without the size
    at_size: Ratio | None = None  # to the fastest of its size
    since_start: Ratio | None = None  # with --watch, to its own time when watching began


class Curve(Struct, frozen=True):
    """How a time grows with the size: as its power `exponent`, from size `since` on."""

    name: str
    exponent: float
    interval: tuple[float, float]
    since: float
    is_bent: bool = False  # it grows at another rate just before that size


class NotTimed(Struct, frozen=True):
    """A statement, command or case that failed or was skipped."""

    name: str
    cause: str
    detail: str = ""
    skipped: bool = False


class Ranking(Struct, frozen=True, kw_only=True):
    """Times in the order of their size, if they have one, and then from the fastest."""

    exit_code: int
    results: tuple[RankedTime, ...]
    size: str | None = None  # the name of the param that is the size
    curves: tuple[Curve, ...] = ()
    not_timed: tuple[NotTimed, ...] = ()
    notes: tuple[str, ...] = ()
    repeats: int = 0  # each in fresh processes
    seconds: float = 0.0
