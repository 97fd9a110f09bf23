"""The engine for a Ray cluster: a task for each node, which Ray places, and repeats if lost."""

import contextlib
import functools
import os
import uuid
from collections.abc import Callable, Sequence
from concurrent import futures
from pathlib import Path
from typing import Any, TypeVar

from paceline import __version__
from paceline.builds.side_notes import environment_notes
from paceline.builds.testbeds import Testbed
from paceline.cases.sharding import Portion
from paceline.config.settings import Config
from paceline.execution import source_archives
from paceline.execution.cluster.address import is_listening
from paceline.execution.cluster.connect import last_line
from paceline.execution.cluster.nodes import Cluster
from paceline.execution.cluster.progress import Watcher
from paceline.execution.cluster.tasks import Home, RemoteTask, Reply, no_work, perform
from paceline.execution.engines import Durations, Engine, SidesToBuild, TaskContext
from paceline.model.errors import ClusterError
from paceline.model.progress import Progress
from paceline.sources.projects import Project
from paceline.system.folders import digest
from paceline.system.secrets import without_secrets

T = TypeVar("T")
_RETRIES = 3
_LOOK_SECONDS = 1.0
_CLEAN_UP_SECONDS = 10


class RayEngine(Engine):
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
        self._cluster, self._alive = cluster, set(cluster.first_nodes)
        self._expected: Testbed | None = None
        self._warned: set[str] = set()

    @functools.cached_property
    def testbed(self) -> Testbed:
        [reply] = self._ask(self._errand(no_work, describes=True), [Portion()])
        assert reply.testbed is not None
        self._expected = reply.testbed
        return reply.testbed

    def _width(self) -> int:
        return max(1, len(self._cluster.nodes()))

    def _perform(
        self, order: SidesToBuild, work: Callable[[TaskContext], T], portions: Sequence[Portion]
    ) -> list[T]:
        replies = self._ask(self._errand(work, order), portions)
        if len({reply.suite for reply in replies}) > 1:
            raise ClusterError(
                "the nodes found different cases, so some would be missed; give them the same "
                "packages and devices, or labels of their own"
            )
        for reply in replies:
            self._warn_of_versions(reply)
        return [reply.value for reply in replies]

    def _errand(
        self,
        work: Callable[[TaskContext], object],
        order: SidesToBuild | None = None,
        describes: bool = False,
    ) -> RemoteTask:
        project, is_own = self.project, self._cluster.is_own
        trees = order.trees if order else ()
        configured = (trees[-1].config if trees else self.config).python
        own = (order and order.pythons) or [None] * len(trees)
        return RemoteTask(
            work,
            digest(str(project.checkout)),
            self.config,
            self._named,
            self._located(self._python, self.config.python),
            describes,
            self._expected.name if self._expected else None,
            Home(project, Path.cwd(), without_secrets(os.environ)) if is_own else None,
            [source_archives.pack(tree) for tree in trees],
            None if is_own or not trees else source_archives.pack_surroundings(project, trees),
            [self._located(python or self._python, configured) for python in own],
            order.envs if order else (),
            bool(order and order.same_tree),
        )

    def _located(self, typed: str | None, configured: str | None) -> str | None:
        """A node has neither our working directory nor the project's folder."""
        named, relative_to = (typed, Path()) if typed else (configured, self.project.root)
        is_relative = named and not named.startswith("~") and (relative_to / named).exists()
        return os.path.abspath(relative_to / named) if named and is_relative else named

    def _ask(self, errand: RemoteTask, portions: Sequence[Portion]) -> list[Reply]:
        import ray
        from ray import cloudpickle

        self._mind_nodes(is_waiting=True)
        keys = [f"paceline/{uuid.uuid4().hex}" for _ in portions]
        task = ray.remote(perform).options(
            **self._cluster.reservation(),
            max_retries=_RETRIES,
            # A lone task is better off where the last one left its builds.
            scheduling_strategy="SPREAD" if len(portions) > 1 else "DEFAULT",
        )
        packed: Any = ray.put(cloudpickle.dumps(errand))  # type: ignore[no-untyped-call]
        pending = [
            task.remote(__version__, packed, *each) for each in zip(portions, keys, strict=True)
        ]
        # Not `ray.wait`, which turns the exit code after a signal into 1.
        running = {reference.future(): reference for reference in pending}
        replies, watcher = [], Watcher(keys, self.progress)
        try:
            while running:
                ready, _ = futures.wait(running, _LOOK_SECONDS, futures.FIRST_COMPLETED)
                self._mind_nodes(is_waiting=not ready)
                watcher.look()
                for each in ready:
                    del running[each]
                    replies.append(_opened(each))
        finally:
            if is_listening(self._cluster.head):
                _cancel(running)
                watcher.close()
        return sorted(replies, key=lambda reply: keys.index(reply.key))

    def _mind_nodes(self, is_waiting: bool) -> None:
        alive = set(self._cluster.nodes())
        if is_waiting and not alive:  # Ray would wait for ever
            raise ClusterError("the Ray cluster has lost every node of this testbed")
        for node in self._alive - alive:
            self.progress.warn(f"lost a node on {node.host}; what it had not finished is redone")
        self._alive = alive

    def _warn_of_versions(self, reply: Reply) -> None:
        if reply.testbed and self._expected:
            found = self._expected.environment, reply.testbed.environment
            for note in set(environment_notes(*found)) - self._warned:
                self._warned.add(note)
                self.progress.warn(f"the nodes are not alike, and one is recorded for all. {note}")


def _opened(finished: futures.Future[bytes]) -> Reply:
    from ray import cloudpickle, exceptions

    try:
        answer = finished.result()
    except (exceptions.RayTaskError, exceptions.RaySystemError) as error:
        raise ClusterError(
            f"a node cannot run Paceline: {last_line(error)}. Install Paceline {__version__} "
            "beside Ray on every node"
        ) from None
    except exceptions.RayError as error:
        cause = str(error).strip().partition("\n")[0][:400]
        raise ClusterError(
            f"Ray gave up a node's work after {_RETRIES + 1} tries: {cause}"
        ) from None
    reply: Reply = cloudpickle.loads(answer)
    if reply.error is not None:
        raise reply.error
    return reply


def _cancel(running: dict[futures.Future[bytes], Any]) -> None:
    """Leaving the cluster would kill the tasks before they had cleaned up."""
    import ray

    with contextlib.suppress(ray.exceptions.RayError):
        for reference in running.values():
            ray.cancel(reference)
    futures.wait(running, _CLEAN_UP_SECONDS)
