"""The cases that were found on one side, and the files in which none could be."""

import collections

import msgspec

from paceline.model.cases import Case
from paceline.model.listing import LeftOut
from paceline.system.worker_process import WorkerFailure
from paceline.worker import protocol


class Listing(msgspec.Struct):
    """What discovery found on one side, before any case is selected."""

    cases: dict[str, Case] = {}  # by name
    unloaded: dict[str, WorkerFailure] = {}  # why each file that failed to import did so
    left_out: list[LeftOut] = []
    known: set[str] = set()  # the benchmarks of built-in suites, selected or not
    modules: list[str] = []  # of the project, that the benchmark files import
    import_seconds: float = 0.0  # of the files of the slowest folder

    def count_cases_by_program(self) -> dict[str, int]:
        """Return how many cases each self-timing program reports, by the program's name."""
        return collections.Counter(case.file for case in self.cases.values() if case.program)


def as_import_failure(failure: WorkerFailure) -> WorkerFailure:
    """Reword an error to say that it came from importing a file. A skip is returned as it is."""
    if failure.kind != protocol.RAISED:
        return failure
    cause = f"failed to import: {failure.cause}"
    return msgspec.structs.replace(failure, cause=cause, in_import=True)
