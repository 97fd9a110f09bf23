"""Puts runs in order: along the first-parent line where the repository has it, or else by date."""

import bisect
import itertools
from collections.abc import Mapping, Sequence
from datetime import datetime

from paceline.model.stored import RunSummary


def order_runs(runs: Mapping[int, RunSummary], line: Sequence[str]) -> list[int]:
    """Return the numbers of the runs, oldest first, with those of one commit together.

    `line` is the first-parent line, oldest first. A commit that is not on it is placed by its date.
    """
    parents = {run.commit: run.parent for run in runs.values() if run.commit and run.parent}
    times: dict[str, tuple[datetime, datetime]] = {}
    for run in runs.values():
        key, own = run.commit or run.id, (run.date, run.measured)
        times[key] = min(times.get(key, own), own)
    on_line = [commit for commit in _extend_line(line, parents) if commit in times]
    places = {commit: place for place, commit in enumerate(on_line)}
    latest = list(itertools.accumulate((times[commit][0] for commit in on_line), max))
    depths = _ancestor_counts(parents)

    def rank(number: int) -> tuple[object, ...]:
        """Return a run's sort key. A run off the line goes before the first later commit on it."""
        run = runs[number]
        key = run.commit or run.id
        if key in places:
            return places[key], 1, run.measured, run.id
        date, measured = times[key]
        slot = bisect.bisect_right(latest, date)
        return slot, 0, date, depths.get(key, 0), measured, key, run.measured, run.id

    return sorted(runs, key=rank)


def _extend_line(line: Sequence[str], parents: Mapping[str, str]) -> list[str]:
    """Extend a shallow clone's line backwards, with the parents that stored runs record."""
    newest_first, seen = list(reversed(line)), set(line)
    while newest_first and (parent := parents.get(newest_first[-1])) and parent not in seen:
        newest_first.append(parent)
        seen.add(parent)
    return newest_first[::-1]


def _ancestor_counts(parents: Mapping[str, str]) -> dict[str, int]:
    """Return how many measured commits lie directly behind each commit.

    That orders commits that were made in the same second.
    """
    depths: dict[str, int] = {}
    for commit in sorted(parents):
        trail: dict[str, None] = {}
        while commit in parents and commit not in depths and commit not in trail:
            trail[commit] = None
            commit = parents[commit]
        depths.update(zip(reversed(trail), itertools.count(depths.get(commit, 0) + 1)))
    return depths
