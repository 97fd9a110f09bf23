"""Reads users' files with no more memory than they need, and names one that does not fit."""

import contextlib
import io
import sys
import traceback
from collections.abc import Iterator
from typing import IO

from paceline.model.errors import PacelineError

_CHUNK = 2**20
_RESERVE = 2 * 2**20  # bytes that are freed when memory runs out, to leave room for the message


def read_at_most(file: IO[bytes] | io.BufferedIOBase, limit: int) -> bytes:
    """Read up to `limit` bytes. `file.read(limit)` would reserve them all even for a small file."""
    content = io.BytesIO()
    while part := file.read(min(_CHUNK, limit - content.tell())):
        content.write(part)
    return content.getvalue()


@contextlib.contextmanager
def explain_out_of_memory(name: object, outcome: str = "") -> Iterator[None]:
    """Turn a `MemoryError` into a message about the file `name`, followed by `outcome`.

    Use it in a short function. CPython needs memory to unwind into a `with` that is far into a
    function's bytecode, and tries for ever if there is none.
    """
    reserve, usual_hook = bytes(_RESERVE), sys.unraisablehook
    # Readers that are left unfinished fail to close for the same reason, each with a traceback.
    sys.unraisablehook = lambda lost: None if lost.exc_type is MemoryError else usual_hook(lost)
    try:
        yield
    except MemoryError as error:
        del reserve
        # The frames hold what filled the memory, also those of errors on the way here.
        cause: BaseException | None = error
        while cause is not None:
            traceback.clear_frames(cause.__traceback__)
            cause = cause.__context__
        raise PacelineError(
            f"{name}: ran out of memory while reading it; split it into smaller files, "
            f"or give Paceline more memory.{outcome and ' '}{outcome}"
        ) from None
    finally:
        sys.unraisablehook = usual_hook
