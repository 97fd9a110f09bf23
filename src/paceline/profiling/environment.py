"""The packages, settings and compiler flags that differ between the sides."""

import re
from collections.abc import Iterator, Mapping, Sequence

from paceline.builds.side_notes import differing_versions, versions_of
from paceline.builds.sides import PreparedSide
from paceline.model.causes import Difference
from paceline.profiling.definitions import text_of
from paceline.profiling.edits import changed_files, changed_lines

_BUILD_FILE = re.compile(
    r"(^|/)(setup\.(py|cfg)|pyproject\.toml|CMakeLists\.txt|[^/]*\.(cmake|mk|bzl)|meson\.(build|options)"
    r"|(GNU)?[Mm]akefile[^/]*|Cargo\.toml|build[^/]*\.(rs|sh|py)|BUILD(\.bazel)?|\.bazelrc|paceline\.toml)$"
)
_FLAG = re.compile(r"(?<![\w/.-])(?:-(?:O\w*|[fm][\w=+.-]{2,}|[DU]\w[\w=.]*)|/(?:O\w+|arch:\w+))")
_LONGEST_VALUE = 200


def differences(
    sides: Sequence[PreparedSide], settings: Sequence[Mapping[str, str]]
) -> list[Difference]:
    """Return the compiler flags, package versions and settings that differ between the sides.

    `settings` has each side's variables, without secrets, and what its worker reported.
    """
    before, after = map(versions_of, sides)
    found = [
        Difference(name, before.get(name, ""), after.get(name, ""))
        for name in differing_versions(before, after)
    ]
    names = sorted({name for name, _ in settings[0].items() ^ settings[1].items()})
    found += [
        Difference(name, *(side.get(name, "")[:_LONGEST_VALUE] for side in settings))
        for name in names
    ]
    return [*_flag_differences(*sides), *found]


def _flag_differences(base: PreparedSide, head: PreparedSide) -> Iterator[Difference]:
    """Yield the compiler flags that changed in each edited build file."""
    trees = base.source.tree, head.source.tree
    for file in filter(_BUILD_FILE.search, changed_files(*trees)):
        before, after = changed_flags(*(text_of(tree.snapshot / file) for tree in trees))
        if before or after:
            yield Difference(f"flags in {file}", before[:_LONGEST_VALUE], after[:_LONGEST_VALUE])


def changed_flags(before: str, after: str) -> tuple[str, str]:
    """Return the compiler flags that an edit of a build file removes, and those that it adds."""
    lines = [line for _, _, each in changed_lines(before, after) for line in each]
    old, new = (
        dict.fromkeys(f for line in lines if line[0] == sign for f in _FLAG.findall(line[1:]))
        for sign in "-+"
    )
    return " ".join(f for f in old if f not in new), " ".join(f for f in new if f not in old)
