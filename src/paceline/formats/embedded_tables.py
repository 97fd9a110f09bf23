"""Reads a tool's own CSV or Markdown table, found by its header among other output."""

import contextlib
import csv
import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from paceline.formats.quantities import FULL_WIDTH_TO_ASCII, parse_quantity
from paceline.formats.records import FormatError
from paceline.formats.source import Source
from paceline.formats.tables.parser import markdown_cells
from paceline.formats.tables.totals import TOTALS_WARNING, TotalsDetector
from paceline.model.errors import UsageError

_DELIMITERS = "|,;\t"
_BLANK = ("", "-", "---", "n/a", "nan", "none")
_RULE = re.compile(r"[-|:,;\s\"]*")


class Row(NamedTuple):
    """One row of a tool's table."""

    line: int
    cells: dict[str, str]  # by the column's name
    decimal_comma: bool

    def name(self, column: str) -> str:
        """Return the text in a column that names the row. Raise `FormatError` if it is empty."""
        if not self.cells[column]:
            raise FormatError(f"the row has no {column}", self.line)
        return self.cells[column]

    def number(self, column: str) -> float | None:
        """Return the number in a column without its `± spread`, or None if the cell is blank."""
        written = self.cells.get(column, "").partition("±")[0].partition("+/-")[0].strip()
        return (
            None
            if written.casefold() in _BLANK
            else parse_number(written, self.line, self.decimal_comma)
        )


def parse_number(written: str, line: int, decimal_comma: bool = False) -> float:
    """Parse a number that has no unit, or raise a `FormatError` for this line."""
    if not (
        decimal_comma and "." in written
    ):  # beside a decimal comma, a point may group thousands
        with contextlib.suppress(ValueError):
            return float(written.replace(",", ".") if decimal_comma else written)
    try:
        value, unit = parse_quantity(written, decimal_comma)
    except UsageError as error:
        raise FormatError(error, line) from None
    if unit:
        raise FormatError(f"{written[:40]!r} is not a number", line)
    return value


def has_header(source: Source, *columns: str) -> bool:
    """Return whether some line is a table header with all of these columns.

    Put the rarest column first, since the whole text is searched for it.
    """
    text, end = source.text, 0
    for found in re.finditer(re.escape(columns[0]), text, re.IGNORECASE):
        if found.start() >= end:
            start, end = text.rfind("\n", 0, found.start()) + 1, text.find("\n", found.end())
            end = len(text) if end < 0 else end
            if _parse_header(text[start:end], columns):
                return True
    return False


def read_rows_under(
    source: Source, *columns: str, min_cells: int | None = None, own_columns: Collection[str] = ()
) -> Iterator[Row]:
    """Yield the rows of each table that has these columns. A row may stop after `min_cells`.

    Column names are put in lower case. If the tool lets users add columns, pass the tool's as
    `own_columns`, and the others stay as written.
    """
    names: list[str] = []
    delimiter, totals = "", TotalsDetector()
    above: Row | None = None
    for line, text in source.lines():
        if columns[0] in text.casefold() and (header := _parse_header(text, columns)):
            written, delimiter = header
            names = [
                _normalize_name(n) if not own_columns or _normalize_name(n) in own_columns else n
                for n in written
            ]
            continue
        if not names or _RULE.fullmatch(text):
            continue
        if delimiter == "|" and not text.lstrip().startswith("|"):
            continue
        cells = _split_cells(text, delimiter)
        if delimiter == "|" and _starts_table(cells, names):
            names = []
            continue
        filled = [cell for cell in cells if cell]
        padded = zip(names, cells + [""] * len(names), strict=False)
        row = Row(
            line,
            {name: cell for name, cell in padded if name},
            _has_decimal_comma(cells, delimiter),
        )
        has_gaps = any(cell and not row.cells.get(n) for n, cell in (above or row).cells.items())
        if filled and totals.is_total(filled[0], row.cells, row.decimal_comma, has_gaps):
            source.warn(TOTALS_WARNING)
            continue
        enough = len(names) if min_cells is None or source.ends_within(line) else min_cells
        # Empty cells at the end of a line vanish with its trailing tabs.
        is_whole = len(cells) >= enough or (delimiter == "\t" and not source.ends_within(line))
        is_whole = is_whole or bool(row.cells.get("error_message"))  # an error ends a row early
        is_whole = is_whole and (delimiter != "|" or text.endswith("|"))
        if is_whole and len(filled) > 1 and not any(cells[len(names) :]):
            yield (above := row)
        elif (delimiter == "|" and not is_whole) or _is_broken_row(cells, names, above):
            cause = f"{len(cells)} cells under {len(names)} columns; is it cut short?"
            raise FormatError(cause, line)
        elif len(filled) > 1 or (above and above.line == line - 1 and text[0] not in "#`$"):
            source.refuse_if_cut(line)


def _has_decimal_comma(cells: list[str], delimiter: str) -> bool:
    """Return whether the row writes 1,5 for 1.5. Semicolons imply it, and tabs allow either."""
    return delimiter == ";" or (
        delimiter == "\t" and any(re.fullmatch(r"-?\d+,\d+([eE].\d+)?", cell) for cell in cells)
    )


def _is_broken_row(cells: list[str], names: list[str], above: Row | None) -> bool:
    """Return whether a line that does not fit the table is a damaged row, and not other output."""
    if cells[0].startswith("Load Average:") or sum(map(bool, cells)) < 2:
        return False
    numbers = sum(bool(re.fullmatch(r"[\d.,e+-]+", cell)) for cell in cells[1:])
    has_same_name = above is not None and cells[0] == above.cells.get(names[0])
    return has_same_name or numbers > (2 * len(cells) <= len(names))


def _starts_table(cells: list[str], names: list[str]) -> bool:
    """Return whether the cells are the header of another table: a new width, and no digits."""
    return len(cells) not in (1, len(names)) and not re.search(r"\d", "".join(cells))


def _parse_header(text: str, columns: tuple[str, ...]) -> tuple[list[str], str] | None:
    """Return a line's column names and delimiter, if it is a header with all of `columns`."""
    for delimiter in _DELIMITERS if len(text) < 10_000 else "":
        names = _split_cells(text, delimiter)
        if set(columns) <= set(map(_normalize_name, names)):
            while not names[-1]:
                names.pop()
            return names, delimiter
    return None


def _normalize_name(name: str) -> str:
    """Return a column's name in lower case, with single spaces and no full-width characters."""
    return " ".join(name.translate(FULL_WIDTH_TO_ASCII).casefold().split())


def _split_cells(text: str, delimiter: str) -> list[str]:
    """Split a line of CSV or Markdown into stripped cells. There is always at least one."""
    if delimiter == "|":
        cells = markdown_cells(text.strip().removeprefix("|").removesuffix("|"))
    else:
        try:
            cells = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True))
        except csv.Error:
            cells = []
    return [cell.strip() for cell in cells] or [""]
