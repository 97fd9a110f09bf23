"""Builds an ONNX graph with seeded weights and inputs."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from onnx import helper, numpy_helper

from paceline.suites.framework import LeftOut
from paceline.suites.numpy_tensors import make_array
from paceline.suites.tensors import Tensor

# Fixed, so that two releases are given the same graph. ONNX Runtime loads it from 1.14 on.
OPSET, IR_VERSION = 18, 8
_BLOCK = 65_521  # a prime, so that no two rows of a weight are alike


class Network(NamedTuple):
    """An ONNX model, with the inputs to feed it."""

    model: Any  # a ModelProto, or the path of a user's file
    feeds: dict[str, Any]
    parameters: int = 0  # the number of trainable ones


def value_info(name: str, array: Any) -> Any:
    """Declare a graph input with the shape and dtype of `array`."""
    element = helper.np_dtype_to_tensor_dtype(array.dtype)
    return helper.make_tensor_value_info(name, element, array.shape)


class Graph:
    """A builder of one ONNX graph. Its methods take and return the names of values."""

    def __init__(self, dtype: str) -> None:
        if dtype not in ("float16", "float32", "float64"):
            raise LeftOut(f"its ONNX graph cannot be run in {dtype}")
        self._dtype = dtype
        self._random = np.random.RandomState(0)
        # Drawing millions of numbers in each process would take longer than the measurement.
        self._block = self._random.uniform(-math.sqrt(3), math.sqrt(3), _BLOCK)
        self._nodes: list[Any] = []
        self._initializers: list[Any] = []
        self._feeds: dict[str, Any] = {}
        self._parameters = 0

    def input(self, *shape: int, below: int | None = None) -> str:
        """Add an input with seeded values. With `below`, they are indices below that number."""
        spec = Tensor(shape, "int64", "index", [below]) if below else Tensor(shape, self._dtype)
        name = f"input{len(self._feeds)}"
        self._feeds[name] = make_array(spec, len(self._feeds))
        return name

    def constant(self, array: Any) -> str:
        """Add an array as a constant."""
        name = f"constant{len(self._initializers)}"
        self._initializers.append(numpy_helper.from_array(array, name))
        return name

    def integers(self, value: int | Sequence[int]) -> str:
        """Add a constant of 64-bit integers, such as a shape or an index."""
        return self.constant(np.array(value, np.int64))

    def number(self, value: float) -> str:
        """Add a scalar constant of the graph's dtype."""
        return self.constant(np.array(value, self._dtype))

    def zeros(self, *shape: int) -> str:
        return self.constant(np.zeros(shape, self._dtype))

    def statistic(self, shape: Sequence[int], deviation: float, mean: float = 0.0) -> str:
        """Add a constant of seeded values that does not count as a trainable parameter."""
        count = math.prod(shape)
        block = np.roll(self._block, self._random.randint(_BLOCK))[:count]
        block = (block * deviation + mean).astype(self._dtype)
        return self.constant(np.resize(block, shape))

    def weight(self, shape: Sequence[int], deviation: float, mean: float = 0.0) -> str:
        """Add a constant of seeded values, and count it as trainable parameters."""
        self._parameters += math.prod(shape)
        return self.statistic(shape, deviation, mean)

    def node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        """Add a node with one output."""
        name = f"value{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, inputs, [name], **attributes))
        return name

    def split(self, x: str, count: int, axis: int) -> list[str]:
        """Add a node that splits `x` into `count` equal parts."""
        names = [f"value{len(self._nodes)}_{part}" for part in range(count)]
        self._nodes.append(helper.make_node("Split", [x], names, axis=axis, num_outputs=count))
        return names

    def reshape(self, x: str, *shape: int) -> str:
        return self.node("Reshape", x, self.integers(shape))

    def linear(self, x: str, in_features: int, out_features: int) -> str:
        """Add a fully connected layer with a bias."""
        product = self.node(
            "MatMul", x, self.weight([in_features, out_features], in_features**-0.5)
        )
        return self.node("Add", product, self.weight([out_features], 0.05))

    def attention(self, query: str, key: str, value: str, width: int) -> str:
        """Add scaled dot-product attention. Each input is (batch, heads, length, width)."""
        scores = self.node("MatMul", query, self.node("Transpose", key, perm=[0, 1, 3, 2]))
        scaled = self.node("Mul", scores, self.number(width**-0.5))
        return self.node("MatMul", self.node("Softmax", scaled, axis=-1), value)

    def finish(self, output: str, *shape: int) -> Network:
        """Return the graph as a model whose one output is `output`, of the given shape."""
        element = helper.np_dtype_to_tensor_dtype(np.dtype(self._dtype))
        model = helper.make_model(
            helper.make_graph(
                self._nodes,
                "main",
                [value_info(name, array) for name, array in self._feeds.items()],
                [helper.make_tensor_value_info(output, element, shape)],
            ),
            opset_imports=[helper.make_opsetid("", OPSET)],
            ir_version=IR_VERSION,
        )
        # The weights are added last, or each helper above would copy them.
        model.graph.initializer.extend(self._initializers)
        return Network(model, self._feeds, self._parameters)
