"""Decides what `import paceline` means on a side.

Usually it is the worker's own copy. A project whose package has that name, as Paceline's has, must
get its own code instead, and must not replace the code that measures it. The worker's copy is then
imported as `_paceline`, and the functions that benchmark files call are set on the project's
package.
"""

from __future__ import annotations

import builtins
import os
import sys
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader

from paceline.worker.imports import guard, is_inside, read_rules

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from types import ModuleType
    from typing import Any

_NAME, _ALIAS = "paceline", "_paceline"
_PACKAGE = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
_BENCHMARK_API = {
    "benchmark": "definition",
    "fresh": "definition",
    "skip": "definition",
    "log_data": "logged",
}


def install_import_hooks() -> None:
    """Install the import guard, and the hooks that resolve the name `paceline`.

    Call this once, before any of the project's code runs.
    """
    rules = read_rules()
    home = _project_folder(rules)
    if home is None:
        guard()
        # If the project builds this package, an installed copy must not fill in for it.
        if _NAME not in rules["packages"]:
            sys.meta_path.append(_InstalledPacelineFinder())
        return
    for name in [name for name in sys.modules if name.partition(".")[0] == _NAME]:
        del sys.modules[name]
    finder = _NameClashFinder(home)
    sys.meta_path.insert(0, finder)
    import_module(f"{_ALIAS}.worker.imports").guard()
    sys.meta_path.remove(finder)
    sys.meta_path.insert(0, finder)  # it must come before the guard, which knows no such project


def _project_folder(rules: dict[str, Any]) -> str | None:
    """Return the folder of this side's build or sources that has a `paceline` package, if any."""
    built = rules["packages"].get(_NAME)
    folders = (
        [built] if built else [path for path in sys.path if is_inside(path, rules["snapshot"])]
    )
    return next((f for f in folders if os.path.isfile(os.path.join(f, _NAME, "__init__.py"))), None)


class _InstalledPacelineFinder:
    """Finds the modules that the worker's copy lacks in an installed Paceline.

    That lets a command benchmark run `paceline log`.
    """

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: Any = None
    ) -> ModuleSpec | None:
        if name.rpartition(".")[0] != _NAME:
            return None
        elsewhere = [entry for entry in sys.path if entry != os.path.dirname(_PACKAGE)]
        installed = PathFinder.find_spec(_NAME, elsewhere)
        return (
            PathFinder.find_spec(name, installed.submodule_search_locations or [])
            if installed
            else None
        )


class _NameClashFinder:
    """Finds the project's package as `paceline`, and the worker's copy as `_paceline`."""

    def __init__(self, home: str) -> None:
        self._home = home

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: Any = None
    ) -> ModuleSpec | None:
        loader: type[SourceFileLoader]
        if name == _NAME:
            spec, loader = PathFinder.find_spec(_NAME, [self._home]), _ProjectLoader
        elif name.partition(".")[0] == _ALIAS:
            spec = PathFinder.find_spec(name[1:], path or [os.path.dirname(_PACKAGE)])
            loader = _AliasLoader
        else:
            return None
        if spec is not None and spec.origin is not None:
            spec.name, spec.loader = name, loader(name, spec.origin)
        return spec


class _ProjectLoader(SourceFileLoader):
    """Loads the project's package, and sets the worker's `benchmark` and the like on it."""

    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        for name, home in _BENCHMARK_API.items():
            setattr(module, name, getattr(import_module(f"{_ALIAS}.worker.{home}"), name))


class _AliasLoader(SourceFileLoader):
    """Loads a module of the worker so that its imports of `paceline` get `_paceline`."""

    def exec_module(self, module: ModuleType) -> None:
        """Run the module with an `__import__` that maps `paceline` to `_paceline`."""
        vars(module)["__builtins__"] = {**vars(builtins), "__import__": _import_by_alias}
        super().exec_module(module)


def _import_by_alias(
    name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
) -> ModuleType:
    """Act as `__import__`, but take `from paceline...` to mean the worker's copy."""
    # An import without `from` comes from pickle or the like, on the project's behalf.
    if fromlist and not level and name.partition(".")[0] == _NAME:
        name = f"_{name}"
    return builtins.__import__(name, globals, locals, fromlist, level)
