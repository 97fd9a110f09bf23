"""`notify`: each open alert, once on each channel."""

import contextlib
from collections.abc import Callable, Sequence

from paceline.history.alerts import find_alert
from paceline.model.alerts import Alert, Detection
from paceline.model.cases import as_tuple
from paceline.model.errors import EXIT_FINE, PacelineError, UsageError
from paceline.model.messages import Held, Notified, Preview, Sent, Unsent
from paceline.model.progress import Progress
from paceline.nightly.detect import detect_in
from paceline.notify.channel import Channel, Send, named
from paceline.notify.choice import Terms, addressees, choose
from paceline.notify.configured import channels_in
from paceline.notify.errors import Refused, SendError
from paceline.notify.ledger import Ledger
from paceline.record.stores import Location, open_store
from paceline.report import alert_message
from paceline.store.backend import StoreError
from paceline.store.store import ProjectStore
from paceline.system.secrets import redact


def notify(
    ids: Sequence[str] = (),
    *,
    path: Location = ".",
    store: Location | None = None,
    dry_run: bool = False,
    progress: Progress | None = None,
) -> Notified:
    opened = open_store(path, store, progress)
    return notify_of(opened, detect_in(opened), ids=ids, dry_run=dry_run)


def notify_of(
    opened: ProjectStore, detection: Detection, *, ids: Sequence[str] = (), dry_run: bool = False
) -> Notified:
    """A channel or a store that fails is in the result, and raises nothing."""
    settings, site = opened.config.notify, opened.config.site.url
    wanted = {find_alert(detection.alerts, typed).id for typed in as_tuple(ids)}
    terms = Terms(wanted, detection.latest, settings.max_age)
    sending = _Sending([*channels_in(settings, site)], detection.alerts, terms, Ledger(opened.log))
    if dry_run:
        return sending.preview(site)
    return sending.send() if sending.channels else Notified()


class _Sending:
    def __init__(
        self, channels: list[Channel], alerts: Sequence[Alert], terms: Terms, ledger: Ledger
    ) -> None:
        self.channels = channels
        self._names = tuple(channel.name for channel in channels)
        self._alerts, self._terms, self._ledger = alerts, terms, ledger
        self._due: dict[str, list[Alert]] = {}  # by channel; each leaves once it is dealt with
        self._held: dict[str, list[Held]] = {}
        self._sent: list[Sent] = []
        self._failed: list[Unsent] = []
        self._notes: list[str] = []
        self._exit_code = EXIT_FINE

    def _choose(self, name: str, reaches: Callable[[Alert], str]) -> None:
        told = {alert.id: frozenset[str]() for alert in self._alerts if name in alert.told}
        told |= self._ledger.told(name)
        self._due[name], self._held[name] = choose(self._alerts, name, reaches, told, self._terms)

    def preview(self, site: str | None) -> Notified:
        with contextlib.suppress(StoreError):  # detection has warned of it
            self._ledger.refresh()
        recipients: dict[str, Callable[[Alert], str]] = {
            channel.name: channel.recipients for channel in self.channels
        } or {"": lambda alert: named(addressees(alert)) or "nobody in particular"}
        previews: dict[str, Preview] = {}
        for name, describe in recipients.items():
            self._choose(name, describe)
            for alert in self._due[name]:
                words = alert_message.title(alert), alert_message.as_text(alert, site)
                preview = previews.setdefault(alert.id, Preview(alert.id, *words, {}))
                preview.to[name] = describe(alert)
        return self._result(tuple(previews.values()), dry_run=True)

    def send(self) -> Notified:
        for channel in self.channels:
            self._choose(channel.name, channel.recipients)
        with contextlib.ExitStack() as stack:
            senders = [(channel, self._open(channel, stack)) for channel in self.channels]
            try:
                if any(self._due.values()):
                    self._send_in_turn([(channel, send) for channel, send in senders if send])
            except StoreError as error:
                if not any(self._due.values()):
                    self._notes.append(redact(str(error)))
                for name in self._names:
                    self._fail(name, error)
        return self._result()

    def _open(self, channel: Channel, stack: contextlib.ExitStack) -> Send | None:
        try:
            return stack.enter_context(channel.open())
        except UsageError as error:
            if self._due[channel.name]:
                self._fail(channel.name, error)
            else:
                self._notes.append(f"{channel.name} could not send, were there anything: {error}")
            return None

    def _send_in_turn(self, senders: Sequence[tuple[Channel, Send]]) -> None:
        def choose_again() -> None:
            for channel, _ in senders:
                self._choose(channel.name, channel.recipients)

        # Only now do the commits told of count, and with nothing due the store gets no claim.
        self._ledger.refresh()
        choose_again()
        if any(self._due.values()):
            with self._ledger.turn():
                choose_again()
                for channel, send in senders:
                    self._drain(channel.name, send)

    def _drain(self, name: str, send: Send) -> None:
        due = self._due[name]
        while due:
            self._ledger.require_turn()
            try:
                self._sent.append(send(due[0]))
            except SendError as error:
                self._fail(name, error, count=1 if isinstance(error, Refused) else None)
            else:
                self._ledger.record(due.pop(0), name)

    def _fail(self, name: str, error: PacelineError, count: int | None = None) -> None:
        due = self._due[name]
        self._failed += [Unsent(alert.id, name, redact(str(error))) for alert in due[:count]]
        del due[:count]
        self._exit_code = max(self._exit_code, error.exit_code)

    def _result(self, previews: tuple[Preview, ...] = (), dry_run: bool = False) -> Notified:
        held = tuple(each for by_channel in self._held.values() for each in by_channel)
        outcomes = tuple(self._sent), held, tuple(self._failed), previews
        return Notified(self._exit_code, self._names, *outcomes, dry_run, tuple(self._notes))
