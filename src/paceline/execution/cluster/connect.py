"""Joins a Ray cluster, or starts one on this machine."""

import contextlib
import importlib.util
import logging
import os
import secrets
import signal
import tempfile
from collections.abc import Iterator, Mapping
from typing import Any

from paceline.execution.cluster.address import reach
from paceline.execution.cluster.nodes import Cluster, choose_nodes, living_nodes
from paceline.model.errors import ClusterError, UsageError
from paceline.model.progress import Progress
from paceline.system.secrets import without_secrets

_LONGEST_FOLDER = 20
_QUIET = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0"}
# Otherwise Ray listens on every interface, and finds its own by way of an outside address.
_LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
_OBJECT_STORE_BYTES = 2**28  # more spills to the disk


@contextlib.contextmanager
def join_cluster(address: str | None, testbed: str | None, progress: Progress) -> Iterator[Cluster]:
    if importlib.util.find_spec("ray") is None:
        raise UsageError("--engine ray needs Ray; install Paceline with its extra, paceline[ray]")
    address = address or os.environ.get("RAY_ADDRESS") or None
    address = None if address == "local" else address
    is_here = address is None or (address != "auto" and reach(address))
    settings = {**_QUIET, **(_LOOPBACK if is_here else {})}
    with contextlib.ExitStack() as stack:
        with environment({**os.environ, **settings}):
            import ray

        is_own = address is None and not ray.is_initialized()
        if not ray.is_initialized():  # or the program that calls us has joined one
            folder = stack.enter_context(_temporary_folder())
            stack.callback(ray.shutdown)
            progress.stage("Starting Ray" if is_own else f"Joining Ray at {address}")
            # Ray puts this folder on its workers' import path, where a project could shadow ours.
            with contextlib.chdir(folder), environment(without_secrets({**os.environ, **settings})):
                _start(folder) if address is None else _connect(address)
        nodes = choose_nodes(living_nodes(), None if is_own else testbed)
        head = address if address and "://" in address else ray.get_runtime_context().gcs_address
        yield Cluster(testbed or nodes[0].label, is_own, tuple(nodes), head)


def _temporary_folder() -> tempfile.TemporaryDirectory[str]:
    """Ray's sockets go there, and a socket's path has some 100 characters at most."""
    is_deep = os.name == "posix" and len(tempfile.gettempdir()) > _LONGEST_FOLDER
    parent = "/tmp" if is_deep else None
    return tempfile.TemporaryDirectory(prefix="ray", dir=parent, ignore_cleanup_errors=True)


def _connect(address: str) -> None:
    try:
        _init(address=address)
    except Exception as error:  # Ray has no one class for these
        raise ClusterError(
            f"cannot join the Ray cluster at {address}: {last_line(error)}. Run Paceline on one of "
            "its machines, with the same Python and Ray; `ray start --num-cpus 0` adds this one"
        ) from None


def _start(folder: str) -> None:
    from unittest import mock

    from ray._private import node, ray_constants

    os.environ.pop("RAY_ADDRESS", None)
    # Other users of this machine could otherwise hand it work. Ray's workers are nice by default.
    own = {
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(),
        "RAY_worker_niceness": "0",
    }
    os.environ.update(own)
    # Even with the dashboard and usage reports off, its server asks cloud metadata addresses where
    # it is. The two monitors are of no use here, and slow the start. `ray.init` has no switches.
    starts = "start_api_server", "start_monitor", "start_log_monitor"
    unstarted = mock.patch.multiple(node.Node, **dict.fromkeys(starts, mock.DEFAULT))
    try:
        with unstarted, mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False):
            _init(
                address="local",
                num_cpus=1,  # one task at a time, and no spare workers
                include_dashboard=False,
                object_store_memory=_OBJECT_STORE_BYTES,
                _temp_dir=folder,
            )
    except Exception as error:
        raise ClusterError(
            f"cannot start Ray on this machine: {last_line(error)}. Start it yourself with "
            "`ray start --head`, and pass --address"
        ) from None


def _init(**options: Any) -> None:
    import ray

    handler = signal.getsignal(signal.SIGTERM)
    ray.init(logging_level=logging.CRITICAL, log_to_driver=False, **options)
    if handler is not None and signal.getsignal(signal.SIGTERM) is not handler:
        signal.signal(signal.SIGTERM, handler)  # Ray's has another exit code


def last_line(error: BaseException) -> str:
    """Of Ray's errors, which may hold a traceback."""
    return (str(error).strip().splitlines() or [repr(error)])[-1].strip().rstrip(".")[:400]


@contextlib.contextmanager
def environment(variables: Mapping[str, str]) -> Iterator[None]:
    before = dict(os.environ)
    try:
        _replace_environment(variables)
        yield
    finally:
        _replace_environment(before)


def _replace_environment(variables: Mapping[str, str]) -> None:
    for name in os.environ.keys() - variables.keys():
        del os.environ[name]
    os.environ.update(variables)
