"""Gives changes back to the alerts that they belong to, so that an alert keeps its identity."""

import bisect
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from paceline.history.changes import Placed, SeriesName, series_name
from paceline.history.grid import History
from paceline.history.grouping import CROWD, SLACK, grouped, kind_of, may_pass_for, shared_range
from paceline.history.records import Record
from paceline.model.alerts import AlertSnapshot, Change, Kind
from paceline.store.files import identity_of

_ID_DIGITS = 8


@dataclass
class Event:
    """The changes of one alert."""

    id: str
    record: Record
    good: int
    bad: int
    seen: list[Placed] = field(default_factory=list)
    lost: list[Placed] = field(default_factory=list)  # recorded, but no longer detected
    new: list[Placed] = field(default_factory=list)  # those of `seen` that are not yet recorded
    merged_into: str = ""  # the alert that has taken over all its changes

    def take(self, changes: Sequence[Placed]) -> None:
        self.seen += changes
        self.new += changes
        self.good, self.bad = shared_range(self.seen)


class _Places:
    def __init__(self, history: History) -> None:
        self._by_commit = {slot.commit: n for n, slot in enumerate(history.slots) if slot.commit}
        self._dates = list(itertools.accumulate((slot.date for slot in history.slots), max))

    def of(self, change: Change) -> Placed:
        """By date where the commit is not in the history, as after a retraction."""
        by_date = min(bisect.bisect_left(self._dates, change.date), len(self._dates) - 1)
        bad = max(self._by_commit.get(change.bad or "", by_date), 1)
        good = min(self._by_commit.get(change.good or "", bad), bad - 1)
        return Placed(change, series_name(change), good, bad, good, bad, True)


def events_of(
    history: History, changes: Sequence[Placed], records: Mapping[str, Record]
) -> list[Event]:
    places = _Places(history)
    recorded = {
        identity: [places.of(each) for seen in record.sightings for each in seen.changes]
        for identity, record in records.items()
        if record.sightings[0].changes and len(history.slots) > 1
    }
    events = {key: Event(key, records[key], *shared_range(own)) for key, own in recorded.items()}
    strangers = _match_recorded(changes, recorded, events)
    by_place: dict[int, list[Event]] = {}
    for event in events.values():
        if not event.seen:
            continue
        event.good, event.bad = shared_range(event.seen)
        # More points may move the steps of a younger alert to where an older one is.
        twins = (
            e for e in by_place.get(event.bad, ()) if (e.good, e.bad) == (event.good, event.bad)
        )
        host = next((twin for twin in twins if _takes_in(twin, event.seen)), None)
        if host and not (event.record.decision or event.record.findings):
            host.take(event.seen)
            event.lost, event.seen = [*event.lost, *event.seen], []
        for place in range(event.good + 1, event.bad + 1) if event.seen else ():
            by_place.setdefault(place, []).append(event)
    for group in grouped(strangers):
        good, bad = shared_range(group)
        near = (e for n in range(good - SLACK, bad + SLACK + 1) for e in by_place.get(n, ()))
        hosts = [event for event in {e.id: e for e in near}.values() if _takes_in(event, group)]
        host = min(hosts, key=lambda event: abs(event.bad - bad), default=None)
        if host is None:
            identity = _new_id(history, group, events.keys() | records.keys())
            host = events[identity] = Event(identity, Record(), good, bad)
        host.take(group)
    _drop_taken_over(list(events.values()))
    return list(events.values())


def _drop_taken_over(events: Sequence[Event]) -> None:
    """A change that now counts for another alert is not lost."""
    lost = {each.name for event in events for each in event.lost}
    homes: dict[SeriesName, list[tuple[Placed, str]]] = {}
    for event in events:
        for each in event.seen:
            if each.name in lost:
                homes.setdefault(each.name, []).append((each, event.id))
    for event in events:
        moved = {
            old.name: identity
            for old in event.lost
            for new, identity in homes.get(old.name, ())
            if _distance(old, new) is not None
        }
        rest = [each for each in event.lost if each.name not in moved]
        if rest or event.seen:
            event.lost = rest
        else:
            event.merged_into = next(iter(moved.values()))


def _match_recorded(
    changes: Sequence[Placed], recorded: Mapping[str, Sequence[Placed]], events: dict[str, Event]
) -> list[Placed]:
    """Each recorded change takes the nearest one of its series. Returns those left over."""
    by_series: dict[SeriesName, list[int]] = {}
    for number, change in enumerate(changes):
        by_series.setdefault(change.name, []).append(number)
    offers = sorted(
        (distance, age, number, identity)
        for age, (identity, own) in enumerate(recorded.items())
        for old in own
        for number in by_series.get(old.name, ())
        if (distance := _distance(old, changes[number])) is not None
    )
    taken: set[int] = set()
    served: set[tuple[str, SeriesName]] = set()
    for _, _, number, identity in offers:
        if number not in taken and (identity, changes[number].name) not in served:
            taken.add(number)
            served.add((identity, changes[number].name))
            events[identity].seen.append(changes[number])
    for identity, own in recorded.items():
        lost = {old.name: old for old in own if (identity, old.name) not in served}
        events[identity].lost = list(lost.values())
    return [change for number, change in enumerate(changes) if number not in taken]


def _distance(old: Placed, new: Placed) -> tuple[bool, int] | None:
    """None where they cannot be the same change. More points may turn a step into a drift."""
    kinds = {old.change.kind, new.change.kind}
    if Kind.FAILURE in kinds and len(kinds) > 1:
        return None
    slack = 0 if Kind.FAILURE in kinds or new.change.paired else SLACK
    if new.earliest - slack >= old.bad or old.good >= new.latest + slack:
        return None
    return Kind.DRIFT in kinds and len(kinds) > 1, abs(new.good - old.good)


def _takes_in(event: Event, group: Sequence[Placed]) -> bool:
    """Whether changes that show up later, as a second testbed's do, are part of this alert."""
    kind = kind_of(event.seen)
    crowd = len(event.seen) >= CROWD and all(may_pass_for(each, kind) for each in group)
    if kind_of(group) is not kind and not crowd:
        return False
    if {each.name for each in group} & {each.name for each in event.seen}:
        return False
    good, bad = shared_range(group)
    slack = 0 if kind_of(group) is not Kind.DRIFT and any(e.is_sure for e in group) else SLACK
    if good - slack >= event.bad or event.good >= bad + slack:
        return False
    record = event.record
    # Its experiment did not cover them, and another commit of the range may be their cause.
    if any(record.findings_for(each.change.testbed) for each in group):
        return False
    # Nor may a week's range hide behind a day's that has been dealt with.
    within = event.good - slack <= good and bad <= event.bad + slack
    return within or not (record.decision or record.told or record.findings)


def _new_id(history: History, group: Sequence[Placed], taken: set[str]) -> str:
    """From the range alone, so that two jobs that see it at once agree."""
    ends = [history.slots[place] for place in shared_range(group)]
    place = str(kind_of(group)), *(slot.commit or slot.date.isoformat() for slot in ends)
    return next(
        identity for n in itertools.count() if (identity := alert_id(*place, n)) not in taken
    )


def alert_id(*place: object) -> str:
    return identity_of(*place)[:_ID_DIGITS]


def sighting_of(history: History, event: Event) -> AlertSnapshot:
    good, bad = history.slots[event.good].commit, history.slots[event.bad].commit
    changes = tuple(each.change for each in event.new)
    return AlertSnapshot(kind_of(event.seen), good, bad, changes)
