"""A step or a drift that the detector found in a list of numbers."""

from typing import Literal

from msgspec import Struct

SHORTEST_LEVEL = 3  # points in a level; one or two are a spike


class Step(Struct, frozen=True):
    """A lasting change of level. Positions are those in the list given, gaps included."""

    index: int  # the first point at the new level; for a drift, where it begins
    ratio: float | None  # after / before; None unless both are above zero
    before: float
    after: float
    earliest: int  # with `latest`, where else the noise allows `index` to be
    latest: int  # for a drift, where it ends
    kind: Literal["step", "drift"] = "step"
