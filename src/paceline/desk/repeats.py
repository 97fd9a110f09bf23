"""Takes one repeat: every candidate is set up in a fresh process, and they are timed in turns.

The processes have matched memory layouts, as the gate's two sides have. No two candidates share
one, so that what one changes in a library cannot speed another up or slow it down.
"""

import random
import time
from collections.abc import Sequence

from msgspec import structs

from paceline.cases.commands import invocation, typed_invocation
from paceline.desk.sources import Typed
from paceline.desk.turns import CandidateTurns, MethodChanged, Timing, blaming
from paceline.measure.hosts import PASSIVE_THREADS, PairReader
from paceline.measure.kinds import main_kind
from paceline.measure.pairs import Pair, run_setup_cache
from paceline.measure.readings import ReadingRequest
from paceline.model.cases import Case, Command
from paceline.model.metrics import TIME
from paceline.stats.paired import rounds
from paceline.stats.paired.rounds import Round
from paceline.system.worker_process import Worker, WorkerError, WorkerFailure
from paceline.system.workspace import Workspace
from paceline.worker import protocol
from paceline.worker.protocol import Slice

_LEAST_SECONDS, _START_SHARE = 0.05, 0.7  # to measure for, and of the time that starting took
_SET_UPS = 3  # in a repeat, where they are quick; each puts its data elsewhere in memory
_COMMAND_SECONDS = 0.3


class Repeat:
    """The processes of one repeat. A candidate's process also serves its other sizes."""

    def __init__(
        self, workspace: Workspace, typed: Typed | None, size: str | None, allowance: float
    ) -> None:
        """`allowance` is about how many seconds calibrating a candidate may take."""
        self._workspace, self._typed, self._size = workspace, typed, size
        self._allowance = allowance
        self._rng = random.Random()
        self._seed = self._rng.getrandbits(32)
        self._host = workspace.host(None)
        self._workers: dict[object, Worker] = {}

    def close(self) -> None:
        self._host.pin(None)
        while self._workers:
            self._workers.popitem()[1].close()

    def measure(self, group: Sequence[Timing]) -> list[float]:
        """Return the seconds of one call of each candidate. Raises `CandidateFailed`."""
        order = self._rng.sample(list(group), len(group))
        cases = [each.candidate.case for each in order]
        if all(case.command and not case.program for case in cases):
            seconds = self._time_commands(order)
        elif any(each.needs_own_run for each in order) or any(
            case.command or case.cold or case.exclusive for case in cases
        ):
            seconds = [self._time_alone(each) for each in order]
        else:
            try:
                seconds = self._time_calls(order)
            except MethodChanged:
                self.close()
                return self.measure(group)
        return [seconds[order.index(each)] for each in group]

    def _start(self, group: Sequence[Timing]) -> list[Worker]:
        """Return a worker for each candidate, which has imported its file."""
        keys: list[object] = []
        on_one_core = all(each.on_one_core for each in group)
        for candidate in (each.candidate for each in group):
            curve = (candidate.name_without(self._size), candidate.is_start, on_one_core)
            keys.append(next((curve, n) for n in range(len(group)) if (curve, n) not in keys))
        for key, each in zip(keys, group, strict=True):
            case = each.candidate.case
            side = each.candidate.side.serving(case.suite)
            if on_one_core:
                side = structs.replace(side, env=side.env | PASSIVE_THREADS)
            if case.cache:
                with blaming(each):
                    run_setup_cache(side, case, self._workspace)
            if key not in self._workers:
                self._workers[key] = Worker(side, self._seed, self._workspace)
        workers = [self._workers[key] for key in keys]
        loading = [
            (worker, each)
            for worker, each in zip(workers, group, strict=True)
            if each.candidate.case.file and each.candidate.case.file not in worker.loaded
        ]
        for worker, each in loading:
            worker.send_load(each.candidate.case.file)
        for worker, each in loading:
            with blaming(each):
                worker.receive(worker.side.import_timeout)
            worker.loaded[each.candidate.case.file] = 0.0
        return workers

    def _time_calls(self, group: Sequence[Timing]) -> list[float]:
        """Time callables in turns, on several set-ups if those are quick."""
        began = time.monotonic()
        turns = CandidateTurns(self._start(group), group, self._rng, self._workspace)
        turns.set_up()
        seconds = max(_LEAST_SECONDS, _START_SHARE * (time.monotonic() - began)) / _SET_UPS
        if any(each.plan is None for each in group):
            turns.calibrate(self._allowance)
        else:
            turns.warm_up()
        until, by_set_up = time.monotonic() + _SET_UPS * seconds, []
        while True:
            by_set_up.append(turns.measure(seconds))
            turns.finish()
            if time.monotonic() >= until:
                return rounds.combine_set_ups(by_set_up)
            began = time.monotonic()
            turns.set_up()
            turns.warm_up()
            seconds = max(seconds, time.monotonic() - began)

    def _time_commands(self, group: Sequence[Timing]) -> list[float]:
        """Run commands one after the other, repeatedly if they are short."""
        workers, typed = self._start(group), self._typed
        for worker, each in zip(workers, group, strict=True):  # its start would disturb a command
            with blaming(each):
                worker.ask("finish", worker.side.import_timeout)

        def run(worker: Worker, timing: Timing, is_first: bool) -> Slice:
            case = timing.candidate.case
            if typed and typed.setup and (typed.fresh or is_first):
                self._run(worker, timing, structs.replace(case, command=Command(typed.setup)))
            if is_first and not timing.times:  # it may have to read its files from the disk
                timing.first_call = rounds.own_time(self._run(worker, timing, case)) / 1e9
                if typed and typed.setup and typed.fresh:
                    return run(worker, timing, False)
            return self._run(worker, timing, case)

        timed: list[Round] = []
        until = time.monotonic() + _COMMAND_SECONDS
        while not timed or time.monotonic() < until:
            both = zip(workers, group, strict=True)
            timed.append(Round(1, tuple(run(worker, each, not timed) for worker, each in both)))
        return rounds.typical_seconds(timed)

    def _run(self, worker: Worker, timing: Timing, case: Case) -> Slice:
        """Run a command once. One that was typed runs as it would in the user's shell."""
        is_in_place = timing.candidate.is_typed and not worker.side.root.is_relative_to(
            worker.side.snapshot
        )
        arguments = (typed_invocation if is_in_place else invocation)(case, worker.side)
        with blaming(timing):
            return Slice(*worker.ask("command", case.timeout, **arguments)["slice"])

    def _time_alone(self, timing: Timing) -> float:
        """Measure a candidate as `paceline run` would, in a process that then ends."""
        self.close()
        case, side = timing.candidate.case, timing.candidate.side
        request = ReadingRequest(
            case=case,
            seed=self._seed,
            seconds=_LEAST_SECONDS,
            calibration=timing.plan,
            calibration_seconds=self._allowance,
        )
        with blaming(timing), Pair([side], self._seed, self._workspace) as process:
            reader = PairReader(process, [side], self._workspace)
            reading, _ = reader.read(main_kind(case), case, [case.file], lambda: request)
            if reading.corrected_case:
                timing.candidate = structs.replace(timing.candidate, case=reading.corrected_case)
                return self._time_alone(timing)
            timing.plan = reading.calibration
            # A program names its own metrics, and reports the time first.
            times = (value for metric, value in reading.values[0].items() if metric.unit == "s")
            if seconds := reading.values[0].get(TIME) or next(times, None):
                return seconds
            raise WorkerError(side.role, WorkerFailure(protocol.SKIPPED, "it reports no time"))
