"""Finds the public names of a package's functions, classes and ready-made objects."""

from __future__ import annotations

import contextlib
import importlib
import pkgutil
import re
import sys
import time
from collections.abc import Iterable, Iterator
from types import ModuleType
from typing import Any, NamedTuple

from paceline.worker.imports import module_file

# Importing these may run a program or a build, and they hold nothing that users call.
_NOT_PUBLIC = re.compile(r"_.*|tests?|test_.*|testing|conftest|setup|distutils|bench(marks?)?")
_PLAIN = (type(None), bool, int, float, complex, str, bytes, tuple, list, dict, set, frozenset)
_MAX_DEPTH = 2  # of the modules below a package that are imported unasked
_MAX_IMPORT_SECONDS = 8.0


class PublicName(NamedTuple):
    """What a user writes for an object, and the module that has to be imported for that."""

    dotted: str
    module: str
    is_exported: bool = True  # by a package or the top module, and not only defined in a module


def is_within(name: str, packages: Iterable[str]) -> bool:
    """Return whether a dotted name is one of the packages, or lies below one."""
    return any(name == package or name.startswith(f"{package}.") for package in packages)


def find_name(value: Any) -> PublicName | None:
    """Return the shortest name that an object has in its own module or in a package above that."""
    if isinstance(value, ModuleType):
        return PublicName(value.__name__, value.__name__)
    # An object without a name may print as one, as `torch.float32` does.
    last = getattr(value, "__name__", None) or str(value).rpartition(".")[2][:100]
    home = getattr(value, "__module__", None) or type(value).__module__
    parts = home.split(".") if isinstance(home, str) and isinstance(last, str) else []
    for count in range(1, len(parts) + 1):
        module = ".".join(parts[:count])
        if getattr(sys.modules.get(module), "__dict__", {}).get(last) is value:
            return PublicName(f"{module}.{last}", module)
    return None


class PublicNames:
    """The names of everything that some packages offer, by the identity of each object."""

    def __init__(self, packages: list[str], also: Iterable[str] = ()) -> None:
        """Import the packages and their modules. The dotted names in `also` count as public."""
        self.packages = packages
        self.objects: dict[str, Any] = {}  # by name; this also keeps each identity valid
        self._names: dict[int, PublicName] = {}
        self._also = set(also)
        modules = [module for package in packages for module in _public_modules(package)]
        for module in sorted(modules, key=lambda each: each.__name__.count(".")):
            self.objects[module.__name__] = module
            self._add_members(module)
        for dotted in self._also:
            self._add_private(dotted)

    def own_name(self, value: object) -> PublicName | None:
        """Return an object's name if one of the packages offers it."""
        return self._names.get(id(value))

    def name(self, value: Any) -> PublicName | None:
        """Return the shortest name by which any imported module offers an object."""
        return self.own_name(value) or find_name(value)

    def is_searched(self, dotted: str) -> bool:
        """Return whether the function with this name is one to record."""
        if dotted in self._also:
            return True
        is_private = re.search(r"\._(?!_\w+__(\.|$))", dotted)
        return not is_private and is_within(dotted, self.packages)

    def _add_members(self, module: ModuleType) -> None:
        home = module.__name__
        top, listed = home.partition(".")[0], vars(module).get("__all__")
        is_package = "__path__" in vars(module) or home == top
        listed = set(map(str, listed)) if isinstance(listed, (list, tuple)) else set()
        # A package may offer more than it lists, through `from ... import *`.
        for name in sorted(listed.union(vars(module) if is_package or not listed else ())):
            with contextlib.suppress(Exception):  # a lazy attribute may fail to load
                value = getattr(module, name)
                if name.startswith("_") or isinstance(value, (ModuleType, *_PLAIN)):
                    continue
                origin = str(getattr(value, "__module__", None) or type(value).__module__)
                is_own = is_within(origin.lstrip("_"), [top if is_package else home])
                # A deprecated module may still hand out others' functions, each with a warning.
                if is_own or (name in listed and name in vars(module)):
                    self._add(value, PublicName(f"{home}.{name}", home, is_package))

    def _add(self, value: Any, name: PublicName) -> None:
        """Name an object, unless it has a name. Among aliases in one module, its own name wins."""
        known = self._names.get(id(value))
        is_own_name = name.dotted.rpartition(".")[2] == getattr(value, "__name__", None)
        if known is None or (is_own_name and known.module == name.module):
            self._names[id(value)] = name
        self.objects[name.dotted] = value

    def _add_private(self, dotted: str) -> None:
        home, _, last = dotted.rpartition(".")
        value = getattr(sys.modules.get(home), "__dict__", {}).get(last)
        if value is not None and id(value) not in self._names:
            self._add(value, PublicName(dotted, home, False))


def _public_modules(package: str) -> Iterator[ModuleType]:
    """Import a package, and yield it with its public modules, the shallowest first."""
    deadline = time.monotonic() + _MAX_IMPORT_SECONDS
    level = [importlib.import_module(package)]
    for depth in range(10):
        yield from level
        found = (
            f"{module.__name__}.{each.name}"
            for module in level
            for each in pkgutil.iter_modules(vars(module).get("__path__", []))
            if not _NOT_PUBLIC.fullmatch(each.name)
        )
        level = []
        for name in list(found):
            if depth < _MAX_DEPTH and time.monotonic() < deadline:
                with contextlib.suppress(Exception, SystemExit):
                    importlib.import_module(name)
            if name in sys.modules and module_file(sys.modules[name]):
                level.append(sys.modules[name])
