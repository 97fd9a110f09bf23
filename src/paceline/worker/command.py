"""Runs a command benchmark once.

A worker does this, not the parent, because a child's peak memory starts from its parent's.
"""

from __future__ import annotations

import os
import subprocess
import tempfile
from time import perf_counter_ns as clock
from typing import Any

from paceline.worker import logged, protocol
from paceline.worker.platforms import processes


class CommandFailed(Exception):
    pass


def run(argv: list[str] | str, cwd: str, env: dict[str, str]) -> dict[str, Any]:
    """`argv` as one string goes to the shell."""
    handle, log = tempfile.mkstemp(dir=os.path.dirname(os.environ[protocol.IMPORTS_VARIABLE]))
    with os.fdopen(handle, "rb") as rows:
        environment = {**os.environ, **env, protocol.LOG_VARIABLE: log}
        if "PYTHONPATH" in env:
            guarded = os.environ[protocol.PATH_VARIABLE]
            environment["PYTHONPATH"] = os.pathsep.join([guarded, env["PYTHONPATH"]])
        start = clock()
        try:
            child = subprocess.Popen(argv, cwd=cwd, env=environment, shell=isinstance(argv, str))
        except OSError as error:
            raise CommandFailed(f"cannot run {error.filename}: {error.strerror}") from None
        end = processes.wait_for(child)
        for row in rows:
            logged.record(**protocol.decode(row))
    os.unlink(log)
    if end.status != 0:
        raise CommandFailed(f"the command {processes.describe_exit(end.status)}")
    wall = end.clock - start
    others = max(0, end.all_processor - end.main_processor)
    return {
        "slice": protocol.Slice(wall, wall, end.main_processor, others, end.waited, 0, -1, 0),
        "bytes": end.peak_bytes,
        "logged": logged.drain(),
    }
