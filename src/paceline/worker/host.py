"""Everything that measuring needs from the machine that the workers run on.

The parent calls its own host directly, and a device's through ssh. So arguments and results are
plain data, and each worker is known by a number that the parent gives it.
"""

from __future__ import annotations

import math
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

from paceline.worker import speed_probe
from paceline.worker.machine_lock import MachineLock
from paceline.worker.platforms import load, memory, scheduling
from paceline.worker.scratch import Scratch
from paceline.worker.supervision import ENDED, OUT_OF_TIME, SupervisedWorker


class Exchange(NamedTuple):
    """One request to a worker, with how long to wait for the reply."""

    worker: int
    request: dict[str, Any]
    timeout: float
    successor: int | None  # the worker that gets the next request


class Host:
    """Starts and talks to the workers on this machine, and reports on its cores and memory."""

    def __init__(self, scratch: Scratch) -> None:
        self._scratch = scratch
        self._workers: dict[int | None, SupervisedWorker] = {}
        self._lock = MachineLock()

    def start(
        self,
        worker: int,
        argv: list[str],
        env: dict[str, str],
        cwd: str,
        limit: int | None,
        start_seconds: float,
    ) -> None:
        """Start a worker process, which may use `limit` bytes of memory."""
        self._workers[worker] = SupervisedWorker(
            argv, env, cwd, limit, start_seconds, self._scratch
        )

    def pid(self, worker: int) -> int:
        return self._workers[worker].pid

    def named_pipe(self, worker: int) -> str:
        """Return the path of a pipe through which a worker can pass the turn to another."""
        return self._workers[worker].named_pipe()

    def send(self, worker: int, request: dict[str, Any], successor: int | None) -> None:
        """Send a request without waiting. `successor` is the worker that gets the next one."""
        if worker in self._workers:
            self._workers[worker].send(request, self._workers.get(successor))

    def receive(
        self,
        worker: int,
        timeout: float,
        successor: int | None,
        busy: Sequence[int],
        left: float | None,
    ) -> dict[str, Any]:
        """Wait for a worker's reply, while checking the limits of the other `busy` workers.

        `left` is the seconds that remain of the budget, or None if that is not enforced.
        """
        others = [self._workers[each] for each in busy if each in self._workers]
        deadline = math.inf if left is None else time.monotonic() + left
        return self._workers[worker].receive(
            timeout, self._workers.get(successor), others, deadline
        )

    def run_exchanges(
        self, rounds: Sequence[Sequence[Exchange]], paced: bool, left: float | None
    ) -> tuple[list[dict[str, Any]], list[float]]:
        """Run rounds of exchanges in order, with no network between them, up to the first error.

        Return the replies and, if `paced`, the speed probe's seconds after each round.
        """
        began = time.monotonic()
        replies: list[dict[str, Any]] = []
        paces: list[float] = []
        for exchanges in rounds:
            for worker, request, timeout, successor in exchanges:
                self.send(worker, request, successor)
                rest = None if left is None else began + left - time.monotonic()
                if rest is not None and rest < 0:
                    return [*replies, {"error": ENDED, "message": OUT_OF_TIME}], paces
                replies.append(self.receive(worker, timeout, successor, (), rest))
                if "error" in replies[-1]:
                    return replies, paces
            if paced:
                paces.append(speed_probe.time_fixed_work())
        return replies, paces

    def pause(self, worker: int) -> None:
        """Stop a worker and its children from running until its next request."""
        self._workers[worker].pause()

    def end(self, worker: int) -> None:
        """Kill a worker and its children, and remove its files."""
        if worker in self._workers:
            self._workers.pop(worker).close()

    def abandon_waits(self) -> None:
        """Make every wait for a reply end as if the budget had, in whichever thread it is."""
        for worker in list(self._workers.values()):
            worker.is_abandoned = True

    def cores(self) -> list[int]:
        """Return the cores that work can be pinned to."""
        return scheduling.cores()

    def pin(self, cpu: int | None) -> None:
        """Pin the calling thread to one core, or unpin it with None."""
        scheduling.pin(cpu)

    def can_share_a_core(self, commands: bool = False) -> bool:
        """Return whether both sides' calls, or their `commands`, may be measured on one core."""
        return scheduling.can_share_a_core(commands)

    def wait_for_idle_cores(self, seconds: float) -> float:
        """Wait up to `seconds` for other programs to leave the cores. Return the time waited."""
        waited = 0.0
        while waited < seconds and scheduling.others_want_cores():
            time.sleep(0.01)
            waited += 0.01
        return waited

    def has_busy_cores(self) -> bool:
        """Return whether other programs want the cores now, and go on doing so for a moment."""
        for pause in (0.0, 0.001, 0.004, 0.015):
            time.sleep(pause)
            if not scheduling.others_want_cores():
                return False
        return True

    def paces(self, count: int) -> list[float]:
        """Run the speed probe `count` times, and return the seconds of each."""
        return [speed_probe.time_fixed_work() for _ in range(count)]

    def free_memory(self) -> int | None:
        """Return the bytes of memory that are still available, if that is known."""
        return memory.available()

    def load(self) -> Sequence[float]:
        """Return the fields of `load.Load`: who has used the cores so far."""
        return load.read()

    def lock(self, job: str, who: str, wait: bool) -> tuple[str, str]:
        """Take the machine's lock for a job, and return what `MachineLock.take` does."""
        return self._lock.take(job, who, wait)

    def unlock(self) -> None:
        """Release the machine's lock, if this host holds it."""
        self._lock.release()
