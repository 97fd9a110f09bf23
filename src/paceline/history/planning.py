"""Chooses what `run` and a nightly job still have to measure, from what the store already has."""

import heapq
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from paceline.model.cases import Selection
from paceline.model.metrics import TIME
from paceline.model.naming import TIERS
from paceline.model.runs import Annotation, Miss, Point, Run
from paceline.model.stored import RunSummary
from paceline.model.suites import SuiteRequest

PINNED = "pinned"  # a kind of annotation; its target is a testbed's new reference commit


def selection_name(selection: Selection, request: SuiteRequest) -> str:
    """Return a text that identifies which cases a job measures, to store with its runs."""
    by_name = sorted(selection.asking_flags() + selection.excluding_flags())
    words = [selection.tier, *map(" ".join, by_name)]
    words += [f"--level {selection.level}"] * bool(selection.level)
    words += [f"--suite {name}" for name in sorted(request.suites)]
    words += [f"--{key} {value}" for key, value in sorted(request.settings.items())]
    words += request.model_flags()
    return " ".join(words)


def covers_selection(done: str, wanted: str) -> bool:
    """Return whether a job with the selection name `done` measured all that `wanted` asks for.

    A weekly job has also done the nightly one's work.
    """
    (done_tier, _, done_rest), (tier, _, rest) = done.partition(" "), wanted.partition(" ")
    return done_rest == rest and done_tier in TIERS[TIERS.index(tier) :]


def pinned_reference(annotations: Mapping[str, Annotation], testbed: str) -> str | None:
    """Return the commit that was last pinned as a testbed's reference, if any was."""
    pins = [each for each in annotations.values() if (each.kind, each.testbed) == (PINNED, testbed)]
    return max(pins, key=lambda each: (each.date, each.target)).target if pins else None


def measured_commits(runs: Iterable[RunSummary], selection: str = "") -> set[str]:
    """Return the commits that have points: from any run, or from a job that covers `selection`."""
    return {
        run.commit
        for run in runs
        if run.commit
        and run.points
        and (not selection or covers_selection(run.selection, selection))
    }


def new_commits(line: Sequence[str], starts: Sequence[Collection[str]], most: int) -> list[str]:
    """Choose up to `most` commits of `line` that come after the last measured one.

    The newest is first, and each further one halves the widest gap. The last measured commit is
    taken from the first collection in `starts` that has any on the line.
    """
    for commits in starts:
        for start in reversed(range(len(line))):
            if line[start] in commits:
                spread = _bisecting_order(start, len(line) - 1)
                return [line[place] for place, _ in zip(spread, range(most), strict=False)]
    return [line[-1]]


def _bisecting_order(start: int, end: int) -> Iterator[int]:
    """Yield the places after `start` up to `end`: the end, then always the widest gap's middle."""
    yield from [end] * (end > start)
    gaps = [(start - end, start, end)]
    while gaps[0][0] < -1:
        _, low, high = heapq.heappop(gaps)
        yield (middle := (low + high) // 2)
        heapq.heappush(gaps, (low - middle, low, middle))
        heapq.heappush(gaps, (middle - high, middle, high))


def every_nth(commits: Sequence[str], step: int) -> list[str]:
    """Return every `step`-th commit, and the newest.

    They are counted from the oldest, so that the choice stays the same as a branch grows.
    """
    return list(dict.fromkeys([*commits[step - 1 :: step], *commits[-1:]]))


def measured_cases(run: Run) -> set[tuple[str, str]]:
    """Return the name and version of each case that a run has a value, a failure or a skip for."""
    misses = [each for each in (*run.failures, *run.skipped) if each.metric == TIME.name]
    # Not every case is timed, but a logged metric is no case's own.
    results: list[Point | Miss] = [*misses, *(point for point in run.points if not point.case)]
    return {(each.name, each.version) for each in results}
