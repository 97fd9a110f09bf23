"""Installs modules in place of another tool's, so that its suites import without that tool."""

from __future__ import annotations

import importlib.util
import sys
from importlib.machinery import ModuleSpec
from typing import Any


def install_stub_modules(modules: dict[str, dict[str, Any]]) -> None:
    """Install modules with the given contents, by dotted name, each package before its modules.

    If the real tool is installed, its other modules can still be imported.
    """
    top = next(iter(modules))
    if getattr(sys.modules.get(top), "_paceline_stub", False):
        return
    installed = importlib.util.find_spec(top)
    folders = list(installed.submodule_search_locations or ()) if installed else []
    for name, contents in modules.items():
        spec = ModuleSpec(name, None, is_package=True)
        spec.submodule_search_locations = [f + name[len(top) :].replace(".", "/") for f in folders]
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        vars(module).update(contents, _paceline_stub=True)
        parent, _, last = name.rpartition(".")
        if parent:
            setattr(sys.modules[parent], last, module)
