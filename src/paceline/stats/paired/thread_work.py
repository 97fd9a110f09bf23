"""Judges threaded work on a busy machine, by the processor time of its threads on one core.

Threads that wait for each other are stalled whenever another program takes one of their cores. If
they share one core and sleep instead of spinning, their processor times do not depend on that.
"""

import statistics
from collections.abc import Sequence

from paceline.stats.paired.rounds import Round, is_undisturbed
from paceline.worker.protocol import Slice

_THREADED_SHARE = 0.2  # of the calling thread's processor time, that other threads use at least
_BUSY_SHARE = 0.95  # of a slice, in which some thread was running or ready to
_CALM_GAP, _FEWEST_CALM = 0.01, 2  # of a slice's time that its threads leave unused; and rounds
_SPINNING_RATIO = 1.3  # more processor time than on all cores is spent in spinning, not in work


def needs_one_core(rounds: Sequence[Round]) -> bool:
    """Return whether both sides compute on several threads, and most rounds were disturbed."""
    return 2 * sum(map(is_undisturbed, rounds)) < len(rounds) and all(
        statistics.median_low(map(computes_on_threads, side))
        for side in zip(*(turn.slices for turn in rounds), strict=True)
    )


def computes_on_threads(piece: Slice) -> bool:
    """Return whether other threads did much of a slice's work, and it did not wait for input."""
    if piece.on_device:  # processor time says nothing of its work
        return False
    wanted = piece.processor + piece.waited + piece.others + piece.others_waited
    return piece.others > _THREADED_SHARE * piece.processor and (
        wanted >= _BUSY_SHARE * piece.elapsed
    )


def on_free_cores(turn: Round, cores: int, idle: Sequence[float] = (0.0, 0.0)) -> Round:
    """Turn a round on one core into the round that so many free cores would have given.

    That takes the calling thread's time, or else an even share of all threads' if that is longer.
    `idle` is each side's nanoseconds of a call in which no thread has work.
    """
    slices = []
    for piece, waiting in zip(turn.slices, idle, strict=False):
        elapsed = round(max(piece.processor, _processor_time(piece) / cores) + waiting * turn.calls)
        timed = round(elapsed * piece.timed / max(piece.elapsed, 1))
        slices.append(Slice(timed, elapsed, elapsed, 0, 0, 0, 0, piece.discarded))
    return Round(turn.calls, tuple(slices))


def idle_time(rounds: Sequence[Round]) -> list[float]:
    """Return each side's nanoseconds of a call in which no thread had work, as when it sleeps.

    That can be told from other programs' time only in rounds that one side had to itself. Without
    such rounds, it is taken to be zero.
    """
    calm = [
        turn
        for turn in rounds
        if any(each.elapsed < (1 + _CALM_GAP) * _processor_time(each) for each in turn.slices)
    ]
    sides = range(len(rounds[0].slices))
    if len(calm) < _FEWEST_CALM:
        return [0.0 for _ in sides]
    gaps = [[(s.elapsed - _processor_time(s)) / turn.calls for s in turn.slices] for turn in calm]
    return [max(0.0, min(each[side] for each in gaps)) for side in sides]


def spins(on_one_core: Sequence[Round], on_all_cores: Sequence[Round]) -> bool:
    """Return whether threads spin for each other on one core, which would hide their work."""
    return any(
        statistics.median(_processor_time(turn.slices[side]) / turn.calls for turn in on_one_core)
        > _SPINNING_RATIO * max(_processor_time(t.slices[side]) / t.calls for t in on_all_cores)
        for side in range(len(on_one_core[0].slices))
    )


def fastest_seconds(rounds: Sequence[Round]) -> list[float]:
    """Return each side's seconds per call in its fastest round, which was disturbed the least."""
    sides = range(len(rounds[0].slices))
    return [min(turn.slices[side].timed / turn.calls for turn in rounds) / 1e9 for side in sides]


def _processor_time(piece: Slice) -> int:
    return piece.processor + piece.others
