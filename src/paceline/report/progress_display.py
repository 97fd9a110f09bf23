"""Shows a command's progress on standard error, and keeps time so that no step is silent."""

import contextlib
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, TextIO

from paceline.model.progress import STEADY, UNKNOWN, Forecast, Progress
from paceline.model.units import format_duration
from paceline.report.status import Status
from paceline.report.streams import open_stream
from paceline.report.wording import sanitize
from paceline.system.platform import block_signals, can_redraw

_LIVE_SECONDS = 0.2  # between drawings, however often the work reports
# Without a report, a terminal is drawn again after so long. While cases are measured, that is rare.
_TICK_SECONDS, _MEASURING_TICK_SECONDS = 1.0, 3.0
_LINE_SECONDS = 15.0  # of silence in a log, before the next line
_LONG_STEP_SECONDS, _LONG_STEP_LINE_SECONDS = 300.0, 25.0
_LONG_WAIT_SECONDS = 2.0
_DIM, _YELLOW = "2", "33"


class ProgressDisplay(Progress):
    """Shows progress as two live lines on a terminal, and as occasional plain lines in a log.

    Reports draw between cases. A timer fills only the silences, by calling `tick`.
    """

    def __init__(
        self, stream: TextIO, is_live: bool, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self.warned = False
        self._stream, self._is_live, self._clock = stream, is_live, clock
        self._has_colour = is_live and not os.environ.get("NO_COLOR")
        self._status = Status("Working", clock())
        self._shown_at = clock()
        self._waits: dict[object, tuple[float, Callable[[], str]]] = {}  # the oldest first
        self._is_drawn = self._is_in_line = self._is_idle = False
        self._lock = threading.RLock()

    def stage(self, text: str) -> None:
        self.step(text)
        self.announce(text)

    def announce(self, text: str) -> None:
        self._print(text, _DIM)

    def step(self, text: str, forecast: Forecast = UNKNOWN) -> None:
        self._status = Status(text, self._clock(), forecast)
        if self._is_idle:
            self._shown_at, self._is_idle = self._clock(), False

    def measuring(self, decided: int, total: int, case: str) -> None:
        self._advance(decided / (total or 1), f"{decided:,} of {total:,} done", case)

    def searching(self, share: float, status: str) -> None:
        self._status.forecast = STEADY
        self._advance(share, f"{share:.0%} done", status)

    def detail(self, text: str) -> None:
        self._status.detail = text

    @contextlib.contextmanager
    def waiting(self, describe: Callable[[], str]) -> Iterator[None]:
        key = object()
        self._waits[key] = self._clock(), describe
        try:
            yield
        finally:
            del self._waits[key]

    def idle(self) -> None:
        with self._lock:
            self._is_idle = True
            self.erase()

    def warn(self, text: str) -> None:
        self.warned = True
        self._print(f"paceline: {text}", _YELLOW)

    def tick(self) -> float:
        """Show the status if it is overdue, and return the seconds until it will be again."""
        with self._lock:
            is_counting = self._status.share is not None
            live_seconds = _MEASURING_TICK_SECONDS if is_counting else _TICK_SECONDS
            self._show_after(live_seconds)
            left = self._shown_at + self._interval(live_seconds) - self._clock()
            return max(left, _LIVE_SECONDS) if left > 0 else live_seconds

    def erase(self) -> None:
        """Remove the live lines from the terminal."""
        with self._lock:
            if self._is_drawn:
                self._is_drawn = False
                self._write("\r\x1b[J")

    def write_above(self, stream: TextIO, text: str) -> int:
        """Write other output to a stream of the same terminal, where the live lines were."""
        with self._lock:
            self.erase()
            self._is_in_line = not text.endswith("\n") if text else self._is_in_line
            written = stream.write(text)
            stream.flush()
            return written

    def _advance(self, share: float, done: str, subject: str) -> None:
        with self._lock:
            self._status.advance(share, done, subject, self._clock())
            self._show_after(_LIVE_SECONDS)

    def _interval(self, live_seconds: float) -> float:
        """Return the seconds between two showings of the status."""
        if self._is_live:
            return live_seconds
        is_long = self._shown_at - self._status.began > _LONG_STEP_SECONDS
        return _LONG_STEP_LINE_SECONDS if is_long else _LINE_SECONDS

    def _show_after(self, live_seconds: float) -> None:
        """Show the status, unless something was shown too recently."""
        now = self._clock()
        silence = now - self._shown_at
        if silence < self._interval(live_seconds) or self._is_in_line or self._is_idle:
            return
        if self._is_live and can_redraw(self._stream.fileno()):
            self._shown_at = now
            self._draw(now)
        elif silence >= _LINE_SECONDS:
            self._print(self._status.log_line(now, self._long_wait(now)), _DIM)

    def _draw(self, now: float) -> None:
        """Draw the live lines, and leave the cursor at their start."""
        width = (os.get_terminal_size(self._stream.fileno()).columns or 80) - 1
        first, second = self._status.terminal_lines(now, width, self._long_wait(now))
        self._is_drawn = True
        self._write(f"\r\x1b[2K{first}\n\r\x1b[J{self._styled(second, _DIM)}\x1b[A\r")

    def _long_wait(self, now: float) -> str:
        """Describe the oldest wait, if it is long enough to be what holds the command up."""
        since, describe = next(iter(self._waits.copy().values()), (now, str))
        if now - since < _LONG_WAIT_SECONDS:
            return ""
        return f"{format_duration(round(now - since))} in {describe()}"

    def _print(self, text: str, style: str) -> None:
        """Print a line that stays."""
        with self._lock:
            self.erase()
            self._shown_at = self._clock()
            self._write(self._styled(sanitize(text).rstrip(), style) + "\n")

    def _styled(self, text: str, style: str) -> str:
        return f"\x1b[{style}m{text}\x1b[0m" if self._has_colour else text

    def _write(self, text: str) -> None:
        with contextlib.suppress(OSError):  # the work goes on when nobody reads its progress
            self._stream.write(text)
            self._stream.flush()


class _StreamAbove:
    """Stands in for a terminal's stream, so that what is printed never mixes with live lines."""

    def __init__(self, stream: TextIO, display: ProgressDisplay) -> None:
        self._stream, self._display = stream, display

    def write(self, text: str) -> int:
        return self._display.write_above(self._stream, text)

    def writelines(self, lines: Iterator[str]) -> None:
        self.write("".join(lines))

    def __getattr__(self, name: str) -> Any:
        if name == "buffer":
            self._display.erase()
        return getattr(self._stream, name)


@contextlib.contextmanager
def _timer(tick: Callable[[], float]) -> Iterator[None]:
    """Call `tick` from a thread, which sleeps for as long as each call says.

    That thread must start no process, since a worker dies with the thread that started it.
    """
    stopped = threading.Event()

    def run() -> None:
        block_signals()  # they have to interrupt the main thread's waits
        seconds = _TICK_SECONDS
        while not stopped.wait(seconds):
            with contextlib.suppress(OSError, MemoryError):
                seconds = tick()

    thread = threading.Thread(target=run, name="progress", daemon=True)
    with contextlib.suppress(RuntimeError):  # where no thread may start, reports still draw
        thread.start()
    try:
        yield
    finally:
        stopped.set()
        if thread.is_alive():
            thread.join()


@contextlib.contextmanager
def show_progress() -> Iterator[ProgressDisplay]:
    """Yield a `Progress` that reports on standard error, live if that is a terminal."""
    stream = open_stream(stderr=True)
    is_plain = os.environ.get("CI") or os.environ.get("TERM") in ("dumb", "unknown")
    is_live = stream.isatty() and not is_plain
    display = ProgressDisplay(stream, is_live)
    with contextlib.ExitStack() as stack:
        if is_live:
            stack.callback(display.erase)
            stack.enter_context(contextlib.redirect_stderr(_StreamAbove(stream, display)))
            if sys.stdout and sys.stdout.isatty():
                stack.enter_context(contextlib.redirect_stdout(_StreamAbove(sys.stdout, display)))
        stack.enter_context(_timer(display.tick))
        yield display
