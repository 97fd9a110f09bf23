"""A benchmark of a program that times itself, such as a Google Benchmark binary.

One run of the program on each side of a pair serves all of its cases.
"""

from collections.abc import Iterable, Sequence

import msgspec

from paceline.cases.programs import ProgramReport, run_program
from paceline.measure.kinds import Kind
from paceline.measure.pairs import Pair
from paceline.measure.readings import Reading, ReadingRequest
from paceline.model.cases import Case
from paceline.model.metrics import REPORTED_TIME_FLOOR, TIME, Metric
from paceline.system.worker_process import Worker, WorkerError, WorkerFailure


class SelfTimingProgram(Kind):
    names_own_metrics = True
    time_floor = REPORTED_TIME_FLOOR
    profiled_as = "command"

    def takes(self, case: Case) -> bool:
        return case.program is not None

    def expected_metrics(self, case: Case) -> Sequence[Metric]:
        return [TIME]

    def prepare(self, pair: Pair, case: Case, files: Iterable[str]) -> Sequence[Worker]:
        return pair.workers_with("", ())  # its `file` is the program's name, and is not imported

    def read(self, workers: Sequence[Worker], request: ReadingRequest) -> Reading:
        by_worker = {}
        for worker in request.in_running_order(workers):
            values = _cached_report(worker, request).values_of(request.case.name)
            if isinstance(values, WorkerFailure):
                raise WorkerError(worker.side.role, values)
            by_worker[worker] = values
        return Reading([by_worker[worker] for worker in workers])

    def own_process_key(self, case: Case) -> str | None:
        return case.file

    def runs_one_side_at_a_time(self, case: Case) -> bool:
        return False  # the programs take turns anyway, and their workers are small


def _cached_report(worker: Worker, request: ReadingRequest) -> ProgramReport:
    """Return what the program reported on this worker's side, running it once for each pair."""
    case, cache = request.case_on(worker.side.role), request.pair_cache
    key = worker.side.role, msgspec.json.encode(case.command)
    if key not in cache:
        try:
            cache[key] = run_program(worker, case)
        except WorkerError as error:
            cache[key] = ProgramReport(failure=error.failure)
            raise
    report: ProgramReport = cache[key]
    return report


KIND = SelfTimingProgram()
