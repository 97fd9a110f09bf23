"""Finds the functions and operators whose time differs between the sides by more than chance.

As in timing, each pair of processes is one observation.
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

FEWEST_PAIRS = 3
# Of the slowdown. Smaller changes are not tested, so they do not use up the chance of error.
_LEAST_SHARE = 0.05
_PART_SHARE = 0.7  # of a function's added time, for one callee or shape to be named
_ABSENT_SHARE = 0.02  # with less of the other side's time, a function is new or gone
# The chance of naming a wrong cause, divided among the candidates. It is far lower where the timing
# is unsure of the slowdown, since a harmless change should be given no cause at all.
_SURE_ALPHA, _UNSURE_ALPHA = 0.05, 0.002
# Limits on scaling to the timed slowdown, so that profiles which miss it do not magnify noise.
_LEAST_SCALE, _MOST_SCALE = 0.2, 1.5


@dataclass(frozen=True)
class TimedSlowdown:
    """The slowdown as it was timed without a profiler, in seconds per call."""

    base: float  # seconds a call
    added: float
    is_sure: bool
    most: float  # the upper end of its interval
    least: float  # seconds that count as a change: the threshold


@dataclass(frozen=True)
class TimeChange:
    """The change in the time of one function or operator, `whole`, or of one `part` of it.

    If it `replaces` others, its `differences` are net of the time that those took.
    """

    whole: Frame
    part: Frame | None
    stacks: tuple[Stack, ...]
    base: float
    head: float
    differences: tuple[float, ...]  # in each pair, the smallest first
    replaces: tuple[Frame, ...] = ()

    @functools.cached_property
    def added(self) -> Estimate:
        """The seconds that it adds to a call, which are negative for a saving."""
        return _estimate(self.differences)

    @property
    def is_new(self) -> bool:
        """Whether base spends next to no time in it."""
        return self.base < _ABSENT_SHARE * self.head

    @property
    def is_gone(self) -> bool:
        """Whether head spends next to no time in it."""
        return self.head < _ABSENT_SHARE * self.base


def _estimate(differences: Sequence[float]) -> Estimate:
    """Estimate the mean difference, by the median if pairs are too few to trim an outlier.

    With four noisy pairs, the median is about a sixth closer to the true size than the mean.
    """
    found = estimate(differences)
    is_trimmed = found.freedom + 1 < len(differences)
    return found if is_trimmed else structs.replace(found, centre=statistics.median(differences))


class ProfileComparison:
    """Compares base's and head's profiles over several pairs, scaled to the timed seconds."""

    def __init__(
        self,
        pairs: Sequence[Profiles],
        own: Container[Frame],
        called_more: Container[Frame],
        slowdown: TimedSlowdown,
        distortion: float | None,
    ) -> None:
        """Tabulate the seconds of each stack by pair and side.

        `distortion` is the factor by which tracing slowed the calls, or None if they were sampled.
        Traced differences are scaled to the timed slowdown; sampled ones are only kept within it.
        """
        stacks = dict.fromkeys(s for pair in pairs for profile in pair for s in profile.seconds)
        self.attributions = {stack: attribute_stack(stack, own) for stack in stacks}
        self._rows = {stack: row for row, stack in enumerate(stacks)}
        self._seconds = np.zeros((len(stacks), len(pairs), 2))
        for number, pair in enumerate(pairs):
            for side, profile in enumerate(pair):
                rows = [self._rows[stack] for stack in profile.seconds]
                self._seconds[rows, number, side] = list(profile.seconds.values())
            self._seconds[:, number] *= slowdown.base / pair[0].total
        self._scale, self._slowdown, self._called_more = 1.0, slowdown, called_more
        means = self._seconds.mean(axis=1).tolist()
        self.means: dict[Stack, Sequence[float]] = dict(zip(stacks, means, strict=True))
        seen = _estimate(self._differences(list(stacks))).centre
        # The total includes every unchanged function's noise, so it may be below its causes' sum.
        seen = max(seen, sum(change.added.centre for change in self.significant_changes()))
        if slowdown.is_sure and seen > 0:
            scale = (slowdown.added if distortion else min(seen, slowdown.most)) / seen
            self._scale = min(_MOST_SCALE * (distortion or 1), max(_LEAST_SCALE, scale))
        self.added = seen * self._scale  # in all

    def _differences(self, stacks: Sequence[Stack]) -> tuple[float, ...]:
        """Return head's seconds less base's in these stacks, for each pair, in ascending order."""
        sums = self._seconds[[self._rows[stack] for stack in stacks]].sum(axis=0)
        return tuple(sorted((self._scale * (sums[:, 1] - sums[:, 0])).tolist()))

    def scaled_means(self) -> dict[Stack, Sequence[float]]:
        """Return each stack's mean seconds on both sides, scaled in the same way as causes."""
        return {
            stack: (base, head and max(0.0, base + self._scale * (head - base)))
            for stack, (base, head) in self.means.items()
        }

    def leading(
        self, change: TimeChange, by: Callable[[Attribution], Frame | None], share: float = 0.0
    ) -> Frame | None:
        """Return the frame that accounts for most of a change, if that is at least `share` of it.

        `by` picks the frame to group stacks by, such as their caller.
        """
        sign = 1 if change.added.centre > 0 else -1
        moved = sum_by_key(
            (by(self.attributions[stack]), sign * (self.means[stack][1] - self.means[stack][0]))
            for stack in change.stacks
        )
        best = max(moved, key=moved.__getitem__, default=None)
        return (
            best if best and moved[best] >= share * sum(max(0, n) for n in moved.values()) else None
        )

    def significant_changes(self) -> list[TimeChange]:
        """Return the significant changes, from the largest cause to the largest saving."""
        slowdown, wholes = self._slowdown, collections.defaultdict(list)
        for stack, attribution in self.attributions.items():
            wholes[attribution.whole].append(stack)
        least = _LEAST_SHARE * slowdown.added if slowdown.is_sure else slowdown.least
        large = [self._time_change(whole, None, stacks) for whole, stacks in wholes.items()]
        large = self._net_of_replaced(
            [change for change in large if abs(change.added.centre) >= least]
        )
        alpha = (_SURE_ALPHA if slowdown.is_sure else _UNSURE_ALPHA) / (len(large) or 1)

        def is_significant(change: TimeChange) -> bool:
            """Return whether a change is large enough to report, and unlikely to be noise."""
            differences, size = change.differences, change.added.centre
            low, high = change.added.interval(alpha)
            # Call counts are exact, so a function that is called more needs little further proof.
            # That finds nearly all the causes which the stricter chance of error would miss.
            is_called_more = (
                change.whole in self._called_more and differences[len(differences) // 8] > 0
            )
            return abs(size) >= least and (low > 0 or high < 0 or (is_called_more and size > 0))

        found = (each for change in large for each in self._split_off_part(change, is_significant))
        return sorted(found, key=lambda change: -change.added.centre)

    def _time_change(self, whole: Frame, part: Frame | None, stacks: Sequence[Stack]) -> TimeChange:
        """Total the base and head times of these stacks.

        They are those of the function or operator `whole`, or of one `part` of it.
        """
        base, head = (sum(self.means[stack][side] for stack in stacks) for side in (0, 1))
        return TimeChange(whole, part, tuple(stacks), base, head, self._differences(stacks))

    def _net_of_replaced(self, changes: list[TimeChange]) -> list[TimeChange]:
        """Offset each new function by those it replaces, as after a rename or an extraction."""
        callers = {
            change.whole: self.leading(change, lambda attribution: attribution.caller)
            for change in changes
        }
        left = {change.whole: change for change in changes}
        for new in sorted((m for m in changes if m.is_new), key=lambda m: -m.added.centre):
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

    def _split_off_part(
        self, change: TimeChange, is_significant: Callable[[TimeChange], bool]
    ) -> Iterator[TimeChange]:
        """Yield a change if it is significant, split by its largest part if that dominates."""
        part = self.leading(change, lambda attribution: attribution.part)
        inside = [stack for stack in change.stacks if self.attributions[stack].part == part]
        alone = self._time_change(change.whole, part, inside)
        rest = self._time_change(
            change.whole, None, [s for s in change.stacks if self.attributions[s].part != part]
        )
        size, total = abs(alone.added.centre), abs(change.added.centre)
        if part is None or size < _PART_SHARE * total or not is_significant(alone):
            yield from filter(is_significant, [change])
        elif change.replaces or (is_significant(rest) and size > total):  # it replaces another part
            gone = (
                self.leading(rest, lambda attribution: attribution.part) if size > total else None
            )
            taken = change.replaces or ((gone,) if gone else ())
            yield from filter(
                is_significant, [replace(alone, differences=change.differences, replaces=taken)]
            )
        else:
            yield from filter(is_significant, [alone, rest])
