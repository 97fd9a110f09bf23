"""The built-in decoder as an ONNX graph, which takes and returns its cache as exports do."""

from __future__ import annotations

from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from paceline.suites import decoder
from paceline.suites.decoder import EPSILON, HEAD_WIDTH, HEADS, LAYERS, VOCABULARY, WIDTH, Decoder
from paceline.suites.framework import Call, LeftOut, Work
from paceline.suites.onnx_graphs.graph import IR_VERSION, OPSET, Network
from paceline.suites.onnxruntime import decoding
from paceline.suites.onnxruntime.sessions import Runner

_HIDDEN_SCORE = -1e4  # of a later position; it fits into float16


class _DecoderGraph:
    """Builds the graph. Its methods take and return the names of values."""

    def __init__(self, dtype: str) -> None:
        self._dtype, self._arrays = dtype, decoder.numpy_weights(dtype)
        self._nodes: list[Any] = []

    def _node(self, operator: str, *inputs: str, name: str = "", **attributes: Any) -> str:
        name = name or f"value{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, inputs, [name], **attributes))
        return name

    def _constant(self, value: Any, dtype: str = "int64") -> str:
        name = f"constant{len(self._arrays)}"
        self._arrays[name] = np.array(value, dtype)
        return name

    def _linear(self, name: str, x: str) -> str:
        return self._node("Add", self._node("MatMul", x, f"{name}.weight"), f"{name}.bias")

    def _norm(self, name: str, x: str) -> str:
        return self._node(
            "LayerNormalization", x, f"{name}.weight", f"{name}.bias", epsilon=EPSILON
        )

    def _gelu(self, x: str) -> str:
        node, (root, one, half) = (
            self._node,
            (self._constant(n, self._dtype) for n in (2**0.5, 1, 0.5)),
        )
        return node(
            "Mul", node("Mul", x, node("Add", node("Erf", node("Div", x, root)), one)), half
        )

    def _causal_mask(self) -> str:
        """Return what to add to attention's scores, so that no position sees a later one."""
        node, constant = self._node, self._constant
        # Counting the mask's ones needs no arithmetic on shapes, which a GPU leaves to the CPU.
        counted = node(
            "Unsqueeze",
            node("CumSum", "attention_mask", constant(1), exclusive=1),
            constant([1, 2]),
        )
        is_later = node("Greater", counted, node("Unsqueeze", "position_ids", constant([1, 3])))
        return node(
            "Where", is_later, constant(_HIDDEN_SCORE, self._dtype), constant(0, self._dtype)
        )

    def _attention(self, layer: int, x: str, mask: str) -> str:
        node, constant = self._node, self._constant
        mixed = self._linear(f"{layer}.attention_in", x)
        mixed = node("Reshape", mixed, constant([0, 0, 3, HEADS, HEAD_WIDTH]))
        mixed = node("Transpose", mixed, perm=[2, 0, 3, 1, 4])
        query, *new = (node("Gather", mixed, constant(part)) for part in range(3))
        key, value = (
            node("Concat", decoding.PAST + name, each, name=decoding.PRESENT + name, axis=2)
            for name, each in zip((f"{layer}.key", f"{layer}.value"), new)
        )
        scores = node("MatMul", query, node("Transpose", key, perm=[0, 1, 3, 2]))
        scores = node("Mul", scores, constant(HEAD_WIDTH**-0.5, self._dtype))
        mixed = node("MatMul", node("Softmax", node("Add", scores, mask)), value)
        mixed = node(
            "Reshape", node("Transpose", mixed, perm=[0, 2, 1, 3]), constant([0, 0, WIDTH])
        )
        return self._linear(f"{layer}.attention_out", mixed)

    def model(self) -> Any:
        """Return the whole model, whose logits are those of the last position."""
        node, constant, mask = self._node, self._constant, self._causal_mask()
        x = node(
            "Add",
            node("Gather", "tokens", "input_ids"),
            node("Gather", "positions", "position_ids"),
        )
        for layer in range(LAYERS):
            x = node(
                "Add", x, self._attention(layer, self._norm(f"{layer}.attention_norm", x), mask)
            )
            hidden = self._linear(f"{layer}.hidden_in", self._norm(f"{layer}.hidden_norm", x))
            x = node("Add", x, self._linear(f"{layer}.hidden_out", self._gelu(hidden)))
        last = self._norm("norm", node("Gather", x, constant([-1]), axis=1))
        node("MatMul", last, node("Transpose", "tokens"), name="logits")
        graph = helper.make_graph(self._nodes, "decoder", *self._inputs_and_outputs())
        model = helper.make_model(
            graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=IR_VERSION
        )
        model.graph.initializer.extend(
            numpy_helper.from_array(a, n) for n, a in self._arrays.items()
        )
        return model

    def _inputs_and_outputs(self) -> tuple[list[Any], list[Any]]:
        declare = helper.make_tensor_value_info
        element = helper.np_dtype_to_tensor_dtype(np.dtype(self._dtype))
        lengths = {"input_ids": "length", "position_ids": "length", "attention_mask": "total"}
        inputs = [declare(name, TensorProto.INT64, ["batch", n]) for name, n in lengths.items()]
        outputs = [declare("logits", element, ["batch", 1, VOCABULARY])]
        for name in (f"{layer}.{part}" for layer in range(LAYERS) for part in ("key", "value")):
            inputs.append(
                declare(decoding.PAST + name, element, ["batch", HEADS, "past", HEAD_WIDTH])
            )
            outputs.append(
                declare(decoding.PRESENT + name, element, ["batch", HEADS, "total", HEAD_WIDTH])
            )
        return inputs, outputs


def onnx_model(dtype: str) -> Any:
    """Return the decoder as an ONNX model."""
    if dtype not in ("float16", "float32"):
        raise LeftOut(f"its ONNX graph cannot be run in {dtype}")
    return _DecoderGraph(dtype).model()


class _DecoderRunner(Runner):
    """Has each of its sessions generate, instead of running once."""

    def __init__(self, size: Decoder, ctx: str) -> None:
        super().__init__(Network(onnx_model(size.dtype), {}), ctx)
        self._size = size

    def _session_call(self, session: Any) -> Call:
        size = self._size
        return decoding.generation(session, size.batch, size.length, size.new_tokens, self._device)


def build(ctx: str, size: Decoder) -> Work:
    """Set up a call that reads the prompt, and then generates token after token."""
    work: Any = _DecoderRunner(size, ctx).work()
    return Work(work.call, work.compile_seconds, work.implementation, work.call)
