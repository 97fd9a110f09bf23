"""What a nightly job did."""

from msgspec import Struct

from paceline.model.alerts import Alert
from paceline.model.messages import Notified
from paceline.model.stored import Delivery, RunSummary


class Night(Struct, frozen=True):
    """The result of `paceline nightly`."""

    exit_code: int
    testbed: str
    reference: str | None  # the commit that the next job will pair with
    runs: tuple[RunSummary, ...]
    alerts: tuple[Alert, ...]  # the open ones, and those that this job opened or closed
    notified: Notified
    site: str | None  # the dashboard's folder
    delivery: Delivery
    problems: tuple[str, ...]  # why the exit code is not 0
    notes: tuple[str, ...]
    seconds: float
