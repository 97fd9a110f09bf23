"""Divides a suite among shards or nodes. Each works out the same division by itself."""

import heapq
import statistics
from collections.abc import Collection, Iterable, Mapping

from msgspec import Struct

from paceline.model.cases import Case
from paceline.model.placement import Shard
from paceline.system.folders import digest

_SHORTEST = 0.001  # or cases that took no time would all go to one shard


class Taken(Struct, frozen=True):
    names: frozenset[str]
    share: float  # of the suite's cases, and so of its chance of a false block
    total: int
    suite: str  # a digest of all cases' names
    partition: str  # and of which shard has which


class Portion(Struct, frozen=True):
    """With no cuts, the whole suite."""

    cuts: tuple[Shard, ...] = ()  # each divides what the one before it left
    durations: Mapping[str, float] = {}  # by case

    def take(self, cases: Collection[Case]) -> Taken:
        own, divisions = list(cases), []
        for cut in self.cuts:
            divisions.append(divide(own, self.durations, cut.count))
            own = [case for case in own if divisions[-1][case.name] == cut.index]
        return Taken(
            frozenset(case.name for case in own),
            len(own) / len(cases) if own else 1.0,
            len(cases),
            digest(sorted(case.name for case in cases)),
            digest(divisions[:1]),
        )


def divide(cases: Iterable[Case], durations: Mapping[str, float], count: int) -> dict[str, int]:
    """Each case's shard: the longest goes first, to the shard that has the least so far."""
    # One run of a program serves all of its cases.
    lots: dict[str, list[str]] = {}
    for case in cases:
        lots.setdefault(case.file if case.program else case.name, []).append(case.name)
    known = {
        lot: max(sum(durations.get(name, 0.0) for name in sorted(names)), _SHORTEST)
        for lot, names in lots.items()
        if any(name in durations for name in names)
    }
    usual = statistics.median(known.values()) if known else 1.0
    loads = [(0.0, index) for index in range(1, count + 1)]
    shards: dict[str, int] = {}
    for lot in sorted(lots, key=lambda lot: (-known.get(lot, usual), lot)):
        load, index = loads[0]
        heapq.heapreplace(loads, (load + known.get(lot, usual), index))
        shards |= dict.fromkeys(lots[lot], index)
    return shards
