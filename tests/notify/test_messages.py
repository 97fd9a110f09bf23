"""The decisions and the wording, on alerts of every shape."""

import json
import re
from datetime import UTC, datetime, timedelta

import httpx
import pytest
from forges import within_slacks_limits
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from msgspec import structs

from paceline.config.notify import MailSettings
from paceline.model.alerts import (
    Alert,
    Change,
    Culprit,
    Finding,
    Kind,
    Outcome,
    Person,
    Slowdown,
    State,
)
from paceline.model.results import Comparison, Edit, Failure, Result, SideSummary, Skip, Verdict
from paceline.model.stored import Delivery
from paceline.notify.alert_selection import SendRules, addressees, choose_alerts
from paceline.notify.http_client import rate_limit_wait
from paceline.notify.mail import Mail
from paceline.notify.webhooks import slack_payload, webhook_payload
from paceline.report.alert_message import as_markdown, as_text, title
from paceline.report.saved import render_saved

NOW = datetime(2026, 6, 1, tzinfo=UTC)
SITE = "https://charts.example.invalid/a (b)"
PIECES = [
    "|",
    "\\",
    "`",
    "```",
    "\n",
    "\r",
    " ",
    "**",
    "@team",
    "#12",
    "<b>",
    "<!here>",
    "\n/close",
    "[a](b)",
    "-->",
    "&",
    "\u2028",
    "=?utf-8?q?=0A?=",
]
HOSTILE = st.lists(st.sampled_from(PIECES), max_size=6).map(lambda parts: "".join(parts) + "x")


def alert_with(text="x", kind=Kind.STEP, changes=1, culprits=0, people=1, **fields):
    everyone = tuple(Person(text, f"dev{number}@example.invalid") for number in range(people))
    change = Change(
        text, {text: text}, text, text, 1.5, text, text, NOW, unit=text, before=1.0, after=1.5
    )
    slowdowns = (
        Slowdown(text, text, 1.5, (1.4, 1.6), 1.0, 1.5, text, text),
        Slowdown(text, text, reason=text),
    )
    culprit = Culprit(text, text, None, slowdowns * changes, 3, text, everyone, text)
    finding = Finding(Outcome.CONFIRMED, text, text, text, (culprit,) * culprits, text)
    alert = Alert(
        "abc123",
        kind,
        State.OPEN,
        text,
        text,
        NOW,
        (change,) * changes * (kind is not Kind.SILENCE),
        (text,) * 9,
    )
    words = {"subject": text, "reason": text, "reproduce": text, "commits": 1}
    return structs.replace(
        alert, **{**words, "people": everyone, "finding": finding if culprits else None, **fields}
    )


def assert_stays_text(markdown):
    tokens = MarkdownIt("commonmark").enable("table").parse(markdown)
    inline = [child for token in tokens for child in token.children or ()]
    assert not any(
        re.search(r"@team|#12|\*\*", each.content) for each in inline if each.type == "text"
    )
    html = "".join(each.content for each in (*inline, *tokens) if each.type.startswith("html"))
    assert "<b>" not in html and "<!" not in html
    assert all(
        each.attrs["href"].startswith("https://charts")
        for each in inline
        if each.type == "link_open"
    )
    assert not re.search(r"^/", markdown, re.MULTILINE)


@given(HOSTILE, st.sampled_from(Kind), st.integers(0, 2))
def test_users_text_stays_text_on_every_channel(text, kind, culprits):
    alert = alert_with(text, kind, culprits=culprits)
    assert_stays_text(as_markdown(alert, SITE, ["dev"]))
    assert re.fullmatch(r"[\w :.,%+]+", title(alert))
    assert not re.search(r"<!|<b|(?<!\w)@team", json.dumps(slack_payload(alert, SITE)))
    alert = structs.replace(alert, people=(Person(text, f"a{text}@example.invalid\n"),))
    mail = Mail(
        MailSettings("relay", "ci@example.invalid", 25, "none", ("team@example.invalid",)), SITE
    )
    assert mail.recipients(alert) == "team@example.invalid"


@given(HOSTILE, st.sampled_from(Verdict), st.floats())
def test_every_text_of_a_strangers_result_stays_text(text, verdict, number):
    side = SideSummary(text, text, text, text, env={text: text})
    words = dict.fromkeys(("case", "unit", "accepted", "reason", "reproduce"), text)
    numbers = {"base": number, "head": 1.0, "throughput": {text: (1.0, number)}}
    result = Result(
        text,
        {text: text},
        text,
        verdict,
        number,
        (number, 2.0),
        implementations=("a", text),
        **words,
        **numbers,
    )
    failed = structs.replace(result, failure=Failure("head", text, text), blocks=True, logged=True)
    extras = (
        (Edit(text, "edited", text),),
        (Skip(text, text),),
        (text,),
        text,
        Delivery(text, 1, 1, text),
    )
    saved = Comparison(verdict, 1, (result, failed), side, side, number, 1.0, 1.0, False, *extras)
    assert_stays_text(render_saved(saved).markdown)
    assert_stays_text(render_saved(text).markdown)


@pytest.mark.parametrize("text", ["`" * 2000, "&" * 2000, "|" * 2000], ids="`&|")
@pytest.mark.parametrize("culprits", [0, 1, 40])
def test_the_longest_message_fits_every_service(text, culprits):
    alert = alert_with(text, changes=16_000, culprits=culprits, people=5)
    body = as_markdown(alert, SITE, ["a" * 39] * 20)
    assert (
        len(body) < 65_000 and re.search(r"And \d\d,\d{3} more", body) and "alerts accept" in body
    )
    assert within_slacks_limits(slack_payload(alert, SITE))
    assert webhook_payload(alert, SITE)["more_changes"] == 15_900


def test_a_secret_in_a_failures_reason_is_left_out(monkeypatch):
    monkeypatch.setenv("GITLAB_TOKEN", "5ecret-5ecret")
    text = as_text(alert_with(kind=Kind.FAILURE, reason="x" * 140 + "5ecret-5ecret"), None)
    assert "x***" in text and "5ecret" not in text


def test_nobody_is_addressed_for_a_wide_range():
    assert len(addressees(alert_with(people=5, commits=9))) == 5
    assert len(addressees(alert_with(people=6, commits=1))) == 6
    assert not addressees(alert_with(people=6, commits=9))
    assert not addressees(alert_with(people=6, culprits=1))


def test_a_job_sends_the_ten_newest_of_the_alerts_that_are_due():
    alerts = [alert_with(id=f"a{age}", date=NOW - timedelta(days=age)) for age in range(15)]
    alerts[0] = structs.replace(alerts[0], waiting=True)
    alerts[1] = structs.replace(alerts[1], state=State.FIXED)
    chosen, held = choose_alerts(alerts, "mail", bool, {"a2": frozenset()}, SendRules((), NOW, 13))
    assert [alert.id for alert in chosen] == [f"a{age}" for age in range(3, 13)]
    assert [(each.alert, each.reason) for each in held] == [
        ("a0", "waiting"),
        ("a13", "too_many"),
        ("a14", "old"),
    ]


@pytest.mark.parametrize(
    ("status", "headers", "text", "wait"),
    [
        (429, {"Retry-After": "7"}, "", 7),
        (429, {"Retry-After": "Thu, 01 Jan 1970 00:02:00 GMT"}, "", 21),
        (429, {"Retry-After": "soon"}, "", 60),
        (403, {"x-ratelimit-remaining": "0", "x-ratelimit-reset": "130"}, "", 31),
        (403, {"x-ratelimit-remaining": "9"}, "You have exceeded a secondary rate limit", 60),
        (403, {"x-ratelimit-remaining": "9"}, "Resource not accessible", None),
        (503, {}, "", None),
    ],
)
def test_the_wait_is_the_one_that_the_service_asks_for(status, headers, text, wait):
    assert rate_limit_wait(httpx.Response(status, headers=headers, text=text), 100, 60) == wait
