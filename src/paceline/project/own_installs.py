"""Finds copies of the project that are installed in an interpreter.

Such a copy is the same on both sides, so it must never be what they import.
"""

import contextlib
import importlib.metadata
import json
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import unquote, urlparse

from packaging.utils import canonicalize_name

from paceline.project.interpreter import Interpreter

MODULE_SUFFIXES = (".py", ".so", ".pyd")


def importable_names(distribution: importlib.metadata.Distribution) -> set[str]:
    """Its top-level modules and regular packages."""
    return {
        file.parts[0].partition(".")[0]
        for file in distribution.files or ()
        if file.parts[1:] == ("__init__.py",)
        or (len(file.parts) == 1 and file.suffix in MODULE_SUFFIXES)
    }


def own_names(interpreters: Iterable[Interpreter], project: str, checkout: Path) -> frozenset[str]:
    """What can be imported from distributions that have the project's name or came from it."""
    names: set[str] = set()
    for site in {site for interpreter in interpreters for site in interpreter.site_packages}:
        for info in Path(site).glob("*.dist-info"):
            origin = _origin(info)
            named = canonicalize_name(info.name.partition("-")[0]) == project
            if named or (origin and origin.is_relative_to(checkout) and origin.is_dir()):
                names |= importable_names(importlib.metadata.PathDistribution(info))
    return frozenset(name for name in names if not name.startswith("_"))


def _origin(info: Path) -> Path | None:
    with contextlib.suppress(OSError, ValueError, KeyError):
        url = urlparse(json.loads((info / "direct_url.json").read_bytes())["url"])
        return Path(unquote(url.path)).resolve() if url.scheme == "file" else None
    return None
