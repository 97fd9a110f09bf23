"""When to stop: screen every metric, then confirm the suspects on fresh pairs.

Only the confirming pairs can block. The chance of a false block is shared out among all the
metrics that are or may yet become suspects, and each one's share among its looks at the data,
so it holds for a suite of any size and for any number of pairs.
"""

from collections.abc import Iterable

from msgspec import Struct, structs

from paceline.model.results import Verdict
from paceline.stats.decision import SHOWN_ALPHA, Evidence, Pair, Rule, weigh

FALSE_BLOCK_RATE = 0.01
_PAIRS_UNDER_FLOOR = 2
_PAIRS_TO_SUSPECT = 3
_PAIRS_TO_CLEAR = 4
_SUSPECT_ALPHA = 0.05
_CLEAR_SUSPECT_ALPHA = 0.01
# Confirming looks come at 4, 6, 8, 11, 16... pairs; each spends this much of what is left.
_LOOKS = tuple(round(4 * 2 ** (step / 2)) for step in range(40))
_SPEND = 0.15


class Trial(Struct, frozen=True):
    """The pairs of one metric of one case, and what they have shown so far."""

    rule: Rule
    screening: tuple[Pair, ...] = ()
    confirming: tuple[Pair, ...] | None = None  # None until it is a suspect
    verdict: Verdict | None = None

    @property
    def pairs(self) -> tuple[Pair, ...]:
        return self.screening + (self.confirming or ())

    def evidence(self) -> Evidence:
        """What the verdict rests on. Screening pairs were selected, so they overstate a change."""
        everything = weigh(self.pairs, self.rule)
        if self.confirming and self.verdict in (Verdict.REGRESSED, Verdict.IMPROVED):
            return _confirming_evidence(self, everything)
        return everything


def family_size(trials: Iterable[Trial]) -> int:
    """How many trials share the chance of a false block."""
    return sum(trial.confirming is not None or trial.verdict is None for trial in trials)


def advance(trial: Trial, pair: Pair, family: int) -> Trial:
    if trial.verdict is not None:
        return trial
    if trial.confirming is None:
        return _screen(structs.replace(trial, screening=(*trial.screening, pair)))
    confirming = (*trial.confirming, pair)
    trial = structs.replace(trial, confirming=confirming)
    share = (
        _SPEND * (1 - _SPEND) ** _LOOKS.index(len(confirming)) if len(confirming) in _LOOKS else 0
    )
    return structs.replace(trial, verdict=_confirm(trial, share, family))


def conclude(trial: Trial, family: int) -> Trial:
    """The budget has ended: one last look, with the share that later ones would have had."""
    if trial.verdict is not None:
        return trial
    looks = sum(look <= len(trial.confirming or ()) for look in _LOOKS)
    verdict = _confirm(trial, (1 - _SPEND) ** looks, family) if trial.confirming else None
    return structs.replace(trial, verdict=verdict or Verdict.INCONCLUSIVE)


def _screen(trial: Trial) -> Trial:
    count, evidence = len(trial.screening), weigh(trial.screening, trial.rule)
    if count >= _PAIRS_TO_SUSPECT and evidence.suspect(_SUSPECT_ALPHA):
        return structs.replace(trial, confirming=())
    enough = _PAIRS_UNDER_FLOOR if evidence.under_floor and trial.rule.floor else _PAIRS_TO_CLEAR
    if count >= enough and evidence.verdict(SHOWN_ALPHA) is Verdict.UNCHANGED:
        return structs.replace(trial, verdict=Verdict.UNCHANGED)
    return trial


def _confirm(trial: Trial, share: float, family: int) -> Verdict | None:
    if len(trial.confirming or ()) < _LOOKS[0]:
        return None
    everything = weigh(trial.pairs, trial.rule)
    if share:
        alpha = FALSE_BLOCK_RATE * share / max(family, 1)
        verdict = _confirming_evidence(trial, everything).verdict(alpha)
        if verdict in (Verdict.REGRESSED, Verdict.IMPROVED):
            return verdict
    cleared = everything.verdict(_CLEAR_SUSPECT_ALPHA) is Verdict.UNCHANGED
    return Verdict.UNCHANGED if cleared else None


def _confirming_evidence(trial: Trial, everything: Evidence) -> Evidence:
    rule = structs.replace(trial.rule, exact=trial.rule.exact and everything.constant)
    return weigh(trial.confirming or (), rule)
