"""Disassembles the native functions that add most time, and aligns base's code with head's."""

import os
import re
from collections.abc import Container, Sequence

from paceline.model.explanations import Assembler, Instruction
from paceline.profiling.assembler import align_instructions, arithmetic_width, parse_instructions
from paceline.profiling.profiles import Profiles, Symbol, mean_by_key, sum_by_key
from paceline.profiling.programs import Unavailable, find_program, run_tool
from paceline.profiling.symbols import library_name, simplify_symbol
from paceline.system.workspace import Workspace

_MOST_FUNCTIONS = 3
_LEAST_SHARE = 0.1  # of the slowdown
_PAGE = 4096
_LARGEST = 2**18  # bytes of one function
_WITH_LINES_BELOW = 50 * 2**20  # reading a larger file's debug information takes long


class Disassembler:
    """Reads functions' instructions out of binaries, with nm and objdump."""

    def __init__(self, workspace: Workspace) -> None:
        """Find nm and objdump, or raise `Unavailable`."""
        nm, objdump = find_program("nm"), find_program("objdump")
        if not (nm and objdump):
            raise Unavailable("objdump and nm are needed; install binutils")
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
        base, head = (
            sum_by_key((simplify_symbol(k.name), s) for k, s in side.items()) for side in by_symbol
        )
        added = {n: s - base.get(n, 0) for n, s in head.items() if blamed is None or n in blamed}
        found = []
        for name in sorted(added, key=lambda n: -added[n])[:_MOST_FUNCTIONS]:
            if added[name] < _LEAST_SHARE * slowdown:
                break
            sides, library = [], ""
            for symbols, seconds in zip(by_symbol, hits, strict=True):
                named = [each for each in symbols if simplify_symbol(each.name) == name]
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
