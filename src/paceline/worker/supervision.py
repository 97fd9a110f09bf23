"""The watch kept on a worker process, from the machine that it runs on."""

from __future__ import annotations

import contextlib
import math
import os
import subprocess
import tempfile
import time
from collections.abc import Sequence
from typing import Any

from paceline.worker import cleanup, compile_caches, protocol
from paceline.worker.platforms import memory, processes
from paceline.worker.scratch import Scratch

MAX_OUTPUT = 64 * 2**20
START_SECONDS = 120.0
_WATCH_SECONDS = 0.1
_GRACE_SECONDS = 1.0  # for a worker to give up a call that has timed out
_TAIL_BYTES = 2000
_NEW_OUTPUT = ("load", "derive", "prepare", "memory", "command", "value")

# The kind of error in a reply that stands for a worker's end, and the messages that need wording.
ENDED = "ended"
TIMED_OUT, OUT_OF_MEMORY, OUT_OF_TIME = protocol.TIMED_OUT, "out of memory", "out of time"


class _End(Exception):
    """Arguments: the cause, and the seconds spent waiting for a timeout."""


class Supervised:
    def __init__(
        self, argv: list[str], env: dict[str, str], cwd: str, limit: int | None, scratch: Scratch
    ) -> None:
        self._scratch, self._limit = scratch, limit
        self._greeted = False
        self._received = b""
        self._sent_at, self._deadline = time.monotonic(), math.inf
        self._give_up_at: float | None = None
        self._caches = tempfile.mkdtemp(prefix="compiled-", dir=scratch.folder)
        env = compile_caches.with_caches_in(self._caches, env)
        # A file, because draining a pipe would take the parent's time during a slice.
        self._output = tempfile.TemporaryFile("a+b", 0, dir=scratch.folder)  # noqa: SIM115
        with memory.fixed_addresses():
            self._process = scratch.start(
                argv,
                env,
                cwd=cwd,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._output,
                bufsize=0,
            )
        assert self._process.stdin is not None and self._process.stdout is not None
        self._requests, self._replies = self._process.stdin, self._process.stdout
        self.pid = self._process.pid

    def send(self, request: dict[str, Any], successor: Supervised | None) -> None:
        if request["op"] in _NEW_OUTPUT:
            self._output.truncate(0)
        if request["op"] in ("command", "report"):  # each run is a process of its own
            for name in os.listdir(self._caches):
                cleanup.remove_tree(os.path.join(self._caches, name))
        self._sent_at, self._give_up_at = time.monotonic(), None
        processes.resume_group(self.pid)
        if successor is not None and successor is not self:
            processes.pause_group(successor.pid)  # it was let go on, but this one goes again
        with contextlib.suppress(OSError):  # it has died, which `receive` explains
            self._requests.write(protocol.encode(request))

    def receive(
        self,
        timeout: float,
        successor: Supervised | None,
        busy: Sequence[Supervised],
        deadline: float,
    ) -> dict[str, Any]:
        """After a reply with the error ENDED, the process is of no more use.

        `timeout` is the request's own. `deadline` is when the whole command's budget ends.
        """
        self._deadline = deadline
        try:
            if not self._greeted:
                self._await_greeting()
            line = self._read_line(timeout, busy)
            if successor is not None:
                processes.resume_group(successor.pid)
            # Thread pools spin after a call, and would take the other side's cores.
            if successor is not self:
                processes.pause_group(self.pid)
            flood = self._flood()
            if flood:
                raise _End(flood, 0.0)
        except _End as end:
            how = {"message": end.args[0], "wasted": end.args[1], "started": self._greeted}
            return {"error": ENDED, "detail": self._tail(), **how}
        reply = protocol.decode(line)
        if reply.get("error") == protocol.RAISED and not reply["detail"]:
            reply["detail"] = self._tail()
        if reply.get("error") == protocol.TIMED_OUT:
            reply["wasted"] = time.monotonic() - self._sent_at
        return reply

    def close(self) -> None:
        self._scratch.end(self._process)
        for file in (self._requests, self._replies, self._output):
            file.close()
        cleanup.remove_tree(self._caches)

    def _await_greeting(self) -> None:
        line = b""
        while not line.startswith(protocol.GREETING):  # a wrapper or a site hook may print first
            line = self._read_line(START_SECONDS)
        assert protocol.decode(line[len(protocol.GREETING) :])["version"] == protocol.VERSION
        self._greeted, self._sent_at = True, time.monotonic()

    def _read_line(self, timeout: float, busy: Sequence[Supervised] = ()) -> bytes:
        while b"\n" not in self._received:
            if not processes.readable(self._replies.fileno(), _WATCH_SECONDS):
                self._watch(timeout)
                for other in busy:
                    if other._excess():  # its own `receive` reports it
                        processes.pause_group(other.pid)
                continue
            chunk = os.read(self._replies.fileno(), 2**16)
            if not chunk:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    self._process.wait(5)
                self._watch(timeout)
                raise _End("closed Paceline's pipe", 0.0)
            self._received += chunk
        line, _, self._received = self._received.partition(b"\n")
        return line

    def _watch(self, timeout: float) -> None:
        status, now = self._process.poll(), time.monotonic()
        if self._give_up_at and (status is not None or now > self._give_up_at):
            raise _End(TIMED_OUT, now - self._sent_at)
        cause = self._excess() if status is None else processes.describe_exit(status)
        if cause:
            raise _End(cause, 0.0)
        if now > self._deadline:
            raise _End(OUT_OF_TIME, 0.0)
        if now - self._sent_at > timeout and not self._give_up_at:
            is_asked = self._greeted and processes.interrupt(self.pid)
            self._give_up_at = now + _GRACE_SECONDS * is_asked

    def _flood(self) -> str | None:
        if os.fstat(self._output.fileno()).st_size > MAX_OUTPUT:
            return f"flooded its output with more than {MAX_OUTPUT // 2**20} MiB"
        return None

    def _excess(self) -> str | None:
        if self._limit and memory.resident(self.pid) > self._limit:
            return OUT_OF_MEMORY
        return self._flood()

    def _tail(self) -> str:
        self._output.seek(max(0, os.fstat(self._output.fileno()).st_size - _TAIL_BYTES))
        lines = self._output.read(_TAIL_BYTES).decode(errors="replace").strip().splitlines()
        ours = (f"{os.sep}runtime{os.sep}paceline{os.sep}", "<frozen ", "Extension modules:")
        return "\n".join(line for line in lines if not any(mark in line for mark in ours)).strip()
