"""Pins threads to cores, and reads the scheduler's statistics about them."""

from __future__ import annotations

import contextlib
import functools
import math
import os
from threading import get_ident

from paceline.worker.clocks import clock, process_clock, thread_clock
from paceline.worker.platforms import LINUX, read_kernel_file

if LINUX:
    import resource

_MAX_SPIN_NS = 30_000_000

_pinned: dict[int, tuple[int, set[int]]] = {}  # by thread: its core, and those that it had before
_split: list[int] = []  # the two cores that `split_two_cores` has divided
_all_pinned_from: set[int] = set()  # the cores that the process had before `pin_all_threads`


def cores() -> list[int]:
    """Return the cores that work can be pinned to, or none if the system cannot pin."""
    if get_ident() in _pinned:
        return sorted(_pinned[get_ident()][1])
    return sorted(os.sched_getaffinity(0)) if LINUX else []


def core_quota() -> float:
    """Return how many cores' worth of time this container may use, which may be infinite."""
    version_1 = (f"/sys/fs/cgroup/cpu/cpu.cfs_{name}_us" for name in ("quota", "period"))
    fields = read_kernel_file("/sys/fs/cgroup/cpu.max").split() or [
        read_kernel_file(path).strip() for path in version_1
    ]
    return int(fields[0]) / int(fields[1]) if all(map(str.isdigit, fields)) else math.inf


def pin(cpu: int | None) -> None:
    """Pin the calling thread, and no other, to one core, or unpin it with None."""
    now, before = _pinned.get(get_ident(), (None, None))
    if cpu == now or _split or not LINUX:
        return
    with contextlib.suppress(OSError):
        before = before or os.sched_getaffinity(0)
        os.sched_setaffinity(0, before if cpu is None else {cpu})
        if cpu is None:
            del _pinned[get_ident()]
        else:
            _pinned[get_ident()] = cpu, before


def pin_all_threads(cpu: int | None) -> None:
    """Pin every thread of this process to one core, or give all their cores back with None."""
    if cpu is None and not _all_pinned_from:
        return
    pin(None)
    _all_pinned_from.update(_split or cores())
    _split.clear()
    for thread in (0, *map(int, _other_threads())):
        with contextlib.suppress(OSError):
            os.sched_setaffinity(thread, _all_pinned_from if cpu is None else {cpu})
    if cpu is None:
        _all_pinned_from.clear()


def split_two_cores() -> None:
    """With exactly two cores, pin this thread to one and all others to the other, for good.

    A scheduler may wake both on one core, where each spins for the other for milliseconds. With
    more cores a pool grows and shrinks, and its new threads would inherit the one core.
    """
    both = cores()
    if len(both) == 2 and not (_split or _pinned):
        _split.extend(both)
        for thread in _other_threads():
            with contextlib.suppress(OSError):
                os.sched_setaffinity(int(thread), both[1:])
        os.sched_setaffinity(0, both[:1])


def _other_threads() -> list[str]:
    """Return the ids of this process's threads, apart from the main one."""
    names = os.listdir("/proc/self/task") if LINUX and os.path.isdir("/proc/self/task") else []
    return [name for name in names if int(name) != os.getpid()]


def others_running() -> bool:
    """Return whether another thread of this process is running or ready to run.

    Their processor time is counted only every few milliseconds, too late for a short slice.
    """
    states = (read_kernel_file(f"/proc/self/task/{each}/stat") for each in _other_threads())
    return any(state.rpartition(")")[2].startswith(" R") for state in states)


def wait_for_idle_threads() -> None:
    """Wait up to 30 ms for this process's other threads to stop running."""
    until = clock() + _MAX_SPIN_NS
    while others_running() and clock() < until:
        pass


@functools.lru_cache(maxsize=None)
def _schedstat() -> int | None:
    """Return an open descriptor of /proc/self/schedstat, or None if there is no such file."""
    try:
        return os.open("/proc/self/schedstat", os.O_RDONLY) if LINUX else None
    except OSError:
        return None


def reports_waits() -> bool:
    """Return whether the system reports how long a thread waits for a core."""
    return _schedstat() is not None


def waited() -> int:
    """Return the nanoseconds that the main thread has been ready to run but without a core."""
    handle = _schedstat()
    return 0 if handle is None else int(os.pread(handle, 96, 0).split()[1])


def others_waited() -> int:
    """Return the nanoseconds that all other threads have been ready but without a core."""
    if not reports_waits():
        return 0
    return sum(ran_and_waited(f"self/task/{thread}")[1] for thread in _other_threads())


def ran_and_waited(task: str) -> tuple[int, int]:
    """Return the nanoseconds that the task at /proc/TASK has run, and has waited for a core."""
    fields = read_kernel_file(f"/proc/{task}/schedstat").split()
    return (int(fields[0]), int(fields[1])) if fields else (0, 0)


def can_share_a_core(commands: bool = False) -> bool:
    """Return whether both sides may be measured on the same core.

    A program that waits for a GPU looks as if it computed. Only a worker can tell the two apart,
    so beside a GPU `commands` may not share a core. On AMD's, a worker cannot always tell either.
    """
    gpus = ("/dev/kfd", "/dev/nvidiactl") if commands else ("/dev/kfd",)
    return bool(cores()) and not any(map(os.path.exists, gpus))


def others_want_cores() -> bool:
    """Return whether other programs want any of this process's cores right now."""
    fields = read_kernel_file("/proc/loadavg").split()
    others = int(fields[3].partition("/")[0]) - 1 if fields else 0
    return others > (os.cpu_count() or 1) - len(cores())


def usage() -> tuple[int, int, int]:
    """Return this thread's processor time, that of all threads and children, and its sleeps.

    Times are nanoseconds. The number of sleeps is -1 where it is unknown.
    """
    if not LINUX:
        return 0, 0, -1
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    sleeps = resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw
    everyone = process_clock() + int((children.ru_utime + children.ru_stime) * 1e9)
    return thread_clock(), everyone, sleeps
