"""Runs on a device, where it receives files and starts workers for a parent that calls over ssh.

When the connection closes or falls silent, it exits and leaves nothing behind.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import shutil
import signal
import sys
import threading
import zlib
from pathlib import Path
from typing import Any

from paceline.worker import cleanup, installs, interpreter_info, link
from paceline.worker.host import Host
from paceline.worker.platforms import machine, processes
from paceline.worker.scratch import Scratch, managed_scratch, remove_abandoned

# Calls that the parent does not wait for. If one fails, the next answer says so.
UNANSWERED = ("start", "send", "pause", "end", "pin", "unlock", "append", "link", "remove")
CHUNK = 2**18


class Agent(Host):
    """A host that can also describe its machine and receive files."""

    def __init__(self, scratch: Scratch) -> None:
        super().__init__(scratch)
        self._path_by_digest: dict[str, str] = {}

    def hello(self) -> dict[str, Any]:
        """Return the first message for the parent: the scratch folder, cores and environment."""
        # Variables about this login are left out, since they differ between connections.
        login_prefixes = ("SSH_", "XDG_SESSION_")
        env = {
            key: value for key, value in os.environ.items() if not key.startswith(login_prefixes)
        }
        return {"folder": str(self._scratch.folder), "cores": self.cores(), "env": env}

    def describe(self) -> dict[str, Any]:
        """Describe this interpreter, its installed packages and its machine."""
        found = interpreter_info.description()
        sites = found.pop("site_packages")
        found["device"] = {
            "machine": machine.describe(),
            "binary_format": machine.binary_format(sys.executable),
            "installs": installs.distributions(sites),
            "flavours": installs.build_variants(sites),
        }
        return found

    def create(self, files: list[tuple[str, str, bool]]) -> list[str]:
        """Create files, and return the paths of those whose content the parent must still send.

        Each file is a path, a digest and whether it is executable. Content that the device already
        has, such as most of the second side, is copied.
        """
        empty = []
        for path, digest, is_executable in files:
            self._make_room_for(path)
            os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o755 if is_executable else 0o644))
            copy_source = self._path_by_digest.get(digest)
            if (
                copy_source and _file_digest(copy_source) == digest
            ):  # a benchmark may have changed it
                shutil.copyfile(copy_source, path)
            else:
                empty.append(path)
                self._path_by_digest[digest] = path
        return empty

    def append(self, path: str, compressed: bytes) -> None:
        """Decompress a chunk and append it to a file."""
        with open(path, "ab") as file:
            file.write(zlib.decompress(compressed))

    def link(self, path: str, target: str | None) -> None:
        """Create a symbolic link to `target`, or a folder if there is no target."""
        if target is None:
            os.makedirs(path, exist_ok=True)
        else:
            self._make_room_for(path)
            os.symlink(target, path)

    def remove(self, path: str) -> None:
        """Remove a file, a link or a whole folder, if it exists."""
        if os.path.isdir(path) and not os.path.islink(path):
            cleanup.remove_tree(path)
        elif os.path.lexists(path):
            os.unlink(path)

    def catch_up(self) -> None:
        """Do nothing. Its answer tells the parent that all earlier calls are done."""

    def _make_room_for(self, path: str) -> None:
        """Remove whatever is at `path`, and create the folders above it."""
        self.remove(path)
        os.makedirs(os.path.dirname(path), exist_ok=True)


def _file_digest(path: str) -> str:
    """Return a file's SHA-256. A file that cannot be read counts as empty."""
    found = hashlib.sha256()
    with contextlib.suppress(OSError), open(path, "rb") as file:
        for chunk in iter(lambda: file.read(CHUNK), b""):
            found.update(chunk)
    return found.hexdigest()


def _answer_calls(agent: Agent, parent: link.Link) -> None:
    """Run the parent's calls on `agent` until the connection is lost.

    After one call has failed, the rest are skipped and every answer reports that failure.
    """
    failure = None
    while True:
        message, result = parent.receive(), None
        content = [message["content"]] if "content" in message else []
        try:
            if failure is None:
                result = getattr(agent, message["call"])(*message["arguments"], *content)
        except OSError as error:
            failure = ": ".join(map(str, filter(None, (error.filename, error.strerror or error))))
        if message["call"] not in UNANSWERED:
            parent.send({"result": result, "failure": failure})


def _stop_on_signal(*_: object) -> None:
    """Handle a termination signal as a lost connection, so that the agent cleans up."""
    processes.ignore_interrupts()
    raise link.ConnectionLost


def serve(folder: str, folder_prefix: str, silence: float) -> None:
    """Answer the parent on standard input and output, with `folder` as the scratch folder.

    Return when the connection closes, or has been silent for `silence` seconds. Abandoned folders
    of earlier runs, whose names start with `folder_prefix`, are removed.
    """
    main = threading.get_ident()
    with managed_scratch(Path(folder)) as scratch:
        agent = Agent(scratch)
        try:
            for number in processes.termination_signals():
                signal.signal(number, _stop_on_signal)
            # A signal, since the main thread may be waiting for a worker, a lock or a write.
            parent = link.Link(0, 1, silence, lambda: signal.pthread_kill(main, signal.SIGTERM))
            signal.alarm(0)
            parent.open(link.GREETING)
            parent.send({"result": agent.hello(), "failure": None})
            remove_abandoned(Path(folder).parent.glob(f"{folder_prefix}*"))
            _answer_calls(agent, parent)
        except link.ConnectionLost:
            pass
        finally:
            processes.ignore_interrupts()
            agent.unlock()
