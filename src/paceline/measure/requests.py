"""Decides how long and how precise each reading of a comparison is, and how it is taken."""

import random
from collections.abc import Sequence
from dataclasses import dataclass

from msgspec import structs

from paceline.measure.case_plan import MAIN_TASK, Task
from paceline.measure.case_state import CaseState
from paceline.measure.hosts import Group, RunningPair
from paceline.measure.priorities import Priority
from paceline.measure.readings import Cores, ReadingRequest
from paceline.system.worker_process import WorkerError
from paceline.worker import protocol

_SWEEP_SHARE = 0.2  # of the budget, unless calls are longer than that allows
_HURRIED_SECONDS = 1.0  # with less for each case, the sweep sets both sides up at the same time
_CALIBRATION_SHARE = 0.05  # of the budget, for each side
_SUSPECT_CALIBRATION_SECONDS = 0.2  # that a suspect gets, however many cases there are
_COARSE_ROUNDS, _COARSE_SECONDS = 3, 3.0  # at most, in a coarse reading after the sweep


@dataclass(frozen=True)
class Slot:
    """A case's place in a running pair."""

    group: Group
    pair: RunningPair
    core: int | None  # that the pair measures on, unless it has all
    files: Sequence[str]  # for the pair to import, should it have to start
    case_count: int  # that share the pair
    reserve: float  # seconds of the budget that the reading has to leave


@dataclass(frozen=True)
class RequestPlanner:
    """Makes the requests of one comparison."""

    budget: float
    sweep_budget: float  # the seconds that were left when the sweep began
    case_count: int
    has_free_cores: bool  # more than one
    can_move_threads: bool
    rng: random.Random

    def request(
        self,
        state: CaseState,
        task: Task,
        priority: Priority,
        slot: Slot,
        left: float,
        deadline: float,
    ) -> ReadingRequest:
        """Return the request for a case's next reading, with `left` seconds of the budget."""
        plan, method, seed = state.plan, state.observed.method, self.rng.getrandbits(32)
        is_check, is_judged = state.is_check(task), plan.goal.keep_sampling is None
        is_sweep = priority <= Priority.SWEEP or slot.group.is_traced
        # A case is worth measuring for a share of its part in the time that its pair took to start.
        seconds = plan.main_kind.start_share * slot.pair.costs.start_seconds / slot.case_count
        coarse_seconds = self._coarse_seconds(state, priority, is_sweep)
        is_hurried = coarse_seconds is not None and coarse_seconds < _HURRIED_SECONDS
        request = ReadingRequest(
            case=state.case,
            base_case=state.definition("base"),
            seed=seed,
            seconds=0.0 if is_check else min(seconds, self._sweep_seconds) if is_sweep else seconds,
            deadline=deadline,
            precision=state.precision(),
            calibration=method.calibration,
            calibration_seconds=self._calibration_seconds(priority, left / slot.case_count),
            coarse_seconds=coarse_seconds,
            at_once=(
                is_hurried
                and priority is Priority.SWEEP
                and self.has_free_cores
                and not (method.is_plain or state.case.recipe)
            ),
            may_be_unaffected=slot.group.is_traced and not (plan.is_full or plan.is_in_doubt),
            is_check=is_check,
            may_move_threads=self.can_move_threads and is_judged and not method.is_plain,
            cores=slot.group.cores,
            core=slot.core,
            rough=method.rough,
            first_call_suffices=priority is Priority.CONFIRM,
            outputs_seed=state.outputs_seed(seed),
            share_core=bool(method.shares_core),
            warm=state.may_start_warm,
        )
        if task.extra and task in state.observed.latest and is_judged and not plan.goal.metrics:
            urgent = (metric for metric, urgency in state.observed.urgencies.items() if urgency)
            return structs.replace(request, only=frozenset(urgent))
        if task == MAIN_TASK and task in state.observed.latest and is_judged and not is_check:
            return structs.replace(request, only=frozenset(state.open_metrics(task)))
        if task.side:  # it runs as if for the first time, only to see whether it fails
            return structs.replace(
                request, calibration=None, rough=None, outputs_seed=None, may_be_unaffected=False
            )
        return request

    @property
    def _sweep_seconds(self) -> float:
        """The seconds that the sweep has for each case."""
        return _SWEEP_SHARE * self.sweep_budget / self.case_count

    def _coarse_seconds(self, state: CaseState, priority: Priority, is_sweep: bool) -> float | None:
        """Return the seconds for the next reading if that is to be coarse, and else None."""
        plan, rough = state.plan, state.observed.method.rough
        if is_sweep:
            is_coarse = plan.main_kind.can_be_coarse(state.case) and not plan.goal.keep_sampling
            return self._sweep_seconds if is_coarse else None
        if rough and state.stays_coarse(priority):
            few_rounds = min(_COARSE_ROUNDS * rough.round_seconds, _COARSE_SECONDS)
            return max(self._sweep_seconds, few_rounds)
        return None

    def _calibration_seconds(self, priority: Priority, left_for_each: float) -> float:
        """Return how long each side may take to calibrate a case."""
        usual = _CALIBRATION_SHARE * self.budget / self.case_count
        if priority is not Priority.CONFIRM:
            return usual
        return max(usual, min(_SUSPECT_CALIBRATION_SECONDS, _CALIBRATION_SHARE * left_for_each))


def may_be_due_to_method(error: WorkerError, group: Group, was_at_once: bool) -> bool:
    """Return whether probes, or other work at the same time, may be why a case failed."""
    failure = error.failure
    if failure.kind != protocol.RAISED or failure.in_import:
        return False
    if group.cores is not Cores.ALL:
        return True
    if failure.timed_out:
        return was_at_once and not (error.other_side and error.other_side.failure.timed_out)
    return group.is_traced or was_at_once
