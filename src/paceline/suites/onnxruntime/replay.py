"""Repeats recorded operator calls. This source is copied into each generated suite."""

from __future__ import annotations

import collections
import functools
from typing import Any, Callable, NamedTuple

import numpy as np
import onnx
import onnxruntime


def tensor(shape: list[int], dtype: str, low: float, high: float) -> Any:
    """Return a tensor of seeded random values between `low` and `high`."""
    draw = np.random.default_rng(len(shape))
    if np.dtype(dtype).kind == "f":
        return np.asarray(draw.uniform(low, high, shape), dtype)
    return np.asarray(draw.integers(int(low), int(high) + 1, shape), dtype)


class Node(NamedTuple):
    """One node of a model, with the values of its inputs."""

    operator: str
    opset: tuple[str, int]
    threads: int  # of its session, or 0 for the default
    layers: int  # in how many places the model has it, each with weights of its own
    inputs: str  # a letter for each: f is fed, w is a weight, and - is absent
    outputs: str  # y for each, or - if it is absent
    values: list[Any]
    attributes: dict[str, Any]


class Graph:
    """Nodes that run one after another in one session, and do not depend on each other."""

    def __init__(self, threads: int, runs: int) -> None:
        self.threads, self.runs = threads, runs
        self.opsets: dict[str, int] = {}
        self._nodes: list[Any] = []
        self._given: dict[str, dict[str, Any]] = collections.defaultdict(dict)

    def add(self, label: str, node: Node, copies: int) -> None:
        """Add copies of a node, whose names start with `label` and a slash."""
        self.opsets.update([node.opset])
        layers = [self._add_inputs(label, node, n) for n in range(min(copies, node.layers))]
        for copy in range(copies):
            name, names = f"{label}/{copy}", layers[copy % len(layers)]
            results = ["" if y == "-" else f"y{name}/{n}" for n, y in enumerate(node.outputs)]
            self._nodes.append(
                onnx.helper.make_node(
                    node.operator, names, results, name, domain=node.opset[0], **node.attributes
                )
            )

    def _add_inputs(self, label: str, node: Node, layer: int) -> list[str]:
        """Add the inputs of one layer's copies of a node, and return their names."""
        names, values = [], iter(node.values)
        for place, kind in enumerate(node.inputs):
            name = "" if kind == "-" else f"{kind}{label}/{place}"
            if name:
                value = next(values)
                # Equal weights would be stored once, and so stay in the cache as a model's do not.
                if kind == "w" and value.size > 64:
                    name, value = f"{name}/{layer}", np.roll(value, layer)
                self._given[kind][name] = value
            names.append(name)
        return names

    def open(self, options: Any) -> tuple[Any, Callable[[], object]]:
        """Return a session with these options, and a call that runs it once."""
        make, fed = onnx.helper, {**self._given["f"], "output": np.zeros(1, "float32")}
        declared = [
            make.make_tensor_value_info(n, make.np_dtype_to_tensor_dtype(v.dtype), v.shape)
            for n, v in fed.items()
        ]
        weights = [onnx.numpy_helper.from_array(v, n) for n, v in self._given["w"].items()]
        # No node's result leaves the graph, since a Reshape would then have to copy its input.
        graph = make.make_graph(self._nodes, "calls", declared, declared[-1:], weights)
        opsets = [make.make_opsetid(*each) for each in self.opsets.items()]
        model = make.make_model(graph, opset_imports=opsets, ir_version=8)
        options.log_severity_level, options.intra_op_num_threads = 4, self.threads
        # The nodes are optimised already, and those whose results are unused must still run.
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        # A suite has many sessions, whose idle threads must not spin.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        session = onnxruntime.InferenceSession(
            model.SerializeToString(), options, ["CPUExecutionProvider"]
        )
        binding = session.io_binding()
        for name, value in fed.items():
            binding.bind_cpu_input(name, value)
        binding.bind_output("output")
        return session, functools.partial(session.run_with_iobinding, binding)


def graphs_of(calls: list[tuple[Node, int]]) -> list[Graph]:
    """Put each node so many times into as few graphs as possible, labelled by its place.

    A run costs more than a small node does, and has to wake the threads that a model keeps busy.
    """
    graphs: list[Graph] = []
    for place, (node, count) in enumerate(calls):
        kinds = node.inputs.replace("-", "")
        weights = sum(value.nbytes for kind, value in zip(kinds, node.values) if kind == "w")
        # Each copy may have weights of its own, so a node with large ones is run again instead.
        most = max(1, min(count, 2**26 // max(1, weights)))
        copies = next(n for n in range(most, 0, -1) if count % n == 0)
        (domain, version), shape = node.opset, (node.threads, count // copies)
        fitting = [
            each
            for each in graphs
            if (each.threads, each.runs) == shape and each.opsets.get(domain, version) == version
        ]
        graphs += [] if fitting else [Graph(*shape)]
        (fitting or graphs)[-1].add(str(place), node, copies)
    return graphs


def in_turn(calls: list[tuple[Node, int]]) -> Callable[[], object]:
    """Return a call that runs each node so many times."""
    runs = [
        run
        for graph in graphs_of(calls)
        for run in [graph.open(onnxruntime.SessionOptions())[1]] * graph.runs
    ]
    return lambda: [run() for run in runs]
