"""The verdict that a set of pairs supports, with an indifference zone around the threshold."""

import math
import statistics
from collections.abc import Sequence

from msgspec import Struct

from paceline.model.metrics import Direction
from paceline.model.results import Verdict
from paceline.stats.estimate import Estimate, estimate, estimate_with_errors

Pair = tuple[float, float]  # base, head

SHOWN_ALPHA = 0.025  # reports show 95% intervals
NEARLY_ZERO = 1e-100
# A constant that sits on the threshold must not fall below it by rounding.
JUST_UNDER = 1 - 1e-9
_FLOORS_TO_BE_GROSS = 4
_ROUNDING = 1e-6  # what single-precision arithmetic in another order can change


class Rule(Struct, frozen=True):
    threshold: float
    floor: float = 0.0  # in the metric's unit; smaller differences are no change
    better: Direction | None = "lower"
    exact: bool = False  # whether any difference counts, should both sides be constant
    repeatable: bool = False  # whether one pair under the floor settles it
    # Trim more where pairs lie far out both ways. It is for a step that is already suspected: over
    # a gate's thousands of cases it would add false blocks.
    two_speeds: bool = False


def zone_verdict(worsening: float, least: float, most: float, threshold: float) -> Verdict:
    """`least` is how far it has surely moved in its direction, and `most` how far in any."""
    if abs(worsening) >= threshold and least > threshold / 2:
        return Verdict.REGRESSED if worsening > 0 else Verdict.IMPROVED
    if abs(worsening) < threshold and most < 1.5 * threshold:
        return Verdict.UNCHANGED
    return Verdict.INCONCLUSIVE


class Evidence(Struct, frozen=True):
    """Pairs reduced to one shift of head from base, positive where head is larger."""

    shift: Estimate
    threshold: float  # on the scale of the shift, with the floor applied
    logarithmic: bool
    base: float
    constant: bool
    under_floor: bool
    rule: Rule
    level: float  # what a share is a share of

    def _worsening(self, alpha: float) -> tuple[float, float, float]:
        low, high = self.shift.interval(alpha)
        if self.rule.better == "higher":
            return -high, -self.shift.centre, -low
        return low, self.shift.centre, high

    def verdict(self, alpha: float) -> Verdict:
        if self.under_floor:
            return Verdict.UNCHANGED
        low, centre, high = self._worsening(alpha)
        return zone_verdict(centre, low if centre > 0 else -high, max(-low, high), self.threshold)

    def suspect(self, alpha: float) -> bool:
        """Whether it has moved enough to be worth confirming."""
        low, centre, high = self._worsening(alpha)
        return not self.under_floor and abs(centre) >= self.threshold and (low > 0 or high < 0)

    def gross(self, bound: float) -> float:
        """The shift that a pass must rule out, given the project's `bound` as a share."""
        if self.rule.exact and self.constant:
            return self.threshold
        scaled = math.log1p if self.logarithmic else lambda share: share * self.level
        floors = _FLOORS_TO_BE_GROSS * self.rule.floor / (self.level or 1)
        return max(scaled(max(bound, floors)), 1.5 * self.threshold)

    @property
    def worsening(self) -> float:
        return self._worsening(SHOWN_ALPHA)[1]

    @property
    def worst(self) -> float:
        """The end of the shown interval, as a worsening."""
        return 0.0 if self.under_floor else self._worsening(SHOWN_ALPHA)[2]

    @property
    def bound(self) -> float | None:
        """That as a share. None for values so small that the floor decides, not the threshold."""
        if self.under_floor or self.rule.floor > self.rule.threshold * self.level:
            return None
        return max(0.0, self.as_share(self.worst)) if math.isfinite(self.worst) else None

    def as_share(self, worsening: float) -> float:
        if self.logarithmic:
            return math.expm1(min(worsening, 100))
        return worsening / self.level if self.level else 0.0

    @property
    def head(self) -> float:
        return self._head_at(self.shift.centre)

    @property
    def ratio(self) -> float | None:
        return self.head / self.base if abs(self.base) > NEARLY_ZERO else None

    @property
    def interval(self) -> tuple[float, float] | None:
        if self.ratio is None or not self.shift.freedom:
            return None
        low, high = sorted(
            self._head_at(end) / self.base for end in self.shift.interval(SHOWN_ALPHA)
        )
        return low, high

    def _head_at(self, shift: float) -> float:
        return self.base * math.exp(min(shift, 100)) if self.logarithmic else self.base + shift


def weigh(pairs: Sequence[Pair], rule: Rule, errors: Sequence[float] | None = None) -> Evidence:
    """Ratios where the values allow them; differences near zero or below it.

    With each pair's relative error in `errors`, the interval rests on those.
    """
    base = statistics.median(pair[0] for pair in pairs)
    constant = len(pairs) > 1 and all(
        math.isclose(value, first, rel_tol=_ROUNDING / 4)
        for pair in pairs
        for value, first in zip(pair, pairs[0], strict=True)
    )
    relative = _ROUNDING if constant and rule.exact else rule.threshold
    logarithmic = min(map(min, pairs)) > rule.floor
    level = abs(base) or max(abs(value) for pair in pairs for value in pair)
    if logarithmic:
        shifts = [math.log(head) - math.log(before) for before, head in pairs]
        threshold = math.log1p(max(relative, rule.floor / base))
    else:
        shifts = [head - before for before, head in pairs]
        errors = errors and [e * max(map(abs, p)) for e, p in zip(errors, pairs, strict=True)]
        threshold = max(relative * level, rule.floor)
    under_floor = all(abs(head - before) <= rule.floor for before, head in pairs)
    threshold *= JUST_UNDER
    shift = estimate(shifts, rule.two_speeds)
    if errors and not constant:
        shift = estimate_with_errors(shifts, errors)
    return Evidence(shift, threshold, logarithmic, base, constant, under_floor, rule, level)
