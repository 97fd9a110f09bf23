"""The cache of builds, indexes and copies of remote stores. Deleting it loses no results."""

import contextlib
import os
import time
from collections.abc import Iterator
from pathlib import Path

from paceline.model.errors import UsageError
from paceline.model.progress import Progress
from paceline.worker.cleanup import remove_tree
from paceline.worker.platforms.files import locked

CACHE_VARIABLE = "PACELINE_CACHE"
# An entry is removed only if it is outside both limits: not among the newest, and not recent.
KEEP_ENTRIES = 16
KEEP_SECONDS = 24 * 3600


def open_cache() -> Path:
    """Return the cache's folder, creating it if necessary."""
    named = os.environ.get(CACHE_VARIABLE)
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    cache = Path(named or Path(home, "paceline")).expanduser().resolve()
    try:
        if not cache.exists() or not any(cache.iterdir()):
            cache.mkdir(parents=True, exist_ok=True)
            # Some CI systems keep a cache only if it lies inside the checkout.
            (cache / ".gitignore").write_text("*\n")
        (cache / "runs").mkdir(exist_ok=True)
    except OSError as error:
        raise UsageError(
            f"cannot write to {cache} ({error.strerror}); set {CACHE_VARIABLE} to another folder"
        ) from None
    return cache


@contextlib.contextmanager
def cache_entry(
    cache: Path, kind: str, key: str, progress: Progress | None = None
) -> Iterator[Path]:
    """Yield a folder of the cache, locked against other processes and marked as just used."""
    folder = cache / kind / key
    folder.parent.mkdir(exist_ok=True)
    with contextlib.ExitStack() as held:
        with (progress or Progress()).waiting(lambda: f"a wait for another job's {folder}"):
            held.enter_context(locked(f"{folder}.lock"))
        folder.mkdir(exist_ok=True)
        os.utime(folder)
        _remove_old_entries(folder.parent)
        yield folder


def _remove_old_entries(kind: Path) -> None:
    """Remove the entries of one kind that are neither among the newest nor recently used."""
    with contextlib.suppress(FileNotFoundError):  # another process is pruning
        used = sorted((entry.stat().st_mtime, entry) for entry in kind.iterdir() if entry.is_dir())
        for when, entry in used[:-KEEP_ENTRIES]:
            if when < time.time() - KEEP_SECONDS:
                _remove_unless_locked(entry)


def _remove_unless_locked(folder: Path) -> None:
    lock = Path(f"{folder}.lock")
    with contextlib.suppress(OSError), locked(lock, wait=False) as unused:
        if unused:
            remove_tree(folder)
            lock.unlink()
