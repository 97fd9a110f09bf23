"""One message for each alert and channel, whatever happens to the job."""

import gzip
import os
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from alerting import STEP, with_short_waits
from forges import HOOK_PATH, TOKEN, Reply
from projects import PROGRAM

from paceline.config.settings import load_config
from paceline.model.alerts import Culprit, Finding, Outcome, Person, Slowdown
from paceline.model.errors import UsageError
from paceline.notify import delivery_log
from paceline.record.stores import open_store


def test_nothing_is_sent_unless_configured_and_a_dry_run_records_nothing(slowed, github):
    slowed.configure("")
    run = slowed.paceline("notify", env=github.env)
    assert run.code == 0 and "No channel is configured" in run.out and "[notify.github]" in run.out

    run = slowed.paceline("notify", "--dry-run", env=github.env)
    [preview] = run.report["previews"]
    for expected in (
        *("bench.matmul", "+50.0%", slowed.culprit, "Not confirmed", "dev15@example.invalid"),
        f"https://charts.example.invalid/lib/#/alert/{preview['alert']}",
        f"paceline alerts accept {preview['alert']} --note",
        "To reproduce it",
    ):
        assert expected in run.out
    assert "helper" not in run.out

    slowed.configure("[notify.github]")
    assert "github: " in slowed.paceline("notify", "--dry-run", env=github.env).out
    assert not github.requests
    assert len(slowed.paceline("notify", env=github.env).report["sent"]) == 1


def test_a_failed_channel_is_tried_again_alone_and_no_secret_shows(slowed, github, hook):
    slowed.configure("[notify.github]\n[notify.webhook]\n[notify.slack]")
    env = {**github.env, **hook.env}
    hook.before = [Reply(500, f"Cannot POST {HOOK_PATH}")]
    first = slowed.paceline("notify", env=env)
    problems = {each["channel"]: each["problem"] for each in first.report["failed"]}
    assert first.code == 3 and len(hook.requests) == 1  # it may have landed, so it is not repeated
    assert "500" in problems["webhook"] and "PACELINE_SLACK_URL is not set" in problems["slack"]

    slowed.configure("[notify.github]\n[notify.webhook]")
    assert [each["channel"] for each in slowed.paceline("notify", env=env).report["sent"]] == [
        "webhook"
    ]
    assert len({request.headers["Idempotency-Key"] for request in hook.requests}) == 1

    files = sorted(slowed.store.rglob("*.gz"))
    assert "Nothing to send" in slowed.paceline("notify", env=env).out
    assert len(github.own()) == len(hook.received) == 1 and files == sorted(
        slowed.store.rglob("*.gz")
    )
    seen = f"{first.out}{first.err}{first.report}{[gzip.decompress(f.read_bytes()) for f in files]}"
    assert TOKEN not in seen and "5ecretPath" not in seen


def test_jobs_on_fresh_machines_at_once_send_one_message(slowed, hook, tmp_path):
    slowed.with_origin()
    assert slowed.plain("store", "copy", slowed.store, "git:log").code == 0
    machines = [slowed.clone(tmp_path / f"machine{number}" / "lib") for number in range(3)]

    def job(machine):
        machine.write(
            {"paceline.toml": f'store = "git:{tmp_path}/origin.git#log"\n[notify.webhook]'}
        )
        env = {**hook.env, "PACELINE_CACHE": str(machine.root.parent / "cache")}
        return machine.paceline("notify", env=env, prefix=with_short_waits())

    with ThreadPoolExecutor() as pool:
        runs = list(pool.map(job, machines))
    assert [run.code for run in runs] == [0, 0, 0], [run.out for run in runs]
    assert len(hook.received) == sum(len(run.report["sent"]) for run in runs) == 1


def test_only_one_of_many_jobs_may_send_at_a_time(slowed, monkeypatch):
    monkeypatch.setattr(delivery_log, "_POLL_SECONDS", 0.01)
    start, inside = threading.Barrier(6), threading.Lock()

    def job(_):
        own = delivery_log.DeliveryLog(open_store(slowed.root, slowed.store, None).store)
        start.wait()
        with own.sending_lock():
            alone = inside.acquire(blocking=False)
            own.refresh()
            inside.release()
        return alone

    with ThreadPoolExecutor(6) as pool:
        assert all(pool.map(job, range(18)))


def test_nothing_is_sent_where_the_store_cannot_take_the_claim(slowed, hook):
    origin = slowed.with_origin()
    assert slowed.plain("store", "copy", slowed.store, "git:log").code == 0
    origin.write({"hooks/pre-receive": "#!/bin/sh\nexit 1\n"})
    (origin.root / "hooks/pre-receive").chmod(0o755)
    slowed.configure("[notify.webhook]", store="git:log")
    run = slowed.paceline("notify", env=hook.env)
    assert run.code == 3 and "cannot write to" in run.report["failed"][0]["problem"]
    assert not hook.requests


def test_a_job_killed_before_it_recorded_its_comment_is_not_repeated(slowed, github):
    slowed.configure("[notify.github]")
    started = threading.Event()
    github.on_write = lambda: started.wait() and job.kill()
    with subprocess.Popen(
        [*PROGRAM, "notify"], cwd=slowed.root, env={**os.environ, **github.env}
    ) as job:
        started.set()
    assert job.returncode != 0 and len(github.own()) == 1

    rerun = slowed.paceline("notify", env=github.env, prefix=with_short_waits(lease=3))
    assert "Waiting for another job" in rerun.err
    assert len(rerun.report["sent"]) == len(github.own()) == 1


def test_old_alerts_are_held_back_unless_named(history, hook):
    history.measure({"bench.old": 8, "bench.new": 22})
    history.configure('[notify]\nmax_age = "10 days"\nwebhook = true')
    run = history.paceline("notify", env=hook.env)
    [held] = run.report["held"]
    assert held["reason"] == "old" and "older than notify.max_age" in run.out
    history.paceline("notify", held["alert"][:4], env=hook.env)
    names = [request.body["changes"][0]["benchmark"] for request in hook.received]
    assert names == ["bench.new", "bench.old"]
    assert history.paceline("notify", "zzzz", env=hook.env).code == 2


def test_a_bisected_alert_names_its_culprit_and_a_second_for_that_commit_is_held(history, hook):
    history.measure({"bench.one": STEP, "bench.two": STEP + 7})
    history.configure("[notify.webhook]")
    good, bad = history.hashes[STEP - 1], history.culprit
    slowdown = Slowdown("bench.one", "time", 1.31, (1.3, 1.32), 0.01, 0.0131)
    culprit = Culprit(
        good, bad, bad, (slowdown,), people=(Person("Dev 15", "dev15@example.invalid"),)
    )
    newer, older = (
        each["alert"] for each in history.paceline("notify", "--dry-run").report["previews"]
    )
    for alert in (newer, older):
        history.investigated(alert, Finding(Outcome.CONFIRMED, good, bad, "box", (culprit,)))

    assert history.paceline("notify", older, env=hook.env).code == 0
    [held] = history.paceline("notify", env=hook.env).report["held"]
    assert held == {"alert": newer, "channel": "webhook", "reason": "same_commits"}
    [request] = hook.received
    assert request.body["commits"] == [bad]
    assert "Confirmed" in request.body["text"] and "+31.0%" in request.body["text"]


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ('[notify.github]\ntoken = "5ecret"', "GITHUB_TOKEN"),
        ('[notify]\nslack = "https://hooks.example.invalid/5ecret"', "PACELINE_SLACK_URL"),
        ('[notify.gitlab]\npost = "coment"', "did you mean 'comment'"),
        ('[notify.mail]\nhost = "relay"', "from is missing"),
        ('[notify.mail]\nhost = "relay:25"', "port has a key"),
        (
            '[notify.mail]\nto = "a@example.invalid\\nBcc: b@example.invalid"',
            "not one mail address",
        ),
        ('[notify]\nmax_age = "6m"', "number of days"),
    ],
)
def test_a_wrong_table_gets_one_message_without_its_secret(repo, table, expected):
    repo.write({"paceline.toml": table})
    with pytest.raises(UsageError, match=expected) as raised:
        load_config(repo.root)
    assert "5ecret" not in str(raised.value)
