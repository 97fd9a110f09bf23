"""Inputs and checks for the frameworks whose tensors convert to and from NumPy's."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from paceline.suites.tensors import Summary, Tensor, generate_values


class _ArrayFunctions:
    """NumPy's version of the functions that `generate_values` needs."""

    def __init__(self, seed: int) -> None:
        # `RandomState` is the only generator whose output NumPy promises never to change.
        self._random = np.random.RandomState(seed)
        self.array, self.arange, self.eye = np.array, np.arange, np.eye
        self.sort, self.log, self.tril = np.sort, np.log, np.tril

    def uniform(self, shape: Sequence[int]) -> Any:
        return self._random.random_sample(tuple(shape))


def numpy_dtype(name: str) -> Any:
    """Return the dtype called `name`, including `bfloat16`, which NumPy itself lacks."""
    if name == "bfloat16":
        import ml_dtypes

        return ml_dtypes.bfloat16
    return np.dtype(name)


def make_array(spec: Tensor, seed: int) -> Any:
    """Create the array that `spec` describes, with values drawn from `seed`."""
    array = np.asarray(generate_values(spec, _ArrayFunctions(seed))).astype(numpy_dtype(spec.dtype))
    if spec.strides:
        storage = np.zeros(spec.storage_size, array.dtype)
        steps = [stride * array.itemsize for stride in spec.strides]
        view = np.ndarray(array.shape, array.dtype, storage, strides=steps)
        view[spec.distinct] = array[spec.distinct]
        return view
    return np.repeat(array, 2, axis=-1)[..., ::2] if spec.strided else array


def _widen_bfloat16(array: Any) -> Any:
    return array.astype(np.float32) if array.dtype.name == "bfloat16" else array


def summarise(outputs: Sequence[Any], inputs: Sequence[Any]) -> Summary:
    """Count an operator's output elements, and check whether they are finite or only views."""
    floats = (array for array in map(_widen_bfloat16, outputs) if array.dtype.kind in "fc")
    return Summary(
        elements=sum(array.size for array in outputs),
        finite=all(np.isfinite(array).all() for array in floats),
        views=all(any(np.may_share_memory(out, given) for given in inputs) for out in outputs),
    )


def sample(array: Any, count: int) -> list[float]:
    """Return up to `count` evenly spaced elements of an array, if it holds numbers."""
    flat = _widen_bfloat16(array).reshape(-1)
    picked = flat[:: max(1, flat.size // count)][:count]
    return [float(number) for number in picked.real] if picked.dtype.kind in "biufc" else []
