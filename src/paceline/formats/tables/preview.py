"""Looks at a table's first rows to settle what one cell leaves open, such as the decimal mark."""

import contextlib
import itertools
import re
from collections.abc import Iterable, Sequence
from typing import Any

from paceline.formats.dates import is_day_first, parse_date_cell
from paceline.formats.quantities import parse_quantity, uses_decimal_comma
from paceline.formats.tables.columns import is_text, parse_column
from paceline.formats.tables.parser import Cells, Record
from paceline.model.errors import UsageError
from paceline.model.naming import normalize_name

DATE = re.compile(
    r"\d{1,4}[-/.]\d\d?[-/.]\d{2,4}\b.*|\w* ?\w{3,9} \d.*\d{4}.*|\d\d? \w{3,9} \d{4}.*"
)
_ABSENT = re.compile(r"|[-–—?]+|#?n/?a|nan|null|none|skip(ped)?", re.IGNORECASE)
_SPREAD = re.compile(r"\s*(?:±|\+/-|\+-)\s*[\d.,]+(?:e-?\d+)?(?:\s*%|\s*([^\W\d]\S*))?$")

Notation = tuple[bool, bool]  # whether the decimal mark is a comma, and whether that is certain


def is_absent(cell: Any) -> bool:
    """Return whether the cell is empty or has a placeholder, such as `n/a` or `-`."""
    return cell is None or (isinstance(cell, str | float) and bool(_ABSENT.fullmatch(str(cell))))


def strip_spread(cell: str) -> str:
    """Remove the spread from a value: `1.2 ± 0.1 ms` becomes `1.2 ms`."""
    spread = _SPREAD.search(cell) if len(cell) < 200 else None
    value = cell[: spread.start()] if spread else cell
    return f"{value} {spread[1]}" if spread and spread[1] and value[-1:].isdigit() else value


def _join_cells(cells: list[Any]) -> str:
    """Join cells into one text for comparing rows, with accents in their composed form."""
    return normalize_name("\0".join(map(str, cells)))


class TablePreview:
    """The first rows of a table. `columns` has the filled cells of each column."""

    def __init__(self, records: Sequence[Record]) -> None:
        self._records = records
        self.columns: dict[str, list[Any]] = {}
        for record in records:
            for name, cell in record.cells.items():
                if not is_absent(cell):
                    self.columns.setdefault(name, []).append(cell)
        measured = [
            n for n in self.columns if parse_column(n).role == "value" or parse_column(n).is_measure
        ]
        unknown = [
            n for n in self.columns if not (parse_column(n).role or parse_column(n).is_remark)
        ]
        written = (cell for name in measured or unknown for cell in self.columns[name])
        self._comma = uses_decimal_comma(
            strip_spread(cell) for cell in written if isinstance(cell, str)
        )
        dated = (cells for name, cells in self.columns.items() if self.has_dates(name))
        self._day_first = is_day_first(map(str, itertools.chain.from_iterable(dated)))

    def notation(self, record: Record) -> Notation:
        """Return whether a row's decimal mark is a comma, and whether the table proves that."""
        return (record.decimal_comma, False) if self._comma is None else (self._comma, True)

    def has_dates(self, name: str) -> bool:
        """Return whether the column holds dates, by its name and its first cell."""
        first = str(self.columns.get(name, [""])[0])[:100]
        kind = parse_column(name)
        return kind.role == "date" or (
            kind.name in ("time", "when") and bool(DATE.fullmatch(first))
        )

    def has_text(self, name: str) -> bool:
        """Return whether the column's first cell is text, and not a `#DIV/0!` above numbers."""
        first, *below = self.columns.get(name, [None])[:50]
        may_be_odd = parse_column(name).is_measure or str(first).startswith("#")
        return is_text(first) and not (may_be_odd and 2 * sum(map(is_text, below)) < len(below))

    def with_iso_date(self, cells: Cells) -> Cells:
        """Rewrite the row's date in ISO form, if the table shows whether the day comes first."""
        if self._day_first is not None and cells.get("date"):
            cells["date"] = parse_date_cell(str(cells["date"]), self._day_first).isoformat()
        return cells

    def varies_within(self, name: str, among: Iterable[str]) -> bool:
        """Return whether rows that agree in the columns `among` differ in the column `name`."""
        columns = list(among)
        rows = {
            (_join_cells([each.cells.get(other) for other in columns]), str(each.cells.get(name)))
            for each in self._records
        }
        return len(rows) > len(dict(rows))

    def quantities(self, name: str, record: Record) -> list[tuple[float, str]]:
        """Return the column's first numbers with their units, or none if most cells are not
        numbers.
        """
        cells, found = self.columns.get(name, [record.cells[name]])[:50], []
        for cell in cells:
            with contextlib.suppress(UsageError):
                found.append(parse_quantity(strip_spread(str(cell)), certain=True))
        return found if 2 * len(found) >= len(cells) else []
