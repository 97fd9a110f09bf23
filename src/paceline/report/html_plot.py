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
_ENDS = {"lower": ("better", "worse"), "higher": ("worse", "better"), None: ("", "")}
_GREY = "#808890"
_RING = "a2.6 2.6 0 1 0 .01 0"
_ARROWS = {-1: "m4 -1l-8 3.6l8 3.6z", 1: "m-4 -1l8 3.6l-8 3.6z"}

_Mark = tuple[float, float]  # the logarithm of a pair's ratio, and the height to draw it at


def _log(ratio: float) -> float:
    return math.log(min(max(ratio, 1e-9), 1e9))


def _ratios(readings: Sequence[tuple[float, float]]) -> list[float]:
    return [head / base for base, head in readings if base > 0 and head > 0]


def _x(log: float, reach: float) -> float:
    return round(_MIDDLE + (_MIDDLE - _MARGIN) * min(max(log / reach, -1), 1), 1)


def _dots(marks: Sequence[_Mark], reach: float, kind: str, fill: str) -> str:
    shapes = "".join(
        f"M{_x(log, reach):g} {y - 2.6:.1f}"
        + (_RING if abs(log) <= reach else _ARROWS[1 if log > 0 else -1])
        for log, y in marks
    )
    return shapes and f'<path class="{kind}" d="{shapes}" fill="{fill}"/>'


def _axis(reach: float, zone: float, better: Direction | None) -> str:
    step = max((t for t in _TICKS if math.log1p(t) <= 0.88 * reach), default=_TICKS[0])
    ticks = (1 - step, 1 + step) if step <= 0.2 else (1 / (1 + step), 1 + step)
    left, right = _x(-zone, reach), _x(zone, reach)
    marks, labels = "", f'<text x="{_MIDDLE:g}" y="{_LABELS}">0</text>'
    for ratio, word in zip(ticks, _ENDS[better], strict=True):
        if abs(_log(ratio)) <= reach:
            x = _x(_log(ratio), reach)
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


def _listed(name: str, ratios: Sequence[float]) -> str:
    listed = ", ".join(map(format_change, ratios[:_MOST_LISTED]))
    rest = len(ratios) - _MOST_LISTED
    return listed and f"{name}: {listed}{f' and {rest:,} more' * (rest > 0)}. "


def draw_pairs(result: Result, colour: str) -> str:
    """Empty where a ratio would mislead. The axis is logarithmic, and pairs go down in order."""
    interval = wording.shown_interval(result)
    if interval is None or result.ratio is None:
        return ""
    first = len(result.readings) - result.confirming
    screening, confirming = _ratios(result.readings[:first]), _ratios(result.readings[first:])
    logs = [_log(ratio) for ratio in (*screening, *confirming)]
    step = (_BOTTOM_DOT - _TOP_DOT) / max(len(logs) - 1, 1)
    marks = [(log, _TOP_DOT + step * place) for place, log in enumerate(logs)]

    zone, centre = math.log1p(abs(result.threshold or 0)), _log(result.ratio)
    low, high = map(_log, interval)
    widest = max(abs(centre), min(max(abs(low), abs(high)), _log(100)), zone, _TICKS[0])
    spread = min(max(map(abs, logs), default=0), _MOST_INTERVALS * widest)
    reach = max(1.05 * max(widest, spread), _LEAST_THRESHOLDS * zone)

    title = _listed("Pairs", screening) + _listed("Confirming pairs", confirming)
    return (
        f'<svg role="img" width="{_WIDTH}" height="{_HEIGHT}" viewBox="0 0 {_WIDTH} {_HEIGHT}">'
        f"<title>{title}Interval: {wording.interval_text(result)}.</title>"
        f"{_axis(reach, zone, result.better)}"
        f'<g class="marks" color="{colour}" stroke="currentColor" stroke-width="1.2">'
        f"{_dots(marks[: len(screening)], reach, 'screening', 'none')}"
        f"{_dots(marks[len(screening) :], reach, 'confirming', 'currentColor')}"
        f'<path d="M{_x(low, reach):g} {_BAR}H{_x(high, reach):g}" stroke-width="3"/>'
        f'<path class="estimate" d="M{_x(centre, reach):g} {_BAR - 5}l4 5l-4 5l-4 -5z" '
        'fill="currentColor"/></g></svg>'
    )
