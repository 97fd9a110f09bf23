import json

import forges
import pytest
from alerting import PASSWORD, STEP, SUBJECT, mail_server, with_short_waits
from forges import HOOK_PATH, Reply, refusal
from projects import reporting

# aiosmtpd warns of its own attribute at every login.
pytestmark = pytest.mark.filterwarnings("ignore:Session.login_data")


def test_github_gets_a_comment_on_the_pull_request_and_a_status(slowed, github):
    slowed.configure('[notify.github]\npost = ["comment", "status"]')
    github.pulls[7], github.merged[slowed.culprit] = ("a" * 40, "org/lib", "work"), 7
    github.authors = {slowed.culprit: "dev15@example.invalid", "b" * 40: "cy@example.invalid"}
    github.logins = {"dev15@example.invalid": "dev-fifteen", "cy@example.invalid": "cy"}
    github.before = [refusal(403, "secondary rate limit", {"Retry-After": 1})]
    run = slowed.paceline("notify", env=github.env)
    assert run.code == 0, run.out
    [(place, body)] = github.own()
    assert (
        place == "pull 7" and "\n@dev-fifteen @bo-dev @cy\n" in body and f"`` {SUBJECT} ``" in body
    )
    [(commit, status)] = github.statuses
    assert commit == slowed.culprit and status["state"] == "failure"
    assert status["target_url"].startswith("https://charts.example.invalid/lib/#/alert/")


@pytest.mark.parametrize("name", ["github", "gitlab"])
def test_a_locked_request_passes_the_comment_to_the_commit_once_though_the_reply_is_lost(
    slowed, name, request
):
    forge = request.getfixturevalue(name)
    slowed.configure(f"[notify.{name}]")
    forge.pulls[7], forge.merged[slowed.culprit] = ("a" * 40, "org/lib", "work"), 7
    forge.closed.add("pull 7")
    forge.authors[slowed.culprit], forge.logins["dev15@example.invalid"] = (
        "dev15@example.invalid",
        "dev",
    )
    forge.after = [Reply(None)]
    assert slowed.paceline("notify", env=forge.env, prefix=with_short_waits()).code == 0
    [(place, body)] = forge.own()
    assert place == f"commit {slowed.culprit}" and "\n@dev" in body


def test_a_range_of_many_people_gets_an_issue_that_mentions_nobody(history, gitlab):
    history.measure({"bench.matmul": STEP}, skip=range(STEP - 3, STEP + 3))
    history.configure(
        f'[notify.gitlab]\nlabels = "slow"\nrepository = "org/sub/lib"\napi_url = "{gitlab.url}/api/v4"'
    )
    gitlab.logins = {f"dev{number}@example.invalid": f"dev{number}" for number in range(30)}
    assert history.paceline("notify", env={"GITLAB_TOKEN": f"{forges.TOKEN}\n"}).code == 0
    [issue] = gitlab.posts["issue"]
    assert issue["labels"] == "slow" and "bench.matmul" in issue["title"]
    assert "Within the 7 commits" in issue["text"] and "@" not in issue["text"]


def test_a_long_rate_limit_is_not_waited_for(slowed, github):
    slowed.configure('[notify.github]\npost = "issue"')
    github.before = [
        refusal(403, "limit", {"x-ratelimit-remaining": 0, "x-ratelimit-reset": 4 * 10**9})
    ]
    run = slowed.paceline("notify", env=github.env)
    assert run.code == 3 and "limits the rate" in run.out and not github.own()


def test_no_secret_follows_a_link_or_a_redirect_to_another_server(slowed, github, hook):
    slowed.configure("[notify.github]\n[notify.webhook]")
    for _ in range(101):
        github.add(f"commit {slowed.culprit}", "Nice", "someone")
    with forges.Hook() as other:
        github.link_host = other.url
        hook.before = [Reply(307, "", {"Location": other.url + HOOK_PATH})]
        run = slowed.paceline("notify", env={**github.env, **hook.env})
    assert not other.requests
    assert ["another host" in each["problem"] for each in run.report["failed"]] == [True, True]


def test_slack_gets_text_at_its_own_pace(history):
    history.measure({"bench.one": STEP, "bench.two": STEP + 7})
    history.configure("[notify.slack]")
    with forges.Slack() as slack:
        run = history.paceline("notify", env={"PACELINE_SLACK_URL": slack.url + HOOK_PATH})
    assert run.code == 0 and len(slack.requests) == len(slack.received) == 2
    payload = json.dumps(slack.received[1].body)
    assert "&lt;!channel&gt;" in payload and "<!" not in payload and "@everyone" not in payload
    assert "|See the chart>" in payload


@pytest.mark.parametrize("security", ["starttls", "ssl"])
def test_mail_reaches_the_authors_only_over_a_checked_connection(slowed, tmp_path, security):
    with mail_server(tmp_path, security) as box:
        slowed.configure(
            f'{box.table}security = "{security}"\nto = ["Team <team@example.invalid>"]'
        )
        box.unknown.add("cy@example.invalid")
        untrusted = slowed.paceline("notify", env={**box.env, "SSL_CERT_FILE": ""})
        assert untrusted.code == 3 and "certificate verify failed" in untrusted.out
        run = slowed.paceline("notify", env=box.env)
    [(recipients, mail)] = box.mails
    assert recipients == ["dev15@example.invalid", "team@example.invalid"]
    assert run.code == 0 and "refused: cy@example.invalid" in run.out
    assert "bench.matmul time +50.0%" in mail["Subject"] and SUBJECT in mail.get_content()
    assert mail["Message-ID"].startswith("<paceline-")


def test_a_password_is_not_sent_to_a_server_without_starttls(slowed, tmp_path):
    with mail_server(tmp_path, "none") as box:
        slowed.configure(box.table)
        run = slowed.paceline("notify", env=box.env)
        assert run.code == 3 and "STARTTLS" in run.out
        slowed.configure(f'{box.table}security = "none"')
        run = slowed.paceline("notify", env={**box.env, "PACELINE_SMTP_PASSWORD": f"{PASSWORD}!"})
    assert "refused the login" in run.out and PASSWORD not in run.out and not box.mails


def test_neither_a_benchmark_nor_a_build_inherits_a_secret(repo):
    count = "sum('5ecret' in value for value in os.environ.values())"
    repo.commit(
        {
            "paceline.toml": '[build]\ncommand = "env > built.txt"',
            "benchmarks/bench_env.py": reporting(
                f"{count} + open('built.txt').read().count('tok_5ecret')", "os"
            ),
        }
    )
    names = (
        "GITHUB_TOKEN",
        "GITLAB_TOKEN",
        "CI_JOB_TOKEN",
        "PACELINE_SMTP_PASSWORD",
        "PACELINE_SLACK_URL",
        "ON_PURPOSE",
    )
    run = repo.paceline("run", "--samples", "1", env=dict.fromkeys(names, forges.TOKEN))
    assert run.code == 0, run.err
    assert [point["value"] for point in run.report["points"] if point["metric"] == "seen"] == [2]
