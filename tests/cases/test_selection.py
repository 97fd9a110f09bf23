import pytest

from paceline.cases.listing import Listing
from paceline.cases.selection import nothing_selected, select
from paceline.config.settings import Config
from paceline.history.planning import selection_name
from paceline.model.cases import Case, Program, Selection
from paceline.model.suites import SuiteRequest
from paceline.system.worker_process import WorkerFailure

BROKEN = WorkerFailure("raised", "failed to import: SyntaxError")


def listing(*cases, unloaded=()):
    return Listing({case.name: case for case in cases}, dict.fromkeys(unloaded, BROKEN))


def test_head_cannot_take_a_case_out_of_the_selection_by_its_tier_or_by_removing_it():
    base = listing(Case("removed"), Case("demoted"), Case("slow", tier="nightly"))
    head = listing(Case("new"), Case("demoted", tier="weekly"), Case("slow", tier="nightly"))
    assert select([base, head], Selection()).names == ["new", "demoted", "removed"]


def test_a_broken_file_is_listed_unless_base_names_its_cases_or_the_keywords_rule_it_out():
    base = listing(Case("bench_old.f", file="bench_old.py"))
    head = listing(unloaded=["bench_old.py", "bench_new.py"])
    selected = select([base, head], Selection())
    assert (selected.names, selected.unloaded) == (["bench_old.f"], {"bench_new.py": BROKEN})
    assert list(select([head], Selection(("bench_old.f",))).unloaded) == ["bench_old.py"]
    assert not select([base, head], Selection(("other",)))


def test_a_caller_can_ask_for_exact_names_or_for_an_even_sample():
    cases = listing(*(Case(f"c{n}") for n in range(12)))
    assert select([cases], Selection(("c1",)), only={"c1"}).names == ["c1"]
    assert select([cases], Selection(), most=3).names == ["c0", "c4", "c8"]


def test_a_broken_file_is_not_listed_if_it_is_excluded_or_a_regex_asks_for_others():
    head = listing(unloaded=["bench_a.py", "bench_b.py"])
    for selection in (
        Selection(excluded=("bench_b.",)),
        Selection(excluded_regexes=("_b$",)),
        Selection(regexes=(r"^bench_a\.(f|g)",)),
    ):
        assert list(select([head], selection).unloaded) == ["bench_a.py"]
    assert len(select([head], Selection(excluded=("bench_b.f",))).unloaded) == 2


def test_a_reported_case_is_selected_and_excluded_by_its_programs_name_too():
    cases = listing(*(Case(name, file="vendor", command=Program("run")) for name in ("a", "b")))
    assert select([cases], Selection(regexes=("^vendor$",), excluded=("b",))).names == ["a"]
    assert not select([cases], Selection(("a",), excluded=("vendor",)))


def test_a_nightly_job_with_other_exclusions_has_not_done_this_ones_work():
    selections = [
        Selection(),
        Selection(("a",)),
        Selection(regexes=("a",)),
        Selection(excluded=("a",)),
        Selection(excluded_regexes=("a",)),
    ]
    names = [selection_name(each, SuiteRequest()) for each in selections]
    assert names[:2] == ["pr", "pr -k a"] and len(set(names)) == len(names)


@pytest.mark.parametrize(
    ("keyword", "hint"),
    [
        ("matmul or conv", "repeat it for `or`"),
        ("not conv", "--exclude for `not`"),
        ("MatM", "capital letters matter, so did you mean 'matm'?"),
        ("matmal", "; did you mean 'matmul'?"),
    ],
)
def test_a_keyword_that_matches_nothing_is_told_how_to_match(keyword, hint):
    cases = listing(Case("bench.matmul"), Case("bench.conv"))
    assert hint in str(nothing_selected(cases, Selection((keyword,)), Config()))
