"""Keeps a device's copy of some folders up to date, with nothing there but the agent."""

import os
import stat
import zlib
from collections.abc import Iterator
from pathlib import Path

from paceline.model.devices import Remote
from paceline.system.folders import file_digest
from paceline.worker.agent import CHUNK, Agent

_AHEAD_BYTES = 8 * 2**20  # that a device may have to hold in memory
_BATCH = 2000


class Transfers:
    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        self._sent: dict[Path, dict[Path, object]] = {}  # by folder, then by file: its state then
        self._ahead = 0

    def has_sent(self, top: Path) -> bool:
        return top in self._sent

    def send(self, top: Path, remote: Remote) -> None:
        """What has changed since the last time. A link stays a link, wherever it leads."""
        before, now = self._sent.get(top, {}), dict(_entries(top))
        states = {path: _state(status) for path, status in now.items()}
        for path, state in before.items():
            if states.get(path) != state:
                self._agent.remove(str(remote.there(path)))
        files = []
        for path in (path for path in now if before.get(path) != states[path]):
            mode, there = now[path].st_mode, str(remote.there(path))
            if stat.S_ISDIR(mode):
                self._agent.link(there, None)
            elif stat.S_ISLNK(mode):
                self._agent.link(there, _destination(path, remote))
            elif stat.S_ISREG(mode):
                files.append(path)
        for start in range(0, len(files), _BATCH):
            self._send_files({str(remote.there(p)): p for p in files[start : start + _BATCH]})
        self._agent.catch_up()
        self._sent[top] = states

    def remove(self, folder: Path, remote: Remote) -> None:
        self._agent.remove(str(remote.there(folder)))
        self._sent = {top: each for top, each in self._sent.items() if folder not in top.parents}

    def _send_files(self, files: dict[str, Path]) -> None:
        digests = {there: file_digest(path) for there, path in files.items()}
        for there in self._agent.create([(t, d[1:], d[0] == "x") for t, d in digests.items()]):
            with files[there].open("rb") as file:
                while chunk := file.read(CHUNK):
                    packed = zlib.compress(chunk, 1)
                    self._agent.append(there, packed)
                    self._ahead += len(packed)
                    if self._ahead > _AHEAD_BYTES:
                        self._agent.catch_up()
                        self._ahead = 0


def _entries(path: Path) -> Iterator[tuple[Path, os.stat_result]]:
    status = path.lstat()
    yield path, status
    for name in os.listdir(path) if stat.S_ISDIR(status.st_mode) else ():
        if name not in (".git", "__pycache__"):
            yield from _entries(path / name)


def _state(status: os.stat_result) -> object:
    is_folder = stat.S_ISDIR(status.st_mode)
    return is_folder or (status.st_mode, status.st_size, status.st_ino, status.st_ctime_ns)


def _destination(link: Path, remote: Remote) -> str:
    written = link.readlink()
    if written.is_absolute():
        for path in (written, written.resolve()):
            if remote.there(path) != path:
                return str(remote.there(path))
    return os.readlink(link)
