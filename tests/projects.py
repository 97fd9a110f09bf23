"""Real repositories for the tests, and the real command line to run in them."""

import glob
import json
import os
import shutil
import subprocess
import sys
import textwrap
import time
import zipfile
from dataclasses import dataclass
from pathlib import Path

import pytest

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's /proc")

PROGRAM = (sys.executable, "-P", "-m", "paceline")

# Effects in these tests are several times the threshold, so no machine is too noisy for them.
WIDE = ("--threshold", "40%", "--budget", "3m")

LIBRARY = """
def work():
    return sum(range({size}))

def other():
    return sum(range(5_000))
"""
BENCHMARKS = """
import paceline, lib

@paceline.benchmark
def work():
    return lib.work

@paceline.benchmark
def other():
    return lib.other
"""
FAST, SLOW = LIBRARY.format(size=5_000), LIBRARY.format(size=25_000)


@dataclass
class Run:
    code: int
    out: str
    err: str
    report: dict | None

    def result(self, name, metric="time"):
        [found] = [
            result
            for result in self.report["results"]
            if result["case"].split(".", 1)[-1] == name and result["metric"] == metric
        ]
        return found

    def verdicts(self, metric="time"):
        assert self.report, self.err
        return {
            result["case"].split(".", 1)[-1]: result["verdict"]
            for result in self.report["results"]
            if result["metric"] == metric
        }

    def only_line(self):
        [line] = self.err.splitlines()
        return line


class Repo:
    def __init__(self, root, init=True):
        self.root = Path(root)
        self.root.mkdir(parents=True, exist_ok=True)
        if init:
            self.git("init", "--initial-branch=main")

    def git(self, *arguments):
        done = subprocess.run(["git", *arguments], cwd=self.root, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def write(self, files):
        for name, text in files.items():
            path = self.root / name
            if text is None:
                path.unlink()
            else:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(textwrap.dedent(text), encoding="utf-8")

    def commit(self, files, message="Change"):
        self.write(files)
        self.git("add", "--all")
        self.git("commit", "--allow-empty", "--message", message)
        return self.git("rev-parse", "HEAD")

    def clone(self, target, *options):
        self.git("clone", *options, self.root.as_uri(), str(target))
        return Repo(target, init=False)

    def paceline(self, *arguments, **options):
        report = self.root.parent / "report.json"
        report.unlink(missing_ok=True)
        run = self.plain(*arguments, "--json", report, **options)
        run.report = json.loads(report.read_text()) if report.exists() else None
        return run

    def plain(self, *arguments, env=None, cwd=".", feed=None, prefix=()):
        done = subprocess.run(
            [*prefix, *PROGRAM, *map(str, arguments)],
            input=feed,
            cwd=self.root / cwd,
            env={**os.environ, **(env or {})},
            capture_output=True,
            encoding="utf-8",
        )
        assert "Traceback (most" not in done.stderr and "internal error" not in done.stderr, (
            done.stderr
        )
        return Run(done.returncode, done.stdout, done.stderr, None)

    def export(self, *arguments, **options):
        run = self.plain("export", *arguments, **options)
        assert run.code == 0, run.err
        return [json.loads(line) for line in run.out.split("\n") if line]

    def load(self, rows, *arguments, **options):
        """Imports rows, each with defaults for what it leaves out."""
        usual = {"benchmark": "net", "metric": "latency", "unit": "s", "testbed": "box"}
        feed = "".join(json.dumps({**usual, **row}) + "\n" for row in rows)
        run = self.paceline("import", "-", *arguments, feed=feed, **options)
        assert run.code == 0, run.err
        return run.report

    def script(self, code, env=None):
        return subprocess.run(
            [sys.executable, "-c", textwrap.dedent(code)],
            cwd=self.root,
            env={**os.environ, **(env or {})},
            capture_output=True,
            text=True,
        )

    def with_origin(self):
        origin = self.root.parent / "origin.git"
        self.git("init", "--bare", "--initial-branch=main", str(origin))
        self.git("remote", "add", "origin", str(origin))
        self.git("push", "origin", "main")
        return Repo(origin, init=False)

    def compare(self, *arguments, **options):
        """Compare two sides that differ, or with --full. Otherwise a test would check nothing."""
        run = self.paceline("compare", *WIDE, *arguments, **options)
        assert not (run.report or {}).get("nothing_differs"), "nothing was measured; add --full"
        return run


def reporting(expression, imports="lib"):
    """A benchmark that logs a number, to show exactly which code each side ran."""
    return f"""
import paceline, {imports}

@paceline.benchmark(memory=False)
def probe():
    paceline.log_data("probe", "seen", {expression}, better="lower")
    return lambda: sum(range(2000))
"""


def seen(run):
    assert run.report and run.report["results"], run.err
    assert not run.result("probe")["failure"], run.out
    result = run.result("probe", "seen")
    return pytest.approx((result["base"], result["head"]))


def make_environment(folder, files=None):
    """A bare virtual environment, with `files` in its site-packages."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    site = next(Path(folder).glob("[Ll]ib/**/site-packages"))
    Repo(site, init=False).write(files or {})
    return site


def oldest_python():
    found = [
        shutil.which("python3.8"),
        *glob.glob(os.path.expanduser("~/.pyenv/versions/3.8*/bin/python")),
    ]
    works = (
        p for p in found if p and subprocess.run([p, "-V"], capture_output=True).returncode == 0
    )
    return next(works, None)


def write_wheel(folder, name, version, files, requires=()):
    info = f"{name}-{version}.dist-info"
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
    files = {
        **files,
        f"{info}/METADATA": metadata + "".join(f"Requires-Dist: {line}\n" for line in requires),
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"])
    Path(folder).mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(Path(folder, f"{name}-{version}-py3-none-any.whl"), "w") as wheel:
        for path, text in files.items():
            wheel.writestr(path, text)


def wait_until(condition, seconds=60):
    end = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < end, "it never happened"
        time.sleep(0.05)


def works(*argv):
    return bool(argv[0]) and subprocess.run(argv, capture_output=True).returncode == 0
