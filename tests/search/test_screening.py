import math

import pytest
from frameworks import inside
from searching import SimulatedPair, array, corpus_of, seed

from paceline.model.differences import Differences, Watch
from paceline.model.findings import Finding
from paceline.search import trees
from paceline.search.confirmation import grouped
from paceline.search.samples import Suspect
from paceline.search.scope import callers, weights_of
from paceline.search.shrinking import Shrinker, cause_of, changed_growth
from paceline.worker.search import nodes


def library(count=20):
    seeds = (seed(f"lib.f{n}", array(5), array(5, label=1)) for n in range(count))
    return corpus_of(*seeds, mode=("fast", "exact"), axis=(0, 1))


def argument(call, name):
    return trees.arguments_of(call.node).get(name, nodes.literal(None)).text


@pytest.mark.parametrize(
    "trigger",
    [
        lambda call, data: data.dtype == "int64" and math.prod(data.shape) >= 1000,
        lambda call, data: argument(call, "mode") == "'exact'",
        lambda call, data: (
            len(data.shape) == 2 and data.shape[0] == 2 and argument(call, "axis") == "0"
        ),
        lambda call, data: (
            data.layout == "strided" and "complex" in data.dtype and len(data.shape) == 3
        ),
        lambda call, data: data.order == "reversed" and math.prod(data.shape) >= 1000,
        lambda call, data: data.values == "few",
    ],
    ids=["dtype", "keyword", "axis", "batch", "order", "repetition"],
)
def test_an_input_that_no_seed_has_is_found_and_nothing_else(trigger):
    pair = SimulatedPair(lambda c, d: 4 if c.function == "lib.f2" and trigger(c, d) else 1)
    suspects = pair.screen(library(3), seconds=8)
    assert {each.sample.call.function for each in suspects} == {"lib.f2"}


def test_single_slow_readings_make_few_suspects():
    pair = SimulatedPair(lambda call, data: 1, noise=0.05)
    suspects = pair.screen(library(), seconds=5)
    assert len(pair.measured) > 1000 and len(suspects) <= 2


def test_a_function_that_hangs_does_not_starve_the_rest():
    pair = SimulatedPair(lambda call, data: 1e9 if call.function == "lib.f0" else 1)
    pair.screen(library(), seconds=6)
    functions = [call.function for call in pair.measured]
    assert (
        functions.count("lib.f0") == 1
        and min(functions.count(f"lib.f{n}") for n in range(1, 20)) > 30
    )


def shrunk(call, slowdown):
    pair = SimulatedPair(slowdown)
    return Shrinker(
        Suspect(pair.measure(call), "time"), pair.measure, corpus_of(call), 1.5, lambda: True
    ).shrink()


def test_shrinking_keeps_what_is_needed_and_says_so():
    data = array(400, 250, dtype="int64", high=100, layout="strided", order="sorted")
    call = seed("lib.f", data, mode=nodes.literal("exact"), copy=nodes.literal(False))

    def slowdown(call, data):
        is_hit = (
            data.dtype == "int64" and data.order == "sorted" and argument(call, "mode") == "'exact'"
        )
        return 5 if is_hit and math.prod(data.shape) >= 1000 else 1

    result = shrunk(call, slowdown)
    [plain] = trees.data_of(result.sample.call)
    assert (plain.layout, len(plain.shape), trees.keywords_of(result.sample.call.node)) == (
        "",
        1,
        ("mode",),
    )
    assert 1000 <= plain.shape[0] <= 3000 and result.growth is None
    assert result.needs[0].startswith("only int64, not float64, float32")
    assert result.needs[1:] == ("mode='exact'", "sorted values", "from 1,000 elements")


def test_an_accidental_quadratic_is_named():
    result = shrunk(seed("lib.f", array(20_000)), lambda call, data: 1 + data.shape[0] / 1000)
    assert result.growth == pytest.approx((1, 2), abs=0.11)
    assert result.needs == ("from 1,000 elements",)


@pytest.mark.parametrize(
    "head",
    [(10, 100, 1000), (1, 10, 1000)],
    ids=["a constant factor", "one step"],
)
def test_growth_is_not_claimed_for(head):
    assert changed_growth(list(zip((100, 1000, 10_000), (1, 10, 100), head, strict=True))) is None


def test_the_cause_is_the_innermost_function_with_most_of_the_extra_time():
    base = {"lib.api": 1.0, "lib.check": 0.4, "lib.inner": 0.5}
    head = {"lib.api": 5.0, "lib.check": 0.9, "lib.inner": 4.0, "list.index": 3.4}
    assert cause_of([base, head]) == "list.index"
    assert cause_of([head, base]) == cause_of([]) == ""


def test_findings_with_one_cause_form_a_group_and_a_function_appears_once_in_it():
    rows = [("a", 2, "hash"), ("b", 9, "hash"), ("b", 3, "hash"), ("c", 4, ""), ("d", 3, "")]
    findings = [
        Finding(name, "time", ratio, None, "", "", "", "", cause=cause)
        for name, ratio, cause in rows
    ]
    assert [(f.function, f.ratio, f.group) for f in grouped(findings)] == [
        ("b", 9, 1), ("c", 4, 2), ("d", 3, 3), ("a", 2, 1),
    ]  # fmt: skip


def test_each_changed_function_gets_the_same_time_however_it_is_reached():
    reaching = {seed("lib.public"): {0}, seed("lib.wrapper"): {0}, seed("lib.user"): {1}}
    weights = weights_of(reaching, {0: "lib.core.public", 1: "lib.core._helper"})
    assert weights["lib.user"] == pytest.approx(
        weights["lib.public"] + weights["lib.wrapper"], rel=0.02
    )
    assert weights["lib.public"] > 5 * weights["lib.wrapper"]


def test_a_private_function_is_looked_for_under_the_public_names_that_use_it(tmp_path):
    file = tmp_path / "lib.py"
    file.write_text(
        "def _inner(): pass\ndef _outer(): _inner()\ndef other(): user()\n"
        "def user(): _outer()\nclass Shop:\n def buy(self): _inner()\n"
    )
    watch = Watch(functions={str(file): {"_inner": 0}})
    assert callers(Differences(watches=(watch, watch)), [0]) == ("Shop", "user")


@pytest.mark.parametrize(("call", "is_fresh"), [("items.append(1)", True), ("len(items)", False)])
def test_a_call_that_changes_its_object_gets_a_new_one_each_time(call, is_fresh):
    source = f"def set_up():\n items = []\n return lambda: {call}"
    assert (
        inside(
            "numpy",
            f"""
        from paceline.worker.search.timing import time_program
        print(int(time_program({source!r}, [], None, 60, False).needs_fresh_input))
    """,
        )
        == is_fresh
    )
