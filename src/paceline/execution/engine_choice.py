"""Opens the engine that a command was told to use."""

import contextlib
from collections.abc import Callable, Iterator

from paceline.builds.testbeds import named_testbed
from paceline.config.settings import Config
from paceline.execution.durations import recorded_durations
from paceline.execution.engines import Engine
from paceline.model.progress import Progress
from paceline.sources.projects import Project
from paceline.store.store import ProjectStore, Store


@contextlib.contextmanager
def open_engine(
    project: Project,
    config: Config,
    log: Callable[[], Store],
    testbed: str | None,
    python: str | None,
    progress: Progress,
) -> Iterator[Engine]:
    """`log` is opened only if cases have to be divided."""

    def durations() -> dict[str, float]:
        return recorded_durations(project, log(), progress)

    if not project.placement.on_ray:
        yield Engine(project, config, testbed, python, progress, durations)
        return
    from paceline.execution.cluster.connect import join_cluster
    from paceline.execution.cluster.engine import RayEngine

    named = named_testbed(testbed, config)
    with join_cluster(project.placement.address, named, progress) as cluster:
        yield RayEngine(cluster, project, config, python, progress, durations)


def engine_for(
    opened: ProjectStore, testbed: str | None, python: str | None
) -> contextlib.AbstractContextManager[Engine]:
    log = opened.log
    return open_engine(opened.project, opened.config, lambda: log, testbed, python, log.progress)
