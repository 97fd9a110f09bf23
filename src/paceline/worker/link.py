"""Sends messages between the parent and a device, and notices when the connection falls silent.

A message is a line of JSON, followed by as many bytes as its `size` says. An empty line is a
heartbeat, which only shows that its sender is still there.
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
_HEARTBEATS = 6  # in each period of the longest allowed silence


class ConnectionLost(Exception):
    """The other end has closed the connection, or has been silent for too long."""


class _TimeoutReader(io.RawIOBase):
    """Reads a file descriptor, and raises `TimeoutError` after `silence` idle seconds."""

    def __init__(self, handle: int, silence: float) -> None:
        self._handle, self._silence = handle, silence

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not processes.readable(self._handle, self._silence):
            raise TimeoutError
        return os.readv(self._handle, [buffer])


class Link:
    """One end of a connection, with a thread that reads it and one that sends heartbeats."""

    def __init__(
        self,
        incoming: int,
        outgoing: int,
        silence: float,
        on_loss: Callable[[], None],
        awaits_greeting: bool = False,
    ) -> None:
        """Start listening on the file descriptor `incoming`.

        `on_loss` is called from another thread, and must end any write that is stuck.
        """
        self.fell_silent = False
        self._outgoing, self._silence, self._on_loss = outgoing, silence, on_loss
        self._messages: queue.SimpleQueue[dict[str, Any] | None] = queue.SimpleQueue()
        self._writing, self._closed = threading.Lock(), threading.Event()
        stream = io.BufferedReader(_TimeoutReader(incoming, silence), 2**16)
        self.listener = threading.Thread(
            target=self._listen, args=(stream, awaits_greeting), daemon=True
        )
        self.listener.start()

    def open(self, opening: bytes) -> None:
        """Write the first bytes, and start sending heartbeats."""
        self._write(opening)
        threading.Thread(target=self._send_heartbeats, daemon=True).start()

    def send(self, message: dict[str, Any], content: bytes | None = None) -> None:
        """Send a message. If the connection is lost, the next `receive` raises that."""
        size = {} if content is None else {"size": len(content)}
        self._write(protocol.encode({**message, **size}) + (content or b""))

    def receive(self) -> dict[str, Any]:
        """Wait for the next message, whose bytes are under `content`, or raise `ConnectionLost`."""
        message = self._messages.get()
        if message is None:
            self._messages.put(None)
            raise ConnectionLost
        return message

    def stop_writing(self) -> None:
        """End all writing. Call this before the descriptor is closed and its number reused."""
        self._closed.set()
        with self._writing:
            pass

    def _write(self, data: bytes) -> None:
        """Write all of `data`, unless the connection is lost or closed first."""
        with self._writing, contextlib.suppress(OSError):
            rest = memoryview(data)
            while rest and not self._closed.is_set():
                rest = rest[os.write(self._outgoing, rest) :]

    def _send_heartbeats(self) -> None:
        while not self._closed.wait(self._silence / _HEARTBEATS):
            self._write(b"\n")

    def _listen(self, stream: io.BufferedReader[Any], awaits_greeting: bool) -> None:
        """Queue the incoming messages until the connection is lost, then call `on_loss`."""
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
            self._closed.set()
            self._on_loss()
            self._messages.put(None)
