"""Finds copies of the project that are installed in an interpreter.

Such a copy is the same on both sides, so it must never be what they import.
"""

import contextlib
import importlib.metadata
import json
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import unquote, urlparse

from packaging.utils import canonicalize_name

from paceline.system.interpreter import Interpreter
from paceline.worker.installs import importable_names


def own_names(interpreters: Sequence[Interpreter], project: str, checkout: Path) -> frozenset[str]:
    """What can be imported from distributions that have the project's name or came from it."""
    on_devices = (each for one in interpreters if one.device for each in one.device.installs)
    names = {n for e in on_devices if canonicalize_name(e.name) == project for n in e.packages}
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
