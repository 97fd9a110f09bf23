"""The `site` and `serve` commands: write the dashboard, and serve it."""

import contextlib
import tempfile
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct, structs

from paceline.history import notes
from paceline.model.alerts import State
from paceline.model.errors import UsageError
from paceline.model.progress import Progress
from paceline.model.runs import Annotation
from paceline.model.texts import escape_surrogates
from paceline.nightly.detect import Analysis, analyse
from paceline.record.stores import Location, open_store
from paceline.site import folder, writing
from paceline.site.contents import DashboardInput
from paceline.site.panels import Panel, read_panel
from paceline.sources.git import origin_address
from paceline.sources.releases import MeasuredHistory
from paceline.store.store import ProjectStore

if TYPE_CHECKING:
    from paceline.site.server import Server


class Dashboard(Struct, frozen=True):
    """A summary of a dashboard that was written."""

    index: str  # the page to open
    series: int
    commits: int
    open_alerts: int
    files: int
    bytes: int


def site(
    out: Location,
    *,
    path: Location = ".",
    store: Location | None = None,
    progress: Progress | None = None,
) -> Dashboard:
    """Write the dashboard to the folder `out`. The store is only read."""
    project_store = open_store(path, store, progress)
    check_destination(Path(out), project_store)
    return write_site(project_store, analyse(project_store), Path(out))


def check_destination(out: Path, project_store: ProjectStore | None = None) -> None:
    """Refuse a folder that cannot take the dashboard, before any slow work is done.

    With `project_store`, also refuse a custom panel of the config that cannot be used.
    """
    folder.check_folder(out)
    if project_store:
        _read_panels(project_store)


def _read_panels(project_store: ProjectStore) -> list[Panel]:
    return [
        read_panel(project_store.project.root, source)
        for source in project_store.config.site.panels
    ]


def write_site(project_store: ProjectStore, analysis: Analysis, out: Path) -> Dashboard:
    """Write the dashboard of an analysed history to the folder `out`."""
    project, settings, history = project_store.project, project_store.config.site, analysis.history
    repository = settings.repository or origin_address(project.git)
    line = MeasuredHistory(project.git, [slot.commit for slot in history.slots])
    current_notes = notes.current_notes(analysis.annotations).values()
    placed = [
        _place_note(line, note, len(history.slots)) for note in current_notes if history.slots
    ]
    earlier = project.git and project.git.try_run("rev-list", "--first-parent", "--count", "HEAD")
    name = repository.rpartition("/")[2] if repository else escape_surrogates(project.root.name)
    subject = DashboardInput(
        title=settings.title or name or "Paceline",
        built=datetime.now(UTC),
        history=history,
        levels=analysis.levels,
        detection=analysis.detection,
        repository=repository,
        releases=line.releases(settings.tags),
        notes=placed,
        panels=_read_panels(project_store),
        unmeasured=line.unmeasured(),
        store_flags=project_store.flags,
        earlier_commits=int(earlier or 1) - 1,
    )
    files, size = writing.write_dashboard(subject, out, project_store.store.progress)
    return Dashboard(
        index=escape_surrogates(str(out / folder.INDEX)),
        series=sum(len(grid.labels) for grid in history.grids),
        commits=len(history.slots),
        open_alerts=sum(alert.state is State.OPEN for alert in analysis.detection.alerts),
        files=files,
        bytes=size,
    )


def _place_note(line: MeasuredHistory, note: Annotation, slots: int) -> tuple[int, Annotation]:
    """Return a note with its slot. One on a commit that has not been reached goes on the last."""
    if (slot := line.first_containing(note.target)) is not None:
        return slot, note
    text = f"{note.text} (at {note.target[:10]}, which no measured commit contains yet)"
    return slots - 1, structs.replace(note, text=text)


@contextlib.contextmanager
def open_server(
    built: Location | None,
    *,
    host: str,
    port: int,
    path: Location = ".",
    store: Location | None = None,
    progress: Progress | None = None,
) -> Iterator["Server"]:
    """Yield a listening server for the dashboard in the folder `built`, or for a fresh one."""
    from paceline.site.server import Server

    if built is not None and store is not None:
        raise UsageError("a folder is served as it is; give either the folder or --store")
    if built is not None and not folder.is_site(Path(built)):
        raise UsageError(f"{built} holds no dashboard; write one with `paceline site --out DIR`")
    with (
        tempfile.TemporaryDirectory(prefix="paceline-site-") as scratch,
        Server(Path(scratch if built is None else built), host, port) as server,
    ):
        if built is None:
            site(scratch, path=path, store=store, progress=progress)
        yield server
