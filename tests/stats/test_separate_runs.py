import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from paceline.stats.paired.head_vs_base import ChangeRule
from paceline.stats.unpaired.separate_runs import compare_processes

RULE = ChangeRule(0.02)
sides = st.lists(st.lists(st.floats(1e-9, 1e9), min_size=1, max_size=5), min_size=1, max_size=4)


def processes(draw, count, level, scatter):
    levels = (level * draw.lognormvariate(0, scatter) for _ in range(count))
    return [[each * draw.lognormvariate(0, 0.005) for _ in range(20)] for each in levels]


@pytest.mark.parametrize(
    ("count", "level", "verdict"),
    [(1, 2, "regressed"), (1, 0.5, "improved"), (1, 1.25, "inconclusive"), (10, 1.25, "regressed")],
)
def test_more_processes_show_a_smaller_change(count, level, verdict):
    draw = random.Random(1)
    base, head = processes(draw, count, 1, 0.02), processes(draw, count, level, 0.02)
    assert compare_processes(base, head, RULE, timed=True, family=100).verdict == verdict


@pytest.mark.parametrize("count", [1, 2, 5, 20])
def test_unchanged_code_whose_processes_differ_is_rarely_blocked(count):
    draw = random.Random(count)
    pairs = ([processes(draw, count, 1, 0.1) for _ in "ab"] for _ in range(300))
    verdicts = [compare_processes(*pair, RULE, timed=True, family=1).verdict for pair in pairs]
    assert verdicts.count("regressed") <= 3


def test_a_count_that_repeats_exactly_needs_no_allowance_for_the_machine():
    assert (
        compare_processes([[20, 20]], [[21, 21]], RULE, timed=False, family=1).verdict
        == "regressed"
    )
    assert compare_processes([[0, 0]], [[1, 1]], RULE, timed=False, family=1).verdict == "regressed"
    assert compare_processes([[20]], [[21]], RULE, timed=False, family=1).verdict == "inconclusive"


@given(sides, sides)
def test_swapping_the_sides_mirrors_the_verdict(base, head):
    forth, back = (
        compare_processes(*pair, RULE, True, 1).verdict for pair in ((base, head), (head, base))
    )
    assert back == {"regressed": "improved", "improved": "regressed"}.get(forth, forth)
