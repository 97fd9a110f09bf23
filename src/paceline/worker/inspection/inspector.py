"""Answers the parent's `inspect` requests about the case that is set up."""

from __future__ import annotations

import contextlib
import functools
import importlib
import os
import sys
import threading
from typing import Any

from paceline.worker.clocks import calendar_clock, monotonic_clock
from paceline.worker.inspection.calls import CallTree, measure_overhead
from paceline.worker.inspection.system_use import measure_fault_cost, measure_system_use
from paceline.worker.instance import Instance
from paceline.worker.platforms import call_libc, memory, scheduling

_PR_SET_PTRACER = 0x59616D61


class Inspector:
    """Profiles one case. Each public method is an action of the `inspect` request."""

    def __init__(self, instance: Instance) -> None:
        self._instance = instance
        self._tree = CallTree(False)
        self._traces: list[Any] = []

    def begin(
        self, timeline: bool, tracers: dict[str, str], steady: bool = False
    ) -> dict[str, Any]:
        """Start a profile, and return the tracing overhead and any profiler's failure to start.

        `tracers` names the module that records each framework's operators. `steady` first makes the
        heap and the threads' cores stable.
        """
        if steady:  # the profiler's own allocations split the heap, and operators would pay for it
            memory.keep_freed_memory()
            memory.fault_in_heap()
            scheduling.split_two_cores()
            self._instance.loop.run(1)
        self._traces, problems = [], []
        for framework in tracers.keys() & sys.modules.keys():
            try:
                self._traces.append(importlib.import_module(tracers[framework]).Trace())
            except Exception as error:  # a release that has another profiler, or none
                problems.append(f"the profiler of {framework} did not start: {error!r}")
        self._tree = CallTree(timeline or bool(self._traces))
        return {"problems": problems, "overhead": measure_overhead()}

    def traced(self, calls: int, discard: int, cpu: int | None, threads: bool) -> dict[str, Any]:
        """Make `discard` warm-up calls, trace `calls` more, and return where the time went."""
        instance = self._instance
        scheduling.pin(cpu)
        if discard:
            instance.loop.run(discard)
        timing, usage = self._tree.follow(functools.partial(instance.slice, 0, calls, threads))
        return {**usage, "slice": timing}

    def faults(self, calls: int) -> dict[str, Any]:
        """Trace some calls, and return where their page faults are, and the cost of one."""
        work = functools.partial(self._instance.slice, 0, calls, False)  # the nodes of `traced`
        used = self._tree.count(work, memory.page_faults)
        return {"calls": calls, "used": used, "cost": measure_fault_cost()}

    def system_use(self, calls: int) -> dict[str, Any]:
        """Return the page faults of an untraced call, and the system's share of its time.

        This also lets the profilers that the parent starts attach, where Yama would forbid it.
        """
        call_libc("prctl", _PR_SET_PTRACER, os.getppid(), 0, 0, 0)
        return measure_system_use(self._instance.loop, calls)

    def end(self, kernels: bool) -> dict[str, Any]:
        """Stop the profile, and return the call tree and the frameworks' operator calls.

        With `kernels`, one more call is made to see which kernels the libraries pick.
        """
        operators: list[Any] = []
        picked: list[Any] = []
        for trace in self._traces:
            picked += trace.kernels(lambda: self._instance.loop.run(1)) if kernels else []
            operators += trace.stop()
        return {
            **self._tree.summary(),
            "operators": operators,
            "kernels": picked,
            # The frameworks' profilers use the calendar clock.
            "epoch": calendar_clock() - monotonic_clock(),
        }

    def settings(self) -> dict[str, Any]:
        """Return the settings that may explain a difference, or that decide how to profile."""
        found, on_gpu = {}, False
        torch: Any = sys.modules.get("torch")
        with contextlib.suppress(AttributeError):
            found["torch.get_num_threads()"] = str(torch.get_num_threads())
            found["PyTorch's oneDNN"] = "on" if torch.backends.mkldnn.enabled else "off"
            found["PyTorch's kernels"] = torch.backends.cpu.get_cpu_capability()
            on_gpu = torch.cuda.is_initialized()
        return {"settings": found, "python_threads": threading.active_count(), "gpu": on_gpu}

    def operators(self, recorders: dict[str, str], seconds: float) -> dict[str, Any]:
        """Record a model's distinct operator calls, and time each in turns with the model."""
        for framework in sorted(recorders.keys() & sys.modules.keys()):
            recorder = importlib.import_module(recorders[framework])
            found = recorder.record(lambda: self._instance.loop.run(1) / 1e9, seconds)
            if found["calls"]:
                return {**found, "framework": framework}
        return {"calls": []}
