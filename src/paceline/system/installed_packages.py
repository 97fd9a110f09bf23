"""Reads which Python packages are installed in some folders, without importing any of them.

The parts that a device needs too are implemented in `worker`, and are exported from here.
"""

import importlib.metadata
import re
from collections.abc import Iterable, Iterator

from packaging.utils import canonicalize_name

from paceline.worker import installs
from paceline.worker.installs import MODULE_SUFFIXES as MODULE_SUFFIXES
from paceline.worker.installs import importable_names as importable_names

_NAME, _VERSION = (re.compile(rf"(?im)^{field}:[ \t]*(.*\S)") for field in ("Name", "Version"))


def distributions(folders: Iterable[str]) -> dict[str, importlib.metadata.Distribution]:
    """Return the distributions installed in these folders, by canonical name.

    If two folders have the same one, the first wins, as on the import path.
    """
    return {name: distribution for name, _, distribution in _read_distributions(folders)}


def installed_versions(folders: Iterable[str]) -> dict[str, str]:
    """Return the version of each distribution installed in these folders, by canonical name."""
    return {name: version for name, version, _ in _read_distributions(folders)}


def _read_distributions(
    folders: Iterable[str],
) -> Iterator[tuple[str, str, importlib.metadata.Distribution]]:
    """Yield the canonical name, the version and the object of each installed distribution.

    The headers are read directly, because `Distribution.name` and `.version` each parse the whole
    metadata file, README included.
    """
    seen = set()
    for found in importlib.metadata.distributions(path=list(folders)):
        text = found.read_text("METADATA") or found.read_text("PKG-INFO") or ""
        headers = text.partition("\n\n")[0]
        name, version = (field.search(headers) for field in (_NAME, _VERSION))
        if name and (canonical := canonicalize_name(name[1])) not in seen:
            seen.add(canonical)
            yield canonical, version[1] if version else "", found


def installed_flavours(folders: Iterable[str]) -> list[str]:
    """Return the builds of numeric libraries, such as `mkl`, that the installed files reveal."""
    return installs.build_variants(folders)
