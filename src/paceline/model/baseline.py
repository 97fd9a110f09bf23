"""What `baseline` found."""

from typing import Literal

from msgspec import Struct

from paceline.model.metrics import Direction

Z_LIMIT = 2  # `baseline` fails a mean that is this many standard deviations worse


class Spread(Struct, frozen=True):
    """A mean with its standard deviation, where that is known."""

    mean: float
    sigma: float | None


class ZTest(Struct, frozen=True):
    """The result of `paceline baseline`: one sample tested against the baseline in a file."""

    verdict: Literal["regressed", "passed", "added"]
    exit_code: int
    test: str
    z: float | None  # None for a new test, and where sigma is zero
    baseline: Spread | None
    sample: Spread
    runs: int | None = None
    updated: str | None = None  # the file that was written
    commit: str | None = None
    notes: tuple[str, ...] = ()
    better: Direction = "lower"

    @property
    def worse(self) -> Direction:
        """The direction in which a change is a regression."""
        return "higher" if self.better == "lower" else "lower"
