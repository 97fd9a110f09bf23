import json
import os
import subprocess
import sys

import pytest
from projects import WIDE


def modules_after(code):
    script = f"import sys\ntry:\n    {code}\nexcept SystemExit:\n    pass\nprint(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", script], text=True).split())


def test_importing_and_asking_for_help_load_nothing_heavy():
    heavy = {"numpy", "scipy", "rich", "msgspec", "paceline.api", "paceline.gate"}
    assert not modules_after("import paceline; paceline.benchmark") & {*heavy, "click"}
    helped = modules_after("sys.argv[1:] = ['--help']; import paceline.__main__")
    assert "click" in helped and not helped & heavy


def test_reading_a_store_loads_nothing_that_only_measuring_needs():
    loaded = modules_after("import paceline.record.show, paceline.record.query; paceline.query")
    assert "paceline.sources.projects" in loaded
    assert not loaded & {"importlib.metadata", "paceline.system.interpreter", "paceline.measure"}


def test_the_demo_blocks_its_slow_pull_request_and_finds_the_slow_commit(tmp_path, isolated):
    done = subprocess.run(
        [sys.executable, "-m", "paceline", "demo", tmp_path / "demo"],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "Blocked" in done.stdout and "-k 'bench_net.softmax" in done.stdout
    assert 'in float64" by Demo author C' in done.stdout
    assert done.stdout.endswith(f"{(tmp_path / 'demo/.paceline/site/index.html').as_uri()}\n")


@pytest.mark.long
def test_doctor_works_without_benchmarks(repo):
    run = repo.paceline("doctor")
    assert run.code == 0 and "reliably catches a change of" in run.out
    assert len(run.report["cases"]) == 3
    assert all(case["paired"] > 0 and case["resolves"] >= 0.003 for case in run.report["cases"])


def test_json_on_standard_output_is_alone_there_in_any_encoding(library):
    done = subprocess.run(
        [sys.executable, "-m", "paceline", "compare", "main", "--full", *WIDE, "--json", "-"],
        cwd=library.root,
        env={**os.environ, "PYTHONIOENCODING": "ascii"},
        capture_output=True,
    )
    assert json.loads(done.stdout)["verdict"] == "unchanged"
    assert " us " in done.stderr.decode("ascii") and b"Passed" in done.stderr
