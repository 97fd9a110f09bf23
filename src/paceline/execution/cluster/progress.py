"""Carries the nodes' progress to the command, through the cluster's key-value store."""

import time
from collections.abc import Sequence

import msgspec
from msgspec import Struct

from paceline.model.progress import Progress
from paceline.model.texts import storable

_EVERY_SECONDS = 1.0
_WAIT_SECONDS = 30.0


class _Status(Struct):
    began: float  # tells a task's tries apart
    lines: list[tuple[bool, str]] = []  # whether it is a warning, and the text
    measuring: tuple[int, int, str] | None = None


class Reporter(Progress):
    """A node's end."""

    def __init__(self, key: str) -> None:
        self._key, self._status, self._sent = key, _Status(time.time()), 0.0
        self._send()

    def stage(self, text: str) -> None:
        self._status.lines.append((False, storable(text)))
        self._send()

    def warn(self, text: str) -> None:
        self._status.lines.append((True, storable(text)))
        self._send()

    def measuring(self, decided: int, total: int, case: str) -> None:
        self._status.measuring = decided, total, storable(case)
        if time.monotonic() - self._sent > _EVERY_SECONDS:
            self._send()

    def _send(self) -> None:
        from ray.experimental.internal_kv import _internal_kv_put

        _internal_kv_put(self._key, msgspec.json.encode(self._status))
        self._sent = time.monotonic()


class Watcher:
    """The command's end."""

    def __init__(self, keys: Sequence[str], progress: Progress) -> None:
        self._keys, self._progress = keys, progress
        self._shown: dict[tuple[str, float], int] = {}
        self._patience = time.monotonic() + _WAIT_SECONDS

    def close(self) -> None:
        from ray.experimental.internal_kv import _internal_kv_del

        for key in self._keys:
            _internal_kv_del(key)

    def look(self) -> None:
        from ray.experimental.internal_kv import _internal_kv_get

        counts = []
        for number, key in enumerate(self._keys, start=1):
            if sent := _internal_kv_get(key):
                status = msgspec.json.decode(sent, type=_Status)
                self._show(key, status, f"Part {number}: " * (len(self._keys) > 1))
                counts += [status.measuring] if status.measuring else []
        if counts:
            decided, total = (sum(int(each[index]) for each in counts) for index in (0, 1))
            self._progress.measuring(decided, total, counts[-1][2])
        if not self._shown and time.monotonic() > self._patience:
            self._patience = float("inf")
            self._progress.stage("Waiting for a node to have all its cores free")

    def _show(self, key: str, status: _Status, prefix: str) -> None:
        for is_warning, text in status.lines[self._shown.get((key, status.began), 0) :]:
            (self._progress.warn if is_warning else self._progress.stage)(prefix + text)
        self._shown[key, status.began] = len(status.lines)
