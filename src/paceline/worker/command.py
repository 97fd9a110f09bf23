"""Runs a command benchmark once.

A worker does this, not the parent, because a child's peak memory starts from its parent's.
"""

from __future__ import annotations

import base64
import contextlib
import os
import subprocess
import tempfile
from typing import IO, Any

from paceline.worker import logged, protocol
from paceline.worker.clocks import clock
from paceline.worker.platforms import processes

MAX_REPORT = 64 * 2**20
_OUTPUT = "{output}"
_WATCH_SECONDS = 0.2
_TAIL_BYTES = 1000


def _failed(cause: str) -> protocol.RequestError:
    return protocol.RequestError(protocol.RAISED, cause)


def _scratch() -> str:
    return os.path.dirname(os.environ[protocol.IMPORTS_VARIABLE])


def _start(
    argv: list[str] | str, cwd: str, env: dict[str, str], log: str, **streams: Any
) -> subprocess.Popen[bytes]:
    environment = {**os.environ, **env, protocol.LOG_VARIABLE: log}
    if "PYTHONPATH" in env:
        guarded = os.environ[protocol.PATH_VARIABLE]
        environment["PYTHONPATH"] = os.pathsep.join([guarded, env["PYTHONPATH"]])
    shell = isinstance(argv, str)
    try:
        return subprocess.Popen(argv, cwd=cwd, env=environment, shell=shell, **streams)
    except OSError as error:
        raise _failed(f"cannot run {error.filename}: {error.strerror}") from None


def run(argv: list[str] | str, cwd: str, env: dict[str, str]) -> dict[str, Any]:
    """`argv` as one string goes to the shell."""
    handle, log = tempfile.mkstemp(dir=_scratch())
    with os.fdopen(handle, "rb") as rows:
        start = clock()
        end = processes.wait_for(_start(argv, cwd, env, log))
        for row in rows:
            logged.record(**protocol.decode(row))
    os.unlink(log)
    if end.status != 0:
        raise _failed(f"the command {processes.describe_exit(end.status)}")
    wall = end.clock - start
    others = max(0, end.all_processor - end.main_processor)
    return {
        "slice": protocol.Slice(wall, wall, end.main_processor, others, end.waited, 0, -1, 0),
        "bytes": end.peak_bytes,
        "logged": logged.drain(),
    }


def report(
    argv: list[str] | str, cwd: str, env: dict[str, str], output: str | None
) -> dict[str, Any]:
    """Its results are in the file `output`, else in the file `{output}`, else what it prints."""
    with tempfile.TemporaryDirectory(dir=_scratch()) as folder:
        printed, errors, log, private = (
            os.path.join(folder, name) for name in ("printed", "errors", "log", "results")
        )
        if _OUTPUT in str(argv):
            output = output or private
            if isinstance(argv, str):
                argv = argv.replace(_OUTPUT, processes.quote(output))
            else:
                argv = [word.replace(_OUTPUT, output) for word in argv]
        if output:
            with contextlib.suppress(OSError):  # an earlier run's results must not pass for its
                os.unlink(output)
        with open(printed, "w+b") as out, open(errors, "w+b") as err:
            child = _start(argv, cwd, env, log, stdout=out, stderr=err)
            status = _wait(child, [printed, errors, output or printed])
            tail = "\n".join(filter(None, map(_tail, (out, err))))
        content = None
        with contextlib.suppress(OSError), open(output or printed, "rb") as file:
            content = base64.b64encode(file.read(MAX_REPORT)).decode()
    ended = f"the command {processes.describe_exit(status)}" if status else ""
    return {"content": content, "ended": ended, "tail": tail}


def _wait(child: subprocess.Popen[bytes], files: list[str]) -> int:
    status = None
    while status is None:
        with contextlib.suppress(subprocess.TimeoutExpired):
            status = child.wait(_WATCH_SECONDS)
        if any(os.path.isfile(name) and os.path.getsize(name) > MAX_REPORT for name in files):
            child.kill()
            raise _failed(f"flooded its output with more than {MAX_REPORT // 2**20} MiB")
    return status


def _tail(file: IO[bytes]) -> str:
    file.seek(max(0, file.seek(0, os.SEEK_END) - _TAIL_BYTES))
    return file.read().decode(errors="replace").strip()
