"""Decides when the time of a callable's first call tells something that later calls do not."""

import statistics
from collections.abc import Mapping, Sequence

from paceline.model.metrics import COMPILE_TIME, FIRST_CALL, FIRST_CALL_FLOOR, TIME, Metric
from paceline.model.results import Verdict
from paceline.stats.paired.sequential import SequentialTest


def follows_time(trials: Mapping[Metric, SequentialTest]) -> bool:
    """Return whether the first call is cheap, or only follows later calls or the compilation."""
    first_call, time = trials[FIRST_CALL], trials.get(TIME)
    if not first_call.pairs:
        return False
    base, head = (statistics.median_low(side) for side in zip(*first_call.pairs, strict=True))
    if max(base, head) < FIRST_CALL_FLOOR:
        return True
    margin = 1 + first_call.rule.threshold
    if time is None or not time.pairs or 1 / margin < head / base < margin:
        return False
    if head > base and _is_due_to_compiling(first_call, trials.get(COMPILE_TIME), head - base):
        return True
    later = time.evidence()
    expected = base + later.head - later.base, base * (later.ratio or 1.0)
    return bool(min(expected) / margin <= head <= max(expected) * margin)


def _is_due_to_compiling(
    first_call: SequentialTest, compile_time: SequentialTest | None, seconds: float
) -> bool:
    """Return whether a slower compilation explains most of the first call's added seconds."""
    if compile_time is None or not compile_time.pairs:
        return False
    if first_call.verdict is Verdict.REGRESSED and compile_time.verdict is not Verdict.REGRESSED:
        return False  # a confirmed regression must not give way to one that is only suspected
    evidence = compile_time.evidence()
    return evidence.worsening >= evidence.threshold and evidence.head - evidence.base > seconds / 2


def stands_out(samples: Mapping[Metric, Sequence[float]]) -> bool:
    """Return whether one side's first call is so much slower that it deserves its own series."""
    first, usual = (statistics.median(samples[metric]) for metric in (FIRST_CALL, TIME))
    return first > 2 * usual + FIRST_CALL_FLOOR


def may_be_hidden_by(set_up_seconds: Sequence[float]) -> bool:
    """Return whether head's set-up is so much slower that it may be filling a shared cache.

    Other cases' first calls would then find that cache full, and hide what it costs.
    """
    if len(set_up_seconds) < 2:
        return False
    base, head = set_up_seconds
    return head > 1.5 * base + FIRST_CALL_FLOOR
