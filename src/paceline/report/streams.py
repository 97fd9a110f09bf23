"""Plain lines for a terminal or log, for commands that should not spend time importing rich."""

import codecs
import sys
from collections.abc import Iterable, Sequence
from typing import TextIO

from paceline.report.wording import sanitize

_ASCII = {
    "━": "=",
    "●": "o",
    "┊": ":",
    "│": "|",
    "◀": "<",
    "▶": ">",
    "→": "->",
    "µ": "u",
    "×": "x",
    **dict(zip("▁▂▃▄▅▆▇█·", "_.-~=+*# ", strict=True)),
}


def _to_ascii(error: UnicodeError) -> tuple[str, int]:
    """Replace characters that a stream cannot encode with ASCII look-alikes, or with `?`."""
    assert isinstance(error, UnicodeEncodeError)
    return "".join(_ASCII.get(c, "?") for c in error.object[error.start : error.end]), error.end


codecs.register_error("paceline-ascii", _to_ascii)


def open_stream(stderr: bool = False) -> TextIO:
    """Return standard output or error, set to replace characters that it cannot encode."""
    stream = sys.stderr if stderr else sys.stdout
    if hasattr(stream, "reconfigure"):
        stream.reconfigure(errors="paceline-ascii")
    return stream


def print_lines(lines: Iterable[str], stderr: bool = False) -> None:
    """Sanitize the lines and write them to standard output or error."""
    stream = open_stream(stderr)
    stream.writelines(f"{sanitize(line).rstrip()}\n" for line in lines)
    stream.flush()


def align_columns(rows: Sequence[Sequence[str]], numeric: Sequence[int] = ()) -> list[str]:
    """Pad the cells of a table, whose first row is its header, into lines with even columns.

    Columns whose indexes are in `numeric` are right-aligned. Empty columns are left out.
    """
    columns = [[sanitize(cell) for cell in column] for column in zip(*rows, strict=True)]
    padded = [
        [(cell.rjust if place in numeric else cell.ljust)(width) for cell in column]
        for place, column in enumerate(columns)
        if any(column[1:]) and (width := max(map(len, column)))
    ]
    return ["  ".join(row) for row in zip(*padded, strict=True)]
