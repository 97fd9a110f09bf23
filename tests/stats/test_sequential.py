import random

import pytest
from stats.simulation import simulate

from paceline.stats.paired import sequential
from paceline.stats.paired.head_vs_base import ChangeRule
from paceline.stats.paired.sequential import SequentialTest


def blocked(trials):
    return any(trial.verdict == "regressed" for trial in trials)


@pytest.mark.parametrize(
    ("cases", "comparisons"),
    [(10, 1000), (1000, 10), pytest.param(1000, 100, marks=pytest.mark.long)],
)
def test_harmless_changes_pass_whatever_the_suites_size(cases, comparisons):
    draw = random.Random(cases)
    runs = [simulate(draw, [0] * cases) for _ in range(comparisons)]
    false_blocks = sum(map(blocked, runs))
    unchanged = sum(trial.verdict == "unchanged" for run in runs for trial in run)
    print(
        f"{false_blocks} of {comparisons} blocked; {unchanged / cases / comparisons:.2%} unchanged"
    )
    assert false_blocks <= comparisons / 100
    assert unchanged >= 0.95 * cases * comparisons


def test_planted_slowdowns_are_caught():
    draw = random.Random(0)
    runs = [simulate(draw, [0.03, 0, 0, 0.05, 0, 0, 0.1, 0, 0, 0]) for _ in range(1000)]
    caught = [sum(run[index].verdict == "regressed" for run in runs) for index in (0, 3, 6)]
    print(f"3%, 5% and 10% caught in {caught} of 1000")
    assert caught[0] >= 900 and min(caught[1:]) >= 990


def test_a_slowdown_that_only_the_totals_show_is_caught():
    draw = random.Random(0)
    assert sum(blocked(simulate(draw, [0], hidden=0.08)) for _ in range(300)) >= 291


def test_slower_typical_calls_do_not_block_when_the_total_is_level():
    draw = random.Random(0)
    assert sum(blocked(simulate(draw, [0.1], hidden=1 / 1.1 - 1)) for _ in range(300)) <= 15


def test_false_blocks_stay_rare_under_noise_far_above_the_threshold():
    """Here the threshold protects nothing, and only the confirming rule does."""
    draw = random.Random(0)
    runs = [simulate(draw, [0] * 10, threshold=1e-6, most_pairs=40) for _ in range(200)]
    assert sum(map(blocked, runs)) <= 2


def play(ratios, rule=None, family=1):
    trial = SequentialTest(rule or ChangeRule(0.02))
    for ratio in ratios:
        trial = sequential.add_pair(trial, (1.0, ratio), family)
    return trial


def test_screening_pairs_alone_never_block():
    trial = play([1.5, 1.501, 1.499])
    assert trial.confirming == () and sequential.conclude(trial, 1).verdict == "inconclusive"


def test_a_suspect_that_fresh_pairs_do_not_confirm_is_cleared():
    assert play([1.05, 1.051, 1.049] + [0.999, 1.001] * 20).verdict == "unchanged"


def test_the_reported_size_comes_from_the_fresh_pairs():
    trial = play([1.5, 1.501, 1.499] + [1.099, 1.101] * 2)
    assert trial.verdict == "regressed" and trial.evidence().ratio == pytest.approx(1.1)


def test_more_suspects_need_more_evidence_each():
    ratios = [1.04, 1.06] * 20
    assert len(play(ratios, family=1000).pairs) > len(play(ratios, family=1).pairs)


def test_a_metric_is_exact_only_if_it_was_constant_throughout():
    exact = ChangeRule(0.02, exact=True)
    assert play([1.001] * 7, exact).verdict == "regressed"
    assert play([1.001] * 3 + [1.002] * 4, exact).verdict == "unchanged"
