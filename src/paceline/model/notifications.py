"""What `notify` sent or left unsent, and what `report` can publish."""

from typing import Literal

from msgspec import Struct

from paceline.model.errors import EXIT_OK

# Why an alert was not sent on a channel.
SkipReason = Literal[
    "told", "same_commits", "closed", "waiting", "edited", "old", "too_many", "no_recipient"
]
MOST_ALERTS = 10  # that one job sends on one channel


class SentMessage(Struct, frozen=True):
    """An alert that was sent on a channel."""

    alert: str
    channel: str
    to: str  # the recipients, in words
    url: str = ""


class SkippedMessage(Struct, frozen=True):
    """An alert that was deliberately not sent on a channel."""

    alert: str
    channel: str
    reason: SkipReason


class FailedMessage(Struct, frozen=True):
    """An alert that could not be sent on a channel. The next job tries it again."""

    alert: str
    channel: str
    problem: str


class MessagePreview(Struct, frozen=True):
    """The message that a dry run would have sent about an alert."""

    alert: str
    title: str
    text: str
    to: dict[str, str]  # by channel


class NotifyResult(Struct, frozen=True):
    """The result of `paceline notify`."""

    exit_code: int = EXIT_OK
    channels: tuple[str, ...] = ()  # those configured
    sent: tuple[SentMessage, ...] = ()
    held: tuple[SkippedMessage, ...] = ()
    failed: tuple[FailedMessage, ...] = ()
    previews: tuple[MessagePreview, ...] = ()  # a dry run has these in place of `sent`
    dry_run: bool = False
    notes: tuple[str, ...] = ()


class RenderedReport(Struct, frozen=True):
    """A saved result of the gate, rendered in each format that it can be published in."""

    headline: str
    exit_code: int  # the gate's own
    commit: str | None  # head's, where it is a full hash
    markdown: str
    junit: str
