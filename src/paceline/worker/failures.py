"""Turns an exception from a benchmark into an error reply for the parent."""

from __future__ import annotations

import os
import traceback
from typing import Any

from paceline.worker import protocol
from paceline.worker.definition import Skipped
from paceline.worker.gpu_timing import GpuError

_MAX_MESSAGE = 500
_MAX_DETAIL = 4000
# unittest's, pytest's and asv's ways to skip, known by name so that none is imported.
_SKIP_EXCEPTIONS = ("SkipTest", "Skipped", "SkipNotImplemented")
_HIDDEN_FRAMES = ("importlib", f"{os.sep}_pytest{os.sep}", f"{os.sep}pluggy{os.sep}")


def error_reply(error: BaseException) -> dict[str, Any]:
    """Return the reply for an exception: its kind, a message, and the user's part of its stack."""
    if isinstance(error, protocol.RequestError):
        return {"error": error.args[0], "message": error.args[1], "detail": ""}
    if isinstance(error, Skipped) or type(error).__name__ in _SKIP_EXCEPTIONS:
        return {"error": protocol.SKIPPED, "message": _printable(str(error)), "detail": ""}
    if isinstance(error, SystemExit):
        message = f"exited through sys.exit({error.code!r})"
    elif isinstance(error, GpuError):
        message = f"CUDA error: {error}"
    else:
        message = traceback.format_exception_only(type(error), error)[-1].strip()
        if isinstance(error, AssertionError):  # pytest explains one over many lines
            message = message.partition("\n")[0]
        if isinstance(error, SyntaxError) and error.filename:
            message += f", in {error.filename}, line {error.lineno}"
        if isinstance(error, MemoryError):
            message = f"ran out of memory ({message})"
    worker_folder = os.path.dirname(__file__)
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not frame.filename.startswith((worker_folder, "<frozen"))
        and not any(part in frame.filename for part in _HIDDEN_FRAMES)
    ]
    lines = [*traceback.format_list(frames), *traceback.format_exception_only(type(error), error)]
    return {
        "error": protocol.RAISED,
        "message": _printable(message),
        "detail": _printable("".join(lines)[-_MAX_DETAIL:], _MAX_DETAIL),
    }


def _printable(text: str, limit: int = _MAX_MESSAGE) -> str:
    """Shorten `text` to `limit` characters, and escape any that UTF-8 cannot encode."""
    return text[:limit].encode(errors="backslashreplace").decode()
