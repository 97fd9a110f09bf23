"""What the scheduler needs of the machine that it measures on, and the real implementation.

The tests give the scheduler a simulated machine instead.
"""

import concurrent.futures
import contextlib
import contextvars
import functools
import random
import time
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Protocol

from msgspec import Struct, field, structs

from paceline.measure.case_plan import Task
from paceline.measure.kinds import Kind
from paceline.measure.pairs import Pair
from paceline.measure.readings import Cores, Reading, ReadingRequest, join_sides
from paceline.measure.tracing import TracedReader
from paceline.model.cases import Case
from paceline.model.results import ROLES, Role
from paceline.model.sides import Side
from paceline.system.platform import scheduling
from paceline.system.worker_process import Worker, WorkerError
from paceline.system.workspace import Workspace

# Whose benchmark files the two sides run. With "own", each side runs those of its own tree.
Files = Literal["head's", "base's", "own"]
# Called with workers that have just given a reading. A callable is still set up as it was timed.
Observer = Callable[[Sequence[Worker], Reading], None]

_MOST_SIDE_BY_SIDE = 4  # one parent process cannot keep more pairs busy
# With these, the threads of OpenMP and OpenBLAS sleep when they have no work, and do not spin.
PASSIVE_THREADS = {
    "OMP_WAIT_POLICY": "PASSIVE",
    "GOMP_SPINCOUNT": "0",
    "KMP_BLOCKTIME": "0",
    "OPENBLAS_THREAD_TIMEOUT": "4",
}


class Group(Struct, frozen=True):
    """What the cases that one pair serves have in common."""

    task: Task
    files: Files
    own_process_key: str | None  # as in `Kind.own_process_key`
    suite: str
    is_traced: bool = False
    cores: Cores = Cores.ALL


class PairCosts(Protocol):
    """The seconds that starting a pair's workers took. All are zero until they have started."""

    start_seconds: float
    launch_seconds: float  # the part of that before the first import
    import_seconds: dict[str, float]  # by file


class RunningPair(Protocol):
    """A pair that takes readings of one case after another."""

    @property
    def costs(self) -> PairCosts: ...

    @property
    def has_cached_readings(self) -> bool:
        """Whether further readings cost nothing, since one run has measured several cases."""

    def read(
        self, kind: Kind, case: Case, files: Sequence[str], request: Callable[[], ReadingRequest]
    ) -> tuple[Reading, float]:
        """Take a reading, and return it with its seconds, less those of starting the workers.

        If workers have to start, they import `files`. The request is made only after that.
        Raises `WorkerError` if a side fails, and `BudgetEnded` at an enforced deadline.
        """

    def surviving_sides(self) -> list[Role]:
        """Return the sides whose workers were ready for the latest case, and are still alive."""

    def read_side(self, role: Role, kind: Kind, request: ReadingRequest) -> Reading:
        """Take a reading on one of the surviving sides alone."""


class PairHost(Protocol):
    """A machine on which pairs can be started."""

    def open_pair(
        self, group: Group, head_first: bool, seed: int
    ) -> contextlib.AbstractContextManager[RunningPair]:
        """Provide a pair for the group. `seed` determines its workers' memory layout."""

    def free_cores(self, pair_bytes: int = 0) -> Sequence[int]:
        """Return a core for each pair of this size that can run at the same time.

        There are none if work cannot be kept on one core here.
        """

    def can_move_threads(self) -> bool:
        """Return whether a pair's threads may be put on one core."""

    def run_side_by_side(
        self, jobs: Sequence[Callable[[], None]], stop: Callable[[], None]
    ) -> None:
        """Run the jobs at the same time. If one raises, call `stop`, and end the others' waits."""

    def known_import_seconds(self) -> Mapping[str, float]:
        """Return how long files took to import before any pair, as far as that is known."""

    def seconds_left(self) -> float | None:
        """Return the time until the deadline that the host enforces, or None if it has none."""

    def within(self, seconds: float) -> contextlib.AbstractContextManager[None]:
        """Enforce another deadline for the duration of a `with` block."""


class Sides(Struct, frozen=True):
    """Base and head, in each arrangement of benchmark files that a comparison may need."""

    base: Side  # with its own benchmark files
    base_with_heads_files: Side
    head: Side
    with_bases_files: tuple[Side, Side]  # base and head, both with base's files and `[env]`
    watches: tuple[Path, Path] | None = None  # for base's and head's traced workers
    # The workers that found the cases, by suite. The first pair takes them over.
    running: dict[str, list[Worker]] = field(default_factory=dict)

    def using(self, files: Files, is_traced: bool = False) -> tuple[Side, Side]:
        """Return base and head as they run these benchmark files, with or without probes."""
        base, head = self.base_with_heads_files if files == "head's" else self.base, self.head
        if files == "base's":
            base, head = self.with_bases_files
        if is_traced and self.watches:
            base = structs.replace(base, watch=self.watches[0])
            head = structs.replace(head, watch=self.watches[1])
        return base, head


class ProcessHost:
    """Starts pairs of real worker processes, on this machine or on a device."""

    def __init__(self, sides: Sides, workspace: Workspace) -> None:
        self._sides, self._workspace = sides, workspace
        self.observer: Observer | None = None  # for the pairs that are opened from now on

    @contextlib.contextmanager
    def open_pair(self, group: Group, head_first: bool, seed: int) -> Iterator[RunningPair]:
        both = self._sides.using(group.files, group.is_traced)
        sides = [side for side in both if group.task.side in (None, side.role)]
        if group.cores is not Cores.ALL and self.can_move_threads():
            sides = [structs.replace(side, env=side.env | PASSIVE_THREADS) for side in sides]
        if head_first:
            sides.reverse()
        with Pair(sides, seed, self._workspace, self._take_over_workers(group)) as pair:
            yield PairReader(pair, sides, self._workspace, self.observer)

    def free_cores(self, pair_bytes: int = 0) -> Sequence[int]:
        host = self._workspace.host(self._sides.head.target)
        if not host.can_share_a_core():
            return []
        cores = random.sample(host.cores(), len(host.cores()))
        if self._sides.head.remote:  # its one connection serves one request at a time
            return cores[:1]
        fitting = (host.free_memory() or 0) / (2 * pair_bytes or 1)
        return cores[: max(1, int(min(_MOST_SIDE_BY_SIDE, scheduling.core_quota(), fitting)))]

    def can_move_threads(self) -> bool:
        # How the threads wait may be the very thing that is being compared.
        is_set = any(PASSIVE_THREADS.keys() & side.env for side in self._sides.using("own"))
        return not is_set and self._workspace.host(self._sides.head.target).can_share_a_core()

    def run_side_by_side(
        self, jobs: Sequence[Callable[[], None]], stop: Callable[[], None]
    ) -> None:
        with concurrent.futures.ThreadPoolExecutor(len(jobs)) as pool:
            self.run_in_pool(pool, jobs, stop)

    def run_in_pool(
        self,
        pool: concurrent.futures.Executor,
        jobs: Sequence[Callable[[], None]],
        stop: Callable[[], None],
    ) -> None:
        """Do as `run_side_by_side` in a caller's threads, whose workers end with them."""
        futures = [pool.submit(contextvars.copy_context().run, job) for job in jobs]
        try:
            for future in concurrent.futures.as_completed(futures):
                future.result()
        except BaseException:  # also a signal, which only this thread gets
            stop()
            while concurrent.futures.wait(futures, timeout=0.05).not_done:
                self._workspace.host(None).abandon_waits()
            raise

    def known_import_seconds(self) -> Mapping[str, float]:
        loaded = (workers[0].loaded for workers in self._sides.running.values())
        return {file: seconds for each in loaded for file, seconds in each.items()}

    def seconds_left(self) -> float | None:
        return self._workspace.seconds_left()

    def within(self, seconds: float) -> contextlib.AbstractContextManager[None]:
        return self._workspace.time_limit(seconds)

    def _take_over_workers(self, group: Group) -> list[Worker]:
        """Return the workers that found the cases, if they suit the group, and end all others.

        Only the first pair can use them, and they must not stay in memory after it.
        """
        running = self._sides.running
        suits = group == Group(Task(), "own", None, group.suite, self._sides.watches is not None)
        workers = running.pop(group.suite, []) if suits else []
        while running:
            for worker in running.popitem()[1]:
                worker.close()
        return workers


class PairReader:
    """Has the kinds take their readings on real workers. Every reading goes through here."""

    def __init__(
        self,
        pair: Pair,
        sides: Sequence[Side],
        workspace: Workspace,
        observer: Observer | None = None,
    ) -> None:
        """`sides` are those of the pair, in the order in which they start."""
        self._pair, self._sides, self._workspace, self._observer = pair, sides, workspace, observer
        self._cache: dict[Hashable, Any] = {}
        self._workers: Sequence[Worker] = ()  # that were ready for the latest case
        self._tracing = TracedReader() if sides[0].watch else None

    @property
    def costs(self) -> PairCosts:
        return self._pair

    @property
    def has_cached_readings(self) -> bool:
        return bool(self._cache)

    def read(
        self, kind: Kind, case: Case, files: Sequence[str], request: Callable[[], ReadingRequest]
    ) -> tuple[Reading, float]:
        began, self._workers = time.monotonic(), ()
        if kind.runs_one_side_at_a_time(case) and len(self._sides) > 1:
            return self._read_one_side_at_a_time(kind, request), time.monotonic() - began
        self._workers = kind.prepare(self._pair, case, files)
        began = time.monotonic()  # all the pair's cases share its start
        try:
            reading = self._read_on(self._workers, kind, request())
        except WorkerError as error:
            if len(self._workers) < 2 or case.command or not error.failure.is_device_full:
                raise
            # The other side holds a part of that memory, so each gets the device to itself.
            self._pair.close()
            reading = Reading([{}, {}], corrected_case=structs.replace(case, exclusive=True))
        return reading, time.monotonic() - began

    def surviving_sides(self) -> list[Role]:
        return [worker.side.role for worker in self._workers if worker.alive]

    def read_side(self, role: Role, kind: Kind, request: ReadingRequest) -> Reading:
        workers = [worker for worker in self._workers if worker.side.role == role]
        return self._read_on(workers, kind, request)

    def _read_on(self, workers: Sequence[Worker], kind: Kind, request: ReadingRequest) -> Reading:
        """Have the kind take a reading on these workers, and show it to the observer."""
        head_first = self._sides[0].role == "head"
        request = structs.replace(request, head_first=head_first, pair_cache=self._cache)
        # A reading of one side out of two only follows a failure, and is not a measurement.
        if not self._observer or len(workers) < len(self._workers):
            return self._read_traced(workers, kind, request)
        request = structs.replace(request, on_timed=functools.partial(self._observer, workers))
        reading = self._read_traced(workers, kind, request)
        if kind.profiled_as == "command" and not reading.corrected_case:
            self._observer(workers, reading)
        return reading

    def _read_traced(
        self, workers: Sequence[Worker], kind: Kind, request: ReadingRequest
    ) -> Reading:
        """Have the kind take a reading, with a trace if the workers have probes."""
        if self._tracing is None or len(workers) < len(self._workers):
            return kind.read(workers, request)
        return self._tracing.read(workers, request, lambda each: kind.read(workers, each))

    def _read_one_side_at_a_time(
        self, kind: Kind, make_request: Callable[[], ReadingRequest]
    ) -> Reading:
        """Start, measure and end each side's worker in turn, with the same layout and inputs."""
        layout, request, readings = random.Random().getrandbits(32), make_request(), {}
        for side in self._sides:
            with Pair([side], layout, self._workspace) as alone:
                workers = kind.prepare(alone, request.case, [request.case.file])
                seconds = request.seconds or alone.start_seconds
                request = structs.replace(
                    request, seconds=seconds, deadline=make_request().deadline
                )
                readings[side.role] = self._read_on(workers, kind, request)
        return join_sides([readings[role] for role in ROLES])
