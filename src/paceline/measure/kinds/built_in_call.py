"""A model or a kernel of a built-in suite: a timed call that also obeys the suite's settings."""

import math
import random
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from msgspec import structs

from paceline.measure.generation import TokenTimer, calls_for_tail
from paceline.measure.kinds.timed_call import CallTimer, TimedCall
from paceline.measure.readings import Reading, ReadingRequest
from paceline.measure.turns import Turns
from paceline.model.cases import Case
from paceline.model.metrics import COMPUTE_TIME, TAIL_LATENCY, TIME, Metric
from paceline.stats.paired import rounds, stopping
from paceline.stats.paired.calibration import TimingPlan
from paceline.stats.paired.rounds import Round
from paceline.stats.paired.sequential import SequentialTest
from paceline.system.worker_process import Worker

_PROFILED_NS, _MOST_PROFILED_CALLS = 5e6, 50  # for the framework's own profiler
_COUNTED_ROUNDS = 4  # into which a fixed number of calls is divided
_TAIL_CALLS = 20  # the fewest that have a 95th percentile


class BuiltInCall(TimedCall):
    precedence = 1

    def takes(self, case: Case) -> bool:
        return case.recipe is not None

    def read(self, workers: Sequence[Worker], request: ReadingRequest) -> Reading:
        return BuiltInTimer(workers, request).read()

    def is_redundant(
        self, case: Case, metric: Metric, trials: Mapping[Metric, SequentialTest]
    ) -> bool:
        """Keep all of a model's metrics, its first call included."""
        return case.level != "model" and super().is_redundant(case, metric, trials)

    def is_worth_storing(
        self, case: Case, metric: Metric, samples: Mapping[Metric, Sequence[float]]
    ) -> bool:
        return case.level == "model" or super().is_worth_storing(case, metric, samples)

    def sample_seconds(
        self, usual: float, calibration: TimingPlan | None, case_count: int
    ) -> float:
        """Lengthen a sample up to tenfold, so that it has enough calls to show a tail."""
        if calibration is None:
            return usual
        return max(usual, min(_TAIL_CALLS * calibration.call_ns / 1e9, 10 * usual))


class BuiltInTurns(Turns):
    """Turns for work that is known to do nothing between its calls, so need not be stopped."""

    def __init__(
        self, workers: Sequence[Worker], request: ReadingRequest, rng: random.Random
    ) -> None:
        super().__init__(workers, request, rng)
        self._settings = workers[0].side.suite_settings
        self.tokens = TokenTimer(workers, request, len(self._cores))
        # A worker that has divided two cores among its threads keeps its calling thread here.
        self._home_core = self._cores[0] if len(self._cores) == 2 else None

    def warm_up(self) -> list[Round]:
        """Make the number of warm-up calls that the suite's settings name, if they name one."""
        if self._settings.warmup is None:
            return super().warm_up()
        known = self._request.calibration
        self._repeat(self._settings.warmup, known.call_ns if known else None)
        return []

    def measure(self, plan: TimingPlan) -> list[Round]:
        """Time the rounds, and the tokens in them if the case generates any."""
        if not self._case.new_tokens or self._request.is_check:
            return self._measure_calls(plan)
        self.tokens.begin()
        timed = self._measure_calls(plan)
        # Otherwise later readings use one core, and this one's tokens would only add their noise.
        if not self.are_threads_starved(timed):
            self.tokens.collect(plan, self._order)
        return timed

    def _quota(self, plan: TimingPlan) -> stopping.RoundLimits:
        """Take enough rounds for the tail of the tokens' times, if the case generates any."""
        usual = super()._quota(plan)
        needed = math.ceil(calls_for_tail(self._case.new_tokens) / plan.calls)
        if needed <= usual.rounds:
            return usual
        batches = max(1, usual.rounds * usual.batches // needed)
        return stopping.RoundLimits(needed, usual.enough, batches)

    def _measure_calls(self, plan: TimingPlan) -> list[Round]:
        """Time exactly the number of calls that the suite's settings name, as opperf does."""
        if self._settings.runs is None:
            return super().measure(plan)
        calls = self._settings.runs or 1
        parts = min(calls, _COUNTED_ROUNDS)
        if self._request.unpaired:
            self.paces += self._host.paces(1)
        return self._rounds([(calls + part) // parts for part in range(parts)])

    def _take_cores(self, plan: TimingPlan, core: int | None) -> int | None:
        self._host.pin(core if self._home_core is None else self._home_core)
        self._set_successors(plan)
        return core if core is None or self._home_core is None else self._home_core

    def _set_successors(self, plan: TimingPlan) -> None:
        """Have threaded workers hand their cores straight to each other, and others never stop."""
        for worker, other in zip(self._workers, reversed(self._workers), strict=True):
            worker.successor = other if plan.threaded else worker


class BuiltInTimer(CallTimer):
    """Adds a model's tail and its tokens' times, and any time in kernels that is asked for."""

    turns_type: ClassVar[type[Turns]] = BuiltInTurns

    def _is_judged_on_totals(self, plan: TimingPlan) -> bool:
        has_fixed_calls = self._workers[0].side.suite_settings.runs is not None
        return has_fixed_calls or super()._is_judged_on_totals(plan)

    def _next_calibration(
        self, plan: TimingPlan, warming: Sequence[Round], timed: Sequence[Round]
    ) -> TimingPlan:
        if self._workers[0].side.suite_settings.warmup is not None:
            plan = structs.replace(plan, warmup=0)  # the calibrated warm-up is never run
        return super()._next_calibration(plan, warming, timed)

    def _summarise(
        self, plan: TimingPlan, warming: Sequence[Round], timed: Sequence[Round]
    ) -> Reading:
        reading = super()._summarise(plan, warming, timed)
        if self._case.level == "model":
            for side, tail in zip(reading.values, rounds.tail_seconds(timed), strict=True):
                side[TAIL_LATENCY] = tail
        assert isinstance(self._turns, BuiltInTurns)
        of_tokens = self._turns.tokens.values([side[TIME] for side in reading.values])
        for side, values in zip(reading.values, of_tokens, strict=True):
            side |= values
        return reading

    def _other_metrics(
        self, worker: Worker, reply: dict[str, Any], reading: Reading
    ) -> dict[Metric, float]:
        values = super()._other_metrics(worker, reply, reading)
        if worker.side.suite_settings.profiler and reading.calibration:
            runs = min(_MOST_PROFILED_CALLS, math.ceil(_PROFILED_NS / reading.calibration.call_ns))
            seconds = worker.ask("profile", self._case.timeout, runs=runs)["seconds"]
            if seconds > 0:
                values[COMPUTE_TIME] = seconds
        return values


KIND = BuiltInCall()
