"""An operator of a built-in suite.

It does the same on every call, and thousands share the budget. So it needs almost no calibration,
and it is timed briefly on several set-ups, since each of those puts its buffers elsewhere.
"""

import random
import statistics
import time
from collections.abc import Sequence
from typing import Any, ClassVar

from msgspec import structs

from paceline.measure.kinds.built_in_call import BuiltInCall, BuiltInTimer, BuiltInTurns
from paceline.measure.readings import Reading, ReadingRequest
from paceline.measure.turns import Turns, slices_in
from paceline.model.cases import Case
from paceline.model.metrics import FIRST_CALL, GPU_TIMES, TIME, Metric
from paceline.stats.paired import calibration, rounds, stopping
from paceline.stats.paired.calibration import TimingPlan
from paceline.stats.paired.rounds import Round
from paceline.system.worker_process import Worker

_MOST_SET_UPS = 9
_SAMPLE_SECONDS, _ALL_SAMPLES_SECONDS = 0.02, 5.0  # for one operator, and for one sample of each


class Operator(BuiltInCall):
    precedence = 2
    may_never_settle = True  # among thousands, some never do
    start_share = 2.0  # it differs more between set-ups than between processes

    def takes(self, case: Case) -> bool:
        return case.steady

    def read(self, workers: Sequence[Worker], request: ReadingRequest) -> Reading:
        if request.unpaired:
            return _OperatorTimer(workers, request).read()
        return _time_several_set_ups(workers, request)

    def can_be_coarse(self, case: Case) -> bool:
        return False  # its ordinary reading is as short

    def sample_seconds(
        self, usual: float, calibration: TimingPlan | None, case_count: int
    ) -> float:
        return min(usual, _ALL_SAMPLES_SECONDS / case_count, _SAMPLE_SECONDS)


def _time_several_set_ups(workers: Sequence[Worker], request: ReadingRequest) -> Reading:
    """Time as many set-ups as the request has time for, and combine them into one reading."""
    until = min(time.monotonic() + request.seconds, request.deadline)
    rng = random.Random(request.seed)
    readings: list[Reading] = []
    while not readings or (len(readings) < _MOST_SET_UPS and time.monotonic() < until):
        request = structs.replace(request, seed=rng.getrandbits(32), seconds=0.0)
        readings.append(_OperatorTimer(workers, request).read())
        if readings[-1].is_void:
            return readings[-1]
        request = structs.replace(request, calibration=readings[-1].calibration, outputs_seed=None)
    first = readings[0]  # only this one shows a first compilation, and has the outputs
    values = [dict(side) for side in first.values]
    for metric in (TIME, *GPU_TIMES.values()):
        if all(metric in side for each in readings for side in each.values):
            times = [[side[metric] for side in each.values] for each in readings]
            for side, seconds in zip(values, rounds.combine_set_ups(times), strict=True):
                side[metric] = seconds
    return Reading(
        values,
        readings[-1].calibration,
        error=min(each.error for each in readings),
        outputs=first.outputs,
        outputs_seed=first.outputs_seed,
        suits=statistics.mode(each.suits for each in readings),
        peak_bytes=first.peak_bytes,
    )


class _OperatorTurns(BuiltInTurns):
    """A few short rounds, with no trace of the first calls and no waiting for a calm machine."""

    def __enter__(self) -> Turns:
        """Stay on one core from the start, since waking others would take most of the set-up."""
        if self._request.core is not None:
            return super().__enter__()
        if self._request.calibration is not None:
            self._host.pin(self._home_core)
            self._set_successors(self._request.calibration)
        return self

    def calibrate(self) -> TimingPlan:
        first = self._turn(calls=1, repeats=3)
        call_ns = max(min(map(rounds.own_time, slices)) for slices in first)
        calls = max(1, round(calibration.STEADY_SLICE_NS / call_ns))
        if self._request.core is not None:
            return calibration.steady_plan(self._turn(calls, repeats=2), calls, busy=False)
        arguments = {"calls": calls, "repeats": 2, "watch": True}
        replies = [worker.ask("slices", self._timeout, **arguments) for worker in self._workers]
        busy = any(reply["busy"] for reply in replies)
        return calibration.steady_plan([*map(slices_in, replies)], calls, busy)

    def _quota(self, plan: TimingPlan) -> stopping.RoundLimits:
        return stopping.round_limits(plan, steady=True)

    def _settling_ns(self, plan: TimingPlan) -> float:
        return plan.slice_ns

    def _calls_in_round(self, plan: TimingPlan) -> int:
        return plan.calls

    def _await_calm(self) -> None:
        pass


class _OperatorTimer(BuiltInTimer):
    """Times one set-up of an operator."""

    turns_type: ClassVar[type[Turns]] = _OperatorTurns

    def _summarise(
        self, plan: TimingPlan, warming: Sequence[Round], timed: Sequence[Round]
    ) -> Reading:
        # It has no rare slow calls of its own, so its totals would only add noise.
        return structs.replace(super()._summarise(plan, warming, timed), totals=())

    def _next_calibration(
        self, plan: TimingPlan, warming: Sequence[Round], timed: Sequence[Round]
    ) -> TimingPlan:
        return plan

    def _verification_key(self, reading: Reading) -> str:
        return ""  # once for all operators, since the check takes longer than timing one

    def _other_metrics(
        self, worker: Worker, reply: dict[str, Any], reading: Reading
    ) -> dict[Metric, float]:
        values = super()._other_metrics(worker, reply, reading)
        del values[FIRST_CALL]  # its set-up has called it, so that call is like any other
        return values


KIND = Operator()
