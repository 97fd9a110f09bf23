"""Jobs on one machine take turns."""

import contextlib
import getpass
import gzip
import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest
from projects import PROGRAM, Repo, linux_only, wait_until

from paceline.system.disturbance import RAN_WITHOUT_LOCK
from paceline.worker import machine_lock
from paceline.worker.machine_lock import MachineLock

QUICK = "import paceline\n@paceline.benchmark(memory=False)\ndef quick():\n    return lambda: None"


@pytest.fixture
def lock(tmp_path, monkeypatch):
    monkeypatch.setenv("PACELINE_LOCK", str(tmp_path))
    return tmp_path / "paceline.lock"


@contextlib.contextmanager
def started(repo, *arguments):
    env = {**os.environ, "PACELINE_CACHE": f"{repo.root}-cache", "COLUMNS": "300"}
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*PROGRAM, *arguments], cwd=repo.root, env=env, **streams) as job:
        try:
            yield job
        finally:
            job.kill()


@pytest.mark.long
def test_a_build_waits_off_its_budget_until_the_holder_is_killed(repo, lock, tmp_path):
    hanging, built = tmp_path / "hanging", tmp_path / "built"
    hangs = f"import pathlib, time\npathlib.Path({str(hanging)!r}).touch()\ntime.sleep(99)"
    repo.commit({"benchmarks/bench_it.py": hangs})
    other = Repo(tmp_path / "other")
    config = f"[build]\ncommand = 'touch {built}'"
    other.commit({"benchmarks/bench_it.py": QUICK, "paceline.toml": config})
    with started(repo, "run") as first:
        wait_until(hanging.exists)
        with started(other, "run", "--samples", "2", "--budget", "3s", "--json", "out") as second:
            stderr = second.stderr.readline()
            time.sleep(3)
            assert not built.exists()
            first.kill()
            second.communicate(timeout=60)
    assert f"Waiting for this machine: it is taken by the job of {getpass.getuser()}@" in stderr
    assert f"process {first.pid}," in stderr and second.returncode == 0
    [point] = json.loads((other.root / "out").read_text())["points"]
    assert len(point["samples"]) == 2 and built.exists() and not lock.exists()


@pytest.mark.long
@pytest.mark.parametrize("prefix", ["", pytest.param("env -u PACELINE_JOB ", marks=linux_only)])
def test_a_paceline_that_is_being_measured_does_not_wait_for_its_own_job(
    repo, lock, tmp_path, prefix
):
    inner = Repo(tmp_path / "inner")
    inner.commit({"benchmarks/bench_it.py": QUICK})
    line = f"cd {inner.root} && env -u PYTHONPATH {prefix}{shlex.join(PROGRAM)} list"
    repo.commit({"paceline.toml": f"[commands.inner]\nrun = '{line}'\ntimeout = '40s'"})
    run = repo.paceline("run", "HEAD", "--samples", "1")
    assert run.code == 0, run.out


def test_the_variable_is_a_folder_or_off(library, lock, monkeypatch):
    run = library.plain("list", env={"PACELINE_LOCK": "no"})
    assert run.code == 2 and "the full path of a folder, or to off" in run.only_line()
    with contextlib.ExitStack() as held:
        holder = MachineLock()
        held.callback(holder.release)
        assert holder.take("one", "ann", False) == (machine_lock.HELD, "")
        assert MachineLock().take("two", "bob", False)[0] == machine_lock.BUSY
        assert MachineLock().take("one", "ann", False) == (machine_lock.HELD, "")
        monkeypatch.setenv("PACELINE_LOCK", "off")
        assert MachineLock().take("two", "bob", False) == (machine_lock.ABSENT, "")


def test_a_run_without_the_lock_is_marked_wherever_it_shows(repo):
    repo.commit({"benchmarks/bench_it.py": QUICK})
    off = {"env": {"PACELINE_LOCK": "off", "COLUMNS": "300"}}
    assert RAN_WITHOUT_LOCK in repo.plain("run", "--samples", "1", **off).out
    [file] = repo.root.glob(".paceline/store/runs/*/*.gz")
    assert RAN_WITHOUT_LOCK in json.loads(gzip.decompress(file.read_bytes()))["disturbed"]
    assert any(
        RAN_WITHOUT_LOCK in note for note in repo.compare("HEAD", "--full", **off).report["notes"]
    )


@linux_only
def test_a_run_beside_a_busy_program_is_marked(repo):
    repo.commit({"benchmarks/bench_it.py": f"import time; time.sleep(1.5)\n{QUICK}"})
    one_core = ("taskset", "--cpu-list", str(min(os.sched_getaffinity(0))))
    with subprocess.Popen([*one_core, sys.executable, "-c", "while True: pass"]) as busy:
        try:
            run = repo.paceline("run", "--samples", "1", prefix=one_core)
        finally:
            busy.kill()
    assert any("other programs took" in note for note in run.report["notes"])


def test_a_link_in_the_locks_place_is_not_written_through(lock, tmp_path):
    precious = tmp_path / "precious"
    precious.write_text("mine")
    lock.symlink_to(precious)
    state, why = MachineLock().take("job", "ann", False)
    assert state == machine_lock.ABSENT and str(lock) in why
    lock.unlink()
    lock.hardlink_to(precious)
    holder = MachineLock()
    assert holder.take("job", "ann", False)[0] == machine_lock.HELD
    holder.release()
    assert precious.read_text() == "mine"


@pytest.mark.skipif(sys.platform != "linux" or os.geteuid(), reason="needs to become another user")
def test_users_share_the_lock_whatever_their_umask(monkeypatch):
    code = """
import os, sys
from paceline.worker.machine_lock import MachineLock
os.umask(0o077)
os.setuid(int(sys.argv[1]))
print(*MachineLock().take(sys.argv[1], sys.argv[1], False), flush=True)
sys.stdin.read()
"""
    folder = Path(tempfile.mkdtemp())
    folder.chmod(0o1777)
    monkeypatch.setenv("PACELINE_LOCK", str(folder))

    def ask(user):
        return subprocess.check_output([sys.executable, "-c", code, user], input="", text=True)

    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", code, "60001"], **pipes) as first:
        assert first.stdout.readline().strip() == "held"
        assert ask("60002").startswith("busy the job of 60001,")
    assert ask("60002").strip() == "held"
    shutil.rmtree(folder)
