"""An explanation as one page: the causes, a differential flame graph, and the assembler."""

from collections.abc import Iterator, Sequence

from paceline.model.causes import Cause, Flame, Hunk
from paceline.model.explanations import Assembler, Explanation, Instruction, Operator
from paceline.model.results import Verdict
from paceline.model.units import format_value
from paceline.report import wording
from paceline.report.explanation import (
    OPERATOR_HEADER,
    REMAINDER,
    cause_location,
    cause_share,
    cause_size,
    causes_and_savings,
    describe_difference,
    describe_method,
    describe_system_use,
    format_signed,
    operator_cells,
    with_remainder,
)
from paceline.report.html_parts import (
    code,
    escape,
    fold,
    list_section,
    render_page,
    with_small_print,
)
from paceline.report.html_profiles import (
    NARROW_BOX,
    STYLE,
    DrawnBox,
    draw_flame_graph,
    plain_table,
    scrollable,
)

_OPEN_OPERATORS = 12
_FAINTEST = 0.05  # of the largest change; a smaller one stays grey
_STYLE = """
table.asm { min-width: 44rem; font: .8rem/1.35 ui-monospace, Menlo, monospace }
table.asm td { padding: 0 .4rem; white-space: nowrap; overflow: hidden; text-overflow: ellipsis;
  background: color-mix(in srgb, var(--bad) var(--heat, 0%), transparent) }
table.asm thead th { width: auto } table.asm thead th.number { width: 4.5rem }
table.asm .differs { font-weight: 700 }
"""


def _diff_block(lines: Sequence[str]) -> str:
    """Return lines of a diff as HTML, with additions and removals marked."""
    tags = {"+": "ins", "-": "del"}
    marked = (
        f"<{tags[line[0]]}>{escape(line)}</{tags[line[0]]}>" if line[:1] in tags else escape(line)
        for line in lines
    )
    return "<pre>" + "\n".join(marked) + "</pre>"


def causes_table(causes: Sequence[Cause]) -> str:
    """Return an HTML table of the causes, showing each hunk of the diff once."""
    rows, seen = [], set[Hunk]()
    for cause in with_remainder(causes):
        unit = "B" if cause.kind == "memory" else "s"
        values = f"{format_value(cause.base, unit)} → {format_value(cause.head, unit)}"
        values *= cause.name != REMAINDER
        interval = " to ".join(map(format_signed, cause.interval or ()))
        edits = "".join(
            f"<p>Changed in {code(hunk.function)}, at {code(f'{hunk.file}:{hunk.line}')}</p>"
            + _diff_block(hunk.lines)
            for hunk in cause.hunks
            if hunk not in seen
        )
        seen.update(cause.hunks)
        cells = (
            with_small_print(f"<b>{cause_size(cause)}</b>", interval),
            with_small_print(cause_share(cause) and f"{cause_share(cause)} of the total", values),
        )
        name = with_small_print(
            code(cause.name), "; ".join(filter(None, [cause_location(cause), *cause.details]))
        )
        rows.append(
            f'<tbody class="{"good" if cause.seconds < 0 else "bad"}"><tr valign="top">'
            f'<th scope="row" align="left">{name}</th><td>{cells[0]}</td><td>{cells[1]}</td></tr>'
            + (edits and f'<tr><td colspan="3">{edits}</td></tr>')
            + "</tbody>"
        )
    titles = ("Cause", "Adds, 95% interval", "Share; base → head")
    head = "".join(f'<th scope="col">{title}</th>' for title in titles)
    inner = f"<thead><tr>{head}</tr></thead>{''.join(rows)}"
    return f'<table class="causes" cellpadding="6">{inner}</table>' if rows else ""


def _flame_graph(flames: Sequence[Flame], of_head: bool) -> str:
    """Draw head's or base's flame graph in HTML, coloured by the change in each function's time.

    Callers are above callees. Both sides' graphs have one scale, so that widths can be compared.
    """
    whole = max(flames[0].base, flames[0].head)
    largest = max(abs(flame.head - flame.base) for flame in flames) or 1.0
    boxes = []
    for flame in flames:
        width, change = (flame.head if of_head else flame.base) / whole, flame.head - flame.base
        heat = abs(change) / largest
        tone = "still" if heat < _FAINTEST else "bad" if change > 0 else "good"
        # A narrow box has room for the sign and the end of the name, and its title for the rest.
        moved = format_signed(change) if width > NARROW_BOX else format_signed(change)[0]
        name = flame.name if width > NARROW_BOX else flame.name.rpartition(".")[2]
        title = f"{flame.name}: {format_value(flame.base, 's')} → {format_value(flame.head, 's')}"
        label, heat = (name, 0.0) if tone == "still" else (f"{moved} {name}", 0.12 + 0.33 * heat)
        boxes.append(DrawnBox(flame.depth, width, label, title, tone, heat))
    return draw_flame_graph(boxes, f"Flame graph of {'head' if of_head else 'base'}")


def _operators_table(operators: Sequence[Operator]) -> str:
    return plain_table(OPERATOR_HEADER, map(operator_cells, operators), range(2, 6), "Operators")


def _instruction_cells(each: Instruction | None, other: Instruction | None, hottest: float) -> str:
    """Return an instruction's time and text as table cells, in bold if `other` differs."""
    if each is None:
        return f"<td></td><td>{'' if other else '⋮'}</td>"
    heat = f' style="--heat:{0.4 * each.seconds / hottest:.0%}"' * bool(each.seconds)
    differs = ' class="differs"' * (other is None or other.text != each.text)
    seconds = format_value(each.seconds, "s") if each.seconds else ""
    title = escape(f"{each.source} {each.text}".strip())
    time = f'<td class="number"{heat}>{seconds}</td>'
    return f'{time}<td{heat}{differs} title="{title}">{escape(each.text)}</td>'


def _assembler_section(listing: Assembler) -> Iterator[str]:
    """Yield a heading and a table that set one function's instructions side by side."""
    base, head = (format_value(seconds, "s") for seconds in listing.seconds)
    yield f"<h3>{code(listing.function)} <small>in {escape(listing.library)}</small></h3>"
    yield f"<p>{base} → {head}{escape(f'; {listing.remark}') * bool(listing.remark)}.</p>"
    hottest = max(each.seconds for row in listing.rows for each in row if each) or 1.0
    sides = [side for side in (0, 1) if any(row[side] for row in listing.rows)]
    cells = (
        (_instruction_cells(row[n], row[1 - n], hottest) for n in sides) for row in listing.rows
    )
    rows = "".join(f"<tr>{''.join(row)}</tr>" for row in cells)
    header = "".join(
        f'<th class="number">Time</th><th>{side}</th>'
        for side in (("Base", "Head")[n] for n in sides)
    )
    yield scrollable(
        f'<table class="asm"><thead><tr>{header}</tr></thead><tbody>{rows}</tbody></table>',
        "Instructions",
    )


def _sections(explanation: Explanation) -> Iterator[str]:
    """Yield the HTML of the page's sections, in order."""
    if explanation.causes:
        yield "<h2>Causes</h2>" + causes_table(causes_and_savings(explanation))
    yield from (f"<p>{escape(line)}</p>" for line in describe_system_use(explanation))
    yield list_section(
        "The environments differ", [code(describe_difference(d)) for d in explanation.environment]
    )
    if explanation.flames:
        yield (
            '<h2>Where the time goes on head</h2><p class="quiet">Width is time, with callees '
            "below their callers. Red boxes (+) take longer than on base, and green ones (−) take "
            "less time. A box includes all that is below it, wherever a cause counts that.</p>"
        )
        yield _flame_graph(explanation.flames, True)
        yield fold(
            "The same for base, including functions that head no longer calls",
            _flame_graph(explanation.flames, False),
        )
    if operators := explanation.operators:
        yield "<h2>Operators, by the change in their time</h2>" + _operators_table(
            operators[:_OPEN_OPERATORS]
        )
        if rest := operators[_OPEN_OPERATORS:]:
            yield fold(f"{len(rest):,} more", _operators_table(rest))
    if explanation.assembler:
        yield (
            '<h2>Instructions</h2><p class="quiet">The machine code where most time is spent, '
            "without addresses. Bold lines differ between the sides. Time is often charged to the "
            "instruction after the slow one.</p>"
        )
    for listing in explanation.assembler:
        yield from _assembler_section(listing)
    yield list_section("Notes", [escape(note) for note in explanation.notes])


def render_explanation_html(explanation: Explanation) -> str:
    base, head = explanation.base, explanation.head
    assert base and head
    tones = {Verdict.REGRESSED: "bad", Verdict.INCONCLUSIVE: "doubt"}
    lead = (
        f"<p>{escape(explanation.summary)}</p>"
        f'<p class="quiet">{code(wording.describe_side(head, base))} against '
        f"{code(wording.describe_side(base, head))}; {describe_method(explanation)}</p>"
    )
    tone = tones.get(explanation.verdict, "good")
    return render_page(escape(explanation.case), tone, lead, _sections(explanation), STYLE + _STYLE)
