"""MXNet's C registry of operators, with each one's parameters and their types."""

from __future__ import annotations

import functools
import re
from typing import NamedTuple

from mxnet.operator import get_all_registered_operators

from paceline.suites.framework import Form, LeftOut, Parameter, leave_out_if_listed
from paceline.suites.mxnet import private_api

_NAMESPACES = r"^_(contrib|image|linalg|np|npi|npx|random|sparse)_"
_KINDS = {
    r"(NDArray|Symbol).*\[\]": "tensors",
    r"NDArray|Symbol": "tensor",
    r"Shape|tuple": "ints",
    r"int|long": "int",
    r"float|double|real_t": "float",
    r"boolean": "bool",
    r"\{.*'float32'": "dtype",
}
_MAX_OPTIONAL_TENSORS = 2
_LEFT_OUT = {
    r"_CachedOp\w*|_?Custom\w*|_NDArray|_Native|_cond|_foreach|_while_loop": (
        "it runs a function or a graph"
    ),
    r"_CrossDeviceCopy|_NoGradient|_copyto|_set_value|_sg_\w+|_npi_share_memory": (
        "it is internal to the executor"
    ),
    r"_cvim(decode|read)|_imdecode": "it reads or decodes files",
    r"(?!(sign|mp_)?sgd_update|lamb_update_phase2)\w+_update\w*|mp_sgd_update|reset_arrays"
    r"|_onehot_encode|_scatter_set_nd|_npi_boolean_mask_assign\w+": "it works in place",
    r"_contrib_(quantized_\w+|requantize|dequantize|calibrate_entropy)": (
        "it needs quantised tensors and their ranges"
    ),
    r"_contrib_(dgl_\w+|edge_id|getnnz|SparseEmbedding)|_sparse_\w+|_square_sum": (
        "it needs sparse storage"
    ),
    r"_contrib_quantize_asym": "it crashes the process on a matrix of floats",
    r"_contrib_SyncBatchNorm": "it synchronises several devices",
}


class Operator(NamedTuple):
    """An operator of the registry, with its parameters."""

    name: str  # its main name in the registry, where it has aliases
    handle: int
    parameters: list[Parameter]
    counter: str  # the parameter that says how many tensors there are, if any

    @property
    def numpy_shapes(self) -> bool:
        """Whether it belongs to `mx.np`, and so must run with NumPy's rules for shapes."""
        return self.name.startswith("_np")


@functools.lru_cache(maxsize=None)
def describe(name: str) -> Operator:
    """Look up an operator, or raise `LeftOut`. `contrib.fft` is the registry's `_contrib_fft`."""
    entry = private_api.look_up("_" + name.replace(".", "_") if "." in name else name)
    if entry is None:
        raise LeftOut("this MXNet does not have it")
    parameters = [_parameter(*each) for each in entry.argument_types]
    return Operator(entry.name, entry.handle, parameters, entry.count_argument)


def _parameter(name: str, type_text: str) -> Parameter:
    """Return a parameter, from the registry's text for its type."""
    kind = next((kind for pattern, kind in _KINDS.items() if re.match(pattern, type_text)), "str")
    keyword = not kind.startswith("tensor")
    return Parameter(name, kind, "optional" not in type_text, keyword, "or None" in type_text)


def names() -> list[str]:
    """Return one name for each operator: its main one, unless only an alias is public."""
    found: dict[str, str] = {}
    for alias in sorted(get_all_registered_operators()):
        main_name = describe(alias).name
        if "backward" not in main_name.lower():
            shown = found.setdefault(main_name, re.sub(_NAMESPACES, r"\1.", main_name))
            if shown.startswith("_") and not alias.startswith("_"):
                found[main_name] = alias
    return list(found.values())


def forms(operator: Operator) -> list[Form]:
    """Return the ways to call an operator, or raise `LeftOut`.

    The registry does not say which tensors are optional, so the last few are dropped in turn.
    """
    leave_out_if_listed(operator.name, _LEFT_OUT)
    tensors = [each for each in operator.parameters if not each.keyword]
    rest = [each for each in operator.parameters if each.keyword and each.name != operator.counter]
    if not tensors:  # one that makes a tensor takes its shape and dtype from `like`
        return [Form([Parameter("like", "tensor"), *rest], "like"), Form(rest, "0")]
    fewest = max(1, len(tensors) - _MAX_OPTIONAL_TENSORS)
    return [Form([*tensors[:n], *rest], str(n)) for n in range(len(tensors), fewest - 1, -1)]
