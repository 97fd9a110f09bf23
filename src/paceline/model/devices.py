"""Devices: other machines that run the workers, and are reached through ssh."""

import re
from pathlib import Path

from msgspec import Struct

from paceline.model.errors import PacelineError, UsageError

# No part can start with a dash, or hold anything that a shell or ssh's own config would act on.
_ADDRESS = re.compile(
    r"ssh://(?:(?P<user>\w[\w.@-]*)@)?(?:(?P<name>\w[\w.-]*)|\[(?P<ip>[0-9a-f:.]+(?:%\w+)?)\])"
    r"(?::(?P<port>\d{1,5}))?/?",
    re.ASCII | re.IGNORECASE,
)


class DeviceError(PacelineError, ConnectionError):
    """A device could not be reached or used.

    This is no `MeasurementError`, since that would be stored as a failure of the measured commit.
    """


class Target(Struct, frozen=True):
    """The ssh address of a device, and the Python to run there."""

    host: str
    user: str | None
    port: int | None
    python: str  # as the user named it


class Machine(Struct, frozen=True):
    """The hardware and operating system of a machine."""

    kind: str
    system: str
    processor: str
    cores: int
    memory: int | None
    gpus: tuple[tuple[str, str], ...]  # each one's name and driver


class Install(Struct, frozen=True):
    """A distribution that is installed on a device, with its top-level packages."""

    name: str
    version: str
    packages: tuple[str, ...]
    content: str  # a digest of its files


class Device(Struct, frozen=True):
    """A device's machine and environment, as one of its interpreters reports them."""

    target: Target
    machine: Machine
    binary_format: str | None
    installs: tuple[Install, ...]
    flavours: tuple[str, ...]
    env: dict[str, str]  # the variables of a login shell there


class RemoteFolders(Struct, frozen=True):
    """Where a side's folders are copied to on a device."""

    target: Target
    folders: dict[Path, Path]  # each local folder, with its copy on the device

    def to_remote(self, path: Path) -> Path:
        """Translate a local path to the device's; one outside the copied folders stays as it is."""
        for original, copy in self.folders.items():
            if path.is_relative_to(original):
                return copy / path.relative_to(original)
        return path

    def to_local(self, path: Path) -> Path:
        """Translate a path on the device to the local one that it was copied from."""
        return RemoteFolders(
            self.target, {copy: own for own, copy in self.folders.items()}
        ).to_remote(path)


def parse_target(typed: str, python: str | None) -> Target:
    """Parse the value of `--target`. `python` is the device's interpreter, by default python3."""
    found = _ADDRESS.fullmatch(typed.strip())
    if found is None or not 0 < int(found["port"] or 22) < 2**16:
        # What was typed is not repeated, since it may hold a password.
        raise UsageError(
            "--target takes ssh://[USER@]HOST[:PORT], such as ssh://pi@board; "
            "keys and other options go in ~/.ssh/config"
        )
    port = int(found["port"]) if found["port"] else None
    return Target(found["name"] or found["ip"], found["user"], port, python or "python3")
