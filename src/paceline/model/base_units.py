"""Values enter a store in SI base units, so that 1 us and 900 ns are one series."""

import re
from collections.abc import Iterable
from decimal import Decimal
from functools import lru_cache

# Papers write FLOPs for a count of operations, and FLOPS for their rate.
COUNTED_FLOPS = re.compile(r"(?<![A-Za-z])([kKMGT]?)(?:FLOPs|(?i:flop))(?![A-Za-z/]|.per)")
_TIME_UNITS = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), "1"),
    **dict.fromkeys(("ms", "msec", "millisecond", "milliseconds"), "1e-3"),
    # Case folding turns the micro sign into the Greek letter.
    **dict.fromkeys(("us", "μs", "usec", "microsecond", "microseconds"), "1e-6"),
    **dict.fromkeys(("ns", "nsec", "nanosecond", "nanoseconds"), "1e-9"),
    **dict.fromkeys(("min", "minute", "minutes"), "60"),
    **dict.fromkeys(("h", "hour", "hours"), "3600"),
}
_PREFIXES = {"": 0, "k": 1, "K": 1, "M": 2, "G": 3, "T": 4, "P": 5}
# Letter case matters in these: Mb is not MB.
_SIZE_UNITS = {
    **{f"{prefix}B": 1000**power for prefix, power in _PREFIXES.items()},
    **{f"{prefix}iB": 1024**power for prefix, power in _PREFIXES.items() if prefix},
    **dict.fromkeys(("byte", "bytes", "Bytes"), 1),
}
_FLOP_RATE_UNITS = {
    f"{prefix}{name}".casefold(): 1000**power
    for prefix, power in _PREFIXES.items()
    for name in ("FLOPS", "FLOP/s")
}


@lru_cache(maxsize=1024)
def base_unit(unit: str) -> tuple[str, Decimal]:
    """Return the SI base unit of `unit`, and the factor to it. An unknown unit is its own base."""
    unit = unit.strip()
    size, per_second, _ = unit.partition("/s") if unit.endswith("/s") else (unit, "", "")
    if unit.casefold() in _TIME_UNITS:
        return "s", Decimal(_TIME_UNITS[unit.casefold()])
    if size in _SIZE_UNITS:
        return f"B{per_second}", Decimal(_SIZE_UNITS[size])
    if unit.casefold() in _FLOP_RATE_UNITS:
        return "FLOP/s", Decimal(_FLOP_RATE_UNITS[unit.casefold()])
    return unit, Decimal(1)


def in_base_unit(values: Iterable[float], unit: str) -> tuple[tuple[float, ...], str]:
    """Convert values to their SI base unit, and return them with that unit.

    Values are stored this way, so that 1 us and 900 ns belong to one series.
    """
    base, scale = base_unit(unit)
    if scale == 1:
        return tuple(values), base
    # In decimal, so that 12.3 ms is 0.0123 s and not a neighbouring float.
    return tuple(float(Decimal(repr(value)) * scale) for value in values), base
