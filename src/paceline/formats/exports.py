"""Writes rows as JSON Lines and as CSV."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime

import msgspec

# A spreadsheet runs a cell that starts so. A leading apostrophe makes it text.
_FORMULA = re.compile(r"'*[\s]*[=+\-@＝＋－＠]|'*[\t\r\n]")


def as_json_lines(batches: Iterable[Sequence[msgspec.Struct]]) -> Iterator[bytes]:
    return map(msgspec.json.Encoder().encode_lines, batches)


def as_csv(
    kind: type[msgspec.Struct], batches: Iterable[Sequence[msgspec.Struct]]
) -> Iterator[bytes]:
    yield _lines([kind.__struct_fields__])
    for batch in batches:
        yield _lines(map(_cell, msgspec.structs.astuple(row)) for row in batch)


def _lines(rows: Iterable[Iterable[str]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue().encode()


def _cell(value: object) -> str:
    if isinstance(value, str):
        return f"'{value}" if _FORMULA.match(value) else value
    if value is None:
        return ""
    text = msgspec.json.encode(value).decode()
    return text.strip('"') if isinstance(value, datetime) else text


def unguarded(cell: str) -> str:
    """The text of a CSV cell as it was before `as_csv` made it safe."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
