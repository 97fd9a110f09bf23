"""Finds copies of the project that are already installed in an interpreter.

Such a copy is the same on both sides, so a side must not import it in place of its own sources.
"""

import contextlib
import importlib.metadata
import json
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import unquote, urlparse

from packaging.utils import canonicalize_name

from paceline.sources.trees import Tree
from paceline.system.folders import digest
from paceline.system.installed_packages import distributions, importable_names
from paceline.system.interpreter import Interpreter


def installed_project_modules(
    interpreters: Sequence[Interpreter], project: str, checkout: Path
) -> frozenset[str]:
    """Return the importable names of the project's installed copies.

    A distribution is such a copy if it has the project's name or was installed from `checkout`.
    """
    on_devices = (each for one in interpreters if one.device for each in one.device.installs)
    names = {n for e in on_devices if canonicalize_name(e.name) == project for n in e.packages}
    for site in {site for interpreter in interpreters for site in interpreter.site_packages}:
        for info in Path(site).glob("*.dist-info"):
            origin = _installed_from(info)
            named = canonicalize_name(info.name.partition("-")[0]) == project
            if named or (origin and origin.is_relative_to(checkout) and origin.is_dir()):
                names |= importable_names(importlib.metadata.PathDistribution(info))
    return frozenset(name for name in names if not name.startswith("_"))


def _installed_from(info: Path) -> Path | None:
    """Return the local path that a `.dist-info` folder says its package was installed from."""
    with contextlib.suppress(OSError, ValueError, KeyError):
        url = urlparse(json.loads((info / "direct_url.json").read_bytes())["url"])
        return Path(unquote(url.path)).resolve() if url.scheme == "file" else None
    return None


def installed_copy_digest(interpreter: Interpreter, tree: Tree) -> str | None:
    """Return a digest of the interpreter's copy of the tree's packages, or None if it has none."""
    if interpreter.device:
        own = (
            e for e in interpreter.device.installs if tree.packaging.packages.keys() & e.packages
        )
        return next((each.content for each in own), None)
    names = tuple(f"{name}{end}" for name in tree.packaging.packages for end in ("/", ".py,"))
    if not any(
        (Path(site) / n.rstrip("/,")).exists() for site in interpreter.site_packages for n in names
    ):
        return None
    records = (
        found.read_text("RECORD") or ""
        for found in distributions(interpreter.site_packages).values()
    )
    rows = [row for record in records for row in record.splitlines() if row.startswith(names)]
    return digest(sorted(row for row in rows if "__pycache__" not in row)) if rows else None
