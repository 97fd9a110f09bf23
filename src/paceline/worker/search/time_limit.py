"""Abandons Python code that runs for too long. The parent ends a process that does not respond."""

from __future__ import annotations

import contextlib
import signal
from collections.abc import Iterator
from typing import NoReturn

_AGAIN_SECONDS = 0.1  # in case the code catches even this exception


class TimeLimitReached(BaseException):
    """It is no `Exception`, so that most handlers in the abandoned code let it through."""


def _abandon(*_: object) -> NoReturn:
    raise TimeLimitReached


@contextlib.contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """Raise `TimeLimitReached` inside the block after `seconds`, where the system has timers."""
    if not hasattr(signal, "setitimer"):
        yield
        return
    signal.signal(signal.SIGALRM, _abandon)
    signal.setitimer(signal.ITIMER_REAL, max(seconds, 1e-3), _AGAIN_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


@contextlib.contextmanager
def attempt(seconds: float) -> Iterator[None]:
    """Run a stranger's code within a time limit, and go on however it ends."""
    with contextlib.suppress(BaseException), time_limit(seconds):
        yield
