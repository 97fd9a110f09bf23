"""The `notify` command: send each open alert once on each channel."""

import contextlib
from collections.abc import Callable, Sequence

from paceline.history.alerts import find_alert
from paceline.model.alerts import Alert, Detection
from paceline.model.cases import as_tuple
from paceline.model.errors import EXIT_OK, PacelineError, UsageError
from paceline.model.notifications import (
    FailedMessage,
    MessagePreview,
    NotifyResult,
    SentMessage,
    SkippedMessage,
)
from paceline.model.progress import Progress
from paceline.nightly.detect import analyse_and_record
from paceline.notify.alert_selection import SendRules, addressees, choose_alerts
from paceline.notify.channel import Channel, Send, format_people
from paceline.notify.configured import configured_channels
from paceline.notify.delivery_log import DeliveryLog
from paceline.notify.errors import RefusedError, SendError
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
) -> NotifyResult:
    """Open the store, find its alerts, and send those that are due, or only those in `ids`."""
    project_store = open_store(path, store, progress)
    return send_alerts(
        project_store, analyse_and_record(project_store).detection, ids=ids, dry_run=dry_run
    )


def send_alerts(
    project_store: ProjectStore,
    detection: Detection,
    *,
    ids: Sequence[str] = (),
    dry_run: bool = False,
) -> NotifyResult:
    """Send the alerts that are due on each configured channel, or with `dry_run` preview them.

    A channel or a store that fails is reported in the result, and raises nothing.
    """
    settings, site = project_store.config.notify, project_store.config.site.url
    wanted = {find_alert(detection.alerts, typed).id for typed in as_tuple(ids)}
    terms = SendRules(wanted, detection.latest, settings.max_age)
    dispatcher = _Dispatcher(
        [*configured_channels(settings, site)],
        detection.alerts,
        terms,
        DeliveryLog(project_store.store),
    )
    if dry_run:
        return dispatcher.preview(site)
    return dispatcher.send() if dispatcher.channels else NotifyResult()


class _Dispatcher:
    """Sends alerts on several channels, and collects what was sent, held back and failed."""

    def __init__(
        self,
        channels: list[Channel],
        alerts: Sequence[Alert],
        terms: SendRules,
        deliveries: DeliveryLog,
    ) -> None:
        self.channels = channels
        self._names = tuple(channel.name for channel in channels)
        self._alerts, self._terms, self._deliveries = alerts, terms, deliveries
        self._due: dict[str, list[Alert]] = {}  # by channel; removed once sent or failed
        self._held: dict[str, list[SkippedMessage]] = {}
        self._sent: list[SentMessage] = []
        self._failed: list[FailedMessage] = []
        self._notes: list[str] = []
        self._exit_code = EXIT_OK

    def _choose_due_alerts(self, name: str, recipients: Callable[[Alert], str]) -> None:
        """Work out which alerts a channel has yet to get, and which are held back from it."""
        told = {alert.id: frozenset[str]() for alert in self._alerts if name in alert.told}
        told |= self._deliveries.sent_on(name)
        self._due[name], self._held[name] = choose_alerts(
            self._alerts, name, recipients, told, self._terms
        )

    def preview(self, site: str | None) -> NotifyResult:
        """Return the messages that `send` would send, with their recipients."""
        with contextlib.suppress(StoreError):  # detection has already warned of it
            self._deliveries.refresh()
        recipients: dict[str, Callable[[Alert], str]] = {
            channel.name: channel.recipients for channel in self.channels
        } or {"": lambda alert: format_people(addressees(alert)) or "nobody in particular"}
        previews: dict[str, MessagePreview] = {}
        for name, describe in recipients.items():
            self._choose_due_alerts(name, describe)
            for alert in self._due[name]:
                message = alert_message.title(alert), alert_message.as_text(alert, site)
                preview = previews.setdefault(alert.id, MessagePreview(alert.id, *message, {}))
                preview.to[name] = describe(alert)
        return self._result(tuple(previews.values()), dry_run=True)

    def send(self) -> NotifyResult:
        """Open every channel, send the alerts that are due, and return the outcome."""
        for channel in self.channels:
            self._choose_due_alerts(channel.name, channel.recipients)
        with contextlib.ExitStack() as stack:
            senders = [(channel, self._open_channel(channel, stack)) for channel in self.channels]
            try:
                if any(self._due.values()):
                    self._send_exclusively([(channel, send) for channel, send in senders if send])
            except StoreError as error:
                if not any(self._due.values()):
                    self._notes.append(redact(str(error)))
                for name in self._names:
                    self._record_failure(name, error)
        return self._result()

    def _open_channel(self, channel: Channel, stack: contextlib.ExitStack) -> Send | None:
        """Return the channel's function for sending, or record why it cannot be used."""
        try:
            return stack.enter_context(channel.open())
        except UsageError as error:
            if self._due[channel.name]:
                self._record_failure(channel.name, error)
            else:
                self._notes.append(
                    f"{channel.name} has nothing to send, but could not if it had: {error}"
                )
            return None

    def _send_exclusively(self, senders: Sequence[tuple[Channel, Send]]) -> None:
        """Send the due alerts under a claim in the store, so that no other job sends them."""

        def choose_again() -> None:
            for channel, _ in senders:
                self._choose_due_alerts(channel.name, channel.recipients)

        # Read what other jobs have sent first, so that no claim is stored if nothing is due.
        self._deliveries.refresh()
        choose_again()
        if any(self._due.values()):
            with self._deliveries.sending_lock():
                choose_again()
                for channel, send in senders:
                    self._send_due_alerts(channel.name, send)

    def _send_due_alerts(self, name: str, send: Send) -> None:
        """Send one channel's due alerts, and record each in the store as soon as it is sent."""
        due = self._due[name]
        while due:
            self._deliveries.check_claim()
            try:
                self._sent.append(send(due[0]))
            except SendError as error:
                self._record_failure(
                    name, error, count=1 if isinstance(error, RefusedError) else None
                )
            else:
                self._deliveries.record(due.pop(0), name)

    def _record_failure(self, name: str, error: PacelineError, count: int | None = None) -> None:
        """Mark the channel's first `count` due alerts as failed, or all of them if it is None."""
        due = self._due[name]
        self._failed += [FailedMessage(alert.id, name, redact(str(error))) for alert in due[:count]]
        del due[:count]
        self._exit_code = max(self._exit_code, error.exit_code)

    def _result(
        self, previews: tuple[MessagePreview, ...] = (), dry_run: bool = False
    ) -> NotifyResult:
        held = tuple(each for by_channel in self._held.values() for each in by_channel)
        outcomes = tuple(self._sent), held, tuple(self._failed), previews
        return NotifyResult(self._exit_code, self._names, *outcomes, dry_run, tuple(self._notes))
