"""The results that every reader yields, and the errors with which it refuses a file."""

from datetime import datetime
from typing import Any

from msgspec import Struct

from paceline.model.errors import UsageError
from paceline.model.metrics import Direction
from paceline.model.runs import Environment


class Origin(Struct, frozen=True, eq=False, kw_only=True):
    """What a file says of one run. Results that share this very object are stored together."""

    commit: str = ""
    date: datetime | None = None  # of the commit
    measured: datetime | None = None
    dirty: bool = False
    author: str = ""
    email: str = ""
    subject: str = ""
    machine: str = ""  # a name that people chose for it, and never a mere host name
    variant: str = ""  # tells apart the environments on that machine
    platform: str = ""  # such as `Linux x86_64`
    environment: Environment = Environment()


NO_ORIGIN = Origin()


class Result(Struct, frozen=True, gc=False):
    """One metric of one case. Results of one series and origin are joined as its samples.

    A reader gives the unit as the file has it; `read_results` returns base units.
    """

    benchmark: str
    metric: str = "time"
    samples: tuple[float, ...] = ()
    unit: str = ""
    params: dict[str, Any] = {}
    better: Direction | None = None  # None: what the metric's name and unit imply
    origin: Origin = NO_ORIGIN
    # Which process or fork gave each sample. Empty: all are from one process, or nothing is known.
    processes: tuple[int, ...] = ()
    failure: str = ""  # why there are no samples
    skipped: bool = False  # `failure` is the reason for a skip
    version: str = ""  # a new one starts the series afresh
    definition: str = ""  # a digest of the benchmark's source, which marks an edit

    def by_process(self) -> list[list[float]]:
        """Group the samples by the process that gave them. Only the groups are independent."""
        groups: dict[int, list[float]] = {}
        for place, sample in enumerate(self.samples):
            groups.setdefault(self.processes[place] if self.processes else 0, []).append(sample)
        return list(groups.values())


class FormatError(UsageError):
    """A file that cannot be read, with the cause and the line. The caller adds the file's name."""

    def __init__(self, cause: object, line: int | None = None) -> None:
        super().__init__(f"line {line:,}: {cause}" if line else str(cause))
        self.line = line


class UnknownFormat(FormatError):
    """No reader recognises the file."""


class CompanionFile(FormatError):
    """The file only describes a tool's result files, so it is skipped when it is among them."""
