"""How many rounds one pair gives a case."""

import math
from collections.abc import Sequence

from msgspec import Struct

from paceline.stats import rounds
from paceline.stats.calibration import Plan
from paceline.stats.rounds import Round

NEVER_LEFT_ALONE_NS = 20e6
_ROUNDS, _FEWEST_ROUNDS = 16, 4
_CASE_NS = 30e6  # a side's share of a pair, beyond which long calls get fewer rounds
_PERIODS = 2
_MOST_BATCHES = 3  # while rounds are disturbed or scattered, a pair takes as many again
_MOST_THREADED_BATCHES = 8
_FEWEST_THREADED_ROUNDS = 8
_LONG_TURN_NS = 0.25e9
# An operator differs more between set-ups than between rounds, so it gets many short visits.
_STEADY_ROUNDS, _FEWEST_STEADY_ROUNDS = 8, 3
_STEADY_NS = 5e6


class Quota(Struct, frozen=True):
    rounds: int  # in a batch
    enough: int  # undisturbed ones
    batches: int  # at most


def quota(plan: Plan, steady: bool) -> Quota:
    if steady:
        count = max(_FEWEST_STEADY_ROUNDS, min(_STEADY_ROUNDS, int(_STEADY_NS / plan.turn_ns)))
        return Quota(count, count, 1)
    wanted = max(
        min(_ROUNDS, int(_CASE_NS / plan.turn_ns)),
        math.ceil(_PERIODS * plan.period / plan.calls),
        min(_FEWEST_ROUNDS, math.ceil(1e9 / plan.turn_ns)),
    )
    enough = wanted // 2 + 1
    if plan.threaded and plan.turn_ns < _LONG_TURN_NS:
        enough = max(enough, _FEWEST_THREADED_ROUNDS)
    return Quota(wanted, enough, _MOST_THREADED_BATCHES if plan.threaded else _MOST_BATCHES)


def is_enough(taken: Sequence[Round], plan: Plan, quota: Quota, precision: float) -> bool:
    # A long slice is always disturbed, and loses little once its waits are taken off.
    forgiving = not plan.threaded and (plan.period or plan.turn_ns > NEVER_LEFT_ALONE_NS)
    kept = taken if forgiving else rounds.undisturbed(taken)
    return len(kept) >= quota.enough and rounds.uncertainty(kept) < precision
