"""Runs a function on prepared sides, on this machine or on a cluster's nodes.

For a cluster, the function, its result and its exceptions have to be picklable, and the result
must not point at files: those stay on the node.
"""

import functools
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TypeVar

from msgspec import Struct

from paceline.builds.sides import PreparedSide, Source, prepare_sides
from paceline.builds.testbeds import Testbed, choose_testbed
from paceline.cases.sharding import Portion, Taken
from paceline.config.settings import Config
from paceline.model.cases import Case
from paceline.model.placement import Shard
from paceline.model.progress import Progress
from paceline.sources.projects import Project
from paceline.sources.trees import Tree
from paceline.system.interpreter import Interpreter
from paceline.system.workspace import Workspace

T = TypeVar("T")
Durations = Callable[[], Mapping[str, float]]


class SidesToBuild(Struct, frozen=True):
    """The sides that are wanted, with head last."""

    trees: Sequence[Tree]
    workspace: Workspace  # where the trees are
    pythons: Sequence[str | None] = ()  # for each, where that is not the engine's
    envs: Sequence[dict[str, str]] = ()
    same_tree: bool = False


class TaskContext:
    """What a function is given, where it runs."""

    def __init__(self, engine: "Engine", order: SidesToBuild, portion: Portion) -> None:
        self._engine, self._order, self._portion = engine, order, portion
        self.workspace, self.progress = order.workspace, engine.progress
        self.began = time.monotonic()
        self.taken: Taken | None = None
        self._sides: list[PreparedSide] = []

    @property
    def testbed(self) -> Testbed:
        return self._engine.testbed

    @property
    def sides(self) -> list[PreparedSide]:
        return self._sides or self.prepare()

    def prepare(self) -> list[PreparedSide]:
        """Builds the sides, as the first use of `sides` does."""
        order, count = self._order, len(self._order.trees)
        configured = order.trees[-1].config.python
        each = order.trees, order.pythons or [None] * count, order.envs or [{}] * count
        sources = [
            Source(tree, self._engine.interpreter(python, configured), env)
            for tree, python, env in zip(*each, strict=True)
        ]
        same_tree = order.same_tree or count == 1
        waited = self.workspace.job.waited
        self._sides = prepare_sides(sources, same_tree, self.workspace, self.progress)
        self.began += self.workspace.job.waited - waited
        return self._sides

    def take(self, cases: Collection[Case]) -> Taken:
        """Which of the suite's cases are to be measured here."""
        self.taken = self._portion.take(cases)
        return self.taken


class Engine:
    """The one for this machine."""

    def __init__(
        self,
        project: Project,
        config: Config,
        testbed: str | None,
        python: str | None,
        progress: Progress,
        durations: Durations = dict,
    ) -> None:
        """`testbed` and `python` are as the user typed them."""
        self.project, self.config, self.progress = project, config, progress
        self._named, self._python = testbed, python
        self._durations = functools.cache(durations)
        self._interpreters: dict[tuple[str | None, str | None], Interpreter] = {}

    @functools.cached_property
    def testbed(self) -> Testbed:
        """Of the machines that measure."""
        found = choose_testbed(self._named, self._python, self.project, self.config)
        self._interpreters[self._python, self.config.python] = found.interpreter
        return found

    def interpreter(self, typed: str | None, configured: str | None) -> Interpreter:
        key = typed or self._python, configured
        if key not in self._interpreters:
            self._interpreters[key] = self.project.interpreter(*key)
        return self._interpreters[key]

    def take_turn(self, workspace: Workspace) -> float:
        """At once, for a command whose budget covers its builds. Returns the seconds it waited."""
        if not self.project.placement.on_ray:  # where each node takes its own
            workspace.job.take_turn(self.testbed.interpreter.target, self.progress)
        return workspace.job.waited

    def once(self, order: SidesToBuild, work: Callable[[TaskContext], T]) -> T:
        """On one machine, which has the sides and nothing else to do."""
        return self._perform(order, work, [Portion()])[0]

    def spread(
        self, order: SidesToBuild, work: Callable[[TaskContext], T], shard: Shard | None = None
    ) -> list[T]:
        """On each machine. `work` measures only the cases that `TaskContext.take` gives it."""
        width, first = self._width(), (shard,) if shard else ()
        cuts = [(*first, Shard(index + 1, width)) for index in range(width)]
        durations = self._durations() if width > 1 or (shard and shard.count > 1) else {}
        return self._perform(order, work, [Portion(each, durations) for each in cuts])

    def portion(self, shard: Shard) -> Portion:
        return Portion((shard,), self._durations())

    def _width(self) -> int:
        return 1

    def _perform(
        self, order: SidesToBuild, work: Callable[[TaskContext], T], portions: Sequence[Portion]
    ) -> list[T]:
        return [work(TaskContext(self, order, portion)) for portion in portions]
