"""Decides what a search covers: whole packages, a framework's operators, or changed functions."""

import re
from collections.abc import Collection, Iterable
from pathlib import Path

from msgspec import Struct

from paceline.impact import file_kinds
from paceline.model.differences import Differences
from paceline.model.naming import name_contains
from paceline.model.sides import Side

_NOT_A_LIBRARY = re.compile(r"setup|conftest|noxfile|tests?|testing|bench(marks?)?|docs?|examples?")


class Scope(Struct, frozen=True):
    """The functions to search."""

    packages: tuple[str, ...] = ()
    frameworks: tuple[str, ...] = ()  # whose operators are searched
    keywords: tuple[str, ...] = ()
    changed: dict[int, str] = {}  # the changed functions to reach, by their probe
    watch: Path | None = None  # head's probes, if there are such functions
    only_changed: bool = False  # otherwise the functions that reach them are merely preferred

    @property
    def imports(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*self.packages, *self.frameworks)))

    @property
    def words(self) -> list[str]:
        """What the tests and examples that matter most are likely to mention."""
        names = [part for name in self.changed.values() for part in name.split(".")[1:][-2:]]
        found = [*names, *(keyword.rpartition(".")[2] for keyword in self.keywords)]
        return sorted({word.strip("_") for word in found if len(word.strip("_")) > 2})

    def selects(self, function: str) -> bool:
        return not self.keywords or any(name_contains(function, each) for each in self.keywords)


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
