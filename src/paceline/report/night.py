"""A nightly job on the terminal."""

from collections.abc import Iterator

from paceline.model.alerts import State
from paceline.model.nights import Night
from paceline.model.units import format_duration, plural
from paceline.report.alerts import alert_lines
from paceline.report.messages import notified_lines
from paceline.report.stored import undelivered

_MOST_ALERTS = 20


def night_lines(night: Night) -> Iterator[str]:
    """Yield what a nightly job measured, its alerts, and the messages that it sent."""
    if night.runs:
        points = plural(sum(run.points for run in night.runs), "point")
        paired = next((run.reference for run in night.runs if run.reference), "")
        against = f", against the reference commit {paired[:10]}" * bool(paired)
        yield f"Measured {plural(len(night.runs), 'commit')} on {night.testbed}{against}: {points}."
    elif not night.problems:
        yield f"No new commit to measure on {night.testbed}."
    yield from night.notes
    for alert in night.alerts[:_MOST_ALERTS]:
        yield from ("", *alert_lines(alert))
    yield from [""] * bool(night.alerts)
    count = sum(alert.state is State.OPEN for alert in night.alerts)
    yield f"{plural(count, 'open alert')}; see `paceline alerts`." if count else "No open alerts."
    if count or night.notified.failed:
        yield from notified_lines(night.notified)
    if night.site:
        yield f"The dashboard is in {night.site}. Took {format_duration(night.seconds)}."


def problem_lines(night: Night) -> list[str]:
    """Return what went wrong in a nightly job, for standard error."""
    problems = [f"paceline: {line}" for text in night.problems for line in text.splitlines()]
    return [*problems, *undelivered(night.delivery)]
