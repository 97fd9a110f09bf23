"""NumPy's operators: every ufunc, and the routines of its main, linalg and fft namespaces."""

from __future__ import annotations

import functools
import tracemalloc
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from paceline.suites.families import Family
from paceline.suites.framework import (
    Call,
    Entry,
    Form,
    Framework,
    LeftOut,
    Parameter,
    Work,
    forms_from_signature,
    leave_out_if_listed,
)

_LEFT_OUT = {
    r"save\w*|load\w*|genfromtxt|from(file|regex|string|buffer|_dlpack|function|iter|pyfunc)"
    r"|\w*print\w*|info|source|who|lookfor|show_\w+|disp|test|array2string|array_(repr|str)"
    r"|format_\w+|\w+_repr|datetime_as_string|typename": "it reads, writes or prints",
    r"[sg]et\w*(err\w*|bufsize|include|_ops|_function|_wrap)|add_\w+|deprecate\w*|safe_eval": (
        "it is a setting or a tool, not an operator"
    ),
    r"put|put_along_axis|putmask|place|copyto|fill_diagonal": "it works in place",
    r"empty(_like)?": "it only allocates",
}
# Native routines that have no signature before NumPy 2.4.
_SIGNATURES = {
    "concatenate": "arrays",
    "concat": "arrays",
    "lexsort": "keys",
    "where": "condition x y",
    "bincount": "x",
    "packbits": "a",
    "unpackbits": "a",
    "zeros": "shape",
    "array": "a",
    "arange": "stop",
    "unravel_index": "indices shape",
    **dict.fromkeys(("dot", "vdot", "inner"), "a b"),
}


class Adapter(Framework):
    """The adapter for NumPy, which has no gradients, devices or models."""

    has_strides = True
    families = (
        Family(r"isnat|is_busday", ["a b:int.datetime64[D]"]),
        Family(r"packbits", ["l:bool"]),
        Family(r"unpackbits", ["l:byte"]),
        Family(r"interp", ["l; a:sorted; a"]),
        Family(r"extract", ["l:bool; l"]),
        Family(r"compress", ["a:int; a b"], {"axis": 0}),
        Family(r"repeat", ["a b"], {"repeats": 2}),
        Family(r"unravel_index", ["l:index<a*b"], {"shape": "=a b"}),
        Family(r"(nan)?(quantile|percentile)", ["a b"]),
        Family(r"poly(add|sub|mul|div|der|int)?|roots", ["s:one"], {"p": "=tensor"}),
        Family(r"polyval", ["8; l"], {"p": "=tensor"}),
        Family(r"unwrap", ["l"], {"p": "=tensor"}),
        Family(r"clip", ["a b"], {"a_min": -0.5, "a_max": 0.5}),
        Family(r"diag", ["a"]),
        Family(r"(lin|log|geom)space", [], {"start": 1, "stop": 2, "num": "=l"}),
        Family(r"identity|\w+_indices|r?fftfreq", [], {"n": "=a"}),
        Family(r"lexsort", ["2 l/2"]),
        Family(r"histogramdd", ["l/2 2"]),
    )
    arguments = {  # noqa: RUF012
        r"N|M": ("=a",),
        r"deg|obj": (2,),
        r"choices": ([1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0],),
    }

    def operators(self) -> Iterable[str]:
        found: dict[int, str] = {}
        for prefix, module in (("", np), ("linalg.", np.linalg), ("fft.", np.fft)):
            for name, value in vars(module).items():
                public = callable(value) and not isinstance(value, type) and name[0] != "_"
                # Where a function has several names, its own `__name__` is the same in every
                # release.
                if public and (id(value) not in found or name == getattr(value, "__name__", None)):
                    found[id(value)] = prefix + name
        return found.values()

    def function(self, name: str) -> Any:
        try:
            return functools.reduce(getattr, name.split("."), np)
        except AttributeError:
            raise LeftOut("this NumPy does not have it") from None

    def forms(self, name: str) -> Sequence[Form]:
        leave_out_if_listed(name.rpartition(".")[2], _LEFT_OUT)
        function = self.target(name)
        if isinstance(function, np.ufunc):
            return [Form([Parameter(f"x{n + 1}", "tensor") for n in range(function.nin)])]
        if name in _SIGNATURES:
            return [Form([Parameter(each) for each in _SIGNATURES[name].split()])]
        if name == "einsum":
            return [Form([Parameter("subscripts", "str"), Parameter("a"), Parameter("b")])]
        return forms_from_signature(function)

    def forward(self, name: str, form: Form, arguments: dict[str, Any]) -> Work:
        if isinstance(arguments.get("axis"), list):  # TOML and JSON have no tuples
            arguments = {**arguments, "axis": tuple(arguments["axis"])}
        return super().forward(name, form, arguments)

    def to_numpy(self, value: Any) -> Any:
        return np.asarray(value) if isinstance(value, (np.ndarray, np.generic)) else None

    def peak_memory(self, call: Call) -> int | None:
        """Return a call's peak bytes by `tracemalloc`, to which NumPy reports its arrays."""
        if tracemalloc.is_tracing():
            return None
        tracemalloc.start()
        try:
            call()
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    def kernels(self, dtype: str) -> Iterable[Entry]:
        from paceline.suites.numpy.kernels import entries

        return entries(dtype)
