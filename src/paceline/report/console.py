"""Rich consoles and tables that print users' text literally, and the display of progress."""

import contextlib
import os
import time
from collections.abc import Iterator, Sequence
from typing import Literal

from rich.console import Console
from rich.live import Live
from rich.table import Table
from rich.text import Text

from paceline.model.progress import Progress
from paceline.model.units import format_duration
from paceline.report.streams import open_stream
from paceline.report.wording import sanitize

_LOG_WIDTH = 100_000

_BAR_WIDTH = 20
_LIVE_SECONDS = 0.2
_LINE_SECONDS = 15.0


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


class _ProgressDisplay(Progress):
    """Shows progress as one live line on a terminal, and as occasional plain lines elsewhere.

    It draws only when it is called, between cases, since a timer thread would disturb the timing.
    """

    def __init__(self, console: Console, live: Live | None) -> None:
        self._console, self._live = console, live
        self._began = self._drawn = time.monotonic()

    def stage(self, text: str) -> None:
        if self._live:
            self._live.update(Text())
        self._console.print(sanitize(text), style="dim")

    def warn(self, text: str) -> None:
        self._console.print(sanitize(f"paceline: {text}"), style="yellow")

    def measuring(self, decided: int, total: int, case: str) -> None:
        self._draw(decided / (total or 1), f"{decided:,} of {total:,} done", case)

    def searching(self, share: float, status: str) -> None:
        self._draw(share, f"{share:.0%} done", status)

    def _draw(self, share: float, done: str, subject: str) -> None:
        now = time.monotonic()
        if now - self._drawn < (_LIVE_SECONDS if self._live else _LINE_SECONDS):
            return
        self._drawn = now
        status = f"{done}, {format_duration(now - self._began)}: {sanitize(subject)}"
        if self._live is None:
            self._console.print(status)
            return
        filled = int(_BAR_WIDTH * share)
        line = Text.assemble(
            ("━" * filled, "green"), ("━" * (_BAR_WIDTH - filled), "dim"), " ", status
        )
        line.truncate(self._console.width - 1, overflow="crop")
        self._live.update(line, refresh=True)


@contextlib.contextmanager
def show_progress() -> Iterator[Progress]:
    """Yield a `Progress` that reports on standard error, live if that is a terminal."""
    console = open_console(stderr=True)
    if console.is_interactive and console.file.isatty() and not os.environ.get("CI"):
        with Live(console=console, auto_refresh=False, transient=True) as live:
            yield _ProgressDisplay(console, live)
    else:
        yield _ProgressDisplay(console, None)
