"""What the watchers of all compilers have in common."""

from __future__ import annotations

import os
import re
from typing import Any, ContextManager, NamedTuple, Protocol

_MAX_REASON = 240


class Event(NamedTuple):
    """A graph break or a recompilation."""

    text: str  # its place and its reason
    identity: str  # which is the same on both sides, though lines have moved


class Compiled(NamedTuple):
    """What a compiler has done since it was reset."""

    seconds: float
    recompilations: list[Event]
    graph_breaks: list[Event] | None  # None if the compiler has no such thing


class Watcher(Protocol):
    """Watches and controls one framework's compiler, in a process that times nothing else."""

    def reset(self, folder: str) -> None:
        """Forget all compiled code that is in memory, and use the disk cache in `folder`."""

    def compiled(self) -> Compiled | None:
        """Return what was compiled since the reset, or None if nothing was."""

    def eager(self) -> ContextManager[Any]:
        """Return a context in which compiled functions run without the compiler."""


def make_event(file: str, line: int, reason: str, identity: str) -> Event:
    """Describe what happened at a place. Addresses and line numbers do not identify it."""
    reason = " ".join(reason.split())
    text = (
        f"{_short_path(file)}:{line}: {reason[:_MAX_REASON]}{'...' * (len(reason) > _MAX_REASON)}"
    )
    stable = re.sub(r"0x[0-9a-f]+|\d{8,}|_at_\d+", "", identity)
    return Event(text, f"{os.path.basename(file)} {stable}")


def _short_path(file: str) -> str:
    """Return a file's path in its environment or project, without the side's private folder."""
    _, found, installed = file.rpartition(f"-packages{os.sep}")
    root = os.environ.get("PWD", "") + os.sep
    if found or file.startswith(root):
        return installed if found else file[len(root) :]
    return os.path.join(os.path.basename(os.path.dirname(file)), os.path.basename(file))
