"""A run's scratch folder and child processes, none of which outlive it, and the cache."""

import contextlib
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from paceline.model.errors import UsageError
from paceline.worker import janitor
from paceline.worker.platforms import processes

CACHE_VARIABLE = "PACELINE_CACHE"
_KEEP_ENTRIES = 16
_KEEP_SECONDS = 24 * 3600


class Workspace:
    def __init__(self, cache: Path, scratch: Path, keeper: subprocess.Popen[bytes]) -> None:
        self.cache = cache
        self.scratch = scratch
        self.held = contextlib.ExitStack()  # released when the run ends
        self._janitor = keeper

    def start(
        self, argv: list[str] | str, env: dict[str, str], **options: Any
    ) -> subprocess.Popen[bytes]:
        """Start a process group that cannot outlive the run. A string goes to the shell."""
        child = subprocess.Popen(
            argv,
            env={**env, janitor.MARK_VARIABLE: str(self.scratch)},
            shell=isinstance(argv, str),
            **processes.own_group(),
            **options,
        )
        self._tell(f"+{child.pid}")
        return child

    def end(self, child: subprocess.Popen[bytes]) -> None:
        processes.kill_group(child.pid)
        self._tell(f"-{child.pid}")
        child.wait()

    def _tell(self, order: str) -> None:
        assert self._janitor.stdin is not None
        with contextlib.suppress(OSError):
            self._janitor.stdin.write(f"{order}\n".encode())

    @contextlib.contextmanager
    def entry(self, kind: str, key: str) -> Iterator[Path]:
        """A folder of the cache, locked against other runs, and marked as just used."""
        folder = self.cache / kind / key
        folder.parent.mkdir(exist_ok=True)
        with FileLock(f"{folder}.lock"):
            folder.mkdir(exist_ok=True)
            os.utime(folder)
            _prune(folder.parent)
            yield folder


def _prune(kind: Path) -> None:
    with contextlib.suppress(FileNotFoundError):  # another run is pruning
        used = sorted((entry.stat().st_mtime, entry) for entry in kind.iterdir() if entry.is_dir())
        for when, entry in used[:-_KEEP_ENTRIES]:
            if when < time.time() - _KEEP_SECONDS:
                _remove_unless_locked(entry)


def _remove_unless_locked(folder: Path) -> None:
    lock = Path(f"{folder}.lock")
    with contextlib.suppress(Timeout, OSError):
        with FileLock(lock, timeout=0):
            janitor.remove_tree(folder)
        lock.unlink(missing_ok=True)


def _open_cache() -> Path:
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
def open_workspace() -> Iterator[Workspace]:
    cache = _open_cache()
    # Left by a power cut, or by a kill that took the janitor too.
    for stale in (cache / "runs").glob("run-*/owner.lock"):
        with contextlib.suppress(Timeout, OSError):
            if stale.stat().st_mtime < time.time() - 60:
                with FileLock(stale, timeout=0):
                    janitor.remove_tree(stale.parent)
    scratch = Path(tempfile.mkdtemp(prefix="run-", dir=cache / "runs"))
    with subprocess.Popen(
        [sys.executable, "-I", "-S", janitor.__file__, str(scratch)],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        bufsize=0,
        **processes.own_group(),
    ) as keeper:
        workspace = Workspace(cache, scratch, keeper)
        with FileLock(scratch / "owner.lock"), workspace.held:
            yield workspace
