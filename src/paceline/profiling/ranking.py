"""Which owners take more time on head, or less, beyond what chance gives.

As in timing, the pair is the unit of evidence.
"""

import collections
import functools
import statistics
from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from msgspec import structs

from paceline.profiling.profiles import (
    Attribution,
    Frame,
    Profiles,
    Stack,
    attribute_stack,
    sum_by_key,
)
from paceline.stats.estimate import Estimate, estimate
from paceline.stats.paired.decision import SHOWN_ALPHA

FEWEST_PAIRS = 3
_LEAST_SHARE = 0.05  # of the slowdown
_PART_SHARE = 0.7  # of its owner's added time, for a part to be named
_ABSENT = 0.02  # of the other side's time
_SURE_ALPHA, _UNSURE_ALPHA = 0.05, 0.002  # shared among the candidates
_LEAST_STRETCH, _MOST_STRETCH = 0.2, 1.5


@dataclass(frozen=True)
class Slowdown:
    """What the timing says."""

    base: float  # seconds a call
    added: float
    is_sure: bool
    most: float  # the upper end of its interval
    least: float  # seconds that count as a change: the threshold


@dataclass(frozen=True)
class Move:
    whole: Frame
    part: Frame | None
    stacks: tuple[Stack, ...]
    base: float
    head: float
    differences: tuple[float, ...]  # in each pair, the smallest first
    replaces: tuple[Frame, ...] = ()

    @functools.cached_property
    def added(self) -> Estimate:
        return _estimate(self.differences)

    @property
    def is_new(self) -> bool:
        return self.base < _ABSENT * self.head

    @property
    def is_gone(self) -> bool:
        return self.head < _ABSENT * self.base


def _estimate(differences: Sequence[float]) -> Estimate:
    """Among too few pairs to trim, one that stalled must not decide the size."""
    found = estimate(differences)
    is_trimmed = found.freedom + 1 < len(differences)
    return found if is_trimmed else structs.replace(found, centre=statistics.median(differences))


class Ledger:
    """The seconds of each stack, by pair and side, with base's total scaled to the timing's."""

    def __init__(
        self,
        pairs: Sequence[Profiles],
        own: Container[Frame],
        called_more: Container[Frame],
        slowdown: Slowdown,
        distortion: float | None,
    ) -> None:
        """`distortion` is how many times as long calls took for being followed, if they were.

        Differences are then scaled to the timing's. Otherwise they are only kept within it.
        """
        stacks = dict.fromkeys(s for pair in pairs for profile in pair for s in profile.seconds)
        self.owners = {stack: attribute_stack(stack, own) for stack in stacks}
        self._rows = {stack: row for row, stack in enumerate(stacks)}
        self._seconds = np.zeros((len(stacks), len(pairs), 2))
        for number, pair in enumerate(pairs):
            for side, profile in enumerate(pair):
                rows = [self._rows[stack] for stack in profile.seconds]
                self._seconds[rows, number, side] = list(profile.seconds.values())
            self._seconds[:, number] *= slowdown.base / pair[0].total
        self._stretch, self._slowdown, self._called_more = 1.0, slowdown, called_more
        means = self._seconds.mean(axis=1).tolist()
        self.means: dict[Stack, Sequence[float]] = dict(zip(stacks, means, strict=True))
        seen = _estimate(self._differences(list(stacks))).centre
        seen = max(seen, sum(move.added.centre for move in self.moves()))
        if slowdown.is_sure and seen > 0:
            stretch = (slowdown.added if distortion else min(seen, slowdown.most)) / seen
            self._stretch = min(_MOST_STRETCH * (distortion or 1), max(_LEAST_STRETCH, stretch))
        self.added = seen * self._stretch  # in all

    def _differences(self, stacks: Sequence[Stack]) -> tuple[float, ...]:
        sums = self._seconds[[self._rows[stack] for stack in stacks]].sum(axis=0)
        return tuple(sorted((self._stretch * (sums[:, 1] - sums[:, 0])).tolist()))

    def stretched(self) -> dict[Stack, Sequence[float]]:
        """The means, with differences of the size that the causes have."""
        return {
            stack: (base, head and max(0.0, base + self._stretch * (head - base)))
            for stack, (base, head) in self.means.items()
        }

    def leading(
        self, move: Move, by: Callable[[Attribution], Frame | None], share: float = 0.0
    ) -> Frame | None:
        """The frame under which most of it moved, if that is at least `share` of it."""
        sign = 1 if move.added.centre > 0 else -1
        moved = sum_by_key(
            (by(self.owners[stack]), sign * (self.means[stack][1] - self.means[stack][0]))
            for stack in move.stacks
        )
        best = max(moved, key=moved.__getitem__, default=None)
        return (
            best if best and moved[best] >= share * sum(max(0, n) for n in moved.values()) else None
        )

    def moves(self) -> list[Move]:
        """The largest cause first, and the largest saving last."""
        slowdown, wholes = self._slowdown, collections.defaultdict(list)
        for stack, owner in self.owners.items():
            wholes[owner.whole].append(stack)
        least = _LEAST_SHARE * slowdown.added if slowdown.is_sure else slowdown.least
        large = [self._move(whole, None, stacks) for whole, stacks in wholes.items()]
        large = self._netted([move for move in large if abs(move.added.centre) >= least])
        alpha = min(
            SHOWN_ALPHA, (_SURE_ALPHA if slowdown.is_sure else _UNSURE_ALPHA) / (len(large) or 1)
        )

        def counts(move: Move) -> bool:
            differences, size = move.differences, move.added.centre
            low, high = move.added.interval(alpha)
            # Counts are exact, so that further calls cost something needs little more proof.
            is_plain = move.whole in self._called_more and differences[len(differences) // 8] > 0
            return abs(size) >= least and (low > 0 or high < 0 or (is_plain and size > 0))

        found = (each for move in large for each in self._named(move, counts))
        return sorted(found, key=lambda move: -move.added.centre)

    def _move(self, whole: Frame, part: Frame | None, stacks: Sequence[Stack]) -> Move:
        base, head = (sum(self.means[stack][side] for stack in stacks) for side in (0, 1))
        return Move(whole, part, tuple(stacks), base, head, self._differences(stacks))

    def _netted(self, moves: list[Move]) -> list[Move]:
        """A function that was renamed, or taken out of its caller, adds only the difference."""
        callers = {move.whole: self.leading(move, lambda owner: owner.caller) for move in moves}
        left = {move.whole: move for move in moves}
        for new in sorted((m for m in moves if m.is_new), key=lambda m: -m.added.centre):
            caller = callers[new.whole]
            olds = [
                old
                for old in left.values()
                if old.added.centre < 0
                and not old.replaces
                and (old.whole == caller or (old.is_gone and callers[old.whole] == caller))
            ]
            if olds:
                stacks = [*new.stacks, *(s for old in olds for s in left.pop(old.whole).stacks)]
                names = tuple(old.whole for old in olds)
                left[new.whole] = replace(
                    new, differences=self._differences(stacks), replaces=names
                )
        return list(left.values())

    def _named(self, move: Move, counts: Callable[[Move], bool]) -> Iterator[Move]:
        """Its largest part apart, where that is most of it."""
        part = self.leading(move, lambda owner: owner.part)
        inside = [stack for stack in move.stacks if self.owners[stack].part == part]
        alone = self._move(move.whole, part, inside)
        rest = self._move(move.whole, None, [s for s in move.stacks if self.owners[s].part != part])
        size, total = abs(alone.added.centre), abs(move.added.centre)
        if part is None or size < _PART_SHARE * total or not counts(alone):
            yield from filter(counts, [move])
        elif move.replaces or (counts(rest) and size > total):  # it took over another part's work
            gone = self.leading(rest, lambda owner: owner.part) if size > total else None
            taken = move.replaces or ((gone,) if gone else ())
            yield from filter(
                counts, [replace(alone, differences=move.differences, replaces=taken)]
            )
        else:
            yield from filter(counts, [alone, rest])
