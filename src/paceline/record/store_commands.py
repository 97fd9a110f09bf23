"""The `store` commands: `list`, `sync`, `copy`, `verify` and `retract`."""

import collections
from collections.abc import Collection, Iterator
from datetime import UTC, datetime
from pathlib import Path

from paceline.model.errors import UsageError
from paceline.model.ids import only_match
from paceline.model.progress import Progress
from paceline.model.runs import Annotation, Run
from paceline.model.stored import Delivery, Inventory, RunSummary, Skipped
from paceline.model.texts import storable
from paceline.record.stores import Location, open_store
from paceline.store import files, retractions
from paceline.store.address import parse_address
from paceline.store.files import BadFile
from paceline.store.outbox import waiting_addresses
from paceline.store.rows import summary_of
from paceline.store.store import Store, in_batches

_SHORTEST_ID = 4


def list_runs(
    *, path: Location = ".", store: Location | None = None, progress: Progress | None = None
) -> list[RunSummary]:
    """In the order that they were measured."""
    from paceline.store.index import open_index  # NumPy is slow to import, and only this needs it

    runs = open_index(open_store(path, store, progress).log).runs.values()
    return sorted(runs, key=lambda run: (run.measured, run.id))


def sync(
    *,
    path: Location = ".",
    store: Location | None = None,
    others: bool = True,
    progress: Progress | None = None,
) -> list[Delivery]:
    """Send what waits for this store and, with `others`, for any that it was meant for."""
    opened = open_store(path, store, progress)
    deliveries, root = [opened.log.send_waiting()], opened.project.root
    for address in waiting_addresses(root) if others else ():
        if address != str(opened.log.address):
            try:
                log = Store(parse_address(address, root), opened.project, opened.log.progress)
                deliveries.append(log.send_waiting())
            except UsageError as error:
                deliveries.append(Delivery(address, waiting=1, problem=str(error)))
    return deliveries


class _Inspection:
    """Reads files, and keeps count of what they were."""

    def __init__(self, log: Store) -> None:
        self._log, self.listing = log, log.list()
        self._counts = collections.Counter[str]()
        self._skipped: list[Skipped] = []
        if (
            not self.listing
            and log.address.kind == "directory"
            and not Path(log.address.place).exists()
        ):
            raise UsageError(f"there is no store at {log.address}; check the path, or see --store")

    def sound(self, names: Collection[str]) -> Iterator[tuple[str, bytes]]:
        """With those of a newer format, which are sound to whoever can read them."""
        for name, content in self._log.read(sorted(names)):
            try:
                if files.is_run(name):
                    self._counts.update(
                        runs=1, points=len(files.unpack(name, content, Run)[1].points)
                    )
                else:
                    files.unpack(name, content, Annotation)
                    self._counts.update(annotations=1)
            except BadFile as problem:
                self._skipped.append(Skipped(name, str(problem), problem.newer))
                if not problem.newer:
                    continue
            assert isinstance(content, bytes)
            self._counts.update(bytes=len(content))
            yield name, content

    def inventory(self, of: Store, already_stored: int = 0) -> Inventory:
        counts = {kind: self._counts[kind] for kind in ("runs", "annotations", "points", "bytes")}
        return Inventory(
            store=str(of.address),
            **counts,
            skipped=tuple(self._skipped),
            already_stored=already_stored,
            waiting=len(of.waiting()),
        )


def verify(
    *, path: Location = ".", store: Location | None = None, progress: Progress | None = None
) -> Inventory:
    """Reads every file itself, trusting no index."""
    log = open_store(path, store, progress).log
    inspection = _Inspection(log)
    collections.deque(inspection.sound(inspection.listing), maxlen=0)
    return inspection.inventory(log)


def copy(
    source: Location, target: Location, *, path: Location = ".", progress: Progress | None = None
) -> Inventory:
    """Byte for byte, and only what the target lacks, so it can be run again."""
    opened = open_store(path, source, progress)
    into = Store(parse_address(str(target), Path()), opened.project, opened.log.progress)
    inspection = _Inspection(opened.log)
    missing = inspection.listing.keys() - (into.list().keys() - into.waiting().keys())
    for batch in in_batches(inspection.sound(missing)):
        into.write_through(batch)
    return inspection.inventory(into, len(inspection.listing) - len(missing))


def retract(
    run: str,
    reason: str = "",
    *,
    undo: bool = False,
    path: Location = ".",
    store: Location | None = None,
    progress: Progress | None = None,
) -> tuple[RunSummary, Delivery | None]:
    """`run` is an id or its start. There is no delivery if the run already was as asked."""
    log = open_store(path, store, progress).log
    listing, start = log.list(), run.strip().lower()
    names = [n for n in listing if files.is_run(n) and (files.id_in(n) or start).startswith(start)]
    found = {
        identity: summary_of(identity, each)
        for identity, each in log.records(names if len(start) >= _SHORTEST_ID else [], Run)
        if identity.startswith(start)
    }
    identity, summary = only_match([*found.items()], "run", run, "store list")
    standing = retractions.standing(log.annotations(listing))
    against = [key for key, each in standing.items() if each.target == identity]
    kind = retractions.RESTORE if undo else retractions.RETRACT
    targets = against if undo else [] if against else [identity]
    notes = [Annotation(1, kind, datetime.now(UTC), target, storable(reason)) for target in targets]
    return summary, log.add(map(files.pack, notes)) if notes else None
