"""Git's own HTTP back end on loopback, behind a token as a forge's is."""

import contextlib
import http.server
import os
import subprocess
import threading

TOKEN = "basic c2VjcmV0OnRva2Vu"  # secret:token


class _Handler(http.server.BaseHTTPRequestHandler):
    def answer(self):
        sent = self.headers.get_all("Authorization", [])
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if [value.casefold() for value in sent] != [TOKEN.casefold()]:
            self.send_response(401)
            self.send_header("WWW-Authenticate", 'Basic realm="git"')
            self.end_headers()
            return
        path, _, query = self.path.partition("?")
        env = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(self.server.folder),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "ci",
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
        }
        done = subprocess.run(["git", "http-backend"], input=body, env=env, capture_output=True)
        self.server.bytes_sent += len(done.stdout)
        self.wfile.write(b"HTTP/1.0 200 OK\r\n" + done.stdout)

    do_GET = do_POST = answer

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def serving(folder):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.folder, server.bytes_sent = folder, 0
        server.host = f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()
