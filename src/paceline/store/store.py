"""A store as commands use it: its back end, together with the files waiting to reach it."""

from collections.abc import Collection, Iterable, Iterator, Mapping

from msgspec import Struct

from paceline.config.settings import Config
from paceline.model.progress import Progress
from paceline.model.runs import Annotation
from paceline.model.stored import Delivery
from paceline.sources.projects import Project
from paceline.store import files
from paceline.store.address import Address, open_backend, store_flags
from paceline.store.backend import Listing, StoreError
from paceline.store.files import BadFileError, PackedRecord, T
from paceline.store.outbox import Outbox

_BATCH_BYTES = 200 * 2**20


class Store:
    """Reads and writes a store. A file that cannot be delivered yet waits in the outbox."""

    def __init__(self, address: Address, project: Project, progress: Progress) -> None:
        self.address, self.progress = address, progress
        self.backend = open_backend(address, project.git)
        self._outbox = Outbox(project.root, address)
        self._in_backend: Listing = {}

    def add(self, records: Iterable[PackedRecord]) -> Delivery:
        """Store the records, and return how many files were sent and how many still wait.

        Raise `StoreError` only if they could be neither delivered nor kept in the outbox.
        """
        for batch in in_batches((record.name, record.content) for record in records):
            self.save_locally(batch)
        return self.send_waiting()

    def save_locally(self, batch: Mapping[str, bytes]) -> None:
        """Save files on this machine at once, so that killing the job cannot lose them.

        For a remote store they go to the outbox, because a push may take minutes. If the first
        place fails, the other is tried.
        """
        local = self.address.kind == "directory"
        places = (self.backend, self._outbox) if local else (self._outbox, self.backend)
        problems = {}
        for place in places:
            try:
                return place.write(batch)
            except StoreError as error:
                problems[place] = error
        raise StoreError(
            f"nothing was stored: cannot write to {self.address} ({problems[self.backend]}), nor "
            f"keep it in {self._outbox.path.parent} ({problems[self._outbox]})"
        )

    def write_through(self, batch: Mapping[str, bytes]) -> None:
        """Write files straight to the back end, bypassing the outbox, or raise `StoreError`."""
        try:
            self.backend.write(batch)
        except StoreError as error:
            raise StoreError(f"cannot write to {self.address}: {error}") from None

    def send_waiting(self) -> Delivery:
        """Send the outbox's files to the back end, and return how that went."""
        waiting = self._outbox.read(self._outbox.list())
        sent = 0
        # One that cannot be read was sent meanwhile, by another process.
        for batch in in_batches((name, c) for name, c in waiting if isinstance(c, bytes)):
            try:
                self.progress.step(f"Sending results to {self.address}")
                self.backend.write(batch)
            except StoreError as error:
                return Delivery(str(self.address), sent, len(self._outbox.list()), str(error))
            self._outbox.remove(batch)
            sent += len(batch)
        return Delivery(str(self.address), sent)

    def list(self) -> Listing:
        """Return the files in the back end and in the outbox, or raise `StoreError`."""
        # The outbox first: a file leaves it only after it has arrived.
        waiting = self.waiting()
        self.progress.step(f"Reading {self.address}")
        try:
            self._in_backend = self.backend.list()
        except StoreError as error:
            raise StoreError(f"cannot read {self.address}: {error}") from None
        return {**waiting, **self._in_backend}

    def waiting(self) -> Listing:
        """Return the files in the outbox."""
        return self._outbox.list()

    def list_or_waiting(self) -> Listing:
        """Return all the files, or only the outbox's with a warning if the store is unreachable.

        This is for writers, which can go on without knowing what the store already has.
        """
        try:
            return self.list()
        except StoreError as error:
            self.progress.warn(
                f"{error}. Going on with only the results that are kept on this machine."
            )
            return self.waiting()

    def read(self, names: Collection[str]) -> Iterator[tuple[str, bytes | BadFileError]]:
        """Yield the name and content of these files, from the outbox or the back end."""
        for name, content in self._outbox.read([n for n in names if n not in self._in_backend]):
            if isinstance(content, bytes):
                yield name, content
        try:
            yield from self.backend.read([name for name in names if name in self._in_backend])
        except StoreError as error:
            raise StoreError(f"cannot read {self.address}: {error}") from None

    def records(self, names: Collection[str], kind: type[T]) -> Iterator[tuple[str, T]]:
        """Yield the id and record in each of these files, and warn of those that are unreadable."""
        for name, content in self.read(names):
            try:
                yield files.unpack(name, content, kind)
            except BadFileError as problem:
                self.warn_skipped(name, str(problem))

    def annotations(self, listing: Listing) -> dict[str, Annotation]:
        """Read the annotations in a listing, and return them by id."""
        return dict(self.records([n for n in listing if not files.is_run(n)], Annotation))

    def warn_skipped(self, name: str, problem: str) -> None:
        """Warn that a file of the store was left out, and say why."""
        self.progress.warn(f"skipped {name} in {self.address}: {problem}")


def in_batches(contents: Iterable[tuple[str, bytes]]) -> Iterator[dict[str, bytes]]:
    """Group named contents into batches that each fit in memory and in one push."""
    batch, size = {}, 0
    for name, content in contents:
        batch[name] = content
        size += len(content)
        if size >= _BATCH_BYTES:
            yield batch
            batch, size = {}, 0
    if batch:
        yield batch


class ProjectStore(Struct, frozen=True):
    """A project, its config and its store, as the commands that use a store open them."""

    project: Project
    config: Config
    store: Store

    @property
    def flags(self) -> tuple[str, ...]:
        """The flags with which a command in the project's folder finds this store."""
        return store_flags(self.store.address, self.config, self.project.root)
