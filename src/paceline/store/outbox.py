"""Files that have not reached their store yet, kept in the project's own folder."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from paceline.store.address import Address
from paceline.store.backend import StoreError
from paceline.store.directory import Directory
from paceline.store.files import content_id
from paceline.system.platform import OWN_FOLDER, make_own_folder, write_whole

_FOLDER = "outbox"
_ADDRESS_FILE = "address"


class Outbox(Directory):
    def __init__(self, root: Path, address: Address) -> None:
        self._root, self._address = root, os.fsencode(str(address))
        super().__init__(root / OWN_FOLDER / _FOLDER / content_id(self._address)[:16])

    def write(self, files: Mapping[str, bytes]) -> None:
        try:
            if not (self.path / _ADDRESS_FILE).exists():
                make_own_folder(self._root)
                self.path.mkdir(parents=True, exist_ok=True)
                write_whole(self.path / _ADDRESS_FILE, self._address)
        except OSError as error:
            raise StoreError(str(error.strerror or error)) from None
        super().write(files)


def waiting_addresses(root: Path) -> Iterator[str]:
    for file in sorted((root / OWN_FOLDER / _FOLDER).glob(f"*/{_ADDRESS_FILE}")):
        if Directory(file.parent).list():
            yield os.fsdecode(file.read_bytes())
