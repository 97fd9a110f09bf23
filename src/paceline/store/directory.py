"""A store in a directory."""

import contextlib
import os
import stat
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from paceline.store.backend import Listing, StoreError
from paceline.store.files import FOLDERS, MAX_STORED_BYTES, BadFileError, is_record, stable_hash
from paceline.system.platform import OWN_FOLDER, flush_folder, make_own_folder, write_atomically


class Directory:
    """The back end for a store in a local folder. See `Backend` for its methods."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.identity = stable_hash(os.path.realpath(path))

    def list(self) -> Listing:
        listing = {}
        for top in FOLDERS:
            for parent, _, names in os.walk(self.path / top, onerror=_raise_unless_missing):
                below = Path(parent).relative_to(self.path).as_posix()
                for name in filter(is_record, (f"{below}/{name}" for name in names)):
                    with contextlib.suppress(FileNotFoundError):
                        status = os.stat(f"{self.path}/{name}")
                        if stat.S_ISREG(status.st_mode):
                            listing[name] = f"{status.st_size} {status.st_ctime_ns}"
        return listing

    def read(self, names: Collection[str]) -> Iterator[tuple[str, bytes | BadFileError]]:
        for name in names:
            content: bytes | BadFileError
            try:
                with open(self.path / name, "rb") as file:
                    content = file.read(min(os.fstat(file.fileno()).st_size, MAX_STORED_BYTES + 1))
            except OSError as error:
                content = BadFileError(f"it cannot be read ({error.strerror})")
            yield name, content

    def write(self, files: Mapping[str, bytes]) -> None:
        try:
            for own in (folder for folder in self.path.parents if folder.name == OWN_FOLDER):
                own.parent.mkdir(parents=True, exist_ok=True)
                make_own_folder(own.parent)
            for name, content in files.items():
                if not (self.path / name).exists():
                    _make_folder((self.path / name).parent)
                    write_atomically(self.path / name, content)
        except OSError as error:
            raise StoreError(str(error.strerror or error)) from None

    def remove(self, names: Collection[str]) -> None:
        """Delete files. Only an outbox does this: nothing is ever removed from a store."""
        for name in names:
            (self.path / name).unlink(missing_ok=True)


def _raise_unless_missing(error: OSError) -> None:
    """Raise a `StoreError` for an error in walking the store, unless the folder is just missing."""
    if not isinstance(error, FileNotFoundError):
        raise StoreError(f"{error.filename}: {error.strerror}")


def _make_folder(folder: Path) -> None:
    """Create a folder and its parents, flushing each to disk so that it survives a crash."""
    if not folder.is_dir():
        _make_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        flush_folder(folder.parent)
