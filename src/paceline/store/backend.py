"""What a place must offer to hold a store."""

from collections.abc import Collection, Iterator, Mapping
from typing import Protocol

from paceline.model.errors import PacelineError
from paceline.store.files import BadFile

Listing = dict[str, str]  # a file's name -> a stamp that changes with its content


class StoreError(PacelineError):
    """The store cannot be reached, or refuses. Trying later may work."""


class Backend(Protocol):
    identity: str  # names its entries in the cache

    def list(self) -> Listing:
        """Every run and annotation. A store that does not exist yet has none."""

    def read(self, names: Collection[str]) -> Iterator[tuple[str, bytes | BadFile]]:
        """Files that `list` named, in the order given."""

    def write(self, files: Mapping[str, bytes]) -> None:
        """Add the files. Each arrives whole or not at all, and all have on return."""
