"""Takes one reading of a case from a running pair, in the way that its kind of work needs."""

import random
import time
from collections.abc import Callable, Sequence

from msgspec import structs

from paceline.measure.case_state import CaseState, Task
from paceline.measure.commands import run_command, run_on_one_core
from paceline.measure.pairs import Pair, measure_peak_memory, value_case
from paceline.measure.programs import Reports
from paceline.measure.readings import Reading, joined
from paceline.measure.set_ups import time_set_ups
from paceline.measure.timing import time_case
from paceline.measure.turns import Visit
from paceline.model.results import ROLES
from paceline.model.sides import Side
from paceline.system.worker_process import Worker
from paceline.system.workspace import Workspace

Look = Callable[[Sequence[Worker], Reading], None]  # at workers that have just given a reading


class Visitor:
    def __init__(
        self, pair: Pair, sides: Sequence[Side], workspace: Workspace, look: Look | None
    ) -> None:
        self.pair, self._sides, self._workspace = pair, sides, workspace
        self._look = look or (lambda workers, reading: None)
        self.reports = Reports(head_first=sides[0].role == "head")
        self.workers: Sequence[Worker] = ()  # that have the latest case's file loaded

    def read(
        self, contest: CaseState, task: Task, files: Sequence[str], terms: Callable[[], Visit]
    ) -> tuple[Reading, float]:
        """With its seconds. `files` are imported if workers must start; `terms` is asked after."""
        case, began, self.workers = contest.case, time.monotonic(), ()
        if case.exclusive and case.command is None:
            return self._read_in_turn(contest, task, terms), time.monotonic() - began
        if case.program:
            workers = self.pair.workers_for("", ())
            reading = self.reports.read(workers, [contest.definition(w.side.role) for w in workers])
        else:
            self.workers = workers = self.pair.ready_for(case, files)
            began = time.monotonic()  # the start is every case's
            reading = read_on(workers, task, contest, terms())
        self._look(workers, reading)
        return reading, time.monotonic() - began

    def _read_in_turn(self, contest: CaseState, task: Task, terms: Callable[[], Visit]) -> Reading:
        """One side resident at a time: the same layout and inputs, but no alternating slices."""
        layout, readings = random.Random().getrandbits(32), {}
        visit = structs.replace(terms(), slot=None)  # alone, the sides might not agree to be coarse
        for side in self._sides:
            with Pair([side], layout, self._workspace) as alone:
                workers = alone.ready_for(contest.case, [contest.case.file])
                share = visit.share or alone.start_seconds
                visit = structs.replace(visit, share=share, deadline=terms().deadline)
                readings[side.role] = read_on(workers, task, contest, visit)
                self._look(workers, readings[side.role])
        return joined([readings[role] for role in ROLES if role in readings])


def read_on(workers: Sequence[Worker], task: Task, contest: CaseState, visit: Visit) -> Reading:
    if contest.case.command is not None:
        run = run_on_one_core if contest.shares_core else run_command
        return run(workers, [contest.definition(w.side.role) for w in workers], visit.seed)
    if contest.case.metric is not None:
        return value_case(workers, contest.case, visit.seed)
    if task == "memory":
        return measure_peak_memory(workers, contest.case, visit.seed)
    if task != "time":
        return time_case(workers, structs.replace(visit, plan=None, traits=None, inputs=None))
    reading = time_set_ups(workers, visit) if contest.case.steady else time_case(workers, visit)
    return structs.replace(reading, inputs=visit.inputs)
