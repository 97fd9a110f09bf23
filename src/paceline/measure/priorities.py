"""Decides which cases the next pair of processes measures, so that a short budget is well spent."""

import collections
import enum
import heapq
import math
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence

from msgspec import Struct

_QUICK_PAIRS = 4  # a gross suspect goes before all else for so many, which confirm a huge effect
_HUGE, _LIKELY_REAL = math.log(2), math.log(1.5)  # a smaller suspect is mostly cleared by one pair
_SPARE_SHARE = 0.02  # of the budget
_LONG_BUDGET, _MOST_FOR_CONFIRMING = 120.0, 0.4
_SHORTEST_PAIR = 3.0  # seconds of measuring that are always worth a start


class Need(enum.IntEnum):
    """Why a case wants another pair, the most urgent first."""

    BLAME = enum.auto()  # it fails on one side, and the exit code depends on the other
    SWEEP = enum.auto()  # it has not been measured
    CONFIRM = enum.auto()  # it reads as grossly worse
    BOUND = enum.auto()  # its interval does not yet rule a gross slowdown out
    SUSPECT = enum.auto()  # it reads as worse by the threshold
    PRECISION = enum.auto()

    @property
    def prevents_pass(self) -> bool:
        return self <= Need.BOUND


class Demand(Struct, frozen=True):
    """One case's wish for a pair."""

    index: int  # the caller's
    group: Hashable  # the cases of a group can share processes
    need: Need
    file: str = ""
    size: float = 0.0  # how much worse it reads, as the logarithm of a ratio
    seconds: float = 0.0  # that a visit is likely to take
    spent: float = 0.0
    pairs: int = 0
    benchmark: str = ""


class Costs(Struct):
    """What has been learned about the time that things take."""

    start: float = 0.0  # of a pair that imports nothing
    imports: dict[str, float] = {}  # by file
    spent: dict[Hashable, float] = {}  # by group

    def to_start(self, file: str) -> float:
        return self.start + self.imports.get(file, 0.0)


class Batch(Struct, frozen=True):
    first: list[Demand]  # in this order
    rest: list[Demand]  # in any
    spare: float = 0.0  # seconds of the budget that the rest must leave
    suspects: list[Demand] = []  # that a sweep may have to leave time for

    @property
    def group(self) -> Hashable:
        return (self.first or self.rest)[0].group


def next_batch(
    demands: Sequence[Demand], costs: Costs, left: float, budget: float, may_block: bool
) -> Batch | None:
    """None where nothing that is wanted fits into the `left` seconds.

    `may_block` says that the budget ends in a verdict, and that nothing blocks it yet.
    """
    is_last_chance = may_block and left <= time_to_confirm(demands, costs, left, budget)
    # A late pair may reopen a case that had been bounded, so time is kept to settle it again.
    dearest = max((costs.to_start(each.file) for each in demands), default=0.0)
    spare = (_SPARE_SHARE * budget + dearest) * may_block
    fitting = [
        each
        for each in demands
        if each.need <= Need.SWEEP
        or costs.to_start(each.file) + each.seconds < left - spare * (not each.need.prevents_pass)
    ]
    if is_last_chance:
        fitting = list(filter(_is_quick, fitting)) or fitting
    groups = collections.defaultdict(list)
    for each in sorted(fitting, key=_priority):
        groups[each.group].append(each)
    if not groups:
        return None
    own = min(groups.values(), key=lambda each: _turn(each, costs.spent))
    if own[0].need <= Need.SWEEP:
        suspects = list(filter(_is_quick, demands)) if may_block else []
        return Batch([each for each in own if each.need <= Need.SWEEP], [], suspects=suspects)
    chosen = _fitting(own, costs, _limit(own[0], costs, left, spare))
    return Batch(
        [each for each in chosen if each.need.prevents_pass],
        [each for each in chosen if not each.need.prevents_pass],
        spare,
    )


def sweep_order(demands: Sequence[Demand], clock: Callable[[], float]) -> Iterator[Demand]:
    """Always a case of the benchmark that has had the least time, so that slow ones come last."""
    waiting: dict[str, collections.deque[Demand]] = collections.defaultdict(collections.deque)
    for each in demands:
        waiting[each.benchmark].append(each)
    spent = [(0.0, place, name) for place, name in enumerate(waiting)]
    while spent:
        seconds, place, name = heapq.heappop(spent)
        began = clock()
        yield waiting[name].popleft()
        if waiting[name]:
            heapq.heappush(spent, (seconds + clock() - began, place, name))


def time_to_confirm(demands: Sequence[Demand], costs: Costs, left: float, budget: float) -> float:
    """The seconds that an unfinished sweep leaves for the huge slowdowns that it has seen.

    A short budget leaves none: its report names the suspects, and to run it again costs little.
    """
    huge = (each for each in demands if _is_quick(each) and each.size >= _HUGE)
    needed = (_pairs_to_confirm(d) * (costs.to_start(d.file) + d.seconds) for d in huge)
    most = min(left, _MOST_FOR_CONFIRMING * budget) if budget >= _LONG_BUDGET else 0.0
    return max((1.3 * each + _SPARE_SHARE * budget for each in needed if each < most), default=0.0)


def _is_quick(demand: Demand) -> bool:
    return demand.need is Need.CONFIRM and demand.pairs < _QUICK_PAIRS


def _pairs_to_confirm(demand: Demand) -> int:
    return max(1, 3 - demand.pairs)


def _priority(demand: Demand) -> tuple[Need, float]:
    if demand.need <= Need.SWEEP:  # as they are declared, which usually has large sizes last
        return demand.need, demand.index
    if demand.need is Need.PRECISION:  # equal time for each, so that slow cases starve no others
        return demand.need, demand.spent + demand.seconds
    return demand.need, -demand.size


def _turn(group: Sequence[Demand], spent: Mapping[Hashable, float]) -> tuple[int, float]:
    """Urgent groups go strictly first. The others share the time, so that none starves."""
    top = group[0]
    if top.need <= Need.SWEEP:
        return top.need, -len(group)
    if quick := [each.size for each in group if _is_quick(each)]:
        return Need.CONFIRM, -max(quick)
    return Need.BOUND, spent.get(top.group, 0.0) / (4 if top.need.prevents_pass else 1)


def _limit(top: Demand, costs: Costs, left: float, spare: float) -> float:
    """Seconds for one pair beyond its start. Urgent cases need several, which are short."""
    start = costs.to_start(top.file)
    if top.need is Need.PRECISION:
        return left - spare - start
    worth_starting = max(4 * start, _SHORTEST_PAIR)
    if _is_quick(top) and top.size >= _LIKELY_REAL:
        pairs = _pairs_to_confirm(top)
        return min(max(worth_starting, left / 10), (left - 1.1 * pairs * start) / (pairs + 1))
    share = 2 if top.need.prevents_pass else 8
    return min(max(worth_starting, left / share), left - start)


def _fitting(ordered: Sequence[Demand], costs: Costs, limit: float) -> list[Demand]:
    chosen, files = [ordered[0]], {ordered[0].file}
    limit -= ordered[0].seconds
    for each in ordered[1:]:
        cost = each.seconds + (0.0 if each.file in files else costs.imports.get(each.file, 0.0))
        if cost <= limit:
            chosen.append(each)
            files.add(each.file)
            limit -= cost
    return chosen


def time_to_pass(demands: Sequence[Demand], costs: Costs, usual: float) -> float:
    """Roughly how much longer it takes to settle whatever prevents a pass.

    `usual` is the seconds that the sweep has taken for a case.
    """
    urgent = [each for each in demands if each.need.prevents_pass]
    starts = sum(map(costs.to_start, {each.file for each in urgent}))
    work = sum(usual if each.need is Need.SWEEP else 2 * each.seconds for each in urgent)
    return 3 * starts + 1.5 * work
