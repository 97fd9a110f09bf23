"""A user's own ONNX file, with inputs made up from the types that it declares."""

from __future__ import annotations

import os
from typing import Any

import onnx

from paceline.suites.framework import Unavailable
from paceline.suites.numpy_tensors import make_array
from paceline.suites.onnx_graphs.graph import Network
from paceline.suites.tensors import Tensor

_OPEN_SIZE = 64  # an image this wide survives the usual five halvings
_CHANNELS = 3


def inputs_of(path: str) -> dict[str, Tensor]:
    """Raises `Unavailable` if the file is no model that can be fed."""
    if not os.path.isfile(path):
        raise Unavailable(f"there is no ONNX file {path}")
    try:
        graph = onnx.load(path, load_external_data=False).graph
    except Exception as error:  # each format's parser has its own
        raise Unavailable(f"{path} is not an ONNX model: {error}") from None
    if not graph.output:
        raise Unavailable(f"{path} is not an ONNX model: it has no graph with outputs")
    stored = (entry for tensor in graph.initializer for entry in tensor.external_data)
    for name in sorted({entry.value for entry in stored if entry.key == "location"}):
        if not os.path.isfile(os.path.join(os.path.dirname(path), name)):
            raise Unavailable(f"{path} keeps its weights in {name}, which is not beside it")
    weights = {tensor.name for tensor in graph.initializer}  # old exporters list them as inputs
    return {each.name: _spec(path, each) for each in graph.input if each.name not in weights}


def _spec(path: str, value: Any) -> Tensor:
    declared = value.type.tensor_type
    if declared.elem_type in (onnx.TensorProto.UNDEFINED, onnx.TensorProto.STRING):
        raise Unavailable(f"{path}: its input {value.name} is not a tensor of numbers")
    if not declared.HasField("shape"):
        raise Unavailable(f"{path}: its input {value.name} declares no shape")
    dtype = onnx.helper.tensor_dtype_to_np_dtype(declared.elem_type).name
    sizes = declared.shape.dim
    shape = [
        size.dim_value if size.dim_value > 0 else _open(size, n) for n, size in enumerate(sizes)
    ]
    if "int" not in dtype:
        return Tensor(shape, dtype)
    if "mask" in value.name.lower():
        return Tensor(shape, dtype, "count", [1])
    return Tensor(shape, dtype, "index", [2])  # valid as a token, a segment or a class


def _open(size: Any, axis: int) -> int:
    name = size.dim_param.lower()
    if axis == 0 or "batch" in name:
        return 1
    return _CHANNELS if "channel" in name else _OPEN_SIZE


def network_of(path: str, inputs: dict[str, Tensor]) -> Network:
    feeds = {name: make_array(spec, seed) for seed, (name, spec) in enumerate(inputs.items())}
    return Network(path, feeds)
