"""Selecting by regular expression and by exclusion. No verdict here rests on a time."""

import sys

import pytest
from projects import reporting

import paceline

CONFIG = 'samples = 1\ntestbed = "box"\n[thresholds]\n"*" = { time = "5000%" }\n'
FILES = {
    "paceline.toml": CONFIG,
    "lib.py": "VALUE = 100",
    "benchmarks/bench_lib.py": reporting("lib.VALUE"),
}


def test_an_excluded_file_is_not_imported_and_the_report_repeats_the_exclusion(repo, tmp_path):
    mark = tmp_path / "imported"
    repo.commit({**FILES, "benchmarks/bench_bad.py": f"open({str(mark)!r}, 'w'); 1 / 0"})
    repo.write({"lib.py": "VALUE = 200"})
    run = repo.compare("HEAD", "--regex", "probe$|bad", "--exclude-regex", r"^bench_b\w+\.")
    assert run.code == 1 and not mark.exists() and not run.report["edits"]
    assert {result["case"] for result in run.report["results"]} == {"bench_lib.probe"}
    command = run.result("probe", "seen")["reproduce"]
    assert command.endswith(r"--exclude-regex '^bench_b\w+\.' -k bench_lib.probe")
    assert "--regex" not in command and "were left out" in run.out


def test_check_takes_no_excluded_case_as_removed(repo):
    repo.commit({**FILES, "benchmarks/bench_more.py": reporting("1")})
    assert repo.paceline("run").code == 0
    repo.commit({"lib.py": "VALUE = 101"})
    report = repo.paceline("check", "--exclude", "bench_more.").report
    assert {result["case"] for result in report["results"]} == {"bench_lib.probe"}
    assert not report["edits"]


def test_stored_results_are_filtered_in_the_same_way(repo):
    commit = repo.commit({})
    repo.load([{"benchmark": name, "value": 1, "commit": commit} for name in ("ab", "abc", "b")])
    assert paceline.query(path=repo.root, regex="^a", exclude="c")["benchmark"] == ["ab"]
    shown = repo.paceline("show", "--regex", "b$", "--exclude-regex", "^b").report["series"]
    assert [each["case"] for each in shown] == ["ab"]
    assert "leaves out every" in repo.plain("show", "abc", "--exclude", "c").only_line()


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ({"regex": "probe("}, r"--regex 'probe\(' is not a regular expression"),
        ({"regex": "^nothing"}, "no benchmark whose name matches '\\^nothing'"),
        ({"exclude": "bench_"}, "--exclude 'bench_' leaves out every selected one"),
    ],
)
def test_a_selection_without_a_case_says_why(repo, names, message):
    repo.write(FILES)
    with pytest.raises(paceline.PacelineError, match=message):
        paceline.list_cases(path=repo.root, **names)


def test_operators_that_a_regex_does_not_ask_for_are_not_reported_as_left_out(repo):
    found = paceline.list_cases(path=repo.root, suites="numpy.ops", regex=r"^numpy\.ops\.tr(ace)")
    assert {case.benchmark for case in found.cases} == {"numpy.ops.trace"} and not found.left_out


def test_named_inputs_are_selected_by_their_name(repo):
    inputs = '[inputs]\n"numpy.ops.sort" = [{ name = "rows", a = [9, 9] }, { a = [9] }]'
    repo.write({"paceline.toml": inputs})
    [case] = paceline.list_cases(path=repo.root, suites="numpy.ops", keywords="rows").cases
    assert (case.benchmark, case.params["inputs"]) == ("numpy.ops.sort", "rows")
    for wrong, message in (('name = "rows", a', "two inputs of"), ("name = 3, a", "cannot name")):
        repo.write({"paceline.toml": inputs.replace("{ a", "{ " + wrong)})
        with pytest.raises(paceline.PacelineError, match=message):
            paceline.list_cases(path=repo.root)


def test_an_interpreter_outside_requires_python_is_named(repo):
    repo.write({**FILES, "pyproject.toml": '[project]\nname = "lib"\nrequires-python = ">=3.99"'})
    with pytest.warns(UserWarning, match=f"Python 3.{sys.version_info.minor}.* >=3.99"):
        assert paceline.list_cases(path=repo.root).cases


def test_a_mistyped_one_of_several_keywords_is_an_error_everywhere(library):
    for command in (("compare", "main", "--full"), ("check",), ("list",), ("time",)):
        run = library.plain(*command, "-k", "other", "-k", "wrok")
        assert run.code == 3 and "'wrok' in its name; did you mean 'work'" in run.err, run.err
