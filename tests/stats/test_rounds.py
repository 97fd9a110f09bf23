import pytest

from paceline.stats.paired import rounds
from paceline.stats.paired.rounds import Round
from paceline.worker.protocol import Slice

MS = 1_000_000


def computing(work, stolen=0):
    return Slice(work + stolen, work + stolen, work, 0, 0, 0, 0, 0)


def test_time_that_the_system_took_is_taken_off():
    assert rounds.own_time(computing(MS, stolen=3 * MS)) == pytest.approx(MS)


def test_sleeping_is_the_works_own_time():
    assert rounds.own_time(Slice(5 * MS, 5 * MS, MS, 0, 0, 0, 1, 0)) == 5 * MS


def test_waiting_behind_the_works_own_threads_is_its_own_time():
    assert rounds.own_time(Slice(5 * MS, 5 * MS, MS, 9 * MS, 4 * MS, 0, 0, 0)) == 5 * MS


def test_rounds_go_for_being_disturbed_and_never_for_being_slow():
    steady = Round(1, (computing(MS), computing(MS)))
    slow = Round(1, (computing(MS), computing(51 * MS)))
    disturbed = Round(1, (computing(MS, stolen=MS), computing(MS)))
    kept = rounds.undisturbed_rounds([steady] * 9 + [slow, disturbed])
    assert kept == [steady] * 9 + [slow]
    assert rounds.total_seconds(kept) == pytest.approx([0.001, 0.006])
    assert rounds.typical_seconds(kept) == pytest.approx([0.001, 0.001], rel=1e-4)


def test_when_every_round_is_disturbed_the_calmest_are_kept():
    taken = [Round(1, (computing(MS, stolen=n * MS), computing(MS))) for n in range(6, 0, -1)]
    assert rounds.undisturbed_rounds(taken) == [taken[5], taken[4]]
