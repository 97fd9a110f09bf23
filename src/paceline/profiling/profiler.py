"""The base class of the profilers for callables and for commands."""

import abc
import statistics
from collections.abc import Callable, Sequence

from paceline.measure.readings import Reading
from paceline.model.cases import Case
from paceline.model.metrics import TIME
from paceline.model.results import ROLES, Role
from paceline.profiling.debug_info import DebugInfo
from paceline.profiling.origins import Origins
from paceline.profiling.profiles import Profile, Profiles, SystemUse
from paceline.profiling.tools import PERF, Tools, ToolUnavailable
from paceline.system.worker_process import Worker, WorkerError
from paceline.system.workspace import Workspace

_MOST_EMPTY_PROFILES = 6
_OBVIOUS_RATIO, _OBVIOUS_EFFORT = 2.0, 0.25


def side_of(worker: Worker) -> int:
    """Return 0 for a worker of base, and 1 for one of head."""
    return ROLES.index(worker.side.role)


def profiling_effort(reading: Reading) -> float:
    """Return the share of the usual time to profile for: less if head is over twice as slow."""
    times = [values[TIME] for values in reading.values]
    return _OBVIOUS_EFFORT if times[-1] > _OBVIOUS_RATIO * times[0] else 1.0


class Profiler(abc.ABC):
    """Collects both sides' profiles of one case, pair after pair, with the best tool that works."""

    is_alone = False  # there is one side, so no other cancels a profiler's distortion

    def __init__(
        self,
        definition: Callable[[Role], Case],
        origins: Origins,
        tools: Tools,
        workspace: Workspace,
    ) -> None:
        """`definition` returns the case as a side runs it."""
        self._definition, self._origins = definition, origins
        self.debug_info = DebugInfo(origins, workspace)
        self._tools, self._workspace = tools, workspace
        self._profile_count = 0
        self._current_tool = ""  # the name of the external profiler in use
        self.profiles: list[list[Profile]] = [[], []]
        self._instruction_profiles: list[list[Profile]] = [[], []]
        self.counted = [Profile(), Profile()]  # each side's calls and kernels
        self.settings: list[dict[str, str]] = [{}, {}]
        self._system_uses: list[list[SystemUse]] = [[], []]
        self.names: list[str] = []  # of the profilers, for the reader
        self.notes: list[str] = []
        self.distortion = 1.0  # the factor by which tracing slowed calls, if it was used
        # The profiles have samples of the operating system, which say more than its own few ticks.
        self.sees_system = False
        self.has_given_up = False

    @property
    def _case(self) -> Case:
        return self._definition("head")

    @property
    def _wants_native_frames(self) -> bool:
        return self.is_alone or self._origins.binaries_differ

    def system_use(self, side: int) -> SystemUse | None:
        """Return a side's typical page faults and mean share of system time, if measured."""
        if not (uses := self._system_uses[side]):
            return None
        faults, shares = zip(*uses, strict=True)
        return SystemUse(statistics.median(faults), statistics.fmean(shares))

    @property
    def pairs(self) -> list[Profiles]:
        """Base's and head's profile from each pair so far."""
        return list(zip(*self.profiles, strict=False))

    @property
    def with_instructions(self) -> list[Profiles]:
        """The pairs of profiles that have times for single machine instructions."""
        pairs = [*self.pairs, *zip(*self._instruction_profiles, strict=False)]
        return [pair for pair in pairs if any(side.instructions for side in pair)]

    def look(self, workers: Sequence[Worker], reading: Reading) -> None:
        """Profile workers that have just been timed, falling back on another tool if one fails.

        They are both workers of a pair, or a single one where only one fits in memory.
        """
        before, uses = list(self.names), None
        while not self.has_given_up:
            try:
                if uses is None:
                    uses = self._measure_system_use(workers, reading)
                    for worker, use in zip(workers, uses, strict=False):
                        self._system_uses[side_of(worker)].append(use)
                profiles = self._profile(workers, reading)
            except ToolUnavailable as error:
                self._tools.give_up(self._current_tool, error)
                continue
            except WorkerError as failure:  # it has just run, so the profiler is to blame
                self._give_up(f"It fails on {failure.role} when it is profiled: {failure}")
                return
            if before != self.names:  # profiles of two kinds cannot be pooled
                self.profiles = [[], []]
            self._keep_if_not_empty(self.profiles, workers, profiles)
            self._profile_count += len(workers)
            if self._profile_count >= _MOST_EMPTY_PROFILES and not (
                any(self.profiles) or self.has_given_up
            ):
                self._give_up("The profiler recorded nothing while this case ran.")
            return

    def sample_instructions(self, workers: Sequence[Worker], reading: Reading) -> None:
        """Sample the workers' instructions with perf, where the profiles so far lack them."""
        try:
            if perf := self._tools.want(PERF):
                self._keep_if_not_empty(
                    self._instruction_profiles, workers, self._native(perf, workers, reading)
                )
        except ToolUnavailable as error:
            self._tools.give_up(PERF, error)

    def _give_up(self, why: str) -> None:
        """Stop profiling this case, and note `why` for the reader."""
        self.has_given_up = True
        self.notes.append(why)

    def _keep_if_not_empty(
        self, kept: list[list[Profile]], workers: Sequence[Worker], profiles: Sequence[Profile]
    ) -> None:
        """Add each worker's profile to its side's list in `kept`, unless any is empty."""
        if profiles and all(profile.total > 0 for profile in profiles):
            for worker, profile in zip(workers, profiles, strict=True):
                kept[side_of(worker)].append(profile)

    @abc.abstractmethod
    def _measure_system_use(self, workers: Sequence[Worker], reading: Reading) -> list[SystemUse]:
        """Measure each worker's page faults and system time, or return none where unknown."""

    @abc.abstractmethod
    def _profile(self, workers: Sequence[Worker], reading: Reading) -> list[Profile]:
        """Profile each worker with the best tool left. Raise `ToolUnavailable` if it fails."""

    @abc.abstractmethod
    def _native(self, perf: str, workers: Sequence[Worker], reading: Reading) -> list[Profile]:
        """Profile each worker with perf alone."""
