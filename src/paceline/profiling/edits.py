"""What differs between the sides: the diff of a function, and packages, settings and flags."""

import difflib
import functools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from msgspec import structs

from paceline.builds.side_notes import differing_versions, package_versions
from paceline.builds.sides import PreparedSide
from paceline.model.causes import Difference, Hunk
from paceline.profiling.definitions import Span, is_compiled_source, read_source
from paceline.profiling.origins import Origin
from paceline.profiling.profiles import Frame
from paceline.profiling.symbols import unqualified_name
from paceline.sources.trees import Tree, changed_files

_MOST_HUNKS, _MOST_LINES, _LONGEST_LINE = 2, 8, 160
_MOST_FILES = 500

LineChange = tuple[int, int, list[str]]  # head's first and last line, and the lines of the diff

_BUILD_FILE = re.compile(
    r"(^|/)(setup\.(py|cfg)|pyproject\.toml|CMakeLists\.txt|[^/]*\.(cmake|mk|bzl)|meson\.(build|options)"
    r"|(GNU)?[Mm]akefile[^/]*|Cargo\.toml|build[^/]*\.(rs|sh|py)|BUILD(\.bazel)?|\.bazelrc|paceline\.toml)$"
)
_FLAG = re.compile(r"(?<![\w/.-])(?:-(?:O\w*|[fm][\w=+.-]{2,}|[DU]\w[\w=.]*)|/(?:O\w+|arch:\w+))")
_LONGEST_VALUE = 200


@functools.lru_cache(maxsize=64)
def changed_lines(before: str, after: str) -> list[LineChange]:
    """Return the runs of lines that differ between two texts, except those that are blank."""
    old, new = before.split("\n"), after.split("\n")
    found = []
    for kind, i, j, k, m in difflib.SequenceMatcher(None, old, new).get_opcodes():
        if kind != "equal" and "".join([*old[i:j], *new[k:m]]).strip():
            lines = [*(f"-{line}" for line in old[i:j]), *(f"+{line}" for line in new[k:m])]
            found.append((k + (m > k), m, lines))  # a removal counts for the line above it
    return found


def hunks_in_span(before: str, after: str, span: Span, file: str, function: str) -> Iterator[Hunk]:
    """Yield the changes within head's lines `span`, cut short and without docstring edits."""
    for first, last, lines in changed_lines(before, after):
        is_prose = first in span.docstring and last in span.docstring
        if first <= span.last and span.first <= last and not is_prose:
            removed = [line for line in lines if line[0] == "-"][: _MOST_LINES // 2]
            added = [line for line in lines if line[0] == "+"]
            added = added[max(0, span.first - first) : span.last - first + 1]
            shown = [
                line.rstrip().expandtabs(4)[:_LONGEST_LINE]
                for line in (*removed, *added)[:_MOST_LINES]
            ]
            yield Hunk(file, max(first, span.first), function, tuple(shown))


class SourceDiff:
    """Finds the lines of the diff between base and head that belong to profiled functions."""

    def __init__(self, base: Tree, head: Tree) -> None:
        self._base, self._head = base, head
        # The edited sources of compiled code, by their paths from the top of the tree.
        self.compiled = list(filter(is_compiled_source, changed_files(base, head)))[:_MOST_FILES]

    def touching(self, frames: Sequence[tuple[Frame, Origin | None]]) -> tuple[Hunk, ...]:
        """Return the hunks in the first of `frames`, innermost first, that was edited.

        If none was, return the changed constants that one of them uses.
        """
        below: list[str] = []
        for frame, origin in frames:
            if found := list(self._hunks_in_function(frame, origin)):
                # A caller's lines that name the function below it are the likeliest to matter.
                found.sort(key=lambda hunk: not any(n in "".join(hunk.lines) for n in below))
                return tuple(found[:_MOST_HUNKS])
            below.append(unqualified_name(frame.name))
        return next(filter(None, (self.changed_constants(origin) for _, origin in frames)), ())

    def among(self, frames: Iterable[tuple[Frame, Origin]]) -> tuple[Hunk, ...]:
        """Return the hunks in any of these functions, or none if they are too many to be a hint."""
        found = [
            hunk for frame, origin in frames for hunk in self._hunks_in_function(frame, origin)
        ]
        return tuple(found) if len(found) <= _MOST_HUNKS else ()

    def in_compiled_sources(self) -> tuple[Hunk, ...]:
        """Return all edits to compiled code, such as to a macro, unless they are too many."""
        found: list[Hunk] = []
        for file in self.compiled if len(self.compiled) <= _MOST_HUNKS else ():
            before, after = (read_source(tree.snapshot / file) for tree in (self._base, self._head))
            whole, shown = Span("", 1, after.count("\n") + 1), file.removeprefix(self._head.prefix)
            found += hunks_in_span(before, after, whole, shown, shown.rpartition("/")[2])
        return tuple(found) if len(found) <= _MOST_HUNKS else ()

    def changed_constants(self, origin: Origin | None) -> tuple[Hunk, ...]:
        """Return the edits to top-level names of a function's file that the function uses."""
        if not (origin and origin.span and origin.other):
            return ()
        before, after = read_source(origin.other), read_source(origin.path)
        body = " ".join(after.split("\n")[origin.span.first - 1 : origin.span.last])
        words, whole = set(re.findall(r"\w+", body)), Span("", 1, after.count("\n") + 1)
        found = [
            structs.replace(hunk, function=name)
            for hunk in hunks_in_span(before, after, whole, origin.shown, "")
            for name in re.findall(r"(?m)^\+(\w+)\s*[:=]", "\n".join(hunk.lines))[:1]
            if name in words
        ]
        return tuple(found[:_MOST_HUNKS])

    def _hunks_in_function(self, frame: Frame, origin: Origin | None) -> Iterator[Hunk]:
        """Yield a function's hunks, if its place in the source is known."""
        if origin and origin.span and origin.other:
            texts = read_source(origin.other), read_source(origin.path)
            yield from hunks_in_span(*texts, origin.span, origin.shown, frame.name)


def environment_differences(
    sides: Sequence[PreparedSide], settings: Sequence[Mapping[str, str]]
) -> list[Difference]:
    """Return the compiler flags, package versions and settings that differ between the sides.

    `settings` has each side's variables, without secrets, and what its worker reported.
    """
    before, after = map(package_versions, sides)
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
        before, after = changed_flags(*(read_source(tree.snapshot / file) for tree in trees))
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
