"""Tells a row of totals that someone added in a spreadsheet from a benchmark called `total`."""

import contextlib
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

from paceline.formats.quantities import parse_quantity
from paceline.model.errors import UsageError

TOTALS_WARNING = "left out the row of totals"

_NAME = re.compile(r"(grand |sub-?)?totals?:?", re.IGNORECASE)
_SUMMARY = re.compile(rf"{_NAME.pattern}|(sum|average|avg|mean|median):?", re.IGNORECASE)
_MAX_ROWS = 10_000
_ROUNDING = 0.005  # a spreadsheet shows rounded parts, which need not add up exactly


class TotalsDetector:
    """Remembers a table's rows, in order to recognise a row that is their sum."""

    def __init__(self) -> None:
        self._rows: list[Mapping[str, Any]] = []
        self._group_start = 0  # where the rows since the last total start

    def is_total(self, name: str, values: Mapping[str, Any], comma: bool, has_gaps: bool) -> bool:
        """Return whether this row is a total of earlier ones. Call it for every row, in order.

        `has_gaps` says that the row lacks a cell that results have, such as the commit.
        """
        if not _NAME.fullmatch(name):
            if len(self._rows) < _MAX_ROWS:
                self._rows.append(values)
            return False
        groups, self._group_start = (self._rows[self._group_start :], self._rows), len(self._rows)
        return has_gaps or any(
            _adds_up(cell, [row.get(column) for row in rows], comma)
            for column, cell in values.items()
            for rows in groups
        )


def is_summary_label(cell: Any) -> bool:
    """Return whether a cell for a commit or a date has a label such as `Total` or `Mean`."""
    return isinstance(cell, str) and _SUMMARY.fullmatch(cell) is not None


def _adds_up(cell: Any, above: Sequence[Any], comma: bool) -> bool:
    """Return whether the cell is the sum of the cells above, up to rounding, and is not zero."""
    total, parts = _parse_or_zero(cell, comma), sum(_parse_or_zero(each, comma) for each in above)
    return total != 0 and math.isclose(total, parts, rel_tol=_ROUNDING)


def _parse_or_zero(cell: Any, comma: bool) -> float:
    with contextlib.suppress(UsageError):
        return parse_quantity(str(cell), comma, certain=True)[0]
    return 0.0
