"""Opens the local engine or the Ray engine, whichever the user asked for."""

import contextlib
from collections.abc import Callable, Iterator

from paceline.builds.testbeds import explicit_testbed_name
from paceline.config.settings import Config
from paceline.execution.durations import recorded_durations
from paceline.execution.engines import Engine
from paceline.model.options import RecordingOptions
from paceline.model.progress import Progress
from paceline.sources.projects import Project
from paceline.store.store import ProjectStore, Store


@contextlib.contextmanager
def open_engine(
    project: Project,
    config: Config,
    get_store: Callable[[], Store],
    testbed: str | None,
    python: str | None,
    progress: Progress,
) -> Iterator[Engine]:
    """Yield the engine for the project's placement, joined to its cluster if it has one.

    `get_store` is called only if cases have to be divided by their recorded durations.
    """

    def durations() -> dict[str, float]:
        return recorded_durations(project, get_store(), progress)

    if not project.placement.on_ray:
        yield Engine(project, config, testbed, python, progress, durations)
        return
    from paceline.execution.cluster.connect import join_cluster
    from paceline.execution.cluster.engine import RayEngine

    named = explicit_testbed_name(testbed, config)
    with join_cluster(project.placement.address, named, progress) as cluster:
        yield RayEngine(cluster, project, config, python, progress, durations)


def open_engine_for(
    options: RecordingOptions, project_store: ProjectStore
) -> contextlib.AbstractContextManager[Engine]:
    """Open the engine that `options` ask for, in a command that has already opened its store."""
    project, config, store = project_store.project, project_store.config, project_store.store
    testbed, python = options.testbed, options.python
    return open_engine(project, config, lambda: store, testbed, python, store.progress)
