"""Writes rows as JSON Lines and as CSV."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime

import msgspec

# A spreadsheet runs a cell that starts like this as a formula. A leading apostrophe makes it text.
_FORMULA = re.compile(r"'*[\s]*[=+\-@＝＋－＠]|'*[\t\r\n]")


def encode_json_lines(batches: Iterable[Sequence[msgspec.Struct]]) -> Iterator[bytes]:
    """Encode each batch of rows as JSON Lines."""
    return map(msgspec.json.Encoder().encode_lines, batches)


def encode_csv(
    kind: type[msgspec.Struct], batches: Iterable[Sequence[msgspec.Struct]]
) -> Iterator[bytes]:
    """Yield a CSV header of the fields of `kind`, and then each batch of rows as CSV."""
    yield _encode_csv([kind.__struct_fields__])
    for batch in batches:
        yield _encode_csv(map(_format_cell, msgspec.structs.astuple(row)) for row in batch)


def _encode_csv(rows: Iterable[Iterable[str]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue().encode()


def _format_cell(value: object) -> str:
    """Return a value as a CSV cell: text made safe for spreadsheets, and other values as JSON."""
    if isinstance(value, str):
        return f"'{value}" if _FORMULA.match(value) else value
    if value is None:
        return ""
    text = msgspec.json.encode(value).decode()
    return text.strip('"') if isinstance(value, datetime) else text


def unescape_formula(cell: str) -> str:
    """Remove the apostrophe that `encode_csv` puts before a cell that looks like a formula."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
