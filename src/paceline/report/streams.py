"""Plain lines on any terminal or log, for commands too quick to wait for a rich console."""

import codecs
import sys
from collections.abc import Iterable, Sequence
from typing import TextIO

from paceline.model.progress import Progress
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
    assert isinstance(error, UnicodeEncodeError)
    return "".join(_ASCII.get(c, "?") for c in error.object[error.start : error.end]), error.end


codecs.register_error("paceline-ascii", _to_ascii)


def open_stream(stderr: bool = False) -> TextIO:
    stream = sys.stderr if stderr else sys.stdout
    if hasattr(stream, "reconfigure"):
        stream.reconfigure(errors="paceline-ascii")
    return stream


def print_lines(lines: Iterable[str], stderr: bool = False) -> None:
    stream = open_stream(stderr)
    stream.writelines(f"{sanitize(line).rstrip()}\n" for line in lines)
    stream.flush()


def aligned(rows: Sequence[Sequence[str]], numeric: Sequence[int] = ()) -> list[str]:
    """Columns that are empty below their header are left out."""
    columns = [[sanitize(cell) for cell in column] for column in zip(*rows, strict=True)]
    padded = [
        [(cell.rjust if place in numeric else cell.ljust)(width) for cell in column]
        for place, column in enumerate(columns)
        if any(column[1:]) and (width := max(map(len, column)))
    ]
    return ["  ".join(row) for row in zip(*padded, strict=True)]


class Notices(Progress):
    warned = False

    def stage(self, text: str) -> None:
        print_lines([text], stderr=True)

    def warn(self, text: str) -> None:
        self.warned = True
        print_lines([f"paceline: {text}"], stderr=True)
