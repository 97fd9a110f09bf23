"""Reduces the values that were logged under one name, such as a training curve, to those judged."""

from __future__ import annotations

import math
import random
import re

LAST, MEDIAN = "last", "median"
MAX_VALUES = 10_000  # that are kept for a median, or of one step
_MAX_FOR_PERCENTILE = 100_000  # beyond these, it is that of a random sample
_NAMED = (LAST, "min", "max", "mean", MEDIAN)
_PERCENTILE = re.compile(r"p([1-9]\d?(\.\d{0,5}[1-9])?|0\.\d{0,5}[1-9])")


def choose_summary(summary: object, has_step: bool) -> str | None:
    """Return the summary that applies, or None for values that are only repeats of one number."""
    if summary is None:
        return LAST if has_step else None
    if summary in _NAMED or (isinstance(summary, str) and _PERCENTILE.fullmatch(summary)):
        return str(summary)
    raise ValueError(
        f"the summary must be {', '.join(_NAMED)} or a percentile such as p95, not {summary!r:.40}"
    )


def summary_name(metric: str, summary: str | None) -> str:
    """Return the name under which a summary is reported, so that each has a series of its own."""
    return metric if summary in (None, LAST) else f"{metric}_{summary}"


class Curve:
    """One summary of a stream of values, kept in bounded memory."""

    def __init__(self, summary: str | None) -> None:
        self.summary = summary
        self.count = 0  # of all values
        self.not_finite = 0
        self._kept: list[float] = []
        self._step = -math.inf  # the highest so far
        self._sampling: random.Random | None = None

    def add(self, value: float, step: float | None = None) -> None:
        """Take in a value. Without a step, it comes after all earlier ones."""
        summary, kept = self.summary, self._kept
        self.count += 1
        if summary == LAST:
            if step is None or step > self._step:
                kept.clear()
            if step is not None:
                self._step = max(step, self._step)
        if not math.isfinite(value):
            self.not_finite += 1
        elif summary is None or summary == LAST:
            if len(kept) < MAX_VALUES and (summary is None or step in (None, self._step)):
                kept.append(value)
        elif not kept:
            kept.append(value)
        elif summary == "mean":
            finite = self.count - self.not_finite
            kept[0] += value / finite - kept[0] / finite
        elif summary in ("min", "max"):
            kept[0] = min(kept[0], value) if summary == "min" else max(kept[0], value)
        else:
            self._sample(value)

    def samples(self) -> list[float]:
        """Return finite values whose median is the summary. There are none if it has no value.

        They are several where the last step was logged several times, as by each of many seeds.
        """
        summary = self.summary
        if summary is None or not self._kept or not (summary == MEDIAN or summary[0] == "p"):
            return list(self._kept)
        return [_percentile(self._kept, 50.0 if summary == MEDIAN else float(summary[1:]))]

    def _sample(self, value: float) -> None:
        """Keep the value, or once there are too many, give each the same chance to be kept."""
        if len(self._kept) < _MAX_FOR_PERCENTILE:
            self._kept.append(value)
            return
        # The seed is fixed, so that equal curves have equal percentiles.
        self._sampling = self._sampling or random.Random(0)
        place = self._sampling.randrange(self.count - self.not_finite)
        if place < _MAX_FOR_PERCENTILE:
            self._kept[place] = value


def _percentile(values: list[float], percent: float) -> float:
    """Return a percentile, interpolated between the two nearest values as NumPy's is."""
    ordered = sorted(values)
    whole, share = divmod(percent * (len(ordered) - 1) / 100, 1)
    low, high = ordered[int(whole)], ordered[min(int(whole) + 1, len(ordered) - 1)]
    return low if low == high else low * (1 - share) + high * share
