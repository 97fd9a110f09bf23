"""Whether a cluster's head answers. Ray itself waits for minutes, and then exits with 1."""

import os
import socket
from urllib.parse import urlsplit

from paceline.model.errors import ClusterError, UsageError

_ANSWER_SECONDS = 10
# The opening of HTTP/2, which Ray speaks: a greeting, and a frame of settings that gets one back.
_SETTINGS = b"\x04"
_OPENING = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + b"\0\0\0" + _SETTINGS + b"\0" * 5


def reach(address: str) -> bool:
    """Returns whether it is on loopback."""
    try:
        with _connect(address) as connection:
            if os.environ.get("RAY_USE_TLS", "0").lower() not in ("1", "true"):
                connection.sendall(_OPENING)
                if connection.recv(4, socket.MSG_WAITALL)[3:] != _SETTINGS:
                    raise OSError("another kind of server does")
            return connection.getpeername()[0] in ("127.0.0.1", "::1")
    except (OSError, UnicodeError) as error:
        raise ClusterError(
            f"no Ray cluster answers at {address} ({getattr(error, 'strerror', 0) or error}); "
            "give the address that `ray start --head` printed"
        ) from None


def is_listening(address: str) -> bool:
    try:
        _connect(address).close()
    except OSError:
        return False
    return True


def _connect(address: str) -> socket.socket:
    try:
        parts = urlsplit(address if address.startswith("ray://") else f"//{address}")
        host, port = parts.hostname, parts.port
    except ValueError:
        host = port = None
    if not (host and port):
        raise UsageError(f"{address!r} is no address of a Ray cluster; write HOST:PORT, or auto")
    return socket.create_connection((host, port), _ANSWER_SECONDS)
