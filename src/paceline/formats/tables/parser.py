"""Splits JSON Lines, JSON, CSV, TSV or a Markdown table into rows of named cells."""

import csv
import io
import itertools
import json
import re
from collections import Counter, deque
from collections.abc import Collection, Iterator, Sequence
from typing import Any, BinaryIO, NamedTuple

import msgspec

from paceline.formats.exports import unescape_formula
from paceline.formats.records import FormatError
from paceline.formats.tables.columns import (
    has_name_column,
    header_score,
    merge_unit_row,
    parse_column,
)
from paceline.formats.truncation import ROWS_COMPARED, Ending, classify_ending
from paceline.model.texts import detect_encoding

MAX_LINE = 64 * 2**20
MAX_DOCUMENT = 256 * 2**20
_LINES_ABOVE_HEADER = 50
_MAX_HEADER = 100_000
_SHARED_ROLES = ("commit", "testbed", "date", "unit", "better")
_DELIMITERS = ",;\t|"
PADDING = " \t\r\n\ufeff\x1a\0\xa0\u200b"

Cells = dict[str, Any]


class Record(NamedTuple):
    """One row of a table, with its line number."""

    line: int
    cells: Cells  # by the column names as written; empty for a line that is not a row
    decimal_comma: bool = False
    ending: Ending = "whole"  # whether the file may be cut short within the last cell


def read_table(file: BinaryIO, nested: Collection[str]) -> Iterator[Record]:
    """Yield the rows of the table in a file, or nothing if it holds no table.

    A JSON object may hold its rows in lists under the keys `nested`.
    """
    text = io.TextIOWrapper(file, detect_encoding(file), errors="replace", newline="")
    rest = enumerate(_read_lines(text), start=1)
    top = list(itertools.islice(rest, _LINES_ABOVE_HEADER))
    lines = itertools.chain(top, rest)
    first = next(
        filter(None, (line.strip(PADDING) for _, line in top if not _is_comment(line))), ""
    )
    if first.startswith("{") and first.endswith("}"):
        return _read_json_lines(lines, nested)
    if re.match(r"\{|\[\s*($|[{\]])", first):
        return _read_json_document(lines, nested)
    if any(re.match(r'\{\s*".*\}$', line.strip(PADDING)) for _, line in top):  # among other output
        return _read_json_lines(lines, nested)
    if found := _find_header([line for _, line in top]):
        number, header, delimiter = found
        return _read_delimited(itertools.islice(lines, number, None), number, header, delimiter)
    starts = (n for n, line in top if re.match(r"(\[|\{|\[\s*\{.*)$", line.strip(PADDING)))
    if start := next(starts, None):  # below a title
        return _read_json_document(((n, line if n >= start else "") for n, line in lines), nested)
    return iter(())


def is_header(names: Collection[str], first_row: Collection[Any]) -> bool:
    """Return whether the names look like the header of a table of results with this first row.

    A single usual name is enough only if the row has a number.
    """
    score = header_score(names)
    has_number = any(re.match(r"[-+]?\d[\d.,]* ?\S{0,8}$", str(cell)[:100]) for cell in first_row)
    if not score:
        return has_name_column(names, first_row)
    return score > 1 or (has_number and len(first_row) == len(names))


def _find_header(top: Sequence[str]) -> tuple[int, list[str], str] | None:
    """Return the line number, names and delimiter of the likeliest header in the first lines.

    A title may look like a header too, but scores lower than the real one.
    """
    best, found = 0, None
    for delimiter in _DELIMITERS:
        rows = [(n, _split_line(line, delimiter)) for n, line in enumerate(top, start=1)]
        rows = [(n, cells) for n, cells in rows if sum(bool(c.strip("-: ")) for c in cells) > 1]
        for (number, names), (_, below) in itertools.pairwise([*rows, (0, [])]):
            names[0] = names[0].removeprefix("#").strip()
            if is_header(names, below):
                score = 2 * header_score(names) + (len(below) == len(names))
                best, found = (score, (number, names, delimiter)) if score > best else (best, found)
                if (
                    score > 2
                    and len(below) == len(names)
                    and any(re.match(r"[-+]?\d", cell) for cell in below)
                ):
                    break
    return found


def _split_line(line: str, delimiter: str) -> list[str]:
    """Split a line that may be a header into cells. Return none if it is not valid CSV."""
    if line[:1] == delimiter == "|":
        return markdown_cells(line[:_MAX_HEADER])
    try:
        cells = next(csv.reader([line[:_MAX_HEADER]], delimiter=delimiter, skipinitialspace=True))
    except csv.Error:
        return []
    return [cell.strip(PADDING) for cell in cells]


def markdown_cells(line: str) -> list[str]:
    """Split a row of a Markdown table at its unescaped `|` signs."""
    return [
        _strip_markup(cell.strip()).replace("\\|", "|") for cell in re.split(r"(?<!\\)\|", line)
    ]


def _strip_markup(cell: str) -> str:
    """Remove the marks of code or bold type around a Markdown cell."""
    found = re.fullmatch(r"(`|\*\*)(.+)\1", cell)
    return found[2] if found else cell


def _read_lines(text: io.TextIOWrapper) -> Iterator[str]:
    """Yield the lines of the text and then close it. Raise `FormatError` for an overlong one."""
    with text:
        for number in itertools.count(1):
            line = text.readline(MAX_LINE + 1)
            if len(line) > MAX_LINE:
                raise FormatError("the line is longer than 64 MiB; write one row a line", number)
            if not line:
                return
            yield line


def _is_comment(line: str) -> bool:
    """Return whether the line is a comment or a Markdown fence."""
    return line.lstrip(PADDING).startswith(("#", "//", "```"))


def _read_json_lines(lines: Iterator[tuple[int, str]], nested: Collection[str]) -> Iterator[Record]:
    """Yield the rows of JSON Lines, and a record with no cells for each line of other output."""
    decode = msgspec.json.Decoder().decode
    for number, line in lines:
        try:
            value = decode(line)
        except (msgspec.DecodeError, RecursionError):
            if _is_comment(line) or not line.strip(PADDING):
                continue
            if "{" in line or "}" in line:
                yield from _read_json_values(line, number, nested)
            else:
                yield Record(number, {})
        else:
            yield from _records_from_json(value, number, nested)


def _read_json_document(
    lines: Iterator[tuple[int, str]], nested: Collection[str]
) -> Iterator[Record]:
    """Join the lines, except for comments, and return the rows of the JSON in them."""
    text = io.StringIO()
    for number, line in lines:
        text.write("\n" if _is_comment(line) else line.rstrip("\r\n") + "\n")
        if text.tell() > MAX_DOCUMENT:
            raise FormatError("the JSON document is over 256 MiB; use JSON Lines", number)
    return _read_json_values(text.getvalue(), 1, nested)


def _read_json_values(text: str, line: int, nested: Collection[str]) -> Iterator[Record]:
    """Yield the rows of consecutive JSON values, as `jq` prints them. The text starts at `line`."""
    decoder, between, place = json.JSONDecoder(), re.compile(f"[{PADDING},]*"), 0
    first = line
    while (gap := between.match(text, place)) and gap.end() < len(text):
        line += gap[0].count("\n")
        try:
            value, place = decoder.raw_decode(text, gap.end())
        except json.JSONDecodeError as error:
            at = first + text.count("\n", 0, min(error.pos, len(text.rstrip()) - 1))
            raise FormatError(f"not valid JSON, or cut short ({error.msg})", at) from None
        except (RecursionError, ValueError):
            raise FormatError("the JSON is nested too deep, or has a huge number", line) from None
        yield from _records_from_json(value, line, nested)
        line += text.count("\n", gap.end(), place)


def _records_from_json(value: Any, line: int, nested: Collection[str]) -> Iterator[Record]:
    """Yield the rows in a JSON value: a row, a list of rows, or an object with lists of rows."""
    rows = value if isinstance(value, list) else [value]
    shared: Cells = {}
    metric: Cells = {}  # applies only to a key such as `value`; other keys name their own metric
    if isinstance(value, dict) and not value.keys().isdisjoint(nested):
        lists = [value[key] for key in nested if isinstance(value.get(key), list)]
        if lists and all(isinstance(row, dict) for each in lists for row in each[:1]):
            rows = [row for each in lists for row in each]
            shared = {
                key: cell for key, cell in value.items() if parse_column(key).role in _SHARED_ROLES
            }
            metric = {
                key: cell for key, cell in value.items() if parse_column(key).role == "metric"
            }
    for row in rows:
        if not isinstance(row, dict):
            raise FormatError(f"a row must be a JSON object, not {type(row).__name__}", line)
        if isinstance(row.get("metrics"), dict):
            row = {**row.pop("metrics"), **row}
        if metric and any(parse_column(key).role == "value" for key in row):
            row = {**metric, **row}
        yield Record(line, {**shared, **row} if shared else row)


def _read_delimited(
    lines: Iterator[tuple[int, str]], above: int, header: list[str], delimiter: str
) -> Iterator[Record]:
    """Yield the rows of CSV, TSV or Markdown below a header, which is on the line `above`."""
    folded = [name.casefold() for name in header]
    if twice := [name for name, count in Counter(folded).items() if name and count > 1]:
        raise FormatError(f"two columns are named {twice[0]!r}; remove one", above)
    csv.field_size_limit(MAX_LINE)
    width = max(place for place, name in enumerate(header, start=1) if name)
    last = ""
    last_cells: deque[str] = deque(maxlen=ROWS_COMPARED)
    reader = csv.reader(
        (last := line for _, line in lines), delimiter=delimiter, skipinitialspace=True
    )
    try:
        for parsed in reader:
            row = markdown_cells(last) if last[:1] == delimiter == "|" else parsed
            cells, line = (
                [unescape_formula(cell.strip(PADDING)) for cell in row],
                above + reader.line_num,
            )
            filled = [cell for cell in cells if cell.strip("-: ")]
            if not filled or (len(filled) == 1 and _is_comment(filled[0])):
                continue
            if [cell.casefold() for cell in cells[:width]] == folded[:width]:  # a repeated header
                continue
            if line == above + 1 and (joined := merge_unit_row(header, cells)):
                header = joined
                continue
            if len(cells) == 1 and last.endswith(("\n", "\r")):  # a footnote, or other output
                yield Record(line, {})
                continue
            if any(cells[width:]) or len(cells) < width:
                problem = f"{len(cells)} cells under {width} columns; is it cut short, or a "
                raise FormatError(f"{problem}{delimiter!r} not in quotes?", line)
            named = {name: cell for name, cell in zip(header, cells, strict=False) if name}
            is_open = len(cells) == width and last.endswith(cells[-1])
            end = classify_ending(cells[-1], last_cells, by_tool=False) if is_open else "whole"
            last_cells.append(cells[width - 1])
            yield Record(line, named, delimiter == ";", end)
    except csv.Error as error:
        raise FormatError(error, above + reader.line_num) from None
