"""Reads PyTorch's operator registry: which operators there are, and how each is called."""

from __future__ import annotations

import functools
import inspect
from typing import Any

import torch

from paceline.suites.framework import Form, LeftOut, Parameter, leave_out_if_listed
from paceline.suites.torch import private_api

_KINDS = {
    "Tensor": "tensor",
    "List[Tensor]": "tensors",
    "List[Optional[Tensor]]": "tensors",
    "int": "int",
    "List[int]": "ints",
    "float": "float",
    "number": "scalar",
    "bool": "bool",
    "str": "str",
    "ScalarType": "dtype",
}
_LEFT_OUT = {
    r"(_\w*|\w*prims?|c10d\w*|inductor\w*|profiler|static_runtime|symm_mem|export|fsdp|streams"
    r"|onnx\w*|debug\w*|flex_lib|dynamo\w*|mkl\w*|onednn|torch_attn|higher_order)\..*": (
        "it is internal to PyTorch"
    ),
    r"lstm|gru|rnn_(tanh|relu)": "its cell is measured, and the whole in torch.models",
    r"(c(col|row)|col|row)_indices\w*|(indices|values)(_copy)?|coalesce|h?s(p|spadd)?mm|int_repr": (
        "it is for sparse, nested or quantised tensors"
    ),
    r"(quantiz\w*|sparse)\..*|(\w+_)?(q|sparse|nested|quantized|fbgemm)_.*|to_(sparse|mkldnn).*": (
        "it is for sparse, nested or quantised tensors"
    ),
    r"_(?!foreach_).*": "it is private",
    r"\w+_backward(_\w+)?": "it is measured as another operator's backward pass",
    r"(cudnn|miopen|mkldnn|thnn|slow|mps)_.*": "it is one back end's version of another operator",
    r"(new_)?empty\w*|resize\w*|set|pin_memory|from_file": "it only allocates",
}
_NAMESPACES = ("linalg", "fft", "special")  # the operator `linalg_det` is `torch.linalg.det`


@functools.lru_cache(maxsize=1)
def registry() -> dict[str, set[str]]:
    """Return the names of each operator's overloads.

    ATen's operators have names such as `add`, and all others such as `library.name`.
    """
    found: dict[str, set[str]] = {}
    for full in private_api.registered_overloads():
        name, _, overload = full.partition(".")
        found.setdefault(name.replace("aten::", "").replace("::", "."), set()).add(overload)
    return found


def _registered_schemas(name: str) -> list[Any]:
    """Return the schemas of an operator's overloads that the dispatcher knows."""
    namespace, _, last = name.rpartition(".")
    schemas = private_api.schemas_of(f"{namespace or 'aten'}::{last}")
    return [schema for schema in schemas if schema.overload_name in registry().get(name, ())]


def kinds_by_name(name: str) -> dict[str, str]:
    """Return the kind of each of an operator's parameters that takes tensors or integer lists."""
    found = (_parameter(each) for schema in _registered_schemas(name) for each in schema.arguments)
    return {each.name: each.kind for each in found if each.kind in ("tensor", "tensors", "ints")}


def forms(name: str, asked_for: bool = False) -> list[Form]:
    """Return an operator's overloads that change no input, best first, or raise `LeftOut`.

    An operator that the user `asked_for` is not left out for its name.
    """
    if not asked_for:
        leave_out_if_listed(name, _LEFT_OUT)
    schemas = _registered_schemas(name)
    if not schemas:
        raise LeftOut("this PyTorch does not have it")
    pure = [schema for schema in schemas if not schema.is_mutable]
    if not pure:
        raise LeftOut("it works in place, so its inputs would drift out of its domain")
    found = [Form([*map(_parameter, each.arguments)], each.overload_name) for each in pure]
    # Tensors before scalars, then the shortest.
    return sorted(
        found,
        key=lambda form: (-_count_required(form, "tensor"), _count_required(form, ""), form.name),
    )


def _count_required(form: Form, kind: str) -> int:
    """Count the required parameters whose kind starts with `kind`."""
    return sum(each.required and each.kind.startswith(kind) for each in form.parameters)


def _parameter(argument: Any) -> Parameter:
    """Convert an argument of a schema to a `Parameter`."""
    type_text = str(getattr(argument, "real_type", argument.type)).replace("SymInt", "int")
    nullable = type_text.startswith("Optional[")
    kind = _KINDS.get(type_text[9:-1] if nullable else type_text, "other")
    required = not argument.has_default_value()
    return Parameter(argument.name, kind, required, argument.kwarg_only, nullable)


def callables(name: str, overload: str) -> list[Any]:
    """Return the functions that may run an operator, best first.

    The native functions and methods that users call come first. The last is the dispatcher's own
    entry in `torch.ops`, which is slower but always fits the schema.
    """
    candidates = [
        _top_level_function(name),
        private_api.nn_function(name),
        _namespace_function(name),
        getattr(torch.Tensor, name, None),
    ]
    library, _, last = name.rpartition(".")
    packet = getattr(getattr(torch.ops, library or "aten"), last)
    return [*filter(callable, candidates), getattr(packet, overload or "default")]


def _top_level_function(name: str) -> Any:
    """Return the function `torch.NAME` if it stands for the operator, or else None."""
    native, public = private_api.unwrapped_function(name), vars(torch).get(name)
    if name in torch.functional.__all__:
        return native
    # If a change wraps a native function in Python, users pay for that, so it has to be timed.
    return public if native or inspect.isbuiltin(public) else None


def _namespace_function(name: str) -> Any:
    """Return `torch.linalg.det` for `linalg_det`, and so on for each namespace; or else None."""
    namespace, _, last = name.partition("_")
    return getattr(getattr(torch, namespace), last, None) if namespace in _NAMESPACES else None
