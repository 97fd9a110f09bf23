"""Finds the frames of a profile that run changed code, and the edited function behind each."""

import fnmatch
import functools
import os
import re
from typing import NamedTuple

from paceline.model.differences import Differences
from paceline.profiling.definitions import (
    Span,
    compiled_functions,
    is_cython,
    read_source,
    without_comments,
)
from paceline.profiling.edits import SourceDiff, hunks_in_span
from paceline.profiling.origins import Origin, Origins
from paceline.profiling.profiles import Frame
from paceline.profiling.symbols import function_name, library_name, unqualified_name


class SourceFunction(NamedTuple):
    """A compiled function in a source file that was edited, as head has it."""

    origin: Origin
    name: str  # as in `Span`
    words: frozenset[str]  # in its text
    is_edited: bool
    is_new: bool


class ChangedFunctions:
    """Matches the differences between the sides with the frames that the profiles have.

    A function that only one side has does not count: the changed function that calls it does.
    """

    def __init__(self, differences: Differences, origins: Origins, edits: SourceDiff) -> None:
        self._origins, self._edits, self._watches = origins, edits, differences.watches
        base, head = (
            {probe for file in watch.functions.values() for probe in file.values()}
            for watch in differences.watches
        )
        self._python = {probe for probe in base & head if differences.items[probe].is_function}
        by_side = [
            {probe for file in watch.libraries.values() for probe in file.functions.values()}
            for watch in differences.watches
        ]
        items = {probe: differences.items[probe] for probe in by_side[0] | by_side[1]}
        names = {probe: function_name(each.name, each.file) for probe, each in items.items()}
        self._differing = {names[probe] for probe in by_side[0] & by_side[1]}
        self._differing_or_new = set(names.values())
        self._compared = {library_name(each.file) for each in items.values()}
        self._python_frames: dict[Frame, bool] = {}
        self._sources: dict[Frame, SourceFunction | None] = {}

    def in_profiles(self) -> dict[Frame, Frame]:
        """Return the frames seen so far that run changed code, each with the function to blame.

        That is the frame itself, unless it only differs because an edited function is inlined.
        """
        own = [(f, origin) for f, origin in self._origins.of[1].items() if f in self._origins.own]
        for frame, origin in own:
            if frame.kind == "python" and frame not in self._python_frames:
                self._python_frames[frame] = self._is_changed_python(origin)
            elif frame.kind == "native" and frame not in self._sources:
                source = self._sources[frame] = self._source_of(frame, origin)
                self._origins.of[1][frame] = source.origin if source else origin
        found = {frame: frame for frame, is_changed in self._python_frames.items() if is_changed}
        blamed = ((frame, self._blamed_for(frame)) for frame in list(self._sources))
        return found | {frame: function for frame, function in blamed if function}

    def _is_changed_python(self, origin: Origin) -> bool:
        """Return whether a Python function was edited, or uses a constant that was."""
        span = origin.span
        if span is None or origin.other is None:
            return False
        watched = self._watches[1].functions.get(os.path.realpath(origin.path), {})
        if watched.get(span.name) in self._python or self._edits.changed_constants(origin):
            return True
        # A nested function is compared as a part of the one around it.
        is_nested = any(span.name.startswith(f"{name}.") for name in watched)
        return is_nested and _has_hunks(origin)

    @functools.cached_property
    def _functions(self) -> list[SourceFunction]:
        """All functions of the edited sources of compiled code."""
        found = []
        for file in self._edits.compiled:
            origin = self._origins.in_tree(1, file)
            before, after = read_source(origin.other or origin.path), read_source(origin.path)
            old_names = {span.name for span in compiled_functions(file, before)}
            old_code, lines = without_comments(before), after.split("\n")
            for span in compiled_functions(file, after):
                text, place = (
                    "\n".join(lines[span.first - 1 : span.last]),
                    origin._replace(span=span),
                )
                # Indentation is code in Cython, and so is the removal of a function's last lines.
                is_edited = is_cython(file) or without_comments(text) not in old_code
                is_edited = is_edited and _has_hunks(place, before, after)
                words = frozenset(re.findall(r"\w+", text))
                found.append(
                    SourceFunction(place, span.name, words, is_edited, span.name not in old_names)
                )
        return found

    def _source_of(self, frame: Frame, origin: Origin) -> SourceFunction | None:
        """Find a native function in the edited sources: by its line if known, or else by name."""
        if origin.span:
            return next((each for each in self._functions if each.origin == origin), None)
        is_compared = library_name(origin.shown) in self._compared
        if is_compared and frame.name not in self._differing_or_new:
            return None  # whatever has its name in an edited file, its instructions are the same
        matches = (each for each in self._functions if _is_named(frame.name, each.name))
        return max(matches, key=lambda f: (len(f.name.replace("*", "")), f.is_edited), default=None)

    def _blamed_for(self, frame: Frame) -> Frame | None:
        """Return the function whose edit has changed a native frame; None if it is unchanged."""
        source = self._sources[frame]
        if source and source.is_edited:
            return None if source.is_new else frame
        if frame.name not in self._differing:
            return None
        edited = [each for each in self._functions if each.is_edited and not each.is_new]
        if source:
            edited = [each for each in self._reachable(source) if each in edited]
        if len(edited) == 1:
            return self._frame_for(edited[0])
        # Cython compiles line numbers in, so an edit changes all the functions after it.
        return None if source and is_cython(source.origin.shown) and not edited else frame

    def _reachable(self, start: SourceFunction) -> list[SourceFunction]:
        """Return the functions of the edited sources that one may call, judging by their names."""
        found, words = [start], set(start.words)
        others = {f: unqualified_name(f.name) for f in self._functions if f != start}
        while called := [each for each, name in others.items() if _is_among(name, words)]:
            found += called
            words.update(word for each in called for word in each.words)
            others = {each: name for each, name in others.items() if each not in called}
        return found

    def _frame_for(self, function: SourceFunction) -> Frame:
        """Return the frame of a function, making one up if it only occurs inlined."""
        known = next((frame for frame, each in self._sources.items() if each == function), None)
        frame = known or Frame("native", function.name.strip("*"))
        self._origins.of[1].setdefault(frame, function.origin)
        self._origins.own.add(frame)
        return frame


def _is_named(symbol: str, pattern: str) -> bool:
    """Return whether a function's name in a profile fits its name in the source."""
    last = ".".join(symbol.split(".")[-2:]) if "." in pattern else unqualified_name(symbol)
    return fnmatch.fnmatchcase(last, pattern)


def _is_among(pattern: str, words: set[str]) -> bool:
    return bool(fnmatch.filter(words, pattern)) if "*" in pattern else pattern in words


def _has_hunks(origin: Origin, *texts: str) -> bool:
    """Return whether the diff touches a function. `texts` are its file's versions, if read."""
    assert origin.other
    before, after = texts or (read_source(origin.other), read_source(origin.path))
    return any(hunks_in_span(before, after, origin.span or Span("", 0, 0), "", ""))
