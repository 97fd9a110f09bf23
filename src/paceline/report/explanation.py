"""The causes of a slowdown, and a whole explanation, on the terminal and as Markdown."""

import itertools
from collections.abc import Iterator, Sequence

from paceline.model.causes import Cause, Difference, Digest
from paceline.model.explanations import Assembler, Explanation, Instruction, Operator
from paceline.model.units import format_count, format_duration, format_value, plural
from paceline.report import wording
from paceline.report.markdown_parts import code, code_block, folded, table_row
from paceline.report.streams import align_columns

REMAINDER = "everything else"  # the row that makes the shown causes add up
_MOST_SHOWN, _LONGEST_REMARKS = 5, 80
_NOTABLE = 0.05  # a smaller share of system time, or rise in page faults, is not worth a line
_MOST_OPERATORS, _MOST_DIFFERENCES, _MOST_INSTRUCTIONS = 15, 12, 40


def describe_method(explanation: Explanation) -> str:
    """Say how many pairs and which profilers the explanation used, and how long it took."""
    took = f"took {format_duration(explanation.seconds)}"
    if not explanation.flames:
        return f"{plural(explanation.results[0].pairs, 'pair')}; {took}"
    profilers = " and ".join(explanation.profilers)
    return f"{plural(explanation.pairs, 'pair')}, profiled by {profilers}; {took}"


def describe_system_use(explanation: Explanation) -> list[str]:
    """Return a sentence on both sides' page faults and system time, if either is notable."""
    faults, system, timed = explanation.page_faults, explanation.system_time, explanation.results[0]
    if not (faults and system and timed.head):
        return []
    are_faults_alike = abs(faults[1] - faults[0]) < max(1.0, _NOTABLE * faults[0])
    if are_faults_alike and max(system) < _NOTABLE * timed.head:
        return []
    counts = " → ".join(format_count(round(each, 1)) for each in faults)
    seconds = " → ".join(format_value(each, "s") for each in system)
    return [f"A call has {counts} page faults, and about {seconds} of system time."]


def causes_and_savings(explanation: Explanation) -> list[Cause]:
    """Return what takes more time, then what takes less, then what holds more memory."""
    return sorted((*explanation.causes, *explanation.savings), key=lambda c: c.kind == "memory")


def with_remainder(shown: Sequence[Cause]) -> list[Cause]:
    """Return the causes that a report shows, with a row for the rest of the time and the memory."""
    rows: list[Cause] = []
    for is_memory, group in itertools.groupby(shown, lambda cause: cause.kind == "memory"):
        rows += (causes := list(group))
        first, rest = causes[0], 1 - sum(cause.share or 0.0 for cause in causes)
        if first.share and f"{abs(rest):.0%}" != "0%":
            seconds, size = (rest * each / first.share for each in (first.seconds, first.bytes))
            rows.append(Cause(REMAINDER, "memory" if is_memory else "", seconds, rest, bytes=size))
    return rows


def operator_cells(operator: Operator) -> list[str]:
    """Return an operator's table row, in the order of `OPERATOR_HEADER`."""
    (base, head), (before, after) = operator.seconds, operator.kernels
    remark = f"{before or 'default'} → {after or 'default'}" if before != after else after
    if not all(operator.calls) and any(operator.calls):
        remark = "only on head" if operator.calls[1] else "only on base"
    calls = " → ".join(dict.fromkeys(f"{count:.4g}" for count in operator.calls))
    times = format_value(base, "s"), format_value(head, "s"), format_signed(head - base)
    return [operator.name, operator.shapes, *times, calls, remark]


OPERATOR_HEADER = ("operator", "inputs", "base", "head", "change", "calls", "kernel")


def explanation_lines(explanation: Explanation) -> Iterator[str]:
    """Yield the terminal report of `paceline explain`."""
    base, head = explanation.base, explanation.head
    assert base and head
    yield f"base  {wording.describe_side(base, head)}"
    yield f"head  {wording.describe_side(head, base)}"
    yield from (f"case  {explanation.case}", "")
    times = [cause for cause in explanation.causes if cause.kind != "memory"]
    memory = [cause for cause in explanation.causes if cause.kind == "memory"]
    sections = {
        "Slower on head (time added to each call, and share of the slowdown)": cause_lines(
            [*times[:_MOST_SHOWN], *explanation.savings[:3]] if times else []
        ),
        "More memory in use at the peak": cause_lines(
            memory[:_MOST_SHOWN], hunks=0 if times else 2
        ),
        "The environments differ": map(
            describe_difference, explanation.environment[:_MOST_DIFFERENCES]
        ),
    }
    for title, lines in sections.items():
        if indented := [f"  {line}" for line in lines]:
            yield from (f"{title}:", *indented, "")
    notes = [*describe_system_use(explanation), *explanation.notes]
    yield from (*notes, *[""] * bool(notes))
    yield f"{explanation.summary} ({describe_method(explanation)})"


def instruction_share(instruction: Instruction | None, total: float) -> str:
    """Format an instruction's share of its function's `total` time; empty if negligible."""
    portion = instruction.seconds / total if instruction and total else 0.0
    return f"{portion:.0%}" if portion >= 0.005 else ""


def _assembler_lines(listing: Assembler) -> list[str]:
    """Return a function's first instructions as a table, with base's beside head's."""
    rows = [["", "base", "", "head"]]
    for row in listing.rows[:_MOST_INSTRUCTIONS]:
        cells = [
            (instruction_share(each, total), each.text[:50] if each else "" if any(row) else "...")
            for each, total in zip(row, listing.seconds, strict=True)
        ]
        rows.append([*cells[0], *cells[1]])
    return [line.rstrip() for line in align_columns(rows, numeric=(0, 2))]


def _markdown_sections(explanation: Explanation) -> Iterator[str]:
    base, head = explanation.base, explanation.head
    assert base and head
    yield f"### Paceline: {code(explanation.case)}"
    yield code(explanation.summary)
    yield (
        f"{code(wording.describe_side(head, base))} against "
        f"{code(wording.describe_side(base, head))}: {describe_method(explanation)}."
    )
    yield from markdown_causes(causes_and_savings(explanation))
    yield from describe_system_use(explanation)
    if explanation.environment:
        yield "The environments differ:"
        yield "\n".join(
            f"- {code(describe_difference(d))}" for d in explanation.environment[:_MOST_DIFFERENCES]
        )
    if explanation.operators:
        cells = (
            map(code, operator_cells(each)) for each in explanation.operators[:_MOST_OPERATORS]
        )
        rows = [OPERATOR_HEADER, ["---"] * len(OPERATOR_HEADER), *map(list, cells)]
        yield folded("Operators", "\n".join(map(table_row, rows)))
    for listing in explanation.assembler:
        text = code_block(_assembler_lines(listing), "text")
        yield folded("Instructions", f"{code(listing.function)}\n\n{text}")
    yield "\n".join(f"- {code(note)}" for note in explanation.notes)


def render_explanation_markdown(explanation: Explanation) -> str:
    return "\n\n".join(filter(None, _markdown_sections(explanation))) + "\n"


def format_signed(amount: float, unit: str = "s") -> str:
    """Format an amount with its unit, and with a plus sign unless it is negative."""
    return "+" * (amount >= 0) + format_value(amount, unit)


def cause_size(cause: Cause) -> str:
    """Format the time or the memory that a cause adds."""
    return (
        format_signed(cause.bytes, "B") if cause.kind == "memory" else format_signed(cause.seconds)
    )


def cause_share(cause: Cause) -> str:
    """Format a cause's share of the whole slowdown or added memory; empty if unknown."""
    return "" if cause.share is None else f"{cause.share:.0%}"


def cause_location(cause: Cause) -> str:
    """Return a cause's `file:line`, or as much of that as is known."""
    return cause.file + f":{cause.line}" * bool(cause.file and cause.line)


def describe_difference(difference: Difference) -> str:
    """Format a difference between the sides' environments as "name: base → head"."""
    return f"{difference.name}: {difference.base or 'none'} → {difference.head or 'none'}"


def cause_lines(causes: Sequence[Cause], hunks: int = 2) -> Iterator[str]:
    """Yield terminal lines for the causes. The first `hunks` of them also show their diff."""
    causes = with_remainder(causes)
    width, seen = max((len(cause_size(cause)) for cause in causes), default=0), set()
    for number, cause in enumerate(causes):
        yield f"{cause_size(cause):>{width}}  {cause_share(cause):>4}  {cause.name}"
        indent = " " * (width + 8)
        yield from (indent + line for line in _joined([cause_location(cause), *cause.details]))
        for hunk in cause.hunks if number < hunks else ():
            if hunk not in seen:
                seen.add(hunk)
                yield f"{indent}changed in {hunk.function}, at {hunk.file}:{hunk.line}:"
                yield from (f"{indent}  {line}" for line in hunk.lines)


def _joined(remarks: Sequence[str]) -> list[str]:
    """Join remarks with semicolons, into lines that a terminal need not wrap."""
    lines: list[str] = []
    for remark in filter(None, remarks):
        if lines and len(lines[-1]) + len(remark) < _LONGEST_REMARKS:
            lines[-1] += f"; {remark}"
        else:
            lines.append(remark)
    return lines


def markdown_causes(causes: Sequence[Cause]) -> Iterator[str]:
    """Yield a Markdown table of the causes, then the first two hunks of their diff."""
    rows = [
        [
            cause_size(c),
            cause_share(c),
            code(c.name),
            "<br>".join(map(code, filter(None, [cause_location(c), *c.details]))),
        ]
        for c in with_remainder(causes)
    ]
    header = [["adds", "of the total", "cause", "where"], ["---:", "---:", "---", "---"]]
    yield from ["\n".join(map(table_row, [*header, *rows]))] * bool(rows)
    for hunk in list(dict.fromkeys(hunk for cause in causes for hunk in cause.hunks))[:2]:
        yield f"In {code(hunk.function)}, at {code(f'{hunk.file}:{hunk.line}')}:"
        yield code_block([wording.sanitize(line) for line in hunk.lines], "diff")


def markdown_digest(digest: Digest, most: int = 3) -> str:
    """Return a Markdown section on why one case got worse, with up to `most` causes."""
    parts = [f"Why {code(digest.case)} got worse:", *markdown_causes(digest.causes[:most])]
    if not digest.causes:
        parts = [f"{code(digest.case)}: {code(' '.join([digest.summary, *digest.notes[:1]]))}"]
    if digest.environment:
        listed = ", ".join(code(describe_difference(each)) for each in digest.environment[:4])
        parts.append(f"The environments differ: {listed}.")
    return "\n\n".join(parts)
