"""Reads operators' parameters from ONNX's schemas, and builds a model of one operator."""

from __future__ import annotations

import functools
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from onnx import helper

from paceline.suites.framework import Form, LeftOut, Parameter
from paceline.suites.onnx_graphs.graph import IR_VERSION, OPSET, Network, value_info

_OPSETS = {"": OPSET, "ai.onnx.ml": 3}
_ATTRIBUTE_KINDS = {"INT": "int", "INTS": "ints", "FLOAT": "float", "STRING": "str"}
# Settings that ONNX passes as tensors. They are given as plain numbers, as attributes are.
_SETTINGS = {
    "ints": r"\w*shape|axes|starts|ends|steps|pads|repeats|split|sizes?|K",
    "int": r"axis|k|\w+_length|frame_step|num_mel_bins|sample_rate|max_output_boxes_per_class",
    "float": r"min|max|ratio|constant_value|depth|\w+_threshold|\w+_hertz",
    "bool": r"training_mode",
}


@functools.lru_cache(maxsize=None)
def registry() -> dict[str, Any]:
    """Return each operator's schema at the fixed opset, or at the first later one that has it."""
    found: dict[str, Any] = {}
    for schema in sorted(onnx.defs.get_all_schemas_with_history(), key=lambda s: s.since_version):
        known = found.get(schema.name)
        if known is None or known.deprecated or schema.since_version <= _opset(schema.domain):
            found[schema.name] = schema
    return found


def _opset(domain: str) -> int:
    """Return the opset version that is used for a domain of operators."""
    return _OPSETS.get(domain, 1)


def opset_of(schema: Any) -> int:
    """Return the version of its domain in which an operator is run."""
    return max(_opset(schema.domain), int(schema.since_version))


def _input_kind(schema: Any, formal: Any) -> str:
    """Return the `Parameter.kind` of one of a schema's inputs."""
    if formal.option.name == "Variadic":
        return "tensors"
    if formal.name == "K" and len(formal.types) > 1:  # attention's keys
        return "tensor"
    if formal.name == "size" and schema.name.endswith("Window"):
        return "int"
    return next((k for k, names in _SETTINGS.items() if re.fullmatch(names, formal.name)), "tensor")


def form_from_schema(schema: Any) -> Form:
    """Return an operator's inputs and attributes as a form, or raise `LeftOut`."""
    if schema.deprecated:
        raise LeftOut("ONNX has withdrawn it")
    if any(each.type.name == "GRAPH" for each in schema.attributes.values()):
        raise LeftOut("it runs another graph")
    for formal in (*schema.inputs, *schema.outputs):
        if not any(re.match(r"tensor\((?!string)", each) for each in formal.types):
            raise LeftOut("it works on strings, sequences, maps or optionals")
    inputs = [
        Parameter(each.name, _input_kind(schema, each), each.option.name != "Optional")
        for each in schema.inputs
    ]
    attributes = [
        Parameter(name, _attribute_kind(name, each), each.required, keyword=True)
        for name, each in sorted(schema.attributes.items())
    ]
    return Form([*inputs, *attributes])


def _attribute_kind(name: str, attribute: Any) -> str:
    """Return the `Parameter.kind` of one of a schema's attributes."""
    if name in ("to", "dtype"):
        return "dtype"
    return _ATTRIBUTE_KINDS.get(attribute.type.name, "other")


def single_node_network(schema: Any, arguments: Mapping[str, Any]) -> Network:
    """Build a model that only calls the operator of `schema` with `arguments`."""
    attributes = {name: value for name, value in arguments.items() if value is not None}
    feeds: dict[str, Any] = {}
    types: dict[str, Any] = {}
    inputs = []
    for formal in schema.inputs:
        value, kind = attributes.pop(formal.name, None), _input_kind(schema, formal)
        if value is None:
            inputs.append("")
            continue
        for number, item in enumerate(value if kind == "tensors" else [value]):
            if not isinstance(item, np.ndarray):
                default_dtype = {"float": "float32", "bool": "bool"}.get(kind, "int64")
                item = np.array(
                    item, types.get(formal.type_str, default_dtype), ndmin=kind == "ints"
                )
            types[formal.type_str] = item.dtype
            inputs.append(f"{formal.name}.{number}")
            feeds[inputs[-1]] = item
    while inputs and not inputs[-1]:
        inputs.pop()
    outputs = [f"output{number}" for number in range(output_count(schema, arguments))]
    node = helper.make_node(schema.name, inputs, outputs, domain=schema.domain)
    node.attribute.extend(_attribute(schema, name, value) for name, value in attributes.items())
    graph = helper.make_graph(
        [node],
        schema.name,
        [value_info(name, array) for name, array in feeds.items()],
        [onnx.ValueInfoProto(name=name) for name in outputs],  # the runtime infers their types
    )
    versions = {"": OPSET, schema.domain: opset_of(schema)}
    opsets = [helper.make_opsetid(*each) for each in versions.items()]
    return Network(helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION), feeds)


def output_count(schema: Any, arguments: Mapping[str, Any]) -> int:
    """Return how many outputs the operator's node needs, leaving optional ones out."""
    if schema.outputs[-1].option.name == "Variadic":
        return int(arguments.get("num_outputs") or len(arguments.get("split", [0])))
    return max(1, sum(each.option.name == "Single" for each in schema.outputs))


def _attribute(schema: Any, name: str, value: Any) -> Any:
    """Convert an argument to a node attribute of the type that the schema declares."""
    if name not in schema.attributes:
        raise ValueError(f"{schema.name} has no input or attribute {name}")
    kind = schema.attributes[name].type.name
    if kind in ("FLOAT", "FLOATS"):  # or a whole number would be stored as an integer
        value = np.array(value, float).tolist()
    elif isinstance(value, np.ndarray):
        value = onnx.numpy_helper.from_array(value) if kind == "TENSOR" else value.tolist()
    return helper.make_attribute(name, value)
