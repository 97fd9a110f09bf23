from datetime import UTC, datetime

from hypothesis import given
from hypothesis import strategies as st

from paceline.history.order import order_runs
from paceline.history.planning import every_nth
from paceline.model.stored import RunSummary


def ordered(commits, line):
    """`commits` are (name, parent, day)."""
    runs = {
        number: RunSummary(
            str(number),
            datetime(2025, 1, 1, tzinfo=UTC),
            datetime(2024, 1, day, tzinfo=UTC),
            "box",
            name,
            parent,
            "",
            "",
            False,
            "",
            1,
            0,
        )
        for number, (name, parent, day) in enumerate(commits)
    }
    return "".join(runs[number].commit for number in order_runs(runs, line))


@given(st.permutations("abcdef"), st.lists(st.integers(1, 28), min_size=6, max_size=6))
def test_the_line_decides_whatever_the_dates(names, days):
    assert (
        ordered([(name, None, day) for name, day in zip(names, days, strict=True)], "abcdef")
        == "abcdef"
    )


def test_what_the_repository_lacks_goes_by_stored_parents_and_by_date():
    chain = [("z", None, 5), ("y", "z", 5), ("x", "y", 5)]
    assert ordered(chain[::-1], "") == ordered(chain, "x") == "zyx"
    assert (
        ordered(
            [("a", None, 2), ("b", None, 8), ("m", None, 5), ("n", None, 9), ("o", None, 1)], "ab"
        )
        == "oambn"
    )
    assert sorted(ordered([("a", "b", 1), ("b", "a", 1)], "a")) == ["a", "b"]


def test_every_nth_keeps_its_choice_as_the_branch_grows():
    assert every_nth(list("abcdefg"), 3) == list("cfg")
    assert every_nth(list("abcdefghi"), 3) == list("cfi")
