"""Where `log_data` puts values outside a measurement: a file of this process, until it is stored.

The first line is a JSON header that says where and on what the values were logged. Each later line
is `[benchmark, metric, unit, better, value]`, with null for a value that is not finite. A value is
one append to the operating system, so threads and forked children cannot interleave and a kill
loses nothing. The file stays locked for as long as anything can still write to it.
"""

from __future__ import annotations

import atexit
import json
import os
import re
import subprocess
import sys
import time
import warnings
from pathlib import Path

from paceline.worker.params import stable_value
from paceline.worker.platforms import files
from paceline.worker.roots import find_root, is_in_project, make_own_folder

FORMAT = 1
FOLDER = "spool"
SUFFIX = ".jsonl"
_MAX_PREFIXES = 10_000
_RECORDED_VARIABLES = re.compile(r"\w*_THREADS|USE_[A-Z]+|BLAS|CMAKE_ARGS|CUDA_VISIBLE_DEVICES")


def without_credentials(text: str) -> str:
    """Remove the user and password from each http(s) URL in `text`.

    An ssh URL keeps its user, which is part of the address.
    """
    return re.sub(r"(?i)\b(https?://)[^/\s]*@", r"\1", text)


class Spool:
    """This process's file of logged values, which is sent to the store when the process exits."""

    def __init__(self, store: str | None, testbed: str | None, sync_env: dict[str, str]) -> None:
        """Create the file. `sync_env` has the variables that make `store sync` use `store`."""
        self._prefixes: dict[tuple[str | None, ...], bytes] = {}
        places = Path.cwd(), Path(sys.modules["paceline"]._IMPORTED_IN)
        self._start = next(filter(is_in_project, places), places[0])
        commit, dirty = _checkout_state(self._start)
        header = {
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
        folder = make_own_folder(find_root(self._start)) / FOLDER
        folder.mkdir(exist_ok=True)
        path = folder / f"{time.time_ns()}-{os.urandom(4).hex()}{SUFFIX}"
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL | os.O_APPEND | files.BINARY
        self._handle = os.open(path, flags, 0o666)
        try:
            files.lock(self._handle, wait=True)
            self._write(json.dumps(header).encode() + b"\n")
        except OSError:
            os.close(self._handle)
            path.unlink()
            raise
        atexit.register(self._sync_to_store, sync_env)

    def append(self, names: tuple[str | None, ...], value: float) -> None:
        """Write one value. `names` are its benchmark, metric, unit and better direction."""
        prefix = self._prefixes.get(names)
        if prefix is None:
            if len(self._prefixes) >= _MAX_PREFIXES:
                self._prefixes.clear()
            # The line break in front ends whatever a full disk left half written.
            text = json.dumps([stable_value(name) for name in names])
            prefix = self._prefixes[names] = b"\n" + text[:-1].encode()
        self._write(b"%b,%r]\n" % (prefix, value) if value - value == 0 else prefix + b",null]\n")

    def _write(self, line: bytes) -> None:
        """Append `line` with one system call, or raise `OSError` if it did not all fit."""
        if os.write(self._handle, line) < len(line):
            raise OSError("the disk is full")

    def _sync_to_store(self, sync_env: dict[str, str]) -> None:
        """Run `paceline store sync` in a new process, so that this one imports nothing heavy."""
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
