"""Searches a range of commits for those that caused a slowdown, without knowing git or workers.

Cheap probes halve the range. They can take a wrong turn, so a commit is only named once the gate's
full experiment confirms it. Where that disagrees, or leaves part of the slowdown unexplained, the
search goes on in the commits before and after.
"""

import itertools
import math
from collections.abc import Sequence
from typing import Protocol

from msgspec import Struct, structs

from paceline.model.alerts import Outcome, Probe, Slowdown, size_of
from paceline.model.units import plural

_MOST_SEARCHES = 6  # in one range; each explains all the cases that its commit slowed
_SPREAD_OUT = "it adds up over several"
_NOISY = "the noise left it undecided; try a quieter machine"


class OutOfTime(Exception):
    """Raised by a prober when the budget has run out."""


class Prober(Protocol):
    """Measures commits for the search. They are numbered along first parents, the good one 0."""

    threshold: float

    def confirm(self, good: int, bad: int, among: Sequence[Slowdown], threshold: float) -> Probe:
        """Run the gate's experiment on the metrics `among`, with no threshold above `threshold`."""

    def place(self, good: int, middle: int, step: Slowdown, whole: float) -> Probe:
        """Measure cheaply what share of `step` lies between `good` and `middle`.

        `whole` is the share of it that the range being searched still holds.
        """


class FoundRange(Struct, frozen=True):
    """A commit, or a range of commits, and the slowdowns that it caused."""

    good: int
    bad: int
    slowdowns: tuple[Slowdown, ...]
    reason: str = ""  # why it is a range, and not one commit


class SearchResult(Struct, frozen=True):
    """The result of a bisection."""

    outcome: Outcome
    found: tuple[FoundRange, ...] = ()  # the worst first
    reason: str = ""
    finished: bool = True
    good_fails: bool = False


def _uncertainty(slowdown: Slowdown) -> float:
    """Return half the width of a slowdown's interval, as a logarithm."""
    low, high = slowdown.interval or (1.0, 1.0)
    return math.log(high / low) / 2 if low > 0 else 0.0


def _metric_key(slowdown: Slowdown) -> tuple[str, str, str]:
    return slowdown.case, slowdown.metric, slowdown.logged_as


def search_commits(commits: int, first: Probe, prober: Prober) -> SearchResult:
    """Find the commits behind the slowdowns that `first` shows.

    `first` is the gate's experiment on the two ends of the range, which are `commits` apart.
    """
    if first.verdict != "worse":
        outcomes = {"same": Outcome.NOT_REPRODUCED, "skipped": Outcome.UNMEASURABLE}
        outcome = outcomes.get(first.verdict, Outcome.UNDECIDED)
        return SearchResult(outcome, reason=first.reason, good_fails=first.good_fails)
    searcher = _Searcher(commits, first.slowdowns, prober)
    try:
        searcher.run()
    except OutOfTime:
        return SearchResult(
            Outcome.CONFIRMED, searcher.result("the budget ended first"), finished=False
        )
    return SearchResult(Outcome.CONFIRMED, searcher.result("too many separate steps to follow up"))


class _Searcher:
    """The state of one bisection: what it has found, and which slowdowns are unexplained."""

    def __init__(self, commits: int, slowdowns: Sequence[Slowdown], prober: Prober) -> None:
        self._last, self._prober = commits, prober
        # The clearest slowdown is searched first, since it takes the fewest pairs to see.
        self._unexplained = sorted(slowdowns, key=lambda each: _uncertainty(each) - size_of(each))
        self._found: list[FoundRange] = []
        self._broken: dict[int, str] = {}
        self._undecided = False

    def run(self) -> None:
        """Locate one slowdown after another, until all are explained or too many were tried."""
        if self._last == 1:
            self._found, self._unexplained = [FoundRange(0, 1, tuple(self._unexplained))], []
        for _ in range(_MOST_SEARCHES):
            if not self._unexplained:
                break
            before, self._undecided = len(self._found), False
            if not self._locate(0, self._last, self._unexplained[0]):
                reason = _NOISY if self._undecided else _SPREAD_OUT
                self._found.append(FoundRange(0, self._last, (self._unexplained[0],), reason))
            del self._unexplained[0]
            for found in self._found[before:]:
                self._check_other_slowdowns(found)

    def result(self, why_unexplained: str) -> tuple[FoundRange, ...]:
        """Return what was found, one entry for each range, the worst first.

        The slowdowns that were not located are put down to the whole range, with `why_unexplained`.
        """
        placed = {_metric_key(each) for found in self._found for each in found.slowdowns}
        rest = tuple(each for each in self._unexplained if _metric_key(each) not in placed)
        merged: dict[tuple[int, int], FoundRange] = {}
        for found in [
            *self._found,
            *[FoundRange(0, self._last, rest, why_unexplained)] * bool(rest),
        ]:
            known = merged.get((found.good, found.bad), found)
            distinct = {_metric_key(each): each for each in (*found.slowdowns, *known.slowdowns)}
            ordered = tuple(sorted(distinct.values(), key=size_of, reverse=True))
            merged[found.good, found.bad] = structs.replace(known, slowdowns=ordered)
        return tuple(sorted(merged.values(), key=lambda each: -size_of(each.slowdowns[0])))

    def _locate(self, good: int, bad: int, step: Slowdown) -> bool:
        """Search a range in which `step` is confirmed, and return whether any commit was found."""
        before, after = self._narrow(good, bad, step)
        own: Slowdown | None = step
        if (before, after) != (good, bad):
            own = self._confirm(before, after, step, size_of(step) / 2)
        if own:
            self._found.append(
                FoundRange(before, after, (own,), self._why_not_one_commit(before, after))
            )
            if self._explains(own, step, margin=0.5):
                return True
        found = bool(own)
        for ends in ((good, before), (after, bad)):
            if ends[0] < ends[1] and (part := self._confirm(*ends, step)):
                found |= self._locate(*ends, part)
        return found

    def _narrow(self, good: int, bad: int, step: Slowdown) -> tuple[int, int]:
        """Halve a range with cheap probes, always keeping the part that has more of `step`."""
        whole = 1.0
        while (middle := self._next_to_try(good, bad)) is not None:
            probe = self._prober.place(good, middle, step, whole)
            if probe.verdict == "skipped":
                self._broken[middle] = probe.reason
            elif probe.share > whole / 2:
                bad, whole = middle, probe.share
            else:
                good, whole = middle, whole - probe.share
        return good, bad

    def _next_to_try(self, good: int, bad: int) -> int | None:
        """Return the middle of the longest untried stretch of a range, or None if none is left.

        That keeps away from broken commits, whose neighbours are often broken too.
        """
        tried = [good, *sorted(n for n in self._broken if good < n < bad), bad]
        start, end = max(itertools.pairwise(tried), key=lambda ends: ends[1] - ends[0])
        return (start + end) // 2 if end - start > 1 else None

    def _confirm(
        self, good: int, bad: int, step: Slowdown, threshold: float = math.inf
    ) -> Slowdown | None:
        """Run the gate's experiment for one slowdown, and return it as measured if confirmed."""
        probe = self._prober.confirm(good, bad, [step], threshold)
        self._undecided |= probe.verdict == "undecided"
        return next(
            (each for each in probe.slowdowns if _metric_key(each) == _metric_key(step)), None
        )

    def _explains(self, part: Slowdown, whole: Slowdown, margin: float) -> bool:
        """Return whether `part` leaves too little of the slowdown `whole` to be another step.

        `margin` times their uncertainty is added to what is left, so a negative one says yes
        sooner.
        """
        if part is whole or whole.base is None:
            return True
        if math.inf in (size_of(part), size_of(whole)):
            moved = [abs((each.head or 0) - (each.base or 0)) for each in (part, whole)]
            return moved[0] >= (1 - self._prober.threshold) * moved[1]
        left = (
            size_of(whole)
            - size_of(part)
            + margin * math.hypot(_uncertainty(part), _uncertainty(whole))
        )
        return left < self._prober.threshold

    def _check_other_slowdowns(self, found: FoundRange) -> None:
        """Measure the unexplained slowdowns at a commit just found; drop those that it explains."""
        if not self._unexplained or found.reason in (_SPREAD_OUT, _NOISY):
            return
        probe = self._prober.confirm(found.good, found.bad, self._unexplained, math.inf)
        parts = {_metric_key(each): each for each in probe.slowdowns}
        if parts:
            self._found.append(structs.replace(found, slowdowns=probe.slowdowns))
        self._unexplained = [
            each
            for each in self._unexplained
            if _metric_key(each) not in parts
            or not self._explains(parts[_metric_key(each)], each, margin=-1.5)
        ]

    def _why_not_one_commit(self, good: int, bad: int) -> str:
        """Say why a range could not be narrowed further, or return "" if it is a single commit."""
        if bad - good == 1:
            return ""
        count = plural(bad - good - 1, "commit")
        return f"{count} in between could not be measured: {self._broken[bad - 1]}"
