"""Rich consoles and tables that print users' text literally."""

from collections.abc import Sequence
from typing import Literal

from rich.console import Console
from rich.table import Table
from rich.text import Text

from paceline.report.streams import open_stream

_LOG_WIDTH = 100_000


def open_console(stderr: bool = False) -> Console:
    """Return a console that interprets no markup, and wraps lines only on a terminal."""
    # A log has no width, and a wrapped name cannot be searched for.
    width = None if open_stream(stderr).isatty() else _LOG_WIDTH
    return Console(
        stderr=stderr, width=width, markup=False, emoji=False, highlight=False, soft_wrap=True
    )


def open_table(headers: Sequence[str], numeric: Sequence[str]) -> Table:
    """Return an empty table with `numeric` columns right-aligned. Only the first column wraps."""
    table = Table(box=None, pad_edge=False, header_style="dim")
    for header in headers:
        justify: Literal["left", "right"] = "right" if header in numeric else "left"
        table.add_column(header, justify=justify, overflow="fold", no_wrap=header != headers[0])
    return table


def print_table(console: Console, table: Table) -> None:
    """Print a table without spaces at the ends of its lines."""
    for segments in console.render_lines(table, pad=False):
        line = Text.assemble(*((part.text, part.style or "") for part in segments))
        line.rstrip()
        console.print(line)
