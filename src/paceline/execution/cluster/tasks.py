"""What a node of a Ray cluster does with its task."""

import contextlib
import os
import socket
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from msgspec import Struct

from paceline import __version__
from paceline.builds.testbeds import Testbed
from paceline.cases.sharding import Portion
from paceline.config.settings import Config
from paceline.execution import source_archives
from paceline.execution.cluster.connect import environment
from paceline.execution.cluster.progress import Reporter
from paceline.execution.engines import Engine, SidesToBuild, TaskContext
from paceline.model.errors import ClusterError, UsageError
from paceline.model.progress import Progress
from paceline.sources.projects import Project
from paceline.system.secrets import without_secrets
from paceline.system.workspace import open_workspace
from paceline.worker.logged import TESTBED_VARIABLE

_THREADS = "OMP_NUM_THREADS"
_OF_RAY = ("RAY_", "_RAY", "SPT_NOENV", "PYTHONBREAKPOINT")


class Home(Struct, frozen=True):
    """For a cluster that the command started itself, so that it measures as it would without."""

    project: Project
    folder: Path
    env: dict[str, str]


class RemoteTask(Struct, frozen=True):
    """Everything that a node needs, and no secret."""

    work: Callable[[TaskContext], object]
    project: str  # a key, under which the node keeps what outlasts a task
    config: Config
    testbed: str | None
    python: str | None
    describes: bool  # the testbed is all that is asked
    expected: str | None  # the testbed that the results will be stored under
    home: Home | None
    trees: Sequence[source_archives.SourceArchive]
    surroundings: source_archives.Surroundings | None
    pythons: Sequence[str | None]
    envs: Sequence[dict[str, str]]
    same_tree: bool


class Reply(Struct, frozen=True):
    key: str
    value: Any = None
    error: Exception | None = None
    testbed: Testbed | None = None
    suite: str | None = None  # a digest of the cases that the node found


def no_work(scene: TaskContext) -> None:
    pass


def perform(version: str, packed: bytes, portion: Portion, key: str) -> bytes:
    """Its errors are part of the reply, so that Ray's own mean that it never got to run."""
    from ray import cloudpickle

    if version != __version__:
        raise RuntimeError(f"{socket.gethostname()} has Paceline {__version__}")
    errand: RemoteTask = cloudpickle.loads(packed)
    home = errand.home
    try:
        with (
            environment(home.env if home else _own_environment()),
            contextlib.chdir(home.folder if home else os.sep),
        ):
            reply = _perform(errand, portion, key, Reporter(key))
    except Exception as error:
        reply = Reply(key, error=error)
    return bytes(cloudpickle.dumps(reply))  # type: ignore[no-untyped-call]


def _perform(errand: RemoteTask, portion: Portion, key: str, progress: Progress) -> Reply:
    with open_workspace() as workspace:
        if errand.home:
            project = errand.home.project
        else:
            folder = workspace.held.enter_context(workspace.entry("checkouts", errand.project))
            project = Project(folder / "checkout", None)
        engine = Engine(project, errand.config, errand.testbed, errand.python, progress)
        testbed = _testbed(engine, errand.expected) if errand.describes or errand.expected else None
        if errand.describes:
            return Reply(key, testbed=testbed)
        if errand.surroundings:
            source_archives.unpack_surroundings(errand.surroundings, project.checkout)
        trees = [source_archives.unpack(each, project.checkout, workspace) for each in errand.trees]
        order = SidesToBuild(trees, workspace, errand.pythons, errand.envs, errand.same_tree)
        scene = TaskContext(engine, order, portion)
        value = errand.work(scene)
        return Reply(key, value, testbed=testbed, suite=scene.taken.suite if scene.taken else None)


def _testbed(engine: Engine, expected: str | None) -> Testbed:
    host = socket.gethostname()
    try:
        found = engine.testbed
    except UsageError as error:
        # Once another node has answered, the fault is this one's, and not a commit's.
        raise (ClusterError if expected else UsageError)(f"on {host}: {error}") from None
    if expected not in (None, found.name):
        raise ClusterError(
            f"the nodes are not of one testbed: {host} is {found.name}, and another {expected}; "
            "start each kind with `ray start --labels testbed=NAME`, and pass --testbed"
        )
    return found


def _own_environment() -> dict[str, str]:
    """That of `ray start`, without what Ray adds, its token included."""
    import psutil  # type: ignore[import-untyped]  # Ray brings it

    own = {n: value for n, value in os.environ.items() if not n.startswith(_OF_RAY)}
    own.pop(TESTBED_VARIABLE, None)  # the label names it
    with contextlib.suppress(psutil.Error):
        if _THREADS not in psutil.Process().parent().environ():
            own.pop(_THREADS, None)
    return without_secrets(own)
