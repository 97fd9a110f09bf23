"""The kinds of measurement. Each is one module of this package, with a `Kind` called `KIND`.

The modules are found by themselves, and each kind says which cases it takes. A case has one main
kind, such as a timed call or a command. It may also have extra kinds, such as its peak memory,
which are measured in pairs of their own.

A new kind needs `takes`, `expected_metrics` and `read`. `tracked_value.py` is a short example of a
main kind, and `peak_memory.py` of an extra one.
"""

import abc
import functools
import importlib
import pkgutil
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

from paceline.measure.pairs import Pair
from paceline.measure.readings import Reading, ReadingRequest
from paceline.model.cases import Case
from paceline.model.metrics import Metric
from paceline.stats.paired.calibration import TimingPlan
from paceline.stats.paired.sequential import SequentialTest
from paceline.system.worker_process import Worker


@dataclass(frozen=True)  # a kind has no state, so it equals its copy from another machine
class Kind(abc.ABC):
    """One way of measuring a case."""

    # It is measured in addition to the case's main kind.
    is_extra: ClassVar[bool] = False
    # Of the main kinds that take a case, the one with the highest precedence measures it.
    precedence: ClassVar[int] = 1
    # The benchmark chose the names of its metrics, so the table's thresholds do not apply to them.
    names_own_metrics: ClassVar[bool] = False
    # Seconds that replace the table's floor for the metric `time`.
    time_floor: ClassVar[float | None] = None
    # More pairs may never decide it, so it is given up once a gross slowdown is ruled out.
    may_never_settle: ClassVar[bool] = False
    # Its minor metrics get pairs until they are decided, though they do not read as worse.
    decides_minor_metrics: ClassVar[bool] = False
    # A pair measures for at least this share of the time that it took to start.
    start_share: ClassVar[float] = 0.5
    # For an extra kind: a second spent on it counts as so many, when the scheduler shares time out.
    time_weight: ClassVar[float] = 1.0
    # It runs in the worker's own process, where probes can show what it reaches.
    is_traceable: ClassVar[bool] = False
    # Which profiler `explain` uses on it. None if it is not timed.
    profiled_as: ClassVar[Literal["call", "command"] | None] = None

    @abc.abstractmethod
    def takes(self, case: Case) -> bool:
        """Return whether this kind can measure the case."""

    @abc.abstractmethod
    def expected_metrics(self, case: Case) -> Sequence[Metric]:
        """Return the metrics to report as not measured if there is no time for a reading."""

    def prepare(self, pair: Pair, case: Case, files: Iterable[str]) -> Sequence[Worker]:
        """Return the pair's workers, ready to measure the case.

        If they have to start, they import all of `files`, which later cases of the pair need.
        """
        return pair.workers_ready_for(case, files)

    @abc.abstractmethod
    def read(self, workers: Sequence[Worker], request: ReadingRequest) -> Reading:
        """Take one reading on the workers, of which there is one for each side that is measured.

        Raises `WorkerError` if the case fails on a side.
        """

    def own_process_key(self, case: Case) -> str | None:
        """Return None if the case may share workers with the others of its suite.

        Otherwise return a key, and only cases with that key share its workers.
        """
        return case.name if case.exclusive else None

    def runs_one_side_at_a_time(self, case: Case) -> bool:
        """Return whether one side's worker has to end before the other's starts."""
        return case.exclusive

    def can_be_coarse(self, case: Case) -> bool:
        """Return whether the sweep may ask for a quick reading without calibration."""
        return False

    def metrics_helped_by_one_core(
        self, case: Case, trials: Mapping[Metric, SequentialTest], free_memory: int
    ) -> Sequence[Metric]:
        """Return the metrics that running both sides at once on one core would make less noisy.

        If there are any, they are judged afresh, and later requests have `share_core` set.
        """
        return ()

    def is_redundant(
        self, case: Case, metric: Metric, trials: Mapping[Metric, SequentialTest]
    ) -> bool:
        """Return whether a comparison leaves a metric out, since it only repeats another."""
        return False

    # The rest concerns measuring one side alone.

    def is_worth_storing(
        self, case: Case, metric: Metric, samples: Mapping[Metric, Sequence[float]]
    ) -> bool:
        """Return whether a run keeps a metric, which it does unless that only repeats another."""
        return True

    def needs_one_sample_only(self, case: Case) -> bool:
        """Return whether every process would give the same reading."""
        return False

    def sample_seconds(
        self, usual: float, calibration: TimingPlan | None, case_count: int
    ) -> float:
        """Return how long one sample measures, given the `usual` seconds for so many cases."""
        return usual


@functools.cache
def all_kinds() -> tuple[Kind, ...]:
    """Import the modules of this package, and return their kinds by falling precedence."""
    modules = pkgutil.iter_modules(__path__, f"{__name__}.")
    kinds: list[Kind] = [importlib.import_module(module.name).KIND for module in modules]
    return tuple(sorted(kinds, key=lambda kind: -kind.precedence))


def main_kind(case: Case) -> Kind:
    """Return the kind that runs the case and gives its time, or its value if it is not timed."""
    return next(kind for kind in all_kinds() if not kind.is_extra and kind.takes(case))


def extra_kinds(case: Case) -> list[Kind]:
    """Return the kinds that measure the case in addition to its main kind."""
    return [kind for kind in all_kinds() if kind.is_extra and kind.takes(case)]


def own_process_key(kind: Kind, case: Case) -> str | None:
    """Return the key of the workers that this kind, or else the main kind, keeps the case in."""
    return kind.own_process_key(case) or main_kind(case).own_process_key(case)
