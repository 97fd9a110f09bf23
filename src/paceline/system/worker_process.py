"""The parent's end of a worker process, on this machine or on a device."""

import base64
import itertools
import os
import re
from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import Struct

from paceline.model.errors import BudgetEnded, MeasurementError, UsageError
from paceline.model.naming import case_name
from paceline.model.results import Role
from paceline.model.sides import Side
from paceline.model.suite_folders import split_file
from paceline.model.units import format_value
from paceline.system.secrets import Redactor
from paceline.system.timeouts import Request, describe_timeout, phase_of
from paceline.system.worker_launch import command_line, load_arguments
from paceline.system.workspace import Workspace
from paceline.worker import protocol, supervision
from paceline.worker.host import Exchange

_NUMBERS = itertools.count()
_LAUNCH: Request = {"op": "launch"}  # stands for the start of the process
_LEAST_START_SECONDS = 120.0
_FREE_TEXT = ("message", "detail", "tail")  # the keys of a reply that may hold anything
# As PyTorch, CuPy, JAX, TensorFlow and CUDA itself word it.
_DEVICE_IS_FULL = re.compile(
    r"OutOfMemoryError|RESOURCE_EXHAUSTED|ResourceExhaustedError|CUDA[ _].*(?i:out.of.memory)"
    r"|CU\w+_STATUS_ALLOC_FAILED"
)


class WorkerFailure(Struct, frozen=True):
    """Why a case did not run on a side."""

    kind: str  # one of the kinds of error in `protocol`
    cause: str
    detail: str = ""
    timed_out: bool = False
    in_import: bool = False

    @property
    def is_device_full(self) -> bool:
        """Whether a case ran out of an accelerator's memory."""
        is_raised = self.kind == protocol.RAISED and not self.in_import
        return is_raised and bool(_DEVICE_IS_FULL.search(self.cause))


NOT_DEFINED = WorkerFailure(protocol.MISSING, "is not defined on this side")


class WorkerError(Exception):
    """Raised when a case fails, is skipped or is missing on one side."""

    def __init__(self, role: Role, failure: WorkerFailure, wasted: float = 0.0) -> None:
        super().__init__(failure.cause)
        self.role, self.failure = role, failure
        self.wasted = wasted  # seconds spent waiting for a timeout
        self.other_side: WorkerError | None = None  # if that failed at the same time


class Worker:
    """A worker process of one side, which starts when this is made."""

    def __init__(self, side: Side, seed: int, workspace: Workspace) -> None:
        self.side = side
        self.alive = True
        self.verified: set[str] = set()  # the cases after which its loaded code has been checked
        # The worker that keeps running when this one's turn ends. That is itself, if it has no
        # threads to stop, or else the other side, so that no core falls idle: a busy host takes
        # milliseconds to wake one.
        self.successor: Worker | None = None
        self.host = workspace.host(side.target)
        self._number, self._workspace = next(_NUMBERS), workspace
        self._redactor = Redactor(side.env)
        self._unredacted_names: dict[str, str] = {}  # of cases with a secret in their params
        self.loaded: dict[str, float] = {}  # the seconds that each file took to import
        self._request = _LAUNCH  # the latest, to name what the worker is doing
        self._is_built_in = False  # its latest case
        self._start_seconds = max(_LEAST_START_SECONDS, side.import_timeout)
        argv, env = command_line(side, seed, workspace)
        cwd = side.to_remote(side.root)
        self.host.start(self._number, argv, env, cwd, side.memory_limit, self._start_seconds)
        # For a profiler to attach to. None where the process is on another machine.
        self.pid = None if side.remote else self.host.pid(self._number)

    def ask(self, op: str, timeout: float, **arguments: Any) -> dict[str, Any]:
        """Send a request, and return the reply. `worker.protocol` lists the requests."""
        self.send(op, **arguments)
        return self.receive(timeout)

    def send(self, op: str, **arguments: Any) -> None:
        """Send a request without waiting for the reply."""
        if "case" in arguments:
            arguments["case"] = self._unredacted_names.get(arguments["case"], arguments["case"])
            self._is_built_in = arguments.get("recipe") is not None
        request = {"op": op, **arguments}
        if op != "finish" or self._request is not _LAUNCH:  # which only waits for the start
            self._request = request
        self.host.send(self._number, request, self._successor_number())

    def send_load(self, file: str) -> None:
        """Ask the worker to import a benchmark file or a built-in suite, without waiting."""
        _, name = split_file(file)
        if file.startswith(protocol.SUITE_MARK):
            self.send("load", file=file, settings=msgspec.to_builtins(self.side.suite_settings))
        else:
            self.send("load", file=name, settings=load_arguments(self.side, name))

    def receive(self, timeout: float, busy: Sequence["Worker"] = ()) -> dict[str, Any]:
        """Wait for the reply to the last request. The worker is then stopped until the next.

        `busy` are other workers at work meanwhile, which must not fill the disk or the memory.
        Raises `WorkerError` if the case fails, and `BudgetEnded` at the workspace's deadline.
        """
        others, left = [each._number for each in busy], self._workspace.seconds_left()
        with self._workspace.progress.waiting(self._describe_work):
            reply = self.host.receive(self._number, timeout, self._successor_number(), others, left)
        return self._checked(reply, timeout)

    def pause(self) -> None:
        """Stop the worker if it was left running between its turns, and clear its successor."""
        if self.successor is not None and self.alive:
            self.host.pause(self._number)
        self.successor = None

    def close(self) -> None:
        if self.alive:
            self.alive = False
            self.host.end(self._number)

    def _successor_number(self) -> int | None:
        return None if self.successor is None else self.successor._number

    def _describe_work(self) -> str:
        return f"{phase_of(self._request)} on {self.side.role}"

    def _checked(self, reply: dict[str, Any], timeout: float) -> dict[str, Any]:
        """Return a reply with any secrets removed, or raise the error that it reports.

        Every reply passes through here.
        """
        if "slices" in reply or "turns" in reply:
            return reply
        text, names = self._redactor.text, self._redactor.names
        for key in reply.keys() & _FREE_TEXT:
            reply[key] = text(reply[key])
        if "error" in reply:
            raise self._error_for(reply, timeout)
        if reply.get("content"):  # what a program has reported, in any encoding
            content = base64.b64decode(reply["content"]).decode(errors="surrogateescape")
            reply["content"] = base64.b64encode(names(content).encode(errors="surrogateescape"))
        for case in reply.get("cases", ()):
            own, case["params"] = case["params"], names(case["params"])
            if own != case["params"]:
                known_as = case_name(case["benchmark"], case["params"])
                self._unredacted_names[known_as] = case_name(case["benchmark"], own)
        if reply.get("logged"):
            reply["logged"] = names(reply["logged"])
        if reply.get("outputs"):
            reply["outputs"] = {
                text(path): {**entry, "shown": text(entry["shown"])}
                for path, entry in reply["outputs"].items()
            }
        return reply

    def _error_for(self, reply: dict[str, Any], timeout: float) -> Exception:
        """Return the exception for an error reply, and close the worker if it has ended."""
        kind, cause, role = reply["error"], reply["message"], self.side.role
        if kind == protocol.WRONG_CODE:
            return MeasurementError(
                f"{role} loaded {cause}, which is not that side's own code. "
                "Load it by a path relative to the project, or list it under `share` in the config"
            )
        if kind == protocol.WRONG_USAGE:
            return UsageError(cause)
        timed_out = cause == protocol.TIMED_OUT and kind in (supervision.ENDED, protocol.TIMED_OUT)
        if reply.get("spoiled"):
            self.close()
        if kind == supervision.ENDED:
            self.close()
            if cause == supervision.OUT_OF_TIME:
                return BudgetEnded("the budget ran out while the cases were being found")
        if kind == supervision.ENDED or timed_out:
            kind, cause = protocol.RAISED, self._describe_end(reply, timeout)
        # The private copy is gone by the time anyone reads this.
        private = f"{self.side.to_remote(self.side.root)}{os.sep}"
        cause, detail = cause.replace(private, ""), reply["detail"].replace(private, "")
        if not reply.get("started", True):
            why = detail.strip().rpartition("\n")[2]
            return MeasurementError(f"{role}'s Python did not start: it {cause}. {why}".strip())
        failure = WorkerFailure(kind, cause, detail, timed_out)
        return WorkerError(role, failure, reply.get("wasted", 0.0))

    def _describe_end(self, reply: dict[str, Any], timeout: float) -> str:
        """Add the limit that was exceeded to the cause of a timeout or of running out of memory."""
        cause: str = reply["message"]
        if cause == supervision.TIMED_OUT:
            if not reply.get("started", True):
                return describe_timeout(_LAUNCH, self._start_seconds)
            is_set_up, flag = reply["is_set_up"], self.side.timeout_flag
            return describe_timeout(self._request, timeout, is_set_up, self._is_built_in, flag)
        if cause == supervision.OUT_OF_MEMORY:
            limit = format_value(self.side.memory_limit or 0, "B")
            return f"ran out of memory: it passed memory_limit, {limit}"
        return cause


def ask_in_turn(
    rounds: Sequence[Sequence[tuple[Worker, dict[str, Any], float]]], probe_speed: bool = False
) -> tuple[list[dict[str, Any]], list[float]]:
    """Put each request to its worker, one after another, in a single trip to their host.

    Each round lists workers with a request and a timeout. Return all the replies and, with
    `probe_speed`, the speed probe's seconds after each round.
    """
    requests = [request for each in rounds for request in each]
    if not requests:
        return [], []
    exchanges = [
        [Exchange(w._number, r, t, w._successor_number()) for w, r, t in each] for each in rounds
    ]
    first = requests[0][0]
    for worker, request, _ in rounds[0]:
        worker._request = request
    with first._workspace.progress.waiting(lambda: "the timed calls"):
        replies, paces = first.host.run_exchanges(
            exchanges, probe_speed, first._workspace.seconds_left()
        )
    answered = zip(requests, replies, strict=False)  # up to the first error, which is raised
    return [worker._checked(reply, timeout) for (worker, _, timeout), reply in answered], paces


def ask_for_turns(
    workers: Sequence[Worker], timeout: float, **arguments: Any
) -> list[dict[str, Any]]:
    """Have two workers of this machine take turns by themselves, in the order given.

    Neither is stopped during the other's turn, so this suits only work on one thread.
    """
    pipes = [worker.host.named_pipe(worker._number) for worker in workers]
    for worker in workers:
        worker.send("turns", pipes=pipes, goes_first=worker is workers[0], **arguments)
    return receive_all(workers, len(workers) * timeout)


def ask_all(
    workers: Sequence[Worker], op: str, timeout: float, **arguments: Any
) -> list[dict[str, Any]]:
    """Have all workers serve one request at once, for work whose time is not being compared."""
    for worker in workers:
        worker.send(op, **arguments)
    return receive_all(workers, timeout)


def receive_all(workers: Sequence[Worker], timeout: float) -> list[dict[str, Any]]:
    """Wait for every worker's reply. The first `WorkerError` is raised once all have answered."""
    replies, errors = [], []
    for index, worker in enumerate(workers):
        try:
            replies.append(worker.receive(timeout, busy=workers[index + 1 :]))
        except WorkerError as error:
            errors.append(error)
    if errors:
        errors[0].other_side = errors[1] if len(errors) > 1 else None
        raise errors[0]
    return replies
