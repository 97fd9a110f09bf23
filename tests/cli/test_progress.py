"""What real builds, workers and terminals show of the progress, and how timeouts are worded."""

import contextlib
import os
import struct
import subprocess
import sys

import pytest
from projects import SLOW, WIDE, linux_only

import paceline
from paceline.builds.step_runner import BuildError, StepRunner
from paceline.model.progress import Progress
from paceline.system.worker_process import Worker
from paceline.system.workspace import open_workspace

pytestmark = linux_only


class Recorder(Progress):
    def __init__(self):
        self.forecasts, self.counts, self.details = {}, {}, []

    def step(self, text, forecast=None):
        self.forecasts[text], self.counts[text], self._title = forecast, [], text

    def measuring(self, decided, total, case):
        self.counts[self._title].append((decided, total))

    def detail(self, text):
        self.details.append(text)


def test_a_narrow_terminal_shows_a_blocked_set_up_and_is_left_clean(repo, tmp_path):
    import fcntl
    import pty
    import termios

    seen = tmp_path / "seen"  # the set-up ends only once the terminal has shown it
    benchmark = f"""
        import os, time, paceline
        @paceline.benchmark
        def slow():
            while not os.path.exists({str(seen)!r}):
                time.sleep(0.05)
            return int
    """
    repo.commit({"benchmarks/bench_a.py": benchmark, "paceline.toml": "memory = false"})
    env = {key: value for key, value in os.environ.items() if key != "CI"}
    leader, follower = pty.openpty()
    fcntl.ioctl(follower, termios.TIOCSWINSZ, struct.pack("4H", 24, 60, 0, 0))
    with subprocess.Popen(
        [sys.executable, "-m", "paceline", "compare", "main", "--full", *WIDE],
        cwd=repo.root,
        env={**env, "TERM": "xterm", "NO_COLOR": "1"},
        stdout=subprocess.PIPE,
        stderr=follower,
    ) as command:
        os.close(follower)
        shown = b""
        with contextlib.suppress(OSError):
            while chunk := os.read(leader, 4096):
                shown += chunk
                if b" s in the set-up or the first call" in shown:
                    seen.touch()
        os.close(leader)
        assert b"so far" not in command.stdout.read()
    assert seen.exists() and b"0 of 1 done" in shown and b" left" in shown
    assert shown.endswith(b"\r\x1b[J")
    for code in ("\x1b[2K", "\x1b[J", "\x1b[A"):
        shown = shown.replace(code.encode(), b"")
    assert max(map(len, shown.decode().splitlines())) < 60


def test_a_build_shows_its_last_whole_line_without_secrets_until_it_times_out(isolated, tmp_path):
    progress, env = Recorder(), {"UPLOAD_TOKEN": "s3cr3t-value-123"}
    script = "echo [2/9] using $UPLOAD_TOKEN; printf 'half of s3cr3'; exec /bin/sleep 600"
    with open_workspace(progress) as workspace, pytest.raises(BuildError) as raised:
        StepRunner(workspace, "head", env, 2.0).run(script, tmp_path, tmp_path / "log")
    assert set(progress.details) - {""} == {"[2/9] using ***"}
    assert "timed out after 2 s in the build; raise build.timeout" in str(raised.value)


@pytest.mark.long
def test_a_build_is_expected_to_take_as_long_as_the_last(library):
    library.commit({"paceline.toml": '[build]\ncommand = "sleep 1"'})
    library.write({"lib.py": SLOW})
    progress = Recorder()
    paceline.compare("main", path=library.root, keywords=["work"], progress=progress)
    assert progress.forecasts["Building base (main)"].last_seconds is None
    assert progress.forecasts["Building head (working tree)"].last_seconds > 1


def test_the_mark_after_a_set_up_does_not_count_as_a_written_file(library, monkeypatch):
    replies, ask = [], Worker.receive
    monkeypatch.setattr(
        Worker, "receive", lambda *a, **k: replies.append(ask(*a, **k)) or replies[-1]
    )
    paceline.run(path=library.root, samples=1)
    assert {reply["wrote"] for reply in replies if "wrote" in reply} == {False}


def test_run_counts_every_reading_and_python_calls_print_nothing(library, capfd):
    progress = Recorder()
    paceline.run(path=library.root, samples=3, progress=progress)
    for title in (
        "Measuring each case once",
        "Measuring peak_memory once",
        "Taking further samples",
    ):
        total = progress.counts[title][0][1]
        assert total >= 2 and progress.counts[title] == [(done, total) for done in range(total)]
    assert capfd.readouterr() == ("", "")


def test_a_timeout_tells_a_set_up_from_a_call_even_in_compiled_code(repo):
    benchmarks = """
        import itertools, time, paceline
        @paceline.benchmark(timeout=0.01)
        def in_set_up():
            time.sleep(600)
        @paceline.benchmark(timeout=0.01)
        def in_compiled_call():
            print("all is set up", flush=True)
            return lambda: sum(itertools.repeat(0))
    """
    config = 'case_timeout = "1s"\nmemory = false'
    repo.commit({"benchmarks/bench_a.py": benchmarks, "paceline.toml": config})
    run = repo.paceline("run", "--samples", "1")
    reasons = {each["benchmark"]: each["reason"] for each in repo.export("--failures")}
    advice = "raise the benchmark's `timeout`, or case_timeout in the config"
    assert run.code == 3 and reasons == {
        "bench_a.in_set_up": f"timed out in the set-up: no answer within its timeout of 1 s; {advice}",
        "bench_a.in_compiled_call": f"timed out in the first call: no answer within its timeout of 1 s; {advice}",
    }


def test_list_names_the_setting_for_an_import_that_hangs(repo):
    hanging = "import time, paceline\ntime.sleep(600)"
    repo.commit({"benchmarks/bench_a.py": hanging, "paceline.toml": 'import_timeout = "1s"'})
    run = repo.paceline("list")
    assert run.code == 3
    assert (
        "timed out in the import of bench_a.py: no answer within its timeout of 1 s; raise import_timeout"
        in run.out
    )
