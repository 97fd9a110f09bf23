"""The folders that benchmark files come from, and how a case says which file is its own."""

from pathlib import Path

from msgspec import Struct

from paceline.model.naming import DEFAULT_TIMEOUT
from paceline.worker import protocol

_END_OF_KEY = "//"  # which no path has


class SuiteFolder(Struct, frozen=True):
    """Each has processes of its own, since two of them may be packages of one name."""

    path: Path
    files: dict[str, str]  # below it, each with the style that it is written in
    package: str = ""  # that it is imported as
    prefix: str = ""  # of its benchmarks' names, ending in a dot; for another repository's
    root: Path | None = None  # of that repository's copy
    timeout: float = DEFAULT_TIMEOUT  # for a benchmark that sets none
    configured: bool = False  # named in the config, not merely found
    problem: str = ""  # why that repository cannot be had


def folder_key(prefix: str, style: str) -> str:
    """Empty for the project's benchmarks folder."""
    return "" if (prefix, style) == ("", protocol.OWN) else f"{prefix}{style}"


def file_in(key: str, name: str) -> str:
    return f"{key}{_END_OF_KEY}{name}" if key else name


def split_file(file: str) -> tuple[str, str]:
    """The folder's key, and the path below that folder."""
    key, _, name = file.rpartition(_END_OF_KEY)
    return key, name


def module_name(file: str) -> str:
    """What the names of a file's benchmarks start with."""
    key, name = split_file(file)
    prefix, dot, style = key.rpartition(".")
    if style != protocol.PYTEST:
        name = name.removeprefix(protocol.SUITE_MARK).removesuffix(".py").replace("/", ".")
    return prefix + dot + name.removesuffix(".__init__")
