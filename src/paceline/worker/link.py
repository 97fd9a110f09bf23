"""Messages over a connection that may fall silent without closing. Both ends use this.

A message is a line of JSON, followed by as many bytes as its `size` says. An empty line only shows
that its sender is still there.
"""

from __future__ import annotations

import contextlib
import io
import os
import queue
import threading
from typing import Any, Callable

from paceline.worker import protocol
from paceline.worker.platforms import processes

GREETING = b"paceline-agent\n"
_BEATS = 6  # within the longest silence


class ConnectionLost(Exception):
    pass


class _Watched(io.RawIOBase):
    def __init__(self, handle: int, silence: float) -> None:
        self._handle, self._silence = handle, silence

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not processes.readable(self._handle, self._silence):
            raise TimeoutError
        return os.readv(self._handle, [buffer])


class Link:
    def __init__(
        self,
        incoming: int,
        outgoing: int,
        silence: float,
        on_loss: Callable[[], None],
        awaits_greeting: bool = False,
    ) -> None:
        """`on_loss` is called from another thread, and must end a write that is stuck."""
        self.fell_silent = False
        self._outgoing, self._silence, self._on_loss = outgoing, silence, on_loss
        self._messages: queue.SimpleQueue[dict[str, Any] | None] = queue.SimpleQueue()
        self._writing, self._over = threading.Lock(), threading.Event()
        stream = io.BufferedReader(_Watched(incoming, silence), 2**16)
        self.listener = threading.Thread(
            target=self._listen, args=(stream, awaits_greeting), daemon=True
        )
        self.listener.start()

    def open(self, opening: bytes) -> None:
        self._write(opening)
        threading.Thread(target=self._beat, daemon=True).start()

    def send(self, message: dict[str, Any], content: bytes | None = None) -> None:
        """A loss shows at the next `receive`."""
        size = {} if content is None else {"size": len(content)}
        self._write(protocol.encode({**message, **size}) + (content or b""))

    def receive(self) -> dict[str, Any]:
        """With its bytes, if it has any, as `content`."""
        message = self._messages.get()
        if message is None:
            self._messages.put(None)
            raise ConnectionLost
        return message

    def stop_writing(self) -> None:
        """Before the handle is closed, and its number is given to some other file."""
        self._over.set()
        with self._writing:
            pass

    def _write(self, data: bytes) -> None:
        with self._writing, contextlib.suppress(OSError):
            rest = memoryview(data)
            while rest and not self._over.is_set():
                rest = rest[os.write(self._outgoing, rest) :]

    def _beat(self) -> None:
        while not self._over.wait(self._silence / _BEATS):
            self._write(b"\n")

    def _listen(self, stream: io.BufferedReader[Any], awaits_greeting: bool) -> None:
        try:
            for line in stream:
                if awaits_greeting:  # a login script may print first
                    awaits_greeting = not line.endswith(GREETING)
                elif line != b"\n":
                    message = protocol.decode(line)
                    if "size" in message:
                        message["content"] = stream.read(message["size"])
                    self._messages.put(message)
        except (OSError, ValueError, TypeError) as error:
            self.fell_silent = isinstance(error, TimeoutError)
        finally:
            self._over.set()
            self._on_loss()
            self._messages.put(None)
