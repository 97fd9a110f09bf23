"""From the alternating slices of one pair to one time a call for each side."""

import math
import statistics
from collections.abc import Sequence

from msgspec import Struct

from paceline.stats.estimate import MAD_TO_DEVIATION, median_deviation
from paceline.worker.protocol import Slice

_DISTURBED_SHARE = 0.02
_ENOUGH_CLEAN = 4
_ALONE_SHARE = 0.05
WAITING_SHARE = 0.2  # work that has a processor for less of its time mostly waits
_ONE_ROUND_ERROR, _ONE_ROUND_NS = 0.1, 5_000  # assumed, until several rounds show their scatter
_LAYOUT_ERROR = 0.05  # what two processes differ by, however long they are timed
SHARED_CORE_ERROR = math.hypot(_LAYOUT_ERROR, 0.03)  # of one long call a side, made at once
_TIGHT = 0.015  # gaps between log times below this weigh about the same


class Round(Struct, frozen=True):
    """The same number of calls on each side."""

    calls: int
    slices: tuple[Slice, ...]


def runs_alone(piece: Slice) -> bool:
    """Whether one thread did all the work, without ever waiting for anything but a core."""
    return piece.sleeps == 0 and piece.others <= _ALONE_SHARE * piece.processor


def lost(piece: Slice) -> int:
    """Nanoseconds for which the system, not the work, held the calling thread up."""
    if runs_alone(piece):
        return max(0, piece.elapsed - piece.processor)  # a hypervisor's share too
    # The work's own threads and children can account for at most their processor time.
    return max(0, min(piece.waited - piece.others, piece.elapsed - piece.processor))


def own_time(piece: Slice) -> float:
    """The slice's nanoseconds without those that it lost."""
    return max(1.0, piece.timed * (1 - lost(piece) / max(piece.elapsed, 1)))


def disturbance(turn: Round) -> float:
    """The largest share of a slice that any of its threads spent held up."""
    return max(
        max(lost(piece), piece.waited + piece.others_waited if piece.others_waited else 0)
        / max(piece.elapsed, 1)
        for piece in turn.slices
    )


def is_undisturbed(turn: Round) -> bool:
    return disturbance(turn) <= _DISTURBED_SHARE


def mostly_computes(rounds: Sequence[Round]) -> bool:
    """Whether the processor's speed matters to it, as it does not to work that waits."""
    pieces = [piece for turn in rounds for piece in turn.slices]
    busy = sum(piece.processor + piece.others for piece in pieces)
    return not busy or busy > WAITING_SHARE * sum(piece.elapsed for piece in pieces)


def total_seconds(rounds: Sequence[Round]) -> list[float]:
    """Each side's time over all its calls, a call, without what the system took."""
    calls = sum(turn.calls for turn in rounds)
    by_side = zip(*(turn.slices for turn in rounds), strict=True)
    return [sum(map(own_time, slices)) / calls / 1e9 for slices in by_side]


def typical_seconds(rounds: Sequence[Round]) -> list[float]:
    """The first side's median time a call, and the others' by their shift from it."""
    by_side = _log_times(rounds)
    level = statistics.median(by_side[0])
    return [math.exp(level + _shift(by_side[0], times)) / 1e9 for times in by_side]


def over_set_ups(times: Sequence[Sequence[float]]) -> list[float]:
    """From each set-up's times, one a side: the first side's median, and the others' by ratio."""
    level, cut = statistics.median(each[0] for each in times), (len(times) + 1) // 4
    shifts = (sorted(math.log(each[i] / each[0]) for each in times) for i in range(len(times[0])))
    return [level * math.exp(statistics.fmean(each[cut : len(each) - cut])) for each in shifts]


def tail_seconds(rounds: Sequence[Round]) -> list[float]:
    """Each side's 95th percentile; the slowest, among fewer than twenty."""
    rank = math.ceil(0.95 * len(rounds)) - 1
    return [math.exp(sorted(times)[rank]) / 1e9 for times in _log_times(rounds)]


def shift_error(rounds: Sequence[Round]) -> float:
    """Roughly the standard error of that shift, as a share."""
    if len(rounds[0].slices) < 2:
        return 0.0
    differences = [head - base for base, head in zip(*_log_times(rounds), strict=True)]
    spread = MAD_TO_DEVIATION * median_deviation(differences)
    return float(spread / math.sqrt(len(rounds)))


def pair_error(rounds: Sequence[Round], strays_count: bool = True) -> float:
    """How far this pair's ratio may be from the truth, as a share.

    Stray rounds may be rare slow calls, so they count unless totals are there to show those.
    """
    differences = [times[-1] - times[0] for times in zip(*_log_times(rounds), strict=True)]
    shortest = statistics.median(min(map(own_time, turn.slices)) for turn in rounds)
    assumed, mean = _ONE_ROUND_ERROR + _ONE_ROUND_NS / shortest, statistics.fmean(differences)
    scatter = math.hypot(*(each - mean for each in differences)) / len(rounds)
    scatter = scatter if strays_count else shift_error(rounds)
    return math.hypot(_LAYOUT_ERROR, assumed / len(rounds), scatter)


def _log_times(rounds: Sequence[Round]) -> list[list[float]]:
    sides = range(len(rounds[0].slices))
    return [[math.log(own_time(turn.slices[i]) / turn.calls) for turn in rounds] for i in sides]


def _shift(base: Sequence[float], head: Sequence[float]) -> float:
    """Compare the fastest slices with each other, then the next fastest, and so on.

    A shared machine jumps between a few speeds, and both sides see each about equally often.
    Ranks count most where times lie close together, and hardly at all at the jumps.
    """
    ranked = list(zip(sorted(base), sorted(head), strict=True))
    padded = [ranked[0], *ranked, ranked[-1]]
    weights: list[float] = [
        (_TIGHT + (sum(above) - sum(below)) / (1 if index in (0, len(ranked) - 1) else 2)) ** -2
        for index, (below, above) in enumerate(zip(padded, padded[2:], strict=False))
    ]
    return float(statistics.fmean([after - before for before, after in ranked], weights))


def undisturbed(rounds: Sequence[Round]) -> list[Round]:
    """Rounds go for what the system did to them, never for how long they took."""
    kept, fewest = [turn for turn in rounds if is_undisturbed(turn)], max(1, len(rounds) // 3)
    return (
        kept
        if len(kept) >= min(fewest, _ENOUGH_CLEAN)
        else sorted(rounds, key=disturbance)[:fewest]
    )
