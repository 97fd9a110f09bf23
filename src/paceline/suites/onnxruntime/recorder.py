"""Records the nodes that a model's sessions run, as they are once ONNX Runtime has fused them."""

from __future__ import annotations

import contextlib
import functools
import os
import tempfile
from typing import Any, Callable

import numpy as np
import onnx
import onnxruntime

from paceline.suites.framework import LeftOut
from paceline.suites.onnxruntime import replay
from paceline.suites.onnxruntime.private_api import recording_feeds, reopen
from paceline.suites.onnxruntime.traces import live_sessions
from paceline.suites.recorded_calls import RecordedCalls, format_bounds

_WEIGHTS_FILE = "session.optimized_model_external_initializers_file_name"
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
        for path, runs in zip(paths, runs_by_session):
            for feeds in runs:
                _add_nodes(onnx.load(path), feeds, calls)
    return calls.measure_shares(model, seconds)


def _add_nodes(model: Any, feeds: dict[str, Any], calls: RecordedCalls) -> None:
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
    for node in graph.node:
        given = [values[name] for name in node.input if name]
        inputs = "".join("w" if name in weights else "f" if name else "-" for name in node.input)
        shapes = [list(getattr(each, "shape", ())) for each in given]
        key = node.op_type, inputs, str(shapes), str(node.attribute)
        source = functools.partial(_node_source, node, versions[node.domain], inputs, given)
        calls.add(key, node.op_type, [shape for shape in shapes if shape], source)


def _node_source(node: Any, version: int, inputs: str, given: list[Any]) -> str:
    """Return an expression that repeats a node's call, with the functions of `replay.py`."""
    outputs = "".join("y" if name else "-" for name in node.output)
    attributes = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
    if any(each.HasField("g") or each.HasField("t") for each in node.attribute):
        raise LeftOut("it holds a graph or a tensor of its own")
    heading = map(repr, (node.op_type, (node.domain, version), inputs, outputs))
    named = {name: value for name, value in attributes.items() if value != []}
    words = [*heading, *map(_tensor_source, given), *[f"**{named!r}"] * bool(named)]
    return f"call({', '.join(words)})"


def _tensor_source(value: Any) -> str:
    """Return an expression for an array: its values if they are few, or else random ones."""
    if not isinstance(value, np.ndarray) or value.dtype.kind not in "fiub":
        raise LeftOut("it takes more than tensors of numbers")
    finite = np.nan_to_num(value)
    if value.size <= (_MAX_LITERAL_SIZE if value.dtype.kind != "f" else 8):
        return f"np.array({finite.ravel().tolist()}, '{value.dtype}').reshape({list(value.shape)})"
    ends = format_bounds(finite.min().item(), finite.max().item())
    return f"tensor({list(value.shape)}, '{value.dtype}', {ends})"
