"""Nights on which a dependency, and no commit, makes a benchmark worse."""

import base64
import hashlib
import os
import subprocess
import sys
import zipfile

import pytest
from timelines import write_day

from paceline.builds.old_releases import OldReleases, UnavailableError
from paceline.system.interpreter import describe_interpreter
from paceline.system.workspace import open_workspace

SUITE = """
import paceline, dep, other

@paceline.benchmark(memory=False, threshold={"time": "900%"})
def parse():
    paceline.log_data("parse", "steps", dep.STEPS, better="lower")
    return lambda: sum(range(2000))
"""


def publish(index, name, version, source):
    """Put a wheel into the folder that stands for the package index."""
    info = f"{name}-{version}.dist-info"
    files = {
        f"{name}.py": source,
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    digests = {p: hashlib.sha256(text.encode()).digest() for p, text in files.items()}
    rows = [
        f"{p},sha256={base64.urlsafe_b64encode(d).decode().rstrip('=')},"
        for p, d in digests.items()
    ]
    with zipfile.ZipFile(index / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        for path, text in {
            **files,
            f"{info}/RECORD": "\n".join([*rows, f"{info}/RECORD,,"]),
        }.items():
            wheel.writestr(path, text)


@pytest.fixture
def index(tmp_path, monkeypatch):
    (folder := tmp_path / "index").mkdir()
    for version, steps in (("1.0", 100), ("2.0", 300)):
        publish(folder, "dep", version, f"STEPS = {steps}\n")
        publish(folder, "other", version, "")
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(folder))
    return folder


@pytest.fixture
def python(tmp_path, index):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    program = tmp_path / "env/bin/python"
    install = [sys.executable, "-m", "pip", "--python", program, "install", "--quiet"]
    subprocess.run([*install, "dep", "other"], check=True)
    return program


def night_after_an_upgrade(repo, python):
    repo.write({"paceline.toml": 'testbed = "ci"\nsamples = 1\n', "benchmarks/bench_a.py": SUITE})
    for day in range(8):
        commit, version = repo.commit({"lib.py": f"DAY = {day}"}), ("1.0", "2.0")[day >= 4]
        steps = {"metric": "steps", "unit": "", "case": "bench_a.parse"}
        points = {"parse": {"samples": [(100, 300)[day >= 4]], **steps}}
        environment = {"libraries": {"dep": version, "other": version}}
        write_day(repo.root / ".paceline/store", day, points, commit, "ci", environment=environment)
    repo.write({"paceline.toml": 'testbed = "ci"\nsamples = 1\n[notify]\nmax_age = 100000\n'})
    run = repo.paceline("nightly", "--python", python, "--dry-run")
    assert run.code == 0, run.err
    [alert] = [each for each in run.report["alerts"] if each["kind"] != "silence"]
    assert (alert["kind"], alert["state"], alert["authors"]) == ("environment", "open", [])
    return alert["finding"], run.out


@pytest.mark.long
def test_the_old_release_confirms_the_alert_and_names_the_dependency(repo, python):
    finding, said = night_after_an_upgrade(repo, python)
    assert (finding["outcome"], finding["environment"]) == ("confirmed", ["dep 1.0 → 2.0"])
    assert finding["slowdowns"][0]["ratio"] == pytest.approx(3)
    assert "confirmed by undoing dep 1.0 → 2.0" in said and "Would send" in said


@pytest.mark.long
def test_an_alert_stays_open_where_the_old_release_is_gone(repo, python, index):
    (index / "dep-1.0-py3-none-any.whl").unlink()
    finding, said = night_after_an_upgrade(repo, python)
    assert finding["outcome"] == "unmeasurable"
    assert "could not get a wheel of dep 1.0" in said and "Would send" in said


@pytest.mark.long
def test_a_strangers_package_of_the_same_name_is_not_used(python, index, isolated):
    publish(index, "dep", "2.0", "STEPS = 'of another project'\n")
    with open_workspace() as workspace, pytest.raises(UnavailableError, match="other files"):
        OldReleases(describe_interpreter(str(python)), workspace, 300).install("dep", "1.0")
