"""All that measuring asks of the machine that the workers run on.

The parent calls a host of its own directly, and a device's through ssh. So arguments and results
are plain data, and a worker is known by a number that the parent gives it.
"""

from __future__ import annotations

import math
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

from paceline.worker import speed_probe
from paceline.worker.machine_lock import MachineLock
from paceline.worker.platforms import load, memory, processes, scheduling
from paceline.worker.scratch import Scratch
from paceline.worker.supervision import ENDED, OUT_OF_TIME, Supervised


class Exchange(NamedTuple):
    """A request, and the wait for its reply."""

    worker: int
    request: dict[str, Any]
    timeout: float
    successor: int | None


class Host:
    def __init__(self, scratch: Scratch) -> None:
        self._scratch = scratch
        self._workers: dict[int | None, Supervised] = {}
        self._lock = MachineLock()

    def start(
        self, worker: int, argv: list[str], env: dict[str, str], cwd: str, limit: int | None
    ) -> None:
        self._workers[worker] = Supervised(argv, env, cwd, limit, self._scratch)

    def pid(self, worker: int) -> int:
        return self._workers[worker].pid

    def send(self, worker: int, request: dict[str, Any], successor: int | None) -> None:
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
        """`left` is what remains of the budget, in seconds, where that is enforced."""
        others = [self._workers[each] for each in busy if each in self._workers]
        deadline = math.inf if left is None else time.monotonic() + left
        return self._workers[worker].receive(
            timeout, self._workers.get(successor), others, deadline
        )

    def converse(
        self, rounds: Sequence[Sequence[Exchange]], paced: bool, left: float | None
    ) -> tuple[list[dict[str, Any]], list[float]]:
        """One exchange after another, with no network between them, up to the first error.

        Returns the replies and, if `paced`, the yardstick's time after each round.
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
                paces.append(speed_probe.pace())
        return replies, paces

    def pause(self, worker: int) -> None:
        processes.pause_group(self._workers[worker].pid)

    def end(self, worker: int) -> None:
        if worker in self._workers:
            self._workers.pop(worker).close()

    def cores(self) -> list[int]:
        return scheduling.cores()

    def pin(self, cpu: int | None) -> None:
        scheduling.pin(cpu)

    def can_share_a_core(self) -> bool:
        return scheduling.can_share_a_core()

    def await_calm(self, seconds: float) -> float:
        """Returns how long other programs went on wanting the cores."""
        waited = 0.0
        while waited < seconds and scheduling.crowded():
            time.sleep(0.01)
            waited += 0.01
        return waited

    def paces(self, count: int) -> list[float]:
        return [speed_probe.pace() for _ in range(count)]

    def free_memory(self) -> int | None:
        return memory.available()

    def load(self) -> Sequence[float]:
        return load.read()

    def lock(self, job: str, who: str, wait: bool) -> tuple[str, str]:
        return self._lock.take(job, who, wait)

    def unlock(self) -> None:
        self._lock.release()
