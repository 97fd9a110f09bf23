import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from paceline.measure.readings import LARGEST
from paceline.stats.paired.head_vs_base import SHOWN_ALPHA, ChangeRule, compare_pairs

RULE = ChangeRule(0.02)


def around(ratio, spread, level=1.0):
    return [(level, level * (ratio + spread * sign)) for sign in (1, -1) * 3]


@pytest.mark.parametrize(
    ("pairs", "rule", "verdict"),
    [
        (around(1.03, 0.005), RULE, "regressed"),
        (around(1.03, 0.03), RULE, "inconclusive"),
        (around(1.019, 0.001), RULE, "unchanged"),
        (around(1.0, 0.04), RULE, "inconclusive"),
        (around(0.97, 0.005), RULE, "improved"),
        (around(0.97, 0.005), ChangeRule(0.02, better="higher"), "regressed"),
        (around(1.02, 0), RULE, "regressed"),
        (around(1.1, 0.001, level=20e-9), ChangeRule(0.02, floor=3e-9), "unchanged"),
        (around(1.001, 0), ChangeRule(0.02, exact=True), "regressed"),
        (around(1.001, 0.0001), ChangeRule(0.02, exact=True), "unchanged"),
        ([(0, 0)] * 4, ChangeRule(0.02, exact=True), "unchanged"),
        ([(0, 1e6)] * 4, ChangeRule(0.02, floor=1e5), "regressed"),
        ([(-2.0, -1.0)] * 4, RULE, "regressed"),
        ([(1.0, 2.0)], RULE, "inconclusive"),
    ],
)
def test_verdicts(pairs, rule, verdict):
    assert compare_pairs(pairs, rule).verdict(SHOWN_ALPHA) == verdict


TIMES = st.floats(1e-9, 1e3)


@given(st.lists(st.tuples(TIMES, TIMES), min_size=2, max_size=20))
def test_swapping_the_sides_mirrors_the_verdict(pairs):
    forward, backward = (
        compare_pairs(pairs, RULE),
        compare_pairs([pair[::-1] for pair in pairs], RULE),
    )
    mirror = {"regressed": "improved", "improved": "regressed"}
    verdict = forward.verdict(SHOWN_ALPHA)
    assert backward.verdict(SHOWN_ALPHA) == mirror.get(verdict, verdict)
    assert forward.ratio * backward.ratio == pytest.approx(1)


VALUES = st.floats(-LARGEST, LARGEST)


@given(st.lists(st.tuples(VALUES, VALUES), min_size=1, max_size=12), st.booleans())
def test_any_logged_numbers_give_figures_that_json_can_hold(pairs, exact):
    evidence = compare_pairs(pairs, ChangeRule(0.02, exact=exact))
    evidence.verdict(SHOWN_ALPHA)
    figures = [evidence.base, evidence.head, evidence.ratio or 0, *(evidence.interval or ())]
    assert all(map(math.isfinite, figures))
