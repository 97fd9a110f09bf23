"""What profiling a callable and profiling a command have in common: a look at each pair."""

import abc
from collections.abc import Sequence

from paceline.measure.case_state import CaseState
from paceline.measure.readings import Reading
from paceline.model.metrics import TIME
from paceline.model.results import ROLES
from paceline.profiling.origins import Origins
from paceline.profiling.profiles import Profile, Profiles
from paceline.profiling.programs import Unavailable
from paceline.profiling.tools import PERF, Tools
from paceline.system.worker_process import Worker, WorkerError
from paceline.system.workspace import Workspace

_LOOKS_TO_DESPAIR = 6
_PLAIN_RATIO, _PLAIN_EFFORT = 2.0, 0.25


def side_of(worker: Worker) -> int:
    return ROLES.index(worker.side.role)


def profiling_effort(reading: Reading) -> float:
    """The share of the usual time to profile for. What doubles the time shows in few samples."""
    times = [values[TIME] for values in reading.values]
    return _PLAIN_EFFORT if times[-1] > _PLAIN_RATIO * times[0] else 1.0


class Profiler(abc.ABC):
    def __init__(
        self, contest: CaseState, origins: Origins, tools: Tools, workspace: Workspace
    ) -> None:
        self._contest, self._origins = contest, origins
        self._tools, self._workspace = tools, workspace
        self._looks = 0
        self._using = ""  # the outside tool that is at work
        self._taken: list[list[Profile]] = [[], []]
        self._closer: list[list[Profile]] = [[], []]
        self.counted = [Profile(), Profile()]  # each side's calls and kernels
        self.settings: list[dict[str, str]] = [{}, {}]
        self.faults = [0.0, 0.0]  # of pages, in a call
        self.names: list[str] = []  # of the profilers, for the reader
        self.notes: list[str] = []
        self.distortion: float | None = None  # as in `Ledger`
        self.hopeless = False

    @property
    def pairs(self) -> list[Profiles]:
        return list(zip(*self._taken, strict=False))

    @property
    def with_instructions(self) -> list[Profiles]:
        pairs = [*self.pairs, *zip(*self._closer, strict=False)]
        return [pair for pair in pairs if any(side.instructions for side in pair)]

    def look(self, workers: Sequence[Worker], reading: Reading) -> None:
        """At workers that have just been timed: both of a pair, or one where only one fits."""
        before = list(self.names)
        while not self.hopeless:
            try:
                profiles = self._profile(workers, reading)
            except Unavailable as error:
                self._tools.give_up(self._using, error)
                continue
            except WorkerError as failure:  # it has just run, so the profiler is to blame
                self._despair(f"It fails on {failure.role} when it is profiled: {failure}")
                return
            if before != self.names:  # profiles of two kinds cannot be pooled
                self._taken = [[], []]
            self._keep(self._taken, workers, profiles)
            self._looks += len(workers)
            if self._looks >= _LOOKS_TO_DESPAIR and not (self.pairs or self.hopeless):
                self._despair("The profiler saw none of its work.")
            return

    def look_closer(self, workers: Sequence[Worker], reading: Reading) -> None:
        """For the instructions, where the profiles so far were taken without perf."""
        try:
            if perf := self._tools.want(PERF):
                self._keep(self._closer, workers, self._native(perf, workers, reading))
        except Unavailable as error:
            self._tools.give_up(PERF, error)

    def _despair(self, why: str) -> None:
        self.hopeless = True
        self.notes.append(why)

    def _keep(
        self, kept: list[list[Profile]], workers: Sequence[Worker], profiles: Sequence[Profile]
    ) -> None:
        if profiles and all(profile.total > 0 for profile in profiles):
            for worker, profile in zip(workers, profiles, strict=True):
                kept[side_of(worker)].append(profile)

    @abc.abstractmethod
    def _profile(self, workers: Sequence[Worker], reading: Reading) -> list[Profile]:
        """By the best means left. Raises `Unavailable` for the tool that it is using."""

    @abc.abstractmethod
    def _native(self, perf: str, workers: Sequence[Worker], reading: Reading) -> list[Profile]:
        """By perf alone."""
