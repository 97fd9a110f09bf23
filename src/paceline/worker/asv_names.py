"""Names asv's benchmarks, params and metrics, alike for imported results and for measured ones."""

from __future__ import annotations

import collections
import hashlib
import itertools
import json
import re
from collections.abc import Sequence
from typing import Any

_MAX_TEXT = 200
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")
_CONSTANTS = {"True": True, "False": False, "None": None}
_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?(e[-+]?[0-9]{1,2})?")
_QUOTED = re.compile(r"""u?'([^'\\]*)'|u?"([^"\\]*)\"""")
_PREFIX = re.compile(r"(timeraw|time|peakmem|mem|track)_|(Timeraw|Time|PeakMem|Mem|Track)[A-Z_]")
_KINDS = {"timeraw": "time", "peakmem": "peakmemory", "mem": "memory"}
_METRICS = {"time": ("time", "s"), "peakmemory": ("peak_memory", "B"), "memory": ("memory", "B")}


def kind_of(benchmark: str) -> str | None:
    """Return asv's `type` for a benchmark's full name, or None if it names no benchmark.

    The types are time, peakmemory, memory and track.
    """
    found = _PREFIX.match(benchmark.rpartition(".")[2])
    prefix = (found[1] or found[2]).lower() if found else ""
    return _KINDS.get(prefix, prefix) or None


def metric_of(kind: str | None, unit: str = "") -> tuple[str, str]:
    """Return the metric and unit for a type of benchmark.

    Only a `track` benchmark has a unit of its own. asv treats lower as better for every type.
    """
    return _METRICS.get(kind or "") or ("value", "" if unit == "unit" else unit)


def param_names(declared: Sequence[str], count: int) -> list[str]:
    """Return `count` names for params: the declared ones, then `param2` and so on."""
    return [str(declared[i]) if i < len(declared) else f"param{i + 1}" for i in range(count)]


def param_value(text: str) -> Any:
    """Parse the `repr` that asv keeps of a param, if it is a number, string, boolean or None.

    Any other text is returned without memory addresses, and shortened if it is long.
    """
    text = _ADDRESS.sub("", text)
    if len(text) > _MAX_TEXT:
        digest = hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:8]
        return f"{text[: _MAX_TEXT - 11]}...{digest}"
    if text in _CONSTANTS:
        return _CONSTANTS[text]
    if _NUMBER.fullmatch(text):
        return json.loads(text)
    quoted = _QUOTED.fullmatch(text)
    return quoted[1] or quoted[2] or "" if quoted else text


def param_values(texts: Sequence[str]) -> list[Any]:
    """Parse all the values of one param, and number any that read alike, as asv does."""
    values = [param_value(text) for text in texts]
    counts = collections.Counter(map(str, values))  # 1 and "1" would give two cases one name
    numbers = {key: itertools.count() for key, count in counts.items() if count > 1}
    return [f"{v} ({next(numbers[str(v)])})" if str(v) in numbers else v for v in values]


def version_of(asv_version: object) -> str:
    """Return a benchmark's declared version, or "" for asv's default, a hash of its source.

    So editing a benchmark does not start a new series.
    """
    text = "" if asv_version is None else str(asv_version)
    return "" if re.fullmatch(r"[0-9a-f]{64}", text) else text
