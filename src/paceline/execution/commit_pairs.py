"""Two commits as the sides of an experiment, both with the working tree's benchmarks."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from msgspec import Struct

from paceline.builds.testbeds import Testbed
from paceline.execution.engines import Engine, SidesToBuild, TaskContext
from paceline.model.errors import MeasurementError, UsageError
from paceline.model.progress import Progress
from paceline.model.results import ROLES, Role
from paceline.model.texts import storable
from paceline.sources.projects import Project
from paceline.sources.trees import Tree, commit_tree_with_suite
from paceline.system.workspace import open_workspace

T = TypeVar("T")


class CommitBuildError(Exception):
    def __init__(self, role: Role, reason: str) -> None:
        super().__init__(reason)
        self.role, self.reason = role, reason


class _Unprepared(Exception):
    """Before it is known which side is at fault."""


class CommitPairRunner(Struct, frozen=True):
    """What stays the same from one pair of commits to the next."""

    engine: Engine
    suite: Tree

    @property
    def project(self) -> Project:
        return self.engine.project

    @property
    def testbed(self) -> Testbed:
        return self.engine.testbed

    @property
    def progress(self) -> Progress:
        return self.engine.progress

    def once(self, base: str, head: str, work: Callable[[TaskContext], T]) -> T:
        """As the engine's, with the sides built. Raises `CommitBuildError`."""
        with self._blaming(base), self._order([base, head]) as order:
            return self.engine.once(order, functools.partial(_when_built, work))

    def spread(self, base: str, head: str, work: Callable[[TaskContext], T]) -> list[T]:
        """As the engine's, with the sides built. Raises `CommitBuildError`."""
        with self._blaming(base), self._order([base, head]) as order:
            return self.engine.spread(order, functools.partial(_when_built, work))

    @contextlib.contextmanager
    def _order(self, commits: Sequence[str]) -> Iterator[SidesToBuild]:
        with open_workspace() as workspace:
            with _preparing():
                trees = [
                    commit_tree_with_suite(self.project, commit, self.suite, workspace, role)
                    for commit, role in zip(commits, ROLES[-len(commits) :], strict=True)
                ]
            yield SidesToBuild(trees, workspace)

    @contextlib.contextmanager
    def _blaming(self, base: str) -> Iterator[None]:
        try:
            yield
        except _Unprepared as problem:
            raise CommitBuildError("head" if self._builds(base) else "base", str(problem)) from None

    def _builds(self, commit: str) -> bool:
        with contextlib.suppress(_Unprepared), self._order([commit]) as order:
            return self.engine.once(order, functools.partial(_when_built, bool))
        return False


def _when_built(work: Callable[[TaskContext], T], scene: TaskContext) -> T:
    with _preparing():
        scene.prepare()
    return work(scene)


@contextlib.contextmanager
def _preparing() -> Iterator[None]:
    try:
        yield
    except (MeasurementError, UsageError) as error:
        raise _Unprepared(first_line(error)) from None


def first_line(error: Exception) -> str:
    return storable(str(error).partition("\n")[0])
