"""How a trial stands against the bound that a pass needs, and so how urgent its next pair is."""

import math
import statistics
from collections.abc import Sequence

from msgspec import Struct

from paceline.measure.priorities import Need
from paceline.model.metrics import FIRST_CALL_FLOOR
from paceline.stats.paired.decision import Evidence, weigh
from paceline.stats.paired.sequential import Trial


class Standing(Struct, frozen=True):
    need: Need
    size: float = 0.0  # how much worse it reads, as the logarithm of a ratio


def standing_of(trial: Trial, bound: float) -> Standing:
    """Of an undecided trial. `bound` is the share by which it must be known not to be worse."""
    evidence = trial.evidence()
    if evidence.under_floor:
        return Standing(Need.PRECISION)
    gross, worsening, size = evidence.gross(bound), evidence.worsening, _size(trial)
    if worsening >= gross:
        return Standing(Need.CONFIRM, size)
    # A few slow calls show in the totals alone.
    totals = weigh(trial.totals, trial.rule) if trial.totals else evidence
    if evidence.worst >= gross or totals.worsening >= totals.gross(bound):
        return Standing(Need.BOUND, size)
    is_suspect = trial.confirming is not None or (
        worsening >= evidence.threshold and worsening > evidence.shift.error
    )
    return Standing(Need.SUSPECT if is_suspect and worsening > 0 else Need.PRECISION, size)


def standing_of_minor(trial: Trial, bound: float) -> Standing | None:
    """None unless most of its pairs read as worse, since single readings often stray."""
    each = sorted((weigh([pair], trial.rule) for pair in trial.pairs), key=_in_thresholds)
    middle = each[(len(each) - 1) // 2]
    if _in_thresholds(middle) < 1:
        return None if trial.confirming is None else Standing(Need.PRECISION)
    need = Need.CONFIRM if middle.worsening >= middle.gross(bound) else Need.SUSPECT
    return Standing(need, _size(trial))


def _in_thresholds(evidence: Evidence) -> float:
    return evidence.worsening / evidence.threshold


def _size(trial: Trial) -> float:
    evidence, floor = trial.evidence(), trial.rule.floor
    base, head = max(evidence.base, floor), max(evidence.head, floor)
    if min(base, head) <= 0:
        return evidence.as_share(evidence.worsening)
    return math.log(head / base) * (-1 if trial.rule.better == "higher" else 1)


def is_quiet(first_call: Trial, time: Trial | None) -> bool:
    """Whether the first call is cheap, or has only moved as every call has."""
    base, head = (statistics.median_low(side) for side in zip(*first_call.pairs, strict=True))
    if max(base, head) < FIRST_CALL_FLOOR:
        return True
    margin = 1 + first_call.rule.threshold
    if time is None or not time.pairs or 1 / margin < head / base < margin:
        return False
    every = time.evidence()
    expected = base + every.head - every.base, base * (every.ratio or 1.0)
    return bool(min(expected) / margin <= head <= max(expected) * margin)


def may_hide_first_call(set_ups: Sequence[float]) -> bool:
    """Whether head's set-up is so much slower that it may be filling a cache which others use."""
    return len(set_ups) > 1 and set_ups[1] > 1.5 * set_ups[0] + FIRST_CALL_FLOOR
