"""The turns that workers take on one case: to calibrate it, warm it up and measure it."""

import math
import random
import time
from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from paceline.measure import yardstick
from paceline.measure.workers import Worker, ask_all
from paceline.model.cases import Case
from paceline.stats import calibration, rounds, stopping
from paceline.stats.calibration import Plan, Step
from paceline.stats.rounds import Round
from paceline.worker.platforms import scheduling
from paceline.worker.protocol import Slice

_REQUEST_NS = 50e6
_COUNTED_ROUNDS = 4
_STARVED = 0.3  # share of a slice spent waiting for cores
_PATIENCE_SECONDS = 15.0
_SETTLE_NS = 1.5e6


class Visit(Struct, frozen=True):
    """The terms on which a pair measures one case."""

    case: Case
    plan: Plan | None  # None until the first pair has calibrated it
    seed: int
    share: float  # seconds that it is worth spending, given what starting the pair cost
    allowance: float  # seconds that calibration may take on a side
    deadline: float
    precision: float  # the standard error that is good enough for one pair
    paced: bool = False  # whether to time the yardstick between rounds


def _slices(reply: dict[str, Any]) -> list[Slice]:
    return [Slice(*row) for row in reply["slices"]]


class Turns:
    """Strictly in alternation: a side that ran twice in a row would find its caches warm."""

    def __init__(self, workers: Sequence[Worker], visit: Visit, draw: random.Random) -> None:
        case = visit.case
        self._workers, self._case, self._draw = workers, case, draw
        self._order = draw.sample(range(len(workers)), len(workers))
        self._timeout = max(case.timeout, 1.0)  # one request makes many short calls
        # With many cases, waiting for calm must not take the budget.
        self._patience = 0.0 if case.steady else min(_PATIENCE_SECONDS, visit.allowance)
        self.paces: list[float] = []
        cores = scheduling.cores()
        # Where a worker that has split two cores keeps its calling thread.
        self._home = cores[0] if case.recipe is not None and len(cores) == 2 else None

    def __enter__(self) -> "Turns":
        return self

    def __exit__(self, *_: object) -> None:
        scheduling.pin(None)
        for worker in self._workers:
            worker.stand_still()

    def settle_in(self, plan: Plan | None) -> None:
        """An operator's set-up is so short that waking other cores would be most of it."""
        if self._case.steady and plan is not None:
            scheduling.pin(self._home)
            self.hand_over(plan)

    def _turn(self, calls: int, repeats: int = 1, **terms: object) -> list[list[Slice]]:
        replies = {
            index: self._workers[index].ask(
                "slices", self._timeout, calls=calls, repeats=repeats, **terms
            )
            for index in self._order
        }
        return [_slices(replies[index]) for index in sorted(replies)]

    def _round(self, calls: int, **terms: object) -> Round:
        return Round(calls, tuple(pieces[0] for pieces in self._turn(calls, 1, **terms)))

    def _repeat(self, calls: int, call_ns: float) -> list[Round]:
        """In requests short enough to stay inside any timeout."""
        step = math.ceil(_REQUEST_NS / call_ns)
        return [self._round(min(step, calls - done)) for done in range(0, calls, step)]

    def calibrate(self, visit: Visit) -> Plan:
        if self._case.warmup:
            first = max(1, *(piece.elapsed for piece in self._round(1).slices))
            self._repeat(self._case.warmup - 1, first)
        traces: list[list[Step]] = [[] for _ in self._workers]
        while turn := calibration.next_turn(traces, visit.allowance, len(scheduling.cores())):
            calls, repeats, together = turn
            if together:
                replies = ask_all(
                    self._workers,
                    "slices",
                    self._timeout,
                    calls=calls,
                    repeats=repeats,
                )
                sides = [_slices(reply) for reply in replies]
            else:
                sides = self._turn(calls, repeats)
            for trace, pieces in zip(traces, sides, strict=True):
                trace.extend(Step(calls, n, piece, together) for n, piece in enumerate(pieces))
        return calibration.plan_from(traces)

    def calibrate_steady(self) -> Plan:
        first = self._turn(1, 3)
        call_ns = max(min(map(rounds.own_time, pieces)) for pieces in first)
        calls = max(1, round(calibration.STEADY_SLICE_NS / call_ns))
        terms = {"calls": calls, "repeats": 2, "watch": True}
        replies = [worker.ask("slices", self._timeout, **terms) for worker in self._workers]
        busy = any(reply["busy"] for reply in replies)
        return calibration.steady_plan([*map(_slices, replies)], calls, busy)

    def warm_up(self, plan: Plan | None, asked: int | None) -> list[Round]:
        """Returns the calls that calibration found cold. With no plan, it has just made them."""
        if asked is not None:
            self._repeat(asked, plan.call_ns if plan else _REQUEST_NS / 10)
        if plan is None or asked is not None:
            return []
        self._repeat(self._case.warmup, plan.call_ns)
        warming = self._repeat(plan.warmup, plan.call_ns)
        # A random start keeps the rare slow calls from always falling just outside the rounds.
        self._repeat(self._draw.randrange(plan.period + 1), plan.call_ns)
        return warming

    def count(self, calls: int, visit: Visit) -> list[Round]:
        """Just so many calls, as opperf's users ask for."""
        parts = min(calls, _COUNTED_ROUNDS)
        self.paces += [yardstick.pace()] * visit.paced
        return [self._round((calls + part) // parts) for part in range(parts)]

    def measure(self, plan: Plan, visit: Visit) -> list[Round]:
        cores, steady = scheduling.cores(), self._case.steady
        cpu = self._draw.choice(cores) if plan.alone and cores else None
        if cpu is not None and self._home is not None:
            cpu = self._home
        quota = stopping.quota(plan, steady)
        terms = {"discard": plan.discard, "cpu": cpu, "threads": plan.threaded}
        taken: list[Round] = []
        # On the workers' core, the parent hands over without waking another one.
        scheduling.pin(cpu if self._home is None else self._home)
        self.hand_over(plan)
        if plan.turn_ns < stopping.NEVER_LEFT_ALONE_NS:  # moving to that core leaves caches cold
            self._round(
                math.ceil((plan.slice_ns if steady else _SETTLE_NS) / plan.call_ns), cpu=cpu
            )
        for _ in range(quota.batches):
            until, goal = time.monotonic() + visit.share, len(taken) + quota.rounds
            while len(taken) < goal or time.monotonic() < until:
                # An odd call keeps a rare slow one from always being among the discarded.
                odd = self._draw.randrange(2) if plan.discard and not steady else 0
                taken.append(self._round(plan.calls + odd, **terms))
                if visit.paced:
                    self.paces.append(yardstick.pace())
                if plan.threaded and rounds.disturbance(taken[-1]) > _STARVED:
                    self._await_calm(visit.deadline)
                if time.monotonic() > visit.deadline:
                    return taken
            if quota.batches > 1 and stopping.is_enough(taken, plan, quota, visit.precision):
                break
        return taken

    def hand_over(self, plan: Plan) -> None:
        """Only for built-in cases, which are known to do nothing between their calls."""
        if self._case.recipe is not None:
            for worker, other in zip(self._workers, reversed(self._workers), strict=True):
                worker.successor = other if plan.threaded else worker

    def _await_calm(self, deadline: float) -> None:
        """Threads that spin for each other on a crowded machine measure only the crowd."""
        while self._patience > 0 and time.monotonic() < deadline and scheduling.crowded():
            time.sleep(0.01)
            self._patience -= 0.01
