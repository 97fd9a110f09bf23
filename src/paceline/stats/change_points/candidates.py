"""Where a series might change level. Too many are offered: step_evidence.py judges them."""

import functools
import itertools
import math

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Codes = NDArray[np.intp]

SHORTEST = 3  # points in a level; one or two are a spike
_SPLIT_SCORE = 3.8
_FAINT = 0.55  # deviations
_USUAL_MOVE = 1.8  # deviations that four fifths of the moves between points stay under
_EXCURSION_SCORE = 4.2
_EXCURSION_WIDTHS = (9, 30, 100)
_SHORT_SHARE = 0.56  # the squared score of two levels apart is at most 0.75 a point
_JUMP_MOVES = 2.0  # usual moves
_FRESH_LONGEST = 8


def candidates(values: Floats, codes: Codes, wander: float) -> list[int]:
    """The edges of tentative levels, from 0 to the length."""
    moves = np.abs(values[1:] - values[:-1])
    place = (len(moves) - 1) * 4 // 5
    moves.partition(place)
    usual = moves.item(place)
    edges = _jumps(values, _JUMP_MOVES * usual)
    # Cuts that are too faint to be reported would only cost time.
    faint = min(max(0.7 * wander * _USUAL_MOVE / usual, _FAINT), 2 * _FAINT) if usual else _FAINT
    waiting = list(itertools.pairwise(edges))
    while waiting:
        start, stop = waiting.pop()
        if cuts := [start + cut for cut in _rank_cuts(codes[start:stop], faint)]:
            edges += cuts
            waiting += itertools.pairwise([start, *cuts, stop])
    return sorted(edges)


def fresh_candidate(residuals: Floats, noise: float) -> int | None:
    """How many points at the end of a level lie well to one side of it, too few for ranks."""
    last = residuals[: -_FRESH_LONGEST - 1 : -1].tolist()[: len(residuals) - SHORTEST]
    side = math.copysign(1, residuals[-2])
    best, most, nearest = None, 0.0, math.inf
    for count, residual in enumerate(last, 1):
        nearest = min(nearest, side * residual)
        if nearest <= noise:
            break
        if count >= SHORTEST and nearest * nearest * count > most:
            best, most = count, nearest * nearest * count
    return best


@functools.lru_cache(maxsize=1024)
def _cached_weights(count: int) -> Floats:
    left = np.arange(1.0, count)
    weights: Floats = np.sqrt(count / (left * (count - left)))
    return weights


def _split_weights(count: int) -> Floats:
    """What gives each partial sum of centred noise the deviation of one point."""
    return (_cached_weights if count <= 2048 else _cached_weights.__wrapped__)(count)


def dense_ranks(values: Floats) -> Codes:
    """0 for the lowest value, 1 for the next and so on: any stretch's ranks follow from these."""
    order = values.argsort()
    ordered = values[order]
    codes = np.zeros(len(values), np.intp)
    codes[order[1:]] = (ordered[1:] != ordered[:-1]).cumsum()
    return codes


def _jumps(values: Floats, least: float) -> list[int]:
    """Edges where three points all lie far from the three before."""
    lows = np.minimum(np.minimum(values[:-2], values[1:-1]), values[2:])
    highs = np.maximum(np.maximum(values[:-2], values[1:-1]), values[2:])
    clearance = np.maximum(lows[3:] - highs[:-3], lows[:-3] - highs[3:])
    edges = [0]
    for at in (clearance > least).nonzero()[0].tolist():
        if at >= edges[-1]:
            edges.append(at + SHORTEST)
    return [*edges, len(values)]


def best_cut(codes: Codes) -> int:
    """Where the ranks of a stretch differ most between before and after."""
    return _best_cut(_ranks(codes).cumsum())[0]


def _ranks(codes: Codes) -> Floats:
    """Centred on zero, and equal for equal values."""
    if codes.item(0) > 2048:
        codes = codes - codes.min()
    tied = np.bincount(codes)
    ranks: Floats = (np.add.accumulate(tied) - (tied + len(codes)) * 0.5).take(codes)
    return ranks


def _best_cut(sums: Floats) -> tuple[int, float]:
    scores = np.abs(sums[:-1] * _split_weights(len(sums)))[SHORTEST - 1 : 1 - SHORTEST]
    best = int(scores.argmax())
    return best + SHORTEST, scores.item(best)


def _rank_cuts(codes: Codes, faint: float) -> tuple[int, ...]:
    """The best cut of a stretch by its ranks, or else the two ends of an excursion in it."""
    count = len(codes)
    if count < 2 * SHORTEST:
        return ()
    ranks = _ranks(codes)
    deviation = math.sqrt(ranks.dot(ranks) / count)
    if not deviation:
        return ()
    sums = np.add.accumulate(ranks)
    cut, score = _best_cut(sums)
    # Ranks cap the score of a short stretch, however wide its step.
    needed = min(_SPLIT_SCORE**2 + faint**2 * cut * (count - cut) / count, _SHORT_SHARE * count)
    if score > math.sqrt(needed) * deviation:
        return (cut,)
    cuts: tuple[int, ...] = ()
    most, inner = _EXCURSION_SCORE**2, sums[SHORTEST - 1 : -SHORTEST]
    for width in _EXCURSION_WIDTHS:
        if 3 * width > count:
            break
        windows = np.abs(inner[width:] - inner[:-width])
        best = int(windows.argmax())
        spread = width * (1 - width / count)
        score = (windows.item(best) / deviation) ** 2 / spread - faint**2 * spread
        if score > most:
            cuts, most = (best + SHORTEST, best + SHORTEST + width), score
    return cuts
