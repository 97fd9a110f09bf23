"""Commands that report their own benchmarks."""

import shutil
import subprocess

import pytest
from projects import WIDE

from paceline import list_cases
from paceline.model.errors import UsageError

# It reports what lib.py says, so no test depends on the machine's noise.
REPORTER = """
import os, sys, lib

with open(os.environ.get("RUNS", os.devnull), "a") as runs:
    runs.write(f"{lib.SIDE}\\n")
out = open(sys.argv[1], "a") if sys.argv[1:] else sys.stdout
print("warming up", file=sys.stderr)
print("name,n,time (ms),rate (ops/s)", file=out)
for row in lib.ROWS:
    print(row, file=out)
"""
CONFIG = """
[commands.vendor]
run = "python report.py"
format = "table"
"""
ROWS = ("sort,8,2.0,", "sort,64,20.0,", "serve,1,,500")


def library(*rows, side="base"):
    return {"lib.py": f"ROWS = {rows!r}\nSIDE = {side!r}\n"}


@pytest.fixture
def vendor(repo):
    repo.commit({"paceline.toml": CONFIG, "report.py": REPORTER, **library(*ROWS)})
    return repo


def verdicts(run):
    assert run.report, run.err
    return {(r["case"], r["metric"]): r["verdict"] for r in run.report["results"]}


def test_each_reported_benchmark_is_judged_on_its_own_from_shared_runs(vendor, tmp_path):
    vendor.write(library("sort,8,2.02,", "sort,64,22.0,", "serve,1,,400", side="head"))
    run = vendor.paceline("compare", "HEAD", env={"RUNS": str(tmp_path / "runs")})
    assert verdicts(run) == {
        ("sort[n=8]", "time"): "unchanged",  # a constant, yet 1% is under the threshold
        ("sort[n=64]", "time"): "regressed",
        ("serve[n=1]", "rate"): "regressed",
    }
    slow = run.result("sort[n=64]")
    assert (run.code, slow["params"], slow["ratio"]) == (1, {"n": 64}, pytest.approx(1.1))
    sides = (tmp_path / "runs").read_text().split()[2:]  # after the runs that find the cases
    assert len(sides) == 2 * max(slow["pairs"], 10)  # the others are checked on ten layouts
    assert sides[:4] == ["head", "base", "base", "head"]


def test_added_removed_and_failed_benchmarks_leave_the_others_judged(vendor):
    vendor.write(library("sort,8,2.0,", "sort,64,OOM,", "fresh,1,3.0,"))
    run = vendor.paceline("compare", "HEAD")
    assert {case: verdict for (case, _), verdict in verdicts(run).items()} == {
        "sort[n=8]": "unchanged",
        "sort[n=64]": "failed",
        "serve[n=1]": "removed",
        "fresh[n=1]": "added",
    }
    assert (run.code, run.result("sort[n=64]")["reason"]) == (3, "OOM")


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("print('Segmentation fault')", "cannot read its output: line 1"),
        ("raise SystemExit('no device')", "the command exited with status 1"),
    ],
)
def test_a_program_that_gives_no_results_fails_its_cases(vendor, script, cause):
    vendor.write({"lib.py": f"{script}\nraise SystemExit"})
    run = vendor.paceline("compare", "HEAD", "-k", "sort[n=8]")
    assert run.code == 3
    assert cause in run.result("sort[n=8]")["failure"]["cause"]


def test_cases_are_selected_by_their_own_name_or_the_commands(vendor):
    def listed(keyword):
        return [each.case for each in list_cases(path=vendor.root, keywords=[keyword]).cases]

    vendor.write({"paceline.toml": CONFIG.replace("report.py", "report.py {output}")})
    assert listed("sort") == ["sort[n=8]", "sort[n=64]"]
    assert listed("vendor") == ["sort[n=8]", "sort[n=64]", "serve[n=1]"]


def test_a_run_continues_the_series_that_import_began(vendor):
    table = 'run = "python report.py out.csv"\noutput = "out.csv"'
    vendor.commit({"paceline.toml": f"[commands.vendor]\n{table}"})
    feed = "\n".join(["name,n,time (ms),rate (ops/s)", *ROWS, ""])
    assert vendor.plain("import", "-", "--testbed", "box", feed=feed).code == 0
    keys = ("benchmark", "params", "metric", "unit", "better", "value")
    imported = sorted(str([row[key] for key in keys]) for row in vendor.export())
    run = vendor.paceline("run", "--samples", "2")
    assert sorted(str([row[key] for key in keys]) for row in run.report["points"]) == imported
    assert {len(row["samples"]) for row in run.report["points"]} == {2}


def test_bisect_finds_the_commit(vendor):
    good = vendor.git("rev-parse", "HEAD")
    culprit = vendor.commit(library("sort,8,2.0,", "sort,64,20.0,", "serve,1,,250"))
    found = vendor.paceline("bisect", good, "HEAD", "-k", "serve").report
    assert (found["commit"], found["ratio"]) == (culprit, pytest.approx(0.5))


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (CONFIG.replace("table", "gogle-benchmark"), "did you mean 'google-benchmark'"),
        (CONFIG + CONFIG.replace("vendor", "twin"), "tell them apart with params"),
    ],
)
def test_a_wrong_declaration_is_named(vendor, config, message):
    vendor.write({"paceline.toml": config})
    with pytest.raises(UsageError, match=message):
        list_cases(path=vendor.root)


SOURCE = """
#include <benchmark/benchmark.h>

static void Spin(benchmark::State& state, long rounds) {
  for (auto _ : state)
    for (long i = 0; i < rounds; ++i) benchmark::DoNotOptimize(i);
}
static void BM_Planted(benchmark::State& state) { Spin(state, ROUNDS); }
static void BM_Broken(benchmark::State& state) { state.SkipWithError("no device"); }
BENCHMARK(BM_Planted);
BENCHMARK(BM_Broken);
BENCHMARK_MAIN();
"""
NATIVE = """
[build]
command = "c++ -O1 spin.cc -o spin -lbenchmark -pthread"

[commands.spin]
run = "./spin --benchmark_format=json --benchmark_min_time=0.02"
format = "google-benchmark"
"""


def has_google_benchmark():
    probe = ["c++", "-x", "c++", "-E", "-"]
    return (
        shutil.which("c++")
        and not (
            subprocess.run(probe, input=b"#include <benchmark/benchmark.h>", capture_output=True)
        ).returncode
    )


def test_a_google_benchmark_binary_is_built_and_judged_on_both_sides(repo):
    if not has_google_benchmark():
        pytest.skip("needs Google Benchmark (Debian's libbenchmark-dev)")
    repo.commit({"paceline.toml": NATIVE, "spin.cc": SOURCE.replace("ROUNDS", "1000")})
    repo.write({"spin.cc": SOURCE.replace("ROUNDS", "8000")})
    run = repo.paceline("compare", "HEAD", *WIDE)
    assert (run.code, run.result("BM_Planted")["verdict"]) == (1, "regressed"), run.out + run.err
    broken = run.result("BM_Broken")["failure"]
    assert (broken["side"], broken["cause"]) == ("both", "no device")
    assert {result["benchmark"] for result in run.report["results"]} == {"BM_Planted", "BM_Broken"}


@pytest.mark.long
def test_the_nightly_job_finds_the_commit_that_lowers_a_reported_rate(vendor):
    assert vendor.plain("nightly").code == 0
    guilty = vendor.commit(library(*ROWS[:2], "serve,1,,400"))
    vendor.commit({"notes.txt": "1"})
    [alert] = vendor.paceline("nightly", "--commits", "1").report["alerts"]
    [culprit] = alert["finding"]["culprits"]
    assert (culprit["commit"], culprit["slowdowns"][0]["ratio"]) == (guilty, pytest.approx(0.8))
