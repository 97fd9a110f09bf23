"""Writes a file for the user, so that a failure leaves the earlier file whole, or no file."""

import contextlib
import os
import re
import shutil
import stat
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

from paceline.model.errors import PacelineError
from paceline.worker.platforms.files import PARTIAL_PREFIX, is_own

_MOST_LINKS = 40


def write_output(path: Path, parts: Iterable[bytes]) -> None:
    """Write `parts` to the file that `path` leads to. `-` is standard output.

    Pipes, devices and open descriptors such as /dev/stdout get each part as it comes.
    """
    if str(path) == "-":
        sys.stdout.flush()
        sys.stdout.buffer.writelines(parts)
        sys.stdout.buffer.flush()
        return
    with _naming_failure(path):
        descriptor = _descriptor_behind(path)
        if descriptor is not None:
            # Opening it again would empty a file that the shell has redirected it to.
            sys.stdout.flush()
            with open(descriptor, "wb", closefd=False) as stream:
                stream.writelines(parts)
        elif _is_special(path):
            with path.open("wb") as stream:
                stream.writelines(parts)
        else:
            _write_file(Path(os.path.realpath(path)), parts)


def append_output(path: Path, content: bytes) -> None:
    """Add all of `content` to the end of a file, or none of it."""
    with _naming_failure(path), _undoing_growth(path), path.open("ab") as file:
        file.write(content)


@contextlib.contextmanager
def _naming_failure(path: Path) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:  # the reader has had enough, as `head` does
        raise
    except OSError as error:
        raise PacelineError(
            f"cannot write {path}: {error.strerror or error}; make room, or choose another file"
        ) from None


def _descriptor_behind(path: Path) -> int | None:
    for _ in range(_MOST_LINKS):
        path = Path(os.path.realpath(path.parent), path.name)
        if found := re.fullmatch(rf"/(?:dev|proc/{os.getpid()})/fd/(\d+)", str(path)):
            return int(found[1])
        if not path.is_symlink():
            break
        path = path.parent / path.readlink()
    return None


def _is_special(path: Path) -> bool:
    try:
        return not stat.S_ISREG(path.stat().st_mode)
    except FileNotFoundError:
        return False


def _write_file(path: Path, parts: Iterable[bytes]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.exists() and not _is_replaceable(path):
        with tempfile.TemporaryFile() as staged:
            staged.writelines(parts)
            _overwrite(path, staged)
        return
    partial = path.with_name(f"{PARTIAL_PREFIX}{os.urandom(8).hex()}")
    try:
        with partial.open("xb") as file:
            with contextlib.suppress(OSError):  # it is new, or its file system has no modes
                shutil.copymode(path, partial)
            file.writelines(parts)
            file.flush()
            os.fsync(file.fileno())
        if not _replace(path, partial):
            with partial.open("rb") as file:
                _overwrite(path, file)
    finally:
        partial.unlink(missing_ok=True)


def _is_replaceable(path: Path) -> bool:
    """Whether a new file can take its place without losing its owner or its other names."""
    is_writable = os.access(path, os.W_OK) and os.access(path.parent, os.W_OK)
    return is_writable and is_own(path) and path.stat().st_nlink == 1


def _replace(path: Path, partial: Path) -> bool:
    """Rename `partial` over the file, unless that would change its group or is not possible."""
    if path.exists() and path.stat().st_gid != partial.stat().st_gid:
        return False
    try:
        partial.replace(path)
    except OSError:  # it is mounted into a container, or open in a program on Windows
        return False
    return True


def _overwrite(path: Path, staged: IO[bytes]) -> None:
    """Copy into the file itself. The part that needs new room goes first, since it may fail."""
    with _undoing_growth(path), path.open("ab") as file:
        staged.seek(file.tell())
        shutil.copyfileobj(staged, file)
    with path.open("r+b") as file:
        staged.seek(0)
        shutil.copyfileobj(staged, file)
        file.truncate()


@contextlib.contextmanager
def _undoing_growth(path: Path) -> Iterator[None]:
    size = path.stat().st_size if path.exists() else 0
    try:
        yield
    except BaseException:
        with contextlib.suppress(OSError):  # a pipe cannot take it back
            os.truncate(path, size)
        raise
