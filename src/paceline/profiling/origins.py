"""Turns the frames that profilers report into ones that match across sides, with their source."""

import contextlib
import filecmp
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec import structs

from paceline.builds.sides import PreparedSide
from paceline.model.sides import Side
from paceline.profiling.definitions import Span, python_function_at, python_functions, read_source
from paceline.profiling.profiles import TIMED_CALLABLE, Frame, Stack
from paceline.profiling.symbols import is_interpreter, library_name, simplify_symbol

_WORKER = re.compile(r"[/\\]paceline[/\\]worker[/\\]")
_LOOPS = re.compile(r"[/\\]paceline[/\\]worker[/\\](loops|inspection[/\\]script)\.py$")
_IMPORT_ROOT = re.compile(r".*/(site-packages|dist-packages|runtime|lib/python[\d.]+t?|Lib)/")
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
        self._sources = {
            os.path.basename(name) for each in prepared for name in each.source.tree.contents
        }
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
            self.of[side].setdefault(frame, origin)
            if is_own:
                self.own.add(frame)
        return self._frames[side][call]

    def source_line(self, side: int, call: RawFrame) -> str:
        """Return the text of the line that a raw frame is at; empty if it cannot be read."""
        lines = read_source(self._locate(side, call)[0].path).split("\n")
        return lines[call.line - 1].strip()[:_MOST_NAME] if 0 < call.line <= len(lines) else ""

    def _make_frame(self, side: int, call: RawFrame) -> tuple[Frame, Origin, bool]:
        """Return a raw frame's named frame, its origin, and whether it is own code."""
        origin, is_own = self._locate(side, call)
        if not call.is_python:
            name = simplify_symbol(call.name) or f"unnamed code in {library_name(call.file)}"
            return Frame("native", name[:_MOST_NAME]), origin, is_own
        if call.file not in self._spans:
            self._spans[call.file] = python_functions(read_source(origin.path))
        span = python_function_at(self._spans[call.file], call.name, call.line)
        module = re.sub(r"^src/|(/__init__)?\.py$|^<frozen |>$", "", origin.shown).lstrip("<")
        name = f"{module.replace('/', '.')}.{span.name if span else call.name}"
        return Frame("python", name[:_MOST_NAME]), origin._replace(span=span), is_own

    def _locate(self, side: int, call: RawFrame) -> tuple[Origin, bool]:
        """Find a raw frame's file on this machine, and return it with whether it is own code."""
        this_side, other_side = self._sides[side], self._sides[1 - side]
        if not call.file or call.file.startswith("<"):
            return Origin(Path(), call.file), False
        if call.line and not call.is_python:  # a source file, where it was compiled
            name = os.path.basename(call.file)
            return Origin(Path(call.file), name), name in self._sources
        path = this_side.remote.to_local(Path(call.file)) if this_side.remote else Path(call.file)
        path = (this_side.root / path).resolve()
        if path.is_relative_to(this_side.snapshot):
            below = path.relative_to(this_side.snapshot)
            shown = (
                path.relative_to(this_side.root) if path.is_relative_to(this_side.root) else below
            )
            return Origin(path, shown.as_posix(), other=other_side.snapshot / below), True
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
