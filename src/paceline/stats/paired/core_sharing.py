"""Whether a command's two sides may run at once on one core, and be compared by processor time.

The kernel then alternates them in slices of milliseconds, which cancels noise as in any other
pair. That stands for wall time only if the program does nothing but compute, on one core.
"""

from collections.abc import Sequence

from paceline.stats.paired.head_vs_base import ValuePair
from paceline.stats.paired.noise import paired_scatter

_FEWEST_PAIRS = 4
_FEWEST_BUSY_PAIRS = 2
_BUSY = (0.9, 1.1)  # processor time over wall time; a library's idle thread pool adds a little
_SHORTEST_SECONDS = 0.1  # shorter runs alternate quickly enough as they are


def should_share_core(
    wall: Sequence[ValuePair], processor: Sequence[ValuePair], threshold: float
) -> bool:
    """Return whether a command's sides should share a core from now on.

    They should if it only computes, and its wall times vary by more than the `threshold`. `wall`
    and `processor` are the times of pairs whose sides ran one after the other.
    """
    if len(wall) < _FEWEST_PAIRS or min(map(min, wall)) < _SHORTEST_SECONDS:
        return False
    busy = [(p[0] / w[0], p[1] / w[1]) for w, p in zip(wall, processor, strict=False)]
    # A wait or a second thread on one side alone would be lost, so the sides must be alike in it.
    busy_pairs = sum(
        _BUSY[0] <= min(shares)
        and max(shares) <= _BUSY[1]
        and max(shares) - min(shares) < threshold / 2
        for shares in busy
    )
    return busy_pairs >= max(_FEWEST_BUSY_PAIRS, len(busy) / 2) and paired_scatter(wall) > threshold
