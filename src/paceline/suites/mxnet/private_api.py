"""Every use of MXNet's private API, each with the reason why no public one serves."""

from __future__ import annotations

import ctypes
import functools
from typing import Any, Callable, NamedTuple

from mxnet.base import _LIB, check_call
from mxnet.ndarray._internal import _imperative_invoke


class Registration(NamedTuple):
    """What the C registry says about an operator."""

    name: str  # its main name, where it has aliases
    handle: int
    argument_types: list[tuple[str, str]]  # each argument's name, and its type as text
    count_argument: str  # the argument that says how many tensors there are, if any


def look_up(name: str) -> Registration | None:
    """Return the registry's entry for an operator, or None if it has none.

    The public `get_operator_arguments` reads the same entry, but drops the main name, the handle
    and the count argument.
    """
    handle = ctypes.c_void_p()
    if _LIB.NNGetOpHandle(name.encode(), ctypes.byref(handle)):
        return None
    main_name, about, count_argument, returns = (ctypes.c_char_p() for _ in range(4))
    keys, types, notes = (ctypes.POINTER(ctypes.c_char_p)() for _ in range(3))
    count = ctypes.c_uint()
    fields: Any = (main_name, about, count, keys, types, notes, count_argument, returns)
    check_call(_LIB.MXSymbolGetAtomicSymbolInfo(handle, *map(ctypes.byref, fields)))
    arguments = [(keys[n].decode(), types[n].decode()) for n in range(count.value)]
    return Registration(_text(main_name), handle.value or 0, arguments, _text(count_argument))


def _text(pointer: ctypes.c_char_p) -> str:
    return (pointer.value or b"").decode()


def operator_call(
    handle: int, tensors: list[Any], settings: dict[str, str], numpy_shapes: bool
) -> Callable[[], Any]:
    """Return a call that queues an operator on `tensors`, without waiting for it.

    The public functions of `mx.nd` end in this same call, but many operators of the registry have
    no public function.
    """
    keys, values = list(settings), list(settings.values())
    out, output_is_list = None, False
    return functools.partial(
        _imperative_invoke, handle, tensors, keys, values, out, numpy_shapes, output_is_list
    )


def is_generated(function: Any) -> bool:
    """Return whether MXNet generated `function` from its registry, which nothing public tells."""
    return "_imperative_invoke" in getattr(getattr(function, "__code__", None), "co_names", ())
