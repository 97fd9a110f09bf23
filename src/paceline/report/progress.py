"""Progress on standard error: one live line on a terminal, occasional plain lines elsewhere."""

import contextlib
import os
import time
from collections.abc import Iterator

from rich.console import Console
from rich.live import Live
from rich.text import Text

from paceline.model.progress import Progress
from paceline.model.units import format_duration
from paceline.report.console import open_console
from paceline.report.wording import sanitize

_BAR_WIDTH = 20
_LIVE_SECONDS = 0.2
_LINE_SECONDS = 15.0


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
        now = time.monotonic()
        if now - self._drawn < (_LIVE_SECONDS if self._live else _LINE_SECONDS):
            return
        self._drawn = now
        status = (
            f"{decided:,} of {total:,} done, {format_duration(now - self._began)}: {sanitize(case)}"
        )
        if self._live is None:
            self._console.print(status)
            return
        filled = _BAR_WIDTH * decided // total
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
