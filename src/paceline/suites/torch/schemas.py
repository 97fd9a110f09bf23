"""Reads PyTorch's operator registry: which operators there are, and how each is called."""

from __future__ import annotations

import functools
from typing import Any

import torch

from paceline.suites.framework import Form, LeftOut, Parameter, refuse_listed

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
_BINDINGS = ("_nn", "_linalg", "_fft", "_special")


@functools.lru_cache(maxsize=1)
def registry() -> dict[str, set[str]]:
    """Overloads by operator: `add` for ATen's, `library.name` for any other."""
    found: dict[str, set[str]] = {}
    for full in torch._C._dispatch_get_all_op_names():
        name, _, overload = full.partition(".")
        found.setdefault(name.replace("aten::", "").replace("::", "."), set()).add(overload)
    return found


def _schemas(name: str) -> list[Any]:
    namespace, _, last = name.rpartition(".")
    schemas = torch._C._jit_get_schemas_for_operator(f"{namespace or 'aten'}::{last}")
    return [schema for schema in schemas if schema.overload_name in registry().get(name, ())]


def kinds_by_name(name: str) -> dict[str, str]:
    found = (_parameter(each) for schema in _schemas(name) for each in schema.arguments)
    return {each.name: each.kind for each in found if each.kind in ("tensor", "tensors", "ints")}


def forms(name: str, asked_for: bool = False) -> list[Form]:
    if not asked_for:
        refuse_listed(name, _LEFT_OUT)
    schemas = _schemas(name)
    if not schemas:
        raise LeftOut("this PyTorch does not have it")
    pure = [schema for schema in schemas if not schema.is_mutable]
    if not pure:
        raise LeftOut("it works in place, so its inputs would drift out of its domain")
    found = [Form([*map(_parameter, each.arguments)], each.overload_name) for each in pure]
    # Tensors before scalars, then the shortest.
    return sorted(found, key=lambda form: (-_count(form, "tensor"), _count(form, ""), form.name))


def _count(form: Form, kind: str) -> int:
    return sum(each.required and each.kind.startswith(kind) for each in form.parameters)


def _parameter(argument: Any) -> Parameter:
    written = str(getattr(argument, "real_type", argument.type)).replace("SymInt", "int")
    nullable = written.startswith("Optional[")
    kind = _KINDS.get(written[9:-1] if nullable else written, "other")
    required = not argument.has_default_value()
    return Parameter(argument.name, kind, required, argument.kwarg_only, nullable)


def callables(name: str, overload: str) -> list[Any]:
    """The function that users call, if there is one, then the dispatcher's own slower entry."""
    namespace, _, last = name.rpartition(".")
    packet = getattr(getattr(torch.ops, namespace or "aten"), last)
    bound = [getattr(getattr(torch._C, module), name, None) for module in _BINDINGS]
    if hasattr(torch._C._VariableFunctions, name):
        # Those in torch.functional are Python wrappers, with other arguments.
        home = torch._C._VariableFunctions if name in torch.functional.__all__ else torch
        bound.insert(0, getattr(home, name, None))
    bound.append(getattr(torch.Tensor, name, None))
    return [*filter(callable, bound), getattr(packet, overload or "default")]
