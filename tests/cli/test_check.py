"""The benchmark logs a number that the test sets, so no verdict rests on this machine's noise."""

import pytest
from projects import FAST, LIBRARY, reporting

# Time itself cannot block at this threshold.
CONFIG = 'samples = 1\ntestbed = "box"\n[thresholds]\n"*" = { time = "5000%" }\n'


@pytest.fixture
def project(repo):
    repo.commit(
        {
            "lib.py": "VALUE = 100",
            "benchmarks/bench_lib.py": reporting("lib.VALUE"),
            "paceline.toml": CONFIG,
        }
    )
    return repo


def record(repo, levels, *flags, **fields):
    """A commit for each level, with a stored run."""
    commits = [repo.commit({"lib.py": f"VALUE = {level}"}) for level in levels]
    names = {"benchmark": "bench_lib.probe", "metric": "seen", "unit": "", **fields}
    repo.load(
        [{**names, "value": v, "commit": c} for v, c in zip(levels, commits, strict=True)], *flags
    )
    return commits


def check(repo, level, *flags, message="Change"):
    repo.commit({"lib.py": f"VALUE = {level}"}, message)
    run = repo.paceline("check", *flags)
    return run, run.result("probe", "seen")


def test_a_real_slowdown_is_blocked_and_not_recorded(library):
    for _ in range(2):
        assert library.paceline("run", "-k", "work").code == 0
    library.commit({"lib.py": LIBRARY.format(size=250_000)})
    run = library.paceline(
        "check",
        "--update",
        "-k",
        "work",
        "--markdown",
        "-",
        "--junit",
        library.root.parent / "junit.xml",
    )
    assert (
        run.code == 1
        and run.result("work")["ratio"] > 10
        and run.result("work")["stored_runs"] == 2
    )
    assert (
        "Blocked" in run.out and "again, to confirm" in run.err and "Nothing was stored" in run.err
    )
    assert len(library.export("--metric", "time")) == 2
    library.commit({"lib.py": FAST})
    assert library.paceline("check", "-k", "work", "--threshold", "400%").code == 0


def test_a_contributors_shallow_clone_is_judged_against_its_own_nearest_ancestors(
    project, tmp_path
):
    origin = project.with_origin()
    store = ("--store", "git:log")
    commits = record(project, [50, 50, 50, 100, 100, 100, 100], *store)
    project.git("checkout", "-b", "change")
    project.commit({"lib.py": "VALUE = 110"}, "A slower change")
    project.git("checkout", "main")
    record(project, [110, 110, 110], *store)
    project.git("push", "origin", "main", "change")
    clone = origin.clone(tmp_path / "clone", "--depth=1", "--branch=change")
    run = clone.paceline("check", *store, env={"PACELINE_CACHE": str(tmp_path / "theirs")})
    assert run.code == 1 and run.result("probe", "seen")["ratio"] == pytest.approx(1.1)
    assert run.report["base"]["commit"] == commits[-1]


@pytest.mark.long
def test_with_no_baseline_for_this_testbed_it_says_so_and_update_makes_one(project):
    record(project, [10, 10], testbed="other box")
    run, result = check(project, 100)
    assert (run.code, run.report["verdict"], result["gap"]) == (3, "inconclusive", "no_baseline")
    assert "No baseline" in run.out and "other box" in run.out
    assert project.paceline("check", "--store", "../mistyped").code == 3
    assert project.paceline("check", "--update").code == 0
    assert check(project, 100)[1]["verdict"] == "unchanged"
    threaded = project.paceline("check", env={"OMP_NUM_THREADS": "7"})
    assert "not OMP_NUM_THREADS=7" in threaded.out and threaded.report["verdict"] == "inconclusive"


@pytest.mark.long
def test_noise_above_the_threshold_is_inconclusive_unless_the_change_dwarfs_it(project):
    record(project, [100, 108, 95, 103, 92, 106, 99, 94, 105, 101])
    for level in (100, 110):
        run, result = check(project, level)
        assert (run.code, result["verdict"]) == (0, "inconclusive")
        assert "exceeds the threshold" in result["reason"]
    assert check(project, 200)[0].code == 1


def test_a_gross_change_that_the_history_is_too_noisy_to_judge_is_no_pass(project):
    record(project, [100, 170, 60, 140, 75, 160, 65, 100])
    run, result = check(project, 150)
    assert (run.code, result["verdict"], result["gap"]) == (3, "inconclusive", "suspect")
    assert project.paceline("check", "--bound", "100%").code == 0


def test_a_deleted_benchmark_is_still_judged_by_the_baselines_definition(project):
    other = "import paceline\nf = paceline.benchmark(memory=False)(lambda: int)"
    project.commit({"benchmarks/bench_other.py": other})
    assert project.paceline("check", "--update").code == 0
    project.commit({"benchmarks/bench_lib.py": None, "lib.py": "VALUE = 900"})
    run = project.paceline("check")
    assert run.code == 1 and "base's definition" in run.result("probe", "seen")["reason"]


def test_a_budget_that_ends_first_is_no_pass(project):
    record(project, [100, 100])
    run = project.paceline("check", "--budget", "1ms")
    assert (run.code, run.result("probe")["gap"], run.report["edits"]) == (3, "unmeasured", [])


@pytest.mark.long
def test_one_percent_a_day_is_stopped_by_the_anchor_until_it_is_accepted(project):
    terms = ("--update", "--threshold", "3.5%")
    [first, *_] = record(project, [100, 100, 100])
    level, passed = 100, 0
    while (run := check(project, level := level * 1.01, *terms))[0].code == 0:
        passed += 1
        assert passed < 8
    assert passed >= 3 and first[:10] in run[1]["reason"]
    accepted, result = check(
        project, level, *terms, message="Slower\n\nPaceline-Accept: probe:seen"
    )
    assert accepted.code == 0 and result["accepted"]
    assert check(project, level * 1.01, *terms)[0].code == 0


@pytest.mark.long
def test_the_anchor_outlives_the_window_of_runs(project):
    record(project, [100] * 5)
    assert check(project, 100, "--update")[0].code == 0
    record(project, [101.5] * 50)
    assert check(project, 101.5, "--update")[0].code == 0
    record(project, [101.5] * 30)
    run, result = check(project, 103)
    assert run.code == 1 and result["base"] == pytest.approx(100)


def test_a_change_cannot_loosen_its_own_gate(project):
    project.paceline("run")
    edited = reporting("lib.VALUE").replace("memory=False", 'memory=False, threshold="50%"')
    project.write(
        {"paceline.toml": f'threshold = "50%"\n{CONFIG}', "benchmarks/bench_lib.py": edited}
    )
    run, result = check(project, 110)
    assert run.code == 1 and "version=" in result["reason"]
    assert {edit["name"] for edit in run.report["edits"]} == {"the config", "bench_lib.probe"}
    project.write(
        {"benchmarks/bench_lib.py": edited.replace("memory=False", "memory=False, version=2")}
    )
    run, result = check(project, 110)
    assert run.code == 1 and "base's definition" in result["reason"]
    run, result = check(project, 100)
    assert (run.code, result["verdict"]) == (0, "added")
    assert project.paceline("check", "--strict").code == 3


def test_broken_and_removed_cases(project):
    def benchmark(body):
        return f"import paceline\n@paceline.benchmark(memory=False)\ndef case(): {body}"

    files = {f"benchmarks/bench_{name}.py": benchmark("return int") for name in ("breaks", "goes")}
    project.commit({**files, "benchmarks/bench_never.py": benchmark("1 / 0")})
    project.paceline("run")
    project.commit(
        {"benchmarks/bench_breaks.py": benchmark("1 / 0"), "benchmarks/bench_goes.py": None}
    )
    run = project.paceline("check", "--update")
    found = {r["case"]: (r["verdict"], r["blocks"]) for r in run.report["results"]}
    assert run.code == 3 and run.report["delivery"] is None
    assert found["bench_breaks.case"] == ("failed", True)
    assert found["bench_never.case"] == ("failed", False)
    assert found["bench_goes.case"] == ("removed", False)


def test_runs_that_no_gate_saw_do_not_hide_a_regression(project):
    record(project, [100, 100, 100])
    project.git("checkout", "-b", "feature")
    project.commit({"lib.py": "VALUE = 300"})
    project.paceline("run")
    assert project.paceline("check").code == 1
    project.git("checkout", "main")
    project.git("merge", "--no-ff", "feature", "--message", "Merge")
    assert project.paceline("check", "--update").code == 1


@pytest.mark.long
def test_neither_a_passing_edit_of_the_benchmark_nor_its_direction_moves_the_baseline(project):
    project.paceline("run")
    project.write({"benchmarks/bench_lib.py": reporting("10 * lib.VALUE")})
    assert "uncommitted edits" in project.paceline("run", "HEAD").err
    project.git("checkout", ".")
    assert check(project, 400)[1]["ratio"] == pytest.approx(4)
    project.git("reset", "--hard", "HEAD~1")
    project.write({"benchmarks/bench_lib.py": reporting("lib.VALUE").replace("lower", "higher")})
    assert check(project, 4000)[0].code == 1


def test_an_accepted_pattern_that_matches_nothing_is_pointed_out(project):
    run = project.paceline("check", "--accept", "bench_lib.prboe", "--accept", "probe:seen")
    [note] = [note for note in run.report["notes"] if "matches no case" in note]
    assert "'bench_lib.prboe'" in note and "did you mean 'bench_lib.probe'" in note
