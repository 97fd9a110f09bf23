from hypothesis import given
from hypothesis import strategies as st

from paceline.history.planning import covers_selection, new_commits

LINE = [f"c{n}" for n in range(20)]


def test_the_newest_commit_comes_first_and_the_others_halve_the_gaps():
    assert new_commits(LINE, [{"c3", "c11"}], 4) == ["c19", "c15", "c13", "c17"]


def test_a_first_night_measures_only_the_newest_and_a_rerun_nothing():
    assert new_commits(LINE, [set(), {"elsewhere"}], 8) == ["c19"]
    assert new_commits(LINE, [{"c19"}, {"c2"}], 8) == []


@given(st.integers(0, 19))
def test_with_room_every_new_commit_is_measured_once(last):
    assert sorted(new_commits(LINE, [{LINE[last]}], 99), key=LINE.index) == LINE[last + 1 :]


def test_a_weekly_job_covers_a_nightly_one_of_the_same_selection():
    assert covers_selection("weekly", "nightly")
    assert not covers_selection("nightly", "weekly")
    assert not covers_selection("weekly -k add", "nightly")
    assert not covers_selection("", "pr")
