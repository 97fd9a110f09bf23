import random

import msgspec
import pytest
from explanations import explanation_of
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from paceline.model.causes import Flame
from paceline.profiling.causes import build_flame_graph, widest_flames
from paceline.profiling.profiles import Frame, Profile
from paceline.profiling.ranking import ProfileComparison, TimedSlowdown
from paceline.profiling.summary import digest_of
from paceline.report.explanation import render_explanation_markdown


def stack(text):
    """`lib.` marks the library's functions, and `op:` an operator with its shapes."""
    return tuple(
        Frame("operator", *name[3:].split("@")) if name.startswith("op:") else Frame("python", name)
        for name in text.split()
    )


def moves(base, head, noise=0.02, seed=0, sure=True, more=(), pairs=8):
    draw = random.Random(seed)

    def profile(times, speed):
        return Profile({stack(k): s * speed * draw.gauss(1, noise) for k, s in times.items()})

    speeds = [draw.uniform(0.6, 1.6) for _ in range(pairs)]
    taken = [(profile(base, speed), profile(head, speed)) for speed in speeds]
    own = {frame for key in (*base, *head) for frame in stack(key) if "lib." not in frame.name}
    total = sum(base.values())
    slowdown = TimedSlowdown(total, sum(head.values()) - total, sure, total, 0.02 * total)
    return ProfileComparison(
        taken, own, {*stack(" ".join(more))}, slowdown, None
    ).significant_changes()


def sizes(found):
    return {
        (m.whole.name, m.part and (m.part.shapes or m.part.name)): m.added.centre for m in found
    }


def test_a_cause_has_its_own_seconds_and_not_its_callers():
    base = {"outer": 10, "outer inner": 20, "outer other": 70}
    assert sizes(moves(base, {**base, "outer inner": 35})) == {
        ("inner", None): pytest.approx(15, rel=0.1)
    }


def test_library_time_goes_to_the_function_that_asked_for_it():
    base = {"f lib.copy": 20, "g lib.copy": 20, "h": 60}
    assert list(sizes(moves(base, {**base, "g lib.copy": 30}))) == [("g", "lib.copy")]
    scattered = {f"g lib.{n}": 1.0 for n in range(10)}
    assert sizes(moves(base, base | scattered)) == {("g", None): pytest.approx(10, rel=0.1)}


def test_a_new_name_or_an_extracted_function_is_no_cause():
    base = {"main": 5, "main old": 50, "main big": 35, "main small": 10}
    head = {"main": 5, "main new": 50, "main big": 5, "main big part": 30, "main small": 20}
    assert list(sizes(moves(base, head))) == [("small", None)]


def test_a_slower_replacement_adds_only_the_difference():
    [move] = moves({"main old": 50, "main x": 50}, {"main new": 70, "main x": 50})
    assert (move.whole.name, move.replaces) == ("new", stack("old"))
    assert move.added.centre == pytest.approx(20, rel=0.1)


def test_an_operator_is_named_with_its_shape_or_over_all_of_them():
    base = {f"f op:conv@{n}": 10 for n in range(10)}
    assert list(sizes(moves(base, {**base, "f op:conv@3": 25}))) == [("conv", "3")]
    assert list(sizes(moves(base, dict.fromkeys(base, 12)))) == [("conv", None)]


def test_an_operator_on_a_larger_shape_adds_only_the_difference():
    [move] = moves({"f op:conv@8": 50, "g": 50}, {"f op:conv@9": 65, "g": 50})
    assert (move.part.shapes, move.replaces[0].shapes) == ("9", "8")
    assert move.added.centre == pytest.approx(15, rel=0.1)


def test_noise_alone_is_hardly_ever_given_a_cause():
    same = {f"main f{n}": 100 / (n + 1) for n in range(30)}
    blamed = sum(bool(moves(same, same, 0.15, seed, sure=False, pairs=5)) for seed in range(300))
    assert blamed <= 3


def test_the_true_cause_is_first_among_noisy_neighbours():
    base = {f"main f{n}": 100 / (n + 1) for n in range(30)}
    head = {**base, "main f4": base["main f4"] + 0.05 * sum(base.values())}
    firsts = [moves(base, head, 0.05, seed)[0].whole.name for seed in range(100)]
    assert set(firsts) == {"f4"}


def test_more_calls_need_less_proof():
    base, head = {"f": 95, "g": 5}, {"f": 95, "g": 15}
    terms = {"noise": 0.25, "sure": False, "pairs": 3}
    without, given_ = (
        sum(
            "g" in {m.whole.name for m in moves(base, head, seed=s, more=more, **terms)}
            for s in range(50)
        )
        for more in ((), ("g",))
    )
    assert without < 10 and given_ > 45


STACKS = st.lists(st.sampled_from("abcd"), min_size=1, max_size=5).map(lambda n: stack(" ".join(n)))
TIMES = st.tuples(st.floats(0, 9), st.floats(0.001, 9))


@given(st.dictionaries(STACKS, TIMES, min_size=1), st.integers(1, 20))
def test_any_cut_of_a_flame_graph_is_a_tree_whose_callees_fit(means, most):
    flames = widest_flames(build_flame_graph("case", means), most)
    assert flames[0].head == pytest.approx(sum(head for _, head in means.values()))
    room = [float("inf")]
    for flame in flames:
        assert flame.depth < len(room) and flame.head <= room[flame.depth] + 1e-9
        room[flame.depth :] = [room[flame.depth] - flame.head, flame.head]


def test_a_digest_is_small_however_large_the_explanation():
    found = explanation_of("x" * 200)
    cause = msgspec.structs.replace(found.causes[0], name="n" * 9000, details=("d" * 9000,) * 50)
    flames = tuple(Flame(min(n, 1), "f" * 9000, 1, 2) for n in range(3000))
    large = msgspec.structs.replace(
        found, causes=(cause,) * 99, flames=flames, notes=("n" * 9000,) * 9
    )
    assert len(msgspec.json.encode(digest_of(large))) < 32_000


@given(st.lists(st.sampled_from(["`", "|", "<b>", "\n", "@x", "](", "```", "\\", "*"]), max_size=5))
def test_users_text_is_no_markup_in_markdown(pieces):
    def tags(text):
        tokens = (
            MarkdownIt().enable("table").parse(render_explanation_markdown(explanation_of(text)))
        )
        return [[t.type, *(child.type for child in t.children or ())] for t in tokens]

    assert tags("x" + "".join(pieces) + "x") == tags("x")
