"""Consoles that print users' text as it is, on any terminal or log."""

import codecs
import sys
from collections.abc import Sequence
from typing import Literal

from rich.console import Console
from rich.table import Table
from rich.text import Text

_ASCII = {"━": "=", "●": "o", "┊": ":", "│": "|", "◀": "<", "▶": ">", "→": "->", "µ": "u", "×": "x"}
_LOG_WIDTH = 100_000


def _to_ascii(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    return "".join(_ASCII.get(c, "?") for c in error.object[error.start : error.end]), error.end


codecs.register_error("paceline-ascii", _to_ascii)


def open_console(stderr: bool = False) -> Console:
    stream = sys.stderr if stderr else sys.stdout
    if hasattr(stream, "reconfigure"):
        stream.reconfigure(errors="paceline-ascii")
    # A log has no width, and a wrapped name cannot be searched for.
    width = None if stream.isatty() else _LOG_WIDTH
    return Console(
        stderr=stderr, width=width, markup=False, emoji=False, highlight=False, soft_wrap=True
    )


def open_table(headers: Sequence[str], numeric: Sequence[str]) -> Table:
    """The first column holds names, and is the only one that may fold."""
    table = Table(box=None, pad_edge=False, header_style="dim")
    for header in headers:
        justify: Literal["left", "right"] = "right" if header in numeric else "left"
        table.add_column(header, justify=justify, overflow="fold", no_wrap=header != headers[0])
    return table


def print_table(console: Console, table: Table) -> None:
    for segments in console.render_lines(table, pad=False):
        line = Text.assemble(*((part.text, part.style or "") for part in segments))
        line.rstrip()
        console.print(line)
