"""Starts a pair: fresh workers, one for each side, with matched memory layouts."""

import contextlib
import time
from collections.abc import Iterable, Sequence

import msgspec

from paceline.cases.listing import as_import_failure
from paceline.model.cases import Case
from paceline.model.sides import Side
from paceline.model.suite_folders import split_file
from paceline.system.worker_launch import suite_scratch_folder
from paceline.system.worker_process import Worker, WorkerError, WorkerFailure, ask_all, receive_all
from paceline.system.workspace import Workspace
from paceline.worker import protocol


class Pair:
    """The workers that serve many cases in a row. They start on demand, and again if one dies.

    It may also hold a single side, where only one fits in memory or only one is measured. The
    sides start in the order given, but workers are always returned with base first.
    """

    def __init__(
        self,
        sides: Sequence[Side],
        seed: int,
        workspace: Workspace,
        running: Sequence[Worker] = (),
    ) -> None:
        """`running` are workers of these sides, which are used if they have the right files."""
        self._sides, self._seed, self._workspace = sides, seed, workspace
        self._workers = list(running)
        self._import_errors: dict[str, WorkerError] = {}  # by file
        self.start_seconds = 0.0
        self.launch_seconds = 0.0  # the part of the start before the first import
        self.import_seconds: dict[str, float] = {}  # by file

    def __enter__(self) -> "Pair":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def workers_ready_for(self, case: Case, files: Iterable[str]) -> list[Worker]:
        """Return workers that can set the case up. If they have to start, they import `files`."""
        if case.cache:
            for side in self._sides:
                run_setup_cache(side.serving(case.suite), case, self._workspace)
        return self.workers_with(case.file, files)

    def workers_with(self, file: str, files: Iterable[str]) -> list[Worker]:
        """Return workers that have imported `file`, which may be "" for none.

        If any has died or lacks the file, all are started again, and import all of `files`.
        """
        while file not in self._import_errors and not self._have_imported(file):
            self._start(split_file(file)[0], sorted(set(files) - {"", *self._import_errors}))
        if error := self._import_errors.get(file):
            wasted, error.wasted = error.wasted, 0.0
            raise WorkerError(error.role, as_import_failure(error.failure), wasted)
        return sorted(self._workers, key=lambda worker: worker.side.role)

    def idle_workers(self) -> list[Worker]:
        """Return workers that have finished starting, and have imported no file."""
        workers = self.workers_with("", ())
        ask_all(workers, "finish", self._sides[0].import_timeout)
        return workers

    def close(self) -> None:
        for worker in self._workers:
            worker.close()
        self._workers = []

    def _have_imported(self, file: str) -> bool:
        """Return whether all workers are alive and have imported the file."""
        return self._are_alive() and (not file or all(file in w.loaded for w in self._workers))

    def _are_alive(self) -> bool:
        return bool(self._workers) and all(worker.alive for worker in self._workers)

    def _start(self, folder_key: str, files: Sequence[str]) -> None:
        """Replace the workers with new ones, and have them import the files."""
        self.close()
        began = time.monotonic()
        for side in self._sides:
            self._workers.append(Worker(side.serving(folder_key), self._seed, self._workspace))
        if files:
            ask_all(self._workers, "finish", self._sides[0].import_timeout)  # waits for the launch
        self.launch_seconds = time.monotonic() - began
        for file in files:
            try:
                self._import(file)
            except WorkerError as error:
                self._import_errors[file] = error
            if not self._are_alive():
                break
        self.start_seconds = time.monotonic() - began

    def _import(self, file: str) -> None:
        """Have all workers import a file at once, and note how long that took."""
        began = time.monotonic()
        for worker in self._workers:
            worker.send_load(file)
        receive_all(self._workers, self._sides[0].import_timeout)
        self.import_seconds[file] = time.monotonic() - began
        for worker in self._workers:
            worker.loaded[file] = self.import_seconds[file]


def run_setup_cache(side: Side, case: Case, workspace: Workspace) -> None:
    """Run an asv benchmark's `setup_cache` once for a side, in a process that measures nothing.

    The outcome is kept, so that cases which share a cache do not each wait for its failure.
    """
    outcome, wasted = suite_scratch_folder(side) / f"{case.cache}.json", 0.0
    if not outcome.exists():
        failure = None
        with contextlib.closing(Worker(side, 0, workspace)) as worker:
            try:
                worker.send_load(case.file)
                worker.receive(side.import_timeout)
                worker.ask("cache", case.cache_timeout, case=case.name)
            except WorkerError as error:
                failure, wasted = error.failure, error.wasted
                if failure.kind == protocol.MISSING:  # which says nothing of the other cases
                    raise
        outcome.parent.mkdir(parents=True, exist_ok=True)
        outcome.write_bytes(msgspec.json.encode(failure))
    kept = msgspec.json.decode(outcome.read_bytes(), type=WorkerFailure | None)
    if kept is not None:
        cause = f"in setup_cache: {kept.cause}"
        raise WorkerError(side.role, msgspec.structs.replace(kept, cause=cause), wasted)
