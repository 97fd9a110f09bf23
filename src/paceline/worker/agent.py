"""Stands in for the parent on a device: a host that is called through ssh, and takes in files.

It ends, and leaves nothing behind, when the connection closes or falls silent.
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

from paceline.worker import cleanup, installs, link, probe
from paceline.worker.host import Host
from paceline.worker.platforms import machine, processes
from paceline.worker.scratch import Scratch, kept, remove_abandoned

# Calls that the parent does not wait for. If one fails, the next answer says so.
UNANSWERED = ("start", "send", "pause", "end", "pin", "unlock", "append", "link", "remove")
CHUNK = 2**18


class Agent(Host):
    def __init__(self, scratch: Scratch) -> None:
        super().__init__(scratch)
        self._holders: dict[str, str] = {}  # by digest, a file that was given that content

    def hello(self) -> dict[str, Any]:
        # What describes this login differs from one connection to the next.
        of_login = ("SSH_", "XDG_SESSION_")
        env = {key: value for key, value in os.environ.items() if not key.startswith(of_login)}
        return {"folder": str(self._scratch.folder), "cores": self.cores(), "env": env}

    def describe(self) -> dict[str, Any]:
        """The interpreter that runs this, and its machine."""
        found = probe.description()
        sites = found.pop("site_packages")
        found["device"] = {
            "machine": machine.describe(),
            "binary_format": machine.binary_format(sys.executable),
            "installs": installs.distributions(sites),
            "flavours": installs.flavours(sites),
        }
        return found

    def create(self, files: list[tuple[str, str, bool]]) -> list[str]:
        """Each is a path, a digest and whether it can be run. Returns those left empty.

        What the device has had before, such as most of the second side, is copied.
        """
        empty = []
        for path, digest, runs in files:
            self._clear(path)
            os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o755 if runs else 0o644))
            holder = self._holders.get(digest)
            if holder and _digest(holder) == digest:  # a benchmark may have changed it
                shutil.copyfile(holder, path)
            else:
                empty.append(path)
                self._holders[digest] = path
        return empty

    def append(self, path: str, packed: bytes) -> None:
        with open(path, "ab") as file:
            file.write(zlib.decompress(packed))

    def link(self, path: str, target: str | None) -> None:
        """With no target, a folder."""
        if target is None:
            os.makedirs(path, exist_ok=True)
        else:
            self._clear(path)
            os.symlink(target, path)

    def remove(self, path: str) -> None:
        if os.path.isdir(path) and not os.path.islink(path):
            cleanup.remove_tree(path)
        elif os.path.lexists(path):
            os.unlink(path)

    def catch_up(self) -> None:
        """Answers once all earlier calls are done."""

    def _clear(self, path: str) -> None:
        self.remove(path)
        os.makedirs(os.path.dirname(path), exist_ok=True)


def _digest(path: str) -> str:
    found = hashlib.sha256()
    with contextlib.suppress(OSError), open(path, "rb") as file:
        for chunk in iter(lambda: file.read(CHUNK), b""):
            found.update(chunk)
    return found.hexdigest()


def _answer(agent: Agent, parent: link.Link) -> None:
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


def _leave(*_: object) -> None:
    processes.ignore_interrupts()
    raise link.ConnectionLost


def serve(folder: str, folder_prefix: str, silence: float) -> None:
    main = threading.get_ident()
    with kept(Path(folder)) as scratch:
        agent = Agent(scratch)
        try:
            for number in processes.termination_signals():
                signal.signal(number, _leave)
            # A signal, since the main thread may be waiting for a worker, a lock or a write.
            parent = link.Link(0, 1, silence, lambda: signal.pthread_kill(main, signal.SIGTERM))
            signal.alarm(0)
            parent.open(link.GREETING)
            parent.send({"result": agent.hello(), "failure": None})
            remove_abandoned(Path(folder).parent.glob(f"{folder_prefix}*"))
            _answer(agent, parent)
        except link.ConnectionLost:
            pass
        finally:
            processes.ignore_interrupts()
            agent.unlock()
