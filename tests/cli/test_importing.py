import json
import re
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
DATA = ROOT / "tests" / "data" / "formats"
SHARED = ROOT.parent / "shared" / "formats"
GENERAL_TOOLS = (
    *("asv", "bencher", "catch2", "criterion", "github-action-benchmark", "go", "hyperfine"),
    *("google-benchmark", "jmh", "libtest", "lnt", "nvbench", "pyperf", "pytest-benchmark"),
)
UNITS = {"bytes": ["B"], "bytes/s": ["B/s"], "1/s": ["items/s"], "count": ["count", ""]}


def copy_asv(repo, **changes):
    """Another result beside the first, with these fields changed."""
    results = repo.root / "results"
    shutil.copytree(DATA / "asv", results, dirs_exist_ok=True)
    document = json.loads((results / "builder/result.json").read_text())
    (results / "builder/other.json").write_text(json.dumps({**document, **changes}))
    return results


def test_a_folder_of_every_format_is_stored_once(repo):
    head = repo.commit({"a": "1"})
    first = repo.paceline("import", DATA, "--commit", "HEAD")
    assert first.code == 0 and first.report["failures"] > 5
    rows = repo.export()
    assert len(rows) == first.report["points"]
    commits = {row["benchmark"]: row["commit"] for row in rows}
    assert (commits["fib 20"], commits["sort"]) == (head, "1f" * 20)
    # Criterion's base and change are not results of this run.
    assert sum("sum/128" in row["benchmark"] and len(row["samples"]) > 1 for row in rows) == 2
    assert repo.paceline("import", DATA, "--commit", "HEAD").report["runs"] == 0


def test_a_file_with_no_date_or_commit_is_stored_once(repo):
    text = (DATA / "libtest.txt").read_text()
    assert repo.paceline("import", "-", feed=text).report["points"] == 2
    again = repo.paceline("import", DATA / "libtest.txt").report
    assert (again["runs"], again["already_stored"]) == (0, 3)
    assert {row["testbed"] for row in repo.export()} == {"imported"}


def test_unrelated_files_are_passed_over_and_a_damaged_one_stores_nothing(repo):
    results = copy_asv(repo, commit_hash="2e" * 20)
    (results / "notes.txt").write_text("Measured on Fridays.\n")
    (results / "asv.conf.json").write_text('{\n  // The version\n  "version": 1\n}\n')
    (results / "package.json").write_text('{"name": "site", "private": true}\n')
    damaged = results / "builder/zz.json"
    for content, cause in (
        ('{\n"commit_hash": "ab', "line 2: not valid"),
        ("", "line 1: it is empty"),
    ):
        damaged.write_text(content)
        refused = repo.plain("import", "results")
        assert refused.code == 2 and f"zz.json: {cause}" in refused.err
    assert not (repo.root / ".paceline/store/runs").exists()
    damaged.unlink()
    run = repo.paceline("import", "results")
    assert run.report["runs"] == 2
    assert "3 files in no known format: asv.conf.json, notes.txt, package.json" in run.err
    assert repo.plain("import", "results/notes.txt").code == 2
    assert "import the results folder" in repo.plain("import", "results/benchmarks.json").err


@pytest.mark.parametrize(
    ("changes", "testbeds"),
    [
        ({"commit_hash": "2e" * 20, "python": "3.12"}, {"ci"}),
        ({"python": "3.12"}, {"ci-py3.11", "ci-py3.12"}),
        ({"params": {"machine": "other"}}, {"builder-py3.11", "other-py3.11"}),
    ],
)
def test_a_named_testbed_never_mixes_machines_or_environments(repo, changes, testbeds):
    repo.plain("import", copy_asv(repo, **changes), "--testbed", "ci")
    assert {row["testbed"] for row in repo.export()} == testbeds


def test_a_package_adds_the_documented_format_and_a_broken_one_is_named(repo, tmp_path):
    page = (ROOT / "docs/how-to/extend.md").read_text()
    site = tmp_path / "site"
    (site / "laps-1.dist-info").mkdir(parents=True)
    (site / "laps-1.dist-info/METADATA").write_text("Name: laps\nVersion: 1\n")
    (site / "laps-1.dist-info/entry_points.txt").write_text(
        "[paceline.formats]\nstopwatch = stopwatch_format:FORMAT\nsundial = absent:FORMAT\n"
    )
    (site / "stopwatch_format.py").write_text(re.search(r"(?s)```python\n(.*?)```", page)[1])
    env = {"PYTHONPATH": str(site)}
    run = repo.plain("import", "-", feed="stopwatch v1\nlap a 2\nlap a 4\n", env=env)
    assert run.code == 0 and "'sundial' cannot be loaded" in run.err
    assert "uninstall laps" in run.err
    assert [(row["benchmark"], row["value"]) for row in repo.export()] == [("a", 0.003)]
    refused = repo.plain("import", "-", feed="stopwatch v1\nlap a\n", env=env)
    assert refused.code == 2 and "line 2: a lap needs" in refused.err
    assert repo.plain("import", "-", "--format", "sundial", feed="x", env=env).code == 2


@pytest.mark.skipif(not SHARED.is_dir(), reason="needs the real files of other projects")
def test_the_values_of_real_files_come_out(repo):
    expected = json.loads((SHARED / "expected.json").read_text())
    expected = [each for each in expected if each["format"] in GENERAL_TOOLS]
    assert repo.plain("import", *{SHARED / each["file"] for each in expected}).code == 0
    rows = repo.export()
    for each in expected:
        assert any(
            each["name_contains"] in row["benchmark"]
            and row["unit"] in UNITS.get(each["unit"], [each["unit"]])
            and row["commit"] == each.get("commit", row["commit"])
            and all(str(row["params"].get(k)) == str(v) for k, v in each.get("params", {}).items())
            and any(
                row["value"] == pytest.approx(value, rel=1e-4, abs=0)
                for value in (each["value"], *each.get("also", ()))
            )
            for row in rows
        ), each
