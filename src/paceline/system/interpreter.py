"""Finds a Python interpreter, on this machine or a device, and describes it."""

import contextlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

import msgspec
from packaging.utils import canonicalize_name

from paceline.model.devices import Device, Target
from paceline.model.errors import UsageError
from paceline.system.installed_packages import installed_versions
from paceline.system.secrets import without_secrets
from paceline.system.ssh import Connection
from paceline.worker import interpreter_info
from paceline.worker.platforms.processes import PYTHON_PROGRAM, SCRIPTS_FOLDER

_OLDEST_VERSION = (3, 8)
_PROBE_SECONDS = 60


class Interpreter(msgspec.Struct, frozen=True):
    """A Python interpreter that workers can run in, on this machine or on a device."""

    executable: str
    version: str
    build: str
    site_packages: tuple[str, ...] = ()  # on this machine
    device: Device | None = None

    @property
    def target(self) -> Target | None:
        """Return the address of the device that it is on, or None for this machine."""
        return self.device.target if self.device else None

    def versions(self) -> dict[str, str]:
        """Return the version of each installed distribution, by canonical name."""
        if self.device:
            return {canonicalize_name(e.name): e.version for e in reversed(self.device.installs)}
        return installed_versions(self.site_packages)


def choose_interpreter(typed: str | None, configured: str | None, root: Path) -> Interpreter:
    """Return the interpreter that a flag or the config names, by its program or its environment.

    If neither names one, return that of the active environment, or else the one running Paceline.
    """
    named, relative_to = (typed, Path()) if typed else (configured, root)
    if named is None:
        active = os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX")
        return describe_interpreter((active and _python_in(Path(active))) or sys.executable)
    # Not resolved: a virtual environment's program is a link to another environment's.
    path = Path(os.path.abspath(relative_to / os.path.expanduser(named)))
    is_bare_name = os.path.basename(named) == named
    program = _python_in(path) or shutil.which(path) or (is_bare_name and shutil.which(named))
    if not program:
        raise UsageError(f"no Python at {named!r}; name an interpreter or an environment's folder")
    return describe_interpreter(program)


def _python_in(environment: Path) -> str | None:
    """Return the Python program in an environment's folder, if it has one."""
    places = (environment / SCRIPTS_FOLDER / PYTHON_PROGRAM, environment / PYTHON_PROGRAM)
    return next((str(place) for place in places if place.is_file()), None)


def describe_remote(target: Target) -> Interpreter:
    """Connect to a device, and return a description of the interpreter that `target` names."""
    with contextlib.closing(Connection(target)) as connection:
        found = connection.agent.describe()
    # Use the program's real path, so that two names for it give equal interpreters.
    own = msgspec.structs.replace(target, python=found["executable"])
    found["device"] |= {"target": msgspec.to_builtins(own), "env": connection.env}
    return msgspec.convert(found, Interpreter)


def describe_interpreter(program: str) -> Interpreter:
    """Run a Python program to learn its version and site folders, or raise `UsageError`."""
    try:
        done = subprocess.run(
            [program, "-I", interpreter_info.__file__],
            env=without_secrets(os.environ),  # an environment's .pth files run code
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_PROBE_SECONDS,
        )
        found = msgspec.json.decode(done.stdout.rstrip().rpartition(b"\n")[2], type=Interpreter)
    except subprocess.TimeoutExpired:
        raise UsageError(
            f"{program} timed out after {_PROBE_SECONDS} s in its start; check what its .pth "
            "files run, since no setting raises this limit"
        ) from None
    except (OSError, msgspec.DecodeError):
        found = None
    if found is None or tuple(map(int, found.version.split(".")[:2])) < _OLDEST_VERSION:
        raise UsageError(f"{program} does not run as Python 3.8 or later; name one that does")
    return found
