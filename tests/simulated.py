"""A simulated machine, on which the real scheduler plays whole comparisons in milliseconds."""

import contextlib
import math
import random
from collections.abc import Sequence
from dataclasses import dataclass, field

from stats.simulation import WORKLOADS

from paceline.measure.case_plan import CasePlan
from paceline.measure.case_state import CaseState
from paceline.measure.outcomes import results_of
from paceline.measure.readings import Reading
from paceline.measure.scheduler import Scheduler
from paceline.measure.verdict import overall_verdict, worst_first
from paceline.model.cases import Case
from paceline.model.errors import BudgetEnded
from paceline.model.metrics import TIME
from paceline.model.progress import Progress
from paceline.model.results import ROLES
from paceline.system.worker_process import WorkerError, WorkerFailure
from paceline.worker import protocol

# For each of ten real workloads, its pairs' log ratios: of the typical times, and of the totals.
RECORDED_NOISE = [[[shift / 1e6 for shift in pair] for pair in pairs] for pairs in WORKLOADS]
_PAIR_ERROR = 0.056  # the least that a real pair claims, which makes a pass no easier than it is


@dataclass
class Workload:
    """How a case behaves on the simulated machine."""

    case: Case
    noise: Sequence[Sequence[float]] = ((0.0,),)  # the pairs to draw from
    factor: float = 1.0  # head's time over base's
    seconds: float = 0.1  # that a reading takes
    others: dict = field(default_factory=dict)  # base's and head's values of other metrics
    crashes_on: Sequence[str] = ()
    hangs_on: Sequence[str] = ()


@dataclass
class Event:
    """A reading that was begun."""

    pair: int  # counted from 1
    case: str
    kind: str
    sides: tuple[str, ...]  # in the order in which they started


class Machine:
    """Stands in for the host and the clock. Time passes only as workers start and measure."""

    def __init__(self, workloads, rng, start_seconds, deadline):
        self.workloads = {each.case.name: each for each in workloads}
        self.rng, self.start_seconds, self._deadline = rng, start_seconds, deadline
        self.now, self.pairs, self.events = 0.0, 0, []

    def spend(self, seconds):
        if self._deadline is not None and self.now + seconds > self._deadline:
            self.now = max(self.now, self._deadline)
            raise BudgetEnded("the budget ran out")
        self.now += seconds

    @contextlib.contextmanager
    def open_pair(self, group, head_first, seed):
        self.pairs += 1
        sides = [role for role in ROLES if group.task.side in (None, role)]
        yield _Pair(self, sides[::-1] if head_first else sides)

    def free_cores(self, pair_bytes=0):
        return []

    def can_move_threads(self):
        return False

    def known_import_seconds(self):
        return {}

    def seconds_left(self):
        return None if self._deadline is None else self._deadline - self.now

    @contextlib.contextmanager
    def within(self, seconds):
        outer, self._deadline = self._deadline, self.now + seconds
        try:
            yield
        finally:
            self._deadline = outer


class _Pair:
    has_cached_readings = False

    def __init__(self, machine, sides):
        self._machine, self._sides, self._alive = machine, sides, []
        self.costs = self
        self.start_seconds, self.launch_seconds, self.import_seconds = 0.0, 0.0, {}

    def read(self, kind, case, files, request):
        machine = self._machine
        if self._alive != self._sides:
            machine.spend(machine.start_seconds)
            self._alive = list(self._sides)
            self.start_seconds = self.launch_seconds = machine.start_seconds
        began = machine.now
        return self._measure(self._sides, kind, request()), machine.now - began

    def surviving_sides(self):
        return list(self._alive)

    def read_side(self, role, kind, request):
        return self._measure([role], kind, request)

    def _measure(self, sides, kind, request):
        machine, case = self._machine, request.case
        workload = machine.workloads[case.name]
        machine.events.append(Event(machine.pairs, case.name, type(kind).__name__, tuple(sides)))
        for role in sides:
            if role in workload.crashes_on:
                self._alive.remove(role)
                raise WorkerError(role, WorkerFailure(protocol.RAISED, "was killed by SIGSEGV"))
            if role in workload.hangs_on:
                machine.spend(case.timeout)
                self._alive.remove(role)
                failure = WorkerFailure(protocol.RAISED, "timed out", timed_out=True)
                raise WorkerError(role, failure, wasted=case.timeout)
        machine.spend(workload.seconds)
        if kind.is_extra:
            pairs = {m: workload.others.get(m, (1e9, 1e9)) for m in kind.expected_metrics(case)}
            totals = []
        else:
            shifts = machine.rng.choice(workload.noise)
            typical, *totals = (workload.factor * math.exp(shift) for shift in shifts)
            pairs = {TIME: (1.0, typical)}
        values = [
            {m: pair[ROLES.index(role)] for m, pair in pairs.items()} for role in sorted(sides)
        ]
        return Reading(values, totals=totals and [1.0, *totals], error=_PAIR_ERROR)


@dataclass
class Played:
    """How a simulated comparison ended."""

    exit_code: int
    results: list  # the worst first
    events: list[Event]
    seconds: float
    seconds_short: float

    def result(self, case, metric="time"):
        [found] = [each for each in self.results if (each.case, each.metric) == (case, metric)]
        return found


def play(
    workloads,
    budget,
    rng=None,
    start_seconds=0.3,
    enforced=True,
    may_be_accepted=False,
    progress=None,
    **plan,
):
    """Compare the workloads at a threshold of 2%. The gate's deadline is `enforced`.

    `plan` has further fields of every case's plan.
    """
    rng = rng or random.Random(0)
    machine = Machine(workloads, rng, start_seconds, budget if enforced else None)
    states = [CaseState(CasePlan(each.case, each.case, {"*": 0.02}, **plan)) for each in workloads]
    scheduler = Scheduler(
        states,
        machine,
        budget,
        progress or Progress(),
        clock=lambda: machine.now,
        rng=rng,
        may_be_accepted=may_be_accepted,
    )
    scheduler.run()
    results = worst_first([result for state in states for result in results_of(state, ())])
    _, exit_code = overall_verdict(results, (), strict=False)
    return Played(exit_code, results, machine.events, machine.now, scheduler.seconds_short)
