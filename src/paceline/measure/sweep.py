"""Keeps track of the sweep, and follows up set-ups that may be hiding slower first calls."""

from collections.abc import Sequence
from dataclasses import dataclass

from paceline.measure import first_calls
from paceline.measure.case_plan import MAIN_TASK
from paceline.measure.case_state import CaseState
from paceline.measure.kinds import Kind
from paceline.measure.priorities import MOST_ENTERING, Costs
from paceline.measure.readings import Reading
from paceline.model.cases import Case

_ISOLATING_SHARE = 0.1  # of the time that is left after the sweep
_USUAL_SECONDS = 0.1  # assumed for a case, where none has been measured


def first_readings_title(extra: Kind | None, case: Case) -> str:
    """Name the step that reads cases such as this one once, by `extra` or by their main kind."""
    metrics = extra.expected_metrics(case) if extra else ()
    return f"Measuring {metrics[0].name if metrics else 'each case'} once"


@dataclass
class Sweep:
    """How the sweep has gone so far."""

    is_running: bool = True
    readings: int = 0
    seconds: float = 0.0  # of those readings, without the starts of their workers
    entering: int = 0  # cases that were seen to enter a changed function
    saw_slower_set_up: bool = False
    # The same, where set-ups ran at the same time. They often differ by chance, so that only counts
    # if few cases enter a change.
    saw_it_at_once: bool = False

    @property
    def usual_seconds(self) -> float:
        return self.seconds / self.readings if self.readings else _USUAL_SECONDS

    @property
    def has_slower_set_up(self) -> bool:
        return self.saw_slower_set_up or (self.saw_it_at_once and self.entering <= MOST_ENTERING)

    def add(self, state: CaseState, reading: Reading, seconds: float, at_once: bool) -> None:
        """Count a case's first reading. `at_once` says that both sides set up at the same time."""
        enters = bool(state.observed.trace.entered)
        if first_calls.may_be_hidden_by(reading.set_up_seconds):
            self.saw_it_at_once |= at_once and enters
            self.saw_slower_set_up |= not at_once and (enters or not state.is_only_swept)
        self.entering += enters
        self.readings += 1
        self.seconds += seconds

    def isolate_first_calls(self, states: Sequence[CaseState], costs: Costs, left: float) -> None:
        """Have one case of each benchmark measured in workers of its own, as `left` allows."""
        self.saw_slower_set_up = self.saw_it_at_once = False
        room = _ISOLATING_SHARE * left
        entering = [each for each in states if each.observed.trace.entered]
        # Of each benchmark the first case is taken, and those that enter a change come first.
        by_benchmark: dict[str, CaseState] = {}
        for state in (*entering, *(each for each in states if not each.is_only_swept)):
            by_benchmark.setdefault(state.case.benchmark, state)
        for state in by_benchmark.values():
            latest = state.observed.latest.get(MAIN_TASK)
            cost = costs.to_start(state.case.file) + (latest.seconds if latest else 0.0)
            is_alone = state.plan.main_kind.own_process_key(state.case) is not None
            if cost < room and not (is_alone or state.failures):
                state.observed.isolate_first_call()
                room -= cost
