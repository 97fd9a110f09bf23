"""`--target`, against a real sshd."""

import contextlib
import json
import os
import platform
import shutil
import subprocess
import sys

import pytest
from projects import BENCHMARKS, FAST, PROGRAM, SLOW, Repo, reporting, seen, wait_until, write_wheel
from ssh_devices import Network, open_device

from paceline.worker.machine_lock import HELD, MachineLock
from paceline.worker.platforms.memory import fixed_addresses

TARGET = ("--target", "ssh://board")
ONCE = ("--samples", "1")
HANGS = """
import paceline, pathlib, subprocess, sys, time

@paceline.benchmark(memory=False)
def hang():
    subprocess.Popen([sys.executable, "-c", "import time; time.sleep(99)"], start_new_session=True)
    pathlib.Path.home().joinpath("hanging").touch()
    time.sleep(99)
"""


@pytest.fixture(scope="module")
def board(tmp_path_factory):
    with open_device(tmp_path_factory.getbasetemp()) as device:
        yield device


@pytest.fixture
def device(board, monkeypatch):
    monkeypatch.setenv("PACELINE_SSH", board.ssh)
    yield board
    wait_until(board.is_clean, 20)


def values(run, metric):
    assert run.report, run.err
    return {
        p["benchmark"].removeprefix("bench_lib."): p["value"]
        for p in run.report["points"]
        if p["metric"] == metric
    }


def test_a_slowdown_is_found_on_a_device_that_sees_none_of_our_files(repo, device):
    if not device.hides:
        pytest.skip("needs mount namespaces")
    alone = f"""
import os, shutil, sys
assert not os.path.exists({str(repo.root)!r}) and not os.path.exists({os.environ["PACELINE_CACHE"]!r})
assert not any(map(shutil.which, ("git", "tar", "rsync", "pip")))
assert sys.prefix == {str(device.home / "env")!r}
assert not {{"OUR_OWN", "GITHUB_TOKEN"}} & set(os.environ) and os.environ["WANTED"] == "yes"
assert open("data/weights").read() == "1 2 3"
"""
    config = 'share = ["data"]\npython = "not-there"\n[env]\nWANTED = "yes"'
    repo.commit({"lib.py": FAST, "paceline.toml": config, ".gitignore": "data"})
    repo.write({"lib.py": SLOW, "benchmarks/bench_lib.py": alone + BENCHMARKS})
    repo.write({"data/weights": "1 2 3"})
    run = repo.compare("HEAD", *TARGET, env={"OUR_OWN": "1", "GITHUB_TOKEN": "0123456789"})
    assert run.verdicts() == {"work": "regressed", "other": "unchanged"}, run.out
    assert run.code == 1 and not os.listdir(device.tmp)


def test_latency_is_neither_in_a_time_nor_between_the_sides_turns(repo, device):
    spy = """
import os, paceline, pathlib, time

@paceline.benchmark(memory=False)
def probe():
    calls = []
    yield lambda: calls.append(time.monotonic()) or time.sleep(0.002)
    gaps = [late - early for early, late in zip(calls, calls[1:])]
    paceline.log_data("probe", "trips", sum(gap > 0.06 for gap in gaps) / len(gaps))
"""
    repo.commit({"benchmarks/bench_lib.py": spy})
    with contextlib.closing(Network(device.port, delay=0.03)) as network:
        run = repo.paceline("run", *ONCE, "--target", f"ssh://board:{network.port}")
    assert 0.002 < values(run, "time")["probe"] < 0.02
    assert 0 < values(run, "trips")["probe"] < 0.2


@pytest.mark.long
def test_the_device_is_the_testbed_and_its_environments_can_be_compared(repo, device):
    for name, version in (("old", 1), ("new", 2)):
        info = f"Name: lib\nVersion: {version}\n"
        files = {"lib.py": f"SIZE = {version}", "torch/version.py": "cuda = '12.1'"}
        files |= {"lib-0.dist-info/METADATA": info, "lib-0.dist-info/RECORD": f"lib.py,{name},1"}
        Repo(device.environment(name), init=False).write(files)
    repo.commit({"lib.py": "SIZE = 9", "benchmarks/bench_lib.py": reporting("lib.SIZE")})
    run = repo.compare("--base-python", "~/old", "--head-python", "new/bin/python", *TARGET)
    assert seen(run) == (1, 2) and "Versions differ: lib 1 → 2." in run.report["notes"]

    run = repo.paceline("run", *ONCE, "--python", "~/new", *TARGET, env={"OUR_THREADS": "7"})
    assert values(run, "seen") == {"probe": 9}
    version = subprocess.check_output([device.python, "-V"], text=True).split()[1]
    assert run.report["testbed"].endswith(f"-py{version.rpartition('.')[0]}-cuda12")
    [file] = (repo.root / ".paceline/store/runs").glob("*/*.gz")
    text = subprocess.check_output(["gzip", "-dc", file], text=True)
    environment = json.loads(text)["environment"]
    assert (environment["python"], environment["libraries"]) == (version, {"lib": "2"})
    assert environment["threads"] == {"BOARD_THREADS": "3"}
    assert "board" not in text and f'"{platform.node()}' not in text


@pytest.mark.long
def test_the_device_stops_the_waiting_side_and_fixes_addresses(repo, device):
    spy = """
import os, paceline, pathlib, time

def read(path):
    return pathlib.Path("/proc", path).read_text()

@paceline.benchmark(memory=False)
def probe():
    yield lambda: sum(range(2000))
    agent = os.getppid()
    others = set(read(f"{agent}/task/{agent}/children").split()) - {str(os.getpid())}
    stopped = lambda: sum(") T " in read(f"{pid}/stat") for pid in others)
    until = time.monotonic() + 10  # a signal takes effect only once its process gets a core
    while not stopped() and time.monotonic() < until:
        time.sleep(0.001)
    paceline.log_data("probe", "seen", stopped(), better="lower")
    paceline.log_data("probe", "fixed", int(read("self/personality"), 16) >> 18 & 1, better="lower")
"""
    repo.commit({"benchmarks/bench_lib.py": spy})
    run = repo.compare("HEAD", "--full", *TARGET)
    assert seen(run) == (1, 1)
    with fixed_addresses() as permitted:
        assert run.result("probe", "fixed")["head"] == permitted


def test_the_device_ends_a_case_that_hangs_floods_grows_or_crashes(repo, device):
    cases = """
import os, paceline, time

def case(work, timeout=30):
    return paceline.benchmark(timeout=timeout, memory=False)(lambda: work)

hangs = case(lambda: time.sleep(99), timeout=0.5)
floods = case(lambda: os.write(1, b"x" * 70 * 2**20) and time.sleep(99))
grows = case(lambda: (b"x" * 150 * 2**20, time.sleep(99)))
crashes = case(os.abort)
raises = case(lambda: open(os.path.abspath("absent")))
works = case(lambda: None)
"""
    repo.commit({"benchmarks/bench_lib.py": cases, "paceline.toml": 'memory_limit = "100MiB"'})
    run = repo.paceline("run", *ONCE, *TARGET)
    reasons = {f["benchmark"].partition(".")[2]: f["reason"] for f in run.report["failures"]}
    assert list(values(run, "time")) == ["works"] and run.code == 3
    expected = {"hangs": "timed out", "floods": "flooded", "grows": "passed memory_limit"}
    for name, words in (expected | {"crashes": "SIGABRT", "raises": ": 'absent'"}).items():
        assert words in reasons[name]


def test_every_kind_of_benchmark_runs_there(repo, device):
    config = f"""
[commands.script]
run = "python {repo.root}/main.py && true"
[commands.program]
run = ["python", "-c", "print('BenchmarkSum 10 25 ns/op')"]
format = "go"
"""
    asv = """
def setup_cache():
    open("made", "w").write("7")
    return 6

def track_answer(cached):
    return cached * int(open("made").read())
"""
    files = {"main.py": "import paceline; paceline.log_data('script', 'loss', 3)"}
    files["tests/test_speed.py"] = "def test_sum(benchmark):\n    benchmark(sum, range(9))"
    repo.commit({**files, "benchmarks/answers.py": asv, "paceline.toml": config})
    ours = (*ONCE, *TARGET, "--python", sys.executable)  # which has pytest and NumPy
    run = repo.paceline("run", *ours)
    assert run.code == 0, run.out
    assert {3, 42, 25e-9} <= {point["value"] for point in run.report["points"]}
    assert any("test_sum" in name for name in values(run, "time"))
    run = repo.paceline("ops", "--backend", "numpy", "-k", "ops.arctan2", *ours)
    assert list(values(run, "time")) == ["numpy.ops.arctan2"]


@pytest.mark.long
def test_bisect_and_nightly_keep_one_connection_for_all_their_commits(repo, device):
    good = repo.commit({"lib.py": "SIZE = 1", "benchmarks/bench_lib.py": reporting("lib.SIZE")})
    culprit = repo.commit({"lib.py": "SIZE = 2"})
    repo.commit({"README": "Words"})
    before = (device.home / "log").read_text().count("Accepted")
    run = repo.paceline("bisect", good, "HEAD", "-k", "probe", "--metric", "seen", *TARGET)
    assert run.report["commit"] == culprit, run.err
    assert (device.home / "log").read_text().count("Accepted") == before + 2  # one asks what it is
    run = repo.paceline("nightly", "--reference", good, "--commits", "1", *TARGET)
    assert run.code == 0, run.err
    assert {point["value"] for point in repo.export("--metric", "seen")} == {1, 2}


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_what_is_compiled_here_runs_there_unless_it_is_for_another_processor(repo, device):
    build = "cc -shared -fPIC size.c -o size.so"
    probe = reporting("ctypes.CDLL('./size.so').size()", "ctypes")
    repo.commit({"size.c": "int size() { return 5; }", "benchmarks/bench_lib.py": probe})
    repo.write({"paceline.toml": f'[build]\ncommand = "{build}"'})
    assert values(repo.paceline("run", *ONCE, *TARGET), "seen") == {"probe": 5}

    to_riscv = r"printf '\363' | dd of=size.so bs=1 seek=18 conv=notrunc"
    repo.write({"paceline.toml": f"[build]\ncommand = '''{build} && {to_riscv}'''"})
    run = repo.paceline("run", *TARGET)
    assert run.code == 3 and "built for 64-bit riscv, but the device is" in run.err


def test_a_wheel_is_unpacked_without_pip_and_with_its_scripts(repo, device, tmp_path):
    config = f"""
[build]
fetch = "cp {tmp_path}/wheels/* {{wheel_dir}} # {{commit}}"
[commands]
tool = "tool"
"""
    commit = {"lib.py": "SIZE = 1", "benchmarks/bench_lib.py": reporting("lib.SIZE")}
    repo.commit({**commit, "paceline.toml": config})
    files = {"lib-1.data/purelib/lib.py": "SIZE = 8\ndef main(): pass"}
    files["lib-1.dist-info/entry_points.txt"] = "[console_scripts]\ntool = lib:main"
    write_wheel(tmp_path / "wheels", "lib", "1", files, requires=["absent>=2"])
    run = repo.paceline("run", *ONCE, *TARGET)
    assert values(run, "seen") == {"probe": 8} and "tool" in values(run, "time")
    assert "the device lacks absent>=2" in run.err

    with open(device.python, "rb") as program:
        files["lib.cpython-37m-linux.so"] = program.read(20)
    write_wheel(tmp_path / "wheels", "lib", "1", files)
    repo.commit({})
    assert "built for Python 3.7, but the device has" in repo.paceline("run", *TARGET).err


@pytest.mark.long
@pytest.mark.parametrize("how", ["cut", "silence", "kill"])
def test_the_device_cleans_up_after_losing_us(repo, device, how):
    repo.commit({"benchmarks/bench_lib.py": HANGS})
    repo.commit({})
    hanging = device.home / "hanging"
    hanging.unlink(missing_ok=True)
    impatient = (
        "from paceline.system import ssh as connections; from paceline.cli.main import main\n"
        "connections.SILENCE_SECONDS = 3.0; main()"
    )
    program = (sys.executable, "-c", impatient) if how == "silence" else PROGRAM
    with contextlib.closing(Network(device.port)) as network:
        argv = [*program, "run", "HEAD~..HEAD", "--target", f"ssh://board:{network.port}"]
        with subprocess.Popen(argv, cwd=repo.root, stderr=subprocess.PIPE, text=True) as job:
            try:
                wait_until(hanging.exists)
                assert len(device.processes()) >= 4 and os.listdir(device.tmp)
                network.silent = how == "silence"
                {"cut": network.close, "kill": job.kill}.get(how, lambda: None)()
                stderr = job.communicate(timeout=60)[1]
            finally:
                job.kill()
        wait_until(device.is_clean)
    if how != "kill":
        assert job.returncode == 3 and "paceline: lost board: " in stderr
        assert ("no answer for 3" in stderr) == (how == "silence")
        # Or the commit would count as measured, and failed.
        assert not list(repo.root.glob(".paceline/store/runs/*/*"))


def test_a_job_waits_for_the_device_and_not_for_this_machine(repo, device, monkeypatch):
    repo.commit({"lib.py": "SIZE = 1", "benchmarks/bench_lib.py": reporting("lib.SIZE")})
    here, there = MachineLock(), MachineLock()
    assert here.take("other", "ann@here", False)[0] == HELD
    with monkeypatch.context() as patch:
        patch.setenv("PACELINE_LOCK", str(device.lock))
        there.take("other", "ann@ci", False)
    # This process is the sshd's ancestor, and a job never waits for the one that started it.
    record = device.lock / "paceline.lock"
    record.write_text(json.dumps({**json.loads(record.read_text()), "pid": 1}))
    argv = [*PROGRAM, "run", *ONCE, *TARGET]
    with subprocess.Popen(argv, cwd=repo.root, stderr=subprocess.PIPE, text=True) as job:
        try:
            assert "Waiting for board: it is taken by the job of ann@ci" in job.stderr.readline()
            assert not list(device.tmp.glob("*/run-*"))
        finally:
            there.release()
        job.communicate(timeout=60)
    here.release()
    assert job.returncode == 0


@pytest.mark.parametrize(
    ("options", "python", "code", "words"),
    [
        ("-o HostKeyAlias=stranger", "python3", 3, "cannot reach board: Host key verification"),
        ("-l nobody-at-all", "python3", 3, "Permission denied"),
        ("", "x'; echo $(id) \"", 2, "does not run as Python 3.8 or later on board"),
        ("'", "python3", 2, "PACELINE_SSH is not a command line"),
    ],
)
def test_a_login_that_fails_gets_one_line(library, device, options, python, code, words):
    env = {"PACELINE_SSH": f"{device.ssh} {options}"}
    run = library.plain("run", *TARGET, "--python", python, env=env)
    assert run.code == code and words in run.only_line() and "uid=" not in run.err


@pytest.mark.long
def test_a_model_is_measured_on_the_device_with_its_weights_beside_it(repo, device):
    model = """
        import pathlib

        def load(batch=1):
            size = int(pathlib.Path("graph").resolve().with_name("weights").read_text())
            return lambda: sum(range(size * batch))
    """
    config = {"paceline.toml": 'share = ["graph", "weights"]', ".gitignore": "graph\nweights"}
    repo.commit({"net.py": model, "graph": "", "weights": "9000", **config})
    run = repo.paceline("run", "--model", "net:load", "--batch", "2", *TARGET, *ONCE)
    assert run.code == 0, run.err
    assert list(values(run, "load_time")) == ["model.net.load"]
