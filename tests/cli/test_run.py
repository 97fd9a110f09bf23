import gzip
import json
import os
import signal
import subprocess

import pytest
from projects import PROGRAM, linux_only, reporting, wait_until

import paceline
from paceline.model.errors import UsageError

QUICK = ("--samples", "1")


def stored_runs(repo):
    return [
        json.loads(gzip.decompress(path.read_bytes()))
        for path in repo.root.glob(".paceline/store/runs/*/*.gz")
    ]


def history(repo, count):
    first = repo.commit({"lib.py": "VALUE = 0"})
    commits = [repo.commit({"lib.py": f"VALUE = {n}"}, f"Set {n}") for n in range(1, count + 1)]
    repo.write({"benchmarks/bench_lib.py": reporting("lib.VALUE")})
    return first, commits


def seen(repo):
    return [(row["commit"], row["value"]) for row in repo.export("--metric", "seen")]


def test_a_run_holds_samples_of_fresh_processes_failures_the_commit_and_the_environment(repo):
    parent = repo.commit({})
    benchmarks = """
        import os, time, paceline

        @paceline.benchmark(params={"n": [2]}, level="kernel", version=3)
        def nap(n):
            paceline.log_data("nap", "process", os.getpid())
            paceline.log_data("model", "latency", 12.3, unit="ms")
            return lambda: time.sleep(n / 1000)

        @paceline.benchmark
        def crash():
            os.abort()

        @paceline.benchmark
        def absent():
            paceline.skip("needs a GPU")
    """
    config = '[commands]\nhello = "python -c pass"'
    commit = repo.commit(
        {
            "benchmarks/bench_a.py": benchmarks,
            "benchmarks/bench_b.py": "import nowhere",
            "paceline.toml": config,
        },
        "Nap, with é",
    )
    run = repo.paceline("run", "--samples", "3", env={"OMP_NUM_THREADS": "1", "API_TOKEN": "hush"})
    points = {(p["benchmark"], p["metric"]): p for p in run.report["points"]}
    nap = points["bench_a.nap", "time"]
    assert (
        run.code == 3 and 0.002 <= nap["value"] < 0.05 and nap["value"] == sorted(nap["samples"])[1]
    )
    assert (nap["params"], nap["unit"], nap["level"], nap["version"], nap["commit"]) == (
        {"n": 2},
        "s",
        "kernel",
        "3",
        commit,
    )
    assert len(set(points["bench_a.nap", "process"]["samples"])) == 3
    assert (points["model", "latency"]["value"], points["model", "latency"]["unit"]) == (
        0.0123,
        "s",
    )
    assert {("hello", "time"), ("bench_a.nap", "peak_memory")} <= points.keys()
    assert {f["benchmark"] for f in run.report["failures"]} == {"bench_a.crash", "bench_b"}
    assert "Skipped bench_a.absent: needs a GPU" in run.out
    assert sorted(map(json.dumps, repo.export())) == sorted(map(json.dumps, run.report["points"]))
    assert "SIGABRT" in repo.export("--failures", "-k", "crash")[0]["reason"]

    [stored] = stored_runs(repo)
    described = {key: stored["commit"][key] for key in ("parents", "author", "subject")}
    assert described == {"parents": [parent], "author": "Test", "subject": "Nap, with é"}
    environment = stored["environment"]
    assert environment["threads"]["OMP_NUM_THREADS"] == "1" and environment["processor"]
    assert "numpy" in environment["libraries"] and "hush" not in json.dumps(stored)
    assert repo.git("status", "--porcelain") == ""


@pytest.mark.long
def test_a_tree_with_edits_is_kept_out_of_the_history(repo):
    commit = repo.commit({"lib.py": "VALUE = 1", "benchmarks/bench_lib.py": reporting("lib.VALUE")})
    repo.write({"notes.txt": "untracked"})
    repo.paceline("run", *QUICK)
    repo.write({"lib.py": "VALUE = 2"})
    assert "kept out of the history" in repo.paceline("run", *QUICK).out
    repo.paceline("run", "HEAD", *QUICK)
    assert seen(repo) == [(commit, 1), (commit, 1)]
    assert "see --dirty" in repo.plain("export").err
    assert [row["value"] for row in repo.export("--dirty", "--metric", "seen") if row["dirty"]] == [
        2
    ]


@pytest.mark.long
def test_a_range_takes_every_nth_and_skips_what_is_measured_on_this_testbed(repo):
    first, commits = history(repo, 5)
    assert repo.paceline("run", f"{first}..main", "--every", "2", *QUICK).code == 0
    assert seen(repo) == [(commits[1], 2), (commits[3], 4), (commits[4], 5)]
    rest = repo.paceline("run", f"{first}..", *QUICK).report
    assert (rest["already_measured"], len(rest["runs"])) == (3, 2)
    assert seen(repo) == list(zip(commits, range(1, 6), strict=True))
    assert repo.paceline("run", f"{first}..", *QUICK).report["runs"] == []

    last = ("run", "HEAD~1..HEAD", *QUICK)
    assert len(repo.paceline(*last, "--testbed", "other").report["runs"]) == 1
    assert len(repo.paceline(*last, "--force").report["runs"]) == 1
    repo.write(
        {
            "benchmarks/bench_new.py": "import paceline\n@paceline.benchmark(memory=False)\ndef new(): return int"
        }
    )
    assert [point["benchmark"] for point in repo.paceline(*last).report["points"]] == [
        "bench_new.new"
    ]


def test_a_range_that_starts_before_the_first_commit_measures_all_there_are(repo):
    first, [second] = history(repo, 1)
    run = repo.paceline("run", "HEAD~10..HEAD", *QUICK)
    assert run.code == 0 and "all there are: 2 commits" in run.err
    assert seen(repo) == [(first, 0), (second, 1)]
    assert {row["commit"] for row in repo.export("--commit", "main~5..main^")} == {first}
    for wrong in ("mian~10..HEAD", "HEAD^2..HEAD", "HEAD~10..HEAD~9", "HEAD~10"):
        with pytest.raises(UsageError, match="unknown revision"):
            paceline.run(wrong, path=repo.root)


@linux_only
def test_an_interrupted_range_resumes(repo):
    first, commits = history(repo, 4)
    argv = [*PROGRAM, "run", f"{first}..", *QUICK]
    with subprocess.Popen(argv, cwd=repo.root, stderr=subprocess.DEVNULL) as running:
        wait_until(lambda: stored_runs(repo))
        os.kill(running.pid, signal.SIGKILL)
    assert repo.paceline(*argv[len(PROGRAM) :]).report["already_measured"] >= 1
    assert seen(repo) == list(zip(commits, range(1, 5), strict=True))


def test_a_commit_that_does_not_build_or_import_is_a_failure_and_the_range_goes_on(repo):
    config = '[build]\ncommand = "python make.py"'
    first = repo.commit({"paceline.toml": config, "benchmarks/bench_old.py": "import gone"})
    broken = repo.commit({"make.py": "raise SystemExit(1)", "lib.py": "VALUE = 1"})
    unloadable = repo.commit({"make.py": "", "lib.py": "import nowhere"})
    fine = repo.commit(
        {
            "lib.py": "VALUE = 3",
            "benchmarks/bench_old.py": None,
            "benchmarks/bench_lib.py": reporting("lib.VALUE"),
        }
    )
    run = repo.paceline("run", f"{first}..", *QUICK)
    failures = [(f["commit"], f["benchmark"]) for f in run.report["failures"]]
    assert run.code == 3 and failures == [
        (broken, "bench_lib.probe"),
        (unloadable, "bench_lib.probe"),
    ]
    assert seen(repo) == [(fine, 3)]
    assert "××" in repo.plain("show", "probe", "--metric", "time").out
    assert repo.paceline("run", f"{first}..", *QUICK).report["already_measured"] == 3


def test_wrong_ranges_and_empty_selections_are_named(library):
    assert "no commits" in library.plain("run", "main..main").only_line()
    assert "two dots" in library.plain("run", "main...main").only_line()
    assert "from a range" in library.plain("run", "--every", "2").only_line()
    nothing = library.paceline("run", "-k", "wrok")
    assert nothing.code == 3 and "did you mean 'work'" in nothing.report["error"]
    assert not (library.root / ".paceline").exists()
