"""Draws an interval on an axis that is scaled to the threshold."""

import math

_HALF = 10  # cells on each side of no change
_CELLS_PER_THRESHOLD = 2
WIDTH = 2 * _HALF + 1


def draw(ratio: float, interval: tuple[float, float], threshold: float) -> str:
    """`┊` marks the threshold on both sides of `│`; an arrow says that the axis ends first."""

    def cell(value: float) -> int:
        return _HALF + round(
            _CELLS_PER_THRESHOLD * math.log(max(value, 1e-9)) / math.log1p(threshold)
        )

    def clipped(value: float) -> int:
        return min(max(cell(value), 0), WIDTH - 1)

    cells = [" "] * WIDTH
    cells[_HALF - _CELLS_PER_THRESHOLD] = cells[_HALF + _CELLS_PER_THRESHOLD] = "┊"
    cells[_HALF] = "│"
    for index in range(clipped(interval[0]), clipped(interval[1]) + 1):
        cells[index] = "━"
    cells[clipped(ratio)] = "◀" if cell(ratio) < 0 else "▶" if cell(ratio) >= WIDTH else "●"
    return "".join(cells)
