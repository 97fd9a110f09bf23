"""One side's profile as one page: its flame graph, its functions and its operators."""

from collections.abc import Iterator, Sequence

from paceline.model.hot_spots import Box, CaseProfile
from paceline.model.units import format_value
from paceline.report import hot_spots, wording
from paceline.report.html_parts import code, escape, fold, list_section, render_page
from paceline.report.html_profiles import NARROW_BOX, STYLE, DrawnBox, draw_flame_graph, plain_table

_OPEN_ROWS, _MOST_ROWS = 15, 300
_TONES = {"python": "good", "native": "doubt", "operator": "bad", "kernel": "bad"}
_HEAT = 0.25


def _flame_graph(flames: Sequence[Box]) -> str:
    """Draw the flame graph, with a colour for each kind of code."""
    boxes = []
    for box in flames:
        width, tone = box.seconds / flames[0].seconds, _TONES.get(box.kind, "still")
        label = f"{width:.0%} {box.name}" if width > NARROW_BOX else box.name.rpartition(".")[2]
        title = f"{box.name}: {format_value(box.seconds, 's')}, {width:.1%}"
        boxes.append(DrawnBox(box.depth, width, label, title, tone, _HEAT))
    return draw_flame_graph(boxes, "Flame graph")


def _table(title: str, header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Return a table under its heading, with its later rows folded away; empty without rows."""
    first, rest = rows[:_OPEN_ROWS], rows[_OPEN_ROWS:_MOST_ROWS]
    more = fold(f"{len(rest):,} more", plain_table(header, rest, range(3), title)) if rest else ""
    return f"<h2>{title}</h2>{plain_table(header, first, range(3), title)}{more}" if rows else ""


def _sections(profile: CaseProfile) -> Iterator[str]:
    """Yield the HTML of the page's sections, in order."""
    yield (
        '<h2>Where the time goes</h2><p class="quiet">Width is time, with callees below their '
        "callers. Python is green, native code yellow, operators are red, and the operating system "
        "is grey.</p>"
    )
    yield _flame_graph(profile.flames)
    functions = [hot_spots.function_cells(each) for each in profile.functions]
    yield _table("Functions", hot_spots.FUNCTION_HEADER, functions)
    operators = [hot_spots.operator_cells(each, profile.seconds) for each in profile.operators]
    yield _table("Operators", hot_spots.OPERATOR_HEADER, operators)
    yield list_section("Notes", [escape(note) for note in profile.notes])


def render_profile_html(profile: CaseProfile) -> str:
    side = code(wording.describe_side(profile.side, profile.side))
    lead = (
        f"<p>{hot_spots.describe_call(profile)}</p>"
        f'<p class="quiet">{side}; {hot_spots.describe_method(profile)}</p>'
    )
    return render_page(escape(profile.case), "still", lead, _sections(profile), STYLE)
