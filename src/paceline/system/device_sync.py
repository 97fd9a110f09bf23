"""Keeps a device's copy of some folders up to date, using only the agent that runs there."""

import os
import stat
import zlib
from collections.abc import Iterator
from pathlib import Path

from paceline.model.devices import RemoteFolders
from paceline.system.folders import file_digest
from paceline.worker.agent import CHUNK, Agent

_MAX_UNCONFIRMED_BYTES = 8 * 2**20  # that a device may have to hold in memory
_FILES_PER_REQUEST = 2000


class DeviceSync:
    """Sends folders to one device, and remembers what it sent so as to send only changes."""

    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        self._sent: dict[Path, dict[Path, object]] = {}  # by folder, then by file: its state then
        self._unconfirmed_bytes = 0

    def has_sent(self, top: Path) -> bool:
        return top in self._sent

    def send(self, top: Path, remote: RemoteFolders) -> None:
        """Send what has changed below `top` since it was last sent. Links stay links."""
        before, now = self._sent.get(top, {}), dict(_walk_with_status(top))
        states = {path: _change_stamp(status) for path, status in now.items()}
        for path, state in before.items():
            if states.get(path) != state:
                self._agent.remove(str(remote.to_remote(path)))
        files = []
        for path in (path for path in now if before.get(path) != states[path]):
            mode, remote_path = now[path].st_mode, str(remote.to_remote(path))
            if stat.S_ISDIR(mode):
                self._agent.link(remote_path, None)
            elif stat.S_ISLNK(mode):
                self._agent.link(remote_path, _remote_link_target(path, remote))
            elif stat.S_ISREG(mode):
                files.append(path)
        for start in range(0, len(files), _FILES_PER_REQUEST):
            self._send_files(
                {str(remote.to_remote(p)): p for p in files[start : start + _FILES_PER_REQUEST]}
            )
        self._agent.catch_up()
        self._sent[top] = states

    def remove(self, folder: Path, remote: RemoteFolders) -> None:
        """Remove a folder from the device, and forget what was sent below it."""
        self._agent.remove(str(remote.to_remote(folder)))
        self._sent = {top: each for top, each in self._sent.items() if folder not in top.parents}

    def _send_files(self, files: dict[str, Path]) -> None:
        """Send the files that the device has no copy of. The keys are their paths on the device."""
        digests = {remote_path: file_digest(path) for remote_path, path in files.items()}
        for remote_path in self._agent.create(
            [(t, d[1:], d[0] == "x") for t, d in digests.items()]
        ):
            with files[remote_path].open("rb") as file:
                while chunk := file.read(CHUNK):
                    packed = zlib.compress(chunk, 1)
                    self._agent.append(remote_path, packed)
                    self._unconfirmed_bytes += len(packed)
                    if self._unconfirmed_bytes > _MAX_UNCONFIRMED_BYTES:
                        self._agent.catch_up()
                        self._unconfirmed_bytes = 0


def _walk_with_status(path: Path) -> Iterator[tuple[Path, os.stat_result]]:
    """Yield a path and everything below it, each with its status, except `.git` and bytecode."""
    status = path.lstat()
    yield path, status
    for name in os.listdir(path) if stat.S_ISDIR(status.st_mode) else ():
        if name not in (".git", "__pycache__"):
            yield from _walk_with_status(path / name)


def _change_stamp(status: os.stat_result) -> object:
    """Return a value that changes whenever a file does, and never for a folder."""
    is_folder = stat.S_ISDIR(status.st_mode)
    return is_folder or (status.st_mode, status.st_size, status.st_ino, status.st_ctime_ns)


def _remote_link_target(link: Path, remote: RemoteFolders) -> str:
    """Return a link's target on the device, which differs if it is in a folder that is sent."""
    written = link.readlink()
    if written.is_absolute():
        for path in (written, written.resolve()):
            if remote.to_remote(path) != path:
                return str(remote.to_remote(path))
    return os.readlink(link)
