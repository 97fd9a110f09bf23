"""Expands a benchmark's params into cases, and gives them names that are the same in every run."""

from __future__ import annotations

import enum
import itertools
import math
from collections.abc import Iterable, Mapping
from typing import Any

MAX_CASES = 100_000
_MAX_DEPTH = 8
_MAX_TEXT = 200


def expand(params: Any) -> list[dict[str, Any]]:
    """Return every choice of params, from a dict of lists (their product) or a list of dicts."""
    if params is None:
        return [{}]
    if isinstance(params, Mapping):
        axes = {name: _as_list(values) for name, values in params.items()}
        check_case_count(math.prod(len(values) for values in axes.values()))
        return [dict(zip(axes, choice)) for choice in itertools.product(*axes.values())]
    rows = _as_list(params)
    check_case_count(len(rows))
    if not all(isinstance(row, Mapping) for row in rows):
        raise TypeError('params must be a dict of lists, such as {"n": [1, 2]}, or a list of dicts')
    return [dict(row) for row in rows]


def _as_list(values: Any) -> list[Any]:
    """Return a param's values as a list in a fixed order. A single value becomes a list of one."""
    if isinstance(values, (set, frozenset)):
        return sorted(values, key=repr)
    if isinstance(values, (str, bytes, type, Mapping)) or not isinstance(values, Iterable):
        return [values]
    return list(itertools.islice(values, MAX_CASES + 1))


def check_case_count(count: int) -> None:
    """Raise `ValueError` if params would give more than `MAX_CASES` cases."""
    if count > MAX_CASES:
        raise ValueError(f"params give more than {MAX_CASES:,} cases; list fewer values")


def stable_value(value: Any, depth: int = 0) -> Any:
    """Return a JSON value that stands for `value` and is the same in every process."""
    if depth > _MAX_DEPTH:
        raise ValueError(f"a param is nested more than {_MAX_DEPTH} deep; pass a short name")
    if isinstance(value, enum.Enum):
        return value.name
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else str(value)
    if value is None or isinstance(value, int):
        return value
    if isinstance(value, str):
        return value.encode(errors="backslashreplace").decode()
    if isinstance(value, (list, tuple)):
        return [stable_value(item, depth + 1) for item in value]
    if isinstance(value, (set, frozenset)):
        return sorted((stable_value(item, depth + 1) for item in value), key=repr)
    if isinstance(value, Mapping):
        return {str(key): stable_value(item, depth + 1) for key, item in value.items()}
    if getattr(value, "shape", None) == () and hasattr(value, "item"):
        return stable_value(value.item(), depth + 1)
    text = str(getattr(value, "__name__", value))
    if " at 0x" in text or text == "<lambda>" or len(text) > _MAX_TEXT:
        raise ValueError(
            f"a param of type {type(value).__name__} has no short name that is the same in every "
            "run; pass a string and build the object in the benchmark"
        )
    return text


def case_name(benchmark: str, params: Mapping[str, Any]) -> str:
    """Return a name such as `module.function[n=64,dtype=float32]`, from stable params."""
    if not params:
        return benchmark
    return (
        f"{benchmark}[{','.join(f'{key}={_format_value(value)}' for key, value in params.items())}]"
    )


def _format_value(value: Any) -> str:
    """Return a param's value as a case name shows it, with a list as `(1,2)`."""
    if isinstance(value, list):
        return f"({','.join(_format_value(item) for item in value)})"
    return str(value)
