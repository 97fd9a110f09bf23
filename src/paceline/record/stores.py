"""Opens the project's store, once what `log_data` spooled has been taken into its own."""

import os
from pathlib import Path

from paceline.config.settings import Config, load_config
from paceline.model.errors import PacelineError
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
    progress = progress or Progress()
    project = open_project(Path(path), needs_git, request, placement)
    config = load_config(project.root).with_request(project.request)
    opened = ProjectStore(project, config, open_log(project, config, store, progress))
    for spool in spools.spooled(project.root):
        _take_in(spool, opened)
    return opened


def open_log(project: Project, config: Config, store: Location | None, progress: Progress) -> Store:
    return Store(choose_address(store, config, project.root), project, progress)


def _take_in(spool: Path, opened: ProjectStore) -> None:
    def keep(logged: spools.Logged) -> None:
        from paceline.record.log import keep_logged  # slow to import, and most commands only read

        keep_logged(logged, opened)

    try:
        spools.drain(spool, keep)
    except (PacelineError, OSError, ValueError) as error:
        opened.log.progress.warn(f"the logged values in {spool} stay there for now: {error}")
