"""Finds the runs at given commits, and fetches no others."""

import itertools
from collections.abc import Collection, Iterable, Iterator

from msgspec import Struct

from paceline.model.runs import Run
from paceline.store import files
from paceline.store.backend import Listing
from paceline.store.retractions import replaced, retracted
from paceline.store.rows import summary_of
from paceline.store.store import Store

_COMMITS_AT_ONCE = 25


class Stored(Struct, frozen=True):
    id: str
    run: Run
    withdrawn: bool = False  # retracted, or replaced by its original


class ByCommit:
    def __init__(self, log: Store, listing: Listing) -> None:
        self._log = log
        self.retracted = retracted(log.annotations(listing))
        self._names: dict[str | None, list[str]] = {}
        for name in sorted(filter(files.is_run, listing)):
            self._names.setdefault(files.commit_in(name), []).append(name)
        # Where a name does not give the commit, only the content can.
        self._unnamed: dict[str | None, list[tuple[str, Run]]] = {}
        self._ids = set(map(files.id_in, listing))
        self._learn(None)

    def commits(self) -> set[str]:
        return {commit for commit in (*self._names, *self._unnamed) if commit} - {"none"}

    def at(self, commits: Collection[str | None]) -> Iterator[Stored]:
        """Those that count, which are those that the index would show."""
        return (stored for stored in self.all_at(commits) if not stored.withdrawn)

    def all_at(self, commits: Collection[str | None]) -> Iterator[Stored]:
        summaries, doubtful = [], []
        for identity, run in self._read(commits):
            summaries.append(summary_of(identity, run))
            if run.original in self._ids:  # only these wait, since all the runs may not fit
                doubtful.append((identity, run))
            else:
                yield Stored(identity, run, identity in self.retracted)
        withdrawn = replaced(summaries) | self.retracted.keys()
        yield from (Stored(identity, run, identity in withdrawn) for identity, run in doubtful)

    def each_commit(
        self, commits: Iterable[str | None]
    ) -> Iterator[tuple[str | None, list[Stored]]]:
        """Withdrawn ones too. In batches: a request a commit is slow, and all may not fit."""
        remaining = iter(commits)
        while batch := list(itertools.islice(remaining, _COMMITS_AT_ONCE)):
            found: dict[str | None, list[Stored]] = {commit: [] for commit in batch}
            for stored in self.all_at(found):
                found[stored.run.commit_hash].append(stored)
            yield from found.items()

    def _read(self, commits: Collection[str | None]) -> Iterator[tuple[str, Run]]:
        """Once each, though one run may lie in the store under two names."""
        if any(files.commit_tag(commit) != commit for commit in commits):
            self._learn("none")
        names = [name for commit in commits if commit for name in self._names.get(commit, ())]
        unnamed = (record for commit in commits for record in self._unnamed.get(commit, ()))
        seen = set()
        for identity, run in itertools.chain(self._log.records(names, Run), unnamed):
            if identity not in seen and run.commit_hash in commits:
                seen.add(identity)
                yield identity, run

    def _learn(self, tag: str | None) -> None:
        for identity, run in self._log.records(self._names.pop(tag, ()), Run):
            self._unnamed.setdefault(run.commit_hash, []).append((identity, run))
            self._ids.add(identity)
