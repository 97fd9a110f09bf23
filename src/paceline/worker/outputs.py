"""Reduces what a call returned to a summary, which the parent compares with the other side's.

A summary has an entry for each part of the result, by its path, such as `['loss']` or `[0].bias`.

| key        | meaning                                                               |
| ---------- | --------------------------------------------------------------------- |
| form       | a checksum of its shape, keys and text, and of where NaN and inf are  |
| integers   | a checksum of its numbers, where all are integers                     |
| numbers    | its numbers, or an even sample of them                                |
| blocks     | beside a sample, the sum and the norm of each block of all of them    |
| tolerance  | the least that the precision of its floats calls for                  |
| negligible | a difference that this precision cannot tell from none                |
| shown      | a short value or a shape, as a message quotes it                      |
| unread     | the type of a value that could not be read                            |
"""

from __future__ import annotations

import array
import collections
import datetime
import enum
import itertools
import math
import numbers
import os
import warnings
import zlib
from collections.abc import Iterable, Iterator, Mapping, Set, ValuesView
from typing import TYPE_CHECKING, Any, NamedTuple

from paceline.worker.waiting import SCALARS, FirstResult, is_iterator, object_fields

MAX_ITEMS = 50_000  # the most values of a result that are looked at one by one
_MAX_SEQUENCE_LENGTH = 2**20
_MAX_ENTRIES, _MAX_WIDTH, _MAX_DEPTH = 200, 32, 32
_SAMPLE_SIZE = 128
_MAX_SHOWN_LENGTH = 60
_PRECISIONS = {  # by part of a dtype's name: a tolerance, and what is negligible
    "bfloat16": (0.1, 1e-6),
    "float8": (0.25, 1e-6),
    "float16": (0.02, 1e-6),
    "float32": (0.0, 1e-6),
    "complex64": (0.0, 1e-6),
}
_SEQUENCES = (list, tuple, collections.deque, range, array.array, collections.UserList, ValuesView)
_DATES = (datetime.date, datetime.time, datetime.timedelta)

if TYPE_CHECKING:
    Parts = Iterator[tuple[str, Any]]
_MAX_LISTED = 2**16  # A larger array is sampled, and summed by its own library
_BLOCKS = 32
_MAX_SUMMED = 2**27  # a larger array is likely to be a view that repeats a small one


class _Entry:
    """The summary of one part of a result. Its attributes are the keys in the table above."""

    def __init__(self) -> None:
        self.form = 0
        self.numbers: list[Any] = []
        self.blocks: list[list[float]] = []
        self.tolerance = self.negligible = 0.0
        self.shown = self.unread = ""

    def add_form(self, value: object) -> None:
        """Add a value to the checksum of what must match exactly."""
        data = value if isinstance(value, bytes) else ascii(value).encode()
        self.form = zlib.crc32(data, self.form)

    def to_dict(self) -> dict[str, Any]:
        """Return the entry as plain data, with its numbers reduced to a sample and block totals."""
        found: dict[str, Any] = {}
        values = self.numbers
        if values and float not in set(map(type, values)):
            found["integers"] = zlib.crc32(",".join(map(hex, values)).encode())
        try:
            values = list(map(float, values))
        except OverflowError:  # integers beyond any float are compared by their checksum alone
            values = []
        if not math.isfinite(sum(values)):
            self.add_form([(n, each) for n, each in enumerate(values) if not math.isfinite(each)])
            values = [each if math.isfinite(each) else 0.0 for each in values]
        self.numbers = values[:: max(1, -(-len(values) // _SAMPLE_SIZE))]
        self.blocks += _block_totals(values) if len(values) > _SAMPLE_SIZE else []
        return {**vars(self), **found}


def _block_totals(values: list[float]) -> list[list[float]]:
    """Split numbers into blocks, and return the sum and the norm of each."""
    size = -(-len(values) // _BLOCKS)
    blocks = (values[start : start + size] for start in range(0, len(values), size))
    totals = ([sum(block), math.hypot(*block)] for block in blocks)
    return [each if math.isfinite(sum(each)) else [0.0, 0.0] for each in totals]


class _Summary:
    """Walks a result, and collects an entry for each of its parts."""

    def __init__(self, first: FirstResult, side_folders: Iterable[str]) -> None:
        self._first, self._side_folders = first, list(side_folders)
        self._items_left = MAX_ITEMS
        self._ancestors: list[int] = []  # ids being walked, since a value may hold itself
        self.entries: dict[str, dict[str, Any]] = {}

    def add(self, path: str, value: Any) -> None:
        """Add an entry for the value at `path`.

        The parts of a small container get entries of their own, so that each is judged alone.
        """
        entry = _Entry()
        self._walk(value, entry, path if len(self.entries) < _MAX_ENTRIES else None)
        if shown := _short_text(value):
            entry.shown = self._without_side_folders(shown)
        self.entries[path] = entry.to_dict()

    def _walk(self, value: Any, entry: _Entry, path: str | None) -> None:
        """Add a value and its parts to `entry`.

        If there is a `path` and the parts are few, each gets an entry of its own instead.
        """
        self._items_left -= 1
        if id(value) in self._ancestors or len(self._ancestors) > _MAX_DEPTH:
            return
        try:
            if self._add_plain(value, entry):
                return
            parts = list(itertools.islice(self._parts(value, entry), max(self._items_left, 0)))
        except Exception:  # any object's own code may run here, and must not fail a case that ran
            entry.unread = type(value).__name__
            return
        self._ancestors.append(id(value))
        for step, part in parts:
            if path is not None and len(parts) <= _MAX_WIDTH:
                self.add(path + step, part)
            elif self._items_left > 0:
                entry.add_form(step)
                self._walk(part, entry, None)
        self._ancestors.pop()

    def _add_plain(self, value: Any, entry: _Entry) -> bool:
        """Add a number, text or similar value without parts. Return whether it was one."""
        if isinstance(value, enum.Enum):
            entry.add_form(value.name)
        elif isinstance(value, (str, os.PathLike)):
            entry.add_form(self._without_side_folders(str(value)).encode(errors="backslashreplace"))
        elif isinstance(value, (bytes, bytearray, memoryview)):
            data = bytes(value)
            for folder in self._side_folders:
                data = data.replace(os.fsencode(folder), b"")
            entry.add_form(data)
        elif value is None or isinstance(value, _DATES) or type(value).__module__ == "uuid":
            entry.add_form(str(value))
        elif type(value) in (int, float):
            entry.numbers.append(value)
        elif isinstance(value, numbers.Number) and not hasattr(value, "dtype"):
            parts: Any = (value.real, value.imag) if isinstance(value, complex) else (value,)
            entry.numbers += [int(n) if isinstance(n, int) else float(n) for n in parts]
        else:
            return False
        return True

    def _without_side_folders(self, text: str) -> str:
        """Remove the paths of this side's folders from `text`, since the other side's differ."""
        for folder in self._side_folders:
            text = text.replace(folder, "")
        return text

    def _key_text(self, key: Any) -> str:
        """Return text to sort a key by, without addresses and the same for equal numbers."""
        if isinstance(key, (tuple, frozenset)):
            parts = map(self._key_text, key)
            return f"({', '.join(sorted(parts) if isinstance(key, frozenset) else parts)})"
        plain = key.item() if getattr(key, "shape", None) == () else key
        if type(plain) in SCALARS or isinstance(plain, (*_DATES, os.PathLike, enum.Enum)):
            return self._without_side_folders(repr(plain))
        return type(key).__name__

    def _parts(self, value: Any, entry: _Entry) -> Parts:
        """Add a value's form and numbers to `entry`, and yield its other parts with paths."""
        if is_iterator(value):
            items, count, last = self._first.consumed.get(id(value), ([], 0, None))
            yield from [("[-1]", last)] if count > len(items) else []
            yield from self._sequence_parts(items, (count,), entry)
        elif getattr(value, "is_nested", False) is True:  # PyTorch's nested tensors have no shape
            yield from self._sequence_parts(list(value.unbind()), "nested", entry)
        elif hasattr(value, "shape") and not isinstance(value, type):
            yield from self._array_parts(value, entry)
        elif isinstance(value, Mapping):
            yield from self._mapping_parts(value, entry)
        elif isinstance(value, Set):
            yield from self._sequence_parts(
                sorted(value, key=self._key_text), ("set", len(value)), entry
            )
        elif isinstance(value, _SEQUENCES):
            items = list(itertools.islice(value, _MAX_SEQUENCE_LENGTH))
            yield from self._sequence_parts(items, (len(value),), entry)
        elif hasattr(value, "state_dict") and hasattr(value, "named_parameters"):
            yield from self._mapping_parts(value.state_dict(), entry)
        else:
            yield from _public_fields(value, entry)

    def _mapping_parts(self, mapping: Mapping[Any, Any], entry: _Entry) -> Parts:
        """Add a mapping's keys to `entry`, and yield its values with their paths."""
        keys = [
            (self._key_text(key), key) for key in itertools.islice(mapping, _MAX_SEQUENCE_LENGTH)
        ]
        if not isinstance(mapping, collections.OrderedDict):
            keys.sort(key=lambda each: each[0])
        entry.add_form([len(mapping), *(text for text, _ in keys)])
        for place, (text, key) in enumerate(keys):
            # A key is never cut short, or a secret in it could not be recognised.
            yield f"[{text}]" if len(text) <= _MAX_SHOWN_LENGTH else f"[key {place}]", mapping[key]

    def _sequence_parts(self, items: list[Any], shape: Any, entry: _Entry) -> Parts:
        """Add `shape` to `entry` and yield the items. A long run of numbers is added instead."""
        entry.add_form(shape)
        entry.shown = entry.shown or f"length {len(items):,}"
        # A short sequence may mix unlike numbers, such as a count and a time, so each gets its own
        # entry.
        if len(items) > _MAX_WIDTH and set(map(type, items)) <= {int, bool, float}:
            entry.numbers += items
        else:
            yield from ((f"[{index}]", item) for index, item in enumerate(items))

    def _array_parts(self, value: Any, entry: _Entry) -> Parts:
        """Yield the arrays in a data frame, sparse matrix or masked array, or read a plain one."""
        shape = tuple(map(int, value.shape))
        entry.shown = entry.shown or f"shape {shape}"
        if hasattr(value, "iloc"):  # a data frame or a series
            entry.add_form(shape)
            columns = value.items() if len(shape) > 1 else [("values", value.array)]
            yield ".index", value.index.to_numpy()
            yield from ((f"[{self._key_text(name)}]", part.to_numpy()) for name, part in columns)
        elif hasattr(value, "tocoo"):  # a sparse matrix
            entry.add_form(shape)
            cells = value.tocsr().sorted_indices().tocoo()
            yield from ((f".{name}", getattr(cells, name)) for name in ("row", "col", "data"))
        elif hasattr(value, "filled") and hasattr(value, "mask"):
            yield from ((".mask", value.mask), (".data", value.filled(0)))
        else:
            yield from self._element_parts(value, shape, entry)

    def _element_parts(self, value: Any, shape: tuple[int, ...], entry: _Entry) -> Parts:
        """Add an array's numbers and precision to `entry`, or yield its other elements."""
        dtype = str(getattr(value, "dtype", ""))
        limits = next((each for name, each in _PRECISIONS.items() if name in dtype), (0.0, 0.0))
        entry.tolerance, entry.negligible = map(max, (entry.tolerance, entry.negligible), limits)
        items, blocks, checks = _read_array(value, math.prod(shape))
        kinds = set(map(type, items))
        if kinds == {complex}:
            items, kinds = [part for each in items for part in (each.real, each.imag)], {float}
        if not kinds <= {int, float, bool}:
            yield from self._sequence_parts(items, shape, entry)
            return
        for form in filter(None, (shape, checks)):
            entry.add_form(form)
        entry.numbers += items
        entry.blocks += blocks


def _public_fields(value: Any, entry: _Entry) -> Parts:
    """Yield an object's public fields, and the private ones that a property exposes.

    Other private fields are left out, since an optimisation is free to change them.
    """
    public = {}
    for name, part in (object_fields(value) or {}).items():
        is_exposed = isinstance(getattr(type(value), name.lstrip("_"), None), property)
        if is_exposed or not name.startswith("_"):
            public[name.lstrip("_")] = part
    entry.unread = entry.unread or ("" if public else type(value).__name__)
    yield from ((f".{name}", public[name]) for name in sorted(public))


def _short_text(value: Any) -> str:
    """Return a short scalar as text for a message, or "" for any other value."""
    if isinstance(value, (*_DATES, enum.Enum)):
        return str(value)
    if isinstance(value, (str, bytes)):
        return repr(value) if len(value) <= _MAX_SHOWN_LENGTH else ""
    is_huge = type(value) is int and abs(value) > 10**_MAX_SHOWN_LENGTH
    return repr(value) if type(value) in SCALARS and not is_huge else ""


def summarise(value: Any, first: FirstResult, side_folders: Iterable[str]) -> dict[str, Any]:
    """Return the summary of a call's result, as an entry for the path of each of its parts.

    `first` has the items of consumed iterators. `side_folders` are removed from any text.
    """
    summary = _Summary(first, side_folders)
    summary.add("", value)
    return summary.entries


class _ArrayNumbers(NamedTuple):
    """An array's elements, or a sample of them with totals that cover the rest."""

    items: list[Any]  # all elements, or an even sample
    blocks: list[list[float]]  # with a sample: each block's sum and norm, of finite elements
    checks: list[int]  # with a sample: each block's sum of integers, or count of finite floats


def _read_array(array: Any, size: int) -> _ArrayNumbers:
    """Read the numbers of any framework's array, without importing another framework."""
    is_torch = hasattr(array, "detach") and hasattr(array, "to_dense")
    step = max(1, -(-size // _MAX_LISTED))
    if size > _MAX_SUMMED:
        return _ArrayNumbers(_sample_of_view(array, size, step, is_torch), [], [])
    flat = (_from_torch(array) if is_torch else _as_numpy(array)).reshape(-1)
    items = flat[::step].tolist()
    if step == 1 or type(items[0]) not in (int, bool, float, complex):
        return _ArrayNumbers(items, [], [])
    length = -(-size // _BLOCKS)
    parts = [flat[start : start + length] for start in range(0, size, length)]
    if type(items[0]) in (int, bool):
        return _ArrayNumbers(items, [], [int(part.sum()) for part in parts])
    totals = [
        _finite_totals(part.real if type(items[0]) is complex else part, is_torch) for part in parts
    ]
    return _ArrayNumbers(
        items, [[total, norm] for total, norm, _ in totals], [n for *_, n in totals]
    )


def _finite_totals(part: Any, is_torch: bool) -> tuple[float, float, int]:
    """Return the sum, the norm and the count of an array's finite elements."""
    wide = part.double() if is_torch else part.astype("float64")
    finite = wide[abs(wide) < math.inf]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # NumPy warns if the sums overflow
        total, norm = float(finite.sum()), math.sqrt(float((finite * finite).sum()))
    return (total, norm, len(finite)) if math.isfinite(norm) else (0.0, 0.0, len(finite))


def _sample_of_view(array: Any, size: int, step: int, is_torch: bool) -> list[Any]:
    """Return every `step`th element of a huge array, without copying the array."""
    if is_torch:
        import torch

        places = torch.arange(0, size, step, device=array.device)
        return list(torch.take(array.detach(), places).tolist())
    return list(array.flat[::step].tolist())


def _from_torch(tensor: Any) -> Any:
    """Return a tensor as a dense CPU tensor, since PyTorch may be installed without NumPy."""
    tensor = tensor.detach()
    return (tensor.dequantize() if tensor.is_quantized else tensor.to_dense()).cpu()


def _as_numpy(array: Any) -> Any:
    import numpy as np

    if type(array).__module__.startswith("cupy"):
        return array.get()
    return np.asarray(array.asnumpy() if hasattr(array, "asnumpy") else array)
