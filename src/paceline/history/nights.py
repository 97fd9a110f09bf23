"""What a nightly job measures: which commits, and against which reference."""

import heapq
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from paceline.model.cases import Selection
from paceline.model.naming import TIERS
from paceline.model.runs import Annotation
from paceline.model.stored import RunSummary
from paceline.model.suites import SuiteRequest

PINNED = "pinned"  # a kind of annotation; its target is a testbed's new reference commit


def selection_name(selection: Selection, request: SuiteRequest) -> str:
    words = [selection.tier, *(f"-k {word}" for word in sorted(selection.keywords))]
    words += [f"--level {selection.level}"] * bool(selection.level)
    words += [f"--suite {name}" for name in sorted(request.suites)]
    words += [f"--{key} {value}" for key, value in sorted(request.settings.items())]
    return " ".join(words)


def covers(done: str, wanted: str) -> bool:
    """A weekly job has also done the nightly one's work."""
    (done_tier, _, done_rest), (tier, _, rest) = done.partition(" "), wanted.partition(" ")
    return done_rest == rest and done_tier in TIERS[TIERS.index(tier) :]


def pinned(annotations: Mapping[str, Annotation], testbed: str) -> str | None:
    pins = [each for each in annotations.values() if (each.kind, each.testbed) == (PINNED, testbed)]
    return max(pins, key=lambda each: (each.date, each.target)).target if pins else None


def measured_commits(runs: Iterable[RunSummary], selection: str = "") -> set[str]:
    """Those with points, from any run, or from a nightly job that did what `selection` asks."""
    return {
        run.commit
        for run in runs
        if run.commit and run.points and (not selection or covers(run.selection, selection))
    }


def new_commits(line: Sequence[str], starts: Sequence[Collection[str]], most: int) -> list[str]:
    """The newest of `line`, then others, ever closer together, back to the last one measured.

    That is the latest on the line from the first of `starts` that has any.
    """
    for commits in starts:
        for start in reversed(range(len(line))):
            if line[start] in commits:
                spread = _halving(start, len(line) - 1)
                return [line[place] for place, _ in zip(spread, range(most), strict=False)]
    return [line[-1]]


def _halving(start: int, end: int) -> Iterator[int]:
    yield from [end] * (end > start)
    gaps = [(start - end, start, end)]
    while gaps[0][0] < -1:
        _, low, high = heapq.heappop(gaps)
        yield (middle := (low + high) // 2)
        heapq.heappush(gaps, (low - middle, low, middle))
        heapq.heappush(gaps, (middle - high, middle, high))
