"""An experiment against a reference commit, as samples of head that carry their ratio."""

import math

from paceline.measure.case_state import CaseState, Focus
from paceline.measure.sampler import Sampled
from paceline.model.metrics import Metric, is_minor
from paceline.stats.paired import sampling
from paceline.stats.paired.sequential import Trial, sampled_pairs


def _wants_pairs(metric: Metric, trial: Trial) -> bool:
    return not (is_minor(metric.name, bool(metric.logged_as)) or sampling.is_precise(trial))


FOR_RATIOS = Focus(sampling=_wants_pairs, two_speeds=True)


def is_new(contest: CaseState) -> bool:
    """Whether head gives numbers that the reference cannot."""
    if contest.troubles:
        return contest.troubles.get("head") is None
    lone = (role for m, (role, _) in contest.one_sided.items() if m not in contest.trials)
    return "head" in lone


def on_head(contest: CaseState) -> Sampled:
    """Without samples where only the reference had trouble, or the budget ended first."""
    sampled = Sampled(
        contest.case, trouble=contest.troubles.get("head"), seconds=contest.seconds / 2
    )
    if contest.troubles:
        return sampled
    for metric, (role, value) in contest.one_sided.items():
        if role == "head":
            sampled.samples[metric] = [value]
    for metric, trial in contest.trials.items():
        sampled.samples[metric] = [head for _, head in sampled_pairs(trial)]
        if ratio := sampling.paired_ratio(trial):
            sampled.ratios[metric] = ratio
    for metric, roles in contest.not_finite.items():
        if "head" in roles:
            sampled.samples[metric] = [math.nan]
    return sampled


def on_reference(contest: CaseState) -> Sampled:
    trials = {} if contest.troubles else contest.trials
    samples = {metric: [base for base, _ in sampled_pairs(t)] for metric, t in trials.items()}
    return Sampled(contest.case, samples)
