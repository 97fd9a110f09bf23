"""Runs a graph in an ONNX Runtime session, and measures its memory and kernel time."""

from __future__ import annotations

import functools
import json
import os
import re
import tempfile
from time import perf_counter
from typing import Any

import onnx
import onnxruntime

from paceline.suites.framework import Call, LeftOut, Work
from paceline.suites.onnx_graphs.graph import Network
from paceline.suites.onnxruntime import cuda
from paceline.worker.platforms.memory import PeakMeter

_FATAL_ONLY = 4  # errors are raised as well as logged
# The classes of its errors are private, but each message has the public status code.
_NO_KERNEL = re.compile(
    r"\[ONNXRuntimeError\] : \d+ : (?:NOT_IMPLEMENTED|INVALID_GRAPH) : (.*)", re.S
)
_MAX_PROFILED_RUNS = 1000  # the profiler drops events after its first million


class Runner:
    """Creates sessions for one network: one to time, and others to measure it in other ways."""

    def __init__(self, network: Network, ctx: str) -> None:
        model, self._feeds = network.model, network.feeds
        self._source = model if isinstance(model, str) else model.SerializeToString()
        self._device = None if ctx == "cpu" else int(ctx.partition(":")[2])

    def work(self) -> Work:
        """Create a session, and return its call and the time that creating it took."""
        start = perf_counter()
        session = self._new_session()
        seconds = perf_counter() - start
        call: Any = self._session_call(session)
        call.runner = self  # memory and profiles each need a session with other options
        return Work(call, seconds, self._describe_implementation)

    def _new_session(self, *, arena: bool = True, profile: str = "", optimised: str = "") -> Any:
        """Create a session. `profile` and `optimised` are paths for its trace and its graph."""
        options = onnxruntime.SessionOptions()
        options.log_severity_level = _FATAL_ONLY
        options.enable_cpu_mem_arena = arena
        if profile:
            options.enable_profiling, options.profile_file_prefix = True, profile
        if optimised:
            options.optimized_model_filepath = optimised
            key = "session.optimized_model_external_initializers_file_name"
            options.add_session_config_entry(key, "weights")  # a model's file is limited to 2 GB
        if self._device is None:
            return onnxruntime.InferenceSession(self._source, options, ["CPUExecutionProvider"])
        return cuda.create_session(self._source, options, self._device, exact_arena=not arena)

    def _session_call(self, session: Any) -> Call:
        """Return a call that runs `session` on the network's inputs."""
        names = [output.name for output in session.get_outputs()]
        if self._device is None:
            return functools.partial(session.run, names, self._feeds)
        return cuda.bound_call(session, names, self._feeds, self._device)

    def _describe_implementation(self) -> str:
        """Name the provider, and the kinds of node that are left after optimisation."""
        with tempfile.TemporaryDirectory() as folder:
            path = os.path.join(folder, "optimised.onnx")
            provider = self._new_session(optimised=path).get_providers()[0]
            nodes = onnx.load(path, load_external_data=False).graph.node
        kinds = sorted({f"{node.domain} {node.op_type}".strip() for node in nodes})
        text = f"{provider}: {', '.join(kinds)}"
        if self._device is not None:
            events = self._kernel_events(0)
            on_cpu = {e["args"]["op_name"] for e in events if e["args"]["provider"] != provider}
            text += f"; on the CPU: {', '.join(sorted(on_cpu))}" if on_cpu else ""
        return text

    def peak_memory(self) -> int:
        """Return a call's peak bytes, in a session without an arena.

        An arena would serve the call from what the warm-up left in it.
        """
        call = self._session_call(self._new_session(arena=False))
        if self._device is not None:
            return cuda.measure_arena_growth(call, self._device)
        call()
        with PeakMeter() as meter:
            result = call()
        del result
        return meter.bytes

    def _kernel_events(self, runs: int) -> list[Any]:
        """Profile a first call and `runs` more, and return the kernels' events in order."""
        with tempfile.TemporaryDirectory() as folder:
            session = self._new_session(profile=os.path.join(folder, "profile"))
            call = self._session_call(session)
            for _ in range(1 + runs):
                call()
            with open(session.end_profiling(), encoding="utf-8") as file:
                events = json.load(file)
        return [event for event in events if event["name"].endswith("_kernel_time")]

    def compute_seconds(self, runs: int) -> float:
        """Return the mean seconds that a call spends in kernels, after a first call."""
        runs = min(runs, _MAX_PROFILED_RUNS)
        events = self._kernel_events(runs)
        warm = events[len(events) // (1 + runs) :]
        return float(sum(event["dur"] for event in warm)) / runs / 1e6


def prepare(network: Network, ctx: str) -> Work:
    """Load a kernel or a model, or raise `LeftOut` if the runtime has no kernel for a node.

    If a user's own file does not load, that is an error instead.
    """
    try:
        return Runner(network, ctx).work()
    except Exception as error:
        no_kernel = _NO_KERNEL.match(str(error))
        if no_kernel is None or isinstance(network.model, str):
            raise
        raise LeftOut(f"ONNX Runtime cannot run it: {no_kernel[1]}") from None
