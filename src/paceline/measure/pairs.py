"""A pair: fresh workers, one a side, with matched layouts, that serve many cases."""

import random
import time
from collections.abc import Iterable, Sequence

from paceline.cases.listing import while_importing
from paceline.measure.caches import fill_cache
from paceline.measure.readings import Reading, logged_values
from paceline.model.cases import Case
from paceline.model.metrics import DEVICE_MEMORY, PEAK_MEMORY
from paceline.model.sides import Side
from paceline.model.suite_folders import split_file
from paceline.system.worker_process import Worker, WorkerError, ask_all, receive_all
from paceline.system.workspace import Workspace


class Pair:
    """Also serves a single side, where only one may be resident or only one can run.

    The sides start in the order given; their workers come back with base first.
    """

    def __init__(
        self,
        sides: Sequence[Side],
        seed: int,
        workspace: Workspace,
        started: Sequence[Worker] = (),
    ) -> None:
        """`started` are workers of these sides, to be used if they have the right files."""
        self._sides, self._seed, self._workspace = sides, seed, workspace
        self._workers = list(started)
        self._unloaded: dict[str, WorkerError] = {}
        self.start_seconds = 0.0
        self.bare_start = 0.0  # the part of that before the first import
        self.imports: dict[str, float] = {}  # the seconds that each file took

    def __enter__(self) -> "Pair":
        return self

    def __exit__(self, *_: object) -> None:
        self._close()

    def ready_for(self, case: Case, files: Iterable[str]) -> list[Worker]:
        for side in self._sides if case.cache else ():
            fill_cache(side.serving(case.suite), case, self._workspace)
        return self.workers_for(case.file, files)

    def workers_for(self, file: str, files: Iterable[str]) -> list[Worker]:
        """Workers that have imported `files`; started again, all of them, if one has died."""
        while file not in self._unloaded and not self._have_loaded(file):
            self._start(split_file(file)[0], sorted(set(files) - {"", *self._unloaded}))
        if file in self._unloaded:
            failure = self._unloaded[file]
            wasted, failure.wasted = failure.wasted, 0.0
            raise WorkerError(failure.role, while_importing(failure.trouble), wasted)
        return sorted(self._workers, key=lambda worker: worker.side.role)

    def _have_loaded(self, file: str) -> bool:
        return self._running() and (not file or all(file in w.loaded for w in self._workers))

    def _running(self) -> bool:
        return bool(self._workers) and all(worker.alive for worker in self._workers)

    def _start(self, key: str, files: Sequence[str]) -> None:
        self._close()
        began = time.monotonic()
        for side in self._sides:
            self._workers.append(Worker(side.serving(key), self._seed, self._workspace))
        if files:
            ask_all(self._workers, "finish", self._sides[0].import_timeout)  # once they are up
        self.bare_start = time.monotonic() - began
        for file in files:
            try:
                loading = time.monotonic()
                for worker in self._workers:
                    worker.send_load(file)
                receive_all(self._workers, self._sides[0].import_timeout)
                self.imports[file] = time.monotonic() - loading
                for worker in self._workers:
                    worker.loaded[file] = self.imports[file]
            except WorkerError as failure:
                self._unloaded[file] = failure
            if not self._running():
                break
        self.start_seconds = time.monotonic() - began

    def _close(self) -> None:
        for worker in self._workers:
            worker.close()
        self._workers = []


def value_case(workers: Sequence[Worker], case: Case, seed: int) -> Reading:
    """In turn, since the value may be a time that the benchmark takes itself."""
    assert case.metric is not None
    order = random.Random(seed).sample(workers, len(workers))
    replies = {each: each.ask("value", case.timeout, case=case.name, seed=seed) for each in order}
    ordered = (replies[worker] for worker in workers)
    return Reading([{case.metric: r["value"], **logged_values(r["logged"])} for r in ordered])


def measure_peak_memory(workers: Sequence[Worker], case: Case, seed: int) -> Reading:
    terms = {"case": case.name, "seed": seed, "recipe": case.recipe}
    if case.recipe is not None:  # two thread pools at once would spin for each other's cores
        replies = [worker.ask("memory", case.timeout, **terms) for worker in workers]
    else:
        replies = ask_all(workers, "memory", case.timeout, **terms)
    values = [{PEAK_MEMORY: reply["bytes"]} for reply in replies]
    if any(reply["on_devices"] is not None for reply in replies):
        for side, reply in zip(values, replies, strict=True):
            side[DEVICE_MEMORY] = reply["on_devices"] or 0
    return Reading(values, unseen=next((r["unseen"] for r in replies if r["unseen"]), None))
