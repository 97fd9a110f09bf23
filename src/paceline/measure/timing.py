"""Times one case in workers that take turns."""

import contextlib
import math
import random
import statistics
import time
from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from paceline.measure import yardstick
from paceline.measure.readings import Reading, logged_values
from paceline.measure.workers import Worker, WorkerTrouble, ask_all
from paceline.model.cases import Case
from paceline.model.metrics import (
    COMPILE_TIME,
    COMPUTE_TIME,
    FIRST_CALL,
    TAIL_LATENCY,
    TIME,
    Metric,
)
from paceline.stats import calibration, rounds
from paceline.stats.calibration import Plan, Step
from paceline.stats.rounds import Round
from paceline.worker.platforms import scheduling
from paceline.worker.protocol import Slice

_ROUNDS = 16
_FEWEST_ROUNDS = 4
_CASE_NS = 30e6  # a side's share of a pair, beyond which long calls get fewer rounds
_REQUEST_NS = 50e6
_PERIODS = 2
_MOST_BATCHES = 3  # while rounds are disturbed or scattered, a pair takes as many again
_MOST_THREADED_BATCHES = 8
_FEWEST_THREADED_ROUNDS = 8
_LONG_TURN_NS = 0.25e9
_STARVED = 0.3  # share of a slice spent waiting for cores
_PATIENCE_SECONDS = 15.0
_STEADY_PATIENCE_SECONDS = 0.2
_SETTLE_NS = 1.5e6
_NEVER_LEFT_ALONE_NS = 20e6
_PROFILED_NS = 5e6
_MOST_PROFILED = 50


class Visit(Struct, frozen=True):
    """The terms on which a pair measures one case."""

    case: Case
    plan: Plan | None  # None until the first pair has calibrated it
    seed: int
    share: float  # seconds that it is worth spending, given what starting the pair cost
    allowance: float  # seconds that calibration may take on a side
    deadline: float
    precision: float  # the standard error that is good enough for one pair
    rounds: int | None = None  # the most in a batch, where thousands of cases share the time
    paced: bool = False  # whether to time the yardstick between rounds


def time_case(workers: Sequence[Worker], visit: Visit) -> Reading:
    case, draw, settings = visit.case, random.Random(visit.seed), workers[0].side.suite_settings
    try:
        prepared = {
            worker: worker.ask(
                "prepare", case.timeout, case=case.name, seed=visit.seed, recipe=case.recipe
            )
            for worker in draw.sample(workers, len(workers))
        }
        turns = _Turns(workers, visit, draw)
        counted = case.recipe is not None and settings.runs is not None
        if visit.plan is None:
            plan = next_plan = turns.calibrate_steady() if case.steady else turns.calibrate(visit)
        else:
            plan = next_plan = visit.plan
        warming = turns.warm_up(
            plan if visit.plan else None, settings.warmup if case.recipe else None
        )
        measured = turns.count(settings.runs or 1, visit) if counted else turns.measure(plan, visit)
        if visit.plan is not None and not case.steady:
            next_plan = calibration.revise(plan, warming, measured)
        extras = [_extras(worker, case, prepared[worker], plan) for worker in workers]
        for worker in workers:
            # Looking through every loaded file takes longer than timing an operator does.
            if visit.plan is None and not (case.steady and worker.verified):
                worker.verified = worker.ask("verify", case.timeout) is not None
        logs = [worker.ask("finish", case.timeout)["logged"] for worker in workers]
    except WorkerTrouble:
        for worker in workers:  # the other side still has its tear-down to run
            with contextlib.suppress(WorkerTrouble):
                if worker.alive:
                    worker.ask("finish", case.timeout)
        raise
    # A slice with a rare slow call in it is the likeliest to be disturbed, so totals keep those.
    kept = rounds.undisturbed(measured)
    totals = rounds.total_seconds(kept if plan.threaded else measured)
    seconds = totals if plan.period or counted else rounds.typical_seconds(kept)
    if case.recipe is not None and case.level == "model":
        for extra, tail in zip(extras, rounds.tail_seconds(measured), strict=True):
            extra[TAIL_LATENCY] = tail
    sides = zip(seconds, extras, logs, strict=True)
    values = [{TIME: each, **extra, **logged_values(log)} for each, extra, log in sides]
    paced = turns.paces and rounds.mostly_computes(kept)
    # An operator has no rare slow calls of its own, so its totals would only add noise.
    return Reading(
        values,
        next_plan,
        () if case.steady else totals,
        statistics.median(turns.paces) if paced else None,
    )


def _extras(
    worker: Worker, case: Case, prepared: dict[str, Any], plan: Plan
) -> dict[Metric, float]:
    """What a built-in suite measures besides the time."""
    found = {COMPILE_TIME: prepared["compile"]} if prepared["compile"] else {}
    if case.recipe is not None and case.level == "model":
        found[FIRST_CALL] = prepared["first_call"]
    if case.recipe is not None and worker.side.suite_settings.profiler:
        runs = min(_MOST_PROFILED, math.ceil(_PROFILED_NS / plan.call_ns))
        seconds = worker.ask("profile", case.timeout, runs=runs)["seconds"]
        found |= {COMPUTE_TIME: seconds} if seconds > 0 else {}
    return found


def _slices(reply: dict[str, Any]) -> list[Slice]:
    return [Slice(*row) for row in reply["slices"]]


class _Turns:
    """Strictly in alternation: a side that ran twice in a row would find its caches warm."""

    def __init__(self, workers: Sequence[Worker], visit: Visit, draw: random.Random) -> None:
        case = visit.case
        self._workers, self._case, self._draw = workers, case, draw
        self._order = draw.sample(range(len(workers)), len(workers))
        self._timeout = max(case.timeout, 1.0)  # one request makes many short calls
        # With many cases, waiting for calm must not take the budget.
        self._patience = min(_STEADY_PATIENCE_SECONDS if case.steady else _PATIENCE_SECONDS, visit.allowance)
        self.paces: list[float] = []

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
        return calibration.steady_plan(self._turn(calls, 3) if calls > 1 else first, calls)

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
        parts = min(calls, _FEWEST_ROUNDS)
        self.paces += [yardstick.pace()] * visit.paced
        return [self._round((calls + part) // parts) for part in range(parts)]

    def measure(self, plan: Plan, visit: Visit) -> list[Round]:
        cores = scheduling.cores()
        cpu = self._draw.choice(cores) if plan.alone and cores else None
        wanted = max(
            min(_ROUNDS, int(_CASE_NS / plan.turn_ns)),
            math.ceil(_PERIODS * plan.period / plan.calls),
            min(_FEWEST_ROUNDS, math.ceil(1e9 / plan.turn_ns)),
        )
        # A long slice is always disturbed, and loses little once its waits are taken off.
        forgiving = not plan.threaded and (plan.period or plan.turn_ns > _NEVER_LEFT_ALONE_NS)
        enough = wanted // 2 + 1
        if visit.rounds:
            wanted = min(wanted, visit.rounds)
            enough = wanted // 2 + 1
        elif plan.threaded and plan.turn_ns < _LONG_TURN_NS:
            enough = max(enough, _FEWEST_THREADED_ROUNDS)
        terms = {"discard": plan.discard, "cpu": cpu, "threads": plan.threaded}
        taken: list[Round] = []
        # On the workers' core, the parent hands over without waking another one.
        scheduling.pin(cpu)
        try:
            if plan.turn_ns < _NEVER_LEFT_ALONE_NS:  # moving to that core leaves caches cold
                self._round(math.ceil(_SETTLE_NS / plan.call_ns), cpu=cpu)
            for _ in range(_MOST_THREADED_BATCHES if plan.threaded else _MOST_BATCHES):
                until = time.monotonic() + visit.share
                goal = len(taken) + wanted
                while len(taken) < goal or time.monotonic() < until:
                    # An odd call keeps a rare slow one from always being among the discarded.
                    calls = plan.calls + (self._draw.randrange(2) if plan.discard else 0)
                    taken.append(self._round(calls, **terms))
                    if visit.paced:
                        self.paces.append(yardstick.pace())
                    if plan.threaded and rounds.disturbance(taken[-1]) > _STARVED:
                        self._await_calm(visit.deadline)
                    if time.monotonic() > visit.deadline:
                        return taken
                kept = taken if forgiving else rounds.undisturbed(taken)
                if len(kept) >= enough and rounds.uncertainty(kept) < visit.precision:
                    break
        finally:
            scheduling.pin(None)
        return taken

    def _await_calm(self, deadline: float) -> None:
        """Threads that spin for each other on a crowded machine measure only the crowd."""
        while self._patience > 0 and time.monotonic() < deadline and scheduling.crowded():
            time.sleep(0.01)
            self._patience -= 0.01
