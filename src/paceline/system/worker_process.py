"""The parent's end of a worker process, on this machine or on a device."""

import base64
import itertools
import os
from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import Struct

from paceline.model.errors import BudgetEnded, MeasurementError, UsageError
from paceline.model.naming import case_name
from paceline.model.results import Role
from paceline.model.sides import Side
from paceline.model.suite_folders import split_file
from paceline.model.units import format_duration, format_value
from paceline.system.secrets import Redactor
from paceline.system.worker_launch import command_line, load_terms
from paceline.system.workspace import Workspace
from paceline.worker import protocol, supervision
from paceline.worker.host import Exchange

_NUMBERS = itertools.count()
_FREE_TEXT = ("message", "detail", "tail")  # keys of a reply


class WorkerFailure(Struct, frozen=True):
    """Why a case did not run on a side."""

    kind: str  # from the protocol
    cause: str
    detail: str = ""
    timed_out: bool = False
    in_import: bool = False


class WorkerError(Exception):
    def __init__(self, role: Role, trouble: WorkerFailure, wasted: float = 0.0) -> None:
        super().__init__(trouble.cause)
        self.role, self.trouble = role, trouble
        self.wasted = wasted  # seconds spent waiting for a timeout


class Worker:
    def __init__(self, side: Side, seed: int, workspace: Workspace) -> None:
        self.side = side
        self.alive = True
        self.verified: set[str] = set()  # what it had run each time that its code was checked
        # Who runs on as this one stops: itself, if it has no thread to stop. Or the other side,
        # so that no core falls idle, which a busy host takes milliseconds to wake again.
        self.successor: Worker | None = None
        self.host = workspace.host(side.target)
        self._number, self._workspace = next(_NUMBERS), workspace
        self._redactor = Redactor(side.env)
        self._own_names: dict[str, str] = {}  # the worker's, where params had a secret
        self.loaded: dict[str, float] = {}  # the seconds that each file took to import
        argv, env = command_line(side, seed, workspace)
        self.host.start(self._number, argv, env, side.there(side.root), side.memory_limit)
        # For a profiler to attach to. None where the process is on another machine.
        self.pid = None if side.remote else self.host.pid(self._number)

    def ask(self, op: str, timeout: float, **arguments: Any) -> dict[str, Any]:
        self.send(op, **arguments)
        return self.receive(timeout)

    def send(self, op: str, **arguments: Any) -> None:
        if "case" in arguments:
            arguments["case"] = self._own_names.get(arguments["case"], arguments["case"])
        self.host.send(self._number, {"op": op, **arguments}, self._next())

    def send_load(self, file: str) -> None:
        _, name = split_file(file)
        if file.startswith(protocol.SUITE_MARK):
            self.send("load", file=file, terms=msgspec.to_builtins(self.side.suite_settings))
        else:
            self.send("load", file=name, terms=load_terms(self.side, name))

    def receive(self, timeout: float, busy: Sequence["Worker"] = ()) -> dict[str, Any]:
        """The reply to the last request. The worker then stays still until the next.

        `busy` are other workers at work meanwhile, which must not fill the disk or the memory.
        """
        others, left = [each._number for each in busy], self._workspace.seconds_left()
        return self._taken_in(
            self.host.receive(self._number, timeout, self._next(), others, left), timeout
        )

    def stand_still(self) -> None:
        if self.successor is not None and self.alive:
            self.host.pause(self._number)
        self.successor = None

    def close(self) -> None:
        if self.alive:
            self.alive = False
            self.host.end(self._number)

    def _next(self) -> int | None:
        return None if self.successor is None else self.successor._number

    def _taken_in(self, reply: dict[str, Any], timeout: float) -> dict[str, Any]:
        """Every reply passes here, so this is where secrets leave a worker's text."""
        if "slices" in reply:
            return reply
        text, names = self._redactor.text, self._redactor.names
        for key in reply.keys() & _FREE_TEXT:
            reply[key] = text(reply[key])
        if "error" in reply:
            raise self._failure(reply, timeout)
        if reply.get("content"):  # what a program has reported, in any encoding
            content = base64.b64decode(reply["content"]).decode(errors="surrogateescape")
            reply["content"] = base64.b64encode(names(content).encode(errors="surrogateescape"))
        for case in reply.get("cases", ()):
            own, case["params"] = case["params"], names(case["params"])
            if own != case["params"]:
                known_as = case_name(case["benchmark"], case["params"])
                self._own_names[known_as] = case_name(case["benchmark"], own)
        if reply.get("logged"):
            reply["logged"] = names(reply["logged"])
        if reply.get("outputs"):
            reply["outputs"] = {
                text(path): {**entry, "shown": text(entry["shown"])}
                for path, entry in reply["outputs"].items()
            }
        return reply

    def _failure(self, reply: dict[str, Any], timeout: float) -> Exception:
        kind, cause, role = reply["error"], reply["message"], self.side.role
        if kind == protocol.WRONG_CODE:
            return MeasurementError(
                f"{role} loaded {cause}, which is not that side's own code. "
                "Load it by a path relative to the project, or list it under `share` in the config"
            )
        if kind == protocol.WRONG_USAGE:
            return UsageError(cause)
        timed_out = cause == protocol.TIMED_OUT and kind in (supervision.ENDED, protocol.TIMED_OUT)
        if kind == supervision.ENDED:
            self.close()
            if cause == supervision.OUT_OF_TIME:
                return BudgetEnded("the budget ran out while the cases were being found")
        if kind == supervision.ENDED or timed_out:
            allowed = timeout if reply.get("started", True) else supervision.START_SECONDS
            kind, cause = protocol.RAISED, self._worded(cause, allowed)
        # The private copy is gone by the time anyone reads this.
        private = f"{self.side.there(self.side.root)}{os.sep}"
        cause, detail = cause.replace(private, ""), reply["detail"].replace(private, "")
        if not reply.get("started", True):
            why = detail.strip().rpartition("\n")[2]
            return MeasurementError(f"{role}'s Python did not start: it {cause}. {why}".strip())
        trouble = WorkerFailure(kind, cause, detail, timed_out)
        return WorkerError(role, trouble, reply.get("wasted", 0.0))

    def _worded(self, cause: str, timeout: float) -> str:
        if cause == supervision.TIMED_OUT:
            return f"timed out: no answer within its timeout of {format_duration(timeout)}"
        if cause == supervision.OUT_OF_MEMORY:
            limit = format_value(self.side.memory_limit or 0, "B")
            return f"ran out of memory: it passed memory_limit, {limit}"
        return cause


def ask_in_turn(
    rounds: Sequence[Sequence[tuple[Worker, dict[str, Any], float]]], paced: bool = False
) -> tuple[list[dict[str, Any]], list[float]]:
    """Workers, each with a request and a timeout, in one trip to their host; see `converse`."""
    asks = [ask for each in rounds for ask in each]
    if not asks:
        return [], []
    exchanges = [[Exchange(w._number, r, t, w._next()) for w, r, t in each] for each in rounds]
    first = asks[0][0]
    replies, paces = first.host.converse(exchanges, paced, first._workspace.seconds_left())
    answered = zip(asks, replies, strict=False)  # up to the first error, which is raised
    return [worker._taken_in(reply, timeout) for (worker, _, timeout), reply in answered], paces


def ask_all(
    workers: Sequence[Worker], op: str, timeout: float, **arguments: Any
) -> list[dict[str, Any]]:
    """For work that is not compared by its time, the sides need not take turns."""
    for worker in workers:
        worker.send(op, **arguments)
    return receive_all(workers, timeout)


def receive_all(workers: Sequence[Worker], timeout: float) -> list[dict[str, Any]]:
    replies, failures = [], []
    for index, worker in enumerate(workers):
        try:
            replies.append(worker.receive(timeout, busy=workers[index + 1 :]))
        except WorkerError as failure:
            failures.append(failure)
    if failures:
        raise failures[0]
    return replies
