"""An alert from its changes and its record: its kind, its state, and whose it is."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from msgspec import structs

from paceline.history.changes import Recoveries
from paceline.history.grid import History
from paceline.history.grouping import kind_of
from paceline.history.recognition import Event, alert_id
from paceline.history.records import MOST_TRIES, Record
from paceline.history.silence import Silence
from paceline.model.alerts import (
    Alert,
    AlertSnapshot,
    Change,
    Kind,
    Outcome,
    Person,
    State,
    size_of,
)
from paceline.model.ids import only_match
from paceline.model.metrics import is_measured
from paceline.model.patterns import parse_acceptance, why_accepted
from paceline.model.units import plural
from paceline.sources.authors import Span, distinct_people
from paceline.sources.revisions import ACCEPT_TRAILER

BLAMING = (Kind.STEP, Kind.FAILURE)
_MOSTLY = 0.8
_SHORTEST_ID = 3


def alert_of(
    history: History, event: Event, recoveries: Recoveries, nightly: Collection[str]
) -> Alert:
    """Without its people, which take the repository. `nightly` are the testbeds with such a job."""
    record, finding = event.record, event.record.finding
    changes = _changes(event, recoveries)
    testbeds = tuple(sorted({change.testbed for change in changes}))
    kind = detected = kind_of([*event.seen, *event.lost])
    good, bad = history.slots[event.good], history.slots[event.bad]
    confirmed = finding is not None and finding.outcome is Outcome.CONFIRMED
    if confirmed and kind in (Kind.ENVIRONMENT, Kind.DEFINITION):
        kind = Kind.STEP  # the experiment had one machine and one definition
    elif kind is Kind.DRIFT and finding and any(culprit.commit for culprit in finding.culprits):
        kind = Kind.STEP
    elif kind is Kind.FAILURE and finding and finding.good_fails:
        kind = Kind.ENVIRONMENT  # the commit that used to run fails as well
    reason = next(change.reason for change in changes if change.kind is detected)
    state, note, person = _state(record, changes, testbeds)
    if event.merged_into and not person:
        state, note = State.DISMISSED, f"it is part of the alert {event.merged_into}"
    worst = next((each for each in event.seen if each.change == changes[0]), None)
    alert = Alert(
        event.id,
        kind,
        state,
        good.commit,
        bad.commit,
        bad.date,
        changes,
        testbeds,
        subject=bad.subject,
        reason=reason * (kind is not Kind.STEP),
        note=note,
        decided_by=person,
        finding=finding,
        waiting=state is State.OPEN
        and bool(good.commit and bad.commit)
        and _is_waiting(record, [name for name in testbeds if name in nightly]),
        told=tuple(sorted(record.told)),
        remaining=recoveries.remaining(worst) if worst and not worst.change.recovered else None,
    )
    if len(alert.culprits) == 1 and kind in BLAMING:
        [culprit] = alert.culprits
        return structs.replace(alert, good=culprit.good, bad=culprit.bad, subject=culprit.subject)
    return alert


def _changes(event: Event, recoveries: Recoveries) -> tuple[Change, ...]:
    """The worst first. In a crowd that recovers, the noisiest series are the last to show it."""
    mostly = sum(each.change.recovered for each in event.seen) >= _MOSTLY * len(event.seen)
    doubted = [each for each in event.seen if mostly and not each.change.recovered]
    back = {
        each.name: recoveries.is_back(each.change, each.good) for each in (*doubted, *event.lost)
    }
    changes = (
        structs.replace(each.change, recovered=back[each.name])
        if each.name in back
        else each.change
        for each in (*event.seen, *event.lost)
    )
    return tuple(sorted(changes, key=lambda c: (c.recovered, -size_of(c), c.case, c.metric)))


def _state(
    record: Record, changes: Sequence[Change], testbeds: Sequence[str]
) -> tuple[State, str, str]:
    """With why, and the person who chose it. Nothing automatic overrides a person."""
    decision = record.decision
    if decision and decision.state and decision.state is not State.OPEN:
        return decision.state, decision.text, decision.by
    refuted = [
        [each for each in record.findings_for(name) if each.outcome is Outcome.NOT_REPRODUCED]
        for name in testbeds
    ]
    confirmed = record.finding is not None and record.finding.outcome is Outcome.CONFIRMED
    if all(refuted) and not confirmed:
        return State.DISMISSED, refuted[0][-1].reason, ""
    if all(change.recovered for change in changes):
        failure = changes[0].kind is Kind.FAILURE
        return State.FIXED, "it runs again" if failure else "it is back at its old level", ""
    return (State.OPEN, decision.text, decision.by) if decision else (State.OPEN, "", "")


def _is_waiting(record: Record, testbeds: Sequence[str]) -> bool:
    """Where an experiment can be made, nobody hears of a change that it has not shown."""
    finding = record.finding
    if finding and finding.outcome is Outcome.CONFIRMED:
        return bool(testbeds) and not finding.finished and len(record.findings) < MOST_TRIES
    return any(
        not any(e.outcome is Outcome.UNMEASURABLE for e in record.findings_for(name))
        for name in testbeds
    )


def with_span(alert: Alert, span: Span | None, known: Sequence[Person]) -> Alert:
    """`known` are the authors that the runs name, for where the repository is not at hand."""
    people = span.people if span else distinct_people(known)
    if alert.culprits:
        people = distinct_people(p for culprit in alert.culprits for p in culprit.people)
    people = people if alert.kind in BLAMING else ()
    alert = structs.replace(
        alert,
        people=people,
        authors=tuple(person.name for person in people),
        commits=span.commits if span else None,
    )
    if not (span and span.trailers) or alert.state is not State.OPEN or alert.decided_by:
        return alert
    acceptances = [a for text in span.trailers for a in parse_acceptance(text, ACCEPT_TRAILER)]
    reasons = [
        why_accepted(acceptances, (each.case, each.name), each.metric, not is_measured(each.metric))
        for each in alert.changes
    ]
    if alert.kind is Kind.STEP and all(reasons):
        return structs.replace(alert, state=State.ACCEPTED, note=reasons[0] or "", waiting=False)
    return alert


def silence_alerts(
    history: History, silent: Sequence[Silence], records: Mapping[str, Record]
) -> Iterator[tuple[Alert, AlertSnapshot | None]]:
    """Each with its sighting, if it is new. One that has ended is fixed."""
    current = {alert_id(str(Kind.SILENCE), each.testbed, each.commit): each for each in silent}
    ended = (key for key, record in records.items() if record.sightings[0].kind is Kind.SILENCE)
    dates = {slot.commit: slot.date for slot in history.slots}
    for identity in dict.fromkeys([*ended, *current]):
        silence, record = current.get(identity), records.get(identity, Record())
        if silence:
            sighting = AlertSnapshot(Kind.SILENCE, silence.commit, None, testbed=silence.testbed)
            days = max(1, round(silence.usual.total_seconds() / 86_400))
            state, note, date = State.OPEN, "", silence.since
            reason = f"no run since {date:%Y-%m-%d}; it reported every {plural(days, 'day')}"
            reason = reason.replace("every 1 day", "daily")
        else:
            sighting, state, note, reason = record.sightings[0], State.FIXED, "it reports again", ""
            date = dates.get(sighting.good) or record.first_seen
        decision = record.decision
        decided = decision and decision.state and (silence or decision.state is not State.OPEN)
        alert = Alert(
            identity,
            Kind.SILENCE,
            decision.state if decided and decision and decision.state else state,
            sighting.good,
            None,
            date,
            (),
            (sighting.testbed,),
            reason=reason,
            note=decision.text if decided and decision else note,
            decided_by=decision.by if decided and decision else "",
            told=tuple(sorted(record.told)),
        )
        yield alert, None if record.sightings else sighting


def find_alert(alerts: Sequence[Alert], typed: str) -> Alert:
    """By its id, or the start of it."""
    start = typed.strip().removeprefix("#").lower()
    found = [alert for alert in alerts if len(start) >= _SHORTEST_ID and alert.id.startswith(start)]
    return only_match(found, "alert", typed, "alerts --all")
