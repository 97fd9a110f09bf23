"""Lets the parent tell a set-up from a call, even after the worker has hung in compiled code.

The worker writes a mark to its output file, which wakes nobody. The parent empties that file before
each case, and looks for the mark only after a timeout.
"""

from __future__ import annotations

import contextlib
import os

from paceline.worker.platforms import files

SET_UP_MARK = b"\0paceline: set up\0"


class _Marker:
    """Writes the mark once for each case."""

    def __init__(self) -> None:
        self._output: int | None = None
        self._is_setting_up = False
        self._written = 0

    def open(self) -> None:
        """Keep a descriptor of the output file, since a benchmark may redirect the usual ones."""
        self._output = os.dup(2)

    def begin_set_up(self) -> None:
        self._is_setting_up = True

    def end_set_up(self) -> None:
        if self._is_setting_up and self._output is not None:
            self._is_setting_up = False
            with contextlib.suppress(OSError):
                self._written += os.write(self._output, SET_UP_MARK)

    def other_bytes_written(self) -> int:
        """Return how many bytes this process has written apart from the marks, if that is known."""
        return max(0, files.bytes_written() - self._written)


marker = _Marker()
