"""Where to measure, and which part of a suite."""

import re

from msgspec import Struct

from paceline.model.cases import require_one_of
from paceline.model.errors import UsageError

ENGINES = ("local", "ray")
MOST_SHARDS = 10_000


class Placement(Struct, frozen=True):
    """Where to measure: on a Ray cluster, on a device through ssh, or else on this machine."""

    engine: str | None = None
    address: str | None = None  # of the engine's cluster
    target: str | None = None

    def __post_init__(self) -> None:
        if self.engine is not None:
            require_one_of("engine", self.engine, ENGINES)
        if self.address is not None and not self.on_ray:
            raise UsageError("--address names a Ray cluster; add --engine ray")
        if self.on_ray and self.target is not None:
            raise UsageError("--engine ray and --target both say where to measure; choose one")

    @property
    def on_ray(self) -> bool:
        return self.engine == "ray"


class Shard(Struct, frozen=True):
    """One of `count` parts of a suite."""

    index: int  # from 1
    count: int

    def __str__(self) -> str:
        return f"{self.index}/{self.count}"


def parse_shard(typed: str | None) -> Shard | None:
    """Parse the `I/N` of `--shard`. None stays None."""
    if typed is None:
        return None
    found = re.fullmatch(r"\s*([0-9]{1,9})\s*/\s*([0-9]{1,9})\s*", str(typed))
    if not (found and 1 <= int(found[1]) <= int(found[2]) <= MOST_SHARDS):
        raise UsageError(
            f"--shard takes I/N, with I from 1 to N and N up to {MOST_SHARDS:,}, such as 2/4; "
            f"not {typed!r}"
        )
    return Shard(int(found[1]), int(found[2]))
