"""Whole comparisons on recorded noise, through the real scheduler. `-s` prints figures.

data/operator-noise.json has each operator's pairs between equal environments, as log ratios in
thousandths; the `equal` scenario in benchmarks/reach records it.
"""

import itertools
import json
import random
import statistics
from pathlib import Path

import pytest
from simulated import RECORDED_NOISE, Workload, play

from paceline.model.cases import Case

OPERATORS = json.loads((Path(__file__).parents[1] / "data/operator-noise.json").read_text())


def operator_noise(name):
    """A case has too few pairs to draw from, so it shares those of 24 that are about as noisy."""
    cases = sorted(OPERATORS[name], key=lambda shifts: statistics.fmean(map(abs, shifts)))
    pools = (itertools.chain(*cases[n - n % 25 : n - n % 25 + 25]) for n in range(len(cases)))
    return [[[sign * shift / 1e3] for shift in pool for sign in (1, -1)] for pool in pools]


def compare(rng, noise, budget, factors=None, start=0.3, reading=0.1):
    """`noise` has each case's recorded pairs, and `factors` the slowdowns by a case's index."""
    workloads = [
        Workload(
            Case(f"c{n}", memory=False, steady=len(pairs[0]) == 1),
            noise=pairs,
            factor=(factors or {}).get(n, 1),
            seconds=reading,
        )
        for n, pairs in enumerate(noise)
    ]
    played = play(workloads, budget, rng, start_seconds=start)
    return played.exit_code, played.results


@pytest.mark.parametrize("budget", [600, 20])
def test_harmless_changes_to_ten_workloads_pass(budget):
    rng = random.Random(budget)
    passed = sum(compare(rng, RECORDED_NOISE, budget)[0] == 0 for _ in range(200))
    print(f"budget {budget} s: {passed} of 200 passed")
    assert passed >= 198


@pytest.mark.parametrize("count", [1, pytest.param(100, marks=pytest.mark.long)])
@pytest.mark.parametrize(
    ("name", "start", "reading"), [("numpy", 0.5, 0.02), ("torch", 3.0, 0.035)]
)
def test_harmless_changes_to_operators_pass(name, start, reading, count):
    rng = random.Random(0)
    codes = [compare(rng, operator_noise(name), 500, None, start, reading)[0] for _ in range(count)]
    print(f"{name}: {codes.count(0)} of {count} passed, and {codes.count(1)} were blocked")
    assert codes.count(0) >= 0.99 * count


@pytest.mark.parametrize("budget", [0.2, 0.8, 1.4, 2, 3, 5])
@pytest.mark.parametrize("factor", [1.4, 3])
def test_a_gross_slowdown_never_passes_whatever_the_budget(factor, budget):
    rng = random.Random(0)
    assert all(compare(rng, RECORDED_NOISE, budget, {n % 10: factor})[0] for n in range(50))


def test_a_pass_bounds_every_case():
    rng = random.Random(0)
    for budget in (1.4, 2, 3) * 20:
        code, results = compare(rng, RECORDED_NOISE, budget)
        assert code or all(r.interval[1] < 1.25 and r.bound < 0.25 for r in results)


def test_a_huge_slowdown_among_many_cases_takes_two_fresh_pairs_and_comes_first():
    code, [first, *rest] = compare(random.Random(0), RECORDED_NOISE * 50, 56, {321: 3})
    assert (code, first.case, first.pairs, first.confirming) == (1, "c321", 3, 2)
    assert all(each.pairs for each in rest)
