"""Reads a user's description of a tensor, such as `{"shape": [8, 3], "dtype": "float16"}`.

Every key is either honoured or refused, so that what is timed is what was asked for.
"""

from __future__ import annotations

import difflib
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from paceline.suites.framework import Framework, LeftOut
from paceline.suites.tensors import Tensor

LAYOUT_KEYS = ("memory_format", "strides", "strided")
KEYS = ("shape", "dtype", "domain", "below", *LAYOUT_KEYS)

_DOMAINS = ("signed", "unit", "above", "sorted", "probabilities", "logs", "definite", "lower")
# The dimensions from the outermost in memory to the innermost. The shape keeps channels second.
_MEMORY_FORMATS = {
    "contiguous_format": None,
    "channels_last": (0, 2, 3, 1),
    "channels_last_3d": (0, 2, 3, 4, 1),
}


def is_shape(value: Any) -> bool:
    """Return whether `value` is a list or tuple of whole numbers of zero or more."""
    return isinstance(value, (list, tuple)) and all(
        type(size) is int and size >= 0 for size in value
    )


def unqualified_name(value: Any) -> str:
    """Return a name such as `float16` for a dtype or memory format, given as text or object."""
    return str(getattr(value, "__name__", value)).rpartition(".")[2]


def parse_description(given: Mapping[str, Any], default: Tensor, framework: Framework) -> Tensor:
    """Return the tensor that `given` describes, with the type and domain of `default` otherwise.

    Raises `LeftOut` for anything that it cannot honour.
    """
    for key in given:
        _require_one_of("key", key, KEYS)
    if "shape" not in given:
        raise LeftOut("it has no shape; add one, such as shape = [8, 128]")
    if not is_shape(given["shape"]):
        raise LeftOut(f"its shape must be a list of whole numbers, not {given['shape']!r:.40}")
    tensor = _with_values(given, default._replace(shape=list(given["shape"])))
    tensor = _with_layout(given, tensor)
    if (tensor.strided or tensor.strides) and not framework.has_strides:
        key = next(key for key in LAYOUT_KEYS if key in given)
        raise LeftOut(
            f"this framework takes only dense row-major tensors, so it cannot honour {key}; "
            "leave that key out"
        )
    return tensor


def _require_one_of(what: str, value: Any, choices: Collection[str]) -> None:
    """Raise `LeftOut`, with a suggestion, unless `value` is one of `choices`."""
    if not (isinstance(value, str) and value in choices):
        similar = difflib.get_close_matches(str(value).lower(), choices, n=1)
        hint = f"did you mean {similar[0]!r}?" if similar else f"choose from {', '.join(choices)}"
        raise LeftOut(f"unknown {what} {value!r:.40}; {hint}")


def _with_values(given: Mapping[str, Any], tensor: Tensor) -> Tensor:
    """Apply a description's `dtype`, `domain` and `below` to `tensor`."""
    if "below" in given and "domain" in given:
        raise LeftOut("below and domain both say which values it has; keep one")
    dtype = unqualified_name(given.get("dtype", "int64" if "below" in given else tensor.dtype))
    if "below" in given:
        return tensor._replace(
            dtype=dtype, domain="index", bound=[_checked_bound(given["below"], dtype)]
        )
    if "domain" in given:
        _require_one_of("domain", given["domain"], _DOMAINS)
        if "int" in dtype or dtype == "bool":
            raise LeftOut(
                f"a domain is for floating-point tensors, and this one is {dtype}; "
                "give it another dtype, or bound its integers with below"
            )
    return tensor._replace(dtype=dtype, domain=given.get("domain", tensor.domain))


def _checked_bound(below: Any, dtype: str) -> int:
    """Return `below` as an integer, or raise `LeftOut` if it is none or does not fit `dtype`."""
    if type(below) not in (int, float) or below < 1 or below % 1:
        raise LeftOut(f"below must be a whole number above zero, not {below!r:.40}")
    integer = re.fullmatch(r"(u?)int(\d+)", dtype)
    if integer and below > 2 ** (int(integer[2]) - (not integer[1])):
        raise LeftOut(f"{dtype} cannot hold all the integers below {below}; give a wider dtype")
    return int(below)


def _with_layout(given: Mapping[str, Any], tensor: Tensor) -> Tensor:
    """Apply a description's `memory_format`, `strides` or `strided` to `tensor`."""
    keys = [key for key in LAYOUT_KEYS if key in given]
    if len(keys) > 1:
        raise LeftOut(f"{keys[0]} and {keys[1]} both say how it lies in memory; keep one")
    shape = tensor.shape
    if "strided" in given:
        if not (isinstance(given["strided"], bool) and shape):
            raise LeftOut("strided must be true or false, on a tensor with a dimension or more")
        return tensor._replace(strided=given["strided"])
    if "strides" in given:
        strides = _checked_strides(given["strides"], shape)
    else:
        strides = _format_strides(unqualified_name(given.get("memory_format", "contiguous")), shape)
    is_dense = strides == _dense_strides(shape, range(len(shape)))
    return tensor if is_dense else tensor._replace(strides=strides)


def _format_strides(name: str, shape: Sequence[int]) -> list[int]:
    """Return the strides that the memory format called `name` gives a shape."""
    name = "contiguous_format" if name == "contiguous" else name
    _require_one_of("memory_format", name, _MEMORY_FORMATS)
    order = _MEMORY_FORMATS[name] or range(len(shape))
    if len(order) != len(shape):
        raise LeftOut(
            f"{name} needs {len(order)} dimensions, and the shape has {len(shape)}; "
            "give strides for any other layout"
        )
    return _dense_strides(shape, order)


def _dense_strides(shape: Sequence[int], order: Sequence[int]) -> list[int]:
    """Return the strides of a dense tensor whose dimensions lie in `order`, outermost first."""
    strides, step = [0] * len(shape), 1
    for dimension in reversed(order):
        strides[dimension] = step
        step *= max(shape[dimension], 1)
    return strides


def _checked_strides(strides: Any, shape: Sequence[int]) -> list[int]:
    """Return `strides` as a list, or raise `LeftOut` if they are malformed or overlap."""
    if not is_shape(strides) or len(strides) != len(shape):
        raise LeftOut(
            f"strides must be {len(shape)} whole numbers of zero or more, one for each dimension "
            f"and counted in elements, not {strides!r:.40}"
        )
    extent = 1
    for stride, size in sorted(zip(strides, shape)):
        if stride and size > 1:
            if stride < extent:
                raise LeftOut(
                    f"the strides {list(strides)} make dimensions overlap; each must be 0, "
                    "or step past all the dimensions with smaller strides"
                )
            extent += stride * (size - 1)
    return list(strides)
