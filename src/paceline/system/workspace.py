"""A run's scratch folder and child processes, none of which outlive it."""

import contextlib
import contextvars
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from paceline.model.devices import Remote, Target
from paceline.model.progress import Progress
from paceline.system.cache import cache_entry, open_cache
from paceline.system.disturbance import disturbances
from paceline.system.folders import digest
from paceline.system.job_resources import Job
from paceline.system.secrets import without_secrets
from paceline.worker.host import Host
from paceline.worker.machine_lock import JOB_VARIABLE
from paceline.worker.platforms.load import Load
from paceline.worker.scratch import Scratch, kept, remove_abandoned

_JOB = contextvars.ContextVar[Job | None]("job", default=None)


class Workspace:
    def __init__(self, cache: Path, scratch: Scratch) -> None:
        self.cache = cache
        self.scratch = scratch.folder
        self.held = contextlib.ExitStack()  # released when the run ends
        self._processes, self._host = scratch, Host(scratch)
        self.job = _JOB.get() or Job(self._host, self.held)
        self._watched: tuple[Host, Load, bool] | None = None
        self._delivered: set[object] = set()
        self._deadline: float | None = None

    @contextlib.contextmanager
    def within(self, seconds: float) -> Iterator[None]:
        """A worker that is still busy after so long is ended, and `BudgetEnded` is raised."""
        outer, self._deadline = self._deadline, time.monotonic() + seconds
        try:
            yield
        finally:
            self._deadline = outer

    def seconds_left(self) -> float | None:
        return None if self._deadline is None else self._deadline - time.monotonic()

    def start(
        self, argv: list[str] | str, env: dict[str, str], **options: Any
    ) -> subprocess.Popen[bytes]:
        """Start a process group that cannot outlive the run. A string goes to the shell."""
        return self._processes.start(argv, self.child_environment(env), **options)

    def end(self, child: subprocess.Popen[bytes]) -> None:
        self._processes.end(child)

    def child_environment(self, env: Mapping[str, str]) -> dict[str, str]:
        return {**without_secrets(env), JOB_VARIABLE: self.job.id}

    def entry(self, kind: str, key: str) -> contextlib.AbstractContextManager[Path]:
        return cache_entry(self.cache, kind, key)

    def hold(self, kind: str, key: str) -> Path:
        """An entry, until this workspace ends. Those inside it may use it too."""
        if (kind, key) not in self.job.entries:
            self.job.entries[kind, key] = self.held.enter_context(self.entry(kind, key))
            self.held.callback(self.job.entries.pop, (kind, key))
        return self.job.entries[kind, key]

    def host(self, target: Target | None) -> Host:
        return self.job.connection(target).agent if target else self._host

    def begin_measuring(self, target: Target | None, progress: Progress) -> None:
        locked, host = self.job.take_turn(target, progress), self.host(target)
        self._watched = host, Load(*host.load()), locked

    def disturbance(self) -> tuple[str, ...]:
        """What has disturbed the measuring so far. Ask when no worker is left running."""
        if self._watched is None:
            return ()
        host, before, locked = self._watched
        return disturbances(before, Load(*host.load()), locked)

    def place_on(self, target: Target, shared: list[Path]) -> Remote:
        """Both sides, and all the workspaces of a job, get one copy of what is `shared`."""
        connection = self.job.connection(target)
        folders = {self.scratch: connection.folder / self.scratch.name}
        for path in sorted(shared):
            folders[path] = connection.folder / "shared" / digest(str(path)) / path.name
        remote = Remote(target, folders)
        self.held.callback(self.job.transfers(target).remove, self.scratch, remote)
        return remote

    def deliver(self, remote: Remote, folder: Path, state: object = None) -> None:
        """Send the folder, unless it was sent in this `state`; and what is shared, once."""
        if (folder, state) not in self._delivered:
            transfers = self.job.transfers(remote.target)
            shared = (p for p in remote.folders if p != self.scratch and not transfers.has_sent(p))
            for top in (*shared, folder):
                transfers.send(top, remote)
            self._delivered.add((folder, state))


@contextlib.contextmanager
def open_workspace() -> Iterator[Workspace]:
    """One that is opened inside another belongs to the same job."""
    cache = open_cache()
    remove_abandoned((cache / "runs").glob("run-*"))
    with kept(Path(tempfile.mkdtemp(prefix="run-", dir=cache / "runs"))) as scratch:
        workspace = Workspace(cache, scratch)
        outer = _JOB.get()
        _JOB.set(workspace.job)
        try:
            with workspace.held:
                yield workspace
        finally:
            _JOB.set(outer)
