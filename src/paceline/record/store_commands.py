"""The `store` commands: `list`, `sync`, `copy`, `verify` and `retract`."""

import collections
from collections.abc import Collection, Iterator
from datetime import UTC, datetime
from pathlib import Path

from paceline.model.errors import UsageError, only_match
from paceline.model.progress import STEADY, Progress
from paceline.model.runs import Annotation, Run
from paceline.model.stored import Delivery, Inventory, RunSummary, UnreadableFile
from paceline.model.texts import escape_surrogates
from paceline.record.stores import Location, open_store
from paceline.store import files, withdrawn_runs
from paceline.store.address import parse_address
from paceline.store.files import BadFileError
from paceline.store.outbox import waiting_addresses
from paceline.store.rows import summarise_run
from paceline.store.store import Store, in_batches

_MIN_ID_LENGTH = 4


def list_runs(
    *, path: Location = ".", store: Location | None = None, progress: Progress | None = None
) -> list[RunSummary]:
    """Return summaries of the store's runs, in the order that they were measured."""
    from paceline.store.index import open_index  # NumPy is slow to import, and only this needs it

    runs = open_index(open_store(path, store, progress).store).runs.values()
    return sorted(runs, key=lambda run: (run.measured, run.id))


def sync(
    *,
    path: Location = ".",
    store: Location | None = None,
    others: bool = True,
    progress: Progress | None = None,
) -> list[Delivery]:
    """Send the files that wait for this store and, with `others`, those that wait for any other."""
    project_store = open_store(path, store, progress)
    project, own = project_store.project, project_store.store
    deliveries = [own.send_waiting()]
    for address in waiting_addresses(project.root) if others else ():
        if address != str(own.address):
            try:
                other = Store(parse_address(address, project.root), project, own.progress)
                deliveries.append(other.send_waiting())
            except UsageError as error:
                deliveries.append(Delivery(address, waiting=1, problem=str(error)))
    return deliveries


class _FileChecker:
    """Reads a store's files, counts their contents, and lists those that are damaged."""

    def __init__(self, store: Store) -> None:
        self._store, self.listing = store, store.list()
        self._counts = collections.Counter[str]()
        self._skipped: list[UnreadableFile] = []
        address = store.address
        if not self.listing and address.kind == "directory" and not Path(address.place).exists():
            raise UsageError(f"there is no store at {address}; check the path, or see --store")

    def read_intact(self, names: Collection[str]) -> Iterator[tuple[str, bytes]]:
        """Yield the name and content of each undamaged file, even one of a newer format."""
        progress = self._store.progress
        progress.step(f"Reading the files of {self._store.address}", STEADY)
        for name, content in progress.count(self._store.read(sorted(names)), len(names)):
            try:
                if files.is_run(name):
                    self._counts.update(
                        runs=1, points=len(files.unpack(name, content, Run)[1].points)
                    )
                else:
                    files.unpack(name, content, Annotation)
                    self._counts.update(annotations=1)
            except BadFileError as problem:
                self._skipped.append(UnreadableFile(name, str(problem), problem.newer))
                if not problem.newer:
                    continue
            assert isinstance(content, bytes)
            self._counts.update(bytes=len(content))
            yield name, content

    def inventory(self, store: Store, already_stored: int = 0) -> Inventory:
        """Return the counts of what has been read so far."""
        counts = {kind: self._counts[kind] for kind in ("runs", "annotations", "points", "bytes")}
        return Inventory(
            store=str(store.address),
            **counts,
            skipped=tuple(self._skipped),
            already_stored=already_stored,
            waiting=len(store.waiting()),
        )


def verify(
    *, path: Location = ".", store: Location | None = None, progress: Progress | None = None
) -> Inventory:
    """Read every file of the store without using the index, and report the damaged ones."""
    source = open_store(path, store, progress).store
    checker = _FileChecker(source)
    collections.deque(checker.read_intact(checker.listing), maxlen=0)
    return checker.inventory(source)


def copy(
    source: Location, target: Location, *, path: Location = ".", progress: Progress | None = None
) -> Inventory:
    """Copy the files that the target store lacks from the source, byte for byte."""
    project_store = open_store(path, source, progress)
    destination = Store(
        parse_address(str(target), Path()), project_store.project, project_store.store.progress
    )
    checker = _FileChecker(project_store.store)
    missing = checker.listing.keys() - (destination.list().keys() - destination.waiting().keys())
    for batch in in_batches(checker.read_intact(missing)):
        destination.write_through(batch)
    return checker.inventory(destination, len(checker.listing) - len(missing))


def retract(
    run: str,
    reason: str = "",
    *,
    undo: bool = False,
    path: Location = ".",
    store: Location | None = None,
    progress: Progress | None = None,
) -> tuple[RunSummary, Delivery | None]:
    """Retract the run whose id starts with `run`, or with `undo` restore it.

    Returns the run and the delivery, which is None if the run already was in that state.
    """
    source = open_store(path, store, progress).store
    listing, start = source.list(), run.strip().lower()
    names = [
        n for n in listing if files.is_run(n) and (files.id_from_name(n) or start).startswith(start)
    ]
    found = {
        identity: summarise_run(identity, each)
        for identity, each in source.records(names if len(start) >= _MIN_ID_LENGTH else [], Run)
        if identity.startswith(start)
    }
    identity, summary = only_match([*found.items()], "run", run, "store list")
    in_force = withdrawn_runs.active_retractions(source.annotations(listing))
    retraction_ids = [key for key, each in in_force.items() if each.target == identity]
    kind = withdrawn_runs.RESTORE if undo else withdrawn_runs.RETRACT
    targets = retraction_ids if undo else [] if retraction_ids else [identity]
    annotations = [
        Annotation(1, kind, datetime.now(UTC), target, escape_surrogates(reason))
        for target in targets
    ]
    return summary, source.add(map(files.pack, annotations)) if annotations else None
