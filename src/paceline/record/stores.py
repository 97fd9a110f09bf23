"""Opens a project with its config and its store."""

import os
from pathlib import Path

from paceline.config.settings import Config, load_config
from paceline.model.errors import PacelineError
from paceline.model.options import RecordingOptions
from paceline.model.placement import Placement
from paceline.model.progress import Progress
from paceline.model.suites import SuiteRequest
from paceline.sources.projects import Project, open_project
from paceline.store import spools
from paceline.store.address import choose_address
from paceline.store.store import ProjectStore, Store

Location = str | os.PathLike[str]


def open_store(
    path: Location,
    store: Location | None,
    progress: Progress | None,
    needs_git: bool = False,
    request: SuiteRequest | None = None,
    placement: Placement | None = None,
) -> ProjectStore:
    """Open the project at `path` and its store, and store what `log_data` has spooled."""
    progress = progress or Progress()
    project = open_project(Path(path), needs_git, request, placement)
    config = load_config(project.root).with_request(project.request)
    project_store = ProjectStore(project, config, connect_store(project, config, store, progress))
    for spool in spools.find_spools(project.root):
        _store_spool(spool, project_store)
    return project_store


def open_store_for(options: RecordingOptions, needs_git: bool) -> ProjectStore:
    """Open the project and its store, with the suites and the placement that `options` ask for."""
    request, placement = options.suite_request(), options.placement()
    return open_store(options.path, options.store, options.progress, needs_git, request, placement)


def connect_store(
    project: Project, config: Config, store: Location | None, progress: Progress
) -> Store:
    """Return the store that the user named, or else the environment's or the config's."""
    return Store(choose_address(store, config, project.root), project, progress)


def _store_spool(spool: Path, project_store: ProjectStore) -> None:
    """Store the values in one spool file as runs. If that fails, warn and keep the file."""

    def keep(logged: spools.LoggedValues) -> None:
        # It is slow to import, and usually there is no spool.
        from paceline.record.logged_runs import store_logged_run

        store_logged_run(logged, project_store)

    try:
        spools.drain(spool, keep)
    except (PacelineError, OSError, ValueError) as error:
        project_store.store.progress.warn(
            f"the logged values in {spool} stay there for now, as they could not be stored: {error}"
        )
