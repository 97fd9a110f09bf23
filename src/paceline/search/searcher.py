"""Leads one search between two sides that are ready: seeds, screening, shrinking, confirmation."""

import contextlib
import functools
import random
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from msgspec import structs

from paceline.model.errors import BudgetEnded
from paceline.model.findings import Finding, SearchResult
from paceline.model.metrics import TIME
from paceline.model.progress import Forecast, Progress
from paceline.model.sides import Side
from paceline.model.units import plural
from paceline.search import confirmation
from paceline.search.corpus import Corpus
from paceline.search.recording import SeedCollector, find_test_files
from paceline.search.samples import Suspect
from paceline.search.scope import Scope, weights_of
from paceline.search.screening import Effort, Screening
from paceline.search.shrinking import Shrinker, cause_of
from paceline.search.variations import Variations
from paceline.search.workers import SearchPair, confined, locate_packages
from paceline.system.workspace import Workspace

_RECORDING_SHARE = 0.2  # of the time
_CHANGED_RECORDING_SHARE = 0.3  # where only the calls that reach a changed function are of use
_MOST_RESERVED_SHARE = 0.45  # for shrinking and confirming
_PAIR_BYTES = 2**30
_PAIRS_TO_CONFIRM = 8
_READING_SECONDS = 0.1  # what a pair spends on a quick call
_CALLS_TO_SHRINK, _CALLS_PER_READING = 25, 8


def confirming_seconds(suspects: Sequence[Suspect], start_seconds: float, cores: int) -> float:
    """Estimate how long the gate takes to decide these suspects."""
    readings = sum(
        _READING_SECONDS + _CALLS_PER_READING * each.sample.head.seconds + each.sample.seconds
        for each in suspects
    )
    hangs = sum(each.sample.head.is_too_slow for each in suspects) * confirmation.HANG_SECONDS
    return _PAIRS_TO_CONFIRM * (start_seconds + 0.2 + readings / cores) + hangs if suspects else 0.0


def shrinking_seconds(suspects: Sequence[Suspect], cores: int) -> float:
    return sum(_CALLS_TO_SHRINK * min(0.01 + each.sample.seconds, 0.1) for each in suspects) / cores


class Searcher:
    """One search, which ends at the workspace's time limit or when there is nothing left to try."""

    def __init__(
        self,
        sides: Sequence[Side],
        scope: Scope,
        threshold: float,
        effort: Effort,
        workspace: Workspace,
        progress: Progress,
    ) -> None:
        self._plain_sides, self._sides = sides, [confined(side, workspace) for side in sides]
        self._scope, self._threshold, self._effort = scope, threshold, effort
        self._workspace, self._progress = workspace, progress
        self._host = confirmation.host_for(self._sides, workspace)
        self._cores: Sequence[int | None] = self._host.free_cores(_PAIR_BYTES) or [None]
        self._pairs = {
            core: SearchPair(self._sides, scope.imports, core, workspace) for core in self._cores
        }
        self._threads = ThreadPoolExecutor(len(self._cores))
        self._is_stopped = False
        self._budget = self._seconds_left()

    def run(self, project: Path | None) -> SearchResult:
        """Search, with the tests and benchmarks of the folder `project` among the seeds."""
        with self._threads, contextlib.ExitStack() as stack:
            for pair in self._pairs.values():
                stack.callback(pair.close)
            try:
                collector = self._collect_seeds(project)
            except BudgetEnded:
                return SearchResult(
                    unreached=tuple(self._scope.changed.values()), is_cut_short=True
                )
            screening = self._plan_screening(collector)
            with contextlib.suppress(BudgetEnded):
                self._screen(screening)
            suspects = screening.suspects()
            with contextlib.suppress(BudgetEnded):
                self._shrink(suspects, collector.corpus)
        suspects = list({(each.sample.call, each.metric): each for each in suspects}.values())
        findings: list[Finding] = []
        undecided = suspects
        if suspects and self._seconds_left() > 0:
            self._progress.stage(f"Confirming {plural(len(suspects), 'suspect')} on fresh pairs")
            findings, undecided = confirmation.confirm(
                suspects, self._sides, self._threshold, self._workspace, self._progress
            )
        functions, found = screening.functions(), {each.function for each in findings}
        reached = {
            p
            for seed, probes in collector.reaching.items()
            if seed.function in functions
            for p in probes
        }
        changed = self._scope.changed
        return SearchResult(
            findings=confirmation.grouped(findings),
            functions=len(functions),
            calls=screening.calls,
            undecided=tuple(sorted({each.sample.call.function for each in undecided} - found)),
            searched=tuple(name for probe, name in changed.items() if probe in reached),
            unreached=()
            if self._scope.functions.is_partial
            else tuple(name for probe, name in changed.items() if probe not in reached),
            is_cut_short=collector.is_cut_short,
        )

    def _seconds_left(self) -> float:
        return 0.0 if self._is_stopped else self._workspace.seconds_left() or 0.0

    def _on_each_core(self, work: Callable[[int | None], None]) -> None:
        def stop() -> None:
            self._is_stopped = True

        jobs = [functools.partial(work, core) for core in self._cores]
        self._host.run_in_pool(self._threads, jobs, stop)

    def _collect_seeds(self, project: Path | None) -> SeedCollector:
        scope = self._scope
        self._progress.stage(f"Collecting calls of {', '.join(scope.imports)}")
        places = locate_packages(self._plain_sides, scope.imports, self._workspace)
        files = find_test_files(places, scope.packages, project) if scope.packages else []
        collector = SeedCollector(
            self._sides[1],
            scope,
            self._workspace,
            self._progress,
            self._on_each_core,
            len(self._cores),
        )
        share = _CHANGED_RECORDING_SHARE if scope.only_changed else _RECORDING_SHARE
        collector.collect(files, share * self._seconds_left())
        return collector

    def _plan_screening(self, collector: SeedCollector) -> Screening:
        scope, corpus, rng = self._scope, collector.corpus, random.Random()
        everything = (seed for seeds in corpus.seeds.values() for seed in seeds)
        seeds = [
            s
            for s in (collector.reaching if scope.only_changed else everything)
            if scope.selects(s.function)
        ]
        weights = weights_of(collector.reaching, scope.changed)
        if seeds:
            count = plural(len({seed.function for seed in seeds}), "function")
            self._progress.stage(f"Varying {plural(len(seeds), 'call')} of {count}")
        variations = Variations(corpus, rng)
        return Screening(
            seeds, weights, variations, 1 + self._threshold, self._effort, rng, time.monotonic
        )

    def _start_seconds(self) -> float:
        return max(pair.start_seconds for pair in self._pairs.values())

    def _screen(self, screening: Screening) -> None:
        """Screen until the time that is left is needed for the suspects."""
        cores, total = len(self._cores), self._seconds_left()
        reserve, checked = 0.0, 0.0

        def go_on(function: str) -> bool:
            nonlocal reserve, checked
            left = self._seconds_left()
            if time.monotonic() > checked + 0.5:
                checked, suspects = time.monotonic(), screening.suspects()
                needed = confirming_seconds(
                    suspects, self._start_seconds(), cores
                ) + shrinking_seconds(suspects, cores)
                least = _PAIRS_TO_CONFIRM * (self._start_seconds() + 0.3)
                reserve = min(max(needed, least), _MOST_RESERVED_SHARE * self._budget)
                whole = max(1.0, total - reserve)
                status = f"{function}, with {plural(len(suspects), 'suspect')} so far"
                self._progress.searching(min(1.0, (total - left) / whole), status)
            return left > reserve

        self._on_each_core(
            lambda core: screening.run(self._pairs[core].measure, self._pairs[core].close, go_on)
        )

    def _shrink(self, suspects: list[Suspect], corpus: Corpus) -> None:
        """Replace each suspect by its shrunk form, in the time that confirming leaves."""
        if not suspects:
            return
        self._progress.stage(f"Shrinking {plural(len(suspects), 'suspect')}")
        cores, left = len(self._cores), self._seconds_left()
        reserve = min(confirming_seconds(suspects, self._start_seconds(), cores), 0.6 * left)
        self._progress.step("Shrinking the suspects", Forecast(most_seconds=left - reserve))
        waiting, lock = list(enumerate(suspects))[::-1], threading.Lock()

        def work(core: int | None) -> None:
            while (spare := self._seconds_left() - reserve) > 0:
                with lock:
                    if not waiting:
                        return
                    index, suspect = waiting.pop()
                self._progress.measuring(index, len(suspects), suspect.sample.call.function)
                # The worst come first, and may take a few times their share.
                seconds = min(spare, 3 * spare * cores / (len(waiting) + cores))
                suspects[index] = self._shrunk(suspect, self._pairs[core], corpus, seconds)

        self._on_each_core(work)

    def _shrunk(
        self, suspect: Suspect, pair: SearchPair, corpus: Corpus, seconds: float
    ) -> Suspect:
        """Return a suspect on its plainest input, with its cause where a profile can show one."""
        until, least_ratio = time.monotonic() + seconds, 1 + self._threshold
        shrinker = Shrinker(
            suspect, pair.measure, corpus, least_ratio, lambda: time.monotonic() < until
        )
        shrunk = shrinker.shrink()
        call = shrunk.sample.call
        if shrunk.metric != TIME.name or call.is_operator or shrunk.sample.head.is_too_slow:
            return shrunk
        return structs.replace(shrunk, cause=cause_of(pair.profiles(call)))
