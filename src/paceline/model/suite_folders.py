"""The folders that benchmark files come from, and the names by which cases refer to those files."""

from pathlib import Path

from msgspec import Struct

from paceline.model.naming import DEFAULT_TIMEOUT
from paceline.worker import protocol

_END_OF_KEY = "//"  # which no path has


class SuiteFolder(Struct, frozen=True):
    """A folder of benchmark files.

    Each has workers of its own, since two folders may be packages of the same name.
    """

    path: Path
    files: dict[str, str]  # below it, each with the style that it is written in
    package: str = ""  # that it is imported as
    prefix: str = ""  # of its benchmarks' names, ending in a dot; for another repository's
    root: Path | None = None  # of that repository's copy
    timeout: float = DEFAULT_TIMEOUT  # for a benchmark that sets none
    configured: bool = False  # named in the config, not merely found
    problem: str = ""  # why that repository cannot be had


def folder_key(prefix: str, style: str) -> str:
    """Return the key of a folder among a side's folders. It is "" for the project's own."""
    return "" if (prefix, style) == ("", protocol.OWN) else f"{prefix}{style}"


def file_in(key: str, name: str) -> str:
    """Return the `Case.file` for the file `name` in the folder with this key."""
    return f"{key}{_END_OF_KEY}{name}" if key else name


def split_file(file: str) -> tuple[str, str]:
    """Split a `Case.file` into its folder's key and its path below that folder."""
    key, _, name = file.rpartition(_END_OF_KEY)
    return key, name


def module_name(file: str) -> str:
    """Return the name with which the names of a file's benchmarks start."""
    key, name = split_file(file)
    prefix, dot, style = key.rpartition(".")
    if style != protocol.PYTEST:
        name = name.removeprefix(protocol.SUITE_MARK).removesuffix(".py").replace("/", ".")
    return prefix + dot + name.removesuffix(".__init__")


def name_start(file: str) -> str:
    """Return `module_name`, followed by what separates it from the rest of a benchmark's name."""
    is_pytest = split_file(file)[0].rpartition(".")[2] == protocol.PYTEST
    return module_name(file) + ("::" if is_pytest else ".")
