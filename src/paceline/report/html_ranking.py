"""A ranking as one HTML page, with its curves drawn on logarithmic axes."""

import itertools
import math
from collections.abc import Callable, Sequence

from paceline.model.rankings import RankedTime, Ranking
from paceline.model.units import format_value
from paceline.report import html_parts, ranking
from paceline.report.html_parts import code, escape

_WIDTH, _HEIGHT, _LEFT, _RIGHT, _TOP, _BOTTOM = 720, 340, 64, 40, 10, 40
_MOST_TICKS = 8
# These can be told apart with the common kinds of colour blindness, on white and on black.
_COLOURS = ("#0b84c6", "#e08a00", "#009e73", "#cc79a7", "#d55e00", "#808890")
_DASHES = ("none", "7 4", "2 4")
_STYLE = """
table { table-layout: auto; margin-bottom: 1.5rem } thead th:nth-child(n) { width: auto }
th, td { padding-block: .3rem } .number { text-align: right; white-space: nowrap }
.legend { padding: 0; list-style: none } .legend svg { display: inline; width: 28px }
@media (max-width: 56rem) {
  table { display: table } thead { display: table-header-group } tbody { display: table-row-group }
  tr { display: table-row } th, td, tr:has(+ tr) > * { padding: .3rem .5rem .3rem 0 }
  td:empty { display: table-cell } .curves { width: 100% }
}
"""


def render_ranking_html(result: Ranking) -> str:
    """Return the page, which needs no script or other file."""
    not_timed = [
        f"{code(each.name)}: {escape(each.cause)}"
        + (html_parts.preformatted(each.detail.splitlines()) if each.detail else "")
        for each in result.not_timed
    ]
    sections = [
        _draw_curves(result) + _table(ranking.curve_rows(result)) if result.curves else "",
        _table(ranking.result_rows(result)),
        html_parts.list_section("Not timed", not_timed),
        html_parts.list_section("Notes", [escape(note) for note in result.notes]),
    ]
    lead = f'<p class="quiet">{escape(ranking.describe_effort(result))}</p>'
    tone = "bad" if result.exit_code else "still"
    return html_parts.render_page(escape(ranking.headline(result)), tone, lead, sections, _STYLE)


def _table(rows: Sequence[dict[str, str]]) -> str:
    def cell(tag: str, header: str, text: str) -> str:
        kind = ' class="number"' * ranking.is_numeric(header)
        shown = code(text) if (tag, header) == ("td", "name") else escape(text)
        return f"<{tag}{kind}>{shown}</{tag}>"

    head = "".join(cell("th", header, header.strip()) for header in rows[0])
    body = "".join(f"<tr>{''.join(cell('td', *each) for each in row.items())}</tr>" for row in rows)
    return f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"


def _log_scale(low: float, high: float, start: float, end: float) -> Callable[[float], float]:
    """Return the function that maps values from `low` to `high` onto these coordinates."""
    return lambda value: round(start + (end - start) * math.log(value / low, high / low), 1)


def _draw_curves(result: Ranking) -> str:
    """Return an SVG plot of time over size, and its legend."""
    sizes = sorted({each.size or 0 for each in result.results})
    logs = [math.log10(each.seconds) for each in result.results]
    decades = [10.0**power for power in range(math.floor(min(logs)), math.floor(max(logs)) + 2)]
    x = _log_scale(sizes[0], sizes[-1], _LEFT, _WIDTH - _RIGHT)
    y = _log_scale(decades[0], decades[-1], _HEIGHT - _BOTTOM, _TOP)
    grid = "".join(f"M{_LEFT} {y(each)}H{_WIDTH - _RIGHT}" for each in decades)
    labels = "".join(
        f'<text x="{_LEFT - 10}" y="{y(each) + 4}" text-anchor="end">'
        f"{format_value(each, 's')}</text>"
        for each in decades
    )
    labels += "".join(
        f'<text x="{x(size)}" y="{_HEIGHT - _BOTTOM + 18}">{ranking.format_size(size)}</text>'
        for size in sizes[:: math.ceil(len(sizes) / _MOST_TICKS)]
    )
    labels += f'<text x="{_WIDTH / 2}" y="{_HEIGHT - 4}">{escape(result.size or "")}</text>'
    by_curve: dict[str, list[RankedTime]] = {}
    for each in result.results:
        by_curve.setdefault(each.curve or "", []).append(each)
    lines, legend = "", ""
    styles = itertools.cycle(itertools.product(_DASHES, _COLOURS))
    for points, (dashes, colour) in zip(by_curve.values(), styles, strict=False):
        stroke = f'stroke="{colour}" stroke-width="2" stroke-dasharray="{dashes}" fill="none"'
        name = ranking.shown_name(points[0], result)
        places = [(x(each.size or 0), y(each.seconds)) for each in points]
        lines += f'<polyline points="{" ".join(f"{a},{b}" for a, b in places)}" {stroke}/>'
        lines += "".join(
            f'<circle cx="{a}" cy="{b}" r="3.5" fill="{colour}"><title>{escape(each.name)}: '
            f"{format_value(each.seconds, 's')}</title></circle>"
            for (a, b), each in zip(places, points, strict=True)
        )
        legend += (
            f'<li><svg viewBox="0 0 28 10"><path d="M0 5H28" {stroke}/></svg> {code(name)}</li>'
        )
    return (
        f'<svg class="curves" role="img" aria-label="Time over size" width="{_WIDTH}" '
        f'height="{_HEIGHT}" viewBox="0 0 {_WIDTH} {_HEIGHT}">'
        f'<path d="{grid}" stroke="#808890" opacity=".3"/>'
        f'<g class="axis" font-size="12" text-anchor="middle" fill="currentColor">{labels}</g>'
        f'{lines}</svg><ul class="legend">{legend}</ul>'
    )
