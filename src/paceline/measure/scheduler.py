"""Runs pair after pair on whatever is still undecided, until nothing is or the budget ends.

`priorities` chooses each pair's cases, and `requests` plans each reading. This module keeps track
of the budget and of the chance of a false block. It touches no process and no clock of its own.
"""

import collections
import contextlib
import functools
import math
import random
import threading
import time
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence

from msgspec import structs

from paceline.measure import priorities
from paceline.measure.allowances import Allowances
from paceline.measure.case_plan import Task
from paceline.measure.case_state import CaseState
from paceline.measure.hosts import Files, Group, PairHost
from paceline.measure.priorities import Batch, Candidate, Costs, Priority
from paceline.measure.readings import Cores, ReadingRequest
from paceline.measure.requests import RequestPlanner, Slot, may_be_due_to_method
from paceline.measure.scheduler_progress import SchedulerProgress
from paceline.measure.sweep import Sweep
from paceline.model.errors import BudgetEnded
from paceline.model.progress import Progress
from paceline.model.units import plural
from paceline.stats.paired import sequential
from paceline.system.worker_process import WorkerError
from paceline.worker import protocol

_LAST_SHARE = 0.1  # of the budget, which the noisiest operators do not get
_NOTABLE_SECONDS = 10.0  # after so long, the end of the sweep and a regression are announced
_CUT_READING_FACTOR = 4  # a reading that was cut short may have been in the first of its four calls


class Scheduler:
    """Measures cases until they are decided. The results end up in their states."""

    def __init__(
        self,
        states: Sequence[CaseState],
        host: PairHost,
        budget: float,
        progress: Progress,
        share: float = 1.0,
        clock: Callable[[], float] = time.monotonic,
        rng: random.Random | None = None,
        may_be_accepted: bool = False,
    ) -> None:
        """`share` is these cases' part of the whole suite's chance of a false block.

        If the host enforces a deadline, that ends the budget, even in the middle of a call. With
        `may_be_accepted`, no regression is taken to have settled the verdict.
        """
        self._states = [each for state in states for each in state.with_base_definition()]
        self._host, self._clock, self._rng = host, clock, rng or random.Random()
        self._budget, self._share, self._progress = budget, share, progress

        enforced = host.seconds_left()
        left = budget if enforced is None else enforced
        self._is_enforced, self._deadline = enforced is not None, clock() + left
        self._late_from = self._deadline - _LAST_SHARE * budget
        self._most_reading_seconds = math.inf
        count = max(1, sum(bool(state.tasks()) for state in self._states))
        self._planner = RequestPlanner(
            budget, left, count, len(host.free_cores()) > 1, host.can_move_threads(), self._rng
        )
        self._allowances = Allowances(self._states, budget, clock())

        self._costs = Costs(imports=dict(host.known_import_seconds()))
        self._sweep = Sweep()
        self._pairs_started = collections.Counter[Group]()
        self._open_trials = sum(state.open_trials() for state in self._states)
        self._counts = SchedulerProgress(self._states, progress)
        self._lock = threading.RLock()  # over the states and costs, while pairs run side by side
        self._is_stopped = self._has_regression = False
        self._began, self._may_be_accepted = clock(), may_be_accepted
        self._cut_seconds = 0.0  # of the longest reading that the end of the budget cut short
        self.seconds_short = 0.0  # after `run`: roughly how many more a pass would have needed

    def run(self) -> None:
        """Measure until every case is decided or the budget ends, and conclude all trials."""
        try:
            while batch := self._next_batch():
                group, began = batch.group, self._clock()
                assert isinstance(group, Group)
                self._run_pairs(group, batch)
                self._allowances.note_pair((batch.first or batch.rest)[0], self._clock() - began)
                weight = group.task.extra.time_weight if group.task.extra else 1.0
                spent = self._costs.spent.get(group, 0.0)
                self._costs.spent[group] = spent + weight * (self._clock() - began)
                if self._clock() > self._late_from:
                    for state in self._states:
                        state.is_late = True
        finally:  # also after a signal, so that the reports can say what is known
            self.seconds_short = self._estimate_seconds_short()
            for state in self._states:
                state.conclude(self._family())

    def run_one_pair(self, state: CaseState, task: Task, seconds: float) -> None:
        """Take one reading of about `seconds`, for a caller that decides itself when to stop."""
        self._deadline, self._most_reading_seconds = math.inf, seconds
        state.observed.use_plain_pairs()
        group = self._group_of(state, task)
        index = next(n for n, each in enumerate(self._states) if each is state)
        candidate = Candidate(index, group, Priority.PRECISION, state.case.file)
        self._run_pairs(group, Batch([candidate], []))

    def _seconds_left(self) -> float:
        return self._deadline - self._clock()

    def _family(self, more_trials: int = 0) -> float:
        """Return among how many trials the chance of a false block is divided."""
        return sequential.scaled_family_size(self._open_trials + more_trials, self._share)

    def _candidates(self) -> list[Candidate]:
        """Return a candidate for every task that any case still has."""
        candidates = [
            state.candidate(task, index, self._group_of(state, task))
            for index, state in enumerate(self._states)
            for task in state.tasks()
        ]
        ranked = priorities.without_common_entries(candidates)
        return priorities.merge_small_groups(ranked, self._costs, _on_all_cores)

    def _group_of(self, state: CaseState, task: Task) -> Group:
        """Return the group of the cases with which this one can share a pair for the task."""
        cores, is_traced = state.cores_for(task), state.is_traced(task)
        # Where starts are slow, a second group would cost more than its own cores would save.
        gains = self._planner.has_free_cores and not self._starts_slowly(state)
        if is_traced or (cores is Cores.OWN and not gains):
            cores = Cores.ALL
        key = state.own_process_key(task)
        return Group(task, files_run_by(state), key, state.case.suite, is_traced, cores)

    def _starts_slowly(self, state: CaseState) -> bool:
        return self._costs.to_start(state.case.file) > protocol.SLOW_START_SECONDS

    def _may_yet_block(self) -> bool:
        """Return whether the budget ends in a verdict, and no regression has settled it yet."""
        return self._is_enforced and (self._may_be_accepted or not self._has_regression)

    def _estimate_seconds_short(self) -> float:
        """Estimate how much longer it would take to settle whatever still prevents a pass."""
        usual = self._sweep.usual_seconds
        short = priorities.time_to_pass(self._candidates(), self._costs, usual)
        return short and short + _CUT_READING_FACTOR * self._cut_seconds

    def _next_batch(self) -> Batch | None:
        """Choose the next pair's cases, or return None if nothing that is wanted fits."""
        candidates = self._candidates()
        is_swept = not any(each.priority is Priority.SWEEP for each in candidates)
        if self._sweep.has_slower_set_up and is_swept and self._is_enforced:
            self._sweep.isolate_first_calls(self._states, self._costs, self._seconds_left())
            candidates = self._candidates()
        is_blocked = is_swept and self._is_enforced and not self._may_yet_block()
        candidates = self._allowances.admit(candidates, self._costs, self._clock(), is_blocked)
        self._note_end_of_sweep(candidates)
        if self._seconds_left() <= 0:
            # Which side is at fault decides the exit code, so that is still settled if it may be.
            urgent = [each for each in candidates if each.priority is Priority.OTHER_SIDE]
            candidates = [] if self._is_enforced else urgent
        batch = priorities.next_batch(
            candidates, self._costs, self._seconds_left(), self._budget, self._may_yet_block()
        )
        if batch:
            self._counts.begin(batch, candidates, self._seconds_left())
        return batch

    def _note_end_of_sweep(self, candidates: Sequence[Candidate]) -> None:
        """Note whether the sweep is still running, and announce the end of a long one."""
        unswept = {each.index for each in candidates if each.priority is Priority.SWEEP}
        has_just_ended = self._sweep.is_running and not unswept
        if has_just_ended and candidates and self._sweep.seconds > _NOTABLE_SECONDS:
            suspects = sum(each.priority is Priority.CONFIRM for each in candidates)
            first = f", starting with {plural(suspects, 'suspect')}" if suspects else ""
            self._progress.announce(f"Every case has been measured once. Deciding them{first}")
        self._sweep.is_running = bool(unswept)

    def _run_pairs(self, group: Group, batch: Batch) -> None:
        """Measure a batch on one pair, or on one for each free core if its cases allow that."""
        cases = [*batch.first, *batch.rest]
        cores: Sequence[int | None] = [None]
        if group.cores is not Cores.ALL:
            peak = max(self._states[each.index].observed.method.peak_bytes for each in cases)
            cores = self._host.free_cores(peak)[: None if group.cores is Cores.OWN else 1]
        self._counts.expect(batch, len(cores))
        jobs = []
        for number, core in enumerate(cores):
            # The side that starts first gets other pages of memory, so each does so equally often.
            self._pairs_started[group] += 1
            head_first, seed = self._pairs_started[group] % 2 == 1, self._rng.getrandbits(32)
            own = batch.for_pair(number)
            jobs.append(functools.partial(self._run_pair, group, own, core, head_first, seed))
        if len(jobs) > 1:
            self._host.run_side_by_side(jobs, self._stop)
        else:
            jobs[0]()

    def _stop(self) -> None:
        self._is_stopped = True

    def _run_pair(
        self, group: Group, batch: Batch, core: int | None, head_first: bool, seed: int
    ) -> None:
        """Start a pair, and measure the batch's cases on it until they or the time run out."""
        candidates = [*batch.first, *priorities.shuffled(batch.rest, random.Random(seed))]
        files = collections.Counter(each.file for each in candidates)  # of the cases still to come
        suspects, is_divided = list(batch.suspects), batch.is_divided
        ordered: Iterable[Candidate] = candidates
        if candidates[0].priority is Priority.SWEEP:
            ordered = priorities.sweep_order(candidates, lambda: self._sweep.seconds, self._enters)
        with self._host.open_pair(group, head_first, seed) as pair:
            for candidate in ordered:
                state, priority = self._states[candidate.index], candidate.priority
                left, reserve = self._seconds_left(), self._reserve(priority, batch, suspects)
                is_exempt = pair.has_cached_readings or priority is Priority.OTHER_SIDE
                if self._is_stopped or (left <= reserve and not is_exempt):
                    return
                if self._has_expired(candidate, group, is_divided):
                    continue
                with self._lock:
                    self._counts.before_reading(state)
                slot = Slot(group, pair, core, list(+files), len(candidates), reserve)
                try:
                    with self._stopping_short_by(reserve):
                        self._measure(candidate, slot)
                except BudgetEnded:
                    if priority.prevents_pass:
                        self._cut_seconds = max(self._cut_seconds, left - self._seconds_left())
                    return
                files[candidate.file] -= 1
                with self._lock:
                    self._costs.start = pair.costs.launch_seconds or self._costs.start
                    self._costs.imports |= pair.costs.import_seconds
                    self._counts.after_reading(state)
                    if priority is Priority.SWEEP and group.task in state.tasks():
                        now = state.candidate(group.task, candidate.index, group)
                        if priorities.is_worth_confirming_early(now) and self._is_enforced:
                            suspects.append(now)

    def _enters(self, candidate: Candidate) -> bool:
        return bool(self._states[candidate.index].observed.trace.entered)

    def _has_expired(self, candidate: Candidate, group: Group, is_divided: bool) -> bool:
        """Return whether a case of a batch no longer needs its reading, or has no time for it."""
        state = self._states[candidate.index]
        if self._allowances.has_expired(candidate, self._clock()):
            return True
        with self._lock:  # a pair beside this one may have decided it
            is_done = group.task not in state.tasks() or state.is_traced(group.task)
            if is_divided and candidate.priority is Priority.BOUND and not is_done:
                now = state.candidate(group.task, candidate.index, group)
                is_done = not now.priority.prevents_pass
            return group.cores is Cores.OWN and (is_done or state.observed.method.is_plain)

    def _reserve(self, priority: Priority, batch: Batch, suspects: Sequence[Candidate]) -> float:
        """Return the seconds of the budget that a reading has to leave for more urgent work."""
        if suspects:
            left = self._seconds_left()
            return priorities.time_to_confirm(suspects, self._costs, left, self._budget)
        return 0.0 if priority.prevents_pass else batch.reserve

    def _stopping_short_by(self, reserve: float) -> contextlib.AbstractContextManager[None]:
        """Bring an enforced deadline forward by `reserve` seconds, within a `with` block."""
        if reserve and self._is_enforced:
            return self._host.within(self._seconds_left() - reserve)
        return contextlib.nullcontext()

    def _measure(self, candidate: Candidate, slot: Slot) -> None:
        """Take and record a reading of one of the cases that share a pair."""
        state, group, pair = self._states[candidate.index], slot.group, slot.pair
        made: list[ReadingRequest] = []

        def request() -> ReadingRequest:
            made.append(self._request(state, group.task, candidate.priority, slot))
            return made[-1]

        try:
            kind = state.plan.kind_for(group.task)
            reading, seconds = pair.read(kind, state.case, slot.files, request)
        except WorkerError as error:
            was_at_once = any(each.at_once for each in made)
            self._record_failure(state, error, may_be_due_to_method(error, group, was_at_once))
        else:
            with self._recording(state):
                family, is_check = self._family(state.open_trials()), made[-1].is_check
                state.record(group.task, reading, family, seconds, is_check)
                if self._starts_slowly(state):
                    state.suspect_early()
                if state.is_regressed and self._is_enforced and not self._has_regression:
                    self._has_regression = True
                    if self._clock() - self._began > _NOTABLE_SECONDS:
                        self._progress.announce(f"Confirmed a regression of {state.case.name}")
            if candidate.priority is Priority.SWEEP:
                self._sweep.add(state, reading, seconds, made[-1].at_once)
        if group.files != "head's":  # there, a failure has to be compared with base's definition
            self._try_surviving_sides(state, slot)

    def _try_surviving_sides(self, state: CaseState, slot: Slot) -> None:
        """After a failure, run the case on the other side, whose worker may be slow to restart."""
        for role in slot.pair.surviving_sides():
            if state.failures and (task := Task(side=role)) in state.tasks():
                alone = self._request(state, task, Priority.OTHER_SIDE, slot)
                try:
                    reading = slot.pair.read_side(role, state.plan.main_kind, alone)
                except WorkerError as error:
                    self._record_failure(state, error, is_retried=False)
                else:
                    with self._recording(state):
                        state.record(task, reading, 1)

    def _record_failure(self, state: CaseState, error: WorkerError, is_retried: bool) -> None:
        """Record that a case failed, or have it tried again if the fault may not be its own."""
        with self._recording(state):
            if is_retried:
                state.retry_plainly()
                return
            state.record_failure(error.role, error.failure)
            if error.other_side and state.failures:
                state.record_failure(error.other_side.role, error.other_side.failure)
            if not self._is_enforced:  # one hang must not use up the others' time
                self._deadline += error.wasted

    @contextlib.contextmanager
    def _recording(self, state: CaseState) -> Iterator[None]:
        """Let the block change a state, and keep the count of open trials right."""
        both = state.with_base_definition()  # a skip on head wakes base's definition
        with self._lock:
            self._open_trials -= sum(each.open_trials() for each in both)
            try:
                yield
            finally:
                self._open_trials += sum(each.open_trials() for each in both)

    def _request(
        self, state: CaseState, task: Task, priority: Priority, slot: Slot
    ) -> ReadingRequest:
        deadline = min(self._deadline - slot.reserve, self._clock() + self._most_reading_seconds)
        with self._lock:
            return self._planner.request(
                state, task, priority, slot, self._seconds_left(), deadline
            )


def _on_all_cores(group: Hashable) -> Hashable:
    """Return the group that can measure the same cases without a core of their own."""
    assert isinstance(group, Group)
    return structs.replace(group, cores=Cores.ALL) if group.cores is Cores.OWN else group


def files_run_by(state: CaseState) -> Files:
    """Return whose benchmark files the two sides run for this case."""
    if state.plan.is_base_definition:
        return "base's"
    return "head's" if state.base_runs_heads else "own"
