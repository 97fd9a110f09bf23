"""Decides what a search covers: whole packages, a framework's operators, or changed functions."""

import ast
import collections
import contextlib
import functools
import re
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from msgspec import Struct

from paceline.impact import file_kinds
from paceline.model.differences import Differences
from paceline.model.name_filter import NameFilter
from paceline.model.sides import Side
from paceline.worker.search.nodes import Call

_NOT_A_LIBRARY = re.compile(r"setup|conftest|noxfile|tests?|testing|bench(marks?)?|docs?|examples?")
_CHANGED_WEIGHT = 100.0  # of a changed function, where any other has one
_OWN_WEIGHT = 10  # of a call of the changed function itself, where one of a caller has one


class Scope(Struct, frozen=True, dict=True):
    """The functions to search."""

    packages: tuple[str, ...] = ()
    frameworks: tuple[str, ...] = ()  # whose operators are searched
    functions: NameFilter = NameFilter()  # by their dotted names
    changed: dict[int, str] = {}  # the changed functions to reach, by their probe
    callers: tuple[str, ...] = ()  # the public names through which tests reach the private ones
    watch: Path | None = None  # head's probes, if there are such functions
    only_changed: bool = False  # otherwise the functions that reach them are merely preferred

    @property
    def imports(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*self.packages, *self.frameworks)))

    @functools.cached_property
    def words(self) -> list[str]:
        """What the tests and examples that matter most are likely to mention."""
        names = [part for name in self.changed.values() for part in name.split(".")[1:][-2:]]
        asked = [keyword.rpartition(".")[2] for keyword in self.functions.keywords]
        for pattern in self.functions.regexes:  # its words, without those before a dot
            asked += re.findall(r"(?<!\\)\b\w+\b(?!\\\.)", pattern)
        found = [*names, *self.callers, *asked]
        return sorted({word.strip("_") for word in found if len(word.strip("_")) > 2})

    def is_mentioned(self, function: str) -> bool:
        """Return whether a dotted name has one of the `words` after its package."""
        return any(word in function.partition(".")[2] for word in self.words)

    def selects(self, function: str) -> bool:
        return self.functions.names(function)


def own_packages(side: Side) -> list[str]:
    """Return the packages and modules that the project offers to its users."""
    names = (name for name, folder in side.packages.items() if folder)
    return sorted(
        n for n in names if not _NOT_A_LIBRARY.fullmatch(n) and not file_kinds.is_test(f"{n}.py")
    )


def changed_code(differences: Differences) -> dict[int, str]:
    """Return the names of what differs outside the tests, by probe.

    A Python file counts by itself only if it differs outside its functions.
    """
    modules = {probe for watch in differences.watches for probe in watch.modules.values()}
    return {
        probe: item.name
        for probe, item in enumerate(differences.items)
        if (item.is_function or probe in modules or not item.file.endswith(".py"))
        and not file_kinds.is_test(item.file)
    }


def packages_with(
    differences: Differences, probes: Iterable[int], known: Collection[str]
) -> list[str]:
    """Return those of the `known` packages that hold these differences.

    A built library may lie anywhere, so with one among them all the packages count.
    """
    found = set()
    for item in (differences.items[probe] for probe in probes):
        is_python = item.file.endswith(".py")
        names = [item.name.partition(".")[0]] if is_python else Path(item.file).parts
        found |= set(known).intersection(names) or set(() if is_python else known)
    return sorted(found)


def callers(differences: Differences, probes: Collection[int]) -> tuple[str, ...]:
    """Return the public functions and classes that use a private changed function of their file."""
    found: set[str] = set()
    for path, functions in differences.watches[1].functions.items():
        private = {name.rpartition(".")[2] for name, probe in functions.items() if probe in probes}
        with contextlib.suppress(SyntaxError, ValueError, RecursionError):
            found |= _public_users(ast.parse(Path(path).read_bytes()), private)
    return tuple(sorted(found))


def _public_users(module: ast.Module, names: set[str]) -> set[str]:
    """Follow the private ones among `names` through a module's definitions, up to public ones."""
    mentioned = {
        each.name: {
            getattr(node, "id", None) or getattr(node, "attr", "") for node in ast.walk(each)
        }
        for each in module.body
        if isinstance(each, ast.FunctionDef | ast.ClassDef)
    }
    users: set[str] = set()
    while names := {name for name in names if re.match("_[^_]", name)}:
        names = {user for user, used in mentioned.items() if used & names} - users
        users |= names
    return {name for name in users if not name.startswith("_")}


def weights_of(reaching: Mapping[Call, set[int]], changed: Mapping[int, str]) -> dict[str, float]:
    """Give each changed function the same share of the time, among the functions that reach it."""
    by_probe = collections.defaultdict[int, dict[str, int]](dict)
    for seed, probes in reaching.items():
        for probe in probes:
            is_own = seed.function.rpartition(".")[2] == changed[probe].rpartition(".")[2]
            by_probe[probe][seed.function] = _OWN_WEIGHT if is_own else 1
    weights: dict[str, float] = {}
    for functions in by_probe.values():
        for name, part in functions.items():
            weights[name] = weights.get(name, 1) + _CHANGED_WEIGHT * part / sum(functions.values())
    return weights
