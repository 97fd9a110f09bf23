"""What a user types for `time`, and how it is grouped and reported."""

import csv
import io

import pytest

from paceline.desk.candidates import Candidate, is_shell_command, lay_out, parse_params
from paceline.desk.ranking import make_ranking
from paceline.desk.turns import Timing
from paceline.model.cases import Case
from paceline.model.errors import UsageError
from paceline.model.naming import expand
from paceline.report import ranking as report
from paceline.report.html_ranking import render_ranking_html


def candidates(params, label="bench.f"):
    return [Candidate(label, each, Case(label, each), None) for each in expand(params)]


def ranking_of(found, seconds, size=None):
    timings = [
        Timing(each, [seconds(each.params) * wobble for wobble in (1, 1.2, 1.5, 1.1, 1.3, 1)])
        for each in found
    ]
    return make_ranking(timings, size, (), 1.0)


@pytest.mark.parametrize(
    "text", ["sleep 0.1", "ls -l", "true", "ls | wc", "A=1 ls /", "{python} x.py"]
)
def test_a_command_is_recognised(text):
    assert is_shell_command(text, has_setup=False)


@pytest.mark.parametrize(
    "text", ["sum (range(9))", "ls = 3", "import os; os.getcwd(", "sorted(x", "x=1", "id"]
)
def test_python_is_never_run_as_a_command_even_with_a_typo(text):
    assert not is_shell_command(text, has_setup=False)


def test_a_name_that_the_set_up_may_define_is_python():
    assert not is_shell_command("df - 1", has_setup=True)


def test_params_are_read_as_people_type_them():
    typed = {"n": "1e3, 10,1_000_000,10,", "kind": "fast,'007',0.5,True,1e999"}
    assert parse_params(typed) == {
        "n": [1000, 10, 1_000_000],
        "kind": ["fast", "007", 0.5, True, "1e999"],
    }


@pytest.mark.parametrize("typed", [{"n": ""}, {"a b": "1"}, {"for": "1"}, {"n": [object()]}])
def test_bad_params_are_refused(typed):
    with pytest.raises(UsageError):
        parse_params(typed)


@pytest.mark.parametrize(
    ("params", "size"),
    [
        ({"impl": ["a", "b"], "n": [10, 100]}, "n"),
        ({"threads": [1, 2, 8], "rows": ["10", "100"]}, "rows"),
        ({"nodes": [5, 50, 500]}, "nodes"),
        ({"shape": [[8, 8], [64, 64]]}, "shape"),
        ({"shape": ["2x8", "8x2"]}, None),
        ({"axis": [0, 1, 2]}, None),
        ({"version": [1, 2, 3]}, None),
    ],
)
def test_the_size_is_the_param_that_looks_like_one(params, size):
    assert lay_out(candidates(params), None).size == size


def test_a_named_size_must_be_one():
    found = candidates({"threads": [1, 2], "impl": ["a", "b"]})
    assert lay_out(found, "threads") == ("threads", [[0, 1], [2, 3]])
    with pytest.raises(UsageError, match="did you mean 'threads'"):
        lay_out(found, "thread")


def test_too_many_at_once_are_refused():
    with pytest.raises(UsageError, match="select fewer"):
        lay_out(candidates({"impl": [f"i{n}" for n in range(33)]}), None)


def test_curves_are_in_numeric_order_with_a_ranking_at_each_size():
    found = candidates({"impl": ["square", "line"], "n": [1000, 20, 100, 5]})
    result = ranking_of(found, lambda p: p["n"] ** 2 if p["impl"] == "square" else 50 * p["n"], "n")
    assert [(r.size, r.params["impl"]) for r in result.results if r.place == 1] == [
        (5, "square"),
        (20, "square"),
        (100, "line"),
        (1000, "line"),
    ]
    last = result.results[-1]
    assert (last.at_size.ratio, last.ratio) == pytest.approx((20, 1000**2 / 25))
    assert last.seconds / result.results[0].seconds == pytest.approx(last.ratio)
    *_, last_row = csv.DictReader(io.StringIO(report.render_ranking_csv(result)))
    assert float(last_row["ratio"]) == pytest.approx(20)
    assert {c.name: round(c.exponent, 6) for c in result.curves} == {
        "bench.f[impl=square]": 2,
        "bench.f[impl=line]": 1,
    }
    assert report.headline(result) == (
        "Fastest at n = 1,000: bench.f[impl=line]. The next takes 20.0× as long"
    )


def test_a_curve_that_bends_gets_its_last_exponent_and_says_so():
    result = ranking_of(candidates({"n": [1, 100, 10_000]}), lambda p: max(100, p["n"]), "n")
    [curve] = result.curves
    assert (curve.exponent, curve.since, curve.is_bent) == (pytest.approx(1), 100, True)
    assert "still bends" in "".join(report.ranking_lines(result))


def test_equal_times_are_called_a_tie():
    result = ranking_of(candidates({"impl": ["a", "b", "c"]}), lambda p: 1 + (p["impl"] == "b"))
    assert report.headline(result) == "A tie, within 0.3%: bench.f[impl=a], bench.f[impl=c]"


def test_a_wide_interval_is_not_called_a_tie():
    first, second = candidates({"impl": ["a", "b"]})
    result = make_ranking([Timing(first, [1, 1, 1]), Timing(second, [2, 3, 6])], None, (), 1.0)
    assert report.headline(result).startswith("Too noisy to rank")
    assert "tie" not in "".join(report.ranking_lines(result))


def test_a_statement_stays_text_in_every_report():
    text = "=1|<script>`@all\x1b[2J\n```"
    result = ranking_of(candidates({"n": [1, 2]}, text), lambda p: p["n"], "n")
    assert "<script" not in render_ranking_html(result)
    assert "\x1b" not in "".join(report.ranking_lines(result))
    assert "=1\\|<script>" in report.render_ranking_markdown(result)
    assert next(csv.DictReader(io.StringIO(report.render_ranking_csv(result))))["name"][:2] == "'="
