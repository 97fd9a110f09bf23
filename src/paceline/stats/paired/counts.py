"""Decides a count that every process repeats, such as a model's graph breaks, on its first pair."""

from msgspec import structs

from paceline.model.results import Verdict
from paceline.stats.paired.head_vs_base import JUST_UNDER, ValuePair
from paceline.stats.paired.sequential import SequentialTest


def decide_count(trial: SequentialTest, pair: ValuePair) -> SequentialTest:
    """Return the test with this pair and its verdict, unless it has a verdict already.

    Any difference counts, unless the user has given the metric a threshold by name.
    """
    if trial.verdict is not None:
        return trial
    (base, head), rule = pair, trial.rule
    least = 0.0 if rule.exact else JUST_UNDER * rule.threshold * base
    verdict = Verdict.UNCHANGED
    if head != base and abs(head - base) >= least:
        is_worse = (head > base) == (rule.better == "lower")
        verdict = Verdict.REGRESSED if is_worse else Verdict.IMPROVED
    return structs.replace(trial, screening=(pair,), errors=(0.0,), verdict=verdict)
