"""Runs one worker process, and enforces its limits on time, memory and output."""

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
from paceline.worker.phases import SET_UP_MARK
from paceline.worker.platforms import memory, processes
from paceline.worker.scratch import Scratch

MAX_OUTPUT = 64 * 2**20
WORKERS_FOLDER = "workers"  # in the scratch folder; has each worker's compile caches and pipe
_WATCH_SECONDS = 0.1
_GRACE_SECONDS = 1.0  # the time a worker has to give up a call that has timed out
_TAIL_BYTES = 2000
_OPS_THAT_CLEAR_OUTPUT = ("load", "derive", "prepare", "memory", "command", "value")

# ENDED is the kind of error in the reply for a worker that has ended. The others are messages of
# such replies, which the parent rewords.
ENDED = "ended"
TIMED_OUT, OUT_OF_MEMORY, OUT_OF_TIME = protocol.TIMED_OUT, "out of memory", "out of time"


class _WorkerEnded(Exception):
    """The worker is lost. Its arguments are the cause, and the seconds spent on a timeout."""


class SupervisedWorker:
    """A worker process, which is paused between requests so that it disturbs no other."""

    def __init__(
        self,
        argv: list[str],
        env: dict[str, str],
        cwd: str,
        limit: int | None,
        start_seconds: float,
        scratch: Scratch,
    ) -> None:
        self._scratch, self._limit, self._start_seconds = scratch, limit, start_seconds
        self._greeted = self._is_paused = self._has_threads = self.is_abandoned = False
        self._received = b""
        self._sent_at, self._deadline = time.monotonic(), math.inf
        self._give_up_at: float | None = None
        parent = os.path.join(scratch.folder, WORKERS_FOLDER)
        os.makedirs(parent, exist_ok=True)
        self._caches = tempfile.mkdtemp(prefix="compiled-", dir=parent)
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

    def send(self, request: dict[str, Any], successor: SupervisedWorker | None) -> None:
        """Resume the worker and send it a request. `successor` will get the request after this."""
        if request["op"] in _OPS_THAT_CLEAR_OUTPUT:
            self._output.truncate(0)
        if request["op"] in ("command", "report"):  # each run is a process of its own
            for name in os.listdir(self._caches):
                cleanup.remove_tree(os.path.join(self._caches, name))
        self._sent_at, self._give_up_at = time.monotonic(), None
        self._has_threads = bool(request.get("threads"))
        self._resume()
        if successor is not None and successor is not self:
            successor.pause()  # it was resumed early, but this worker goes first
        with contextlib.suppress(OSError):  # it has died, which `receive` explains
            self._requests.write(protocol.encode(request))

    def receive(
        self,
        timeout: float,
        successor: SupervisedWorker | None,
        busy: Sequence[SupervisedWorker],
        deadline: float,
    ) -> dict[str, Any]:
        """Wait for the reply, then pause this worker and resume `successor`.

        `timeout` is for this request, and `deadline` is when the whole command's budget ends. The
        limits of the `busy` workers are checked meanwhile. After a reply with the error ENDED, this
        worker cannot be used again.
        """
        self._deadline = deadline
        try:
            if not self._greeted:
                self._await_greeting()
            line = self._read_line(timeout, busy)
            # Thread pools spin after a call, and would take the other side's cores.
            if successor is not self:
                self.pause()
            if successor is not self and (successor is not None or self._has_threads):
                processes.await_pause(self.pid)
            if successor is not None:
                successor._resume()
            too_much_output = self._check_output_size()
            if too_much_output:
                raise _WorkerEnded(too_much_output, 0.0)
        except _WorkerEnded as end:
            details = {"message": end.args[0], "wasted": end.args[1], "started": self._greeted}
            if end.args[0] == TIMED_OUT:
                details["is_set_up"] = self._has_marked_set_up()
            return {"error": ENDED, "detail": self._output_tail(), **details}
        reply = protocol.decode(line)
        if reply.get("error") == protocol.RAISED and not reply["detail"]:
            reply["detail"] = self._output_tail()
        if reply.get("error") == protocol.TIMED_OUT:
            reply["wasted"] = time.monotonic() - self._sent_at
            reply["is_set_up"] = self._has_marked_set_up()
        return reply

    def named_pipe(self) -> str:
        """Return the path of a named pipe, which lasts as long as this worker."""
        path = os.path.join(self._caches, "turns")
        if not os.path.exists(path):
            os.mkfifo(path)
        return path

    def pause(self) -> None:
        """Stop the worker and its children from running until its next request."""
        processes.pause_group(self.pid)
        self._is_paused = True

    def _resume(self) -> None:
        if self._is_paused:
            processes.resume_group(self.pid)
            self._is_paused = False

    def close(self) -> None:
        """Kill the worker's process group, and remove its output and compile caches."""
        self._scratch.end(self._process)
        for file in (self._requests, self._replies, self._output):
            file.close()
        cleanup.remove_tree(self._caches)

    def _await_greeting(self) -> None:
        """Wait for the line with which the worker says that it has started."""
        line = b""
        while not line.startswith(protocol.GREETING):  # a wrapper or a site hook may print first
            line = self._read_line(self._start_seconds)
        assert protocol.decode(line[len(protocol.GREETING) :])["version"] == protocol.VERSION
        self._greeted, self._sent_at = True, time.monotonic()

    def _read_line(self, timeout: float, busy: Sequence[SupervisedWorker] = ()) -> bytes:
        """Return the worker's next line, while checking its limits and those of the `busy` ones."""
        while b"\n" not in self._received:
            if not processes.readable(self._replies.fileno(), _WATCH_SECONDS):
                self._check_worker(timeout)
                for other in busy:
                    if other._check_limits():  # its own `receive` reports it
                        other.pause()
                continue
            chunk = os.read(self._replies.fileno(), 2**16)
            if not chunk:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    self._process.wait(5)
                self._check_worker(timeout)
                raise _WorkerEnded("closed the pipe that Paceline uses to talk to it", 0.0)
            self._received += chunk
        line, _, self._received = self._received.partition(b"\n")
        return line

    def _check_worker(self, timeout: float) -> None:
        """Raise `_WorkerEnded` if the worker has died or passed a limit.

        On a timeout, it is first asked to give up its call, and has a moment to do so.
        """
        status, now = self._process.poll(), time.monotonic()
        if self._give_up_at and (status is not None or now > self._give_up_at):
            raise _WorkerEnded(TIMED_OUT, now - self._sent_at)
        cause = self._check_limits() if status is None else processes.describe_exit(status)
        if cause:
            raise _WorkerEnded(cause, 0.0)
        if now > self._deadline or self.is_abandoned:
            raise _WorkerEnded(OUT_OF_TIME, 0.0)
        if now - self._sent_at > timeout and not self._give_up_at:
            is_interrupted = self._greeted and processes.interrupt(self.pid)
            self._give_up_at = now + _GRACE_SECONDS * is_interrupted

    def _check_output_size(self) -> str | None:
        """Return a message if the worker has printed too much, or else None."""
        if os.fstat(self._output.fileno()).st_size > MAX_OUTPUT:
            return f"flooded its output with more than {MAX_OUTPUT // 2**20} MiB"
        return None

    def _check_limits(self) -> str | None:
        """Return a message if the worker has used too much memory or output, or else None."""
        if self._limit and memory.resident(self.pid) > self._limit:
            return OUT_OF_MEMORY
        return self._check_output_size()

    def _has_marked_set_up(self) -> bool:
        self._output.seek(0)
        return SET_UP_MARK in self._output.read(MAX_OUTPUT)

    def _output_tail(self) -> str:
        """Return the end of what the worker printed, without Paceline's own stack frames."""
        self._output.seek(max(0, os.fstat(self._output.fileno()).st_size - 2 * _TAIL_BYTES))
        tail = self._output.read(2 * _TAIL_BYTES).replace(SET_UP_MARK, b"")[-_TAIL_BYTES:]
        lines = tail.decode(errors="replace").strip().splitlines()
        own_frames = (f"{os.sep}runtime{os.sep}paceline{os.sep}", "<frozen ", "Extension modules:")
        return "\n".join(
            line for line in lines if not any(mark in line for mark in own_frames)
        ).strip()
