"""What all the workspaces of one command share: machine locks and connections to devices."""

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
from paceline.system.device_sync import DeviceSync
from paceline.system.ssh import Connection
from paceline.worker import machine_lock
from paceline.worker.host import Host
from paceline.worker.machine_lock import JOB_VARIABLE, LOCK_VARIABLE


class JobResources:
    """The machine locks, device connections and cache entries that one command holds.

    In every method, a target of None stands for this machine.
    """

    def __init__(self, host: Host, exit_stack: contextlib.ExitStack, progress: Progress) -> None:
        self.progress = progress
        self._is_locking_on = _is_locking_on()
        self.id = os.environ.get(JOB_VARIABLE) or secrets.token_hex(8)
        self.seconds_waited = 0.0  # seconds spent waiting for other jobs
        self.cache_entries: dict[tuple[str, str], Path] = {}  # those that it keeps locked
        self._host, self._exit_stack = host, exit_stack
        self._devices: dict[Target | None, tuple[Connection, DeviceSync]] = {}
        self._has_lock: dict[Target | None, bool] = {}
        exit_stack.callback(host.unlock)

    def connection(self, target: Target) -> Connection:
        """Return the connection to a device, opening it on first use."""
        return self._connect(target)[0]

    def device_sync(self, target: Target) -> DeviceSync:
        """Return the object that sends files to a device, connecting to it on first use."""
        return self._connect(target)[1]

    def lock_machine(self, target: Target | None, progress: Progress) -> bool:
        """Wait for other jobs to leave a machine, and lock it until this command ends.

        Return whether the lock is held. It is not if locking is turned off or impossible.
        """
        if _machine_key(target) not in self._has_lock:
            host = self.connection(target).agent if target else self._host
            name = target.host if target else "this machine"
            self._has_lock[_machine_key(target)] = self._is_locking_on and self._wait_for_lock(
                host, name, progress
            )
        return self._has_lock[_machine_key(target)]

    @contextlib.contextmanager
    def local_machine_locked(self, progress: Progress) -> Iterator[None]:
        """Lock this machine for a build only, so that jobs for several devices can share it."""
        was_locked = None in self._has_lock
        self.lock_machine(None, progress)
        try:
            yield
        finally:
            if not was_locked:
                self._host.unlock()
                del self._has_lock[None]

    def _connect(self, target: Target) -> tuple[Connection, DeviceSync]:
        """Return a device's connection and file sender, creating them on first use."""
        if _machine_key(target) not in self._devices:
            try:
                connection = self._exit_stack.enter_context(contextlib.closing(Connection(target)))
            except UsageError as error:  # its Python ran a moment ago, so the device has changed
                raise DeviceError(str(error)) from None
            self._devices[_machine_key(target)] = connection, DeviceSync(connection.agent)
        return self._devices[_machine_key(target)]

    def _wait_for_lock(self, host: Host, name: str, progress: Progress) -> bool:
        """Take a host's machine lock, announcing any wait, and return whether it is held."""
        state, text = host.lock(self.id, _user_at_host(), False)
        if state == machine_lock.BUSY:
            progress.stage(f"Waiting for {name}: it is taken by {text}")
            began = time.monotonic()
            state, text = host.lock(self.id, _user_at_host(), True)
            self.seconds_waited += time.monotonic() - began
            progress.step("Starting")
        if text:
            progress.warn(f"jobs on {name} cannot take turns: {text}; see {LOCK_VARIABLE}")
        return state == machine_lock.HELD


def _machine_key(target: Target | None) -> Target | None:
    """Return the target without its interpreter, so that one device has one key."""
    return target and structs.replace(target, python="")


def _is_locking_on() -> bool:
    """Return whether jobs should lock their machine; raise `UsageError` on a bad setting."""
    named = os.environ.get(LOCK_VARIABLE)
    if named and not machine_lock.is_off() and not (os.path.isabs(named) and os.path.isdir(named)):
        raise UsageError(
            f"{LOCK_VARIABLE} is {named!r}; set it to the full path of a folder, "
            f"or to {machine_lock.OFF}"
        )
    return not machine_lock.is_off()


def _user_at_host() -> str:
    """Return `user@host` for this process, which waiting jobs show as the lock's holder."""
    try:
        user = getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        user = "someone"
    return f"{user}@{platform.node()}"
