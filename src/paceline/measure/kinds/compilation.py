"""What it costs to compile a case that uses `torch.compile` or `jax.jit`, and what that gains.

The case's main kind finds out that it may compile. It is then set up again here after every compile
cache has been emptied, so that no earlier case of the process changes its counts or times.
"""

import contextlib
from collections.abc import Sequence
from typing import Any

from paceline.measure.kinds import Kind
from paceline.measure.readings import Reading, ReadingRequest
from paceline.model.cases import Case
from paceline.model.metrics import (
    COMPILE_TIME,
    GRAPH_BREAKS,
    RECOMPILATIONS,
    SPEEDUP,
    WARM_COMPILE_TIME,
    Metric,
)
from paceline.system.worker_process import Worker, WorkerError, receive_all
from paceline.worker.compilers.session import JAX

# The calls after the first in which recompilations are counted, and how many if they are long.
_CALLS, _FEW_CALLS, _LONG_CALL_SECONDS = 10, 2, 0.5
_START_SECONDS = 600.0
_COUNTED = {"graph_breaks": GRAPH_BREAKS, "recompilations": RECOMPILATIONS}


class Compilation(Kind):
    is_extra = True

    def takes(self, case: Case) -> bool:
        return bool(case.compilers)

    def expected_metrics(self, case: Case) -> Sequence[Metric]:
        has_breaks = any(name != JAX for names in case.compilers.values() for name in names)
        counts = [*[GRAPH_BREAKS] * has_breaks, RECOMPILATIONS]
        return [*counts, COMPILE_TIME, WARM_COMPILE_TIME, SPEEDUP]

    def read(self, workers: Sequence[Worker], request: ReadingRequest) -> Reading:
        """Measure one side after the other. A side that compiles nothing has no values."""
        sides = {worker: _Side(worker, request) for worker in workers}
        compiling = [each for each in request.in_running_order(workers) if sides[each].compilers]
        try:
            for worker in compiling:
                worker.send("compiler", action="empty_caches", compilers=sides[worker].compilers)
            receive_all(compiling, max(_START_SECONDS, request.case.timeout))
            for worker in compiling:
                sides[worker].measure()
        except WorkerError as error:
            # The case itself works, and its other results must not be lost with these.
            why = f"its compilation could not be measured on {error.role}: {error.failure.cause}"
            return Reading([{} for _ in workers], unmeasured={RECOMPILATIONS: why})
        values = [sides[worker].values for worker in workers]
        for metric in (WARM_COMPILE_TIME, SPEEDUP):
            if any(side and metric not in side for side in values):
                values = [{m: v for m, v in side.items() if m != metric} for side in values]
        return Reading(values, events=[sides[worker].events for worker in workers])


class _Side:
    """Takes one side's part of a reading, on a worker whose compile caches are empty."""

    def __init__(self, worker: Worker, request: ReadingRequest) -> None:
        self._worker, self._request, self._case = worker, request, request.case
        self._timeout = 2 * self._case.timeout  # its other readings may have found a cache filled
        self.compilers = self._case.compilers.get(worker.side.role, ())
        self.values: dict[Metric, float] = {}
        self.events: dict[Metric, list[tuple[str, str]]] = {}

    def measure(self) -> None:
        """Set the case up cold, and then once more with the disk cache that this has filled."""
        self._set_up()
        if cold := self._ask("compiled"):
            self.values[COMPILE_TIME] = cold["seconds"]
            self._count()
            if not self._case.cold and self._wants(SPEEDUP):
                speedup = self._ask("speedup")["speedup"]
                self.values |= {SPEEDUP: speedup} if speedup else {}
        self._worker.ask("finish", self._timeout)
        if cold and self._wants(WARM_COMPILE_TIME):
            with contextlib.suppress(WorkerError):  # a process may allow one set-up only
                self._ask("keep_disk_cache")
                self._set_up()
                if warm := self._ask("compiled"):
                    self.values[WARM_COMPILE_TIME] = warm["seconds"]
                self._worker.ask("finish", self._timeout)

    def _set_up(self) -> None:
        """Set the case up and make its first call."""
        case, known = self._case, self._request.calibration or self._request.rough
        fresh = known.fresh if known and known.fresh is not None else case.may_use_up
        arguments = {"seed": self._request.seed, "recipe": case.recipe, "fresh": fresh}
        self._worker.ask("prepare", self._timeout, case=case.name, **arguments)

    def _count(self) -> None:
        """Make as many further calls as the other side does, and count what has happened so far."""
        plan, rough = self._request.calibration, self._request.rough
        seconds = plan.call_ns / 1e9 if plan else rough.round_seconds / 2 if rough else 0.0
        calls = _FEW_CALLS if seconds > _LONG_CALL_SECONDS else _CALLS
        if not self._case.cold:
            self._worker.ask("slices", calls * self._timeout, calls=calls, repeats=1)
        reply = self._ask("compiled")
        for key, metric in _COUNTED.items():
            if reply[key] is not None:
                self.events[metric] = [(text, identity) for text, identity in reply[key]]
                self.values[metric] = float(len(reply[key]))

    def _wants(self, metric: Metric) -> bool:
        return self._request.only is None or metric in self._request.only

    def _ask(self, action: str) -> dict[str, Any]:
        return self._worker.ask("compiler", _CALLS * self._timeout, action=action)


KIND = Compilation()
