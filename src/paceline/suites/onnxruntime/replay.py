"""Repeats a recorded operator call. This source is copied into each generated suite."""

from __future__ import annotations

import functools
from typing import Any, Callable

import numpy as np
import onnx
import onnxruntime


def tensor(shape: list[int], dtype: str, low: float, high: float) -> Any:
    """Return a tensor of seeded random values between `low` and `high`."""
    draw = np.random.default_rng(len(shape))
    if np.dtype(dtype).kind == "f":
        return np.asarray(draw.uniform(low, high, shape), dtype)
    return np.asarray(draw.integers(int(low), int(high) + 1, shape), dtype)


def call(
    operator: str,
    domain: tuple[str, int],
    inputs: str,
    outputs: str,
    /,
    *values: Any,
    **attributes: Any,
) -> Callable[[], object]:
    """Return a call that runs one node, in a session of its own.

    `inputs` and `outputs` have a letter for each: f is fed, w is a weight, and - is absent.
    """
    make = onnx.helper
    names = ["" if kind == "-" else f"{kind}{n}" for n, kind in enumerate(inputs)]
    results = ["" if kind == "-" else f"y{n}" for n, kind in enumerate(outputs)]
    given = dict(zip(filter(None, names), values))
    fed = {name: value for name, value in given.items() if name[0] == "f"}
    graph = make.make_graph(
        [make.make_node(operator, names, results, domain=domain[0], **attributes)],
        operator,
        [
            make.make_tensor_value_info(n, make.np_dtype_to_tensor_dtype(v.dtype), v.shape)
            for n, v in fed.items()
        ],
        [make.make_empty_tensor_value_info(name) for name in results if name],
        [onnx.numpy_helper.from_array(v, n) for n, v in given.items() if n not in fed],
    )
    model = make.make_model(graph, opset_imports=[make.make_opsetid(*domain)], ir_version=8)
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    # A suite has many sessions, whose idle threads must not spin.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), options, ["CPUExecutionProvider"]
    )
    return functools.partial(session.run, None, fed)
