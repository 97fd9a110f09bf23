"""Writes the files that a user asks for, so that a failure never leaves one half written."""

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

_MAX_LINKS = 40


def write_output(path: Path, parts: Iterable[bytes]) -> None:
    """Write `parts` to the file that `path` leads to. `-` is standard output.

    Pipes, devices and open descriptors such as /dev/stdout get each part as it comes.
    """
    if str(path) == "-":
        sys.stdout.flush()
        sys.stdout.buffer.writelines(parts)
        sys.stdout.buffer.flush()
        return
    with _reporting_write_errors(path):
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
    with _reporting_write_errors(path), _truncating_on_error(path), path.open("ab") as file:
        file.write(content)


@contextlib.contextmanager
def _reporting_write_errors(path: Path) -> Iterator[None]:
    """Turn an `OSError` in the block into a `PacelineError` that names the file."""
    try:
        yield
    except BrokenPipeError:  # the reader closed the pipe, as `head` does
        raise
    except OSError as error:
        raise PacelineError(
            f"cannot write {path}: {error.strerror or error}; make room, or choose another file"
        ) from None


def _descriptor_behind(path: Path) -> int | None:
    """Return the open file descriptor that a path such as /dev/stdout leads to, if any."""
    for _ in range(_MAX_LINKS):
        path = Path(os.path.realpath(path.parent), path.name)
        if found := re.fullmatch(rf"/(?:dev|proc/{os.getpid()})/fd/(\d+)", str(path)):
            return int(found[1])
        if not path.is_symlink():
            break
        path = path.parent / path.readlink()
    return None


def _is_special(path: Path) -> bool:
    """Return whether a path exists and is not a regular file, such as a pipe or a device."""
    try:
        return not stat.S_ISREG(path.stat().st_mode)
    except FileNotFoundError:
        return False


def _write_file(path: Path, parts: Iterable[bytes]) -> None:
    """Write a regular file in full under another name, and then put it in place."""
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
        if not _try_rename(path, partial):
            with partial.open("rb") as file:
                _overwrite(path, file)
    finally:
        partial.unlink(missing_ok=True)


def _is_replaceable(path: Path) -> bool:
    """Return whether a new file can replace this one without losing its owner or hard links."""
    is_writable = os.access(path, os.W_OK) and os.access(path.parent, os.W_OK)
    return is_writable and is_own(path) and path.stat().st_nlink == 1


def _try_rename(path: Path, partial: Path) -> bool:
    """Rename `partial` over the file, and return whether that was done.

    It is not if the file's group would change, or if the system refuses.
    """
    if path.exists() and path.stat().st_gid != partial.stat().st_gid:
        return False
    try:
        partial.replace(path)
    except OSError:  # it is mounted into a container, or open in a program on Windows
        return False
    return True


def _overwrite(path: Path, staged: IO[bytes]) -> None:
    """Copy `staged` into the existing file.

    The part that makes the file longer is written first, because it may fail for lack of space.
    """
    with _truncating_on_error(path), path.open("ab") as file:
        staged.seek(file.tell())
        shutil.copyfileobj(staged, file)
    with path.open("r+b") as file:
        staged.seek(0)
        shutil.copyfileobj(staged, file)
        file.truncate()


@contextlib.contextmanager
def _truncating_on_error(path: Path) -> Iterator[None]:
    """Cut the file back to its present size if the block raises."""
    size = path.stat().st_size if path.exists() else 0
    try:
        yield
    except BaseException:
        with contextlib.suppress(OSError):  # a pipe cannot take it back
            os.truncate(path, size)
        raise
