"""Tries variations of each function's calls in turn, and keeps those that look worse on head.

Every function gets a set share of the time, so one that hangs cannot starve the rest. This module
touches no process: it is given the function that measures a call, a clock and a random source.
"""

import heapq
import math
import random
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence

from msgspec import Struct

from paceline.model.findings import CRASH
from paceline.model.metrics import PEAK_MEMORY, TIME
from paceline.search import trees
from paceline.search.samples import Measure, Sample, Suspect, typical
from paceline.search.variations import MOST_ELEMENTS, Choice, Variations
from paceline.worker.search import nodes
from paceline.worker.search.nodes import Call

_MOST_KEPT = 60  # valid calls of one function, from which to vary
_MOST_SUSPECTS = 3  # of one function and metric
_MOST_REPEATS = 30  # variations in a row that were tried before, after which a function is done
_MOST_FAILED_GROWTHS, _MOST_HINTS = 2, 4
_LARGE_SECONDS, _MOST_LARGE_SECONDS, _OVERHEAD_FACTOR = 3e-4, 0.01, 5
_LARGE_ELEMENTS = 15_000
_ELEMENTS_FOR_MEMORY = 50_000
_WORTH_A_RETEST, _PLAIN_TO_SEE = 1.25, 8.0  # ratios
_CALLS_AFTER_A_SUSPECT = 25  # in which to climb, before the function gets less time
_MAIN_DTYPES = ("float64", "float32", "int64", "complex128")
_LATER_WEIGHT = 0.25
_COMPOSITION_WEIGHT = 3.0  # a compiler's regressions are mostly in loops and fusions


class Effort(Struct, frozen=True):
    """When a function has been searched enough, even if there is time left."""

    most_calls: int
    seconds_after_suspect: float  # in which to find a worse input, or another cause


class Target:
    """The search within one function."""

    def __init__(self, seeds: Iterable[Call], weight: float, rng: random.Random) -> None:
        # The plainest calls come first, as far as chance allows. They are taken from the end.
        self._seeds = sorted(seeds, key=lambda s: -len(trees.parts(s.node)) * rng.uniform(1, 3))
        self.weight, self._rng = weight * _importance(self._seeds), rng
        self._kept: list[Sample] = []
        self.hints: list[Call] = []  # the inputs of other functions' suspects, to try at once
        self._promises: list[float] = []  # of each of those
        self._choices: list[Choice] | None = None  # the words that its keywords take, to try each
        self._dtypes = rng.sample(_MAIN_DTYPES, len(_MAIN_DTYPES))  # each is tried early
        self._tried: set[int] = set()
        self._growing: Sample | None = None  # is made larger until the work outweighs the overhead
        self._failed_growths, self._enough_seconds = 0, 0.0
        self._first_suspect_at, self._worst_ratio = math.inf, 1.0
        self.suspects: dict[tuple[str, object], Suspect] = {}
        self.calls = self.valid_calls = 0
        self._seconds_after_suspect = 0.0
        self.used = 0.0  # its seconds so far, divided by its weight

    def charge(self, seconds: float) -> None:
        is_late = self.calls > self._first_suspect_at + _CALLS_AFTER_A_SUSPECT
        self.used += seconds / self.weight / (_LATER_WEIGHT if is_late else 1)
        self._seconds_after_suspect += seconds * bool(self.suspects)

    def is_done(self, effort: Effort) -> bool:
        return (
            self.calls >= effort.most_calls
            or self._seconds_after_suspect > effort.seconds_after_suspect
        )

    def next_call(self, variations: Variations) -> Call | None:
        """Return a call that has not been tried, or None if there seems to be none."""
        for _ in range(_MOST_REPEATS):
            call = self._draw(variations)
            if call is None or hash(call) not in self._tried:
                self._tried.add(hash(call))
                return call
            self._note_failed_growth()
        return None

    def _draw(self, variations: Variations) -> Call | None:
        if self._growing is None and self.hints:
            return self.hints.pop()
        if self._growing is not None:
            return variations.grow(self._growing.call, _cost(self._growing))
        if self._seeds and (not self._kept or self._rng.random() < 0.3):
            self._enough_seconds = math.inf
            return self._seeds.pop()
        if not self._kept:
            return None
        parent = self._rng.choices(self._kept, self._promises)[0]
        if self._dtypes and trees.element_count(parent.call) >= 100 and self._rng.random() < 0.5:
            return variations.in_dtype(parent.call, self._dtypes.pop())
        if self._choices is None:
            choices = variations.known_choices(parent.call)
            self._choices = self._rng.sample(choices * 2, 2 * len(choices))
        if self._choices and self._rng.random() < 0.4:
            return variations.with_choice(parent.call, self._choices.pop())
        return variations.vary(parent.call, _cost(parent))

    def record(self, sample: Sample) -> None:
        """Keep a valid call to vary later, and decide whether it is to grow next."""
        self.calls += 1
        is_seed, is_growth = self._enough_seconds == math.inf, self._growing is not None
        if is_seed:
            self._enough_seconds = min(_OVERHEAD_FACTOR * sample.base.seconds, _MOST_LARGE_SECONDS)
        if not sample.is_valid:
            self._note_failed_growth()
            return
        self.valid_calls += 1
        # A number that turns out to be no size is not worth scaling any further.
        has_stalled = (
            self._growing is not None
            and not trees.data_of(sample.call)
            and _cost(sample) < 1.5 * _cost(self._growing)
        )
        self._kept.append(sample)
        self._promises.append(_promise(sample))
        if len(self._kept) > _MOST_KEPT:
            dropped = min(self._rng.sample(range(_MOST_KEPT), 4), key=self._promises.__getitem__)
            del self._kept[dropped], self._promises[dropped]
        if has_stalled:
            self._note_failed_growth()
        else:
            is_lead = sample.worst_ratio > max(_WORTH_A_RETEST, 1.2 * self._worst_ratio)
            may_grow = (is_seed or is_growth or is_lead) and self._is_small(sample)
            self._growing = sample if may_grow else None
            self._worst_ratio = max(self._worst_ratio, sample.worst_ratio)
            self._failed_growths = 0

    def _is_small(self, sample: Sample) -> bool:
        """Return whether a call is mostly overhead, or looks worse and can still grow."""
        count = trees.element_count(sample.call)
        if sample.worst_ratio >= _WORTH_A_RETEST:
            is_cheap = sample.seconds < 10 * _MOST_LARGE_SECONDS and count < MOST_ELEMENTS / 4
            return is_cheap and sample.worst_ratio < _PLAIN_TO_SEE
        enough = max(self._enough_seconds, _LARGE_SECONDS * (count < _LARGE_ELEMENTS))
        is_cheap = _cost(sample) < 3 * _MOST_LARGE_SECONDS and count < MOST_ELEMENTS / 10
        return is_cheap and sample.base.seconds < enough

    def _note_failed_growth(self) -> None:
        self._failed_growths += 1
        if self._failed_growths >= _MOST_FAILED_GROWTHS:
            self._growing = None

    def add_suspect(self, suspect: Suspect) -> None:
        """Keep the worst call of each kind, and the few worst kinds."""
        self._first_suspect_at = min(self._first_suspect_at, self.calls)
        key = suspect.metric, _kind_of(suspect.sample.call)
        self.suspects[key] = max(suspect, self.suspects.get(key, suspect), key=rank)
        alike = [each for each in self.suspects if each[0] == suspect.metric]
        if len(alike) > _MOST_SUSPECTS:
            del self.suspects[min(alike, key=lambda each: rank(self.suspects[each]))]

    def would_keep(self, sample: Sample, metric: str) -> bool:
        """Return whether a sample is clearly worse than any suspect of its kind."""
        known = self.suspects.get((metric, _kind_of(sample.call)))
        return known is None or sample.ratio(metric) > 1.2 * known.ratio


class Screening:
    """Shares the time among the functions. Several threads may `run` it, each with its pair."""

    def __init__(
        self,
        seeds: Iterable[Call],
        weights: Mapping[str, float],
        variations: Variations,
        least_ratio: float,
        effort: Effort,
        rng: random.Random,
        clock: Callable[[], float],
    ) -> None:
        """`weights` are by function, and one by default."""
        grouped: dict[tuple[str, str], list[Call]] = {}
        for seed in seeds:
            grouped.setdefault((seed.function, seed.finish), []).append(seed)
        self._targets = [Target(each, weights.get(key[0], 1), rng) for key, each in grouped.items()]
        self._names = [name for name, _ in grouped]
        self._alike: dict[object, list[tuple[Target, Call]]] = {}
        for target, own in zip(self._targets, grouped.values(), strict=True):
            for signature, seed in {_signature(each): each for each in own}.items():
                self._alike.setdefault(signature, []).append((target, seed))
        order = sorted(range(len(grouped)), key=lambda n: (-self._targets[n].weight, rng.random()))
        self._queue = [(0.0, place, index) for place, index in enumerate(order)]
        self._variations, self._least_ratio, self._effort = variations, least_ratio, effort
        self._clock, self._lock = clock, threading.Lock()

    @property
    def calls(self) -> int:
        """How many calls have worked on both sides."""
        return sum(target.valid_calls for target in self._targets)

    def functions(self) -> set[str]:
        """Return the functions of which a call has worked on both sides."""
        return {
            n for n, target in zip(self._names, self._targets, strict=True) if target.valid_calls
        }

    def suspects(self) -> list[Suspect]:
        """Return the suspects: first each function's worst, then the others, each worst first."""
        places = [
            (place, -rank(suspect), suspect)
            for target in self._targets
            for place, suspect in enumerate(
                sorted([*target.suspects.values()], key=rank, reverse=True)
            )
        ]
        return [each[2] for each in sorted(places, key=lambda each: each[:2])]

    def run(
        self, measure: Measure, restart: Callable[[], None], go_on: Callable[[str], bool]
    ) -> None:
        """Try calls for as long as `go_on`, which is told the function, returns True."""
        while True:
            with self._lock:
                if not self._queue:
                    return
                _, place, index = heapq.heappop(self._queue)
            target, began = self._targets[index], self._clock()
            if not go_on(self._names[index]):
                return
            call = target.next_call(self._variations)
            if call is None:
                continue
            target.record(self._try(target, call, measure, restart))
            target.charge(self._clock() - began)
            if not target.is_done(self._effort):
                with self._lock:
                    heapq.heappush(self._queue, (target.used, place, index))

    def _share_input(self, call: Call) -> None:
        """Offer a suspect's input to functions that are called alike, which may share code."""
        signature = _signature(call)
        for target, other in (
            self._alike.get(signature, ()) if signature and trees.data_of(call) else ()
        ):
            children = (other.node.children[0], *call.node.children[1:])
            hint = other._replace(node=other.node._replace(children=children))
            target.hints += [hint] * (len(target.hints) < _MOST_HINTS)

    def _try(
        self, target: Target, call: Call, measure: Measure, restart: Callable[[], None]
    ) -> Sample:
        """Measure a call, and again if it looks worse. Return its typical sample."""
        size = max([trees.element_count(call), *trees.numbers_of(call)])
        with_memory = size >= _ELEMENTS_FOR_MEMORY and not call.is_operator
        sample = measure(call, with_memory)
        if sample.crash and not any(metric == CRASH for metric, _ in target.suspects):
            restart()  # an earlier call may have damaged the process
            if (sample := measure(sample.call, False)).crash:
                target.add_suspect(Suspect(sample, CRASH))
        metrics = [TIME.name, *[PEAK_MEMORY.name] * with_memory]
        samples = [sample]
        for least in (min(_WORTH_A_RETEST, self._least_ratio), *[self._least_ratio] * 2):
            metrics = [
                m for m in metrics if sample.ratio(m) >= least and target.would_keep(sample, m)
            ]
            is_beyond_doubt = len(samples) > 1 and sample.ratio(TIME.name) > 2 * self._least_ratio
            if metrics and not (sample.head.is_too_slow or is_beyond_doubt):
                samples.append(measure(sample.call, with_memory))
                sample = typical(samples)
        for metric in metrics:
            if sample.ratio(metric) >= self._least_ratio:
                if not target.suspects:
                    self._share_input(sample.call)
                target.add_suspect(Suspect(sample, metric))
        return sample


def rank(suspect: Suspect) -> float:
    """Return how much a suspect is worth confirming. A slow call takes long to confirm."""
    return suspect.ratio / (1 + suspect.sample.seconds)


def _importance(seeds: Sequence[Call]) -> float:
    """Return a function's usual weight.

    One that is tested in many ways has many paths, and one with a short name has many users.
    """
    if seeds[0].is_operator:
        is_composition = not seeds[0].node.children[0].name
        return _COMPOSITION_WEIGHT if is_composition else 1.0
    is_minor = seeds[0].node.kind == nodes.ATTRIBUTE or seeds[0].function.endswith("__")
    return (
        math.sqrt(len(seeds)) * (0.3 if is_minor else 1) * 0.5 ** (seeds[0].function.count(".") - 1)
    )


def _signature(call: Call) -> object:
    """Return the module or the named owner of a function, with its parameters."""
    callee, *arguments = call.node.children
    owner = callee.children[0] if callee.kind == nodes.ATTRIBUTE else callee
    if call.node.kind != nodes.CALL or owner.kind != nodes.NAME or not arguments:
        return None
    return owner.name if owner is callee else owner.text, call.node.keys


def _cost(sample: Sample) -> float:
    """Return the seconds of a call that depend on its size. Compiling it takes the same for any."""
    set_up = sample.base.set_up_seconds * (not sample.call.is_operator)
    return max(sample.base.seconds, sample.head.seconds) + set_up


def _promise(sample: Sample) -> float:
    """Return how worthwhile it is to vary a call: more if it is worse on head, large, or quick."""
    size = min(trees.element_count(sample.call), 10_000)
    return (
        min(max(sample.worst_ratio, 1), 3) ** 4 * (1 + size / 5000) / (1 + sample.seconds / 0.003)
    )


def _kind_of(call: Call) -> object:
    """Return what sets a call apart from one that is likely to be slow for the same reason."""
    settings = (
        n.text
        for _, n in trees.parts(call.node)
        if n.kind == nodes.LITERAL and trees.is_text(n.text)
    )
    return frozenset(settings), tuple(data.dtype[:3] for data in trees.data_of(call)[:1])
