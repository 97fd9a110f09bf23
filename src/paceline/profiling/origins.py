"""Turns the frames that profilers report into ones that match across sides, with their source."""

import collections
import contextlib
import filecmp
import itertools
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec import structs

from paceline.builds.sides import PreparedSide
from paceline.model.sides import Side
from paceline.profiling.definitions import (
    Span,
    compiled_functions,
    python_function_at,
    python_functions,
    read_source,
)
from paceline.profiling.profiles import TIMED_CALLABLE, Frame, Stack
from paceline.profiling.symbols import function_name, is_interpreter, library_name

_WORKER = re.compile(r"[/\\]paceline[/\\]worker[/\\]")
_LOOPS = re.compile(r"[/\\]paceline[/\\]worker[/\\](loops|inspection[/\\]script)\.py$")
_IMPORT_ROOT = re.compile(r".*/(site-packages|dist-packages|runtime|lib/python[\d.]+t?|Lib)/")
_INTERPRETER_HEADERS = re.compile(r"/include/python[\d.]+t?/|/site-packages/")
_NOT_BUILT = (".py", ".md", ".rst")
_MOST_NAME = 200


class RawFrame(NamedTuple):
    """A frame as a profiler reports it. Native code has no line, or one in a non-Python file."""

    name: str  # empty where it has no symbol
    file: str
    line: int = 0

    @property
    def is_python(self) -> bool:
        return bool(self.line) and (self.file.endswith(".py") or self.file.startswith("<"))


class Origin(NamedTuple):
    """Where a frame's code is defined."""

    path: Path
    shown: str  # the path for reports: relative to the project, or to the import path
    span: Span | None = None
    other: Path | None = None  # where the other side has that file


class Origins:
    """Names both sides' frames alike, and records where each is defined. Side 0 is base.

    `of` has each side's origins by frame. `own` has the frames of *own* code: code that is the
    project's, or that differs between the sides.
    """

    def __init__(self, prepared: Sequence[PreparedSide], sides: Sequence[Side]) -> None:
        # Profilers report some paths with their links resolved, and some without.
        self._sides = [
            structs.replace(each, root=each.root.resolve(), snapshot=each.snapshot.resolve())
            for each in sides
        ]
        self._sites = [
            ([each.built.environment.site.resolve()] if each.built else [])
            + [Path(site).resolve() for site in each.source.interpreter.site_packages]
            for each in prepared
        ]
        self._sources: list[dict[str, list[str]]] = []  # each side's files, by their last name
        for each in prepared:
            self._sources.append(collections.defaultdict(list))
            for name in each.source.tree.contents:
                self._sources[-1][os.path.basename(name)].append(name)
        base, head = (each.source for each in prepared)
        edited = {name for name, _ in base.tree.contents.items() ^ head.tree.contents.items()}
        rebuilt = prepared[1].built and not all(
            name.endswith(_NOT_BUILT) and not name.endswith("setup.py") for name in edited
        )
        self.binaries_differ = bool(rebuilt) or base.interpreter != head.interpreter  # or might
        self._frames: list[dict[RawFrame, Frame]] = [{}, {}]
        self._spans: dict[str, list[Span]] = {}
        self.of: list[dict[Frame, Origin]] = [{}, {}]
        self.own: set[Frame] = set()

    def timed(self, side: int, calls: Sequence[RawFrame]) -> Stack | None:
        """Return the stack below the timed loop, or None for calls outside it, as in a set-up."""
        loops = [n for n, call in enumerate(calls) if _LOOPS.search(call.file)]
        if not loops or calls[loops[-1]].name == "arguments":
            return None
        return self.stack(side, calls[loops[-1] + 1 :]) or (TIMED_CALLABLE,)

    def stack(self, side: int, calls: Iterable[RawFrame]) -> Stack:
        """Convert raw frames to a stack, without the interpreter, the worker or recursion."""
        frames: list[Frame] = []
        last_file = ""
        for call in calls:
            unnamed_part = not call.name and call.file == last_file
            if unnamed_part or is_interpreter(call.file) or _WORKER.search(call.file):
                continue
            frame, last_file = self.frame(side, call), call.file
            if frames[-1:] != [frame]:  # recursion, or a comprehension
                frames.append(frame)
        return tuple(frames)

    def frame(self, side: int, call: RawFrame) -> Frame:
        """Convert one raw frame, and record its origin and whether it is own code."""
        if call not in self._frames[side]:
            frame, origin, is_own = self._make_frame(side, call)
            self._frames[side][call] = frame
            known = self.of[side].setdefault(frame, origin)
            if origin.span and not known.span:
                self.of[side][frame] = origin
            if is_own:
                self.own.add(frame)
        return self._frames[side][call]

    def source_line(self, side: int, call: RawFrame) -> str:
        """Return the text of the line that a raw frame is at; empty if it cannot be read."""
        lines = read_source(self._locate(side, call)[0].path).split("\n")
        return lines[call.line - 1].strip()[:_MOST_NAME] if 0 < call.line <= len(lines) else ""

    def is_own_library(self, side: int, library: str) -> bool:
        """Return whether a binary is the project's, or differs between the sides."""
        return self._locate(side, RawFrame("", library))[1]

    def source_file(self, side: int, compiled_at: str) -> str | None:
        """Return the file of a side's tree that a path in debug information stands for, if any.

        Builds happen elsewhere, so the paths are matched by their endings.
        """
        parts = os.path.normpath(compiled_at).split(os.sep)[::-1]

        def shared(name: str) -> int:
            both = zip(parts, name.split("/")[::-1], strict=False)
            return len(list(itertools.takewhile(lambda pair: pair[0] == pair[1], both)))

        if compiled_at.startswith("/usr/") or _INTERPRETER_HEADERS.search(compiled_at):
            return None
        return max(self._sources[side].get(parts[0], ()), key=shared, default=None)

    def in_tree(self, side: int, file: str, span: Span | None = None) -> Origin:
        """Return the origin of a file, given by its path from the top of a side's tree."""
        this_side = self._sides[side]
        path = this_side.snapshot / file
        shown = path.relative_to(this_side.root) if path.is_relative_to(this_side.root) else file
        return Origin(path, Path(shown).as_posix(), span, self._sides[1 - side].snapshot / file)

    def _make_frame(self, side: int, call: RawFrame) -> tuple[Frame, Origin, bool]:
        """Return a raw frame's named frame, its origin, and whether it is own code."""
        origin, is_own = self._locate(side, call)
        if not call.is_python:
            name = function_name(call.name, call.file)
            name = name or f"unnamed code in {library_name(call.file)}"
            if call.line and is_own:
                origin = origin._replace(span=self._compiled_function_at(origin, call.line))
            return Frame("native", name[:_MOST_NAME]), origin, is_own
        if call.file not in self._spans:
            self._spans[call.file] = python_functions(read_source(origin.path))
        span = python_function_at(self._spans[call.file], call.name, call.line)
        module = re.sub(r"^src/|(/__init__)?\.py$|^<frozen |>$", "", origin.shown).lstrip("<")
        name = f"{module.replace('/', '.')}.{span.name if span else call.name}"
        return Frame("python", name[:_MOST_NAME]), origin._replace(span=span), is_own

    def _compiled_function_at(self, origin: Origin, line: int) -> Span:
        """Return the function around a line, or that line alone, as where a macro defines one."""
        if (key := str(origin.path)) not in self._spans:
            self._spans[key] = compiled_functions(origin.shown, read_source(origin.path))
        around = (each for each in self._spans[key] if each.first <= line <= each.last)
        return next(around, Span("", line, line))

    def _locate(self, side: int, call: RawFrame) -> tuple[Origin, bool]:
        """Find a raw frame's file on this machine, and return it with whether it is own code."""
        this_side = self._sides[side]
        if not call.file or call.file.startswith("<"):
            return Origin(Path(), call.file), False
        if call.line and not call.is_python:  # a source file, where it was compiled
            if file := self.source_file(side, call.file):
                return self.in_tree(side, file), True
            return Origin(Path(call.file), os.path.basename(call.file)), False
        path = this_side.remote.to_local(Path(call.file)) if this_side.remote else Path(call.file)
        path = (this_side.root / path).resolve()
        if path.is_relative_to(this_side.snapshot):
            return self.in_tree(side, path.relative_to(this_side.snapshot).as_posix()), True
        for site in self._sites[side]:
            if path.is_relative_to(site):
                below = path.relative_to(site)
                places = (each / below for each in self._sites[1 - side])
                other = next(filter(Path.exists, places), None)
                in_project = below.parts[0].partition(".")[0] in this_side.packages
                is_own = in_project or not _same_content(path, other)
                return Origin(path, below.as_posix(), other=other), is_own
        root = _IMPORT_ROOT.match(path.as_posix())
        return Origin(path, path.as_posix()[root.end() :] if root else path.name), False


def _same_content(path: Path, other: Path | None) -> bool:
    """Return whether both files exist and have the same bytes."""
    with contextlib.suppress(OSError):
        return other is not None and (path.samefile(other) or filecmp.cmp(path, other, False))
    return False
