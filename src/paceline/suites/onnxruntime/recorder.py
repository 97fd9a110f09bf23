"""Records the nodes that a model's sessions run, as they are once ONNX Runtime has fused them."""

from __future__ import annotations

import collections
import contextlib
import functools
import os
import statistics
import tempfile
from time import perf_counter, process_time, sleep
from typing import Any, Callable

import numpy as np
import onnx
import onnxruntime

from paceline.suites.framework import LeftOut
from paceline.suites.onnxruntime import replay
from paceline.suites.onnxruntime.private_api import recording_feeds, reopen
from paceline.suites.onnxruntime.traces import live_sessions, node_events
from paceline.suites.recorded_calls import RecordedCalls, format_bounds, warm_up

_WEIGHTS_FILE = "session.optimized_model_external_initializers_file_name"
_PROFILED_RUNS, _IDLE_NODES, _LEAST_MICROSECONDS = 9, 16, 0.5
_PAUSE_SECONDS, _MOST_PAUSES = 0.02, 25
_MAX_LITERAL_SIZE = 64  # So few values may be sizes or scales, which random ones could not replace


def record(model: Callable[[], float], seconds: float) -> dict[str, Any]:
    """Record the nodes that one call of `model` runs, then time each for its share of the model."""
    calls, sessions = RecordedCalls(replay), live_sessions()
    with tempfile.TemporaryDirectory() as folder:
        paths = [os.path.join(folder, f"{number}.onnx") for number in range(len(sessions))]
        for session, path in zip(sessions, paths):
            # Otherwise the copy would look beside itself for weights that are beside the original.
            entries = {_WEIGHTS_FILE: f"{os.path.basename(path)}.data"}
            reopen(session, entries, optimized_model_filepath=path, log_severity_level=3)
        with contextlib.ExitStack() as stack:
            runs_by_session = [stack.enter_context(recording_feeds(each)) for each in sessions]
            model()
        for session, path, runs in zip(sessions, paths, runs_by_session):
            threads = session.get_session_options().intra_op_num_threads
            for feeds in runs:
                _add_nodes(onnx.load(path), feeds, threads, calls)
    return calls.measure_shares(model, seconds, _timer_of_nodes)


def _timer_of_nodes(calls: list[tuple[Any, int]]) -> Callable[[], list[float]]:
    """Return a timer that runs the nodes together, as the generated suite's weighted case does.

    The profiler slows them down, so it only says how their time is divided among them.
    """
    _await_idle_threads()
    # What the profiler shows for a node that does nothing is its own overhead.
    idle = replay.Node("Identity", ("", 13), 1, 1, "f", "y", [np.zeros(1, "float32")], {})
    *profiled, of_idle = _profiled_times([*calls, (idle, _IDLE_NODES)])
    profiled = [
        max(each - count * of_idle / _IDLE_NODES, count * _LEAST_MICROSECONDS)
        for each, (_, count) in zip(profiled, calls)
    ]
    shares, run = [each / sum(profiled) for each in profiled], replay.in_turn(calls)

    def time_nodes() -> list[float]:
        _await_idle_threads()
        warm_up(run)
        began = perf_counter()
        run()
        seconds = perf_counter() - began
        return [seconds * share for share in shares]

    return time_nodes


def _await_idle_threads() -> None:
    """Wait until the model's threads stop spinning, since they would take the nodes' cores.

    Each session has threads of its own, which go on for tens of milliseconds after its last run.
    """
    for _ in range(_MOST_PAUSES):
        before = process_time()
        sleep(_PAUSE_SECONDS)
        if process_time() - before < _PAUSE_SECONDS / 10:
            return


def _profiled_times(calls: list[tuple[Any, int]]) -> list[float]:
    """Return the microseconds that each node takes with its repeats, by the profiler."""
    totals = [0.0] * len(calls)
    for graph in replay.graphs_of(calls):
        times = collections.defaultdict(list)
        with tempfile.TemporaryDirectory() as folder:
            options = onnxruntime.SessionOptions()
            options.enable_profiling = True
            options.profile_file_prefix = os.path.join(folder, "profile")
            session, run = graph.open(options)
            for _ in range(_PROFILED_RUNS):
                run()
            for event in node_events(session):
                times[event["name"]].append(event["dur"])
        for name, each in times.items():
            totals[int(name.partition("/")[0])] += graph.runs * statistics.median(each)
    return totals


def _add_nodes(model: Any, feeds: dict[str, Any], threads: int, calls: RecordedCalls) -> None:
    """Run an optimised model to learn each node's inputs, and add the nodes to `calls`."""
    graph = model.graph
    weights = {each.name: onnx.numpy_helper.to_array(each) for each in graph.initializer}
    names = [name for node in graph.node for name in node.output if name]
    del graph.output[:]
    graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, names))
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), options, ["CPUExecutionProvider"]
    )
    values = {**weights, **feeds, **dict(zip(names, session.run(names, feeds)))}
    versions = {each.domain: each.version for each in model.opset_import}
    alike = collections.defaultdict(list)
    for node in graph.node:
        given = [values[name] for name in node.input if name]
        inputs = "".join("w" if name in weights else "f" if name else "-" for name in node.input)
        shapes = [list(getattr(each, "shape", ())) for each in given]
        key = node.op_type, inputs, str(shapes), str(node.attribute), threads
        alike[key].append((node, inputs, given, [shape for shape in shapes if shape]))
    for key, nodes in alike.items():
        node, inputs, given, shapes = nodes[0]
        heading = node.op_type, (node.domain, versions[node.domain]), threads, len(nodes), inputs
        source = functools.partial(_node_source, node, heading, given)
        for _ in nodes:
            calls.add(key, node.op_type, shapes, source)


def _node_source(node: Any, heading: tuple[Any, ...], given: list[Any]) -> str:
    """Return an expression for a `replay.Node`, whose fields start with `heading`."""
    outputs = "".join("y" if name else "-" for name in node.output)
    attributes = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
    if any(each.HasField("g") or each.HasField("t") for each in node.attribute):
        raise LeftOut("it holds a graph or a tensor of its own")
    words = map(repr, (*heading, outputs))
    named = {name: value for name, value in attributes.items() if value != []}
    return f"Node({', '.join(words)}, [{', '.join(map(_tensor_source, given))}], {named!r})"


def _tensor_source(value: Any) -> str:
    """Return an expression for an array: its values if they are few, or else random ones."""
    if not isinstance(value, np.ndarray) or value.dtype.kind not in "fiub":
        raise LeftOut("it takes more than tensors of numbers")
    finite = np.nan_to_num(value)
    if value.size <= (_MAX_LITERAL_SIZE if value.dtype.kind != "f" else 8):
        return f"np.array({finite.ravel().tolist()}, '{value.dtype}').reshape({list(value.shape)})"
    ends = format_bounds(finite.min().item(), finite.max().item())
    return f"tensor({list(value.shape)}, '{value.dtype}', {ends})"
