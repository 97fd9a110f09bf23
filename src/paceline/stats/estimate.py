"""A robust centre with its interval: the trimmed mean, with Tukey and McLaughlin's error."""

import math
from collections.abc import Sequence

from msgspec import Struct

from paceline.stats.student import upper_quantile

_TRIM = 0.125  # from each end; more would cost few pairs too many degrees of freedom


class Estimate(Struct, frozen=True):
    centre: float
    error: float
    freedom: int

    def interval(self, alpha: float) -> tuple[float, float]:
        """Each end is wrong with probability `alpha`."""
        reach = upper_quantile(self.freedom, alpha) * self.error if self.freedom else math.inf
        return self.centre - reach, self.centre + reach


def estimate(values: Sequence[float]) -> Estimate:
    ordered, count = sorted(values), len(values)
    cut = int(count * _TRIM)
    kept = ordered[cut : count - cut]
    centre = math.fsum(kept) / len(kept)
    if count < 2:
        return Estimate(centre, math.inf, 0)
    # Ties in the middle of a coarse metric must not pass for certainty.
    winsorised = [kept[0]] * cut + kept + [kept[-1]] * cut if kept[0] != kept[-1] else ordered
    mean = math.fsum(winsorised) / count
    spread = math.hypot(*(value - mean for value in winsorised))
    return Estimate(centre, spread / math.sqrt(len(kept) * (len(kept) - 1)), len(kept) - 1)
