"""`paceline time`, on effects that are far larger than any machine's noise."""

import json
import signal
import subprocess

import pytest
from projects import FAST, PROGRAM, SLOW, Repo, wait_until

import paceline

QUICK = ("--budget", "0.1s")


@pytest.fixture
def folder(tmp_path, isolated):
    return Repo(tmp_path / "desk", init=False)


def names(run):
    assert run.report and run.report["results"], run.err
    return [each["name"] for each in run.report["results"]]


def test_statements_are_ranked_in_a_plain_folder_that_is_left_as_it_was(folder):
    folder.write({"random.py": "DATA = list(range(9000))"})
    setup = "import sys; sys.dont_write_bytecode = True; del sys.modules['random']; from random import *"
    run = folder.paceline("time", *QUICK, "-s", setup, "sum(DATA)", "1 / 0", "DATA[0]")
    assert names(run) == ["DATA[0]", "sum(DATA)"] and run.code == 3
    fastest, slowest = run.report["results"]
    assert (fastest["ratio"], fastest["interval"]) == (1, [1, 1]) and slowest["ratio"] > 100
    assert "Failed 1 / 0: ZeroDivisionError" in run.out
    assert [file.name for file in folder.root.iterdir()] == ["random.py"]


def test_statements_share_no_state_and_lazy_results_count(folder):
    ranking = paceline.time(
        ["time.sleep = id; time.sleep(0.01)", "time.sleep(0.01)", "map(time.sleep, [0.003])"],
        setup="import time",
        path=folder.root,
        budget=0.1,
    )
    seconds = {each.name: each.seconds for each in ranking.results}
    assert seconds["time.sleep(0.01)"] > 0.005 and seconds["map(time.sleep, [0.003])"] > 0.002


def test_work_that_uses_its_input_up_gets_a_note_and_is_timed_whole_with_fresh(folder):
    arguments = (
        "time",
        *QUICK,
        "-s",
        "import time; left = 1",
        "if left: left -= 1; time.sleep(0.01)",
    )
    plain, fresh = folder.paceline(*arguments), folder.paceline(*arguments, "--fresh")
    assert plain.report["results"][0]["seconds"] < 0.001 and "--fresh" in plain.out
    assert fresh.report["results"][0]["seconds"] > 0.005 and "--fresh" not in fresh.out


def test_commands_run_in_the_users_own_environment_with_their_params(folder):
    command = 'test -z "$PYTHONPATH" && test -e made && sleep {t}'
    run = folder.paceline("time", *QUICK, "-s", "touch made", "--param", "t=0.1,0.001", command)
    assert names(run) == [f"{command} [t=0.001]", f"{command} [t=0.1]"]


def test_the_cases_of_a_benchmark_are_ranked_at_each_size(repo):
    benchmark = """
        import paceline

        @paceline.benchmark(params={"impl": ["slow", "fast"], "n": [100, 9]})
        def work(impl, n):
            return lambda: sum(range(n * n * 10 if impl == "slow" else n))
    """
    repo.commit({"benchmarks/bench_a.py": benchmark})
    run = repo.paceline("time", *QUICK, "-k", "work", "--html", repo.root.parent / "time.html")
    assert [name.removeprefix("bench_a.work") for name in names(run)] == [
        *("[impl=fast,n=9]", "[impl=slow,n=9]", "[impl=fast,n=100]", "[impl=slow,n=100]")
    ]
    slow, fast = (each["exponent"] for each in run.report["curves"])
    assert slow > fast
    assert (repo.root.parent / "time.html").read_text().count("<polyline") == 2


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ((), "select benchmarks with -k"),
        (("f(",), "'f(' is not valid Python"),
        (("-s", "return", "1"), "the set-up 'return' is not valid Python"),
        (("sleep 1", "f()"), "pass --shell"),
        (("1", "-k", "work"), "but not both"),
    ],
)
def test_wrong_usage_gets_one_message(folder, arguments, advice):
    run = folder.plain("time", *arguments)
    assert run.code == 2 and advice in run.only_line()


@pytest.mark.parametrize(
    "what",
    [("-k", "work"), pytest.param(("-s", "import lib", "lib.work()"), marks=pytest.mark.long)],
)
def test_watch_compares_each_save_with_the_start_and_outlives_a_broken_one(library, what):
    report, errors = library.root / "time.json", library.root / "errors"

    def answer():
        wait_until(report.exists)
        [result] = json.loads(report.read_text())["results"]
        report.unlink()
        return result["since_start"]

    argv = [*PROGRAM, "time", *what, *QUICK, "--watch", "--json", report]
    with (
        errors.open("w") as stderr,
        subprocess.Popen(
            argv,
            cwd=library.root,
            stderr=stderr,
            # A shell starts its background jobs with this signal ignored.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        ) as process,
    ):
        try:
            assert answer() is None
            library.write({"lib.py": FAST + "("})
            wait_until(lambda: "SyntaxError" in errors.read_text())
            library.write({"lib.py": SLOW})
            assert answer()["ratio"] > 2
        finally:
            process.send_signal(signal.SIGINT)
    assert process.returncode == 0, errors.read_text()


@pytest.mark.long
def test_asv_pytest_and_exclusive_cases_are_ranked(repo):
    files = {
        "asv.conf.json": '{"version": 1, "project": "lib", "benchmark_dir": "asv"}',
        "asv/__init__.py": "",
        "asv/suite.py": """
            import time

            class Work:
                def setup(self):
                    self.left = [0.02]

                def time_used_up(self):
                    while self.left:
                        time.sleep(self.left.pop())

                def time_quick(self):
                    pass

                def track_count(self):
                    return 3
        """,
        "tests/test_speed.py": "def test_sum(benchmark):\n    benchmark(sum, range(9000))\n",
        "benchmarks/bench_own.py": """
            import paceline

            @paceline.benchmark(exclusive=True)
            def alone():
                return lambda: sum(range(9000))
        """,
    }
    repo.commit(files)
    run = repo.paceline("time", *QUICK, "-k", "Work", "-k", "test_sum")
    assert [name.split(".")[-1][-8:] for name in names(run)] == ["me_quick", "test_sum", "_used_up"]
    assert run.code == 0 and "Skipped suite.Work.track_count" in run.out
    run = repo.paceline("time", *QUICK, "-k", "alone", "-k", "quick")
    assert names(run) == ["suite.Work.time_quick", "bench_own.alone"]
