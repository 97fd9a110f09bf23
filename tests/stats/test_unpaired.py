"""`pytest -s` prints the figures of docs/figures.md."""

import gzip
import json
import random
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from paceline.model.results import Verdict
from paceline.stats.paired.head_vs_base import ChangeRule
from paceline.stats.unpaired.stored_runs import RunSamples, combine_repeats, judge_against_history

RULE = ChangeRule(0.02)
RECORDED = json.loads((Path(__file__).parents[1] / "data/runs.json").read_text())["runs"]
HISTORIES = Path(__file__).parents[3] / "shared/histories"


def verdict(history, head, rule=RULE):
    return judge_against_history(
        [RunSamples([value]) for value in history], [], RunSamples([head]), rule, 1
    ).verdict


def steady_values(count, noise, level=1.0, seed=0):
    draw = random.Random(seed)
    return [level * draw.lognormvariate(0, noise) for _ in range(count)]


def count_blocks(series, runs, factor, stride=1):
    """Return how many checks block, of how many. The next three stored runs stand in for head's."""
    outcomes = []
    for stored in series:
        for end in range(runs, len(stored) - 2, stride):
            judgements = [
                judge_against_history(
                    stored[end - runs : end],
                    [],
                    RunSamples([s * factor for s in head.samples], head.pace),
                    RULE,
                    20,
                )
                for head in stored[end : end + 3]
            ]
            outcomes.append(combine_repeats(judgements).verdict is Verdict.REGRESSED)
    return sum(outcomes), len(outcomes)


@pytest.mark.parametrize("runs", [1, 3, 10, 30])
def test_recorded_runs_of_a_machine_whose_speed_halves(runs):
    series = [[RunSamples(*run[name]) for run in RECORDED] for name in RECORDED[0]]
    found = {factor: count_blocks(series, runs, factor) for factor in (1, 1.2, 1.5, 2, 3)}
    print(runs, "stored runs:", found)
    assert found[1][0] <= 1 and found[3][0] > 0.95 * found[3][1]


@pytest.mark.skipif(not HISTORIES.exists(), reason="needs other projects' histories")
def test_real_histories_without_a_step():
    with gzip.open(HISTORIES / "quiet.jsonl.gz") as lines:
        series = [[RunSamples([value]) for value in json.loads(line)["values"]] for line in lines]
    found = {factor: count_blocks(series, 30, factor, stride=40) for factor in (1, 1.05, 1.1, 1.2)}
    print("NumPy's history:", found)
    assert found[1][0] < 0.001 * found[1][1] and found[1.2][0] > 0.8 * found[1.2][1]


def test_a_quiet_history_decides_and_a_noisy_one_does_not():
    quiet, noisy = steady_values(20, 0.003), steady_values(20, 0.05)
    assert [verdict(quiet, head) for head in (1, 1.04, 0.96)] == [
        "unchanged",
        "regressed",
        "improved",
    ]
    assert [verdict(noisy, head) for head in (1, 1.1, 0.9, 2)] == [
        *["inconclusive"] * 3,
        "regressed",
    ]
    assert verdict(quiet, 0.96, ChangeRule(0.02, better="higher")) == "regressed"


def test_the_level_is_that_since_the_last_step_and_a_spike_is_no_step():
    before = steady_values(15, 0.003)
    assert verdict([*before, 1.3], 1.3) == "unchanged"
    assert verdict([*before, 0.5], 1) == "regressed"
    assert verdict([*before, 2, 1], 1) == verdict([*before, 0.5, 1], 1) == "unchanged"
    assert verdict([*before, 0.95], 1) == "inconclusive"


def test_drift_is_held_against_the_anchor():
    drift = [1.005**day * each for day, each in enumerate(steady_values(20, 0.002))]
    judgement = judge_against_history(
        [RunSamples([value]) for value in drift], [], RunSamples([drift[-1]]), ChangeRule(0.05), 1
    )
    assert (judgement.verdict, judgement.by_anchor) == ("regressed", True)
    assert judgement.ratio == pytest.approx(1.09, abs=0.01)


def test_a_slower_machine_is_not_a_regression():
    history = [RunSamples([value], pace=1.0) for value in steady_values(10, 0.003)]
    assert (
        judge_against_history(history, [], RunSamples([2.0], pace=2.0), RULE, 1).verdict
        == "inconclusive"
    )
    assert (
        judge_against_history(history, [], RunSamples([2.0], pace=1.0), RULE, 1).verdict
        == "regressed"
    )


def test_a_suspect_that_does_not_repeat_does_not_block():
    history = [RunSamples([value]) for value in steady_values(10, 0.003)]
    slow, slower, same, fast = (
        judge_against_history(history, [], RunSamples([v]), RULE, 1) for v in (1.5, 2, 1, 0.5)
    )
    assert combine_repeats([slower, slow, slower]) == slow
    assert combine_repeats([slow, same]).verdict == "unchanged"
    assert combine_repeats([slow, fast]).verdict == "inconclusive"


def test_specks_of_memory_and_values_below_zero():
    pages = ChangeRule(0.02, floor=256 * 1024)
    assert verdict([0, 4096, 0, 8192], 12288, pages) == "unchanged"
    assert verdict([0, 4096, 0, 8192], 2**24, pages) == "regressed"
    assert verdict([-10, -10], -12, ChangeRule(0.02, better="higher")) == "regressed"
    assert verdict([0, 0], 0) == "unchanged"


@given(
    st.lists(st.floats(-1e100, 1e100), min_size=1, max_size=12),
    st.sampled_from(["lower", "higher"]),
)
def test_a_constant_is_unchanged_and_any_history_gets_a_verdict(values, better):
    rule = ChangeRule(0.02, better=better)
    assert verdict([values[0]] * len(values), values[0], rule) == "unchanged"
    assert verdict(values, values[0], rule) in set(Verdict)
