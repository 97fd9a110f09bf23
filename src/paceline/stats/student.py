"""Student's t distribution. Importing SciPy for it would add 0.4 s to every verdict."""

import functools
import math

_SERIES_UP_TO = 300  # degrees of freedom; with more, the quantile shrinks by under 2%


def _upper_tail(angle: float, freedom: int) -> float:
    """Return P(T > tan(angle) * sqrt(freedom)), by the finite series for Student's t."""
    odd, cosine = freedom % 2, math.cos(angle)
    term, total = cosine if odd else 1.0, 0.0
    for k in range(1 + odd, freedom, 2):
        total += term
        term *= cosine * cosine * k / (k + 1)
    inside = total * math.sin(angle)
    return (1 - (2 / math.pi * (angle + inside) if odd else inside)) / 2


@functools.lru_cache(maxsize=4096)
def upper_quantile(freedom: int, alpha: float) -> float:
    """Return the value that Student's t exceeds with probability `alpha`, which is under a half.

    Importing SciPy for this would add 0.4 s to every verdict.
    """
    freedom = min(freedom, _SERIES_UP_TO)
    low, high = 0.0, math.pi / 2
    for _ in range(50):
        middle = (low + high) / 2
        low, high = (middle, high) if _upper_tail(middle, freedom) > alpha else (low, middle)
    return math.tan(high) * math.sqrt(freedom)
