"""Parsing, formatting and converting quantities: times, sizes, rates and thresholds."""

import math
import re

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
        for unit, gap in (("B/s", ""), ("FLOP/s", ""), ("items/s", " "))
    },
}


def format_value(value: float, unit: str) -> str:
    """Format a value to three digits with a fitting prefix, or to six in an unknown unit."""
    if unit not in _SCALES or not math.isfinite(value):
        return f"{value:.6g} {unit}".rstrip()
    name, scale = _SCALES[unit][0]
    for larger, size in _SCALES[unit]:
        if abs(value) >= size * 0.9995:
            name, scale = larger, size
    scaled = value / scale
    return f"{scaled:.0f} {name}" if abs(scaled) >= 99.95 or not scaled else f"{scaled:#.3g} {name}"


def format_change(ratio: float) -> str:
    """Format a ratio as `+3.1%`, or as `15.2×` where a percentage would be hard to read."""
    if ratio >= 1.9995:
        return f"{ratio:.1f}×"
    percent = (ratio - 1) * 100
    return f"{percent:+.2f}%" if 0 < abs(percent) < 0.095 else f"{percent:+.1f}%"


def format_threshold(threshold: float) -> str:
    """Format a fraction as a percentage, such as `2%`."""
    return f"{threshold * 100:.4g}%"


def format_duration(seconds: float) -> str:
    """Format seconds roughly, such as `4.2 s` or `3 min 20 s`."""
    minutes, rest = divmod(round(seconds), 60)
    if minutes:
        return f"{minutes} min {rest} s" if rest else f"{minutes} min"
    return f"{seconds:.2g} s" if seconds < 9.5 else f"{rest} s"


def plural(count: int, noun: str) -> str:
    """Return the count and the noun, with an s unless the count is one."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
