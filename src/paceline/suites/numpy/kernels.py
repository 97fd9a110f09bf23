"""The BLAS kernels, called through SciPy's thin wrappers, or through NumPy without SciPy."""

from __future__ import annotations

import ctypes
import functools
import importlib.util
import os
from collections.abc import Iterator

import numpy as np

from paceline.suites import shapes
from paceline.suites.framework import Entry, LeftOut, Work
from paceline.suites.numpy_tensors import make_array
from paceline.suites.tensors import Tensor
from paceline.worker.platforms.memory import loaded_libraries

_CORE_NAMES = [
    f"{prefix}openblas_get_corename{suffix}" for prefix in ("", "scipy_") for suffix in ("", "64_")
]


def entries(dtype: str) -> Iterator[Entry]:
    """Yield a case for each of the shared kernels that this framework has."""
    for kernel in shapes.kernels():
        if kernel.name in ("gemm", "gemv"):
            yield kernel.entry(dtype, functools.partial(_build, kernel, dtype))


def _build(kernel: shapes.Kernel, dtype: str) -> Work:
    """Create a kernel's inputs, and return its call."""
    if dtype not in ("float32", "float64"):
        raise LeftOut(f"BLAS has no {dtype}")
    m, k, columns = kernel.params["m"], kernel.params["k"], [kernel.params.get("n")]
    sizes = [m, k], [k, *filter(None, columns)], [m, *filter(None, columns)]
    # In Fortran's order, or the wrapper would copy them.
    a, b, out = (np.asfortranarray(make_array(Tensor(s, dtype), n)) for n, s in enumerate(sizes))
    if importlib.util.find_spec("scipy") is None:
        return Work(functools.partial(np.matmul, a, b, out), None, lambda: _describe_blas("numpy"))
    from scipy.linalg.blas import get_blas_funcs

    result = (
        {"c": out, "overwrite_c": True}
        if kernel.name == "gemm"
        else {"y": out, "overwrite_y": True}
    )
    call = functools.partial(get_blas_funcs(kernel.name, (a,)), 1.0, a, b, **result)
    return Work(call, None, lambda: _describe_blas("scipy"))


def _describe_blas(package: str) -> str:
    """Name the BLAS library that `package` uses, and OpenBLAS's choice of processor.

    Each wheel brings its own BLAS, so a library in the package's folder is preferred.
    """
    found = [path for path in sorted(loaded_libraries()) if "openblas" in path or "mkl_rt" in path]
    for path in [path for path in found if f"{os.sep}{package}" in os.path.dirname(path)] or found:
        if "mkl_rt" in path:
            return f"MKL through {package}"
        library = ctypes.CDLL(path)
        for core in (getattr(library, name) for name in _CORE_NAMES if hasattr(library, name)):
            core.restype = ctypes.c_char_p
            return f"OpenBLAS {core().decode()} through {package}"
    return f"BLAS through {package}"
