"""Turns a comparison with a reference commit into samples that can be stored with their ratios."""

import math

from paceline.measure.case_plan import MeasurementGoal
from paceline.measure.case_state import CaseState
from paceline.measure.sampler import CaseSamples
from paceline.model.metrics import Metric, rules_for
from paceline.stats.paired import sampling
from paceline.stats.paired.sequential import SequentialTest, sampled_pairs


def _needs_another_pair(metric: Metric, trial: SequentialTest) -> bool:
    """Return whether a ratio is too imprecise. Minor metrics and counts get no extra pairs."""
    rules = rules_for(metric.name, bool(metric.logged_as))
    return not (rules.minor or rules.exact or sampling.is_precise(trial))


PRECISE_RATIOS = MeasurementGoal(keep_sampling=_needs_another_pair, two_speeds=True)


def has_new_values(state: CaseState) -> bool:
    """Return whether head gives values for the case that the reference commit does not."""
    if state.failures:
        return state.failures.get("head") is None
    only_on = (role for m, (role, _) in state.observed.one_sided.items() if m not in state.trials)
    return "head" in only_on


def samples_of_head(state: CaseState) -> CaseSamples:
    """Return head's values in each pair, with their ratios to the reference commit.

    There are no samples if either side failed, or if the budget ran out first.
    """
    sampled = CaseSamples(state.case, failure=state.failures.get("head"), seconds=state.seconds / 2)
    if state.failures:
        return sampled
    for metric, (role, value) in state.observed.one_sided.items():
        if role == "head":
            sampled.samples[metric] = [value]
    for metric, trial in state.trials.items():
        sampled.samples[metric] = [head for _, head in sampled_pairs(trial)]
        if ratio := sampling.paired_ratio(trial):
            sampled.ratios[metric] = ratio
    for metric, roles in state.observed.not_finite.items():
        if "head" in roles:
            sampled.samples[metric] = [math.nan]
    return sampled


def samples_of_reference(state: CaseState) -> CaseSamples:
    """Return the reference commit's values in each pair, or none if either side failed."""
    trials = {} if state.failures else state.trials
    samples = {metric: [base for base, _ in sampled_pairs(t)] for metric, t in trials.items()}
    return CaseSamples(state.case, samples)
