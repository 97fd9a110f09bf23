"""Cores, and the scheduler's account of a process."""

from __future__ import annotations

import contextlib
import functools
import os
import time

from paceline.worker.platforms import LINUX, read_kernel_file

if LINUX:
    import resource

_pinned: int | None = None
_unpinned: set[int] = set()


def cores() -> list[int]:
    """The cores that work can be pinned to; none where the system does not pin."""
    return sorted(os.sched_getaffinity(0)) if LINUX else []


def pin(cpu: int | None) -> None:
    """Hold the calling thread, and no other, on one core; `None` lets it go."""
    global _pinned, _unpinned
    if cpu == _pinned or not LINUX:
        return
    with contextlib.suppress(OSError):
        if _pinned is None:
            _unpinned = os.sched_getaffinity(0)
        os.sched_setaffinity(0, _unpinned if cpu is None else {cpu})
        _pinned = cpu


@functools.lru_cache(maxsize=None)
def _schedstat() -> int | None:
    try:
        return os.open("/proc/self/schedstat", os.O_RDONLY) if LINUX else None
    except OSError:
        return None


def reports_waits() -> bool:
    return _schedstat() is not None


def waited() -> int:
    """Nanoseconds that the main thread has spent ready to run but without a core."""
    handle = _schedstat()
    return 0 if handle is None else int(os.pread(handle, 96, 0).split()[1])


def others_waited() -> int:
    if not reports_waits():
        return 0
    threads = (name for name in os.listdir("/proc/self/task") if int(name) != os.getpid())
    return sum(ran_and_waited(f"self/task/{thread}")[1] for thread in threads)


def ran_and_waited(task: str) -> tuple[int, int]:
    fields = read_kernel_file(f"/proc/{task}/schedstat").split()
    return (int(fields[0]), int(fields[1])) if fields else (0, 0)


def can_share_a_core() -> bool:
    """Not beside a GPU: a program that waits for one looks as if it computed."""
    return bool(cores()) and not any(map(os.path.exists, ("/dev/nvidiactl", "/dev/kfd")))


def crowded() -> bool:
    """Whether other programs want some of the cores that this one may use, right now."""
    fields = read_kernel_file("/proc/loadavg").split()
    others = int(fields[3].partition("/")[0]) - 1 if fields else 0
    return others > (os.cpu_count() or 1) - len(cores())


def usage() -> tuple[int, int, int]:
    """Processor time of this thread, and of all threads and children; this thread's sleeps."""
    if not LINUX:
        return 0, 0, -1
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    sleeps = resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw
    everyone = time.process_time_ns() + int((children.ru_utime + children.ru_stime) * 1e9)
    return time.thread_time_ns(), everyone, sleeps
