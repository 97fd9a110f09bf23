"""The interface that each way of sending alerts implements."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Protocol

from paceline.model.alerts import Alert, Person
from paceline.model.notifications import SentMessage
from paceline.report.alert_message import clipped
from paceline.store.files import stable_hash

Send = Callable[[Alert], SentMessage]


class Channel(Protocol):
    """One way of sending alerts, such as mail or comments on GitHub."""

    name: str

    def recipients(self, alert: Alert) -> str:
        """Describe who would get an alert, without contacting any service.

        Return an empty string if the channel has no way to deliver it.
        """

    def open(self) -> AbstractContextManager[Send]:
        """Return a context manager that gives the function for sending an alert.

        It raises `UsageError` if a setting or a secret is missing, and contacts nobody yet.
        """


def delivery_key(alert: Alert) -> str:
    """Return a key for an alert that is the same in every job, so a receiver can spot a repeat."""
    return f"paceline-{stable_hash(alert.id)[:16]}"


def format_people(people: Sequence[Person]) -> str:
    """Format people as a list of `Name <address>`."""
    return ", ".join(clipped(f"{each.name} <{each.email}>".removesuffix(" <>")) for each in people)
