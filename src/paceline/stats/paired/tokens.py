"""Reduces the times of the tokens that a pair generated to each side's latencies."""

import math
from collections.abc import Sequence

from msgspec import Struct

from paceline.stats.paired import rounds
from paceline.worker.protocol import Slice

FEWEST_FOR_TAIL = 20  # fewer values have no 95th percentile

Call = Sequence[int]  # the nanoseconds that each of its tokens took, the first from the start


class Latencies(Struct, frozen=True):
    """The typical seconds of a token and their 95th percentile, if there were enough for one."""

    typical: float
    tail: float | None


def first_tokens(by_side: Sequence[Sequence[Call]]) -> list[Latencies]:
    """Return each side's time to the first token. The sides have made the same calls."""
    firsts = [[call[0] for call in calls] for calls in by_side]
    return [Latencies(*each) for each in zip(_typical(firsts), map(_tail, firsts), strict=True)]


def later_tokens(by_side: Sequence[Sequence[Call]]) -> list[Latencies]:
    """Return each side's time for a token after the first, or nothing if there were none.

    The steps of a call differ, as when the cache grows now and then. So the typical time is the
    mean over the steps of each step's typical time, in which a step that is always slow counts.
    """
    whole = [[call[1:] for call in calls if len(call) > 1] for calls in by_side]
    if not whole[0]:
        return []
    steps = range(len(whole[0][0]))
    typical = [_typical([[call[step] for call in calls] for calls in whole]) for step in steps]
    tails = (_tail([each for call in calls for each in call]) for calls in whole)
    means = (sum(side) / len(steps) for side in zip(*typical, strict=True))
    return [Latencies(*each) for each in zip(means, tails, strict=True)]


def share_that_fits(
    firsts: Sequence[Latencies], laters: Sequence[Latencies], tokens: int, wholes: Sequence[float]
) -> float:
    """Return the factor, at most 1, that makes the tokens fit into the call on every side.

    A call's time has the system's delays taken off, and its tokens' times have not. The factor is
    the same for all sides, so that it does not change their ratio.
    """
    rests = [(tokens - 1) * each.typical for each in laters] or [0.0] * len(firsts)
    parts = (first.typical + rest for first, rest in zip(firsts, rests, strict=True))
    return min(1.0, *(whole / part for whole, part in zip(wholes, parts, strict=True)))


def _typical(by_side: Sequence[Sequence[int]]) -> list[float]:
    """Return each side's typical seconds, from as many nanosecond times for each."""
    slices = (map(_undisturbed_slice, times) for times in zip(*by_side, strict=True))
    return rounds.typical_seconds([rounds.Round(1, tuple(each)) for each in slices])


def _undisturbed_slice(nanoseconds: int) -> Slice:
    return Slice(nanoseconds, nanoseconds, nanoseconds, 0, 0, 0, 0, 0)


def _tail(nanoseconds: Sequence[float]) -> float | None:
    if len(nanoseconds) < FEWEST_FOR_TAIL:
        return None
    return sorted(nanoseconds)[math.ceil(0.95 * len(nanoseconds)) - 1] / 1e9
