"""The confined worker processes of a search, and the pair of them that times a call roughly."""

import contextlib
import json
import time
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
from msgspec import structs

from paceline.model.errors import MeasurementError, UsageError
from paceline.model.sides import Side
from paceline.search.programs import ConflictingNames, write_program
from paceline.search.samples import Sample
from paceline.system.platform import memory
from paceline.system.secrets import looks_secret
from paceline.system.worker_process import Worker, WorkerError
from paceline.system.workspace import Workspace
from paceline.worker import protocol
from paceline.worker.search.nodes import Call
from paceline.worker.search.timing import Timing
from paceline.worker.supervision import WORKERS_FOLDER

# Threads would make the times depend on what the other cores are doing.
THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
MEMORY_BYTES = 4 * 2**30
_RESIDENT_GROWTH = 2**30  # after which a worker is replaced
_BASE_SECONDS = 0.3  # a call that takes base longer is too slow to search around
_HEAD_FACTOR, _HEAD_SECONDS = 300, (0.5, 2.0)
_GRACE_SECONDS = 1.0  # beyond a call's own limit, for compiled code that cannot be interrupted
# Calls leave settings and caches behind, so workers are replaced once that costs little.
_LIFE_IN_STARTS, _LEAST_LIFE_SECONDS = 40, 20.0


def confined(side: Side, workspace: Workspace) -> Side:
    """Return a side whose workers have no secrets and no network, and write only to scratch."""
    home = workspace.scratch / side.role / "sandbox"
    home.mkdir(parents=True, exist_ok=True)
    folders = [str(home), str(workspace.scratch / WORKERS_FOLDER)]
    env = {
        **dict.fromkeys(THREAD_VARIABLES, "1"),
        **{name: value for name, value in side.env.items() if not looks_secret(name)},
        **dict.fromkeys(("HOME", "TMPDIR", "TEMP", "TMP", "XDG_CACHE_HOME"), str(home)),
        protocol.SANDBOX_VARIABLE: json.dumps({"folders": folders, "memory_bytes": MEMORY_BYTES}),
    }
    return structs.replace(
        side, env=env, memory_limit=min(side.memory_limit or MEMORY_BYTES, MEMORY_BYTES)
    )


def locate_packages(
    sides: Sequence[Side], packages: Sequence[str], workspace: Workspace
) -> list[str]:
    """Import the packages on each side, and return where the last side has them.

    These workers are not confined, so they leave the bytecode that confined ones could not write.
    """
    with contextlib.ExitStack() as stack:
        workers = [Worker(side, 0, workspace) for side in sides]
        for worker in workers:
            stack.callback(worker.close)
            worker.send("search", action="locate", packages=packages)
        try:
            return [each.receive(each.side.import_timeout)["places"] for each in workers][-1]  # type: ignore[no-any-return]
        except WorkerError as error:
            problem = f"{error.role} cannot import {', '.join(packages)}: {error.failure.cause}"
            if "ModuleNotFoundError" in problem:
                raise UsageError(
                    f"{problem}; use the name that `import` takes, and install it on both sides"
                ) from None
            raise MeasurementError(problem) from None


class SearchWorker:
    """A confined worker on one core, which is started again whenever it has ended."""

    def __init__(
        self,
        side: Side,
        packages: Sequence[str],
        core: int | None,
        workspace: Workspace,
        opening: Mapping[str, Any] | None = None,
    ) -> None:
        """`opening` is a request that each new process gets first. Its reply is `opened`."""
        self._side, self._packages, self._core = side, packages, core
        self._workspace, self._opening = workspace, opening
        self._worker: Worker | None = None
        self._modules: set[str] = set()
        self._resident = 0
        self.start_seconds = 0.0
        self.opened: dict[str, Any] = {}

    def start(self) -> Worker:
        """Return the running process. Raises `MeasurementError` if a new one cannot start."""
        if self._worker is None or not self._worker.alive:
            began, timeout = time.monotonic(), self._side.import_timeout
            worker = self._worker = Worker(self._side, 0, self._workspace)
            try:
                worker.ask(
                    "search", timeout, action="start", packages=self._packages, cpu=self._core
                )
                self.opened = (
                    worker.ask("search", timeout, **self._opening) if self._opening else {}
                )
            except WorkerError as error:
                raise MeasurementError(
                    f"{error.role} cannot import {', '.join(self._packages)} without a network and "
                    f"without writing to files: {error.failure.cause}"
                ) from None
            self._modules, self._resident = set(self._packages), memory.resident(worker.pid or 0)
            self.start_seconds = time.monotonic() - began
        return self._worker

    def ask(self, action: str, timeout: float, **arguments: Any) -> dict[str, Any]:
        """Return the reply of a method of `SearchSession`. Raises `WorkerError` if that fails."""
        worker = self.start()
        if new := sorted(set(arguments.get("modules", ())) - self._modules):
            self._modules.update(new)
            worker.ask("search", self._side.import_timeout, action="preload", modules=new)
        return worker.ask("search", timeout, action=action, **arguments)

    @property
    def has_grown(self) -> bool:
        if self._worker is None or not self._worker.alive:
            return False
        return memory.resident(self._worker.pid or 0) > self._resident + _RESIDENT_GROWTH

    def close(self) -> None:
        if self._worker is not None:
            self._worker.close()


class SearchPair:
    """A worker for each side, both on one core, which time one call after another."""

    def __init__(
        self, sides: Sequence[Side], packages: Sequence[str], core: int | None, workspace: Workspace
    ) -> None:
        self._workers = [SearchWorker(side, packages, core, workspace) for side in sides]
        self._began = self._checked = time.monotonic()

    @property
    def start_seconds(self) -> float:
        return sum(worker.start_seconds for worker in self._workers)

    def measure(self, call: Call, with_memory: bool = False) -> Sample:
        """Time a call on base and, if it works there, on head."""
        self._replace_worn_workers()
        base, crash = self._time(0, call, _BASE_SECONDS, with_memory)
        if base.error or base.is_too_slow:
            return Sample(call, base)
        if not base.needs_fresh_input:
            limit = min(max(_HEAD_FACTOR * base.seconds, _HEAD_SECONDS[0]), _HEAD_SECONDS[1])
            head, crash = self._time(1, call, limit, with_memory, base.set_up_seconds)
            if not head.needs_fresh_input:
                return Sample(call, base, head, crash)
        return self.measure(call._replace(is_fresh=True), with_memory)

    def profiles(self, call: Call) -> list[dict[str, float]]:
        """Return each side's seconds by function, or nothing if a side fails."""
        limit = _HEAD_SECONDS[1]
        try:
            return [
                w.ask("profile", 8 * limit, **_arguments(call, limit))["seconds"]
                for w in self._workers
            ]
        except WorkerError:
            return []

    def close(self) -> None:
        """End both processes. The next call starts new ones."""
        for worker in self._workers:
            worker.close()
        self._began = time.monotonic()

    def _replace_worn_workers(self) -> None:
        now = time.monotonic()
        if now > self._checked + 1:
            self._checked = now
            life = max(_LEAST_LIFE_SECONDS, _LIFE_IN_STARTS * self.start_seconds)
            if now > self._began + life or any(worker.has_grown for worker in self._workers):
                self.close()

    def _time(
        self, side: int, call: Call, limit: float, with_memory: bool, set_up_seconds: float = 0.0
    ) -> tuple[Timing, str]:
        """Return a side's timing, and how its process died if it did."""
        timeout = 2 * limit + _GRACE_SECONDS + 4 * set_up_seconds
        try:
            reply = self._workers[side].ask(
                "time", timeout, **_arguments(call, limit), with_memory=with_memory
            )
        except ConflictingNames:
            return Timing(error="NameError"), ""
        except WorkerError as error:
            self._workers[side].close()
            if error.failure.timed_out:
                return Timing(limit, is_too_slow=True), ""
            return Timing(error="crash"), error.failure.cause
        timing = msgspec.convert(reply["timing"], Timing)
        return timing, "ran out of memory" * (timing.error == "MemoryError")


def _arguments(call: Call, limit: float) -> dict[str, Any]:
    program = write_program(call)
    return {
        "source": program.source,
        "modules": program.modules,
        "is_fresh": call.is_fresh or (False if call.is_operator else None),
        "limit": limit,
    }
