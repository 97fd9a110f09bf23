"""The engine for a Ray cluster. It makes a task for each node, which Ray repeats if it is lost."""

import contextlib
import functools
import os
from collections.abc import Callable, Sequence
from concurrent import futures
from pathlib import Path
from typing import Any, TypeVar

from paceline import __version__
from paceline.builds.side_notes import environment_notes
from paceline.builds.testbeds import Testbed
from paceline.cases.sharding import SuitePart
from paceline.config.settings import Config
from paceline.execution import source_archives
from paceline.execution.cluster.address import is_listening
from paceline.execution.cluster.connect import last_error_line
from paceline.execution.cluster.nodes import Cluster
from paceline.execution.cluster.progress import ProgressReceiver
from paceline.execution.cluster.ray_internals import deserialize, serialize
from paceline.execution.cluster.tasks import CallerState, RemoteTask, Reply, run_on_node
from paceline.execution.engines import Durations, Engine, SidesToBuild, TaskContext
from paceline.model.errors import ClusterError
from paceline.model.progress import Progress
from paceline.sources.projects import Project
from paceline.system.folders import digest
from paceline.system.secrets import without_secrets

T = TypeVar("T")
_RETRIES = 3
_POLL_SECONDS = 1.0
_CLEAN_UP_SECONDS = 10


class RayEngine(Engine):
    """Runs functions on a cluster's nodes, to which it sends the sides' source trees."""

    def __init__(
        self,
        cluster: Cluster,
        project: Project,
        config: Config,
        python: str | None,
        progress: Progress,
        durations: Durations,
    ) -> None:
        super().__init__(project, config, cluster.testbed, python, progress, durations)
        self._cluster, self._alive = cluster, set(cluster.initial_nodes)
        self._expected_testbed: Testbed | None = None
        self._warned: set[str] = set()
        self._receiver = ProgressReceiver(progress)

    @functools.cached_property
    def testbed(self) -> Testbed:
        """The nodes' testbed, as one of them reports it. Later tasks check that theirs matches."""
        [reply] = self._run_tasks(self._make_task(None), [SuitePart()])
        assert reply.testbed is not None
        self._expected_testbed = reply.testbed
        return reply.testbed

    def _machine_count(self) -> int:
        return max(1, len(self._cluster.live_nodes()))

    def _run_portions(
        self, sides: SidesToBuild, work: Callable[[TaskContext], T], portions: Sequence[SuitePart]
    ) -> list[T]:
        replies = self._run_tasks(self._make_task(work, sides), portions)
        if len({reply.suite for reply in replies}) > 1:
            raise ClusterError(
                "the nodes found different cases, so some would be missed; give them the same "
                "packages and devices, or labels of their own"
            )
        for reply in replies:
            self._warn_of_versions(reply)
        return [reply.value for reply in replies]

    def _make_task(
        self, work: Callable[[TaskContext], object] | None, sides: SidesToBuild | None = None
    ) -> RemoteTask:
        """Pack a function, the sides' trees and the settings for sending to a node."""
        project, is_private = self.project, self._cluster.is_private
        trees = sides.trees if sides else ()
        configured = (trees[-1].config if trees else self.config).python
        pythons = (sides and sides.pythons) or [None] * len(trees)
        caller = None
        if is_private:
            caller = CallerState(project, Path.cwd(), without_secrets(os.environ))
        needs_checkout = trees and not is_private
        return RemoteTask(
            work=work,
            project_key=digest(str(project.checkout)),
            config=self.config,
            testbed=self._testbed_name,
            python=self._python_for_node(self._python, self.config.python),
            expected_testbed=self._expected_testbed.name if self._expected_testbed else None,
            caller=caller,
            trees=[source_archives.pack_tree(tree) for tree in trees],
            checkout=source_archives.pack_checkout(project, trees) if needs_checkout else None,
            pythons=[
                self._python_for_node(python or self._python, configured) for python in pythons
            ],
            envs=sides.envs if sides else (),
            same_tree=bool(sides and sides.same_tree),
        )

    def _python_for_node(self, typed: str | None, configured: str | None) -> str | None:
        """Return the chosen interpreter, with a relative path made absolute.

        A node has neither the command's working directory nor the project's folder.
        """
        named, relative_to = (typed, Path()) if typed else (configured, self.project.root)
        is_relative = named and not named.startswith("~") and (relative_to / named).exists()
        return os.path.abspath(relative_to / named) if named and is_relative else named

    def _run_tasks(self, task: RemoteTask, portions: Sequence[SuitePart]) -> list[Reply]:
        """Run the task for each portion, show the progress, and return the replies in order."""
        import ray

        self._check_nodes(is_waiting=True)
        remote = ray.remote(run_on_node).options(
            **self._cluster.task_options(),
            max_retries=_RETRIES,
            # A single task should return to the node where the last one left its builds.
            scheduling_strategy="SPREAD" if len(portions) > 1 else "DEFAULT",
        )
        pickled: Any = ray.put(serialize(task))
        self._receiver.expect(len(portions))
        references = [
            remote.remote(__version__, pickled, portion, part, self._receiver.mailbox)
            for part, portion in enumerate(portions, start=1)
        ]
        # `ray.wait` is avoided, because it turns the exit code after a signal into 1.
        running = {reference.future(): reference for reference in references}
        in_order, replies = list(running), {}
        try:
            while running:
                finished, _ = futures.wait(running, _POLL_SECONDS, futures.FIRST_COMPLETED)
                self._check_nodes(is_waiting=not finished)
                self._receiver.show_new_events()
                for future in finished:
                    del running[future]
                    replies[future] = _unpack_reply(future)
        finally:
            if is_listening(self._cluster.head):
                _cancel(running)
        return [replies[future] for future in in_order]

    def _check_nodes(self, is_waiting: bool) -> None:
        """Warn of nodes lost since the last call, and fail if none is left to wait for."""
        alive = set(self._cluster.live_nodes())
        if is_waiting and not alive:  # Ray would wait for ever
            raise ClusterError("the Ray cluster has lost every node of this testbed")
        for node in self._alive - alive:
            self.progress.warn(f"lost a node on {node.host}; another node repeats its work")
        self._alive = alive

    def _warn_of_versions(self, reply: Reply) -> None:
        """Warn once of each difference between a node's environment and the one that is stored."""
        if reply.testbed and self._expected_testbed:
            found = self._expected_testbed.environment, reply.testbed.environment
            for note in set(environment_notes(*found)) - self._warned:
                self._warned.add(note)
                self.progress.warn(f"the nodes differ, but only one environment is stored. {note}")


def _unpack_reply(finished: futures.Future[bytes]) -> Reply:
    """Return a finished task's reply, or raise its exception, or Ray's as a `ClusterError`."""
    from ray import exceptions

    try:
        answer = finished.result()
    except (exceptions.RayTaskError, exceptions.RaySystemError) as error:
        raise ClusterError(
            f"a node cannot run Paceline: {last_error_line(error)}. Install Paceline {__version__} "
            "beside Ray on every node"
        ) from None
    except exceptions.RayError as error:
        cause = str(error).strip().partition("\n")[0][:400]
        raise ClusterError(
            f"Ray gave up on a node's work after {_RETRIES + 1} tries: {cause}"
        ) from None
    reply: Reply = deserialize(answer)
    if reply.error is not None:
        raise reply.error
    return reply


def _cancel(running: dict[futures.Future[bytes], Any]) -> None:
    """Cancel the tasks and wait for them, since leaving the cluster kills them with no clean-up."""
    import ray

    with contextlib.suppress(ray.exceptions.RayError):
        for reference in running.values():
            ray.cancel(reference)
    futures.wait(running, _CLEAN_UP_SECONDS)
