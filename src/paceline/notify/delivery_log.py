"""Records in the store which alerts were sent, and lets only one job send at a time.

A job sends only after it has stored a claim and then seen no other. Of two jobs that see each
other's claims, the one with the greater id withdraws. A claim that is not renewed expires, so a
killed job holds up the next for one lease at most.
"""

import contextlib
import threading
import time
import uuid
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from paceline.history.alert_records import NOTIFIED
from paceline.model.alerts import Alert
from paceline.model.runs import Annotation
from paceline.notify.alert_selection import topics_of
from paceline.store import files
from paceline.store.backend import StoreError
from paceline.store.store import Store

CLAIM, RELEASE = "claim", "release"  # kinds of annotation, whose target is a claim's id

LEASE_SECONDS = 30.0
_RENEWALS_PER_LEASE = 4
_POLL_SECONDS = 1.0
_MAX_WAIT_SECONDS = 600.0
# A younger claim is timed on this machine's clock alone, since two machines' may disagree.
_CERTAINLY_EXPIRED = timedelta(minutes=5)


class DeliveryLog:
    """The store's record of the messages that were sent, and a lock on sending that jobs share."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._lock = threading.Lock()  # renewals come from another thread
        self._files_read: set[str] = set()
        self._records: list[Annotation] = []
        self._last_renewal_seen: dict[str, float] = {}  # by claim, on this machine's clock
        self._renewed_at = 0.0

    def refresh(self) -> None:
        """Read the annotations that have been added to the store since the last call."""
        with self._lock:
            new = {name: "" for name in self._store.list() if name not in self._files_read}
            records = self._store.annotations(new).values()
        self._files_read.update(new)
        self._records += records
        for record in records:
            if record.kind == CLAIM and datetime.now(UTC) - record.date < _CERTAINLY_EXPIRED:
                self._last_renewal_seen[record.target] = time.monotonic()

    def sent_on(self, channel: str) -> dict[str, frozenset[str]]:
        """Map the id of each alert that was sent on a channel to the topics of its message."""
        return {
            record.target: frozenset(record.text.split())
            for record in self._records
            if record.kind == NOTIFIED and record.channel == channel
        }

    def record(self, alert: Alert, channel: str) -> None:
        """Store that an alert was sent on a channel; raise `StoreError` if that cannot be done."""
        topics = " ".join(sorted(topics_of(alert)))
        record = Annotation(1, NOTIFIED, datetime.now(UTC), alert.id, topics, channel=channel)
        with self._lock:
            delivery = self._store.add([files.pack(record)])
        if delivery.waiting:
            raise StoreError(
                f"cannot record in {delivery.store} that {alert.id} was sent on {channel} "
                f"({delivery.problem}); run `paceline store sync` here, or it may be sent again"
            )

    def check_claim(self) -> None:
        """Raise `StoreError` if this job's claim has expired, so that it must stop sending."""
        if time.monotonic() - self._renewed_at > LEASE_SECONDS:
            raise StoreError(
                f"stopped sending: {self._store.address} did not answer, so this job's claim to "
                "send lapsed; run `paceline notify` again"
            )

    @contextlib.contextmanager
    def sending_lock(self) -> Iterator[None]:
        """Wait until no other job is sending, and keep them all from it inside the block.

        The record of what was sent is up to date on entry.
        """
        deadline = time.monotonic() + _MAX_WAIT_SECONDS
        announced = False

        def pause() -> None:
            nonlocal announced
            if time.monotonic() > deadline:
                raise StoreError(
                    "another job has been sending for ten minutes; run `paceline notify` later"
                )
            if not announced:
                self._store.progress.stage("Waiting for another job to finish sending")
            announced = True
            time.sleep(_POLL_SECONDS)

        while True:
            if not self._active_claims():
                with self._holding_claim() as claim_id:
                    while (others := self._active_claims() - {claim_id}) and claim_id < min(others):
                        pause()
                    if not others:
                        yield
                        return
            pause()

    def _active_claims(self) -> set[str]:
        """Read the store, and return the claims that are neither released nor expired."""
        # Not after reading, or a slow read would count against a claim that was renewed meanwhile.
        expired_before = time.monotonic() - LEASE_SECONDS
        self.refresh()
        released = {record.target for record in self._records if record.kind == RELEASE}
        return {
            claim for claim, seen in self._last_renewal_seen.items() if seen > expired_before
        } - released

    @contextlib.contextmanager
    def _holding_claim(self) -> Iterator[str]:
        """Store a new claim and yield its id, renew it in the background, and release it after."""
        claim_id, done = uuid.uuid4().hex, threading.Event()

        def renew() -> None:
            while not done.wait(LEASE_SECONDS / _RENEWALS_PER_LEASE):
                with contextlib.suppress(StoreError):
                    self._write_claim(CLAIM, claim_id)
                    self.check_claim()  # once it has expired, another job may be sending
                    self._renewed_at = time.monotonic()

        self._write_claim(CLAIM, claim_id)
        self._renewed_at = time.monotonic()
        renewer = threading.Thread(target=renew, daemon=True)
        renewer.start()
        try:
            yield claim_id
        finally:
            done.set()
            renewer.join()
            with contextlib.suppress(StoreError):  # it will expire by itself
                self._write_claim(RELEASE, claim_id)

    def _write_claim(self, kind: str, claim: str) -> None:
        """Store a claim or its release, bypassing the outbox, where other jobs could not see it."""
        packed = files.pack(Annotation(1, kind, datetime.now(UTC), claim))
        with self._lock:
            self._store.write_through({packed.name: packed.content})
