"""The interface that each kind of store implements."""

from collections.abc import Collection, Iterator, Mapping
from typing import Protocol

from paceline.model.errors import PacelineError
from paceline.store.files import BadFileError

Listing = dict[str, str]  # a file's name -> a stamp that changes with its content


class StoreError(PacelineError):
    """The store cannot be reached, or refused a request. Trying again later may work."""


class Backend(Protocol):
    """Storage for a store's files, which can be listed, read and added, but never changed."""

    identity: str  # names its entries in the cache

    def list(self) -> Listing:
        """Return the name and stamp of every run and annotation; none if the store is new."""

    def read(self, names: Collection[str]) -> Iterator[tuple[str, bytes | BadFileError]]:
        """Yield the name and content of files that `list` returned, in the order given."""

    def write(self, files: Mapping[str, bytes]) -> None:
        """Add files to the store. Each arrives whole or not at all, and all have on return."""
