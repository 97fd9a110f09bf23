import json
import signal
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from projects import FAST, PROGRAM, SLOW
from timelines import ADA, COSTS, Timeline

CONFIG = 'testbed = "ci"\nsamples = 1\n[notify]\nwebhook = true\n'


@pytest.fixture
def messages(monkeypatch):
    received = []

    class Hook(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Hook) as server:
        monkeypatch.setenv("PACELINE_WEBHOOK_URL", f"http://127.0.0.1:{server.server_port}/hook")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever).start()
        yield received
        server.shutdown()


@pytest.fixture
def line(repo, messages):
    line = Timeline(repo)
    line.add(files={"paceline.toml": CONFIG})
    return line


def night(repo, *arguments, code=0, **options):
    run = repo.paceline("nightly", *arguments, **options)
    assert run.code == code, run.out + run.err
    return run.report


def test_fresh_shallow_clones_tell_the_author_once_and_see_the_fix(line, messages, tmp_path):
    origin = line.repo.with_origin()

    def on_new_machine(name):
        line.repo.git("push", "origin", "main")
        clone = origin.clone(tmp_path / name / "clone", "--depth=1")
        env = {"PACELINE_CACHE": str(tmp_path / name / "cache")}
        return night(clone, "--store", "git:log", "--commits", "1", env=env)

    assert on_new_machine("first")["reference"] == line.commits[-1]
    line.add(2)
    guilty = line.add(author=ADA, message="Check twice", parse=105)
    line.add(2)
    report = on_new_machine("second")
    [alert] = report["alerts"]
    assert (alert["bad"], alert["authors"], alert["finding"]["outcome"]) == (
        guilty,
        ["Ada"],
        "confirmed",
    )
    assert len(messages) == 1 and "ada@example.invalid" in json.dumps(messages)
    assert (tmp_path / "second/clone/.paceline/site/index.html").exists()

    assert on_new_machine("rerun")["runs"] == []
    line.add(parse=100)
    assert on_new_machine("third")["alerts"] == []
    [fixed] = line.repo.paceline("alerts", "--store", "git:log").report["alerts"]
    assert (fixed["id"], fixed["state"], len(messages)) == (alert["id"], "fixed", 1)


@pytest.mark.long
def test_a_commit_that_takes_longer_is_found_after_a_history_from_run(library, messages):
    library.commit({"paceline.toml": 'threshold = "40%"\n' + CONFIG})
    assert library.plain("run").code == 0
    commits = [library.commit({"lib.py": (SLOW if n else FAST) + f"# {n}"}) for n in range(3)]
    report = night(library)
    assert sorted(run["commit"] for run in report["runs"]) == sorted(commits)
    assert [(a["bad"], a["told"]) for a in report["alerts"]] == [(commits[1], ["webhook"])]
    [culprit] = report["alerts"][0]["finding"]["culprits"]
    assert culprit["explanation"]["causes"][0]["name"].startswith("lib.work")
    assert len(messages) == 1 and "Why bench_lib.work got worse" in json.dumps(messages)
    stored = sorted(library.root.glob(".paceline/store/annotations/**/*.gz"))
    assert night(library)["alerts"] == report["alerts"]
    assert sorted(library.root.glob(".paceline/store/annotations/**/*.gz")) == stored != []
    assert library.paceline("bisect", commits[0], commits[2], "-k", "work").report["alerts"]
    [alert] = library.paceline("alerts").report["alerts"]
    assert alert["finding"]["culprits"][0]["explanation"] == culprit["explanation"]


@pytest.mark.long
def test_repinning_carries_the_level_and_new_cases_get_ratios(line, messages, tmp_path):
    repo = line.repo
    night(repo)
    faster = line.add(parse=50)
    assert night(repo, "--repin")["reference"] == faster
    added = COSTS + COSTS.partition("\n\n")[2].replace("parse", "lex").replace("render", "emit")
    with_more = line.add(lex=10, emit=10, files={"benchmarks/bench_lib.py": added})
    assert night(repo)["reference"] == with_more
    guilty = line.add(lex=11)
    [alert] = night(repo)["alerts"]
    assert (alert["bad"], [c["benchmark"] for c in alert["changes"]]) == (guilty, ["bench_lib.lex"])
    rows = repo.export("-k", "parse", "--metric", "steps")
    assert [(row["reference"], row["ratio"]) for row in rows[1:]] == [
        (line.commits[1], 0.5),
        (faster, 1),
        (with_more, 1),
    ]
    repo.load(rows, "--store", tmp_path / "copy")
    assert repo.export("--store", tmp_path / "copy")[1]["ratio"] == 0.5


def test_a_step_that_the_experiment_does_not_show_is_dismissed_and_nobody_is_told(line, messages):
    repo = line.repo
    night(repo)
    # It is worse only until the job has stored it.
    runs = f"len(list(__import__('pathlib').Path({str(repo.root)!r}).glob('.paceline/store/runs/*/*')))"
    line.add(parse=f"120 if {runs} == 1 else 100")
    [alert] = night(repo)["alerts"]
    assert (alert["state"], messages) == ("dismissed", [])


def test_a_slowdown_accepted_at_the_gate_tells_nobody(line, messages):
    night(line.repo)
    line.add(parse=120, message="Check more\n\nPaceline-Accept: parse:steps - safer")
    assert (night(line.repo)["alerts"], messages) == ([], [])
    [alert] = line.repo.paceline("alerts").report["alerts"]
    assert (alert["state"], alert["note"]) == ("accepted", "Paceline-Accept: safer")


@pytest.mark.long
def test_a_commit_that_breaks_the_build_fails_the_job_and_its_author_is_told(line, messages):
    line.add(files={"paceline.toml": CONFIG + '[build]\ncommand = "python lib.py"\n'})
    night(line.repo)
    line.add()
    guilty = line.add(2, author=ADA, broken=True)
    [alert] = night(line.repo, "--commits", "1", code=3)["alerts"]
    assert (alert["kind"], alert["bad"], alert["authors"]) == ("failure", guilty, ["Ada"])
    night(line.repo, code=3)
    assert len(messages) == 1


@pytest.mark.long
def test_a_broken_commit_does_not_fail_a_case_that_only_another_job_measures(library):
    library.commit({"paceline.toml": 'samples = 1\n[build]\ncommand = "python lib.py"\n'})
    night(library)
    night(library, "--exclude", "other")
    library.commit({"lib.py": "1 / 0"})
    night(library, "--exclude", "other", code=3)
    assert {row["benchmark"] for row in library.export("--failures")} == {"bench_lib.work"}


@pytest.mark.long
def test_memory_that_rises_from_nothing_is_told_that_night(repo, messages):
    suite = "import paceline, lib\n@paceline.benchmark(threshold={'time': '1e12%'})\ndef hold():\n    return lambda: b'x' * lib.SIZE\n"
    repo.commit({"paceline.toml": CONFIG, "benchmarks/bench_lib.py": suite, "lib.py": "SIZE = 10"})
    night(repo)
    guilty = repo.commit({"lib.py": "SIZE = 20_000_000"})
    [alert] = night(repo)["alerts"]
    [change] = alert["changes"]
    assert (alert["bad"], change["metric"], len(messages)) == (guilty, "peak_memory", 1)
    assert change["after"] == pytest.approx(20e6, rel=0.2)


def test_a_failure_that_the_machine_caused_blames_nobody(line, messages):
    line.add(parse="100 // int(__import__('os').environ.get('DEVICES', 1))")
    night(line.repo)
    line.add(author=ADA)
    [alert] = night(line.repo, code=3, env={"DEVICES": "0"})["alerts"]
    assert (alert["kind"], alert["authors"]) == ("environment", [])
    assert len(messages) == 1 and "Ada" not in json.dumps(messages)


@pytest.mark.long
def test_a_job_that_is_killed_at_each_stage_in_turn_still_sends_one_message(line, messages):
    night(line.repo)
    line.add(2)
    guilty = line.add(2, author=ADA, parse=120)
    for stage in ("Measuring", "Alert", "Trying"):
        command = [*PROGRAM, "nightly", "--commits", "1"]
        with subprocess.Popen(
            command, cwd=line.repo.root, stderr=subprocess.PIPE, text=True
        ) as job:
            assert any(text.startswith(stage) for text in job.stderr)
            job.send_signal(signal.SIGKILL)
    assert line.repo.plain("notify").code == 0
    assert messages == []  # nothing is confirmed yet
    assert [alert["bad"] for alert in night(line.repo)["alerts"]] == [guilty]
    assert len(messages) == 1


def test_a_dry_run_prints_the_message_and_the_next_job_sends_it(line, messages):
    line.add(author=ADA, message="Check twice", parse=120)
    run = line.repo.paceline("nightly", "--reference", "HEAD~1", "--dry-run", "--strict")
    assert (run.code, messages) == (1, [])
    assert "Would send" in run.out and "Check twice" in run.out
    night(line.repo)
    assert len(messages) == 1


def test_wrong_input_is_refused_before_anything_is_measured(line):
    for arguments in (("--site", "benchmarks"), ("--reference", "nowhere"), ("--budget", "soon")):
        run = line.repo.plain("nightly", *arguments)
        assert run.code == 2 and run.only_line()
    assert line.repo.export() == []


def test_a_repository_without_commits_and_a_store_without_history_say_so(repo):
    assert "no commit yet" in repo.plain("nightly").only_line()
    run = repo.plain("detect", "--store", "typo", "--strict")
    assert run.code == 2 and "typo has no history" in run.only_line()
