"""Runs pair after pair, on whatever is still undecided, until nothing is or the budget ends."""

import collections
import contextlib
import functools
import math
import random
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Literal

from msgspec import Struct, field

from paceline.measure import bounds, priorities
from paceline.measure.case_state import CaseState, Task
from paceline.measure.pairs import Pair
from paceline.measure.priorities import Batch, Costs, Demand, Need
from paceline.measure.turns import Visit
from paceline.measure.visits import Look, Visitor, read_on
from paceline.model.errors import BudgetEnded
from paceline.model.progress import Progress
from paceline.model.sides import Side
from paceline.model.units import plural
from paceline.stats.paired import sequential
from paceline.system.worker_process import Worker, WorkerError
from paceline.system.workspace import Workspace

_SWEEP_SHARE = 0.2  # of the budget, unless calls are longer than that allows
_CALIBRATION_SHARE = 0.05  # of the budget, for each side
_SUSPECTS_ALLOWANCE = 0.2  # seconds of calibration, however many cases there are
_LAST_SHARE = 0.1  # of the budget, which the noisiest operators do not get
_START_SHARE = 0.5  # measure for at least this much of the time that a pair took to start
_STEADY_START_SHARE = 2.0  # an operator differs more between set-ups than between processes
_MEMORY_WEIGHT = 3  # a second spent on memory counts as so many, when groups share the time
_NOTABLE_SECONDS = 10.0  # a sweep that takes longer has shown its progress
_ISOLATING_SHARE = 0.2  # of the time that is left after the sweep
_CUT_VISITS = 4  # a visit that was cut short may have been in the first of its four calls
_USUAL_SECONDS = 0.1  # for a case, where none has been measured
_COARSE_ROUNDS, _COARSE_SECONDS = 3, 3.0  # at most, in a coarse visit after the sweep


class Sides(Struct, frozen=True):
    base: Side  # with its own benchmark files
    lent: Side  # base, with head's
    head: Side
    restored: tuple[Side, Side]  # base and head, both with base's files and `[env]`
    # Workers that found the cases and were slow to start, by suite. The first pair takes them over.
    started: dict[str, list[Worker]] = field(default_factory=dict)


class _Group(Struct, frozen=True):
    """Cases that one pair can serve."""

    task: Task
    files: Literal["head's", "base's", "own"]  # whose benchmark files the sides run
    alone: str | None  # the name of a case that needs a pair to itself
    suite: str


class Scheduler:
    def __init__(
        self,
        contests: Sequence[CaseState],
        sides: Sides,
        budget: float,
        workspace: Workspace,
        progress: Progress,
        share: float = 1.0,
    ) -> None:
        """`share` is these contests' part of the suite's chance of a false block.

        Where the workspace has a deadline, that ends the budget, even in the middle of a call.
        """
        self._contests = [each for contest in contests for each in contest.with_base_definition()]
        self._sides, self._share, self._budget = sides, share, budget
        self._workspace, self._progress = workspace, progress
        left = workspace.seconds_left()
        self._is_enforced, left = left is not None, budget if left is None else left
        self._deadline, self._visit_seconds = time.monotonic() + left, math.inf
        self._late = self._deadline - _LAST_SHARE * budget
        count = max(1, sum(bool(contest.tasks()) for contest in self._contests))
        self._allowance = _CALIBRATION_SHARE * budget / count
        self._slot = _SWEEP_SHARE * left / count
        self._draw, self._costs = random.Random(), Costs()
        self._started = collections.Counter[_Group]()
        self._family = sum(contest.open_trials() for contest in self._contests)
        self._done = 0  # for the progress: cases that are decided or, during the sweep, measured
        self._swept, self._sweep_seconds = 0, 0.0  # visits, and their time without the starts
        self._is_sweeping, self._has_slower_set_up = True, False
        self._cut_seconds = 0.0  # the longest visit that the end of the budget has cut short
        self.seconds_short = 0.0  # after `run`: roughly how many more a pass would have needed
        for workers in sides.started.values():
            self._costs.imports |= workers[0].loaded

    def run(self) -> None:
        try:
            while batch := self._next_batch():
                group, began = batch.group, time.monotonic()
                assert isinstance(group, _Group)
                self._run_pair(group, batch, None)
                seconds = (time.monotonic() - began) * (_MEMORY_WEIGHT ** (group.task == "memory"))
                self._costs.spent[group] = self._costs.spent.get(group, 0.0) + seconds
                for contest in self._contests if time.monotonic() > self._late else ():
                    contest.late = True
        finally:  # also after a signal, so that the reports can say what is known
            usual = self._sweep_seconds / self._swept if self._swept else _USUAL_SECONDS
            short = priorities.time_to_pass(self._demands(), self._costs, usual)
            self.seconds_short = short and short + _CUT_VISITS * self._cut_seconds
            for contest in self._contests:
                contest.conclude(self._whole_family())

    def one_pair(self, contest: CaseState, task: Task, look: Look | None, seconds: float) -> None:
        """For a caller that has its own rule for when to stop. The timing gets about `seconds`."""
        self._deadline, self._visit_seconds = math.inf, seconds
        group = _group_of(contest, task)
        index = next(n for n, each in enumerate(self._contests) if each is contest)
        demand = Demand(index, group, Need.PRECISION, contest.case.file)
        self._run_pair(group, Batch([demand], []), look)

    def _whole_family(self, own: int = 0) -> float:
        return sequential.whole_family(self._family + own, self._share)

    def _left(self) -> float:
        return self._deadline - time.monotonic()

    def _demands(self) -> list[Demand]:
        return [
            contest.demand(task, index, _group_of(contest, task))
            for index, contest in enumerate(self._contests)
            for task in contest.tasks()
        ]

    def _may_block(self) -> bool:
        return self._is_enforced and not any(each.is_regressed for each in self._contests)

    def _next_batch(self) -> Batch | None:
        demands = self._demands()
        if self._has_slower_set_up and not any(each.need is Need.SWEEP for each in demands):
            self._isolate_first_calls()
            demands = self._demands()
        self._note_progress(demands)
        if self._left() <= 0:  # who is at fault decides the exit code, so that is settled if it may
            demands = [d for d in demands if d.need is Need.BLAME and not self._is_enforced]
        terms = self._left(), self._budget, self._may_block()
        return priorities.next_batch(demands, self._costs, *terms)

    def _isolate_first_calls(self) -> None:
        """One case of each benchmark, as far as the time allows, since each needs a new pair."""
        room, self._has_slower_set_up = _ISOLATING_SHARE * self._left(), False
        by_benchmark = {each.case.benchmark: each for each in reversed(self._contests)}
        for contest in by_benchmark.values() if self._is_enforced else ():
            cost = self._costs.to_start(contest.case.file) + contest.visit_seconds.get("time", 0.0)
            if cost < room and not (contest.case.needs_own_process or contest.troubles):
                contest.isolate_first_call()
                room -= cost

    def _note_progress(self, demands: Sequence[Demand]) -> None:
        unswept = {each.index for each in demands if each.need is Need.SWEEP}
        if self._is_sweeping and demands and not unswept and self._sweep_seconds > _NOTABLE_SECONDS:
            suspects = sum(each.need is Need.CONFIRM for each in demands)
            first = f", starting with {plural(suspects, 'suspect')}" * bool(suspects)
            self._progress.stage(f"Every case has been measured once. Deciding them{first}")
        self._is_sweeping = bool(unswept)
        self._done = len(self._contests) - len(unswept or {each.index for each in demands})

    def _run_pair(self, group: _Group, batch: Batch, look: Look | None) -> None:
        base = self._sides.lent if group.files == "head's" else self._sides.base
        base, head = self._sides.restored if group.files == "base's" else (base, self._sides.head)
        sides = {"base": [base], "head": [head]}.get(group.task, [base, head])
        # The side that starts first gets other pages of memory, so each does so equally often.
        self._started[group] += 1
        sides = sides[:: -1 if self._started[group] % 2 else 1]
        demands = [*batch.first, *self._draw.sample(batch.rest, len(batch.rest))]
        files = collections.Counter(each.file for each in demands)  # of the cases still to come
        suspects = list(batch.suspects)
        started = self._take_over(group)
        with Pair(sides, self._draw.getrandbits(32), self._workspace, started) as pair:
            visitor = Visitor(pair, sides, self._workspace, look)
            is_sweep = demands[0].need is Need.SWEEP
            swept = priorities.sweep_order(demands, lambda: self._sweep_seconds)
            for demand in swept if is_sweep else demands:
                contest, left = self._contests[demand.index], self._left()
                spare = 0.0 if demand.need.prevents_pass else batch.spare
                if suspects:
                    spare = priorities.time_to_confirm(suspects, self._costs, left, self._budget)
                if left <= spare and not (visitor.reports.have_run or demand.need is Need.BLAME):
                    break
                self._progress.measuring(self._done, len(self._contests), contest.case.name)
                terms = functools.partial(self._visit, contest, pair, len(demands), spare)
                try:
                    with self._leaving(spare):
                        self._serve(demand, group, visitor, list(+files), terms)
                except BudgetEnded:
                    if demand.need.prevents_pass:
                        self._cut_seconds = max(self._cut_seconds, left - self._left())
                    return
                files[demand.file] -= 1
                self._costs.start = pair.bare_start or self._costs.start
                self._costs.imports |= pair.imports
                self._done += demand.need is Need.SWEEP or not contest.tasks()
                if demand.need is Need.SWEEP and group.task in contest.tasks():
                    now = contest.demand(group.task, demand.index, group)
                    suspects += [now] if now.need is Need.CONFIRM and self._may_block() else []

    def _take_over(self, group: _Group) -> list[Worker]:
        """Only the first pair can use those workers, and they must not stay resident after it."""
        fits = (group.task, group.files, group.alone) == ("time", "own", None)
        taken = self._sides.started.pop(group.suite, []) if fits else []
        while self._sides.started:
            for worker in self._sides.started.popitem()[1]:
                worker.close()
        return taken

    def _leaving(self, spare: float) -> contextlib.AbstractContextManager[None]:
        if spare and self._is_enforced:
            return self._workspace.within(self._left() - spare)
        return contextlib.nullcontext()

    def _serve(
        self,
        demand: Demand,
        group: _Group,
        visitor: Visitor,
        files: Sequence[str],
        terms: Callable[[Need], Visit],
    ) -> None:
        contest, task = self._contests[demand.index], group.task
        with self._recording(contest):
            reading, seconds = visitor.read(contest, task, files, lambda: terms(demand.need))
            contest.record(task, reading, self._whole_family(contest.open_trials()), seconds)
            if demand.need is Need.SWEEP:
                self._has_slower_set_up |= bounds.may_hide_first_call(reading.set_ups)
                self._swept, self._sweep_seconds = self._swept + 1, self._sweep_seconds + seconds
        # After a failure, the other side's worker is there already, and may be slow to start again.
        for worker in visitor.workers if group.files != "head's" else ():
            if worker.alive and (role := worker.side.role) in contest.tasks():
                with self._recording(contest):
                    contest.record(role, read_on([worker], role, contest, terms(Need.BLAME)), 1)

    @contextlib.contextmanager
    def _recording(self, contest: CaseState) -> Iterator[None]:
        own = contest.with_base_definition()  # a skip on head brings that into play
        self._family -= sum(each.open_trials() for each in own)
        try:
            yield
        except WorkerError as failure:
            contest.record_trouble(failure.role, failure.trouble)
            if not self._is_enforced:  # one hang must not use up the others' time
                self._deadline += failure.wasted
        finally:
            self._family += sum(each.open_trials() for each in own)

    def _visit(self, contest: CaseState, pair: Pair, count: int, spare: float, need: Need) -> Visit:
        """`count` cases share the pair. This one must leave `spare` seconds of the budget."""
        case, seed = contest.case, self._draw.getrandbits(32)
        share = _STEADY_START_SHARE if case.steady else _START_SHARE
        share *= pair.start_seconds / count
        slot, allowance = None, self._allowance
        if need <= Need.SWEEP:
            share = min(share, self._slot)
            slot = None if case.steady or contest.focus.sampling else self._slot
        elif contest.traits and contest.stays_coarse(need):
            rounds = min(_COARSE_ROUNDS * contest.traits.round_seconds, _COARSE_SECONDS)
            slot = max(self._slot, rounds)
        elif need is Need.CONFIRM:
            allowance = max(allowance, min(_SUSPECTS_ALLOWANCE, self._left() / 20 / count))
        return Visit(
            case,
            contest.plan,
            seed,
            share,
            allowance,
            min(self._deadline - spare, time.monotonic() + self._visit_seconds),
            contest.precision(),
            slot=slot,
            traits=contest.traits,
            first_call_suffices=need is Need.CONFIRM,
            inputs=contest.inputs_to_compare(seed),
        )


def _group_of(contest: CaseState, task: Task) -> _Group:
    case = contest.case
    alone = (
        case.name if case.needs_own_process or (contest.is_isolated and task == "time") else None
    )
    alone = case.file if case.program else alone
    if contest.is_base_definition:
        return _Group(task, "base's", alone, case.suite)
    return _Group(task, "head's" if contest.lent else "own", alone, case.suite)
