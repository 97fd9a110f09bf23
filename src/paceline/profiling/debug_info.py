"""Adds source lines and inlined functions to native samples, from the binaries' debug data."""

import collections
import contextlib
import functools
import os
import re
from collections.abc import Iterator, Sequence

from paceline.profiling.origins import Origins, RawFrame
from paceline.profiling.perf import Sample
from paceline.profiling.symbols import simplify_symbol, unqualified_name
from paceline.profiling.tools import ToolUnavailable, find_program, run_tool
from paceline.system.workspace import Workspace

_LARGEST = 200 * 2**20  # reading a larger file's debug information takes too long
_MOST_ADDRESSES = 5000  # of one binary at a time, the most frequent first
_TEXT_SECTION = re.compile(r" \.text +\w+ +(\w+) +\w+ +(\w+)")
_LOCATION = re.compile(r"(.*):(\d+)( \(discriminator \d+\))?")


class DebugInfo:
    """Looks up the addresses that were sampled in own binaries, with addr2line."""

    def __init__(self, origins: Origins, workspace: Workspace) -> None:
        self._origins, self._workspace = origins, workspace
        self._shifts: dict[str, int | None] = {}  # by binary; see `_shift`
        self._known: dict[tuple[str, int], list[RawFrame]] = {}  # by binary and offset
        self.inlined: set[str] = set()  # the names of the functions that were found inlined

    def with_sources(self, side: int, samples: Sequence[Sample]) -> list[Sample]:
        """Return a side's samples, with the source file and line for calls of the project's code.

        A function that was inlined gets a call of its own. Without debug information, or without
        binutils, the samples stay as they are.
        """
        wanted: dict[str, collections.Counter[int]] = collections.defaultdict(collections.Counter)
        for sample in samples:
            for call, offset in zip(sample.calls, sample.offsets, strict=True):
                if call.name and (call.file, offset) not in self._known:
                    wanted[call.file][offset] += 1
        for library, counts in wanted.items():
            with contextlib.suppress(ToolUnavailable, OSError):
                self._look_up(side, library, [n for n, _ in counts.most_common(_MOST_ADDRESSES)])

        @functools.cache
        def expanded(call: RawFrame, offset: int) -> list[RawFrame]:
            return self._expand(side, call, offset)

        return [
            each._replace(
                calls=tuple(
                    inner
                    for call, offset in zip(each.calls, each.offsets, strict=True)
                    for inner in expanded(call, offset)
                )
            )
            for each in samples
        ]

    def _expand(self, side: int, call: RawFrame, offset: int) -> list[RawFrame]:
        """Return a call with its source, followed by the project's functions inlined there."""
        outer, *inner = self._known.get((call.file, offset)) or [RawFrame("", "")]
        names = {unqualified_name(simplify_symbol(each.name)) for each in (outer, call)}
        if len(names) > 1:  # the address was not understood, or identical functions were merged
            return [call]
        if outer.line and self._origins.source_file(side, outer.file):
            call = outer._replace(name=call.name)
        inner = [each for each in inner if each.line and self._origins.source_file(side, each.file)]
        self.inlined.update(self._origins.frame(side, each).name for each in inner)
        return [call, *inner]

    def _look_up(self, side: int, library: str, offsets: Sequence[int]) -> None:
        """Find the functions and lines at these offsets, if the binary is own and knows them."""
        if library not in self._shifts:
            self._shifts[library] = None
            self._shifts[library] = self._shift(side, library)
        shift, program = self._shifts[library], find_program("addr2line")
        if shift is not None and program:
            addresses = [f"{offset + shift:x}" for offset in offsets]
            text = run_tool([program, "-afiC", "-e", library, *addresses], self._workspace)
            for address, frames in parse_locations(text):
                self._known[library, address - shift] = frames

    def _shift(self, side: int, library: str) -> int | None:
        """Return how far code's addresses are above its offsets in a binary; None to skip it."""
        objdump = find_program("objdump")
        is_own = self._origins.is_own_library(side, library)
        if not (objdump and is_own and os.path.getsize(library) < _LARGEST):
            return None
        sections = run_tool([objdump, "-h", library], self._workspace)
        text = _TEXT_SECTION.search(sections)
        return int(text[1], 16) - int(text[2], 16) if text and "debug_line" in sections else None


def parse_locations(text: str) -> Iterator[tuple[int, list[RawFrame]]]:
    """Parse the output of `addr2line -afi` into each address's functions, the outermost first."""
    _, *parts = re.split(r"(?m)^0x([0-9a-f]+)\n", text)
    for address, block in zip(parts[::2], parts[1::2], strict=True):
        lines = block.split("\n")
        frames = [
            RawFrame(name, found[1], int(found[2])) if found else RawFrame(name, "")
            for name, found in zip(lines[::2], map(_LOCATION.fullmatch, lines[1::2]), strict=False)
        ]
        yield int(address, 16), frames[::-1]
