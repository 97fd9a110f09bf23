"""Reports how far a scheduler is: through the sweep, and then through each round of pairs."""

import collections
import math
from collections.abc import Sequence

from paceline.measure.case_plan import MAIN_TASK, Task
from paceline.measure.case_state import CaseState
from paceline.measure.hosts import Group
from paceline.measure.priorities import Batch, Candidate, Priority
from paceline.measure.sweep import first_readings_title
from paceline.model.progress import Forecast, Progress


class SchedulerProgress:
    """Counts the cases that have been swept or decided. The scheduler's lock guards it.

    The only time left that it gives is the budget's: slow cases come last in the sweep, and
    nothing tells how many pairs a case will need.
    """

    def __init__(self, states: Sequence[CaseState], progress: Progress) -> None:
        self._states, self._progress = states, progress
        self._all = {state.case.name for state in states}
        self._to_sweep = collections.defaultdict[Task | None, set[str]](set, {MAIN_TASK: self._all})
        self._swept_task: Task | None = None  # of the current batch; None outside the sweep
        self._title = ""
        self._open: set[str] = set()  # the cases that the current step has yet to finish
        self._is_checking = False
        self._total = self._round = self._readings = self._begun = 0

    def begin(self, batch: Batch, candidates: Sequence[Candidate], seconds_left: float) -> None:
        """Note the start of a batch. `candidates` are all that wait, also outside the batch."""
        group, top = batch.group, (batch.first or batch.rest)[0]
        assert isinstance(group, Group)
        task = self._swept_task = group.task if top.priority is Priority.SWEEP else None
        undecided = [each for each in candidates if each.priority is not Priority.CHECK]
        self._is_checking = not undecided
        waiting = {c.index for c in undecided or candidates if task is None or _sweeps(c, task)}
        self._open = {self._states[index].case.name for index in waiting}
        self._to_sweep[task].update(self._open)
        self._total = len(self._to_sweep[task] if task else self._all)
        self._round += task is None
        self._readings = self._begun = 0
        title = "Deciding the cases" if undecided else "Checking the verdicts"
        if task is not None:
            title = first_readings_title(task.extra, self._states[top.index].case)
        if title != self._title:
            self._title = title
            most = seconds_left if math.isfinite(seconds_left) else None
            self._progress.step(title, Forecast(most_seconds=most))

    def expect(self, batch: Batch, pairs: int) -> None:
        """Note that so many pairs, side by side, are about to measure the batch."""
        sharing = 1 if batch.is_divided else pairs
        self._readings = sharing * (len(batch.first) + len(batch.rest))

    def before_reading(self, state: CaseState) -> None:
        self._begun += 1
        if self._round and self._swept_task is None:
            readings = max(self._readings, self._begun)
            self._progress.detail(f"round {self._round}, reading {self._begun:,} of {readings:,}")
        self._progress.measuring(self._total - len(self._open), self._total, state.case.name)

    def after_reading(self, state: CaseState) -> None:
        left = (task for task in state.tasks() if self._is_checking or not state.is_check(task))
        if self._swept_task or not any(left):
            self._open.discard(state.case.name)


def _sweeps(candidate: Candidate, task: Task) -> bool:
    """Return whether a candidate waits for its first reading of this task."""
    assert isinstance(candidate.group, Group)
    return candidate.priority is Priority.SWEEP and candidate.group.task == task
