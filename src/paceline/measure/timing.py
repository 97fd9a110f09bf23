"""Times one case in workers that take turns."""

import contextlib
import math
import random
import time
from collections.abc import Sequence

from msgspec import Struct

from paceline.measure.readings import Reading, logged_values
from paceline.measure.workers import Worker, WorkerTrouble
from paceline.model.cases import Case
from paceline.model.metrics import TIME
from paceline.stats import calibration, rounds
from paceline.stats.calibration import Plan
from paceline.worker.platforms import scheduling
from paceline.worker.protocol import Slice

_ROUNDS = 8
_FEWEST_ROUNDS = 2
_CASE_NS = 0.5e9  # a side's share of a pair, beyond which long calls get fewer rounds
_PERIODS = 3
_PATIENCE = 2.5  # how much longer to go on while rounds are being disturbed


class Visit(Struct, frozen=True):
    """The terms on which a pair measures one case."""

    case: Case
    plan: Plan | None  # None until the first pair has calibrated it
    seed: int
    share: float  # seconds that it is worth spending, given what starting the pair cost
    allowance: float  # seconds that calibration may take on a side
    deadline: float


def time_case(workers: Sequence[Worker], visit: Visit) -> Reading:
    case, draw = visit.case, random.Random(visit.seed)
    try:
        for worker in draw.sample(workers, len(workers)):
            worker.ask("prepare", case.timeout, case=case.name, seed=visit.seed)
        turns = _Turns(workers, case, draw)
        plan = visit.plan or turns.calibrate(visit)
        if visit.plan:
            turns.warm_up(plan)
        seconds = rounds.seconds_per_call(turns.measure(plan, visit), keep_all=bool(plan.period))
        if visit.plan is None:
            for worker in workers:
                worker.ask("verify", case.timeout)
        logs = [worker.ask("finish", case.timeout)["logged"] for worker in workers]
    except WorkerTrouble:
        for worker in workers:  # the other side still has its tear-down to run
            with contextlib.suppress(WorkerTrouble):
                if worker.alive:
                    worker.ask("finish", case.timeout)
        raise
    values = [{TIME: each, **logged_values(log)} for each, log in zip(seconds, logs, strict=True)]
    return Reading(values, plan)


class _Turns:
    def __init__(self, workers: Sequence[Worker], case: Case, draw: random.Random) -> None:
        self._workers, self._case, self._draw = workers, case, draw
        self._order = draw.sample(range(len(workers)), len(workers))

    def _round(
        self,
        calls: int,
        repeats: int = 1,
        discard: int = 0,
        cpu: int | None = None,
        threads: bool = False,
    ) -> list[list[Slice]]:
        replies = {
            index: self._workers[index].ask(
                "slices",
                self._case.timeout,
                discard=discard,
                calls=calls,
                repeats=repeats,
                cpu=cpu,
                threads=threads,
            )
            for index in self._order
        }
        self._order.reverse()
        return [[Slice(*row) for row in replies[index]["slices"]] for index in sorted(replies)]

    def _repeat(self, calls: int, call_ns: float) -> None:
        """Untimed calls, in requests short enough to stay inside any timeout."""
        step = math.ceil(50e6 / call_ns)
        for done in range(0, calls, step):
            self._round(min(step, calls - done))

    def calibrate(self, visit: Visit) -> Plan:
        if self._case.warmup:
            first = max(pieces[0].elapsed for pieces in self._round(1))
            self._repeat(self._case.warmup - 1, max(first, 1))
        traces: list[list[tuple[int, Slice]]] = [[] for _ in self._workers]
        while step := calibration.next_slices(traces, visit.allowance):
            for trace, pieces in zip(traces, self._round(*step), strict=True):
                trace.extend((step[0], piece) for piece in pieces)
        return calibration.plan_from(traces, self._case.warmup)

    def warm_up(self, plan: Plan) -> None:
        # A random start keeps the rare slow calls from always falling just outside the rounds.
        settle = int(calibration.SLICE_NS / plan.call_ns) + self._draw.randrange(plan.period + 1)
        self._repeat(plan.warmup + settle, plan.call_ns)

    def measure(self, plan: Plan, visit: Visit) -> list[rounds.Round]:
        cores = scheduling.cores()
        cpu = self._draw.choice(cores) if plan.alone and cores else None
        calls = max(1, round(calibration.SLICE_NS / plan.call_ns))
        round_ns = (calls + plan.discard) * plan.call_ns
        wanted = max(
            min(_ROUNDS, int(_CASE_NS / round_ns)),
            int(visit.share * 1e9 / len(self._workers) / round_ns),
            math.ceil(_PERIODS * plan.period / calls),
            _FEWEST_ROUNDS,
        )
        taken: list[rounds.Round] = []
        clean = 0
        while clean < wanted and len(taken) < _PATIENCE * wanted:
            pieces = self._round(calls, 1, plan.discard, cpu, plan.threaded)
            taken.append(rounds.Round(calls, tuple(each[0] for each in pieces)))
            # A long slice is never left alone, and loses little once its waits are taken off.
            forgiving = plan.period or (not plan.threaded and round_ns > 10 * calibration.SLICE_NS)
            clean += bool(forgiving) or rounds.is_clean(taken[-1])
            if time.monotonic() > visit.deadline:
                break
        return taken
