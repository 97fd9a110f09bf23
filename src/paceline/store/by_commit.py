"""Reads the runs at given commits, without fetching the rest of the store."""

import itertools
from collections.abc import Collection, Iterable, Iterator

from msgspec import Struct

from paceline.model.runs import Run
from paceline.store import files
from paceline.store.backend import Listing
from paceline.store.rows import summarise_run
from paceline.store.store import Store
from paceline.store.withdrawn_runs import imported_copies, retraction_reasons

_COMMITS_AT_ONCE = 25


class StoredRun(Struct, frozen=True):
    """A run as read from the store, with its id."""

    id: str
    run: Run
    withdrawn: bool = False  # it was retracted, or is a copy of another run in the store


class RunsByCommit:
    """Looks up a store's runs by commit, using the commits in their file names."""

    def __init__(self, store: Store, listing: Listing) -> None:
        self._store = store
        self.retracted = retraction_reasons(store.annotations(listing))
        self._names_by_commit: dict[str | None, list[str]] = {}
        for name in sorted(filter(files.is_run, listing)):
            self._names_by_commit.setdefault(files.commit_from_name(name), []).append(name)
        # The runs whose file names give no commit, which had to be read to learn it.
        self._loaded: dict[str | None, list[tuple[str, Run]]] = {}
        self._ids = set(map(files.id_from_name, listing))
        self._load_runs_tagged(None)

    def commits(self) -> set[str]:
        """Return the commits that have runs."""
        return {commit for commit in (*self._names_by_commit, *self._loaded) if commit} - {"none"}

    def at(self, commits: Collection[str | None]) -> Iterator[StoredRun]:
        """Yield the runs at these commits, without withdrawn ones, as the index would show them."""
        return (stored for stored in self.all_at(commits) if not stored.withdrawn)

    def all_at(self, commits: Collection[str | None]) -> Iterator[StoredRun]:
        """Yield the runs at these commits, including withdrawn ones."""
        summaries, possible_copies = [], []
        for run_id, run in self._read_runs(commits):
            summaries.append(summarise_run(run_id, run))
            if run.original in self._ids:  # only these are held back, to save memory
                possible_copies.append((run_id, run))
            else:
                yield StoredRun(run_id, run, run_id in self.retracted)
        withdrawn = imported_copies(summaries) | self.retracted.keys()
        yield from (StoredRun(run_id, run, run_id in withdrawn) for run_id, run in possible_copies)

    def group_by_commit(
        self, commits: Iterable[str | None]
    ) -> Iterator[tuple[str | None, list[StoredRun]]]:
        """Yield each commit with all its runs, including withdrawn ones.

        They are read in batches: a request for each commit is slow, and all may not fit in memory.
        """
        remaining = iter(commits)
        while batch := list(itertools.islice(remaining, _COMMITS_AT_ONCE)):
            found: dict[str | None, list[StoredRun]] = {commit: [] for commit in batch}
            for stored in self.all_at(found):
                found[stored.run.commit_hash].append(stored)
            yield from found.items()

    def _read_runs(self, commits: Collection[str | None]) -> Iterator[tuple[str, Run]]:
        """Yield the id and content of each run at these commits, once even if it has two files."""
        if any(files.commit_tag(commit) != commit for commit in commits):
            self._load_runs_tagged("none")
        names = [
            name for commit in commits if commit for name in self._names_by_commit.get(commit, ())
        ]
        loaded = (record for commit in commits for record in self._loaded.get(commit, ()))
        seen = set()
        for run_id, run in itertools.chain(self._store.records(names, Run), loaded):
            if run_id not in seen and run.commit_hash in commits:
                seen.add(run_id)
                yield run_id, run

    def _load_runs_tagged(self, tag: str | None) -> None:
        """Read the runs whose file names have `tag` in place of a hash, to learn their commits."""
        for run_id, run in self._store.records(self._names_by_commit.pop(tag, ()), Run):
            self._loaded.setdefault(run.commit_hash, []).append((run_id, run))
            self._ids.add(run_id)
