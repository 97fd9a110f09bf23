"""The flame graphs and wide tables that the pages of `explain` and `profile` share."""

from collections.abc import Container, Iterable, Sequence
from typing import NamedTuple

from paceline.report.html_parts import escape

NARROW_BOX = 0.2  # of the flame graph's width; a narrower box has no room for figures
_ROW = 20  # pixels
_LONGEST_UNBROKEN = 40  # characters of a name or a path
STYLE = """
table.plain { table-layout: auto } table.plain thead th { width: auto }
table.plain td { padding: .3rem .8rem .3rem 0 } .number { text-align: right; white-space: nowrap }
.wide { overflow-x: auto } .unbroken { white-space: nowrap }
.flames { position: relative; min-width: 44rem; font: 11px/19px ui-monospace, Menlo, monospace }
.flames div { position: absolute; height: 20px; overflow: hidden; white-space: nowrap;
  text-overflow: ellipsis; text-indent: 3px; box-shadow: inset -1px -1px var(--page);
  background: color-mix(in srgb, var(--tone) var(--heat), var(--line)) }
.flames div:hover { outline: 2px solid var(--text); z-index: 1 }
@media (max-width: 56rem) {
  .wide table { display: table; min-width: 44rem } .wide tr { display: table-row }
  .wide thead { display: table-header-group } .wide tbody { display: table-row-group }
  .wide td:empty { display: table-cell }
}
"""


class DrawnBox(NamedTuple):
    """A box of a flame graph. Its callees follow it, one deeper."""

    depth: int
    width: float  # as a share of the graph's
    label: str
    title: str
    tone: str  # a CSS class
    heat: float  # how strongly it has that tone


def scrollable(inner: str, label: str) -> str:
    """Wrap HTML in a labelled box that scrolls sideways on a narrow screen."""
    return f'<div class="wide" tabindex="0" role="group" aria-label="{label}">{inner}</div>'


def draw_flame_graph(boxes: Iterable[DrawnBox], label: str) -> str:
    """Draw a flame graph in HTML, with callers above their callees."""
    drawn, free, deepest = [], [0.0], 0  # where the next box of each depth starts
    for box in boxes:
        left = free[box.depth]
        free[box.depth :] = [left + box.width, left]
        if box.width >= 0.001:
            deepest = max(deepest, box.depth)
            drawn.append(
                f'<div class="{box.tone}" title="{escape(box.title)}" '
                f'style="left:{left:.2%};width:{box.width:.2%};top:{_ROW * box.depth}px;'
                f'--heat:{box.heat:.0%}">{escape(box.label)}</div>'
            )
    inner = f'<div class="flames" style="height:{_ROW * (deepest + 1)}px">{"".join(drawn)}</div>'
    return scrollable(inner, label)


def plain_table(
    header: Sequence[str], rows: Iterable[Sequence[str]], numeric: Container[int], label: str
) -> str:
    """Return a table of texts, in which the columns at the indexes `numeric` are right-aligned."""

    def kind(column: int, text: str) -> str:
        if column in numeric:
            return ' class="number"'
        return ' class="unbroken"' * (len(text) <= _LONGEST_UNBROKEN and " " not in text)

    def row(cells: Iterable[str], tag: str) -> str:
        inner = (f"<{tag}{kind(n, c)}>{escape(c)}</{tag}>" for n, c in enumerate(cells))
        return f"<tr>{''.join(inner)}</tr>"

    head, body = row(map(str.capitalize, header), "th"), "".join(row(r, "td") for r in rows)
    return scrollable(
        f'<table class="plain"><thead>{head}</thead><tbody>{body}</tbody></table>', label
    )
