"""The scratch folder and child processes of a run, none of which outlive it."""

import contextlib
import contextvars
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from paceline.model.devices import RemoteFolders, Target
from paceline.model.progress import Progress
from paceline.system.cache import cache_entry, open_cache
from paceline.system.disturbance import disturbances
from paceline.system.folders import digest
from paceline.system.job_resources import JobResources
from paceline.system.secrets import without_secrets
from paceline.worker.host import Host
from paceline.worker.machine_lock import JOB_VARIABLE
from paceline.worker.platforms.load import Load
from paceline.worker.scratch import Scratch, managed_scratch, remove_abandoned

_JOB = contextvars.ContextVar[JobResources | None]("job", default=None)


class Workspace:
    """A run's scratch folder, its child processes, and its access to the cache and to devices."""

    def __init__(self, cache: Path, scratch: Scratch, progress: Progress | None = None) -> None:
        self.cache = cache
        self.scratch = scratch.folder
        self.exit_stack = contextlib.ExitStack()  # closed when the run ends
        self._processes, self._host = scratch, Host(scratch)
        self.job = _JOB.get() or JobResources(self._host, self.exit_stack, progress or Progress())
        self.progress = progress or self.job.progress  # for the waits and steps of its work
        self._load_at_start: tuple[Host, Load, bool] | None = None
        self._delivered: set[object] = set()
        # Each thread that measures has a deadline of its own.
        self._deadline = contextvars.ContextVar[float | None]("deadline", default=None)

    @contextlib.contextmanager
    def time_limit(self, seconds: float) -> Iterator[None]:
        """Limit the workers inside this block to `seconds`.

        A worker that is still busy after that is ended, and `BudgetEnded` is raised.
        """
        outer = self._deadline.set(time.monotonic() + seconds)
        try:
            yield
        finally:
            self._deadline.reset(outer)

    def seconds_left(self) -> float | None:
        """Return the time until the current time limit, or None if there is no limit."""
        deadline = self._deadline.get()
        return None if deadline is None else deadline - time.monotonic()

    def start(
        self, argv: list[str] | str, env: dict[str, str], **options: Any
    ) -> subprocess.Popen[bytes]:
        """Start a process group that cannot outlive the run. A string is run by the shell."""
        return self._processes.start(argv, self.child_environment(env), **options)

    def end(self, child: subprocess.Popen[bytes]) -> None:
        """End a child process together with its process group."""
        self._processes.end(child)

    def child_environment(self, env: Mapping[str, str]) -> dict[str, str]:
        """Return `env` without Paceline's secrets, and with this job's id for the lock."""
        return {**without_secrets(env), JOB_VARIABLE: self.job.id}

    def entry(self, kind: str, key: str) -> contextlib.AbstractContextManager[Path]:
        """Return a context manager that locks a folder of the cache and gives its path."""
        return cache_entry(self.cache, kind, key, self.progress)

    def hold_entry(self, kind: str, key: str) -> Path:
        """Lock a folder of the cache until this workspace ends; nested ones may use it too."""
        if (kind, key) not in self.job.cache_entries:
            self.job.cache_entries[kind, key] = self.exit_stack.enter_context(self.entry(kind, key))
            self.exit_stack.callback(self.job.cache_entries.pop, (kind, key))
        return self.job.cache_entries[kind, key]

    def host(self, target: Target | None) -> Host:
        """Return the host that starts and runs workers on a device, or on this machine for None."""
        return self.job.connection(target).agent if target else self._host

    def begin_measuring(self, target: Target | None, progress: Progress) -> None:
        """Lock the machine and read its load, from which later disturbance is measured."""
        locked, host = self.job.lock_machine(target, progress), self.host(target)
        self._load_at_start = host, Load(*host.load()), locked

    def disturbance(self) -> tuple[str, ...]:
        """Return what has disturbed the measuring so far. Call it when no worker is running."""
        if self._load_at_start is None:
            return ()
        host, before, locked = self._load_at_start
        return disturbances(before, Load(*host.load()), locked)

    def map_to_device(self, target: Target, shared: list[Path]) -> RemoteFolders:
        """Choose where the scratch folder and the `shared` paths go on a device. Nothing is sent.

        Both sides, and all the workspaces of a job, use one copy of each shared path.
        """
        connection = self.job.connection(target)
        folders = {self.scratch: connection.folder / self.scratch.name}
        for path in sorted(shared):
            # Neighbours stay together, since an ONNX file looks for its weights beside itself.
            folders[path] = connection.folder / "shared" / digest(str(path.parent)) / path.name
        remote = RemoteFolders(target, folders)
        self.exit_stack.callback(self.job.device_sync(target).remove, self.scratch, remote)
        return remote

    def deliver(self, remote: RemoteFolders, folder: Path, state: object = None) -> None:
        """Send a folder to the device, unless it was already sent with the same `state`.

        The shared paths go with it the first time.
        """
        if (folder, state) not in self._delivered:
            transfers = self.job.device_sync(remote.target)
            shared = (p for p in remote.folders if p != self.scratch and not transfers.has_sent(p))
            for top in (*shared, folder):
                transfers.send(top, remote)
            self._delivered.add((folder, state))


@contextlib.contextmanager
def open_workspace(progress: Progress | None = None) -> Iterator[Workspace]:
    """Yield a new workspace, and clean it up afterwards.

    A workspace that is opened inside another shares its locks, connections and progress.
    """
    cache = open_cache()
    remove_abandoned((cache / "runs").glob("run-*"))
    with managed_scratch(Path(tempfile.mkdtemp(prefix="run-", dir=cache / "runs"))) as scratch:
        workspace = Workspace(cache, scratch, progress)
        outer = _JOB.get()
        _JOB.set(workspace.job)
        try:
            with workspace.exit_stack:
                yield workspace
        finally:
            _JOB.set(outer)
