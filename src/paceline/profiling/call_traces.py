"""Builds a profile from the calls that a worker traced, adding operators or native samples."""

import base64
import bisect
import collections
import zlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from paceline.profiling import operators
from paceline.profiling.origins import Origins, RawFrame
from paceline.profiling.perf import Recording, Sample
from paceline.profiling.profiles import (
    PAGE_FAULTS,
    SLEEPING,
    TIMED_CALLABLE,
    Frame,
    Profile,
    Stack,
    sum_by_key,
    with_true_faults,
)
from paceline.profiling.symbols import is_interpreter
from paceline.stats.paired import rounds
from paceline.worker.protocol import Slice

T = TypeVar("T")
TracedTurn = Mapping[str, Any]  # a worker's reply to `traced`, for one batch of calls
_LEAST_LEFT = 0.1  # of a function's time; subtracting the tracer's overhead leaves this much
_MOSTLY_WAITING = 0.5  # a thread that has fewer samples than this share of its time mostly waits
_FEWEST_SAMPLES = 10  # with fewer, their number does not show whether a thread waits


class CallTrace:
    """The tree of calls that one side's worker traced, from which profiles are built."""

    def __init__(
        self, side: int, ending: Mapping[str, Any], origins: Origins, overhead: float = 0.0
    ) -> None:
        """Decode `ending`, the worker's reply to `end`.

        `overhead` is the nanoseconds that tracing added to each stretch between two events.
        """
        self._side, self._origins, self._overhead = side, origins, overhead
        self._parents = [parent for parent, *_ in ending["nodes"]]
        self._paths: list[tuple[RawFrame, ...]] = [()]
        for parent, *call in ending["nodes"][1:]:
            self._paths.append((*self._paths[parent], RawFrame(*call)))
        stacks = enumerate(origins.timed(side, path) for path in self._paths)
        self._stacks = {node: stack for node, stack in stacks if stack}
        order = "<i8" if ending["order"] == "little" else ">i8"
        stretches = (
            zlib.decompress(base64.b64decode(ending["timeline"])) if ending["timeline"] else b""
        )
        self._timeline = np.frombuffer(stretches, order).reshape(-1, 3)
        epoch = ending.get("epoch", 0)
        self._operator_calls = operators.outermost_operators(ending.get("operators", ()), epoch)
        picked = [(time - epoch, kernel) for time, kernel in ending.get("kernels", ())]
        self._kernels = operators.kernels_by_operator(self._operator_calls, picked)

    def profile(
        self,
        turns: Sequence[TracedTurn],
        calls: int,
        perf: Recording | None = None,
        main: int | None = 0,
        faults: Mapping[str, Any] | None = None,
    ) -> Profile:
        """Return the profile of one call, from `turns` that each made `calls` calls.

        Native samples in `perf` are placed below the Python function that was running. `main` is
        the id of the thread that made the calls. `faults` is the worker's reply to that request,
        with the faults of an `untraced` call. It places them where no sample shows the system.
        """
        calls, spent = calls * len(turns), self._own_times(turns)
        profile, counts = Profile(kernels=self._kernels), list(self._call_counts(turns))
        inside: dict[int, list[tuple[Stack, float]]] = collections.defaultdict(list)
        middles = [(each.start + each.end) // 2 for each in self._operator_calls]
        native = self._native_shares(perf.samples if perf else (), main)
        for node, each in self._assign_to_nodes(self._operator_calls, middles, turns, exact=False):
            below = {p: n * (each.end - each.start) for p, n in native.get(each.frames, {}).items()}
            inside[node] += (
                ((*each.frames, *path), max(0, ns)) for path, ns in (below or each.inside).items()
            )
            counts.append((each.frames[-1], 1))
        faulting: list[tuple[Stack, float]] = []
        if faults and not (perf and any(each.system for each in perf.samples)):
            for node, count, _ in (row for row in faults["used"] if row[0] in spent):
                ns = min(spent[node], count * faults["cost"] * calls / faults["calls"])
                faulting.append(((*self._stacks[node], PAGE_FAULTS), ns))
                spent[node] -= ns
        if perf and not self._operator_calls:
            by_node, times = collections.defaultdict(list), [each.time for each in perf.samples]
            for node, sample in self._assign_to_nodes(perf.samples, times, turns, exact=True):
                if not is_tracers_clock(sample):
                    by_node[node].append(sample)
            weighted = [
                (node, sample, ns)
                for node, samples in by_node.items()
                for sample, ns in _weigh_samples(samples, spent[node], perf.period * 1e9, main)
            ]
            for node, sample, ns in weighted:
                path = self._origins.stack(self._side, sample.calls)
                inside[node].append(((*path, *sample.system), ns))
            hits = ((s.instruction, ns / 1e9 / calls) for _, s, ns in weighted if s.instruction)
            profile.instructions = sum_by_key(hits)
        pieces = (p for n in spent for p in _split_time(self._stacks[n], spent[n], inside[n]))
        profile.seconds = sum_by_key(
            (stack, ns / 1e9 / calls) for stack, ns in (*pieces, *faulting) if ns > 0
        )
        if faults:
            traced = sum(count for node, count, _ in faults["used"] if node in self._stacks)
            terms = traced / faults["calls"], faults["untraced"], faults["cost"] / 1e9
            profile.seconds = with_true_faults(profile.seconds, *terms)
        profile.calls = {frame: count / calls for frame, count in sum_by_key(counts).items()}
        return profile

    def _native_shares(
        self, samples: Sequence[Sample], main: int | None
    ) -> dict[Stack, dict[Stack, float]]:
        """Return for each operator the shares of the native functions that it was sampled in."""
        called, starts = self._operator_calls, [each.start for each in self._operator_calls]
        counts: dict[Stack, collections.Counter[Stack]] = {}
        for sample in (each for each in samples if each.thread == main):
            index = bisect.bisect(starts, sample.time) - 1
            if index >= 0 and sample.time <= called[index].end:
                innermost = self._origins.stack(self._side, sample.calls)[-1:]
                counter = counts.setdefault(called[index].frames, collections.Counter())
                counter[(*innermost, *sample.system)] += 1
        return {
            frames: {path: count / counter.total() for path, count in counter.items()}
            for frames, counter in counts.items()
        }

    def _own_times(self, turns: Sequence[TracedTurn]) -> dict[int, float]:
        """Return each node's own nanoseconds over the turns, less the overhead of tracing."""
        calls = [(node, count) for turn in turns for node, _, count in turn["used"]]
        # Each call adds two stretches of time between events: its own, and one of its caller.
        stretches = sum_by_key([*calls, *((self._parents[node], count) for node, count in calls)])
        return {
            node: max(_LEAST_LEFT * ns, ns - self._overhead * stretches[node])
            for node, ns in _time_by_node(turns).items()
            if node in self._stacks
        }

    def _call_counts(self, turns: Sequence[TracedTurn]) -> Iterator[tuple[Frame, float]]:
        """Yield each named function that the turns called, with how often."""
        for node, _, count in (row for turn in turns for row in turn["used"]):
            call = self._paths[node][-1] if node in self._stacks else None
            if call and not call.name.startswith("<") and self._stacks[node] != (TIMED_CALLABLE,):
                yield self._origins.frame(self._side, call), count

    def _assign_to_nodes(
        self, items: Sequence[T], moments: Sequence[int], turns: Sequence[TracedTurn], exact: bool
    ) -> Iterator[tuple[int, T]]:
        """Yield each item that falls within the turns, with the node running at its moment.

        Without `exact`, the items' clock may be a little off, so one just after a node ended
        counts.
        """
        if not (items and len(self._timeline)):
            return
        times = np.array(moments)
        rows = self._timeline[np.maximum(self._timeline[:, 0].searchsorted(times) - 1, 0)]
        kept = np.zeros(len(times), bool)
        for turn in turns:
            kept |= (turn["began"] <= times) & (times <= turn["ended"])
        kept &= (times <= rows[:, 1]) | (not exact)
        for index in np.flatnonzero(kept).tolist():
            if (node := int(rows[index, 2])) in self._stacks:
                yield node, items[index]


def is_tracers_clock(sample: Sample) -> bool:
    """Return whether the interpreter itself was reading the clock, as tracing makes it do."""
    outside = [call for call in sample.calls if not is_interpreter(call.file)]
    return bool(outside) and "clock_gettime" in outside[0].name


def _split_time(
    stack: Stack, spent: float, inside: Sequence[tuple[Stack, float]]
) -> Iterator[tuple[Stack, float]]:
    """Divide the time `spent` in `stack` between itself and the paths `inside` it."""
    below = sum(ns for _, ns in inside)
    scale = min(1.0, spent / below) if below else 1.0  # operators may run side by side
    yield stack, spent - below
    for path, ns in inside:
        is_named = stack == (TIMED_CALLABLE,) and path and path[0].kind != "system"
        yield path if is_named else (*stack, *path), scale * ns


def _time_by_node(turns: Sequence[TracedTurn]) -> dict[int, float]:
    """Return each node's nanoseconds over the turns, without time that the system took.

    The time that a turn lost is taken from the nodes that most exceed their median.
    """
    nodes = sorted({node for turn in turns for node, _, _ in turn["used"]})
    spent = np.zeros((len(turns), len(nodes)))
    for row, turn in zip(spent, turns, strict=True):
        used = np.array(turn["used"]).reshape(-1, 3)
        row[np.searchsorted(nodes, used[:, 0])] = used[:, 1]
    for row, excess, turn in zip(spent, spent - np.median(spent, axis=0), turns, strict=True):
        lost = rounds.lost_time(Slice(*turn["slice"])) if "slice" in turn else 0
        order = np.argsort(-excess)
        taken = np.minimum(np.cumsum(np.maximum(excess[order], 0)), lost)
        row[order] -= np.diff(taken, prepend=0)
    return dict(zip(nodes, spent.sum(axis=0).tolist(), strict=True))


def _weigh_samples(
    samples: Sequence[Sample], spent: float, period: float, main: int | None
) -> list[tuple[Sample, float]]:
    """Give each of a function's perf samples its part of the nanoseconds `spent` there.

    Other threads spin while the `main` one works, so they count only for the time that it waits.
    If there are none, that time goes to the samples in which it was going to sleep.
    """
    own = [sample for sample in samples if sample.thread == main]
    others = [sample for sample in samples if sample.thread != main]
    left = spent - len(own) * period
    if left > 0 and not others and (sleeps := sum(SLEEPING in each.system for each in own)):
        return [(each, period + (SLEEPING in each.system) * left / sleeps) for each in own]
    if left < _MOSTLY_WAITING * spent or spent < _FEWEST_SAMPLES * period:
        return [(sample, spent / len(own)) for sample in own]
    return [(s, period) for s in own] + [(s, min(period, left / len(others))) for s in others]
