"""Finds the functions and operators whose time differs between the sides by more than chance.

As in timing, each pair of processes is one observation.
"""

import collections
import functools
import statistics
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from msgspec import structs

from paceline.profiling.attribution import Attribution, attribute_stacks
from paceline.profiling.profiles import Frame, Profiles, Stack, sum_by_key
from paceline.stats.estimate import Estimate, estimate

FEWEST_PAIRS = 3
# Of the slowdown. Smaller changes are not tested, so they do not use up the chance of error.
_LEAST_SHARE = 0.05
_STEADY_SHARE = 0.15  # of the slowdown; what adds this in every pair is named if nothing else is
_PART_SHARE = 0.7  # of a function's added time, for one callee or shape to be named
_ABSENT_SHARE = 0.02  # with less of the other side's time, a function is new or gone
# The chance of naming a wrong cause, divided among the candidates. It is far lower where the timing
# is unsure of the slowdown, since a harmless change should be given no cause at all.
_SURE_ALPHA, _UNSURE_ALPHA = 0.05, 0.002
# The limit on scaling up to the timed slowdown, so that profiles which miss it magnify no noise.
_MOST_SCALE = 1.5
UNSEEN: Stack = (Frame("waiting", "not seen in the profiles"),)

Times = dict[Stack, tuple[float, float]]  # each stack's seconds on base and on head


@dataclass(frozen=True)
class TimedSlowdown:
    """The slowdown as it was timed without a profiler, in seconds per call."""

    base: float  # seconds a call
    added: float
    is_sure: bool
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
    covered: tuple[Stack, ...]  # those of `differences`: its own, and any that it replaces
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
        called_more: Iterable[Frame],
        slowdown: TimedSlowdown,
        distortion: float,
        changed: Mapping[Frame, Frame],
    ) -> None:
        """Tabulate the seconds of each stack by pair and side.

        `distortion` is the factor by which the profiler slowed the calls. `changed` is as in
        `attribute_stacks`.
        """
        stacks = dict.fromkeys(s for pair in pairs for profile in pair for s in profile.seconds)
        self._rows = {stack: row for row, stack in enumerate(stacks)}
        self._seconds = np.zeros((len(stacks), len(pairs), 2))
        for number, pair in enumerate(pairs):
            for side, profile in enumerate(pair):
                rows = [self._rows[stack] for stack in profile.seconds]
                self._seconds[rows, number, side] = list(profile.seconds.values())
            self._seconds[:, number] *= slowdown.base / pair[0].total
        self._scale, self._slowdown, self._called_more = 1.0, slowdown, set(called_more)
        means = self._seconds.mean(axis=1).tolist()
        self._means: dict[Stack, Sequence[float]] = dict(zip(stacks, means, strict=True))
        self._gains = {stack: head - base for stack, (base, head) in self._means.items()}
        self.attributions = attribute_stacks(self._gains, own, changed)
        self.changed = set(changed.values())
        found = self._significant_changes()
        seen = sum(change.added.centre for change in found)
        seen += self._rest(found, seen)
        if slowdown.is_sure and seen > 0:
            self._scale = min(_MOST_SCALE * distortion, slowdown.added / seen)
        self.added = seen * self._scale  # in all
        # From the largest cause to the largest saving.
        self.changes = [
            replace(each, differences=tuple(self._scale * n for n in each.differences))
            for each in found
        ]

    def _rest(self, found: Sequence[TimeChange], named: float) -> float:
        """Return what the profiles add beyond the changes `found`, which add `named` seconds.

        That is mostly noise. It must not give the causes more than the whole slowdown, and where
        a changed function explains most, the unchanged ones count only if they are surely slower.
        """
        covered = {stack for change in found for stack in change.covered}
        rest = _estimate(self._differences([stack for stack in self._rows if stack not in covered]))
        is_explained = bool(found) and found[0].whole in self.changed and named > rest.centre
        return 0.0 if is_explained and rest.interval(_SURE_ALPHA)[0] <= 0 else max(0.0, rest.centre)

    def _differences(self, stacks: Sequence[Stack]) -> tuple[float, ...]:
        """Return head's seconds less base's in these stacks, for each pair, in ascending order."""
        sums = self._seconds[[self._rows[stack] for stack in stacks]].sum(axis=0)
        return tuple(sorted((sums[:, 1] - sums[:, 0]).tolist()))

    def reconcile(self, changes: Sequence[TimeChange]) -> Times:
        """Return each stack's seconds, such that every sum agrees with what is reported.

        The sides add up to their timed seconds, and the stacks of each of `changes` to its size.
        What the profiles do not show of the slowdown is given to the stack `UNSEEN`.
        """
        slowdown, times = self._slowdown, Times()
        for change in changes:
            times |= self._times_adding(change.covered, change.added.centre)
        named = sum(head - base for base, head in times.values())
        seen = self.added if slowdown.is_sure else slowdown.added
        rest = [stack for stack in self._means if stack not in times]
        times |= self._times_adding(rest, max(0.0, seen - named))
        gained = sum(head - base for base, head in times.values())
        if slowdown.added - gained > 1e-9 * slowdown.base:
            times[UNSEEN] = 0.0, slowdown.added - gained
        elif slowdown.is_sure:  # a saving may have been cut off at its function's whole time
            factor = (slowdown.base + slowdown.added) / (slowdown.base + gained)
            times = {stack: (base, factor * head) for stack, (base, head) in times.items()}
        return times

    def _times_adding(self, stacks: Sequence[Stack], added: float) -> Times:
        """Return the seconds of these stacks, with head's adjusted to be `added` more in all."""
        bases = [self._means[stack][0] for stack in stacks]
        heads = [
            self._means[stack][1] and max(0.0, base + self._scale * self._gains[stack])
            for stack, base in zip(stacks, bases, strict=True)
        ]
        heads = heads if any(heads) else bases
        factor = max(0.0, sum(bases) + added) / (sum(heads) or 1.0)
        return {s: (b, factor * h) for s, b, h in zip(stacks, bases, heads, strict=True)}

    def leading(
        self, change: TimeChange, by: Callable[[Attribution], Frame | None], share: float = 0.0
    ) -> Frame | None:
        """Return the frame that accounts for most of a change, if that is at least `share` of it.

        `by` picks the frame to group stacks by, such as their caller.
        """
        best, portion = next(iter(self.shares(change, by).items()), (None, 0.0))
        return best if portion >= share else None

    def shares(
        self, change: TimeChange, by: Callable[[Attribution], Frame | None]
    ) -> dict[Frame | None, float]:
        """Group a change's stacks as `leading` does, and return the shares, the largest first."""
        sign = 1 if change.added.centre > 0 else -1
        moved = sum_by_key(
            (by(self.attributions[stack]), sign * self._gains[stack])
            for stack in change.stacks
            if self.attributions[stack].depth
        )
        total = sum(max(0, each) for each in moved.values()) or 1.0
        return {frame: moved[frame] / total for frame in sorted(moved, key=lambda f: -moved[f])}

    def _significant_changes(self) -> list[TimeChange]:
        """Return the significant changes as they were profiled, the largest cause first."""
        slowdown, wholes = self._slowdown, collections.defaultdict(list)
        for stack, attribution in self.attributions.items():
            wholes[attribution.whole].append(stack)
        every = [self._time_change(whole, None, stacks) for whole, stacks in wholes.items()]
        # Tracing slows base too, so a difference may be smaller here than it was when timed.
        seen = _estimate(self._differences(list(self._rows))).centre
        added = min(slowdown.added, max(seen, slowdown.added / 2))
        least = _LEAST_SHARE * added if slowdown.is_sure else slowdown.least
        large = [change for change in every if abs(change.added.centre) >= least]
        large = self._net_of_replaced([each for each in large if each.whole not in self.changed])
        changed = [each for each in every if each.whole in self.changed]
        candidates = len(large) + sum(abs(each.added.centre) >= least for each in changed)
        alpha = (_SURE_ALPHA if slowdown.is_sure else _UNSURE_ALPHA) / (candidates or 1)

        def is_significant(change: TimeChange) -> bool:
            """Return whether a change is large enough to report, and unlikely to be noise."""
            differences, size = change.differences, change.added.centre
            # Call counts and edits are exact, so a function that has them needs little more proof.
            # That finds nearly all the causes which the stricter chance of error would miss.
            is_suspect = not {change.whole, change.part}.isdisjoint(self._called_more)
            is_suspect |= slowdown.is_sure and change.whole in self.changed
            low, high = change.added.interval(alpha)
            if is_suspect and size > 0:
                low = max(low, differences[len(differences) // 8])
            return abs(size) >= least and (low > 0 or high < 0)

        found: list[TimeChange] = []
        for change in changed:  # the noise of all that it calls may hide what it adds in one place
            found += [*filter(is_significant, [change, self._largest_part(change)])][:1]
        if any(change.added.centre > 0 for change in found):  # unchanged code needs more proof now
            alpha = min(alpha, _UNSURE_ALPHA)
        found += (each for change in large for each in self._split_off_part(change, is_significant))
        if slowdown.is_sure and not found:  # a large model allows too few pairs for the test above
            found = [each for each in large if each.differences[0] >= _STEADY_SHARE * added]
        return sorted(found, key=lambda change: -change.added.centre)

    def _largest_part(self, change: TimeChange) -> TimeChange:
        """Return the part of a change that adds most: in the function itself, or in one below."""
        part = self.leading(change, lambda attribution: attribution.part)
        inside = [stack for stack in change.stacks if self.attributions[stack].part == part]
        return self._time_change(change.whole, part, inside)

    def _time_change(self, whole: Frame, part: Frame | None, stacks: Sequence[Stack]) -> TimeChange:
        """Total the base and head times of these stacks.

        They are those of the function or operator `whole`, or of one `part` of it.
        """
        base, head = (sum(self._means[stack][side] for stack in stacks) for side in (0, 1))
        own = tuple(stacks)
        return TimeChange(whole, part, own, base, head, self._differences(own), own)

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
                stacks = (*new.stacks, *(s for old in olds for s in left.pop(old.whole).stacks))
                names = tuple(old.whole for old in olds)
                left[new.whole] = replace(
                    new, differences=self._differences(stacks), covered=stacks, replaces=names
                )
        return list(left.values())

    def _split_off_part(
        self, change: TimeChange, is_significant: Callable[[TimeChange], bool]
    ) -> Iterator[TimeChange]:
        """Yield a change if it is significant, split by its largest part if that dominates."""
        alone = self._largest_part(change)
        part = alone.part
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
            net = replace(change, part=part, stacks=alone.stacks, base=alone.base, head=alone.head)
            yield from filter(is_significant, [replace(net, replaces=taken)])
        else:
            yield from filter(is_significant, [alone, rest])
