"""The lock that makes jobs on one machine take turns, whichever users run them."""

from __future__ import annotations

import contextlib
import json
import os
import tempfile
import time

from paceline.worker.platforms import WINDOWS, files, load

LOCK_VARIABLE = "PACELINE_LOCK"  # the folder that holds it, or OFF
JOB_VARIABLE = "PACELINE_JOB"  # lets a job's child processes use the lock that it holds
OFF = "off"

HELD, BUSY, ABSENT = "held", "busy", "absent"


def _lock_path() -> str:
    # Not TMPDIR, which differs from user to user and from job to job.
    default_folder = os.environ.get("PROGRAMDATA", tempfile.gettempdir()) if WINDOWS else "/tmp"
    return os.path.join(os.environ.get(LOCK_VARIABLE) or default_folder, "paceline.lock")


def is_off() -> bool:
    """Return whether the environment turns the lock off."""
    return os.environ.get(LOCK_VARIABLE, "").strip().casefold() == OFF


class MachineLock:
    """A lock on a shared file, which the system frees however its process ends."""

    def __init__(self) -> None:
        self._handle: int | None = None
        self._path = ""

    def take(self, job: str, who: str, wait: bool) -> tuple[str, str]:
        """Try to take the lock for `job`, run by `who`, and return a state and a message.

        The state is HELD if this job has the lock. It is BUSY if another has, and the message names
        that job. It is ABSENT if the lock is off or unusable, and the message says what is wrong.
        """
        if is_off():
            return ABSENT, ""
        self._path = _lock_path()
        try:
            while self._handle is None:
                with contextlib.ExitStack() as opened:
                    handle = files.open_shared_file(self._path)
                    opened.callback(os.close, handle)
                    if not files.lock(handle, wait):
                        return _describe_holder(handle, job)
                    # The previous holder may have removed the file meanwhile.
                    if files.is_same_file(handle, self._path):
                        self._handle = handle
                        opened.pop_all()
                        _write_holder(handle, job, who)
        except OSError as error:
            return ABSENT, f"cannot use {self._path}: {error.strerror}"
        return HELD, ""

    def release(self) -> None:
        """Release the lock if it is held, and remove its file where that is permitted."""
        handle, self._handle = self._handle, None
        if handle is not None:
            with contextlib.suppress(OSError):
                os.ftruncate(handle, 0)
            with contextlib.suppress(OSError):  # it may be another user's
                if files.is_same_file(handle, self._path):
                    os.unlink(self._path)
            os.close(handle)


def _write_holder(handle: int, job: str, who: str) -> None:
    """Write who holds the lock into its file, for waiting jobs to report."""
    record = {"job": job, "who": who, "pid": os.getpid(), "since": time.time()}
    with contextlib.suppress(OSError):  # a file that may only be read still locks
        os.ftruncate(handle, 0)
        os.lseek(handle, 0, os.SEEK_SET)
        os.write(handle, json.dumps(record).encode())


def _describe_holder(handle: int, job: str) -> tuple[str, str]:
    """Return HELD if this job or a parent process holds the lock, or else BUSY and who does."""
    try:
        os.lseek(handle, 0, os.SEEK_SET)
        record = json.loads(os.read(handle, 4096))
        # The parent's id is checked too, since a command may have been started with its variables
        # cleared. Process 1 does not count, since each container has its own.
        if record["job"] == job or record["pid"] in set(load.ancestors()) - {0, 1}:
            return HELD, ""
        since = time.strftime("%H:%M %Z", time.localtime(record["since"]))
        return BUSY, f"the job of {record['who']}, process {record['pid']}, running since {since}"
    except (ValueError, LookupError, TypeError, OverflowError):
        return BUSY, "another Paceline job"
