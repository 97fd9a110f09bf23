"""Where `log_data` puts values outside a measurement: a file of this process, until it is stored.

The first line is a JSON header that says where and on what the values were logged. Each later line
is `[benchmark, metric, unit, better, value]`, with null for a value that is not finite. A value is
one append to the operating system, so threads and forked children cannot interleave and a kill
loses nothing. The file stays locked for as long as anything can still write to it.

Values with a step or a summary go to a second file, since they cannot be stored until there are no
more. Its lines are `[benchmark, metric, unit, better, summary, step, value]`, then `END` at exit.
"""

from __future__ import annotations

import atexit
import contextlib
import json
import os
import re
import subprocess
import sys
import threading
import time
import warnings
from pathlib import Path

from paceline.worker.params import stable_value
from paceline.worker.platforms import files
from paceline.worker.roots import find_root, is_in_project, make_own_folder

FORMAT = 1
FOLDER = "spool"
SUFFIX = ".jsonl"
END = b'"end"\n'
_MAX_PREFIXES = 10_000
_RECORDED_VARIABLES = re.compile(r"\w*_THREADS|USE_[A-Z]+|BLAS|CMAKE_ARGS|CUDA_VISIBLE_DEVICES")


def without_credentials(text: str) -> str:
    """Remove the user and password from each http(s) URL in `text`.

    An ssh URL keeps its user, which is part of the address.
    """
    return re.sub(r"(?i)\b(https?://)[^/\s]*@", r"\1", text)


class Spool:
    """This process's files of logged values, which are sent to the store when the process exits."""

    def __init__(self, store: str | None, testbed: str | None, sync_env: dict[str, str]) -> None:
        """`sync_env` has the variables that make `store sync` use `store`."""
        self._handles: dict[bool, int] = {}  # by whether the file has curves
        self._opening: dict[int, threading.RLock] = {}  # by process, as a fork may copy a held lock
        self._curves_opened_by: int | None = None
        self._prefixes: dict[tuple[str | None, ...], bytes] = {}
        places = Path.cwd(), Path(sys.modules["paceline"]._IMPORTED_IN)
        self._start = next(filter(is_in_project, places), places[0])
        commit, dirty = _checkout_state(self._start)
        self._header = {
            "format": FORMAT,
            "folder": str(self._start),
            "store": store and without_credentials(store),
            "testbed": testbed,
            "commit": commit,
            "dirty": dirty,
            "python": sys.executable,
            "env": {
                key: value
                for key, value in os.environ.items()
                if _RECORDED_VARIABLES.fullmatch(key)
            },
        }
        self._folder = make_own_folder(find_root(self._start)) / FOLDER
        self._folder.mkdir(exist_ok=True)
        atexit.register(self._sync_to_store, sync_env)

    def append(self, names: tuple[str | None, ...], value: float) -> None:
        """Write one value. `names` are its benchmark, metric, unit and better direction."""
        _write(self._handle(False), b"%b,%b]\n" % (self._prefix(names), _encode_number(value)))

    def append_to_curve(
        self, names: tuple[str | None, ...], value: float, step: float | None
    ) -> None:
        """Write one value of a curve. `names` are those for `append`, and then the summary."""
        numbers = b"null" if step is None else _encode_number(step), _encode_number(value)
        _write(self._handle(True), b"%b,%b,%b]\n" % (self._prefix(names), *numbers))

    def _prefix(self, names: tuple[str | None, ...]) -> bytes:
        """Return the start of a line, up to its numbers."""
        prefix = self._prefixes.get(names)
        if prefix is None:
            if len(self._prefixes) >= _MAX_PREFIXES:
                self._prefixes.clear()
            # The line break in front ends whatever a full disk left half written.
            text = json.dumps([stable_value(name) for name in names])
            prefix = self._prefixes[names] = b"\n" + text[:-1].encode()
        return prefix

    def _handle(self, has_curves: bool) -> int:
        """Return the file for curves or the one for other values, creating it on first use."""
        if has_curves not in self._handles:
            with self._opening.setdefault(os.getpid(), threading.RLock()):
                if has_curves not in self._handles:
                    self._handles[has_curves] = self._create_file(has_curves)
        return self._handles[has_curves]

    def _create_file(self, has_curves: bool) -> int:
        """Create and lock a file, write its header, and return its descriptor."""
        path = self._folder / f"{time.time_ns()}-{os.urandom(4).hex()}{SUFFIX}"
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL | os.O_APPEND | files.BINARY
        handle = os.open(path, flags, 0o666)
        try:
            files.lock(handle, wait=True)
            _write(handle, json.dumps({**self._header, "curves": has_curves}).encode() + b"\n")
        except OSError:
            os.close(handle)
            path.unlink()
            raise
        if has_curves:
            self._curves_opened_by = os.getpid()
        return handle

    def _sync_to_store(self, sync_env: dict[str, str]) -> None:
        """Run `paceline store sync` in a new process, so that this one imports nothing heavy."""
        if self._curves_opened_by == os.getpid():  # a forked child's exit does not end them
            with contextlib.suppress(OSError):  # then they are stored once the lock is free
                _write(self._handles[True], b"\n" + END)
        home = str(Path(__file__).parents[2])
        script = f"import sys; sys.path.append({home!r}); import paceline.__main__"
        try:
            subprocess.run(
                [sys.executable, "-P", "-c", script, "store", "sync", "--at-exit"],
                cwd=self._start,
                env={**os.environ, **sync_env},
                stdin=subprocess.DEVNULL,
            )
        except (OSError, KeyboardInterrupt):
            warnings.warn(
                "logged values have not reached the store yet; run `paceline store sync`",
                stacklevel=1,
            )


def _encode_number(value: float) -> bytes:
    return b"%r" % value if value - value == 0 else b"null"


def _write(handle: int, line: bytes) -> None:
    """Append `line` with one system call, or raise `OSError` if it did not all fit."""
    if os.write(handle, line) < len(line):
        raise OSError("the disk is full")


def _checkout_state(folder: Path) -> tuple[str | None, bool]:
    """Return the commit that is checked out, if any, and whether tracked files are modified.

    This is read now, since another commit may be checked out by the time the values are stored.
    """
    status = ["status", "--porcelain=v2", "--branch", "--no-ahead-behind", "--untracked-files=no"]
    try:
        done = subprocess.run(
            ["git", "--no-optional-locks", *status],
            cwd=folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
        )
    except OSError:
        return None, False
    found = re.search(rb"(?m)^# branch\.oid ([0-9a-f]+)$", done.stdout)
    return (
        (found[1].decode(), bool(re.search(rb"(?m)^[^#]", done.stdout))) if found else (None, False)
    )
