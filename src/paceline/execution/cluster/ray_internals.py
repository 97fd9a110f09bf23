"""Everything that Paceline uses of Ray outside its public API. Check it when Ray is upgraded."""

import contextlib
from collections.abc import Iterator
from typing import Any


@contextlib.contextmanager
def keep_cluster_local() -> Iterator[None]:
    """Keep a cluster that is started in the block on loopback, without its optional services.

    Even with the dashboard and usage reports off, Ray's API server asks cloud metadata addresses
    where it runs. The two monitors are of no use here, and slow the start. `ray.init` has no
    switch for any of these.
    """
    from unittest import mock

    from ray._private import node, ray_constants

    services = "start_api_server", "start_monitor", "start_log_monitor"
    with (
        mock.patch.multiple(node.Node, **dict.fromkeys(services, mock.DEFAULT)),
        mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
    ):
        yield


def serialize(value: object) -> bytes:
    """Pickle a value, which may hold functions, with Ray's own copy of cloudpickle."""
    from ray import cloudpickle

    return bytes(cloudpickle.dumps(value))  # type: ignore[no-untyped-call]


def deserialize(data: bytes) -> Any:
    from ray import cloudpickle

    return cloudpickle.loads(data)


def is_added_by_ray(variable: str) -> bool:
    """Return whether Ray added this variable to a worker, which its parent process did not have.

    It returns False if the parent cannot be inspected.
    """
    import psutil  # type: ignore[import-untyped]  # importing Ray puts its own copy on the path

    with contextlib.suppress(psutil.Error):
        return variable not in psutil.Process().parent().environ()
    return False
