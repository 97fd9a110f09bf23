"""The turns that workers take on one case: to calibrate it, warm it up and measure it."""

import math
import random
import time
from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from paceline.measure.readings import Traits
from paceline.model.cases import Case
from paceline.stats.paired import calibration, rounds, stopping
from paceline.stats.paired.calibration import Plan, Step
from paceline.stats.paired.rounds import Round
from paceline.system.worker_process import Worker, ask_all, ask_in_turn
from paceline.worker.protocol import Slice

_REQUEST_NS = 50e6
_COUNTED_ROUNDS = 4
_STARVED = 0.3  # share of a slice spent waiting for cores
_PATIENCE_SECONDS = 15.0
_SETTLE_NS = 1.5e6
_TRIP_NS = 1e9  # the most that a device measures before it reports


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
    slot: float | None = None  # seconds, for a visit that is coarse unless calibrating fits in
    traits: Traits | None = None  # from an earlier coarse visit
    first_call_suffices: bool = False  # a suspect needs no more precision than that gives
    inputs: int | None = None  # the seed of the set-up, where the outputs are to be compared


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
        self._host, self._is_remote = workers[0].host, workers[0].side.remote is not None
        self._cores = cores = self._host.cores()
        # Where a worker that has split two cores keeps its calling thread.
        self._home = cores[0] if case.recipe is not None and len(cores) == 2 else None

    def __enter__(self) -> "Turns":
        return self

    def __exit__(self, *_: object) -> None:
        self._host.pin(None)
        for worker in self._workers:
            worker.stand_still()

    def settle_in(self, plan: Plan | None) -> None:
        """An operator's set-up is so short that waking other cores would be most of it."""
        if self._case.steady and plan is not None:
            self._host.pin(self._home)
            self.hand_over(plan)

    def _turns(
        self, counts: Sequence[int], repeats: int, paced: bool = False, **terms: object
    ) -> list[list[list[Slice]]]:
        """For each count of calls, each side's slices."""
        requests = ({"op": "slices", "calls": n, "repeats": repeats, **terms} for n in counts)
        asks = [[(self._workers[i], each, self._timeout) for i in self._order] for each in requests]
        replies, paces = ask_in_turn(asks, paced)
        self.paces += paces
        sides = range(len(self._workers))
        return [
            [_slices(replies[start + self._order.index(side)]) for side in sides]
            for start in range(0, len(replies), len(sides))
        ]

    def _turn(self, calls: int, repeats: int) -> list[list[Slice]]:
        return self._turns([calls], repeats)[0]

    def _rounds(self, counts: Sequence[int], paced: bool = False, **terms: object) -> list[Round]:
        turns = zip(counts, self._turns(counts, 1, paced, **terms), strict=True)
        return [Round(calls, tuple(pieces[0] for pieces in sides)) for calls, sides in turns]

    def _repeat(self, calls: int, call_ns: float) -> list[Round]:
        """In requests short enough to stay inside any timeout."""
        step = math.ceil(_REQUEST_NS / call_ns)
        return self._rounds([min(step, calls - done) for done in range(0, calls, step)])

    def calibrate(self, visit: Visit) -> Plan:
        if self._case.warmup:
            first = max(1, *(piece.elapsed for piece in self._rounds([1])[0].slices))
            self._repeat(self._case.warmup - 1, first)
        traces: list[list[Step]] = [[] for _ in self._workers]
        while turn := calibration.next_turn(traces, visit.allowance, len(self._cores)):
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

    def round_on_one_core(self, cpu: int) -> Round:
        terms = {"calls": 1, "repeats": 1, "renew": False, "cpu": cpu}
        replies = ask_all(self._workers, "slices", len(self._workers) * self._timeout, **terms)
        return Round(1, tuple(_slices(reply)[0] for reply in replies))

    def sample_coarsely(self, first: Round | None, until: float) -> list[Round]:
        """As few rounds as show a gross change. `first` is one that has been taken already."""
        if self._case.warmup:
            self._repeat(self._case.warmup, _REQUEST_NS / 10)
        taken = [first] if first and not self._case.warmup else []
        cpu, core = None, self._draw.choice(self._cores) if self._cores else None
        while step := stopping.next_coarse_round(taken, time.monotonic() >= until):
            if taken and all(map(rounds.runs_alone, taken[-1].slices)):
                self._host.pin(cpu := core)
            calls, discard = step
            taken += self._rounds([calls], discard=discard, cpu=cpu, renew=False)
        return stopping.alike(taken)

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
        self.paces += self._host.paces(1) if visit.paced else []
        return self._rounds([(calls + part) // parts for part in range(parts)])

    def measure(self, plan: Plan, visit: Visit) -> list[Round]:
        cores, steady = self._cores, self._case.steady
        cpu = self._draw.choice(cores) if plan.alone and cores else None
        if cpu is not None and self._home is not None:
            cpu = self._home
        quota = stopping.quota(plan, steady)
        terms = {"discard": plan.discard, "cpu": cpu, "threads": plan.threaded}
        taken: list[Round] = []
        # On the workers' core, the parent hands over without waking another one.
        self._host.pin(cpu if self._home is None else self._home)
        self.hand_over(plan)
        settling = [math.ceil((plan.slice_ns if steady else _SETTLE_NS) / plan.call_ns)]
        settling *= plan.turn_ns < stopping.NEVER_LEFT_ALONE_NS
        if not self._is_remote:  # moving to that core leaves caches cold
            self._rounds(settling, cpu=cpu)
        waking = settling * self._is_remote  # and so does each wait for the network
        # An odd call keeps a rare slow one from always being among the discarded.
        odd = 2 if plan.discard and not steady else 1
        for _ in range(quota.batches):
            until, goal = time.monotonic() + visit.share, len(taken) + quota.rounds
            while len(taken) < goal or time.monotonic() < until:
                at_once = range(self._at_once(plan, goal - len(taken), until))
                counts = [plan.calls + self._draw.randrange(odd) for _ in at_once]
                taken += self._rounds([*waking, *counts], visit.paced, **terms)[len(waking) :]
                if plan.threaded and rounds.disturbance(taken[-1]) > _STARVED:
                    self._await_calm(visit.deadline)
                if time.monotonic() > visit.deadline:
                    return taken
            if quota.batches > 1 and stopping.is_enough(taken, plan, quota, visit.precision):
                break
        return taken

    def _at_once(self, plan: Plan, owed: int, until: float) -> int:
        """A device gets many rounds a trip, so that no wait for the network lies between them."""
        if not self._is_remote:
            return 1
        round_ns = plan.turn_ns * len(self._workers)
        wanted = max(owed, (until - time.monotonic()) * 1e9 / round_ns)
        return max(1, math.ceil(min(wanted, _TRIP_NS / round_ns)))

    def hand_over(self, plan: Plan) -> None:
        """Only for built-in cases, which are known to do nothing between their calls."""
        if self._case.recipe is not None:
            for worker, other in zip(self._workers, reversed(self._workers), strict=True):
                worker.successor = other if plan.threaded else worker

    def _await_calm(self, deadline: float) -> None:
        """Threads that spin for each other on a crowded machine measure only the crowd."""
        self._patience -= self._host.await_calm(min(self._patience, deadline - time.monotonic()))
