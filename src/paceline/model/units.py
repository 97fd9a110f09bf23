"""Parsing, formatting and converting quantities: times, sizes, rates and thresholds."""

import math
import re
from collections.abc import Iterable, Sequence
from decimal import Decimal
from functools import lru_cache

from paceline.model.errors import UsageError

_NUMBER = r"(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:e[-+]?\d+)?"
_SECONDS = {
    **dict.fromkeys(("", "s", "sec", "secs", "second", "seconds"), 1.0),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60.0),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600.0),
    "ms": 0.001,
}
_BYTES = {
    f"{prefix}{suffix}": float(radix**power)
    for power, prefix in enumerate("kmgt", start=1)
    for suffix, radix in (("", 1024), ("b", 1000), ("ib", 1024))
}
_MAX_TYPED = 40
_LEAST_PERCENT = 5e-5  # a smaller change is the rounding of single-precision numbers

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


def _parse_terms(typed: str | float) -> list[tuple[float, str]]:
    """Split text such as `1h 30m` into numbers with their units; empty for any other text."""
    text = str(typed).strip().casefold()
    term = rf"\+?({_NUMBER})\s*([a-z%]+|$)\s*"
    if len(text) > _MAX_TYPED or not re.fullmatch(f"(?:{term})+", text):
        return []
    terms = re.findall(term, text)
    # A comma before three digits may be a decimal mark or a thousands separator.
    if any(re.fullmatch(r"[1-9]\d*,\d{3}", number) for number, _ in terms):
        return []
    return [(float(number.replace(",", ".")), unit) for number, unit in terms]


def parse_threshold(typed: str | float) -> float:
    """Return the fraction that text such as `2%` or `0.02` stands for."""
    match _parse_terms(typed):
        case [(number, "%")] if 0 < number < math.inf:
            return number / 100
        case [(number, "")] if 0 < number < 1:
            return number
        case [(number, "")] if 1 <= number < math.inf:
            raise UsageError(f"threshold {typed!r} has no unit; did you mean '{number:g}%'?")
    raise UsageError(f"{typed!r} is not a threshold; write a percentage above zero, such as '2%'")


def parse_duration(typed: str | float) -> float:
    """Return the seconds that text such as `90`, `90s`, `10m` or `1h30m` stands for."""
    terms = _parse_terms(typed)
    bare_tail = len(terms) > 1 and not terms[-1][1]
    seconds = sum(number * _SECONDS.get(unit, math.nan) for number, unit in terms)
    if bare_tail or not 0 < seconds < math.inf:
        raise UsageError(f"{typed!r} is not a duration; write one such as '90s', '10m' or '1h'")
    return seconds


def parse_size(typed: str | float) -> int:
    """Return the bytes that text such as `512MiB` or `8GB` stands for."""
    match _parse_terms(typed):
        case [(number, unit)] if unit in _BYTES and 0 < number * _BYTES[unit] < math.inf:
            return math.ceil(number * _BYTES[unit])
    raise UsageError(f"{typed!r} is not a size; write one such as '512MiB' or '8GB'")


_SCALES = {
    "s": (("ns", 1e-9), ("µs", 1e-6), ("ms", 1e-3), ("s", 1.0)),
    "B": (("B", 1.0), ("KiB", 2.0**10), ("MiB", 2.0**20), ("GiB", 2.0**30)),
    **{
        unit: tuple(
            (f"{prefix}{gap if prefix else ''}{unit}", 1e3**power)
            for power, prefix in enumerate(("", *"kMGT"))
        )
        for unit, gap in (("B/s", ""), ("FLOP/s", ""), ("items/s", " "), ("tokens/s", " "))
    },
}


def format_value(value: float, unit: str) -> str:
    """Format a value to three digits with a fitting prefix.

    In an unknown unit it gets six digits, or all of them if it is a whole number.
    """
    if unit == "×":
        return f"{value:.{2 if abs(value) < 10 else 0}f}×"
    if unit not in _SCALES or not math.isfinite(value):
        is_count = abs(value) < 1e15 and value == round(value)
        return f"{value:{'z.0f' if is_count else '.6g'}} {unit}".rstrip()
    name, scale = _SCALES[unit][0]
    for larger, size in _SCALES[unit]:
        if abs(value) >= size * 0.9995:
            name, scale = larger, size
    scaled = value / scale
    return f"{scaled:.0f} {name}" if abs(scaled) >= 99.95 or not scaled else f"{scaled:#.3g} {name}"


def format_change(ratio: float) -> str:
    """Format a ratio as `+3.1%`, or as `15.2×` where a percentage would be hard to read."""
    if ratio >= 99_999.5 or 0 < ratio < 0.0995:
        return f"{ratio:.2g}×"
    if ratio >= 1.9995:
        return f"{ratio:.{int(ratio < 99.95)}f}×"
    percent = (ratio - 1) * 100
    if not _LEAST_PERCENT < abs(percent) < 0.095:
        return f"{percent:+z.1f}%"
    return f"{percent:+.{-math.floor(math.log10(abs(percent) / 0.95))}f}%"


def format_threshold(threshold: float) -> str:
    """Format a fraction as a percentage, such as `2%`."""
    return f"{threshold * 100:.4g}%"


def format_duration(seconds: float) -> str:
    """Format seconds roughly, such as `4.2 s` or `3 min 20 s`."""
    minutes, rest = divmod(round(seconds), 60)
    if minutes:
        return f"{minutes} min {rest} s" if rest else f"{minutes} min"
    return f"{seconds:.2g} s" if seconds < 9.5 else f"{rest} s"


def format_estimate(seconds: float) -> str:
    """Format seconds no more exactly than an estimate deserves, rounded up: `25 s` or `4 min`."""
    if seconds > 5400:
        return f"{math.ceil(seconds / 360) / 10:g} h"
    step = 60 if seconds > 180 else 10 if seconds > 60 else 5 if seconds > 10 else 1
    return format_duration(max(1, math.ceil(seconds / step)) * step)


def plural(count: int, noun: str) -> str:
    """Return the count and the noun, with an s unless the count is one."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def first_few(texts: Sequence[str], most: int) -> str:
    """Join the first texts with commas, and count the rest."""
    rest = len(texts) - most
    return ", ".join(texts[:most]) + f" and {rest:,} more" * (rest > 0)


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


def format_count(count: float) -> str:
    """Format a mean number of events, such as calls, which need not be whole."""
    return f"{count:,.0f}" if count >= 100 else f"{count:.3g}"
