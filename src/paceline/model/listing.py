"""What `list` found."""

from typing import Any

from msgspec import Struct


class ListedCase(Struct, frozen=True):
    case: str
    benchmark: str
    params: dict[str, Any]
    level: str
    tier: str


class Unloaded(Struct, frozen=True):
    """A benchmark file that failed to import, or skipped itself."""

    module: str
    reason: str
    skipped: bool


class CaseList(Struct, frozen=True):
    cases: tuple[ListedCase, ...]
    unloaded: tuple[Unloaded, ...]
    unselected: int
