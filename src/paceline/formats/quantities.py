"""Parses numbers as people type them and spreadsheets save them, with or without a unit."""

import math
import re
from collections.abc import Iterable, Sequence
from typing import Any

from paceline.model.errors import UsageError
from paceline.model.units import base_unit, in_base_unit

_MAX_LENGTH = 100
_QUANTITY = re.compile(r"([-+]?[.,]?\d[\d.,' ]*?(?:[eE][-+]?\d+)?) ?([^\W\d_][^\s,;]*|%)?")
FULL_WIDTH_TO_ASCII = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
_TO_ASCII = FULL_WIDTH_TO_ASCII | str.maketrans({"−": "-", "\xa0": " ", "\u202f": " ", "’": "'"})


def parse_quantity(
    written: str, decimal_comma: bool = False, certain: bool = False
) -> tuple[float, str]:
    """Split text such as `1,234.5 ms` into a finite number and its unit, or raise `UsageError`.

    `decimal_comma` says that the file seems to write 1,5 for 1.5, as one with semicolons does.
    `certain` says that its other numbers prove which mark it uses, so 1,234 is not ambiguous.
    """
    text = written.translate(_TO_ASCII).strip()
    found = _QUANTITY.fullmatch(text) if len(text) <= _MAX_LENGTH else None
    try:
        number = float(_remove_grouping(found[1], decimal_comma, certain)) if found else math.nan
    except ValueError:
        number = math.nan
    if not (found and math.isfinite(number)):
        raise UsageError(f"{written[:40]!r} is not a finite number; write one such as 0.76 or 12ms")
    return number, found[2] or ""


def parse_param_cell(cell: Any, decimal_comma: bool = False) -> Any:
    """Return a cell as a param's value, so that `"8"`, `8` and `8.0` all give the same case."""
    text = str(cell).translate(FULL_WIDTH_TO_ASCII)
    if whole := re.fullmatch(r"(-?(?:0|[1-9]\d{0,17}))(?:[.,]0)?", text):
        return int(whole[1])
    if re.fullmatch(rf"-?\d{{1,15}}[.{',' * decimal_comma}]\d{{0,14}}[1-9]", text):
        return float(text.replace(",", "."))
    if re.fullmatch(r"-?\d(\.\d{1,15})?[eE]-\d{1,2}", text):
        return float(text)
    return {"true": True, "false": False}.get(text.casefold(), cell)


def uses_decimal_comma(texts: Iterable[str]) -> bool | None:
    """Return whether the numbers use a decimal comma, or None if they do not settle it."""
    marks = set()
    for text in texts:
        found = _QUANTITY.fullmatch(text[:_MAX_LENGTH].translate(_TO_ASCII))
        decimal = found and re.fullmatch(
            r"[^.,]*(?:([.,])[\d.,]+)?(?!\1)([.,])\d+(?:[eE].+)?", found[1]
        )
        if found and decimal and not re.fullmatch(r"[-+]?[1-9]\d{0,2}[.,]\d{3}", found[1]):
            marks.add(decimal[2])
    return marks == {","} if len(marks) == 1 else None


def _remove_grouping(digits: str, decimal_comma: bool, certain: bool) -> str:
    """Rewrite a number with a decimal point and no thousands separators. Raise if ambiguous."""
    grouped = re.fullmatch(r"([-+]?[1-9]\d{0,2}([.,' ])\d{3}(?:\2\d{3})*)((?!\2)[.,]\d+)?", digits)
    if grouped is None:
        return digits.replace(",", ".")
    whole, mark, fraction = grouped[1], grouped[2], grouped[3] or ""
    if mark in ".," and whole.count(mark) == 1 and not fraction:
        if mark == ("," if decimal_comma else "."):
            return whole.replace(",", ".")
        if certain:
            return whole.replace(mark, "")
        forms = whole.replace(mark, ""), whole.replace(mark, "," if decimal_comma else ".")
        raise UsageError(f"{digits!r} can be read in two ways; write {forms[0]} or {forms[1]}")
    return whole.replace(mark, "") + fraction.replace(",", ".")


def parse_samples(
    texts: Sequence[str], unit: str, decimal_comma: bool = False
) -> tuple[tuple[float, ...], str]:
    """Parse one point's samples, and return them in their base unit along with that unit.

    `unit` applies to the numbers that have none of their own.
    """
    samples: list[float] = []
    bases = {base_unit(unit)[0]} if unit else set()
    for text in texts:
        number, own = parse_quantity(text, decimal_comma)
        converted, base = in_base_unit([number], own or unit)
        samples += converted
        bases.add(base)
    base = require_one_unit(bases)
    if not all(map(math.isfinite, samples)):
        raise UsageError("a value is too large")
    return tuple(samples), base


def require_one_unit(bases: set[str]) -> str:
    """Return the unit that all of a point's samples have, or raise `UsageError` if they differ."""
    if len(bases) > 1:
        named = " and ".join(repr(base) if base else "none" for base in sorted(bases))
        raise UsageError(f"one point has different units, {named}; use one")
    return next(iter(bases), "")
