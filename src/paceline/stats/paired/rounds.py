"""Reduces the rounds of one pair to a time per call for each side.

A slice is a batch of calls that are timed together, and a round is one slice of each side.
"""

import math
import statistics
from collections.abc import Iterable, Sequence

from msgspec import Struct

from paceline.stats.estimate import MAD_TO_DEVIATION, median_deviation
from paceline.worker.gpu_timing import GpuTime
from paceline.worker.protocol import Slice

_DISTURBED_SHARE = 0.02  # a round is disturbed if the system took more of any slice
_ENOUGH_UNDISTURBED = 4
_ALONE_SHARE = 0.05  # other threads may use this much of the calling thread's processor time
WAITING_SHARE = 0.2  # work that has a processor for less of its time mostly waits
_ONE_ROUND_ERROR, _ONE_ROUND_NS = 0.1, 5_000  # assumed, until several rounds show their scatter
_LAYOUT_ERROR = 0.05  # what two processes differ by, however long they are timed
SHARED_CORE_ERROR = math.hypot(_LAYOUT_ERROR, 0.03)  # of one long call a side, made at once
_SMALLEST_GAP = 0.015  # gaps between log times below this weigh about the same


class Round(Struct, frozen=True):
    """One timed slice of each side, all with the same number of calls."""

    calls: int
    slices: tuple[Slice, ...]


def runs_alone(piece: Slice) -> bool:
    """Return whether one thread did all of a slice's work, waiting for nothing but a core."""
    return piece.sleeps == 0 and piece.others <= _ALONE_SHARE * piece.processor


def any_on_device(pieces: Iterable[Slice]) -> bool:
    """Return whether an accelerator did any of the work of these slices."""
    return any(piece.on_device for piece in pieces)


def lost_time(piece: Slice) -> int:
    """Return the nanoseconds for which the system, and not the work, delayed a slice.

    An accelerator works on while the thread that waits for it has no core, so none is known there.
    """
    return 0 if piece.on_device else _time_without_core(piece)


def _time_without_core(piece: Slice) -> int:
    """Return the nanoseconds for which the system kept a slice's calling thread from running."""
    if runs_alone(piece):
        return max(0, piece.elapsed - piece.processor)  # a hypervisor's share too
    # The work's own threads and children can account for at most their processor time.
    return max(0, min(piece.waited - piece.others, piece.elapsed - piece.processor))


def own_time(piece: Slice) -> float:
    """Return a slice's nanoseconds, less those that the system took from it."""
    return max(1.0, piece.timed * (1 - lost_time(piece) / max(piece.elapsed, 1)))


def disturbance(turn: Round) -> float:
    """Return the largest share of any of a round's slices that a thread waited for a core."""
    return max(
        max(_time_without_core(piece), piece.others_waited and piece.waited + piece.others_waited)
        / max(piece.elapsed, 1)
        for piece in turn.slices
    )


def is_undisturbed(turn: Round) -> bool:
    return disturbance(turn) <= _DISTURBED_SHARE


def mostly_computes(rounds: Sequence[Round]) -> bool:
    """Return whether the work keeps a processor busy, so that the processor's speed matters."""
    pieces = [piece for turn in rounds for piece in turn.slices]
    if any_on_device(pieces):  # waiting for it spins, which only looks like computing
        return False
    busy = sum(piece.processor + piece.others for piece in pieces)
    return not busy or busy > WAITING_SHARE * sum(piece.elapsed for piece in pieces)


def total_seconds(rounds: Sequence[Round]) -> list[float]:
    """Return each side's mean seconds per call over all rounds, less what the system took."""
    calls = sum(turn.calls for turn in rounds)
    by_side = zip(*(turn.slices for turn in rounds), strict=True)
    return [sum(map(own_time, slices)) / calls / 1e9 for slices in by_side]


def typical_seconds(rounds: Sequence[Round]) -> list[float]:
    """Return each side's typical seconds per call: the first's median, the others' by ratio."""
    by_side = _log_times(rounds)
    level = statistics.median(by_side[0])
    return [math.exp(level + _weighted_shift(by_side[0], times)) / 1e9 for times in by_side]


def typical_gpu_seconds(rounds: Sequence[Sequence[GpuTime]]) -> list[float]:
    """Return each side's seconds per call on the GPU's clock, from the rounds without gaps if any.

    The first side gets its median, and the others their median ratio to it, since a GPU changes
    its speed under load.
    """
    kept = [turn for turn in rounds if all(each.is_gapless for each in turn)] or rounds
    times = [[max(each.nanoseconds, 1.0) / 1e9 for each in turn] for turn in kept]
    level = statistics.median(turn[0] for turn in times)
    return [
        level * statistics.median(t[side] / t[0] for t in times) for side in range(len(kept[0]))
    ]


def combine_set_ups(times: Sequence[Sequence[float]]) -> list[float]:
    """Combine the times from several set-ups of a case into one time for each side.

    The first side gets its median, and the others their trimmed mean ratio to it.
    """
    level, cut = statistics.median(each[0] for each in times), (len(times) + 1) // 4
    shifts = (sorted(math.log(each[i] / each[0]) for each in times) for i in range(len(times[0])))
    return [level * math.exp(statistics.fmean(each[cut : len(each) - cut])) for each in shifts]


def tail_seconds(rounds: Sequence[Round]) -> list[float]:
    """Return each side's 95th percentile of seconds per call; of under 20 rounds, the slowest."""
    rank = math.ceil(0.95 * len(rounds)) - 1
    return [math.exp(sorted(times)[rank]) / 1e9 for times in _log_times(rounds)]


def shift_error(rounds: Sequence[Round]) -> float:
    """Return roughly the standard error of the log ratio of head to base over these rounds."""
    if len(rounds[0].slices) < 2:
        return 0.0
    differences = [head - base for base, head in zip(*_log_times(rounds), strict=True)]
    spread = MAD_TO_DEVIATION * median_deviation(differences)
    return float(spread / math.sqrt(len(rounds)))


def pair_error(rounds: Sequence[Round], strays_count: bool = True) -> float:
    """Return how far this pair's ratio may be from the true one, as a share.

    Outlying rounds may be rare slow calls, so they count. Pass `strays_count=False` where the
    pair's totals are judged too, since those show such calls.
    """
    differences = [times[-1] - times[0] for times in zip(*_log_times(rounds), strict=True)]
    shortest = statistics.median(min(map(own_time, turn.slices)) for turn in rounds)
    assumed, mean = _ONE_ROUND_ERROR + _ONE_ROUND_NS / shortest, statistics.fmean(differences)
    scatter = math.hypot(*(each - mean for each in differences)) / len(rounds)
    scatter = scatter if strays_count else shift_error(rounds)
    return math.hypot(_LAYOUT_ERROR, assumed / len(rounds), scatter)


def _log_times(rounds: Sequence[Round]) -> list[list[float]]:
    """Return, for each side, the logarithm of its nanoseconds per call in each round."""
    sides = range(len(rounds[0].slices))
    return [[math.log(own_time(turn.slices[i]) / turn.calls) for turn in rounds] for i in sides]


def _weighted_shift(base: Sequence[float], head: Sequence[float]) -> float:
    """Estimate how far head's log times lie above base's, by comparing them rank by rank.

    A shared machine jumps between a few speeds, and both sides see each about equally often. Ranks
    count most where times lie close together, and hardly at all at the jumps.
    """
    ranked = list(zip(sorted(base), sorted(head), strict=True))
    padded = [ranked[0], *ranked, ranked[-1]]
    weights: list[float] = [
        (_SMALLEST_GAP + (sum(above) - sum(below)) / (1 if index in (0, len(ranked) - 1) else 2))
        ** -2
        for index, (below, above) in enumerate(zip(padded, padded[2:], strict=False))
    ]
    return float(statistics.fmean([after - before for before, after in ranked], weights))


def undisturbed_rounds(rounds: Sequence[Round]) -> list[Round]:
    """Return the rounds that the system did not disturb or, if too few, the least disturbed third.

    A round is never dropped for being slow, which would hide rare slow calls.
    """
    kept, fewest = [turn for turn in rounds if is_undisturbed(turn)], max(1, len(rounds) // 3)
    return (
        kept
        if len(kept) >= min(fewest, _ENOUGH_UNDISTURBED)
        else sorted(rounds, key=disturbance)[:fewest]
    )
