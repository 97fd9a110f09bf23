"""Describes arrays, tensors, frames and plain containers, so that the parent can vary them.

No library is imported here. A value of its type shows that the project has imported it.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Sequence
from typing import Any, Callable

from paceline.worker.search import nodes
from paceline.worker.search.nodes import Data, Node

MAX_RECORDED = 120  # items; more are described by their range
_SAMPLED = 2000
_MAX_TEXT = 200
_SCALARS = {bool: "bool", int: "int64", float: "float64", complex: "complex128", str: "str"}


class CannotEncode(Exception):
    """The value cannot be written as source."""


def describe_container(value: Any, label: int) -> Data | None:
    """Describe a list, tuple or set of like scalars, or of equally long rows of them."""
    rows = list(value)
    if not rows or (type(value) is tuple and len(rows) <= 4):  # a shape, or a record
        return None
    shape: tuple[int, ...] = (len(rows),)
    flat, layout = rows[:_SAMPLED], ""
    if type(rows[0]) in (list, tuple):
        if any(type(row) is not type(rows[0]) or len(row) != len(rows[0]) for row in rows):
            return None
        shape, layout = (len(rows), len(rows[0])), "tuples" * (type(rows[0]) is tuple)
        flat = [item for row in flat for item in row]
    kinds = {type(item) for item in flat}
    kinds = {float} if kinds == {int, float} else kinds
    if len(kinds) != 1 or not kinds <= _SCALARS.keys():
        return None
    return _describe(type(value).__name__, shape, _SCALARS[kinds.pop()], flat, label)._replace(
        layout=layout
    )


def describe_array(array: Any, label: int) -> Data:
    """Describe a NumPy array of numbers, times or plain objects."""
    np, kind = sys.modules["numpy"], array.dtype.kind
    if kind not in "biufcmMUO":
        raise CannotEncode
    sample = array.flat[:_SAMPLED]
    if kind in "fc":
        sample = sample.astype(complex if kind == "c" else float)
    flat = (sample.astype("int64") if kind in "mM" else sample).tolist()
    if kind == "O" and not all(item is None or type(item) in _SCALARS for item in flat):
        raise CannotEncode
    data = _describe(
        nodes.NUMPY, array.shape, "str" if kind == "U" else array.dtype.name, flat, label
    )
    if array.ndim == 2 and array.shape[0] == array.shape[1] > 1 and kind in "fic":
        corner = array[:20, :20]
        if np.array_equal(corner, corner.T):
            data = data._replace(structure="symmetric")
        elif not np.triu(corner, 1).any():
            data = data._replace(structure="lower")
    return data


def describe_tensor(tensor: Any, label: int) -> Data:
    """Describe a dense PyTorch tensor."""
    flat = tensor.detach().flatten()[:_SAMPLED].tolist()
    return _describe(nodes.TORCH, tensor.shape, str(tensor.dtype).rpartition(".")[2], flat, label)


def _describe(
    container: str, shape: Sequence[int], dtype: str, flat: list[Any], label: int
) -> Data:
    """Describe data by `flat`, its first items."""
    if any(isinstance(item, str) and len(item) > _MAX_TEXT for item in flat):
        raise CannotEncode
    is_whole = math.prod(shape) <= MAX_RECORDED
    real = (item.real for item in flat if isinstance(item, (int, float, complex)))
    numbers = [item for item in real if -(2**63) < item < 2**63]  # and so no NaN or NaT
    is_sorted = len(shape) == 1 and len(numbers) > 2 and numbers[0] < numbers[-1]
    is_sorted = is_sorted and numbers == sorted(numbers)
    low, high = min(numbers, default=0), max(numbers, default=len(set(flat)))
    is_text = dtype in ("str", "object")
    return Data(
        container,
        tuple(shape),
        dtype,
        tuple(map(repr, flat if is_whole else flat[: 16 * is_text])),
        low if isinstance(low, float) else int(low),
        high if isinstance(high, float) else int(high),
        nodes.RECORDED if is_whole or is_text else nodes.RANDOM,
        "sorted" * is_sorted,
        label=label,
    )


def encode_pandas(value: Any, encode: Callable[[Any], Node]) -> Node | None:
    """Return the call that builds a frame, a series or an index, or None for any other value."""
    pd = sys.modules.get("pandas")
    if pd is None or not hasattr(pd, "DataFrame"):
        return None

    def build(name: str, *arguments: Node, **keywords: Node) -> Node:
        return nodes.call(nodes.named(f"pandas.{name}"), arguments, keywords)

    def values_of(column: Any) -> Node:
        dtype = column.dtype
        if isinstance(dtype, sys.modules["numpy"].dtype):
            return encode(column.to_numpy())
        if isinstance(dtype, pd.CategoricalDtype):
            ordered = {"ordered": nodes.literal(True)} if dtype.ordered else {}
            return build("Categorical", encode(sys.modules["numpy"].asarray(column)), **ordered)
        if isinstance(dtype, pd.DatetimeTZDtype):
            naive = build(
                "DatetimeIndex", encode(column.to_numpy("datetime64[ns]")), tz=encode("UTC")
            )
            return nodes.call(nodes.attribute(naive, "tz_convert"), [encode(str(dtype.tz))])
        plain = column.to_numpy(dtype=object, na_value=None)
        if not column.isna().any() and hasattr(dtype, "numpy_dtype"):
            plain = column.to_numpy(dtype=dtype.numpy_dtype)
        return build("array", encode(plain), dtype=encode(str(dtype)))

    def labels_of(owner: Any) -> dict[str, Node]:
        is_default = isinstance(owner.index, pd.RangeIndex) and owner.index.name is None
        return {} if is_default else {"index": encode(owner.index)}

    is_named = type(value) is pd.Series or isinstance(value, pd.Index)
    name = {"name": encode(value.name)} if is_named and value.name is not None else {}
    if type(value) is pd.DataFrame and value.columns.is_unique and value.shape[1] <= 40:
        pairs = ((encode(key), values_of(column)) for key, column in value.items())
        columns = nodes.items("dict", (node for pair in pairs for node in pair))
        return build("DataFrame", columns, **labels_of(value))
    if type(value) is pd.Series:
        return build("Series", values_of(value), **labels_of(value), **name)
    if isinstance(value, pd.MultiIndex):
        levels = (values_of(value.get_level_values(n)) for n in range(value.nlevels))
        names = nodes.items("list", map(encode, value.names))
        return build("MultiIndex.from_arrays", nodes.items("list", levels), names=names)
    if not isinstance(value, pd.Index):
        return None
    length = Node(nodes.SIZE, str(len(value)))
    if isinstance(value, pd.RangeIndex) and (value.start, value.step) == (0, 1):
        return build("RangeIndex", length, **name)
    if isinstance(value, (pd.DatetimeIndex, pd.PeriodIndex)) and value.freq and len(value):
        maker = "date_range" if isinstance(value, pd.DatetimeIndex) else "period_range"
        return build(
            maker, encode(str(value[0])), periods=length, freq=encode(value.freqstr), **name
        )
    return build("Index", values_of(value), **name)
