"""Runs an asv benchmark's `setup_cache`: once a side, in a process that measures nothing."""

import contextlib

import msgspec

from paceline.model.cases import Case
from paceline.model.sides import Side
from paceline.system.worker_launch import scratch_of
from paceline.system.worker_process import Worker, WorkerError, WorkerFailure
from paceline.system.workspace import Workspace
from paceline.worker import protocol


def fill_cache(side: Side, case: Case, workspace: Workspace) -> None:
    """The outcome is kept, so that cases which share a cache do not each wait for its failure."""
    outcome, wasted = scratch_of(side) / f"{case.cache}.json", 0.0
    if not outcome.exists():
        trouble = None
        with contextlib.closing(Worker(side, 0, workspace)) as worker:
            try:
                worker.send_load(case.file)
                worker.receive(side.import_timeout)
                worker.ask("cache", case.cache_timeout, case=case.name)
            except WorkerError as failure:
                trouble, wasted = failure.trouble, failure.wasted
                if trouble.kind == protocol.MISSING:  # which says nothing of the other cases
                    raise
        outcome.parent.mkdir(parents=True, exist_ok=True)
        outcome.write_bytes(msgspec.json.encode(trouble))
    found = msgspec.json.decode(outcome.read_bytes(), type=WorkerFailure | None)
    if found is not None:
        cause = f"in setup_cache: {found.cause}"
        raise WorkerError(side.role, msgspec.structs.replace(found, cause=cause), wasted)
