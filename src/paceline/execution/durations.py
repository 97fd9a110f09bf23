"""The recorded durations that balance shards.

The jobs of a matrix start at different times, while other jobs add to the store. They have HEAD in
common, so they go by what had been measured when HEAD was committed.
"""

from collections.abc import Callable, Iterable, Sequence
from datetime import datetime

from paceline.model.progress import Progress
from paceline.model.runs import Run
from paceline.sources.commits import describe_commit
from paceline.sources.projects import Project
from paceline.sources.revisions import Revisions
from paceline.store.backend import StoreError
from paceline.store.by_commit import ByCommit
from paceline.store.store import Store

_ANCESTORS = 1_000
_MEASURED_COMMITS = 25  # which usually reach back to a weekly run


def recorded_durations(project: Project, log: Store, progress: Progress) -> dict[str, float]:
    """Seconds, by case. They only balance, so a store that cannot be read stops nothing."""
    try:
        return _read(project, log, progress)
    except StoreError as error:
        progress.warn(f"all cases count as equally long, since {log.address} is unread: {error}")
        return {}


def _read(project: Project, log: Store, progress: Progress) -> dict[str, float]:
    git = project.git
    head = git and describe_commit(git, git.commit_of("HEAD"))
    if not (git and head and head.date):
        return {}
    listing, waiting = log.list(), log.waiting()  # which the other jobs cannot see
    stored = ByCommit(log, {name: each for name, each in listing.items() if name not in waiting})
    committed, measured = head.date, stored.commits()
    if not measured:
        return {}

    def is_earlier(run: Run) -> bool:
        return run.measured < committed and not (run.shard and run.commit_hash == head.hash)

    runs: list[Run] = []
    for ancestors in Revisions(git, progress).ancestries(head.hash, _ANCESTORS):
        found = stored.each_commit(commit for commit in ancestors if commit in measured)
        # Retracted runs too, or a retraction would change the division between two jobs.
        runs = _nearest(([each.run for each in at] for _, at in found), is_earlier)
        if any(map(is_earlier, runs)):
            break
    return durations_of(runs, is_earlier)


def _nearest(by_commit: Iterable[list[Run]], is_earlier: Callable[[Run], bool]) -> list[Run]:
    """Only earlier runs count towards the limit, or a new one would push an old one out."""
    runs, commits = [], 0
    for each in by_commit:
        timed = [run for run in each if any(point.duration for point in run.points)]
        runs += timed
        commits += any(map(is_earlier, timed))
        if commits == _MEASURED_COMMITS:
            break
    return runs


def durations_of(runs: Sequence[Run], is_earlier: Callable[[Run], bool]) -> dict[str, float]:
    """Each case's latest. A store with no earlier run gives its first, which stays its first."""

    def age(run: Run) -> tuple[datetime, str]:
        return run.measured, run.testbed

    whole = sorted((run for run in runs if not run.shard), key=age)
    return {
        point.case or point.name: point.duration
        for run in sorted(filter(is_earlier, runs), key=age) or whole[:1]
        for point in run.points
        if point.duration
    }
