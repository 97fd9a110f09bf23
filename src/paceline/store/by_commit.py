"""Finds the runs at given commits, and fetches no others."""

import itertools
from collections.abc import Collection, Iterable, Iterator

from msgspec import Struct

from paceline.model.runs import Run
from paceline.store import files
from paceline.store.backend import Listing
from paceline.store.log import Log
from paceline.store.retractions import retracted

_COMMITS_AT_ONCE = 25


class Stored(Struct, frozen=True):
    id: str
    run: Run


class ByCommit:
    def __init__(self, log: Log, listing: Listing) -> None:
        self._log = log
        self.retracted = retracted(log.annotations(listing))
        self._names: dict[str | None, list[str]] = {}
        for name in sorted(filter(files.is_run, listing)):
            self._names.setdefault(files.commit_in(name), []).append(name)
        # Where a name does not give the commit, only the content can.
        self._unnamed: dict[str | None, list[Stored]] = {}
        self._learn(None)

    def commits(self) -> set[str]:
        return {commit for commit in (*self._names, *self._unnamed) if commit} - {"none"}

    def at(self, commits: Collection[str | None]) -> Iterator[Stored]:
        """Those that are not retracted."""
        if any(files.commit_tag(commit) != commit for commit in commits):
            self._learn("none")
        names = [name for commit in commits if commit for name in self._names.get(commit, ())]
        seen = set(self.retracted)
        read = (Stored(*record) for record in self._log.records(names, Run))
        for source in (read, (each for c in commits for each in self._unnamed.get(c, ()))):
            for stored in source:
                if stored.id not in seen and stored.run.commit_hash in commits:
                    seen.add(stored.id)
                    yield stored

    def each_commit(self, commits: Iterable[str | None]) -> Iterator[tuple[str | None, list[Run]]]:
        """Fetched in batches, since one request a commit is slow, and all at once may not fit."""
        remaining = iter(commits)
        while batch := list(itertools.islice(remaining, _COMMITS_AT_ONCE)):
            runs: dict[str | None, list[Run]] = {commit: [] for commit in batch}
            found = list(self.at(runs))
            originals = {
                (e.id, e.run.commit_hash, e.run.testbed) for e in found if e.run.source != "import"
            }
            for run in (stored.run for stored in found):
                if (run.original, run.commit_hash, run.testbed) not in originals:
                    runs[run.commit_hash].append(run)
            yield from runs.items()

    def _learn(self, tag: str | None) -> None:
        for identity, run in self._log.records(self._names.pop(tag, ()), Run):
            self._unnamed.setdefault(run.commit_hash, []).append(Stored(identity, run))
