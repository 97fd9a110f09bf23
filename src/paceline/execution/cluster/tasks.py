"""The task that is sent to a node of a Ray cluster, and the code that runs it there."""

import contextlib
import os
import socket
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from msgspec import Struct

from paceline import __version__
from paceline.builds.testbeds import Testbed
from paceline.cases.sharding import SuitePart
from paceline.config.settings import Config
from paceline.execution import source_archives
from paceline.execution.cluster.connect import replaced_environment
from paceline.execution.cluster.progress import ProgressSender
from paceline.execution.cluster.ray_internals import deserialize, is_added_by_ray, serialize
from paceline.execution.engines import Engine, SidesToBuild, TaskContext
from paceline.model.errors import ClusterError, UsageError
from paceline.model.progress import Progress
from paceline.sources.projects import Project
from paceline.system.secrets import without_secrets
from paceline.system.workspace import open_workspace
from paceline.worker.logged import TESTBED_VARIABLE

_THREADS_VARIABLE = "OMP_NUM_THREADS"  # Ray sets it unless the user has
_RAY_VARIABLE_PREFIXES = ("RAY_", "_RAY", "SPT_NOENV", "PYTHONBREAKPOINT")


class CallerState(Struct, frozen=True):
    """The command's project, folder and variables.

    A cluster that the command started for itself takes these over, so that it measures as the
    command would without Ray.
    """

    project: Project
    folder: Path
    env: dict[str, str]


class RemoteTask(Struct, frozen=True):
    """Everything that a node needs to run a function on the sides. It holds no secret."""

    work: Callable[[TaskContext], object] | None  # None only asks for the node's testbed
    project_key: str  # under which the node keeps what outlasts a task
    config: Config
    testbed: str | None
    python: str | None
    expected_testbed: str | None  # the one that the results will be stored under
    caller: CallerState | None
    trees: Sequence[source_archives.SourceArchive]
    checkout: source_archives.CheckoutArchive | None
    pythons: Sequence[str | None]
    envs: Sequence[dict[str, str]]
    same_tree: bool


class Reply(Struct, frozen=True):
    """What a node sends back: the function's result or its exception, and facts about the node."""

    value: Any = None
    error: Exception | None = None
    testbed: Testbed | None = None
    suite: str | None = None  # a digest of the cases that the node found


def run_on_node(version: str, pickled: bytes, portion: SuitePart, part: int, mailbox: Any) -> bytes:
    """Run a pickled `RemoteTask` on this node's portion of the cases, and return a pickled `Reply`.

    The task's exceptions go into the reply, so an error from Ray means that it could not run.
    """
    if version != __version__:
        raise RuntimeError(f"{socket.gethostname()} has Paceline {__version__}")
    task: RemoteTask = deserialize(pickled)
    caller = task.caller
    try:
        progress = ProgressSender(mailbox, part)
        with (
            replaced_environment(caller.env if caller else _node_environment()),
            contextlib.chdir(caller.folder if caller else os.sep),
        ):
            reply = _run_task(task, portion, progress)
    except Exception as error:
        reply = Reply(error=error)
    return serialize(reply)


def _run_task(task: RemoteTask, portion: SuitePart, progress: Progress) -> Reply:
    """Unpack the task's trees into a workspace, and call its function on them."""
    with open_workspace(progress) as workspace:
        if task.caller:
            project = task.caller.project
        else:
            folder = workspace.exit_stack.enter_context(
                workspace.entry("checkouts", task.project_key)
            )
            project = Project(folder / "checkout", None)
        engine = Engine(project, task.config, task.testbed, task.python, progress)
        if task.work is None:
            return Reply(testbed=_check_testbed(engine, task.expected_testbed))
        testbed = _check_testbed(engine, task.expected_testbed) if task.expected_testbed else None
        if task.checkout:
            source_archives.unpack_checkout(task.checkout, project.checkout)
        trees = [source_archives.unpack_tree(t, project.checkout, workspace) for t in task.trees]
        sides = SidesToBuild(trees, workspace, task.pythons, task.envs, task.same_tree)
        context = TaskContext(engine, sides, portion)
        value = task.work(context)
        return Reply(value, testbed=testbed, suite=context.taken.suite if context.taken else None)


def _check_testbed(engine: Engine, expected: str | None) -> Testbed:
    """Return this node's testbed, and raise `ClusterError` if it is not the expected one."""
    host = socket.gethostname()
    try:
        found = engine.testbed
    except UsageError as error:
        # Once another node has answered, the fault lies with this node, and not with a commit.
        raise (ClusterError if expected else UsageError)(f"on {host}: {error}") from None
    if expected not in (None, found.name):
        raise ClusterError(
            f"the nodes are not of one testbed: {host} is {found.name}, and another {expected}; "
            "start each kind with `ray start --labels testbed=NAME`, and pass --testbed"
        )
    return found


def _node_environment() -> dict[str, str]:
    """Return the variables that `ray start` was run with, without secrets or Ray's own."""
    env = {n: value for n, value in os.environ.items() if not n.startswith(_RAY_VARIABLE_PREFIXES)}
    env.pop(TESTBED_VARIABLE, None)  # the node's label names the testbed
    if is_added_by_ray(_THREADS_VARIABLE):
        env.pop(_THREADS_VARIABLE, None)
    return without_secrets(env)
