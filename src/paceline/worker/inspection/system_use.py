"""Measures what a case's calls ask of the operating system: page faults and system time."""

from __future__ import annotations

import mmap

from paceline.worker.clocks import clock
from paceline.worker.instance import read_counters
from paceline.worker.loops import Loop
from paceline.worker.platforms import memory, scheduling

_COUNTERS = ("ru_minflt", "ru_majflt", "ru_stime", "ru_utime")
_TRIAL_PAGES, _TRIALS = 128, 3


def measure_system_use(loop: Loop, calls: int) -> dict[str, float]:
    """Make some calls, and return the counters' rise and the seconds of one.

    Neither includes a set-up, and the seconds leave out any wait for a core.
    """
    totals, left = dict.fromkeys((*_COUNTERS, "seconds"), 0.0), calls
    while left:
        arguments = loop.arguments()
        before, began = read_counters(_COUNTERS), clock() - scheduling.waited()
        if arguments:
            loop.run_once(arguments)
        else:
            loop.run(left)
        totals["seconds"] += (clock() - scheduling.waited() - began) / 1e9
        for name, now in read_counters(_COUNTERS).items():
            totals[name] += now - before[name]
        left = left - 1 if arguments else 0
    return {name: total / calls for name, total in totals.items()}


def measure_fault_cost() -> float:
    """Return the nanoseconds that the first write to a page of new memory takes."""
    costs = []
    for _ in range(_TRIALS):
        with mmap.mmap(-1, _TRIAL_PAGES * mmap.PAGESIZE, access=mmap.ACCESS_COPY) as pages:
            faults, began = memory.page_faults(), clock()
            pages[:: mmap.PAGESIZE] = bytes(_TRIAL_PAGES)
            costs.append((clock() - began) / max(1, memory.page_faults() - faults))
    return min(costs)
