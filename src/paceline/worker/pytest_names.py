"""Names pytest-benchmark's tests, alike for imported results and for measured ones."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

_MAX_TEXT = 200
_MAX_BRACKETS = 8
_UNSERIALIZABLE = "UNSERIALIZABLE["  # how pytest-benchmark saves an object


def case_of(node_id: str, params: Mapping[str, Any] | None) -> tuple[str, dict[str, Any]]:
    """Return a test's benchmark name, such as `tests/test_a.py::test_b`, and its params.

    `params` are the test's own, or those in a saved file. If one is not a short JSON value, the
    test's id stands for it, as the param `id`.
    """
    file, separator, test = node_id.partition("::") if "::" in node_id else ("", "", node_id)
    name, bracket, test_id = test.partition("[")
    given = params or {}
    texts = {str(key): _short_json(value) for key, value in given.items()}
    plain = {key: json.loads(text) for key, text in texts.items() if text}
    if bracket and (not plain or len(plain) < len(given)):
        plain["test_id" if "id" in plain else "id"] = test_id[:-1]
    return file + separator + name, plain


def _short_json(value: Any) -> str:
    """Return `value` as JSON text if that is short and plain, or else ""."""
    try:
        text = json.dumps(value, allow_nan=False)
    except (TypeError, ValueError, RecursionError):
        return ""
    short = len(text) <= _MAX_TEXT and text.count("[") + text.count("{") <= _MAX_BRACKETS
    return text if short and _UNSERIALIZABLE not in text and "\\ud" not in text else ""
