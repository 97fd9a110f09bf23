"""Tells whether a file with no final newline is whole, or was cut off inside its last number."""

import re
from collections.abc import Sequence
from typing import Literal

Ending = Literal["whole", "doubtful", "cut"]

CUT_MESSAGE = "the file stops inside its last number; if that number is whole, add a final newline"
DOUBTFUL_MESSAGE = "the file has no final newline, so its last value may be cut short"
ROWS_COMPARED = 200

_NUMBER = re.compile(r"[-+]?(\d+)(?:[.,](\d*))?([eE][-+]?\d*)?")
_SIGNIFICANT_DIGITS = 4  # further digits change a value by under 0.1%
_MIN_PADDED_ROWS = 2  # in a table that a person wrote, so few rows may be alike by chance
_TAIL_LENGTH = 2**20


def classify_ending(last: str, above: Sequence[str], by_tool: bool) -> Ending:
    """Judge whether the cell `last` is complete, by comparing it with the cells `above` it.

    `by_tool` says that a program wrote the column, so all its cells have one form. A person's may
    not.
    """
    number = _NUMBER.fullmatch(last)
    if number is None:
        return "whole"
    others = [found for found in map(_NUMBER.fullmatch, above) if found]
    if not others:
        have_units = any(cell[:1].isdigit() for cell in above)
        return "cut" if have_units and by_tool else "doubtful"
    fraction, fractions = number[2] or "", [each[2] or "" for each in others]
    if any(each[3] for each in others):
        if len(number[3] or "") >= min(len(each[3]) for each in others if each[3]):
            return "whole"
        return "cut" if by_tool and all(each[3] for each in others) else "doubtful"
    if not any(fractions):
        longest = max(len(each[1]) for each in others)
        return "whole" if last == "0" or fraction or len(number[1]) >= longest else "doubtful"
    places = {*map(len, fractions)}
    if len(fraction) >= max(places):
        return "whole"
    padded = len(places) == 1 and any(each.endswith("0") for each in fractions)
    if padded and (by_tool or len(others) > _MIN_PADDED_ROWS):
        return "cut"
    if fraction:
        return "whole" if _count_significant_digits(number) >= _SIGNIFICANT_DIGITS else "doubtful"
    return (
        "cut"
        if by_tool and min(map(_count_significant_digits, others)) >= _SIGNIFICANT_DIGITS
        else "doubtful"
    )


def _count_significant_digits(number: re.Match[str]) -> int:
    return len(f"{number[1]}{number[2] or ''}".lstrip("0"))


def find_last_column(text: str) -> tuple[str, list[str]]:
    """Return the number that a log ends in, and the cells in that place on similar lines.

    Both are empty if the log does not end in a number.
    """
    if not re.search(r"\d[.,]?\Z", text[-2:]):
        return "", []
    *lines, last = (line.rstrip() for line in text[-_TAIL_LENGTH:].split("\n"))
    for mark in ";\t,":
        if last.count(mark) > 1 and _NUMBER.fullmatch(cell := last.rpartition(mark)[2].strip()):
            similar = [line for line in lines if line.count(mark) == last.count(mark)]
            return cell, [line.rpartition(mark)[2].strip() for line in similar[-ROWS_COMPARED:]]
    found = re.search(r"(\D{0,16}?)([-+]?\d[\d.]*(?:[eE][-+]?\d+)?)$", last[-100:])
    if found is None:
        return "", []
    label = found[1].strip()
    labelled = re.compile(rf"{re.escape(label)}\s*(\S+)$")
    cells = (labelled.search(line) for line in lines if label and label in line)
    return found[2], [cell[1] for cell in cells if cell][-ROWS_COMPARED:]
