"""Reads who has used this machine's cores: this job, other programs, or the hypervisor."""

from __future__ import annotations

import os
from typing import NamedTuple

from paceline.worker.platforms import LINUX, read_kernel_file, scheduling

# Processor time of descendants that were killed with their parent, and so never waited for.
_killed_ticks = 0


class Load(NamedTuple):
    """Seconds that this process's cores have spent in each state so far, or 0 where unknown."""

    idle: float = 0.0
    busy: float = 0.0
    stolen: float = 0.0
    own: float = 0.0  # the part of `busy` that was this process and the children it has ended


def read() -> Load:
    """Return how the cores that this process may use have spent their time so far."""
    if not LINUX:
        return Load()
    names = {f"cpu{core}" for core in scheduling.cores()}
    rows = [line.split() for line in read_kernel_file("/proc/stat").splitlines()]
    ticks = [[*map(int, row[1:]), *[0] * 8] for row in rows if row and row[0] in names]
    second = os.sysconf("SC_CLK_TCK")
    # Serving interrupts is left out: the benchmark's own input and output may cause them.
    return Load(
        idle=sum(sum(row[3:7]) for row in ticks) / second,
        busy=sum(sum(row[:3]) for row in ticks) / second,
        stolen=sum(row[7] for row in ticks) / second,
        own=sum(os.times()[:4]) + _killed_ticks / second,
    )


def count_descendants_as_own(pid: int) -> None:
    """Count the processor time of a process's descendants as this job's, before they are killed."""
    global _killed_ticks
    for child in map(int, read_kernel_file(f"/proc/{pid}/task/{pid}/children").split()):
        _killed_ticks += sum(map(int, status_fields(child)[11:15]))
        count_descendants_as_own(child)


def status_fields(pid: int) -> list[str]:
    """Return the fields of /proc/PID/stat after the program's name, which may hold spaces."""
    return read_kernel_file(f"/proc/{pid}/stat").rpartition(")")[2].split()


def ancestors() -> list[int]:
    """Return the ids of this process's parent, that one's parent, and so on."""
    found = [os.getppid()]
    while True:
        fields = status_fields(found[-1])
        if not fields:
            return found
        found.append(int(fields[1]))
