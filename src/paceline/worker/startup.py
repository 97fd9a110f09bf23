"""Copied as `sitecustomize`, so that every Python process of a side gets the import guard."""

from __future__ import annotations

import os
import sys

# The modules that the guard loaded, which a benchmark that times imports must unload first.
imported: set[str] = set()


def _start() -> None:
    """Install the import hooks, then run any `sitecustomize` that this one hides."""
    before = set(sys.modules)
    from importlib.machinery import PathFinder
    from importlib.util import module_from_spec

    from paceline.worker.name_clash import install_import_hooks

    install_import_hooks()
    imported.update(name for name in set(sys.modules) - before if "paceline" not in name)
    here = os.path.dirname(__file__)
    shadowed = PathFinder.find_spec("sitecustomize", [path for path in sys.path if path != here])
    if shadowed is not None and shadowed.loader is not None:
        shadowed.loader.exec_module(module_from_spec(shadowed))


if __name__ == "sitecustomize":
    _start()
