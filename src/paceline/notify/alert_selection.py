"""Decides which alerts a channel should get, and whom they address."""

from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import datetime

from msgspec import Struct

from paceline.history.alerts import KINDS_WITH_AUTHORS
from paceline.model.alerts import Alert, Kind, Person, State
from paceline.model.notifications import MOST_ALERTS, SkippedMessage, SkipReason
from paceline.store.files import full_hash

_MAX_SUSPECTS = 5  # in a range; beyond that, most who are addressed would be innocent
_MAX_PEOPLE = 20


class SendRules(Struct, frozen=True):
    """The limits on which alerts are sent: those that the user named, or else the recent ones."""

    named: Collection[str]  # alerts' ids; if there are any, only these are sent, whatever their age
    latest: datetime | None  # the time from which an alert's age is counted
    max_age: int


def blamed_commits(alert: Alert) -> tuple[str, ...]:
    """Return the commits that are known to have caused an alert, the worst first."""
    if alert.kind not in KINDS_WITH_AUTHORS:
        return ()
    found = [culprit.commit for culprit in alert.culprits] or [alert.bad] * (alert.commits == 1)
    return tuple(filter(None, map(full_hash, found)))


def addressees(alert: Alert) -> tuple[Person, ...]:
    """Return the authors to address, leaving out those of a range that has too many suspects."""
    people = alert.people
    if len(people) > _MAX_SUSPECTS and alert.culprits:
        narrow = [c for c in alert.culprits if c.commit or len(c.people) <= _MAX_SUSPECTS]
        people = tuple(dict.fromkeys(person for culprit in narrow for person in culprit.people))
    elif len(people) > _MAX_SUSPECTS and alert.commits != 1:
        return ()
    return people[:_MAX_PEOPLE]


def topics_of(alert: Alert) -> frozenset[str]:
    """Return keys for the commits and ranges that an alert's message blames.

    A later alert whose keys have all been sent would say nothing new, so it is held back.
    """
    ranges = [f"{each.good}..{each.bad}" for each in alert.culprits if not each.commit]
    places = (*blamed_commits(alert), *ranges)
    # It is still news to an owner whom the other alert did not address.
    audiences = ("", *(f":{each.email or each.name}" for each in alert.owners))
    return frozenset(f"{alert.kind}:{what}{who}" for what in places for who in audiences)


def choose_alerts(
    alerts: Sequence[Alert],
    channel: str,
    has_recipient: Callable[[Alert], object],
    already_sent: Mapping[str, frozenset[str]],
    rules: SendRules,
) -> tuple[list[Alert], list[SkippedMessage]]:
    """Return the alerts to send on a channel, newest first, and those held back with the reason.

    `already_sent` maps the id of each alert that the channel has had to its `topics_of`.
    """
    chosen: list[Alert] = []
    held: list[SkippedMessage] = []
    known = set().union(*already_sent.values())

    def reason_to_hold(alert: Alert) -> SkipReason | None:
        if alert.id in already_sent:
            return "told"
        if alert.state is not State.OPEN:
            return "closed"
        if alert.waiting:
            return "waiting"
        if alert.kind is Kind.DEFINITION and not rules.named:
            return "edited"
        if (topics := topics_of(alert)) and topics <= known:
            return "same_commits"
        if not rules.named and alert.is_older_than(rules.max_age, rules.latest):
            return "old"
        if not has_recipient(alert):
            return "no_recipient"
        return "too_many" if len(chosen) >= MOST_ALERTS and not rules.named else None

    for alert in sorted(alerts, key=lambda each: (each.date, each.id), reverse=True):
        if rules.named and alert.id not in rules.named:
            continue
        if (reason := reason_to_hold(alert)) is None:
            chosen.append(alert)
            known |= topics_of(alert)
        elif rules.named or reason not in ("told", "closed"):
            held.append(SkippedMessage(alert.id, channel, reason))
    return chosen, held
