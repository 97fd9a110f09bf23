"""Finds out what is installed in an interpreter's folders, without importing any of it."""

from __future__ import annotations

import contextlib
import hashlib
import re
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from importlib.metadata import Distribution

MODULE_SUFFIXES = (".py", ".so", ".pyd")


def importable_names(distribution: Distribution) -> set[str]:
    """Return the names of a distribution's top-level modules and regular packages."""
    return _top_level_names(distribution.files or ())


def _top_level_names(files: Iterable[PurePosixPath]) -> set[str]:
    """Return the top-level modules and regular packages among installed files."""
    return {
        file.parts[0].partition(".")[0]
        for file in files
        if file.parts[1:] == ("__init__.py",)
        or (len(file.parts) == 1 and file.suffix in MODULE_SUFFIXES)
    }


def distributions(sites: Iterable[str]) -> list[dict[str, Any]]:
    """Return the name, version, packages and content digest of each distribution in `sites`.

    They are in the order of the import path. This is for a parent that cannot read the folders.
    """
    import importlib.metadata

    found = []
    for each in importlib.metadata.distributions(path=list(sites)):
        if each.read_text("METADATA") or each.read_text("PKG-INFO"):
            rows = (each.read_text("RECORD") or "").splitlines()
            shallow = (row.partition(",")[0] for row in rows if row.count("/") < 2)
            names = sorted(_top_level_names(map(PurePosixPath, shallow)))
            prefixes = tuple(f"{name}{end}" for name in names for end in ("/", "."))
            code = sorted(
                row for row in rows if row.startswith(prefixes) and "__pycache__" not in row
            )
            content = hashlib.sha256("\n".join(code).encode()).hexdigest()
            name, version = (str(each.metadata[key] or "") for key in ("Name", "Version"))
            found.append({"name": name, "version": version, "packages": names, "content": content})
    return found


def build_variants(sites: Iterable[str]) -> list[str]:
    """Return words such as `mkl` or `cuda12`, for builds that a version does not tell apart."""
    return [word for site in sites for word in _site_flavours(Path(site))]


def _site_flavours(site: Path) -> Iterator[str]:
    """Yield PyTorch's GPU platform and any BLAS other than OpenBLAS, in one folder."""
    torch = _read_or_empty(site / "torch/version.py")
    for name, major in re.findall(r"(?m)^(cuda|hip)\b[^=\n]*= *['\"](\d+)", torch):
        yield f"{name.replace('hip', 'rocm')}{major}"
    numpy = _read_or_empty(site / "numpy/__config__.py")
    if re.search(r"\"name\": *\"mkl|blas_mkl_info *= *\{'", numpy):
        yield "mkl"
    # conda chooses the BLAS outside of any Python package.
    for record in site.glob("../../../conda-meta/libblas-*_*.json"):
        blas = record.stem.rpartition("_")[2]
        if blas != "openblas":
            yield blas


def _read_or_empty(path: Path) -> str:
    with contextlib.suppress(OSError):
        return path.read_text(encoding="utf-8", errors="replace")
    return ""
