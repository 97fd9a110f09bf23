"""What `notify` and `nightly` print: what was measured, and which alerts were sent."""

from collections.abc import Iterable, Iterator

from paceline.history.ranking import by_rank
from paceline.model.alerts import State
from paceline.model.command_results import NightlyResult
from paceline.model.notifications import MOST_ALERTS, NotifyResult, SkipReason
from paceline.model.units import format_duration, plural
from paceline.report.alerts import alert_lines
from paceline.report.findings import hunt_lines
from paceline.report.stored import undelivered_lines

_MOST_NAMED = 10
_BY_NAME = "`paceline notify ID` sends it anyway"
_REASONS: dict[SkipReason, str] = {
    "told": "already sent",
    "same_commits": "a message about the same commits was sent for another alert",
    "closed": "no longer open",
    "waiting": "waiting for a nightly job to confirm it",
    "edited": f"the benchmark was edited in the same commits; {_BY_NAME}",
    "old": f"older than notify.max_age; {_BY_NAME}",
    "too_many": f"a job sends only the newest {MOST_ALERTS}; the next job sends more",
    "no_recipient": "no recipient was found for this channel",
}
_NO_CHANNEL = (
    "No channel is configured, so nothing is sent. Add [notify.github], [notify.gitlab], "
    "[notify.mail], [notify.slack] or [notify.webhook] to paceline.toml."
)

_MOST_ALERTS = 20


def _group_by_reason(entries: Iterable[tuple[str, str, str]]) -> Iterator[str]:
    """Merge (alert, channel, reason) entries into one line for each reason and set of alerts."""
    alerts: dict[tuple[str, str], list[str]] = {}
    for alert, channel, cause in entries:
        alerts.setdefault((cause, channel), []).append(alert)
    channels: dict[tuple[str, tuple[str, ...]], list[str]] = {}
    for (cause, channel), same in alerts.items():
        channels.setdefault((cause, tuple(same)), []).append(channel)
    for (cause, ids), names in channels.items():
        named = ", ".join(ids[:_MOST_NAMED]) + ", ..." * (len(ids) > _MOST_NAMED)
        where = f" on {', '.join(names)}" * any(names)
        yield f"{plural(len(ids), 'alert')}{where} ({named}): {cause}"


def notified_lines(notified: NotifyResult) -> Iterator[str]:
    """Yield which alerts were sent or previewed, and why the others were not."""
    for preview in notified.previews:
        yield f"Would send {preview.alert}"
        yield from (f"  {channel or 'for'}: {to}" for channel, to in preview.to.items())
        yield from ("", preview.title, "", *preview.text.splitlines(), "")
    for sent in notified.sent:
        yield f"Sent {sent.alert} on {sent.channel} to {sent.to} {sent.url}".rstrip()
    for line in _group_by_reason(
        (held.alert, held.channel, _REASONS[held.reason]) for held in notified.held
    ):
        yield f"Did not send {line}."
    for line in _group_by_reason(
        (each.alert, each.channel, each.problem) for each in notified.failed
    ):
        yield f"Could not send {line}"
    if notified.failed:
        yield "Run `paceline notify` again to retry; it sends only the messages that failed."
    yield from notified.notes
    if not notified.channels:
        yield _NO_CHANNEL
    elif not (notified.previews or notified.sent or notified.failed):
        yield "Nothing to send."


def night_lines(night: NightlyResult) -> Iterator[str]:
    """Yield what a nightly job measured, its alerts, and the messages that it sent."""
    if night.runs:
        points = plural(sum(run.points for run in night.runs), "point")
        paired = next((run.reference for run in night.runs if run.reference), "")
        against = f", against the reference commit {paired[:10]}" * bool(paired)
        yield f"Measured {plural(len(night.runs), 'commit')} on {night.testbed}{against}: {points}."
    elif not night.problems:
        yield f"No new commit to measure on {night.testbed}."
    yield from night.notes
    if night.hunt:
        yield from (
            "",
            "Searched the last eight days' commits for slower inputs.",
            *hunt_lines(night.hunt),
        )
    for alert in by_rank(night.alerts)[:_MOST_ALERTS]:
        yield from ("", *alert_lines(alert))
    yield from [""] * bool(night.alerts)
    count = sum(alert.state is State.OPEN for alert in night.alerts)
    yield f"{plural(count, 'open alert')}; see `paceline alerts`." if count else "No open alerts."
    if count or night.notified.failed:
        yield from notified_lines(night.notified)
    if night.site:
        yield f"The dashboard is in {night.site}. Took {format_duration(night.seconds)}."


def problem_lines(night: NightlyResult) -> list[str]:
    """Return what went wrong in a nightly job, for standard error."""
    problems = [f"paceline: {line}" for text in night.problems for line in text.splitlines()]
    return [*problems, *undelivered_lines(night.delivery)]
