"""The store's record of what was sent, and of which job may send now.

A job sends only after it has stored a claim and then seen no other. Of two jobs that see each
other, the one with the greater claim withdraws it. A claim that is not renewed lapses, so a killed
job holds up the next for one lease at most.
"""

import contextlib
import threading
import time
import uuid
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from paceline.history.records import NOTIFIED
from paceline.model.alerts import Alert
from paceline.model.runs import Annotation
from paceline.notify.choice import news_in
from paceline.store import files
from paceline.store.backend import StoreError
from paceline.store.store import Store

CLAIM, RELEASE = "claim", "release"  # their target names one job's turn at sending

LEASE = 30.0
_RENEWALS = 4  # in one lease
_POLL = 1.0
_PATIENCE = 600.0
# A younger claim is timed on this machine's clock alone, since two machines' may disagree.
_LONG_DEAD = timedelta(minutes=5)


class Ledger:
    def __init__(self, log: Store) -> None:
        self._log = log
        self._lock = threading.Lock()  # renewals come from another thread
        self._read: set[str] = set()
        self._records: list[Annotation] = []
        self._heard: dict[str, float] = {}  # when each claim was last seen to be renewed
        self._renewed = 0.0

    def refresh(self) -> None:
        with self._lock:
            new = {name: "" for name in self._log.list() if name not in self._read}
            records = self._log.annotations(new).values()
        self._read.update(new)
        self._records += records
        for record in records:
            if record.kind == CLAIM and datetime.now(UTC) - record.date < _LONG_DEAD:
                self._heard[record.target] = time.monotonic()

    def told(self, channel: str) -> dict[str, frozenset[str]]:
        return {
            record.target: frozenset(record.text.split())
            for record in self._records
            if record.kind == NOTIFIED and record.channel == channel
        }

    def record(self, alert: Alert, channel: str) -> None:
        news = " ".join(sorted(news_in(alert)))
        record = Annotation(1, NOTIFIED, datetime.now(UTC), alert.id, news, channel=channel)
        with self._lock:
            delivery = self._log.add([files.pack(record)])
        if delivery.waiting:
            raise StoreError(
                f"cannot record in {delivery.store} that {alert.id} was sent on {channel} "
                f"({delivery.problem}); run `paceline store sync` here, or it may be sent again"
            )

    def require_turn(self) -> None:
        if time.monotonic() - self._renewed > LEASE:
            raise StoreError(f"this job's claim to send lapsed: {self._log.address} did not answer")

    @contextlib.contextmanager
    def turn(self) -> Iterator[None]:
        """Inside, no other job sends, and `told` is up to date."""
        deadline = time.monotonic() + _PATIENCE
        announced = False

        def pause() -> None:
            nonlocal announced
            if time.monotonic() > deadline:
                raise StoreError("another job has been sending for ten minutes")
            if not announced:
                self._log.progress.stage("Waiting for another job to finish sending")
            announced = True
            time.sleep(_POLL)

        while True:
            if not self._rivals():
                with self._claim() as mine:
                    while (rivals := self._rivals() - {mine}) and mine < min(rivals):
                        pause()
                    if not rivals:
                        yield
                        return
            pause()

    def _rivals(self) -> set[str]:
        # Not after reading, or a slow read would count against a claim that was renewed meanwhile.
        lapsed_before = time.monotonic() - LEASE
        self.refresh()
        released = {record.target for record in self._records if record.kind == RELEASE}
        return {claim for claim, heard in self._heard.items() if heard > lapsed_before} - released

    @contextlib.contextmanager
    def _claim(self) -> Iterator[str]:
        mine, done = uuid.uuid4().hex, threading.Event()

        def renew() -> None:
            while not done.wait(LEASE / _RENEWALS):
                with contextlib.suppress(StoreError):
                    self._write(CLAIM, mine)
                    self.require_turn()  # one that lapsed may have been taken over
                    self._renewed = time.monotonic()

        self._write(CLAIM, mine)
        self._renewed = time.monotonic()
        renewer = threading.Thread(target=renew, daemon=True)
        renewer.start()
        try:
            yield mine
        finally:
            done.set()
            renewer.join()
            with contextlib.suppress(StoreError):  # it lapses by itself
                self._write(RELEASE, mine)

    def _write(self, kind: str, claim: str) -> None:
        """Past the outbox: a claim that other jobs cannot see is none."""
        packed = files.pack(Annotation(1, kind, datetime.now(UTC), claim))
        with self._lock:
            self._log.write_through({packed.name: packed.content})
