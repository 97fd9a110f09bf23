"""Reads how long each case took in stored runs, in order to balance shards.

The jobs of a matrix start at different times, while other jobs add to the store. They must all
divide the cases alike, so they use only what had been measured when HEAD was committed.
"""

from collections.abc import Callable, Iterable, Sequence
from datetime import datetime

from paceline.model.progress import Progress
from paceline.model.runs import Run
from paceline.sources.commits import describe_commit
from paceline.sources.projects import Project
from paceline.sources.revisions import Revisions
from paceline.store.backend import StoreError
from paceline.store.by_commit import RunsByCommit
from paceline.store.store import Store

_MAX_ANCESTORS = 1_000
_MAX_MEASURED_COMMITS = 25  # these usually reach back to a weekly run


def recorded_durations(project: Project, store: Store, progress: Progress) -> dict[str, float]:
    """Return the seconds that each case took, by name. A store that cannot be read only warns."""
    try:
        return _read_durations(project, store, progress)
    except StoreError as error:
        progress.warn(f"cannot read {store.address}, so all cases count as equally long: {error}")
        return {}


def _read_durations(project: Project, store: Store, progress: Progress) -> dict[str, float]:
    """Find the timed runs of HEAD's nearest measured ancestors, and return their durations."""
    git = project.git
    head = git and describe_commit(git, git.commit_of("HEAD"))
    if not (git and head and head.date):
        return {}
    listing, waiting = store.list(), store.waiting()  # the other jobs cannot see waiting files
    stored = RunsByCommit(
        store, {name: each for name, each in listing.items() if name not in waiting}
    )
    committed, measured = head.date, stored.commits()
    if not measured:
        return {}

    def is_earlier(run: Run) -> bool:
        return run.measured < committed and not (run.shard and run.commit_hash == head.hash)

    runs: list[Run] = []
    for ancestors in Revisions(git, progress).ancestor_lists(head.hash, _MAX_ANCESTORS):
        found = stored.group_by_commit(commit for commit in ancestors if commit in measured)
        # Retracted runs count too, or two jobs on either side of a retraction would disagree.
        runs = _nearest_timed_runs(([each.run for each in at] for _, at in found), is_earlier)
        if any(map(is_earlier, runs)):
            break
    return _latest_durations(runs, is_earlier)


def _nearest_timed_runs(
    by_commit: Iterable[list[Run]], is_earlier: Callable[[Run], bool]
) -> list[Run]:
    """Return the runs that have durations, from the first `_MAX_MEASURED_COMMITS` commits with any.

    Only runs that pass `is_earlier` count towards that limit, or a new run would push an old one
    out.
    """
    runs, commits = [], 0
    for each in by_commit:
        timed = [run for run in each if any(point.duration for point in run.points)]
        runs += timed
        commits += any(map(is_earlier, timed))
        if commits == _MAX_MEASURED_COMMITS:
            break
    return runs


def _latest_durations(runs: Sequence[Run], is_earlier: Callable[[Run], bool]) -> dict[str, float]:
    """Return each case's latest duration among the runs that pass `is_earlier`.

    If none passes, use the oldest run that is not a shard, since later runs cannot change which
    that is.
    """

    def sort_key(run: Run) -> tuple[datetime, str]:
        return run.measured, run.testbed

    unsharded = sorted((run for run in runs if not run.shard), key=sort_key)
    return {
        point.case or point.name: point.duration
        for run in sorted(filter(is_earlier, runs), key=sort_key) or unsharded[:1]
        for point in run.points
        if point.duration
    }
