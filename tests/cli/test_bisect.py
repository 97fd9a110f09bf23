import signal
import subprocess

import pytest
from projects import FAST, PROGRAM, SLOW
from timelines import ADA, Timeline, write_day


@pytest.fixture
def line(repo):
    return Timeline(repo)


def bisect(line, *arguments):
    return line.repo.paceline("bisect", line.commits[0], "HEAD", *arguments)


@pytest.mark.long
def test_it_names_the_commit_that_takes_longer(library):
    good = library.git("rev-parse", "HEAD")
    commits = [library.commit({"lib.py": (SLOW if n >= 2 else FAST) + f"# {n}"}) for n in range(6)]
    run = library.paceline("bisect", good, "main", "-k", "work", "--threshold", "40%")
    assert (run.code, run.report["commit"], run.report["author"]) == (0, commits[2], "Test")
    assert run.report["ratio"] > 2
    assert library.git("status", "--porcelain") == ""


@pytest.mark.long
def test_two_steps_in_one_case_and_one_in_another_past_broken_commits(line):
    first = line.add(2, author=ADA, parse=110)
    line.add(2, broken=True), line.add()
    other, second = line.add(render=105), line.add(2, parse=150)
    run = bisect(line, "--metric", "steps")
    found = [(c["commit"], [s["case"] for s in c["slowdowns"]]) for c in run.report["culprits"]]
    parse, render = ["bench_lib.parse"], ["bench_lib.render"]
    assert found == [(second, parse), (first, parse), (other, render)]
    assert run.report["ratio"] == pytest.approx(150 / 110)
    assert "3 separate steps" in run.out and "by Ada" in run.out


@pytest.mark.long
def test_a_step_among_commits_that_do_not_build_is_a_range(line):
    check = '[build]\ncommand = "python lib.py"\n'
    line.commits[0] = line.add(files={"paceline.toml": check})
    good = line.add()
    line.add(2, broken=True, parse=120)
    bad = line.add(2)
    run = bisect(line, "-k", "parse", "--metric", "steps")
    assert [run.report[key] for key in ("commit", "author", "good", "bad")] == [
        None,
        None,
        good,
        bad,
    ]
    assert "2 commits in between could not be measured: does not build" in run.out


@pytest.mark.long
def test_it_follows_first_parents_and_names_the_branchs_author(line):
    repo = line.repo
    repo.git("switch", "-c", "topic")
    line.add(2, author=ADA, parse=120)
    repo.git("switch", "main")
    repo.commit({"notes.txt": "1"})
    repo.git("merge", "--no-ff", "topic")
    merge = repo.git("rev-parse", "HEAD")
    repo.commit({"notes.txt": "2"})
    run = bisect(line, "-k", "parse", "--metric", "steps")
    assert (run.report["commit"], run.report["author"]) == (merge, "Ada")


@pytest.mark.long
def test_it_finds_where_a_case_began_to_fail(line):
    line.add(), line.add(broken=True), line.add()
    guilty = line.add(2, parse="1 / 0")
    run = bisect(line, "-k", "parse")
    assert (run.report["commit"], run.report["ratio"]) == (guilty, None)
    assert "ZeroDivisionError" in run.out


def test_a_step_that_does_not_reproduce_dismisses_its_alert(line):
    repo = line.repo
    line.add(15)
    for day, commit in enumerate(line.commits):
        point = {"metric": "steps", "unit": "", "samples": [100 + 20 * (day >= 8)]}
        write_day(repo.root / ".paceline/store", day, {"bench_lib.parse": point}, commit)
    [alert] = repo.paceline("detect").report["alerts"]
    assert (
        repo.paceline("bisect", alert["good"], alert["bad"], "-k", "render").report["alerts"] == []
    )
    elsewhere = ("bisect", alert["good"], alert["bad"], "-k", "parse")
    assert repo.paceline(*elsewhere).report["alerts"] == []
    run = repo.paceline(*elsewhere, "--testbed", "box")
    assert (run.code, run.report["commit"], run.report["outcome"]) == (0, None, "not_reproduced")
    assert f"Dismissed the alert {alert['id']}" in run.out
    [alert] = repo.paceline("alerts").report["alerts"]
    assert alert["state"] == "dismissed" and "not reproduced" in alert["note"]
    assert repo.plain("alerts", "reopen", alert["id"]).code == 0
    assert repo.paceline("alerts", "--strict").code == 1


@pytest.mark.long
def test_a_killed_search_resumes(line):
    line.add(10)
    guilty = line.add(5, parse=120)
    arguments = ("bisect", line.commits[0], "HEAD", "-k", "parse", "--metric", "steps")
    with subprocess.Popen(
        [*PROGRAM, *arguments], cwd=line.repo.root, stderr=subprocess.PIPE, text=True
    ) as job:
        begun = [job.stderr.readline() for _ in range(3)]
        job.send_signal(signal.SIGKILL)
    run = line.repo.paceline(*arguments)
    assert run.report["commit"] == guilty
    assert "Resuming" in run.err and not any(text in run.err for text in begun[:2])


@pytest.mark.parametrize(
    ("arguments", "code", "said"),
    [
        (("HEAD", "HEAD~1"), 2, "name the older commit first"),
        (("HEAD", "HEAD"), 2, "the same commit"),
        (("mian", "HEAD"), 2, "did you mean 'main'"),
        (("HEAD~1", "HEAD", "-k", "prase"), 2, "did you mean 'parse'"),
        (("HEAD~1", "HEAD", "-k", "parse", "--metric", "stpes"), 2, "did you mean 'steps'"),
    ],
)
def test_wrong_input(line, arguments, code, said):
    line.add()
    run = line.repo.paceline("bisect", *arguments)
    assert run.code == code and said in run.err.splitlines()[-1]
