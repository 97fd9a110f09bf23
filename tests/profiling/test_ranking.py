import random
import re

import msgspec
import pytest
from explanations import explanation_of
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from paceline.model.causes import Cause, Flame
from paceline.profiling.flames import build_flame_graph, widest_flames
from paceline.profiling.profiles import HIDDEN_FAULTS, PAGE_FAULTS, Frame, Profile, with_true_faults
from paceline.profiling.ranking import UNSEEN, ProfileComparison, TimedSlowdown
from paceline.profiling.summary import accounting_notes, digest_of, memory_notes
from paceline.report.explanation import explanation_lines, render_explanation_markdown
from paceline.report.html_explanation import render_explanation_html


def frame(name):
    """`lib.` marks the library's functions, and `op:` an operator with its shapes."""
    if name.startswith("op:"):
        return Frame("operator", *name[3:].split("@"))
    return PAGE_FAULTS if name == "faults" else Frame("python", name)


def stack(text):
    return tuple(map(frame, text.split()))


def moves(*sides, **terms):
    return compared(*sides, **terms).changes


def compared(base, head, noise=0.02, seed=0, sure=True, more=(), pairs=8, changed="", timed=None):
    draw = random.Random(seed)

    def profile(times, speed):
        return Profile({stack(k): s * speed * draw.gauss(1, noise) for k, s in times.items()})

    speeds = [draw.uniform(0.6, 1.6) for _ in range(pairs)]
    taken = [(profile(base, speed), profile(head, speed)) for speed in speeds]
    own = {frame for key in (*base, *head) for frame in stack(key) if "lib." not in frame.name}
    total = sum(base.values())
    slowdown = TimedSlowdown(total, (timed or sum(head.values())) - total, sure, 0.02 * total)
    edited = {each: each for each in stack(changed)}
    return ProfileComparison(taken, own, stack(" ".join(more)), slowdown, 1.0, edited)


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


def test_a_large_slowdown_gets_its_causes_from_three_noisy_pairs():
    base = {"f op:mm@1": 50, "f op:conv@1": 40, "f": 10}
    head = {**base, "f op:mm@1": 95, "f op:conv@1": 80}
    found = [moves(base, head, 0.15, seed, pairs=3) for seed in range(50)]
    assert sum(map(bool, found)) >= 48
    assert {each[0].whole.name for each in found if each} == {"mm", "conv"}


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


def test_a_changed_function_answers_for_all_that_it_calls():
    base = {"main f": 10, "main f g": 10, "main f g lib.a": 10, "main f lib.b": 10, "main h": 60}
    head = {name: seconds + 5 * (" f" in name) for name, seconds in base.items()}
    assert sizes(moves(base, head, changed="f")) == {("f", None): pytest.approx(20, rel=0.1)}
    assert {move.whole.name for move in moves(base, head)} == {"f", "g"}


def test_a_harmless_edit_around_the_slower_function_is_not_blamed():
    base = {"main": 40, "main f": 10, "main f g": 50}
    found = moves(base, {**base, "main f g": 70}, changed="main f")
    assert [move.whole.name for move in found] == ["f"]


def test_a_changed_function_is_found_by_its_own_time_where_its_callees_are_noisy():
    base = {"main": 1, **{f"main f{n}": 100 for n in range(10)}}
    for seed in range(20):
        found = moves(base, {**base, "main": 31}, 0.1, seed, pairs=4, changed="main")
        assert found[0].whole.name == "main"


def test_one_operator_is_named_itself_and_several_are_charged_to_the_changed_function():
    base = {"f op:mm@8": 50, "f op:add@8": 25, "f op:mul@8": 25}
    [one] = moves(base, {**base, "f op:mm@8": 90}, changed="f")
    [many] = moves(base, {name: each + 15 for name, each in base.items()}, changed="f")
    assert (one.whole.name, many.whole.name) == ("mm", "f")


def test_page_faults_in_unchanged_code_count_for_the_one_changed_function():
    base = {"main f": 40, "main g": 60}
    head = {"main f": 45, "main f faults": 10, "main g": 60, "main g faults": 85}
    assert sizes(moves(base, head, changed="f")) == {("f", None): pytest.approx(100, rel=0.05)}
    assert moves(base, head)[0].whole.name == "g"


def test_a_profile_gets_the_page_faults_that_a_call_has_without_it():
    seconds = {stack("f"): 5.0, stack("f faults"): 2.0}
    assert with_true_faults(seconds, 200, 203, 1.0) == seconds
    assert with_true_faults(seconds, 200, 50, 1.0)[stack("f faults")] == 0.5
    assert with_true_faults(seconds, 200, 300, 1.0) == {**seconds, HIDDEN_FAULTS: 1.0}
    assert with_true_faults({stack("f"): 5.0}, 0, 300, 0.01)[HIDDEN_FAULTS] == 3.0


NAMES = st.sampled_from(["a", "a b", "a lib.c", "d", "d op:e@1", "d faults", "f b"])
SIDE = st.dictionaries(NAMES, st.floats(1, 100), min_size=1)


@given(SIDE, SIDE, st.floats(1.05, 9), st.sampled_from(["", "a", "a d"]), st.integers(0, 99))
def test_all_figures_add_up_to_the_timed_ones(base, head, ratio, changed, seed):
    total = sum(base.values())
    found = compared(base, head, 0.1, seed, pairs=4, changed=changed, timed=ratio * total)
    times = found.reconcile(found.changes)
    [root, *_] = build_flame_graph("case", times)
    assert (root.base, root.head) == pytest.approx((total, ratio * total))
    assert min(map(min, times.values())) >= 0
    covered = [each for change in found.changes for each in change.covered]
    assert len(covered) == len(set(covered))


def test_a_cause_has_the_same_seconds_in_the_flame_graph():
    base = {"main f": 10, "main f lib.a": 30, "main g": 60}
    found = compared(base, {**base, "main f": 200, "main f lib.a": 400}, 0.2, pairs=4, changed="f")
    [box] = [f for f in build_flame_graph("", found.reconcile(found.changes)) if f.name == "f"]
    assert box.head - box.base == pytest.approx(found.changes[0].added.centre)


def test_what_the_profiles_miss_is_shown_as_such_and_has_a_reason():
    found = compared({"f": 50, "g": 50}, {"f": 70, "g": 50}, 0.001, timed=200)
    times = found.reconcile(found.changes)
    assert times[UNSEEN] == pytest.approx((0, 70), abs=0.5)
    explanation = msgspec.structs.replace(explanation_of("f"), unexplained=70)
    slowdown = TimedSlowdown(100, 100, True, 2)
    [note] = accounting_notes(explanation, slowdown, times, (0, 4e7), is_cold=False)
    assert note.startswith("70% of the slowdown does not show") and "page faults, up from 0" in note


def test_added_memory_that_no_place_holds_has_a_reason():
    causes = [Cause("f", "memory", 0.0, 0.72), Cause("g", "memory", 0.0, 0.2)]
    [note] = memory_notes(causes[:1])
    assert note.startswith("28% of the added memory") and memory_notes(causes) == []


@pytest.mark.parametrize(
    "render",
    [
        lambda e: "\n".join(explanation_lines(e)),
        render_explanation_markdown,
        render_explanation_html,
    ],
)
def test_every_report_has_a_row_for_the_rest_of_the_slowdown(render):
    found = explanation_of("f")  # its one cause has 90% with 0.5 s
    assert re.search(r"55\.6 ms.*10%", text := render(found))
    whole = msgspec.structs.replace(found.causes[0], share=1.0)
    assert "everything else" in text
    assert "everything else" not in render(msgspec.structs.replace(found, causes=(whole,)))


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
