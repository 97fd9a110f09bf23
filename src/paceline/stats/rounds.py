"""From the alternating slices of one pair to one time a call for each side."""

from collections.abc import Sequence

from msgspec import Struct

from paceline.worker.protocol import Slice

_DISTURBED_SHARE = 0.02
_ALONE_SHARE = 0.05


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


def is_clean(turn: Round) -> bool:
    return disturbance(turn) <= _DISTURBED_SHARE


def seconds_per_call(rounds: Sequence[Round], keep_all: bool) -> tuple[float, ...]:
    """Total time over equal numbers of calls: a median would hide a rare slow call.

    Rounds are dropped for what the system did to them, never for how long they took. Where rare
    calls are slow, `keep_all`: a long slice is the likeliest to be disturbed.
    """
    kept = list(rounds) if keep_all else [turn for turn in rounds if is_clean(turn)]
    fewest = max(1, len(rounds) // 3)
    if len(kept) < fewest:
        kept = sorted(rounds, key=disturbance)[:fewest]
    calls = sum(turn.calls for turn in kept)
    by_side = zip(*(turn.slices for turn in kept), strict=True)
    return tuple(sum(map(own_time, slices)) / calls / 1e9 for slices in by_side)
