"""Lists the kernels, the models and the user's ONNX files, for a framework that runs ONNX.

The framework supplies `prepare`, which turns a `Network` into a call to time.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Callable

import onnx

from paceline.suites import shapes
from paceline.suites.framework import Entry, Unavailable, Work
from paceline.suites.numpy_tensors import make_array
from paceline.suites.onnx_graphs import networks
from paceline.suites.onnx_graphs.graph import Graph, Network
from paceline.suites.tensors import Tensor

Prepare = Callable[[Network], Work]

_MODELS = {
    "resnet18": networks.resnet18,
    "resnet50": networks.resnet50,
    "mobilenet_v2": networks.mobilenet_v2,
    "transformer": networks.transformer,
}
_DYNAMIC_SIZE = 64  # an image this wide survives the usual five halvings
_CHANNELS = 3


def kernel_network(kernel: shapes.Kernel, dtype: str) -> Network:
    """Build the ONNX graph of a kernel."""
    network: Network = getattr(networks, kernel.name)(Graph(dtype), **kernel.params)
    return network


def model_network(model: shapes.Model, unrolled: bool = False) -> Network:
    """Build the ONNX graph of a model. `unrolled` is for a framework without an LSTM."""
    if model.name == "lstm":
        return networks.lstm(Graph(model.dtype), model.batch, model.size, unrolled)
    return _MODELS[model.name](Graph(model.dtype), model.batch, model.size)


def _lazy_build(
    prepare: Prepare, make: Callable[..., Network], *arguments: Any
) -> Callable[[], Work]:
    """Return a function that makes a network and prepares it, once its case is set up."""
    return lambda: prepare(make(*arguments))


def kernel_entries(dtype: str, prepare: Prepare) -> list[Entry]:
    """Return a case for each size of each shared kernel."""
    return [
        kernel.entry(dtype, _lazy_build(prepare, kernel_network, kernel, dtype))
        for kernel in shapes.kernels()
    ]


def model_entries(
    models: Iterable[shapes.Model], prepare: Prepare, unrolled: bool = False
) -> list[Entry]:
    """Return an inference case for each of `models`."""
    return [model.entry(_lazy_build(prepare, model_network, model, unrolled)) for model in models]


def file_entries(files: Sequence[str], prepare: Prepare) -> list[Entry]:
    """Return a case for each of the user's ONNX files.

    A file runs in the types that it declares, whatever the suite's dtype is.
    """
    entries: dict[str, Entry] = {}
    for path in dict.fromkeys(files):
        name, inputs = Path(path).stem, _input_specs(path)
        if name in entries:
            raise Unavailable(f"two ONNX files would both be called {name}; rename {path}")
        specs = list(inputs.values())
        entries[name] = Entry(
            name,
            {"mode": "inference"},
            _lazy_build(prepare, _file_network, os.path.abspath(path), inputs),
            work={"items": next((spec.shape[0] for spec in specs if spec.shape), 1)},
            tolerance=max(map(shapes.tolerance, ["float32", *(spec.dtype for spec in specs)])),
        )
    return list(entries.values())


def _input_specs(path: str) -> dict[str, Tensor]:
    """Describe a tensor to feed to each input of an ONNX file, by name.

    Raises `Unavailable` if the file is no model, or if its inputs cannot be made up.
    """
    if not os.path.isfile(path):
        raise Unavailable(f"there is no ONNX file {path}")
    try:
        graph = onnx.load(path, load_external_data=False).graph
    except Exception as error:  # each format's parser has its own error class
        raise Unavailable(f"{path} is not an ONNX model: {error}") from None
    if not graph.output:
        raise Unavailable(f"{path} is not an ONNX model: it has no graph with outputs")
    stored = (entry for tensor in graph.initializer for entry in tensor.external_data)
    for name in sorted({entry.value for entry in stored if entry.key == "location"}):
        if not os.path.isfile(os.path.join(os.path.dirname(path), name)):
            raise Unavailable(f"{path} keeps its weights in {name}, which is not beside it")
    weights = {tensor.name for tensor in graph.initializer}  # old exporters list them as inputs
    return {each.name: _input_spec(path, each) for each in graph.input if each.name not in weights}


def _input_spec(path: str, value: Any) -> Tensor:
    """Describe a tensor that fits the declared type and shape of one input."""
    declared = value.type.tensor_type
    if declared.elem_type in (onnx.TensorProto.UNDEFINED, onnx.TensorProto.STRING):
        raise Unavailable(f"{path}: its input {value.name} is not a tensor of numbers")
    if not declared.HasField("shape"):
        raise Unavailable(f"{path}: its input {value.name} declares no shape")
    dtype = onnx.helper.tensor_dtype_to_np_dtype(declared.elem_type).name
    sizes = declared.shape.dim
    shape = [
        size.dim_value if size.dim_value > 0 else _dynamic_size(size, n)
        for n, size in enumerate(sizes)
    ]
    if "int" not in dtype:
        return Tensor(shape, dtype)
    if "mask" in value.name.lower():
        return Tensor(shape, dtype, "count", [1])
    return Tensor(shape, dtype, "index", [2])  # valid as a token, a segment or a class


def _dynamic_size(size: Any, axis: int) -> int:
    """Choose a size for a dimension that the model leaves open, from its name and position."""
    name = size.dim_param.lower()
    if axis == 0 or "batch" in name:
        return 1
    return _CHANNELS if "channel" in name else _DYNAMIC_SIZE


def _file_network(path: str, inputs: dict[str, Tensor]) -> Network:
    """Return a user's ONNX file with seeded values for its inputs."""
    feeds = {name: make_array(spec, seed) for seed, (name, spec) in enumerate(inputs.items())}
    return Network(path, feeds)
