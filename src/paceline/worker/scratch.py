"""A run's scratch folder and child processes, which a janitor ends however the run does."""

from __future__ import annotations

import contextlib
import os
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from paceline.worker import cleanup
from paceline.worker.platforms import load, processes
from paceline.worker.platforms.files import is_own, locked

_OWNER = "owner.lock"


class Scratch:
    def __init__(self, folder: Path, keeper: subprocess.Popen[bytes]) -> None:
        self.folder = folder
        self._janitor = keeper

    def start(
        self, argv: list[str] | str, env: dict[str, str], **options: Any
    ) -> subprocess.Popen[bytes]:
        """Start a process group that cannot outlive the run. A string goes to the shell."""
        child = subprocess.Popen(
            argv,
            env={**env, cleanup.MARK_VARIABLE: str(self.folder)},
            shell=isinstance(argv, str),
            **processes.own_group(),
            **options,
        )
        self._tell(f"+{child.pid}")
        return child

    def end(self, child: subprocess.Popen[bytes]) -> None:
        if child.returncode is None:
            load.adopt_descendants(child.pid)
        processes.kill_group(child.pid)
        self._tell(f"-{child.pid}")
        child.wait()

    def _tell(self, order: str) -> None:
        assert self._janitor.stdin is not None
        with contextlib.suppress(OSError):
            self._janitor.stdin.write(f"{order}\n".encode())


@contextlib.contextmanager
def kept(folder: Path) -> Iterator[Scratch]:
    """The folder is gone when the block ends."""
    keeper = subprocess.Popen(
        [sys.executable, "-I", "-S", cleanup.__file__, str(folder)],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        bufsize=0,
        **processes.own_group(),
    )
    with keeper, locked(folder / _OWNER):
        yield Scratch(folder, keeper)


def remove_abandoned(folders: Iterable[Path]) -> None:
    """Left by a power cut, or by a kill that took the janitor too."""
    for folder in folders:
        with contextlib.suppress(OSError):
            if is_own(folder) and os.stat(folder / _OWNER).st_mtime < time.time() - 60:
                with locked(folder / _OWNER, wait=False) as abandoned:
                    if abandoned:
                        cleanup.remove_tree(folder)
