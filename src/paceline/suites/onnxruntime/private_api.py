"""Every use of ONNX Runtime's private API, each with the reason why no public one serves.

Both uses change a session that a benchmark has already made, and whose bound `run` method it may
hold. So the session cannot be replaced by another, or wrapped in one.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import onnxruntime


def reopen(session: Any, entries: dict[str, str] | None = None, **changes: Any) -> None:
    """Load a session's model again, in the same object, with these config entries and options.

    Profiling can be turned on only as a session loads. The public `set_providers` loads it again,
    but with the options that it was first given, and nothing public replaces those.
    """
    options = session._sess_options_initial or onnxruntime.SessionOptions()
    for name, value in changes.items():
        setattr(options, name, value)
    for name, value in (entries or {}).items():
        options.add_session_config_entry(name, value)
    session._sess_options_initial = options
    providers, settings = session.get_providers(), session.get_provider_options()
    session.set_providers(providers, [settings.get(each, {}) for each in providers])


@contextlib.contextmanager
def recording_feeds(session: Any) -> Iterator[list[dict[str, Any]]]:
    """Yield a list that receives the inputs of each `session.run` inside the block.

    ONNX Runtime has no hook for its runs, and its profiler records shapes but no values.
    """
    native = session._sess
    session._sess = proxy = _RecordingProxy(native)
    try:
        yield proxy.feeds
    finally:
        session._sess = native


class _RecordingProxy:
    """Passes every call on to a native session, and keeps the inputs of each run."""

    def __init__(self, native: Any) -> None:
        self._native = native
        self.feeds: list[dict[str, Any]] = []

    def __getattr__(self, name: str) -> Any:
        return getattr(self._native, name)

    def run(self, outputs: Any, feeds: dict[str, Any], options: Any) -> Any:
        self.feeds.append(feeds)
        return self._native.run(outputs, feeds, options)
