"""Measures one side alone, for the store: each sample of a case comes from a fresh process."""

import random
import statistics
import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from msgspec import structs

from paceline.measure.commands import run_command
from paceline.measure.pairs import Pair, measure_peak_memory, value_case
from paceline.measure.programs import Reports
from paceline.measure.readings import Reading
from paceline.measure.timing import time_case
from paceline.measure.turns import Visit
from paceline.model.cases import Case
from paceline.model.errors import BudgetEnded
from paceline.model.metrics import CPU_TIME, PEAK_MEMORY, TIME, Metric
from paceline.model.progress import Progress
from paceline.model.sides import Side
from paceline.stats.paired.calibration import Plan
from paceline.stats.paired.rounds import WAITING_SHARE
from paceline.system.worker_process import Worker, WorkerError, WorkerFailure
from paceline.system.workspace import Workspace

_CALIBRATION_SHARE = 0.05  # of the budget
_TIMING_SHARE = 0.25
# With no other side to cancel the noise, a sample has to outlast a neighbour's short bursts.
_SAMPLE_SECONDS = 0.1
_PACES = 50
_OPERATOR_SECONDS, _OPERATORS_SECONDS = 0.02, 5.0  # a sample of one, and of them all
_TAIL_CALLS = 20


@dataclass
class Sampled:
    case: Case
    samples: dict[Metric, list[float]] = field(default_factory=dict)
    paces: list[float] = field(default_factory=list)  # for work that mostly computes
    ratios: dict[Metric, tuple[float, float]] = field(default_factory=dict)  # and their errors
    trouble: WorkerFailure | None = None
    plan: Plan | None = None
    seconds: float = 0.0  # spent on all its samples
    unseen: str | None = None  # as in `Reading`

    def unreached(self) -> list[Metric]:
        """The metrics that there was no time for."""
        if self.trouble or (self.case.program and self.samples):
            return []
        return [metric for metric in self.case.expected_metrics if metric not in self.samples]


class Sampler:
    def __init__(self, side: Side, budget: float, workspace: Workspace, progress: Progress) -> None:
        self._side, self._budget = side, budget
        self._workspace, self._progress = workspace, progress
        self._deadline = time.monotonic() + budget
        self._draw = random.Random()

    def sample(self, cases: Sequence[Sampled], count: int) -> int:
        """Add `count` samples to each, or as many as the budget allows, but one at least.

        Only the workspace's own deadline can leave a case with none.
        """
        for done in range(count):
            if done and time.monotonic() > self._deadline:
                return done
            try:
                for weighing in (False, True):
                    for group in self._groups(cases, weighing):
                        self._in_one_process(group, weighing, cases, done / count, count)
            except BudgetEnded:
                return done
        return count

    def _groups(self, cases: Sequence[Sampled], weighing: bool) -> list[list[Sampled]]:
        running = [each for each in cases if each.trouble is None]
        if weighing:  # a command is weighed as it is timed
            running = [each for each in running if each.case.memory and not each.case.command]
            # An operator allocates the same every time.
            running = [e for e in running if not (e.case.steady and PEAK_MEMORY in e.samples)]
        self._draw.shuffle(running)
        programs: dict[str, list[Sampled]] = {}
        for each in running:
            if each.case.program:
                programs.setdefault(each.case.file, []).append(each)
        running = [each for each in running if not each.case.program]
        alone = [[each] for each in running if each.case.needs_own_process]
        together: dict[str, list[Sampled]] = {}
        for each in running:
            if not each.case.needs_own_process:
                together.setdefault(each.case.suite, []).append(each)
        return [*together.values(), *programs.values(), *alone]

    def _in_one_process(
        self,
        group: list[Sampled],
        weighing: bool,
        cases: Sequence[Sampled],
        done: float,
        count: int,
    ) -> None:
        files, reports = {each.case.file for each in group}, Reports()
        with Pair([self._side], self._draw.getrandbits(32), self._workspace) as process:
            for each in group:
                self._progress.measuring(int(done * len(cases)), len(cases), each.case.name)
                began = time.monotonic()
                try:
                    if each.case.program:
                        reading = reports.read(process.workers_for("", ()), [each.case])
                    else:
                        workers = process.ready_for(each.case, files)
                        began = time.monotonic()  # the start is every case's
                        reading = self._read(workers, each, weighing, len(cases), count)
                except WorkerError as failure:
                    each.trouble = failure.trouble
                    self._deadline += failure.wasted
                    continue
                if reading.is_cold and not each.case.cold:  # another case may have warmed it
                    each.case = structs.replace(each.case, cold=True)
                    self._in_one_process([each], weighing, cases, done, count)
                    continue
                each.seconds += time.monotonic() - began
                each.plan, each.unseen = reading.plan or each.plan, reading.unseen or each.unseen
                each.paces += [reading.pace] if reading.pace else []
                for metric, value in reading.values[0].items():
                    each.samples.setdefault(metric, []).append(value)

    def _read(
        self, workers: Sequence[Worker], each: Sampled, weighing: bool, cases: int, count: int
    ) -> Reading:
        seed = self._draw.getrandbits(32)
        if each.case.command is not None:
            return _paced_command(workers, each.case, seed)
        if each.case.metric is not None:
            return value_case(workers, each.case, seed)
        if weighing:
            return measure_peak_memory(workers, each.case, seed)
        seconds = min(_SAMPLE_SECONDS, _TIMING_SHARE * self._budget / (cases * count))
        if each.case.steady:
            seconds = min(seconds, _OPERATORS_SECONDS / cases, _OPERATOR_SECONDS)
        elif each.case.recipe and each.plan:  # enough calls to show a tail
            seconds = max(seconds, min(_TAIL_CALLS * each.plan.call_ns / 1e9, 10 * seconds))
        allowance = _CALIBRATION_SHARE * self._budget / cases
        terms = each.case, each.plan, seed, seconds, allowance, self._deadline
        return time_case(
            workers,
            Visit(
                *terms,
                precision=1.0,
                paced=True,
            ),
        )


def _paced_command(workers: Sequence[Worker], case: Case, seed: int) -> Reading:
    """The yardstick cannot run meanwhile without disturbing the command, so before and after."""
    before = workers[0].host.paces(_PACES)
    reading = run_command(workers, [case], seed)
    after, [values] = workers[0].host.paces(_PACES), reading.values
    if values.get(CPU_TIME, values[TIME]) < WAITING_SHARE * values[TIME]:
        return reading
    return Reading(reading.values, pace=statistics.fmean(map(statistics.median, (before, after))))
