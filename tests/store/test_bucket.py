from concurrent.futures import ThreadPoolExecutor

import forges
import pytest
from alerting import STEP, History, with_short_waits
from s3_server import free_ports, limited_to, serving, settings_for
from stores import fill, values


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("s3")) as settings:
        yield settings


@pytest.mark.long
def test_a_bucket_holds_more_runs_than_one_listing_page(repo, s3, tmp_path):
    store = ("--store", "s3://private/big/log/")
    fill(tmp_path / "local", 1100)
    assert (
        repo.paceline("store", "copy", tmp_path / "local", store[1], env=s3).report["runs"] == 1100
    )
    assert repo.plain("log", "net", "loss", "-1", *store, env=s3).code == 0
    assert values(repo.export(*store, env=s3)) == list(range(-1, 1100))
    assert repo.paceline("store", "verify", *store, env=s3).report["runs"] == 1101
    back = repo.paceline("store", "copy", store[1], tmp_path / "local", env=s3).report
    assert (back["runs"], back["already_stored"]) == (1, 1100)
    assert repo.export("--store", "s3://private/big/lo", env=s3) == []


@pytest.mark.long
def test_what_a_bucket_did_not_take_is_kept_and_sent_later(repo, s3):
    store = ("--store", "s3://private/later")
    for broken in (settings_for(*free_ports(1)), {**s3, "AWS_SECRET_ACCESS_KEY": "wrong"}):
        run = repo.plain("log", "net", "loss", "1", *store, env=broken)
        assert run.code == 3 and "store sync" in run.err
    assert "Sent 2 files" in repo.plain("store", "sync", env=s3).out
    assert repo.paceline("store", "verify", *store, env=s3).report["waiting"] == 0
    assert values(repo.export(*store, env=s3)) == [1, 1]
    missing = repo.plain("export", "--store", "s3://no-such-bucket/log", env=s3)
    assert missing.code == 3 and "cannot read s3://no-such-bucket/log" in missing.only_line()


def test_a_policy_for_the_prefix_alone_is_enough(repo, s3):
    store = ("--store", "s3://private/team/log")
    with limited_to("team/log", s3) as limited:
        assert repo.export(*store, env=limited) == []
        repo.load([{"value": 7}], *store, env=limited)
        assert values(repo.export(*store, env=limited)) == [7]
        other = repo.plain("export", "--store", "s3://private/team", env=limited)
    assert other.code == 3 and "cannot read s3://private/team" in other.only_line()


def test_a_public_bucket_is_read_with_no_account(repo, s3):
    repo.load([{"value": 7}], "--store", "s3://public", env=s3)
    anyone = {**s3, "AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""}
    assert values(repo.export("--store", "s3://public", env=anyone)) == [7]
    refused = repo.plain("export", "--store", "s3://private/log", env=anyone)
    assert refused.code == 3 and "no AWS credentials" in refused.err


def test_jobs_that_share_a_bucket_send_one_message(isolated, s3, tmp_path):
    history, store = History(tmp_path / "project"), "s3://private/alerts"
    history.measure({"bench.matmul": STEP})
    assert history.plain("store", "copy", history.store, store, env=s3).code == 0
    machines = [history.clone(tmp_path / f"machine{number}" / "lib") for number in range(2)]

    def job(machine):
        machine.write({"paceline.toml": f'store = "{store}"\n[notify.webhook]'})
        own = {
            "PACELINE_WEBHOOK_URL": hook.url + forges.HOOK_PATH,
            "PACELINE_CACHE": str(machine.root.parent / "cache"),
        }
        return machine.paceline("notify", env={**s3, **own}, prefix=with_short_waits())

    with forges.Hook() as hook, ThreadPoolExecutor() as pool:
        runs = list(pool.map(job, machines))
        later = job(history.clone(tmp_path / "later" / "lib"))
    assert [run.code for run in (*runs, later)] == [0, 0, 0], [run.out for run in runs]
    assert len(hook.received) == sum(len(run.report["sent"]) for run in runs) == 1
    assert "Nothing to send" in later.out
