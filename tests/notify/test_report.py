import json
from xml.etree import ElementTree

import pytest
from forges import TOKEN

from paceline.model.errors import UsageError
from paceline.model.results import Comparison, Failure, Result, SideSummary, Verdict
from paceline.report.json_report import render_json, render_json_error
from paceline.report.markdown import render_markdown
from paceline.report.saved import read_saved

OLD, NEW = "a" * 40, "b" * 40


def comparison(commit=NEW, ratio=1.2, cases=1, more=()):
    verdict = Verdict.REGRESSED if ratio > 1.02 else Verdict.UNCHANGED
    blocks = verdict is Verdict.REGRESSED
    results = [
        Result(
            "bench.add",
            {"n": n},
            "time",
            verdict,
            ratio,
            case=f"bench.add[n={n}]",
            base=1.0,
            head=ratio,
            blocks=blocks,
        )
        for n in range(cases)
    ]
    base, head = (SideSummary("side", each, "python", "3.11") for each in ("c" * 40, commit))
    return Comparison(verdict, int(blocks), (*results, *more), base, head, 0.02, 600, 5)


def report(repo, saved, *flags, env=None):
    (repo.root / "result.json").write_text(saved if isinstance(saved, str) else render_json(saved))
    return repo.plain("report", "result.json", *flags, env=env)


def on_event(repo, github, event):
    (repo.root / "event.json").write_text(json.dumps(event))
    return {**github.env, "GITHUB_EVENT_PATH": str(repo.root / "event.json"), "GITHUB_JOB": "gate"}


def pull_request(repo, github, head=NEW):
    return on_event(repo, github, {"pull_request": {"number": 7, "head": {"sha": head}}})


def test_a_saved_result_renders_as_it_did_at_first(repo):
    run = report(repo, comparison(), "--markdown", "out.md", "--junit", "out.xml")
    assert run.code == 0 and (repo.root / "out.md").read_text() == render_markdown(comparison())
    assert ElementTree.parse(repo.root / "out.xml").find("testsuite").get("failures") == "1"
    run = report(
        repo, render_json_error(f"head does not build with {TOKEN}"), env={"GH_TOKEN": TOKEN}
    )
    assert run.code == 0 and "head does not build with ***" in run.out


def test_each_job_keeps_one_comment_of_its_own(repo, github):
    github.pulls[7] = (OLD, "org/lib", "work")
    for _ in range(150):
        github.add("pull 7", "Nice", "someone")
    assert (
        report(
            repo, comparison(OLD, cases=3000), "--post", env=pull_request(repo, github, OLD)
        ).code
        == 0
    )
    [(_, first)] = github.own()
    assert "Blocked: 3,000 regressions" in first and f"For commit {OLD}" in first
    github.posts["pull 7"].insert(0, {"id": 999, "text": first, "login": "other[bot]"})

    github.pulls[7] = (NEW, "org/lib", "work")
    env = pull_request(repo, github)
    assert report(repo, comparison(ratio=1.0), "--post", "--status", env=env).code == 0
    [(_, second)] = github.own()
    assert "Passed" in second and NEW in second and github.posts["pull 7"][0]["text"] == first
    assert [(commit, s["context"], s["state"]) for commit, s in github.statuses] == [
        (NEW, "paceline/gate", "success")
    ]

    report(repo, comparison(), "--post", "--key", "gpu", env=env)
    late = report(repo, comparison(OLD), "--post", env=pull_request(repo, github, OLD))
    assert late.code == 0 and "newer commit" in late.out
    assert len(github.own()) == 2 and github.own()[0][1] == second


def test_a_forks_token_gets_one_message_and_the_summary_is_kept(repo, github):
    github.pulls[7], github.read_only = (NEW, "fork/lib", "work"), True
    env = {**pull_request(repo, github), "GITHUB_STEP_SUMMARY": str(repo.root / "summary.md")}
    assert "Would comment" in report(repo, comparison(), "--post", "--dry-run", env=env).out
    assert not github.requests
    run = report(repo, comparison(), "--post", env=env)
    assert run.code == 3 and "read-only token" in run.only_line()
    assert (repo.root / "summary.md").read_text().count("Blocked") == 1


def test_a_trusted_job_finds_the_pull_request_from_its_event_alone(repo, github):
    github.pulls = {3: (NEW, "org/lib", "work"), 7: (NEW, "fork/lib", "work")}
    source = {"head_branch": "work", "head_repository": {"full_name": "fork/lib"}}
    env = on_event(repo, github, {"workflow_run": {"head_sha": NEW, "pull_requests": [], **source}})
    run = report(repo, comparison(), "--post", "--pull-request", 3, env=env)
    assert run.code == 2 and "not the one" in run.only_line()
    assert report(repo, comparison("d" * 40), "--post", env=env).code == 0
    [(place, body)] = github.own()
    assert place == "pull 7" and f"For commit {NEW}" in body


def test_gitlab_keeps_one_note_and_runs_no_quick_action(repo, gitlab):
    gitlab.pulls[7] = (NEW, "", "")
    env = {**gitlab.env, "CI_MERGE_REQUEST_IID": "7", "CI_COMMIT_SHA": "e" * 40}
    env["CI_MERGE_REQUEST_SOURCE_BRANCH_SHA"] = NEW
    failure = Failure("head", "/close", "```\n/merge")
    broken = Result(
        "b", {}, "time", Verdict.FAILED, case="b", failure=failure, reproduce="/approve"
    )
    assert report(repo, comparison(more=[broken]), "--post", env=env).code == 0
    for _ in range(120):
        gitlab.add("pull 7", "added 1 commit", "someone")
    assert report(repo, render_json_error("/close"), "--post", "--status", env=env).code == 0
    [(_, body)] = gitlab.own()
    assert "could not measure" in body and gitlab.statuses[0][1]["state"] == "failed"


def test_jenkins_posts_for_its_own_merge_and_a_late_build_leaves_that_alone(repo, gitlab):
    base = repo.commit({})
    old, head = repo.commit({"a": "1"}), repo.commit({"a": "2"})
    merge = repo.git("commit-tree", "-p", head, "-p", base, "-m", "Merge", "HEAD^{tree}")
    gitlab.pulls[7] = (head, "", "")
    env = {"CHANGE_ID": "7", "CHANGE_URL": f"{gitlab.url}/org/sub/lib/-/merge_requests/7"}
    assert (
        "GITLAB_TOKEN is not set" in report(repo, comparison(merge), "--post", env=env).only_line()
    )
    env["GITLAB_TOKEN"] = TOKEN
    assert report(repo, comparison(merge), "--post", env=env).code == 0
    assert "newer commit" in report(repo, comparison(old), "--post", env=env).out
    [(_, body)] = gitlab.own()
    assert f"For commit {head}" in body


def test_outside_a_pull_request_it_asks_for_one(repo, github):
    run = report(repo, comparison(), "--post", env=github.env)
    assert run.code == 2 and "--pull-request" in run.only_line()
    run = report(repo, comparison(), "--post", "--pull-request", 8, env=github.env)
    assert run.code == 2 and "no pull request 8" in run.only_line()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_result_reads_the_same_as_windows_saves_it(tmp_path, encoding):
    (tmp_path / "r.json").write_text(render_json(comparison()), encoding=encoding, newline="\r\n")
    assert read_saved(tmp_path / "r.json") == comparison()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", "empty"),
        ("[1]", "Expected `object`"),
        ("[" * 100_000, "nested too deep"),
        ('{"format": 2}', "upgrade"),
        (render_json(comparison())[:200], "line"),
        (render_json(comparison()).replace('"seconds": 5', '"seconds": NaN'), "not finite"),
        *(
            (
                render_json(comparison()).replace('"threshold": ', f'"threshold": {n}, "x": '),
                "not finite",
            )
            for n in ("NaN", "-Infinity", "1e999")
        ),
        (render_json(comparison()).replace('"regressed"', '"@team"'), "Invalid enum"),
        (None, "64 MiB"),
    ],
    ids=range(11),
)
def test_what_is_no_result_is_refused(tmp_path, text, expected):
    with open(tmp_path / "r.json", "w") as file:
        file.truncate(2**26 + 1) if text is None else file.write(text)
    with pytest.raises(UsageError, match=expected):
        read_saved(tmp_path / "r.json")
