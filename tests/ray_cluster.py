"""A real Ray cluster on loopback, whose nodes share no cache, home or temporary folder."""

import contextlib
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

from projects import wait_until

# A node may not join in Ray's loopback mode, and out of it would look for its own address by way
# of an outside one. The head's server, even with no dashboard, asks cloud metadata addresses.
_RAY = """
from ray._private import node, ray_constants, services
from ray.scripts.scripts import main

ray_constants.ENABLE_RAY_CLUSTER = True
services.node_ip_address_from_perspective = lambda address=None: "127.0.0.1"
node.Node.start_api_server = lambda *arguments, **options: None
main()
"""
_START = (sys.executable, "-c", _RAY, "start", "--block", "--disable-usage-stats")
_QUICK_HEALTH_CHECKS = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 500}
SETTINGS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # which keeps it to loopback
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": "0123456789abcdef" * 4,
    "RAY_worker_niceness": "0",
}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def _command_prefix_that_hides(folder):
    """Return a prefix with which a command sees `folder` as empty, if the system allows that."""
    prefix = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"', str(folder)]
    works = (
        shutil.which("unshare")
        and not subprocess.run([*prefix, "true"], capture_output=True).returncode
    )
    return prefix if works else []


def _process_tree(pid):
    found = [pid]
    for children in Path(f"/proc/{pid}/task").glob("*/children"):
        with contextlib.suppress(OSError):
            found += [
                each for child in children.read_text().split() for each in _process_tree(int(child))
            ]
    return found


class Cluster:
    def __init__(self, hidden):
        self.folder = Path(tempfile.mkdtemp(prefix="ray", dir="/tmp"))  # sockets need a short path
        self.port = free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.flags = "--engine", "ray", "--address", self.address
        self.hiding = _command_prefix_that_hides(hidden)
        self._nodes = {}

    def start(self, number):
        """Start a node unless it is running. Node 1 is the head."""
        if number in self._nodes:
            return
        home = self.folder / str(number)
        home.mkdir(exist_ok=True)
        head = ["--head", f"--port={self.port}", "--include-dashboard=false", "--no-monitor"]
        head.append(f"--system-config={json.dumps(_QUICK_HEALTH_CHECKS)}")
        flags = [
            *(head if number == 1 else [f"--address={self.address}"]),
            *("--node-ip-address=127.0.0.1", f"--temp-dir={home}", "--labels=testbed=box"),
            *("--num-cpus=1", "--num-gpus=0", "--object-store-memory=100000000"),
            *("--min-worker-port=0", "--max-worker-port=0", "--dashboard-agent-listen-port=0"),
        ]
        env = {
            **SETTINGS,
            **dict.fromkeys(("HOME", "TMPDIR"), str(home)),
            "PATH": os.environ["PATH"],
            "PACELINE_CACHE": str(home / "cache"),
            "PACELINE_LOCK": str(home),
            "PYTHONUNBUFFERED": "1",
            "NODE": str(number),
            "NODE_THREADS": "7",
            "GITHUB_TOKEN": "the-secret-of-a-node",
        }
        log = home / "start.log"
        with log.open("wb") as output:
            node = self._nodes[number] = subprocess.Popen(
                [*self.hiding, *_START, *flags], cwd=home, env=env, stdout=output, stderr=output
            )
        wait_until(lambda: node.poll() is not None or "runtime started" in log.read_text(), 120)
        assert node.poll() is None, log.read_text()

    def kill(self, number):
        """Kill every process of a node at once, as a power cut would."""
        node = self._nodes.pop(number)
        for pid in _process_tree(node.pid):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        node.wait()

    def stop(self):
        for number in sorted(self._nodes, reverse=True):
            self.kill(number)

    def close(self):
        self.stop()
        shutil.rmtree(self.folder, ignore_errors=True)
