"""JAX's operators: the public functions of its array namespaces, and their parameters."""

from __future__ import annotations

import importlib
import inspect
import re
from typing import Any

from paceline.suites.framework import (
    Form,
    LeftOut,
    Parameter,
    forms_from_signature,
    leave_out_if_listed,
)

NAMESPACES = ("numpy", "numpy.linalg", "numpy.fft", "lax", "nn", "scipy.special", "scipy.linalg")
_LEFT_OUT = {
    r"numpy\.(save\w*|load|from(file|string|buffer|iter|_dlpack)|\w*print\w*|array_(repr|str))"
    r"|lax\.(in|out)feed": "it reads, writes or prints",
    r"numpy\.(can_cast|is(sub)?dtype|promote_types|result_type|iterable|isscalar|is\w+obj|ndim"
    r"|shape|size|einsum_path)|\w+\.broadcast_shapes|nn\.get_\w+|lax\.(dtype|\w+_tuple|\w+_p"
    r"|conv_(dimension_numbers|general_permutations)|padtype_to_pads|\w+_token|after_all)": (
        "it works on shapes, types or settings, not on values"
    ),
    r"lax\.(p(sum\w*|max|min|mean|permute|shuffle|swapaxes|broadcast|send|recv|vary|cast)"
    r"|\w*all_(gather\w*|to_all)|axis_\w+|\w*sharding\w*)": "it needs a mesh of devices",
    r"lax\.(cond|switch|scan|map|\w+_loop|associative_scan|reduce|reduce_window|custom_\w+"
    r"|composite|platform_dependent|scatter_apply)|numpy\.(apply_\w+|vectorize|frompyfunc"
    r"|fromfunction|piecewise|mask_indices)|scipy\.linalg\.funm": "it takes a function",
    r"lax\.(gather|scatter\w*)": "it needs dimension numbers; `numpy.take` and `numpy.put` use it",
    r"(numpy|lax)\.empty\w*": "it only allocates",
}
# These are annotated as arrays or not at all, but tracing needs their values.
_STATIC = r"repeats|pad_width|indices_or_sections|shift|bins|obj|deg|shape|reps|num_classes|axes"


def names() -> list[str]:
    """Return one name, such as `numpy.add`, for each public function of the namespaces."""
    found: dict[int, str] = {}
    for namespace in NAMESPACES:
        for name, value in sorted(vars(importlib.import_module(f"jax.{namespace}")).items()):
            is_from_jax = str(getattr(value, "__module__", "")).startswith("jax")
            if callable(value) and is_from_jax and not isinstance(value, type) and name[0] != "_":
                # Where a function has several names, its own `__name__` is the same in every
                # release.
                chosen = found.setdefault(id(value), f"{namespace}.{name}")
                if (
                    name == getattr(value, "__name__", "")
                    and chosen.rpartition(".")[0] == namespace
                ):
                    found[id(value)] = f"{namespace}.{name}"
    return list(found.values())


def function(name: str) -> Any:
    """Return the function with a name such as `numpy.add`, or raise `LeftOut`."""
    namespace, _, last = name.rpartition(".")
    if namespace in NAMESPACES:
        found = getattr(importlib.import_module(f"jax.{namespace}"), last, None)
        if found is not None:
            return found
    raise LeftOut("this JAX does not have it")


def forms(name: str, target: Any) -> list[Form]:
    """Return the ways to call the function `target`, or raise `LeftOut` if it is no operator."""
    leave_out_if_listed(name, _LEFT_OUT)
    if isinstance(getattr(target, "nin", None), int):
        return [Form([Parameter(f"x{n + 1}", "tensor") for n in range(target.nin)])]
    if name.rpartition(".")[2] == "einsum":
        return [Form([Parameter("subscripts", "str"), Parameter("a"), Parameter("b")])]
    try:
        annotations_by_name = {
            n: p.annotation for n, p in inspect.signature(target).parameters.items()
        }
    except (TypeError, ValueError):
        annotations_by_name = {}
    return [
        form._replace(
            parameters=[
                _with_kind(each, annotations_by_name.get(each.name)) for each in form.parameters
            ]
        )
        for form in forms_from_signature(target)
    ]


def _with_kind(parameter: Parameter, annotation: Any) -> Parameter:
    """Return `parameter` with the kind that its name or its type annotation implies."""
    text = re.sub(r"<class '|'>|\b(\w+\.)+", "", str(annotation))
    if parameter.name in ("x", "y", "arr") and not parameter.required:  # as in `where` and `clip`
        return parameter._replace(kind="tensor")
    if parameter.kind != "any" or not parameter.required or re.fullmatch(_STATIC, parameter.name):
        return parameter
    for pattern, kind in (
        (r".*(Sequence|list)\[Array", "tensors"),
        (r"(Union\[)?Array", "tensor"),
        (r"int$", "int"),
        (r"Sequence\[int\]$|Shape$", "ints"),
        (r"float$", "float"),
    ):
        if re.match(pattern, text):
            return parameter._replace(kind=kind)
    return parameter
