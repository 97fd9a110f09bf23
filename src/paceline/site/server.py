"""Serves a dashboard's own files, and nothing else that may lie in its folder."""

import contextlib
import ipaddress
import re
import socket
import socketserver
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from typing import Any

from paceline.model.errors import UsageError
from paceline.site.folder import BUILD, INDEX

_TYPES = {
    ".html": "text/html",
    ".js": "text/javascript",
    ".css": "text/css",
    ".svg": "image/svg+xml",
    ".txt": "text/plain",
}
_OWN_FILE = re.compile(rf"{re.escape(INDEX)}|{BUILD.pattern}/[a-z0-9-]+\.(js|css|svg|txt)")
_LOCAL_NAME = re.compile(r"(?i)(([\w.-]+\.)?localhost|[\d.]+|\[[\da-f:.]+\])(:\d+)?")


class Server(socketserver.ThreadingTCPServer):
    """An HTTP server for one dashboard. It listens as soon as it is made."""

    allow_reuse_address = True
    daemon_threads = True

    def __init__(self, folder: Path, host: str, port: int) -> None:
        self.folder = folder.resolve()
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            super().__init__((host, port), _Handler)
        except (OSError, TypeError) as error:
            raise UsageError(
                f"cannot listen on {host} at port {port}: {getattr(error, 'strerror', error)}; "
                "choose another --host or --port (0 takes a free one)"
            ) from None
        address, port = self.socket.getsockname()[:2]
        self.private = ipaddress.ip_address(address).is_loopback
        self.url = f"http://[{address}]:{port}/" if ":" in host else f"http://{address}:{port}/"


class _Handler(BaseHTTPRequestHandler):
    """Answers a request with one of the dashboard's files, or with an error."""

    server: Server
    timeout = 60

    def handle(self) -> None:
        with contextlib.suppress(ConnectionError):  # the reader left
            super().handle()

    def do_GET(self) -> None:
        # Otherwise any web page could read the dashboard, by pointing its own name at this machine.
        if self.server.private and not _LOCAL_NAME.fullmatch(self.headers.get("Host", "localhost")):
            return self.send_error(HTTPStatus.FORBIDDEN, "Open it as localhost, or see --host")
        name = self.path.partition("?")[0].removeprefix("/") or INDEX
        path = self.server.folder / name
        try:
            if not _OWN_FILE.fullmatch(name) or path.resolve() != path:
                raise FileNotFoundError(name)
            content = path.read_bytes()
        except OSError:
            return self.send_error(HTTPStatus.NOT_FOUND)
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", f"{_TYPES[path.suffix]}; charset=utf-8")
        self.send_header("Content-Length", str(len(content)))
        self.send_header("Cache-Control", "no-cache" if name == INDEX else "max-age=86400")
        self.send_header("X-Content-Type-Options", "nosniff")
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(content)
        return None

    def do_HEAD(self) -> None:
        self.do_GET()

    def log_message(self, format: str, *args: Any) -> None:
        """Log nothing, since a line for each file would scroll the address out of sight."""
