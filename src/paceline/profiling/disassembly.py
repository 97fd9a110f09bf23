"""Disassembles the native functions that add most time, and aligns base's code with head's."""

import difflib
import itertools
import os
import re
from collections.abc import Container, Iterator, Mapping, Sequence

from msgspec import structs

from paceline.model.explanations import Assembler, Instruction
from paceline.profiling.profiles import Profiles, Symbol, mean_by_key, sum_by_key
from paceline.profiling.symbols import function_name, library_name, simplify_symbol
from paceline.profiling.tools import ToolUnavailable, find_program, run_tool
from paceline.system.workspace import Workspace

_MOST_FUNCTIONS = 3
_LEAST_SHARE = 0.1  # of the slowdown
_PAGE = 4096
_LARGEST = 2**18  # bytes of one function
_WITH_LINES_BELOW = 50 * 2**20  # reading a larger file's debug information takes long

Row = tuple[Instruction | None, Instruction | None]
_LINE = re.compile(r"\s*([0-9a-f]+):\t(.*)")
_SOURCE = re.compile(r"(?:\S*/)?([^/\s]+:\d+)( \(discriminator \d+\))?")
_TARGET = re.compile(r"\b([0-9a-f]+) <(.*?)(\+0x[0-9a-f]+)?>$")
_HOT_SHARE = 0.01  # of the function's time on that side
_CONTEXT_LINES, _MOST_ROWS = 6, 300
_SCALAR = re.compile(
    r"v?(add|sub|mul|div|sqrt|m(in|ax)|fn?m(add|sub)\d*)s[sd]\b|f(add|sub|mul|div|madd) [sd]"
)
_PACKED = re.compile(
    r"(v?(add|sub|mul|div|sqrt|m(in|ax)|fn?m(add|sub)\d*)p[sd]|v?p(add|sub|mul|m(in|ax))\w+)\b"
)
_WIDTHS = {"zmm": "512-bit vectors", "ymm": "256-bit vectors", "xmm": "128-bit vectors"}


class Disassembler:
    """Reads functions' instructions out of binaries, with nm and objdump."""

    def __init__(self, workspace: Workspace) -> None:
        """Find nm and objdump, or raise `ToolUnavailable`."""
        nm, objdump = find_program("nm"), find_program("objdump")
        if not (nm and objdump):
            raise ToolUnavailable("objdump and nm are needed; install binutils")
        self._nm, self._objdump, self._workspace = nm, objdump, workspace
        self._tables: dict[str, str] = {}

    def hottest(
        self, pairs: Sequence[Profiles], slowdown: float, blamed: Container[str] | None
    ) -> list[Assembler]:
        """Return aligned listings of the few native functions that add most to the `slowdown`.

        If `blamed` is given, only functions with those names are considered.
        """
        hits = [mean_by_key(pair[side].instructions for pair in pairs) for side in (0, 1)]
        by_symbol = [sum_by_key((symbol, s) for (symbol, _), s in side.items()) for side in hits]
        base, head = (sum_by_key((_name_of(k), s) for k, s in side.items()) for side in by_symbol)
        added = {n: s - base.get(n, 0) for n, s in head.items() if blamed is None or n in blamed}
        found = []
        for name in sorted(added, key=lambda n: -added[n])[:_MOST_FUNCTIONS]:
            if added[name] < _LEAST_SHARE * slowdown:
                break
            sides, library = [], ""
            for symbols, seconds in zip(by_symbol, hits, strict=True):
                named = [each for each in symbols if _name_of(each) == name]
                symbol = max(named, key=symbols.__getitem__, default=None)
                offsets = {at: s for (each, at), s in seconds.items() if each == symbol}
                sides.append(self._disassemble(symbol, offsets) if symbol else [])
                library = library_name(symbol.library) if symbol else library
            before, after = map(arithmetic_width, sides)
            remark = f"it computes on {after} on head, and on {before} on base"
            if rows := align_instructions(*sides):
                times = base.get(name, 0.0), head[name]
                differs = bool(before and after and before != after)
                found.append(Assembler(name, library, times, tuple(rows), remark * differs))
        return found

    def _disassemble(self, symbol: Symbol, seconds: dict[int, float]) -> list[Instruction]:
        """Return a function's instructions with their `seconds`; none if nm does not list it."""
        name, within = simplify_symbol(symbol.name), f"{symbol.start % _PAGE:03x}"
        # perf gives offsets in the file, and those agree with addresses within a page.
        rows = re.findall(
            rf"(?m)^(\w+{within}) (\w+) [TtWwi] (.*)", self._symbol_table(symbol.library)
        )
        for start, size, _ in (row for row in rows if simplify_symbol(row[2]) == name):
            first, length = int(start, 16), min(int(size, 16), _LARGEST)
            options = ["-d", "-C", "--no-show-raw-insn"]
            options += ["-l"] * (os.path.getsize(symbol.library) < _WITH_LINES_BELOW)
            options += [f"--start-address={first}", f"--stop-address={first + length}"]
            listing = run_tool([self._objdump, *options, symbol.library], self._workspace)
            return parse_instructions(listing, seconds)
        return []

    def _symbol_table(self, library: str) -> str:
        """Return nm's list of a library's symbols, or of its dynamic ones if it is stripped."""
        if library not in self._tables:
            argv = [self._nm, "-S", "-C", "-p", "--defined-only", library]
            table = run_tool(argv, self._workspace)
            self._tables[library] = table or run_tool([*argv, "-D"], self._workspace)
        return self._tables[library]


def _name_of(symbol: Symbol) -> str:
    return function_name(symbol.name, symbol.library)


def parse_instructions(listing: str, seconds: Mapping[int, float]) -> list[Instruction]:
    """Parse objdump's `listing` of a function. `seconds` has the time at each offset in it."""
    rows, source = [], ""
    for line in listing.split("\n"):
        if found := _LINE.fullmatch(line):
            rows.append((int(found[1], 16), found[2], source))
        elif found := _SOURCE.fullmatch(line):
            source = found[1]
    first, last = (rows[0][0], rows[-1][0]) if rows else (0, 0)
    return [
        Instruction(_without_addresses(text, at, first, last), seconds.get(at - first, 0.0), source)
        for at, text, source in rows
    ]


def _without_addresses(text: str, at: int, first: int, last: int) -> str:
    """Rewrite the instruction at address `at` without addresses, which differ between any builds.

    A jump within the function, which spans `first` to `last`, becomes "back" or "ahead".
    """

    def describe_target(found: re.Match[str]) -> str:
        address = int(found[1], 16)
        if first <= address <= last:
            return "back" if address <= at else "ahead"
        return f"<{simplify_symbol(found[2])}>"

    text = " ".join(re.split(r"\s+(?:#|//)\s", text)[0].split())
    return _TARGET.sub(describe_target, re.sub(r"-?0x[0-9a-f]+\(%rip\)", "(%rip)", text))[:120]


def align_instructions(base: Sequence[Instruction], head: Sequence[Instruction]) -> list[Row]:
    """Set the hot parts of base's and head's instructions side by side, as a diff does.

    They are matched by mnemonic alone, since a small edit renames many registers.
    """
    parts = [list(_hot_parts(side)) for side in (base, head)]
    words = [[each.text.partition(" ")[0] if each else "" for each in side] for side in parts]
    rows: list[Row] = []
    for _, i, j, k, m in difflib.SequenceMatcher(
        None, words[0], words[1], autojunk=False
    ).get_opcodes():
        rows += itertools.zip_longest(parts[0][i:j], parts[1][k:m])
    return rows[:_MOST_ROWS]


def scale_listing(listing: Assembler, seconds: tuple[float, float]) -> Assembler:
    """Return the listing with its times scaled to add up to base's and head's `seconds`.

    A page then gives the same figures for a function's instructions as for its cause.
    """

    def scale(each: Instruction | None, side: int) -> Instruction | None:
        factor = seconds[side] / (listing.seconds[side] or 1.0)
        return each and structs.replace(each, seconds=factor * each.seconds)

    rows = tuple((scale(base, 0), scale(head, 1)) for base, head in listing.rows)
    return structs.replace(listing, seconds=seconds, rows=rows)


def _hot_parts(instructions: Sequence[Instruction]) -> Iterator[Instruction | None]:
    """Yield the instructions that take time, and those near them, with None for each gap."""
    least = _HOT_SHARE * sum(each.seconds for each in instructions)
    hot = [n for n, each in enumerate(instructions) if each.seconds > least]
    shown = sorted(
        {n for centre in hot for n in range(centre - _CONTEXT_LINES, centre + _CONTEXT_LINES + 1)}
    )
    previous = -1
    for index in (n for n in shown if 0 <= n < len(instructions)):
        yield from [None] * (index > previous + 1)
        yield instructions[index]
        previous = index


def arithmetic_width(instructions: Sequence[Instruction]) -> str:
    """Return what the hot code computes on, such as "256-bit vectors"; empty if unclear."""
    weights: dict[str, float] = {}
    for index, each in enumerate(instructions):
        width = "scalars" if _SCALAR.match(each.text) else ""
        if _PACKED.match(each.text):
            width = next((w for name, w in _WIDTHS.items() if name in each.text), "")
        elif re.match(r"f?(add|sub|mul|mla|div) v\d+\.", each.text):
            width = _WIDTHS["xmm"]
        if width:  # a sample lands on an instruction soon after the slow one
            near = instructions[max(0, index - 2) : index + 4]
            weights[width] = weights.get(width, 0) + sum(n.seconds for n in near)
    best = max(weights, key=weights.__getitem__, default="")
    total = sum(each.seconds for each in instructions)
    return best if best and weights[best] > max(0.2 * total, 0.7 * sum(weights.values())) else ""
