"""Sends an alert as a POST to a secret address: a Slack webhook, or any other."""

import contextlib
import html
import re
import time
from collections.abc import Iterator
from typing import Any

import httpx
import msgspec

from paceline.model.alerts import Alert
from paceline.model.notifications import SentMessage
from paceline.notify.alert_selection import addressees, blamed_commits
from paceline.notify.channel import Send, delivery_key
from paceline.notify.http_client import HttpClient, parse_url, require_secret
from paceline.report import alert_message
from paceline.system import secrets

_SLACK_GAP = 1.0  # seconds between messages
_MAX_SECTION_LENGTH, _MAX_SECTIONS = 3_000, 49
_SAFE_LINE = _MAX_SECTION_LENGTH // len("&amp;")  # fits a section however it is escaped
_MAX_CHANGES = 100


def _error_code(response: httpx.Response) -> str:
    """Return an error response's text if it is a one-word code, such as Slack gives.

    Anything longer is dropped, because an error page may repeat the secret address.
    """
    word = response.text.strip()
    return word if re.fullmatch(r"[a-z_]{1,40}", word) and word not in str(response.url) else ""


def _webhook_client(name: str, variables: tuple[str, ...], headers: dict[str, str]) -> HttpClient:
    """Return a client for the webhook whose address is in one of these variables."""
    url = parse_url(require_secret(variables, "the webhook's address"), variables[0])
    return HttpClient(name, url, headers, _error_code)


def _escape_for_slack(text: str) -> str:
    """Escape a text for Slack, and break up each `@name`.

    Chat services that copy Slack's webhooks would otherwise notify that name.
    """
    return re.sub(r"(?<!\w)@", "@\u200b", html.escape(text, quote=False))


def _split_into_sections(text: str) -> list[str]:
    """Escape a text, and split it into as many of Slack's sections as one message may have."""
    sections = [""]
    for line in text.splitlines(keepends=True):
        step = len(line) if len(_escape_for_slack(line)) <= _MAX_SECTION_LENGTH else _SAFE_LINE
        for piece in (
            _escape_for_slack(line[start : start + step]) for start in range(0, len(line), step)
        ):
            if len(sections[-1]) + len(piece) > _MAX_SECTION_LENGTH:
                sections.append("")
            sections[-1] += piece
    return [section for section in sections if section.strip()][:_MAX_SECTIONS]


def slack_payload(alert: Alert, site: str | None) -> dict[str, Any]:
    """Return the JSON of an alert's Slack message.

    Slack's markup cannot be escaped, so everything but the link is sent as plain text.
    """
    sections = _split_into_sections(
        f"{alert_message.title(alert)}\n\n{alert_message.as_text(alert, None)}"
    )
    texts = [{"type": "plain_text", "text": section, "emoji": False} for section in sections]
    if link := html.escape(alert_message.chart_link(alert, site), quote=False):
        texts.append({"type": "mrkdwn", "text": f"<{link}|See the chart>", "verbatim": True})
    return {
        "text": sections[0] + link,  # for notifications, and for services without blocks
        "mrkdwn": False,
        "unfurl_links": False,
        "blocks": [{"type": "section", "text": text} for text in texts],
    }


def webhook_payload(alert: Alert, site: str | None) -> dict[str, Any]:
    """Return the JSON that a generic webhook gets for an alert."""
    fields = ("benchmark", "params", "metric", "testbed", "ratio", "before", "after", "unit")
    payload = {
        "id": alert.id,
        "kind": alert.kind,
        "title": alert_message.title(alert),
        "text": alert_message.as_text(alert, site),
        "link": alert_message.chart_link(alert, site) or None,
        "good": alert.good,
        "bad": alert.bad,
        "commits": blamed_commits(alert),
        "outcome": alert.finding and alert.finding.outcome,
        "people": addressees(alert),
        "owners": alert.owners,
        "reproduce": secrets.redact(alert.reproduce),
        "changes": [
            {field: getattr(change, field) for field in fields}
            for change in alert.changes[:_MAX_CHANGES]
        ],
        "more_changes": len(alert.changes[_MAX_CHANGES:]),
    }
    return dict(msgspec.to_builtins(payload))


class Slack:
    """The channel that posts alerts to a Slack webhook, at most one a second."""

    name = "slack"

    def __init__(self, site: str | None) -> None:
        self._site = site
        self._next_send_at = 0.0

    def recipients(self, alert: Alert) -> str:
        return f"the channel of {secrets.SLACK_URL[0]}"

    @contextlib.contextmanager
    def open(self) -> Iterator[Send]:
        def send(alert: Alert) -> SentMessage:
            time.sleep(max(self._next_send_at - time.monotonic(), 0))
            slack.request("POST", slack.url, slack_payload(alert, self._site))
            self._next_send_at = time.monotonic() + _SLACK_GAP
            return SentMessage(alert.id, self.name, self.recipients(alert))

        with contextlib.closing(_webhook_client("Slack", secrets.SLACK_URL, {})) as slack:
            yield send


class Webhook:
    """The channel that posts each alert as JSON to an address of the user's choice."""

    name = "webhook"

    def __init__(self, site: str | None) -> None:
        self._site = site

    def recipients(self, alert: Alert) -> str:
        return f"the address in {secrets.WEBHOOK_URL[0]}"

    @contextlib.contextmanager
    def open(self) -> Iterator[Send]:
        def send(alert: Alert) -> SentMessage:
            key = {"Idempotency-Key": delivery_key(alert)}
            hook.request("POST", hook.url, webhook_payload(alert, self._site), key)
            return SentMessage(alert.id, self.name, self.recipients(alert))

        headers = {}
        if secrets.read_secret(secrets.WEBHOOK_TOKEN):
            headers["Authorization"] = f"Bearer {require_secret(secrets.WEBHOOK_TOKEN, 'a token')}"
        with contextlib.closing(
            _webhook_client("the webhook", secrets.WEBHOOK_URL, headers)
        ) as hook:
            yield send
