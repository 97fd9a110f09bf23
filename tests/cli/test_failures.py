import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from projects import BENCHMARKS, FAST, SLOW, linux_only, wait_until

BREAKAGES = {
    "raises": ("raise ValueError('bad shape')", "ValueError: bad shape"),
    "hangs": (
        "time.sleep(600)",
        "timed out in the first call: no answer within its timeout of 2 s; raise the benchmark's",
    ),
    "segfaults": ("ctypes.string_at(0)", "SIGSEGV"),
    "exits": ("sys.exit(0)", "sys.exit(0)"),
    "quits": ("os._exit(7)", "status 7"),
    "floods": ("[print('x' * 10**6) for _ in range(100)]", "flooded"),
    "overallocates": ("bytearray(2**60)", "out of memory"),
    "leaks": ("[time.sleep(0.005) or b'x' * 10**7 for _ in range(150)]", "out of memory"),
    "is_killed": ("os.kill(os.getpid(), 9)", "out of memory"),
}


@linux_only
def test_each_way_of_breaking_is_reported_and_the_rest_is_judged(library):
    def breaking(broken):
        bodies = (
            f"def {n}():\n    {code if broken else 'pass'}\n" for n, (code, _) in BREAKAGES.items()
        )
        return "import ctypes, os, sys, time\n" + "".join(bodies)

    declared = "".join(
        f"@paceline.benchmark(timeout={2 if name == 'hangs' else 60})\n"
        f"def {name}():\n    return parts.{name}\n"
        for name in BREAKAGES
    )
    library.commit(
        {
            "parts.py": breaking(False),
            "fragile.py": "",
            "benchmarks/bench_parts.py": "import paceline, parts\n" + declared,
            "benchmarks/bench_fragile.py": "import paceline, fragile\nimports = paceline.benchmark(lambda: int)",
            "paceline.toml": 'memory_limit = "300MB"',
        }
    )
    library.write({"parts.py": breaking(True), "fragile.py": "import ctypes; ctypes.string_at(0)"})
    run = library.compare("main")

    assert (run.code, run.report["verdict"]) == (3, "failed")
    failed = dict.fromkeys([*BREAKAGES, "imports"], "failed")
    assert run.verdicts() == {**failed, "work": "unchanged", "other": "unchanged"}
    for name, (_, cause) in {**BREAKAGES, "imports": ("", "failed to import")}.items():
        failure = run.result(name)["failure"]
        assert cause in failure["cause"] and failure["side"] == "head"
    assert 'File "parts.py", line 3' in run.result("raises")["failure"]["detail"]
    assert "parts.py" in run.result("segfaults")["failure"]["detail"]


@pytest.mark.parametrize(
    ("on_base", "on_head", "side", "code"),
    [(True, True, "both", 0), (True, False, "base", 0), (False, True, "head", 3)],
)
def test_only_a_break_that_head_brings_fails_the_gate(library, on_base, on_head, side, code):
    library.commit({"lib.py": FAST + "def other(): 1 / 0" * on_base})
    library.write({"lib.py": FAST + "def other(): 1 / 0" * on_head})
    run = library.compare("main", "--full")
    assert (run.code, run.result("other")["failure"]["side"]) == (code, side)


def test_a_hang_after_many_calls_gets_the_benchmarks_timeout(library):
    hang = "import itertools, time\nn = itertools.count()\ndef other(): next(n) > 50 and time.sleep(600)"
    library.commit(
        {"benchmarks/bench_lib.py": BENCHMARKS.replace("benchmark", "benchmark(timeout=2)")}
    )
    library.write({"lib.py": FAST + hang})
    reason = library.compare("main").result("other")["reason"]
    # The hang may come while the two sides share one wait, which has the limits of both.
    assert "timeout of 2 s" in reason or "timeout of 4 s" in reason


def test_a_regression_outranks_a_failure(library):
    library.write({"lib.py": SLOW + "def other(): 1 / 0"})
    assert library.compare("main").code == 1


def test_a_new_file_that_cannot_be_imported_fails_unless_it_is_not_selected(library):
    library.write({"benchmarks/bench_new.py": "def broken(:"})
    run = library.compare("main")
    assert run.code == 3 and "SyntaxError" in run.result("bench_new")["reason"]
    assert library.compare("main", "-k", "work").code == 0
    assert library.paceline("list").code == 3


@pytest.mark.parametrize(
    "source",
    [
        "class Suite:\n    @paceline.benchmark\n    def hidden(self): ...",
        "for n in (1, 2):\n    @paceline.benchmark\n    def hidden(): ...",
    ],
)
def test_a_benchmark_that_would_never_run_is_an_error(repo, source):
    repo.commit({"benchmarks/bench_x.py": f"import paceline\n{source}"})
    run = repo.paceline("list", "-k", "hidden")
    assert run.code == 3 and "hidden would never run" in run.err


def test_measuring_nothing_is_an_error(repo):
    repo.commit({"lib.py": FAST})
    run = repo.compare("main")
    assert run.code == 3 and "found no benchmark" in run.err
    assert run.report["verdict"] == "failed"

    repo.commit({"lib.py": "raise ImportError('no BLAS')", "benchmarks/bench_lib.py": BENCHMARKS})
    assert repo.compare("main", "--full").code == 3

    repo.commit({"lib.py": FAST})
    run = repo.compare("main", "--full", "-k", "wrok")
    assert run.code == 3 and "did you mean 'work'" in run.err


def test_what_a_benchmark_prints_or_reads_is_harmless(library):
    chatty = "import os, sys\ndef other():\n    os.write(1, b'{\"error\": 1}\\n\\xff')\n    sys.stdin.read()"
    library.commit({"lib.py": FAST + chatty})
    run = library.compare("main", "--full", "--threshold", "300%")
    assert (run.code, run.verdicts()["other"]) == (0, "unchanged")


def test_failing_commands_name_their_cause(library):
    config = """
        [commands]
        missing = "no-such-program"
        failing = "echo the reason >&2; exit 4"
        hanging = { run = "sleep 600", timeout = "1s" }
    """
    library.write({"paceline.toml": config})
    run = library.compare("main")
    assert run.code == 3
    assert "no-such-program" in run.result("missing")["reason"]
    assert run.result("failing")["failure"]["detail"] == "the reason"
    assert (
        "in a run of the command: no answer within its timeout of 1 s; raise the command's `timeout`"
        in run.result("hanging")["reason"]
    )


@pytest.mark.parametrize(
    ("arguments", "files", "expected"),
    [
        (["mian"], {}, "did you mean 'main'"),
        (["master"], {}, "did you mean 'main'"),
        (["main~9"], {}, "no such ancestor"),
        (["main..HEAD~1"], {}, "two arguments"),
        (["main"], {"paceline.toml": 'treshold = "2%"'}, "did you mean 'threshold'"),
        (["main", "--threshold", "5"], {}, "did you mean '5%'"),
        (["main", "--budget", "soon"], {}, "'10m'"),
        (["main", "--tier", "nighly"], {}, "did you mean 'nightly'"),
        (["main", "--python", "no/such/python"], {}, "no Python at"),
        (["main", "--head-env", "THREADS"], {}, "NAME=VALUE"),
        (["main", "--junit", "lib.py/report.xml"], {}, "cannot write"),
        (["main", "--treshold", "2%"], {}, "--threshold"),
        ([], {}, "name a revision"),
    ],
)
def test_wrong_input_gets_one_line_and_exit_2(library, arguments, files, expected):
    library.write(files)
    run = library.paceline("compare", *arguments)
    assert run.code == 2 and expected in run.only_line()


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


@linux_only
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_an_interrupt_or_a_kill_leaves_nothing_behind(repo, tmp_path, name):
    pids = tmp_path / "pids"
    benchmarks = f"""
        import os, subprocess, time, paceline

        @paceline.benchmark(memory=False)
        def spawning():
            child = subprocess.Popen(["sleep", "600"])
            daemon = subprocess.Popen(["sleep", "600"], start_new_session=True)
            with open({str(pids)!r}, "a") as file:
                print(os.getpid(), child.pid, daemon.pid, file=file)
            return lambda: time.sleep(1)
    """
    repo.commit({"benchmarks/bench_x.py": benchmarks})
    with subprocess.Popen(
        [sys.executable, "-m", "paceline", "compare", "main", "--full"],
        cwd=repo.root,
        stderr=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as parent:
        wait_until(lambda: pids.exists() and len(pids.read_text().split()) == 6)
        os.killpg(parent.pid, getattr(signal, name))
        assert b"Traceback" not in parent.stderr.read()
    assert parent.returncode in (128 + getattr(signal, name), -9)
    wait_until(lambda: not any(map(is_alive, pids.read_text().split())))
    wait_until(lambda: not any((tmp_path / "cache/runs").iterdir()))
    assert len(repo.git("worktree", "list").splitlines()) == 1


@pytest.mark.parametrize("command", [("run",), ("compare", "HEAD"), ("bisect", "HEAD~", "HEAD")])
def test_a_device_that_cannot_be_reached_replaces_an_earlier_report(repo, command):
    for number in range(2):
        repo.write({"lib.py": f"# {number}"})
        repo.git("add", "--all")
        repo.git("commit", "--message", "Change")
    repo.write({"result.json": "{}"})
    flags = "--target", "ssh://board", "--json", "result.json"
    run = repo.plain(*command, *flags, env={"PACELINE_SSH": "sh -c 'exit 255'"})
    report = json.loads((repo.root / "result.json").read_text())
    assert run.code == report["exit_code"] == 3 and "cannot reach board" in report["error"]
