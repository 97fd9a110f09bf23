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
_OUTPUT_PLACEHOLDER = "{output}"
_WATCH_SECONDS = 0.2
_TAIL_BYTES = 1000


def _command_error(cause: str) -> protocol.RequestError:
    """Return the error that tells the parent that the command failed."""
    return protocol.RequestError(protocol.RAISED, cause)


def _scratch_folder() -> str:
    return os.path.dirname(os.environ[protocol.IMPORTS_VARIABLE])


def _start(
    argv: list[str] | str,
    cwd: str,
    env: dict[str, str],
    log: str,
    is_guarded: bool = True,
    **streams: Any,
) -> subprocess.Popen[bytes]:
    """Start a command with the import guard on its path, and `log` as its file for `log_data`."""
    environment = {**os.environ, **env, protocol.LOG_VARIABLE: log}
    if is_guarded and "PYTHONPATH" in env:
        guarded = os.environ[protocol.PATH_VARIABLE]
        environment["PYTHONPATH"] = os.pathsep.join([guarded, env["PYTHONPATH"]])
    shell = isinstance(argv, str)
    try:
        return subprocess.Popen(argv, cwd=cwd, env=environment, shell=shell, **streams)
    except OSError as error:
        raise _command_error(f"cannot run {error.filename}: {error.strerror}") from None


def run(
    argv: list[str] | str, cwd: str, env: dict[str, str], as_typed: bool = False
) -> dict[str, Any]:
    """Run a command, and return its times, peak memory and logged values.

    If `argv` is one string, the shell runs it. With `as_typed`, it gets no import guard, which
    would slow every Python program down, and what it prints to standard output is discarded.
    """
    handle, log = tempfile.mkstemp(dir=_scratch_folder())
    with os.fdopen(handle, "rb") as rows:
        printed, start = subprocess.DEVNULL if as_typed else None, clock()
        end = processes.wait_for(_start(argv, cwd, env, log, not as_typed, stdout=printed))
        for row in rows:
            logged.record(**protocol.decode(row))
    os.unlink(log)
    if end.status != 0:
        raise _command_error(f"the command {processes.describe_exit(end.status)}")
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
    """Run a program that times itself, and return its results and how it ended.

    The results are read from the file `output`, or else from the file that stands in for `{output}`
    in `argv`, or else from what it prints.
    """
    with tempfile.TemporaryDirectory(dir=_scratch_folder()) as folder:
        printed, errors, log, default_output = (
            os.path.join(folder, name) for name in ("printed", "errors", "log", "results")
        )
        if _OUTPUT_PLACEHOLDER in str(argv):
            output = output or default_output
            if isinstance(argv, str):
                argv = argv.replace(_OUTPUT_PLACEHOLDER, processes.quote(output))
            else:
                argv = [word.replace(_OUTPUT_PLACEHOLDER, output) for word in argv]
        if output:
            with contextlib.suppress(OSError):  # an earlier run's results must not be read again
                os.unlink(output)
        with open(printed, "w+b") as out, open(errors, "w+b") as err:
            child = _start(argv, cwd, env, log, stdout=out, stderr=err)
            status = _wait_with_size_limit(child, [printed, errors, output or printed])
            tail = "\n".join(filter(None, map(_tail, (out, err))))
        content = None
        with contextlib.suppress(OSError), open(output or printed, "rb") as file:
            content = base64.b64encode(file.read(MAX_REPORT)).decode()
    ended = f"the command {processes.describe_exit(status)}" if status else ""
    return {"content": content, "ended": ended, "tail": tail}


def _wait_with_size_limit(child: subprocess.Popen[bytes], files: list[str]) -> int:
    """Wait for a child and return its status, but kill it if one of `files` grows too large."""
    status = None
    while status is None:
        with contextlib.suppress(subprocess.TimeoutExpired):
            status = child.wait(_WATCH_SECONDS)
        if any(os.path.isfile(name) and os.path.getsize(name) > MAX_REPORT for name in files):
            child.kill()
            raise _command_error(f"flooded its output with more than {MAX_REPORT // 2**20} MiB")
    return status


def _tail(file: IO[bytes]) -> str:
    """Return the end of a file as text."""
    file.seek(max(0, file.seek(0, os.SEEK_END) - _TAIL_BYTES))
    return file.read().decode(errors="replace").strip()
