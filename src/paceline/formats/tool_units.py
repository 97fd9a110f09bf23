"""Units as benchmark tools spell them: `ns/op`, `ops/ms`, `Melem/s`, `Megabytes`."""

import functools
import re
from decimal import Decimal

from paceline.model.units import COUNTED_FLOPS, base_unit

RATE = "items/s"
OPERATIONS = "FLOP"
_PER_OPERATION = re.compile(r"(?: ?/ ?| per )(?:op|ops|iter|iteration|call|run)$", re.IGNORECASE)
_RATE = re.compile(r"(.*?) ?(?:/| per ) ?(\w+)")
_COUNTED_ITEMS = re.compile(
    r"([kKMGT]?) ?(?i:1|hz|it|"
    r"(?:op|operation|iter|iteration|item|elem|element|call|req|request)s?|)"
)
_POWERS = {"": 0, "k": 1, "K": 1, "M": 2, "G": 3, "T": 4}
_PREFIXES = {
    "": "",
    "kilo": "k",
    "mega": "M",
    "giga": "G",
    "kibi": "Ki",
    "mebi": "Mi",
    "gibi": "Gi",
}
_BYTE_UNITS_BY_NAME = {
    f"{word}{name}": f"{prefix}B"
    for word, prefix in _PREFIXES.items()
    for name in ("byte", "bytes")
}


@functools.lru_cache(maxsize=1024)
def parse_tool_unit(unit: str) -> tuple[str, Decimal]:
    """Return the base unit of `unit`, and the factor to it. An unknown unit is its own base."""
    unit = unit.strip()
    if counted := COUNTED_FLOPS.fullmatch(unit[:1].upper() + unit[1:]):
        return OPERATIONS, Decimal(1000 ** _POWERS[counted[1]])
    unit = re.sub(r"(?i)(?<=flop)s(?=/s)", "", unit)
    amount, scale = _simple_unit(_PER_OPERATION.sub("", unit))
    if amount in ("s", "B"):
        return amount, scale
    if unit.endswith("Hz") and (items := _COUNTED_ITEMS.fullmatch(unit)):
        return RATE, Decimal(1000 ** _POWERS[items[1]])
    rate = _RATE.fullmatch(unit)
    time, seconds = _simple_unit(rate[2]) if rate else ("", Decimal(1))
    if rate is None or time != "s":
        return base_unit(unit)
    if items := _COUNTED_ITEMS.fullmatch(rate[1]):
        return RATE, 1000 ** _POWERS[items[1]] / seconds
    base, scale = base_unit(f"{_BYTE_UNITS_BY_NAME.get(rate[1].casefold(), rate[1])}/s")
    return base, scale / seconds


def scale_exactly(value: float, scale: Decimal) -> float:
    """Multiply in decimal, so that 12.3 ms becomes 0.0123 s and not a neighbouring float."""
    return float(Decimal(repr(value)) * scale)


def _simple_unit(unit: str) -> tuple[str, Decimal]:
    """Return the base unit and factor for a unit that is no rate, such as `ps` or `kilobytes`."""
    if unit == "ps":
        return "s", Decimal("1e-12")
    return base_unit(_BYTE_UNITS_BY_NAME.get(unit.casefold(), unit))


def is_operation_count(metric: str, unit: str) -> bool:
    """Return whether the metric counts operations (FLOPs), which many write for their rate too."""
    return unit == OPERATIONS or (not unit and COUNTED_FLOPS.fullmatch(metric) is not None)


def operation_count_warning(metric: str) -> str:
    """Return the warning that a metric was taken for a count of operations, and not a rate."""
    return f"took {metric[:80]!r} for a count of operations; a rate is FLOPS or FLOP/s, not FLOPs"


def metric_for_unit(unit: str) -> str:
    """Return the usual metric for a unit, such as `time` for `ms`, where a tool names none."""
    base = parse_tool_unit(unit)[0]
    usual = {
        "s": "time",
        "B": "memory",
        "B/s": "bandwidth",
        "FLOP/s": "flops",
        OPERATIONS: "flop_count",
    }
    return usual.get(base, "throughput" if base.endswith("/s") else "value")
