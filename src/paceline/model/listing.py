"""The results of `paceline list`."""

from typing import Any

from msgspec import Struct


class ListedCase(Struct, frozen=True):
    case: str
    benchmark: str
    params: dict[str, Any]
    level: str
    tier: str


class UnloadedFile(Struct, frozen=True):
    """A benchmark file that failed to import, or skipped itself."""

    module: str
    reason: str
    skipped: bool


class LeftOut(Struct, frozen=True):
    """An operator of a built-in suite, or a part of one, that is not benchmarked."""

    benchmark: str
    reason: str
    part: str = ""


class CaseList(Struct, frozen=True):
    """The selected cases, the number of the others, and whatever could not be listed."""

    cases: tuple[ListedCase, ...]
    unloaded: tuple[UnloadedFile, ...]
    unselected: int
    left_out: tuple[LeftOut, ...] = ()
