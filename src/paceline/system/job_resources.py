"""What the nested workspaces of one command share: its turn on a machine, and its connection."""

import contextlib
import getpass
import os
import platform
import secrets
import time
from collections.abc import Iterator
from pathlib import Path

from msgspec import structs

from paceline.model.devices import DeviceError, Target
from paceline.model.errors import UsageError
from paceline.model.progress import Progress
from paceline.system.device_sync import Transfers
from paceline.system.ssh import Connection
from paceline.worker import machine_lock
from paceline.worker.host import Host
from paceline.worker.machine_lock import JOB_VARIABLE, LOCK_VARIABLE


class Job:
    """A target of None stands for this machine."""

    def __init__(self, host: Host, held: contextlib.ExitStack) -> None:
        self._wants_lock = _wants_lock()
        self.id = os.environ.get(JOB_VARIABLE) or secrets.token_hex(8)
        self.waited = 0.0  # seconds, for other jobs
        self.entries: dict[tuple[str, str], Path] = {}  # of the cache, which it has locked
        self._host, self._held = host, held
        self._devices: dict[Target | None, tuple[Connection, Transfers]] = {}
        self._locked: dict[Target | None, bool] = {}
        held.callback(host.unlock)

    def connection(self, target: Target) -> Connection:
        return self._device(target)[0]

    def transfers(self, target: Target) -> Transfers:
        return self._device(target)[1]

    def take_turn(self, target: Target | None, progress: Progress) -> bool:
        """Waits for other jobs, and keeps the machine to the end. Returns whether it has a lock."""
        if _machine(target) not in self._locked:
            host = self.connection(target).agent if target else self._host
            name = target.host if target else "this machine"
            self._locked[_machine(target)] = self._wants_lock and self._lock(host, name, progress)
        return self._locked[_machine(target)]

    @contextlib.contextmanager
    def turn_here(self, progress: Progress) -> Iterator[None]:
        """Just for a build, so that jobs which measure on several devices can share a machine."""
        had_it = None in self._locked
        self.take_turn(None, progress)
        try:
            yield
        finally:
            if not had_it:
                self._host.unlock()
                del self._locked[None]

    def _device(self, target: Target) -> tuple[Connection, Transfers]:
        if _machine(target) not in self._devices:
            try:
                connection = self._held.enter_context(contextlib.closing(Connection(target)))
            except UsageError as error:  # its Python ran a moment ago, so the device has changed
                raise DeviceError(str(error)) from None
            self._devices[_machine(target)] = connection, Transfers(connection.agent)
        return self._devices[_machine(target)]

    def _lock(self, host: Host, name: str, progress: Progress) -> bool:
        state, text = host.lock(self.id, _who(), False)
        if state == machine_lock.BUSY:
            progress.stage(f"Waiting for {name}: it is taken by {text}")
            began = time.monotonic()
            state, text = host.lock(self.id, _who(), True)
            self.waited += time.monotonic() - began
        if text:
            progress.warn(f"jobs on {name} cannot take turns: {text}; see {LOCK_VARIABLE}")
        return state == machine_lock.HELD


def _machine(target: Target | None) -> Target | None:
    return target and structs.replace(target, python="")


def _wants_lock() -> bool:
    named = os.environ.get(LOCK_VARIABLE)
    if named and not machine_lock.is_off() and not (os.path.isabs(named) and os.path.isdir(named)):
        raise UsageError(
            f"{LOCK_VARIABLE} is {named!r}; set it to the full path of a folder, "
            f"or to {machine_lock.OFF}"
        )
    return not machine_lock.is_off()


def _who() -> str:
    try:
        user = getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        user = "someone"
    return f"{user}@{platform.node()}"
