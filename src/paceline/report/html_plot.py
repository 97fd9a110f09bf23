"""Draws each pair's ratio, and their interval, as SVG that needs no style sheet."""

import math
from collections.abc import Sequence

from paceline.model.metrics import Direction
from paceline.model.results import Result
from paceline.model.units import format_change
from paceline.report import wording

_WIDTH, _HEIGHT, _MARGIN = 320, 62, 10
_MIDDLE = _WIDTH / 2
_TOP_DOT, _BOTTOM_DOT, _BAR, _AXIS, _LABELS = 6, 28, 39, 47, 59
_MOST_LISTED = 40
# The axis shows the threshold with room to spare, and does not stretch for a stray pair.
_LEAST_THRESHOLDS, _MOST_INTERVALS = 2.5, 3.0
_TICKS = (1e-4, 2e-4, 5e-4, 1e-3, 2e-3, 5e-3, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 4, 9, 99, 999)
_AXIS_ENDS = {"lower": ("better", "worse"), "higher": ("worse", "better"), None: ("", "")}
_GREY = "#808890"
_RING = "a2.6 2.6 0 1 0 .01 0"
_ARROWS = {-1: "m4 -1l-8 3.6l8 3.6z", 1: "m-4 -1l8 3.6l-8 3.6z"}

_Mark = tuple[float, float]  # the logarithm of a pair's ratio, and the height to draw it at


def _clamped_log(ratio: float) -> float:
    """Return the logarithm of a ratio, kept finite for extreme ones and for zero."""
    return math.log(min(max(ratio, 1e-9), 1e9))


def _ratios(readings: Sequence[tuple[float, float]]) -> list[float]:
    """Return head over base for each pair in which both values are positive."""
    return [head / base for base, head in readings if base > 0 and head > 0]


def _x_position(log: float, axis_limit: float) -> float:
    """Map a log ratio to an x coordinate, on an axis that ends at ± `axis_limit`."""
    return round(_MIDDLE + (_MIDDLE - _MARGIN) * min(max(log / axis_limit, -1), 1), 1)


def _draw_dots(marks: Sequence[_Mark], axis_limit: float, kind: str, fill: str) -> str:
    """Return an SVG path with a circle for each mark, or an arrow for one beyond the axis."""
    shapes = "".join(
        f"M{_x_position(log, axis_limit):g} {y - 2.6:.1f}"
        + (_RING if abs(log) <= axis_limit else _ARROWS[1 if log > 0 else -1])
        for log, y in marks
    )
    return shapes and f'<path class="{kind}" d="{shapes}" fill="{fill}"/>'


def _draw_axis(axis_limit: float, zone: float, better: Direction | None) -> str:
    """Return the SVG axis with its labels, shaded within the log threshold `zone`."""
    step = max((t for t in _TICKS if math.log1p(t) <= 0.88 * axis_limit), default=_TICKS[0])
    ticks = (1 - step, 1 + step) if step <= 0.2 else (1 / (1 + step), 1 + step)
    left, right = _x_position(-zone, axis_limit), _x_position(zone, axis_limit)
    marks, labels = "", f'<text x="{_MIDDLE:g}" y="{_LABELS}">0</text>'
    for ratio, word in zip(ticks, _AXIS_ENDS[better], strict=True):
        if abs(_clamped_log(ratio)) <= axis_limit:
            x = _x_position(_clamped_log(ratio), axis_limit)
            size = format_change(ratio).replace(".0%", "%").replace(".0×", "×")
            marks += f"M{x:g} {_AXIS}v3"
            labels += (
                f'<text x="{min(max(x, 36), _WIDTH - 36):g}" y="{_LABELS}">{size} {word}</text>'
            )
    return (
        f'<path d="M{left:g} 0V{_AXIS}H{right:g}V0z" fill="{_GREY}" opacity=".16"/>'
        f'<path d="M{_MIDDLE:g} 0V{_AXIS}M0 {_AXIS}H{_WIDTH}{marks}" stroke="{_GREY}" fill="none"/>'
        f'<g class="axis" font-size="11" text-anchor="middle" fill="currentColor">{labels}</g>'
    )


def _list_ratios(name: str, ratios: Sequence[float]) -> str:
    """List the ratios after `name`, as a sentence of the plot's tooltip; empty without any."""
    listed = ", ".join(map(format_change, ratios[:_MOST_LISTED]))
    rest = len(ratios) - _MOST_LISTED
    return listed and f"{name}: {listed}{f' and {rest:,} more' * (rest > 0)}. "


def draw_pairs(result: Result, colour: str) -> str:
    """Return an SVG plot of each pair's ratio and of their interval; empty if no ratio is shown.

    The axis is logarithmic, and the pairs go from top to bottom in the order of measuring.
    """
    interval = wording.shown_interval(result)
    if interval is None or result.ratio is None:
        return ""
    first = len(result.readings) - result.confirming
    screening, confirming = _ratios(result.readings[:first]), _ratios(result.readings[first:])
    logs = [_clamped_log(ratio) for ratio in (*screening, *confirming)]
    step = (_BOTTOM_DOT - _TOP_DOT) / max(len(logs) - 1, 1)
    marks = [(log, _TOP_DOT + step * place) for place, log in enumerate(logs)]

    zone, centre = math.log1p(abs(result.threshold or 0)), _clamped_log(result.ratio)
    low, high = map(_clamped_log, interval)
    widest = max(abs(centre), min(max(abs(low), abs(high)), _clamped_log(100)), zone, _TICKS[0])
    spread = min(max(map(abs, logs), default=0), _MOST_INTERVALS * widest)
    axis_limit = max(1.05 * max(widest, spread), _LEAST_THRESHOLDS * zone)

    left, middle, right = (_x_position(log, axis_limit) for log in (low, centre, high))
    title = _list_ratios("Pairs", screening) + _list_ratios("Confirming pairs", confirming)
    return (
        f'<svg role="img" width="{_WIDTH}" height="{_HEIGHT}" viewBox="0 0 {_WIDTH} {_HEIGHT}">'
        f"<title>{title}Interval: {wording.interval_text(result)}.</title>"
        f"{_draw_axis(axis_limit, zone, result.better)}"
        f'<g class="marks" color="{colour}" stroke="currentColor" stroke-width="1.2">'
        f"{_draw_dots(marks[: len(screening)], axis_limit, 'screening', 'none')}"
        f"{_draw_dots(marks[len(screening) :], axis_limit, 'confirming', 'currentColor')}"
        f'<path d="M{left:g} {_BAR}H{right:g}" stroke-width="3"/>'
        f'<path class="estimate" d="M{middle:g} {_BAR - 5}l4 5l-4 5l-4 -5z" '
        'fill="currentColor"/></g></svg>'
    )
