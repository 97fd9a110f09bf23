"""Makes an alert from its changes and its annotations, and decides its kind, state and authors."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from msgspec import structs

from paceline.history.alert_matching import AlertGroup, make_alert_id
from paceline.history.alert_records import MOST_TRIES, AlertRecord
from paceline.history.changes import Recoveries
from paceline.history.grid import History
from paceline.history.grouping import majority_kind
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
from paceline.model.errors import only_match
from paceline.model.metrics import is_measured
from paceline.model.patterns import parse_acceptance, why_accepted
from paceline.model.units import plural
from paceline.sources.authors import RangeSummary, distinct_people
from paceline.sources.revisions import ACCEPT_TRAILER

KINDS_WITH_AUTHORS = (Kind.STEP, Kind.FAILURE)  # the kinds of alert that name authors
# Once this share of an alert's series has recovered, the rest are judged by their latest points.
# That halves the large slowdowns whose alert is still open ten commits after they were undone.
_MOSTLY_RECOVERED = 0.8
_SHORTEST_ID = 3  # digits


def build_alert(
    history: History, event: AlertGroup, recoveries: Recoveries, nightly: Collection[str]
) -> Alert:
    """Build the alert for one group of changes, without its authors, which `add_authors` adds.

    `nightly` names the testbeds that have a nightly job, which can confirm the alert.
    """
    record, finding = event.record, event.record.finding
    changes = _sorted_changes(event, recoveries)
    testbeds = tuple(sorted({change.testbed for change in changes}))
    kind = detected = majority_kind([*event.seen, *event.lost])
    good, bad = history.slots[event.good], history.slots[event.bad]
    confirmed = finding is not None and finding.outcome is Outcome.CONFIRMED
    if confirmed and kind in (Kind.ENVIRONMENT, Kind.DEFINITION):
        kind = Kind.STEP  # the experiment had one machine and one definition
    elif kind is Kind.DRIFT and finding and any(culprit.commit for culprit in finding.culprits):
        kind = Kind.STEP
    elif kind is Kind.FAILURE and finding and finding.good_fails:
        kind = Kind.ENVIRONMENT  # the commit that used to run fails as well
    reason = next(change.reason for change in changes if change.kind is detected)
    state, note, person = _decide_state(record, changes, testbeds)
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
    if len(alert.culprits) == 1 and kind in KINDS_WITH_AUTHORS:
        [culprit] = alert.culprits
        return structs.replace(alert, good=culprit.good, bad=culprit.bad, subject=culprit.subject)
    return alert


def _sorted_changes(event: AlertGroup, recoveries: Recoveries) -> tuple[Change, ...]:
    """Return an alert's changes, with the worst first and the recovered ones last.

    When many series recover together, the detector sees it last in the noisiest. So once most have
    recovered, the rest are judged by their latest points, as are changes that are no longer
    detected.
    """
    mostly = sum(each.change.recovered for each in event.seen) >= _MOSTLY_RECOVERED * len(
        event.seen
    )
    lagging = [each for each in event.seen if mostly and not each.change.recovered]
    back = {
        each.name: recoveries.is_back(each.change, each.good) for each in (*lagging, *event.lost)
    }
    changes = (
        structs.replace(each.change, recovered=back[each.name])
        if each.name in back
        else each.change
        for each in (*event.seen, *event.lost)
    )
    return tuple(sorted(changes, key=lambda c: (c.recovered, -size_of(c), c.case, c.metric)))


def _decide_state(
    record: AlertRecord, changes: Sequence[Change], testbeds: Sequence[str]
) -> tuple[State, str, str]:
    """Return an alert's state, the reason for it, and the person who chose it, if any.

    Nothing automatic overrides a person's decision.
    """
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


def _is_waiting(record: AlertRecord, testbeds: Sequence[str]) -> bool:
    """Return whether messages must wait for an experiment on one of these nightly testbeds.

    Where a change can be measured again, nobody hears of it until that has confirmed it.
    """
    finding = record.finding
    if finding and finding.outcome is Outcome.CONFIRMED:
        return bool(testbeds) and not finding.finished and len(record.findings) < MOST_TRIES
    return any(
        not any(e.outcome is Outcome.UNMEASURABLE for e in record.findings_for(name))
        for name in testbeds
    )


def add_authors(alert: Alert, span: RangeSummary | None, known: Sequence[Person]) -> Alert:
    """Add the authors and the number of commits of an alert's range, and apply its accept trailers.

    `span` is None without the repository. The authors are then the `known` ones that the runs name.
    """
    people = span.people if span else distinct_people(known)
    if alert.culprits:
        people = distinct_people(p for culprit in alert.culprits for p in culprit.people)
    people = people if alert.kind in KINDS_WITH_AUTHORS else ()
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
    history: History, silent: Sequence[Silence], records: Mapping[str, AlertRecord]
) -> Iterator[tuple[Alert, AlertSnapshot | None]]:
    """Yield an alert for each testbed that is or was silent, with a snapshot to store if it is new.

    The alert of a testbed that reports again is fixed.
    """
    current = {make_alert_id(str(Kind.SILENCE), each.testbed, each.commit): each for each in silent}
    ended = (key for key, record in records.items() if record.snapshots[0].kind is Kind.SILENCE)
    dates = {slot.commit: slot.date for slot in history.slots}
    for identity in dict.fromkeys([*ended, *current]):
        silence, record = current.get(identity), records.get(identity, AlertRecord())
        if silence:
            snapshot = AlertSnapshot(Kind.SILENCE, silence.commit, None, testbed=silence.testbed)
            days = max(1, round(silence.usual.total_seconds() / 86_400))
            state, note, date = State.OPEN, "", silence.since
            reason = f"no run since {date:%Y-%m-%d}; it reported every {plural(days, 'day')}"
            reason = reason.replace("every 1 day", "daily")
        else:
            snapshot, state, note, reason = record.snapshots[0], State.FIXED, "it reports again", ""
            date = dates.get(snapshot.good) or record.first_seen
        decision = record.decision
        decided = decision and decision.state and (silence or decision.state is not State.OPEN)
        alert = Alert(
            identity,
            Kind.SILENCE,
            decision.state if decided and decision and decision.state else state,
            snapshot.good,
            None,
            date,
            (),
            (snapshot.testbed,),
            reason=reason,
            note=decision.text if decided and decision else note,
            decided_by=decision.by if decided and decision else "",
            told=tuple(sorted(record.told)),
        )
        yield alert, None if record.snapshots else snapshot


def find_alert(alerts: Sequence[Alert], typed: str) -> Alert:
    """Return the one alert whose id starts with what the user typed, or raise a usage error."""
    start = typed.strip().removeprefix("#").lower()
    found = [alert for alert in alerts if len(start) >= _SHORTEST_ID and alert.id.startswith(start)]
    return only_match(found, "alert", typed, "alerts --all")
