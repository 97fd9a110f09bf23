"""Remembers how long a project's builds took, to tell how long the next will."""

import contextlib
import time
from collections.abc import Iterator

import msgspec

from paceline.model.progress import Forecast
from paceline.sources.trees import Tree
from paceline.system.folders import digest
from paceline.system.workspace import Workspace


@contextlib.contextmanager
def timed_step(verb: str, tree: Tree, workspace: Workspace) -> Iterator[None]:
    """Report a step such as "Building" with its last duration, and record that if it succeeds.

    A side goes by its own last time where there is one, since head often reuses base's objects.
    """
    key = digest(verb, tree.packaging.name or str(tree.checkout), tree.prefix)
    known: dict[str, float] = {}  # by role
    with (
        workspace.entry("durations", key) as entry,
        contextlib.suppress(OSError, msgspec.DecodeError),
    ):
        known = msgspec.json.decode((entry / "seconds.json").read_bytes(), type=dict[str, float])
    last = known.get(tree.role, max(known.values(), default=None))
    workspace.progress.step(f"{verb} {tree.title}", Forecast(last_seconds=last))
    began = time.monotonic()
    yield
    known[tree.role] = time.monotonic() - began
    with workspace.entry("durations", key) as entry:
        (entry / "seconds.json").write_bytes(msgspec.json.encode(known))
