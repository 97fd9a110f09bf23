"""Measures one side alone, for the store. Each sample of a case comes from a fresh process."""

import functools
import math
import random
import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from msgspec import structs

from paceline.measure.hosts import PairReader
from paceline.measure.kinds import Kind, all_kinds, extra_kinds, main_kind, own_process_key
from paceline.measure.pairs import Pair
from paceline.measure.readings import Reading, ReadingRequest
from paceline.measure.sweep import first_readings_title
from paceline.model.cases import Case
from paceline.model.errors import BudgetEnded
from paceline.model.metrics import Metric
from paceline.model.progress import Forecast, Progress
from paceline.model.sides import Side
from paceline.stats.paired.calibration import TimingPlan
from paceline.system.worker_process import WorkerError, WorkerFailure
from paceline.system.workspace import Workspace

_CALIBRATION_SHARE, _TIMING_SHARE = 0.05, 0.25  # of the budget
# With no other side to cancel the noise, a sample has to outlast a neighbour's short bursts.
_SAMPLE_SECONDS = 0.1


@dataclass
class CaseSamples:
    """What has been measured for one case on one side."""

    case: Case
    samples: dict[Metric, list[float]] = field(default_factory=dict)
    paces: list[float] = field(default_factory=list)  # as in `Reading`
    # For a nightly run: each metric's ratio to the reference commit, and the error of that.
    ratios: dict[Metric, tuple[float, float]] = field(default_factory=dict)
    failure: WorkerFailure | None = None
    calibration: TimingPlan | None = None
    seconds: float = 0.0  # spent on all its samples
    unseen: dict[Metric, str] = field(default_factory=dict)  # as in `Reading`
    kinds_read: set[Kind] = field(default_factory=set)

    def add(self, kind: Kind, reading: Reading, seconds: float) -> None:
        """Take in a reading of one side that took `seconds`."""
        self.kinds_read.add(kind)
        if reading.compilers and not self.case.compilers:
            self.case = structs.replace(self.case, compilers=reading.compilers)
        self.seconds += seconds
        self.calibration = reading.calibration or self.calibration
        self.unseen |= reading.unseen
        if reading.pace:
            self.paces.append(reading.pace)
        for metric, value in reading.values[0].items():
            self.samples.setdefault(metric, []).append(value)

    def unmeasured_metrics(self) -> list[Metric]:
        """Return the metrics for which the budget left no time."""
        kinds = [] if self.failure else [main_kind(self.case), *extra_kinds(self.case)]
        unread = (kind for kind in kinds if kind not in self.kinds_read)
        return [metric for kind in unread for metric in kind.expected_metrics(self.case)]


@dataclass(frozen=True)
class _Pass:
    """One of the `count` passes over `case_count` cases, each of which adds one sample."""

    index: int
    count: int
    case_count: int


class Sampler:
    """Takes samples of cases on one side, within a budget that starts when it is made."""

    def __init__(self, side: Side, budget: float, workspace: Workspace, progress: Progress) -> None:
        self._side, self._budget = side, budget
        self._workspace, self._progress = workspace, progress
        self._deadline = time.monotonic() + budget
        self._rng = random.Random()
        self._readings_done = self._readings_wanted = 0  # in the current step of the progress

    def sample(self, cases: Sequence[CaseSamples], count: int) -> int:
        """Add `count` samples to each case, or as many as the budget allows. Return how many.

        The first is taken whatever the budget, unless the workspace's own deadline prevents it.
        """
        extras = [kind for kind in all_kinds() if kind.is_extra]
        began = time.monotonic()
        for index in range(count):
            if index and time.monotonic() > self._deadline:
                return index
            if index:
                readings = sum(_needs_sample(each, e) for e in (None, *extras) for each in cases)
                self._expect_passes(index, count, readings, time.monotonic() - began)
            began = time.monotonic()
            try:
                for extra in (None, *extras):
                    groups = self._groups(cases, extra)
                    # The first pass calibrates, and each of its kinds has a pace of its own.
                    if groups and not index:
                        title = first_readings_title(extra, groups[0][0].case)
                        self._begin_step(title, sum(map(len, groups)))
                    for group in groups:
                        self._sample_in_one_process(group, extra, _Pass(index, count, len(cases)))
            except BudgetEnded:
                return index
        return count

    def _begin_step(self, title: str, readings: int) -> None:
        forecast = Forecast(most_seconds=self._workspace.seconds_left(), is_steady=True)
        self._progress.step(title, forecast)
        self._readings_done, self._readings_wanted = 0, readings

    def _expect_passes(self, index: int, count: int, readings: int, last_seconds: float) -> None:
        """Count the readings of this pass, and of the later ones that the budget seems to allow."""
        if index == 1:
            self._begin_step("Taking further samples", readings)
        fitting = math.ceil((self._deadline - time.monotonic()) / max(last_seconds, 1e-6))
        self._readings_wanted = self._readings_done + max(1, min(count - index, fitting)) * readings

    def _groups(self, cases: Sequence[CaseSamples], extra: Kind | None) -> list[list[CaseSamples]]:
        """Shuffle the cases that need a sample, and group those that can share a process.

        The sample is of the kind `extra`, or else of each case's main kind.
        """
        wanted = [each for each in cases if _needs_sample(each, extra)]
        self._rng.shuffle(wanted)
        by_suite: dict[str, list[CaseSamples]] = {}
        by_key: dict[str, list[CaseSamples]] = {}
        for each in wanted:
            if key := own_process_key(extra or main_kind(each.case), each.case):
                by_key.setdefault(key, []).append(each)
            else:
                by_suite.setdefault(each.case.suite, []).append(each)
        return [*by_suite.values(), *by_key.values()]

    def _sample_in_one_process(
        self, group: Sequence[CaseSamples], extra: Kind | None, current: _Pass
    ) -> None:
        """Start a worker, and take one sample of each of the group's cases in it."""
        files = sorted({each.case.file for each in group})
        with Pair([self._side], self._rng.getrandbits(32), self._workspace) as process:
            reader = PairReader(process, [self._side], self._workspace)
            for each in group:
                done, self._readings_done = self._readings_done, self._readings_done + 1
                self._progress.measuring(done, max(done + 1, self._readings_wanted), each.case.name)
                kind = extra or main_kind(each.case)
                request = functools.partial(self._request, each, kind, current)
                try:
                    reading, seconds = reader.read(kind, each.case, files, request)
                except WorkerError as error:
                    each.failure = error.failure
                    self._deadline += error.wasted
                    continue
                if reading.corrected_case:
                    each.case = reading.corrected_case
                    self._sample_in_one_process([each], extra, current)
                else:
                    each.add(kind, reading, seconds)

    def _request(self, sampled: CaseSamples, kind: Kind, current: _Pass) -> ReadingRequest:
        """Decide how long a case's next sample is."""
        budget_each = self._budget / current.case_count
        usual = min(_SAMPLE_SECONDS, _TIMING_SHARE * budget_each / current.count)
        return ReadingRequest(
            case=sampled.case,
            seed=self._rng.getrandbits(32),
            seconds=kind.sample_seconds(usual, sampled.calibration, current.case_count),
            deadline=self._deadline,
            calibration=sampled.calibration,
            calibration_seconds=_CALIBRATION_SHARE * budget_each,
            unpaired=True,
        )


def _needs_sample(sampled: CaseSamples, extra: Kind | None) -> bool:
    """Return whether the case needs another sample of `extra`, or else of its main kind."""
    kind = extra or main_kind(sampled.case)
    has_enough = kind in sampled.kinds_read and kind.needs_one_sample_only(sampled.case)
    return sampled.failure is None and kind.takes(sampled.case) and not has_enough
