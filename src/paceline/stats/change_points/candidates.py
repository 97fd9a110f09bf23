"""Proposes places where a series may change level. It offers too many; evidence.py judges them."""

import functools
import itertools
import math

import numpy as np
from numpy.typing import NDArray

from paceline.model.steps import SHORTEST_LEVEL

Floats = NDArray[np.float64]
Ranks = NDArray[np.intp]

_SPLIT_SCORE = 3.8  # the z-score of a cut that is worth judging
# Shifts of fewer deviations than this are not proposed, which halves the false alarms.
_FAINT = 0.55
_USUAL_MOVE = 1.8  # deviations that four fifths of the moves between points stay under
# No single cut shows a level that comes back. Trying windows finds nearly twice as many of them.
_EXCURSION_SCORE = 4.2
_EXCURSION_WIDTHS = (9, 30, 100)
# The squared score of two separate levels is at most 0.75 a point. Asking for no more than this
# lets a series of a dozen points have a step.
_SHORT_SHARE = 0.56
# A jump of so many usual moves is always proposed. That finds short levels that ranks miss.
_JUMP_MOVES = 2.0
_FRESH_LONGEST = 8  # points in a run at the end of a series; ranks can find a longer one


def candidate_edges(values: Floats, wander: float) -> list[int]:
    """Return the edges of tentative levels, from 0 to the length of the series.

    The series is cut at every wide jump, and then again and again where ranks differ most. `wander`
    is how far a machine's speed moves by itself.
    """
    moves = np.abs(values[1:] - values[:-1])
    place = (len(moves) - 1) * 4 // 5
    moves.partition(place)
    usual = moves.item(place)
    edges = _jump_edges(values, _JUMP_MOVES * usual)
    # In a very quiet series the machine's wander is many deviations, so more is asked of a cut.
    faint = min(max(0.7 * wander * _USUAL_MOVE / usual, _FAINT), 2 * _FAINT) if usual else _FAINT
    ranks, unsplit = _dense_ranks(values), list(itertools.pairwise(edges))
    while unsplit:
        start, stop = unsplit.pop()
        if cuts := [start + cut for cut in _cuts_by_rank(ranks[start:stop], faint)]:
            edges += cuts
            unsplit += itertools.pairwise([start, *cuts, stop])
    return sorted(edges)


def trailing_run_length(residuals: Floats, noise: float) -> int | None:
    """Return how many points at the end of a level lie more than `noise` to one side of it.

    It finds a new level that is still too short for a test of ranks. None if there is no such run.
    """
    last = residuals[: -_FRESH_LONGEST - 1 : -1].tolist()[: len(residuals) - SHORTEST_LEVEL]
    side = math.copysign(1, residuals[-2])
    best, most, nearest = None, 0.0, math.inf
    for count, residual in enumerate(last, 1):
        nearest = min(nearest, side * residual)
        if nearest <= noise:
            break
        if count >= SHORTEST_LEVEL and nearest * nearest * count > most:
            best, most = count, nearest * nearest * count
    return best


@functools.lru_cache(maxsize=1024)
def _cached_weights(count: int) -> Floats:
    """Compute the result of `_split_weights`, which only uses this cache for short stretches."""
    left = np.arange(1.0, count)
    weights: Floats = np.sqrt(count / (left * (count - left)))
    return weights


def _split_weights(count: int) -> Floats:
    """Return, for each cut of `count` points, the factor that makes its partial sum a z-score."""
    return (_cached_weights if count <= 2048 else _cached_weights.__wrapped__)(count)


def _dense_ranks(values: Floats) -> Ranks:
    """Return 0 for the lowest value, 1 for the next and so on, with equal values ranked alike.

    The ranks within any stretch follow from these without sorting again.
    """
    order = values.argsort()
    ordered = values[order]
    ranks = np.zeros(len(values), np.intp)
    ranks[order[1:]] = (ordered[1:] != ordered[:-1]).cumsum()
    return ranks


def _jump_edges(values: Floats, least: float) -> list[int]:
    """Return both ends, and each place where three points lie over `least` from the last three."""
    lows = np.minimum(np.minimum(values[:-2], values[1:-1]), values[2:])
    highs = np.maximum(np.maximum(values[:-2], values[1:-1]), values[2:])
    clearance = np.maximum(lows[3:] - highs[:-3], lows[:-3] - highs[3:])
    edges = [0]
    for at in (clearance > least).nonzero()[0].tolist():
        if at >= edges[-1]:
            edges.append(at + SHORTEST_LEVEL)
    return [*edges, len(values)]


def _centred_ranks(ranks: Ranks) -> Floats:
    """Return the ranks within a stretch, centred on zero, from its part of the dense ranks."""
    if ranks.item(0) > 2048:
        ranks = ranks - ranks.min()
    tied = np.bincount(ranks)
    centred: Floats = (np.add.accumulate(tied) - (tied + len(ranks)) * 0.5).take(ranks)
    return centred


def _best_cut(sums: Floats) -> tuple[int, float]:
    """Return the best cut and its score, from the running sums of a stretch's centred ranks."""
    scores = np.abs(sums[:-1] * _split_weights(len(sums)))[SHORTEST_LEVEL - 1 : 1 - SHORTEST_LEVEL]
    best = int(scores.argmax())
    return best + SHORTEST_LEVEL, scores.item(best)


def _cuts_by_rank(ranks: Ranks, faint: float) -> tuple[int, ...]:
    """Return the best cut of a stretch, or else the two ends of an excursion in it, or nothing.

    A shift of less than `faint` deviations is not proposed.
    """
    count = len(ranks)
    if count < 2 * SHORTEST_LEVEL:
        return ()
    centred = _centred_ranks(ranks)
    deviation = math.sqrt(centred.dot(centred) / count)
    if not deviation:
        return ()
    sums = np.add.accumulate(centred)
    cut, score = _best_cut(sums)
    # Ranks cap the score of a short stretch, however wide its step.
    needed = min(_SPLIT_SCORE**2 + faint**2 * cut * (count - cut) / count, _SHORT_SHARE * count)
    if score > math.sqrt(needed) * deviation:
        return (cut,)
    cuts: tuple[int, ...] = ()
    most, inner = _EXCURSION_SCORE**2, sums[SHORTEST_LEVEL - 1 : -SHORTEST_LEVEL]
    for width in _EXCURSION_WIDTHS:
        if 3 * width > count:
            break
        windows = np.abs(inner[width:] - inner[:-width])
        best = int(windows.argmax())
        spread = width * (1 - width / count)
        score = (windows.item(best) / deviation) ** 2 / spread - faint**2 * spread
        if score > most:
            cuts, most = (best + SHORTEST_LEVEL, best + SHORTEST_LEVEL + width), score
    return cuts
