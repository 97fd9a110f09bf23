import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from stats.simulation import simulate

from paceline.cases.sharding import SuitePart, divide
from paceline.model.cases import Case, Program
from paceline.model.placement import Shard
from paceline.stats.paired import sequential


def cases(count):
    return [Case(f"bench.case_{number}") for number in range(count)]


def portions(suite, count, durations=None, *first):
    cuts = ((*first, Shard(index + 1, count)) for index in range(count))
    return [SuitePart(each, durations or {}).take(suite) for each in cuts]


@given(st.lists(st.floats(0.01, 100), max_size=30), st.integers(1, 8), st.randoms())
def test_every_case_has_one_shard_and_no_shard_is_longer_by_more_than_a_case(seconds, count, rng):
    suite = cases(len(seconds))
    durations = {case.name: each for case, each in zip(suite, seconds, strict=True)}
    taken = portions(suite, count, durations)
    assert sorted(name for each in taken for name in each.names) == sorted(durations)
    loads = [sum(durations[name] for name in each.names) for each in taken]
    assert max(loads) - min(loads) <= max(seconds, default=0) + 1e-9
    assert portions(rng.sample(suite, len(suite)), count, durations) == taken


def test_a_case_without_a_duration_counts_as_a_usual_one():
    suite = cases(5)
    durations = {"bench.case_0": 40.0, "bench.case_1": 10.0, "bench.case_2": 10.0}
    assert [len(each.names) for each in portions(suite, 2, durations)] == [1, 4]


def test_a_programs_cases_stay_together():
    reported = [Case(name, file="micro", command=Program("./micro")) for name in "abc"]
    shards = divide([*reported, *cases(3)], {}, 4)
    assert len({shards[name] for name in "abc"}) == 1


def test_nodes_divide_their_shard_and_its_chance_of_a_false_block():
    suite = cases(12)
    parts, whole = portions(suite, 2, None, Shard(2, 3)), portions(suite, 3)[1]
    assert parts[0].names | parts[1].names == whole.names
    assert parts[0].share + parts[1].share == pytest.approx(whole.share) == pytest.approx(1 / 3)


def test_the_false_block_rate_holds_for_all_shards_together(monkeypatch):
    """With no threshold to hide behind. The rate is raised so that few comparisons can show it."""
    monkeypatch.setattr(sequential, "FALSE_BLOCK_RATE", 0.1)
    taken, comparisons = portions(cases(60), 60), 60

    def blocked(shared):
        rng = random.Random(0)
        return sum(
            any(
                trial.verdict == "regressed"
                for each in taken
                for trial in simulate(rng, [0], 1e-6, 20, share=each.share if shared else 1.0)
            )
            for _ in range(comparisons)
        )

    shared, each_its_own = blocked(True), blocked(False)
    print(f"{shared} and {each_its_own} of {comparisons} blocked")
    assert shared <= 0.1 * comparisons < each_its_own
