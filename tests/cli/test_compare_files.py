import json
from xml.etree import ElementTree

import pytest
from projects import Repo

from paceline.gate.compare_files import compare_files
from paceline.model.errors import MeasurementError, UsageError

HEADER = "name,time (ms),rate (ops/s)\n"


@pytest.fixture
def folder(tmp_path, isolated):
    return Repo(tmp_path / "no repository", init=False)


def compare(folder, base, head, **options):
    folder.write({"a.csv": base, "b.csv": head})
    files = (str(folder.root / name) for name in ("a.csv", "b.csv"))
    comparison = compare_files(*files, path=folder.root, **options)
    return comparison, {(r.case, r.metric): r.verdict for r in comparison.results}


def test_a_doubling_blocks_and_every_report_says_unpaired(folder):
    folder.write({"a.csv": f"{HEADER}sort,1,\n", "b.json": '[{"name": "sort", "time_us": 2000}]'})
    reports = "--markdown", "out.md", "--junit", "out.xml"
    run = folder.paceline("compare", "--files", "a.csv", "b.json", *reports)
    assert (run.code, run.result("sort")["ratio"], run.result("sort")["pairs"]) == (1, 2, 0)
    for text in (run.out, json.dumps(run.report), (folder.root / "out.md").read_text()):
        assert "unpaired" in text
    assert ElementTree.parse(folder.root / "out.xml").find(".//failure") is not None
    refused = folder.plain("compare", "--files", "a.csv", "b.json", "--budget", "1m")
    assert (refused.code, "--budget is for measuring" in refused.err) == (2, True)


def test_many_iterations_of_one_process_do_not_make_a_small_change_certain(folder):
    base, head = (
        HEADER + "".join(f"sort,{level + n / 1e5},\n" for n in range(500)) for level in (1, 1.03)
    )
    comparison, verdicts = compare(folder, base, head)
    assert (comparison.exit_code, [*verdicts.values()]) == (0, ["inconclusive"])
    assert compare(folder, base, head, strict=True)[0].exit_code == 3
    assert compare(folder, base, base, strict=True)[0].verdict == "unchanged"


def test_directions_and_cases_that_one_side_lacks(folder):
    base = f"{HEADER}fast,4,100\ngone,1,\nbroken,1,\nserve,,100\n"
    head = f"{HEADER}fast,1,400\nnew,1,\nbroken,OOM,\nserve,,40\n"
    comparison, verdicts = compare(folder, base, head)
    assert verdicts == {
        ("serve", "rate"): "regressed",
        ("broken", "time"): "failed",
        ("fast", "time"): "improved",
        ("fast", "rate"): "improved",
        ("gone", "time"): "removed",
        ("new", "time"): "added",
    }
    assert comparison.exit_code == 1
    assert compare(folder, base, head, accept=["serve"])[0].exit_code == 3
    assert compare(folder, base, head, keywords=["fast"])[0].exit_code == 0
    assert compare(folder, base, head, keywords=["serve"], threshold="200%")[0].exit_code == 0


def test_of_a_history_the_newest_commit_is_judged(folder):
    history = "name,commit,date,time (s)\na,bbb2222,2024-03-02,1\na,aaa1111,2024-03-01,9\n"
    comparison, verdicts = compare(folder, history, "name,time (s)\na,2\n")
    assert (comparison.base.commit, verdicts) == ("bbb2222", {("a", "time"): "regressed"})


def test_what_cannot_be_compared_is_no_pass(folder):
    assert compare(folder, f"{HEADER}a,1,\n", f"{HEADER}b,1,\n")[0].exit_code == 3
    with pytest.raises(UsageError, match=r"different units, s in .*a\.csv and cycles in .*b\.csv"):
        compare(folder, f"{HEADER}a,1,\n", "name,time (cycles)\na,1\n")
    with pytest.raises(UsageError, match=r"b\.csv: line 1: it is empty"):
        compare(folder, f"{HEADER}a,1,\n", "")
    with pytest.raises(MeasurementError, match="'z' in its name"):
        compare(folder, f"{HEADER}a,1,\n", f"{HEADER}a,1,\n", keywords=["z"])
