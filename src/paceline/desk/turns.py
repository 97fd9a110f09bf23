"""Has the workers of several candidates take turns, to calibrate them and time them.

Unlike the gate's two sides, each makes its own number of calls in a turn, since one candidate may
be a thousand times as fast as another.
"""

import contextlib
import math
import random
import statistics
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn

from msgspec import structs

from paceline.desk.candidates import Candidate
from paceline.measure.hosts import PASSIVE_THREADS
from paceline.measure.readings import ReadingRequest
from paceline.measure.turns import Turns, slices_in
from paceline.stats.paired import calibration, rounds, stopping, thread_work
from paceline.stats.paired.calibration import TimingPlan, TracedSlice
from paceline.stats.paired.rounds import Round
from paceline.system.worker_process import Worker, WorkerError, WorkerFailure
from paceline.system.workspace import Workspace
from paceline.worker.protocol import Slice

_MOST_SECONDS_FOR_PERIODS = 1.0


@dataclass(eq=False)
class Timing:
    """What is known of one candidate so far."""

    candidate: Candidate
    times: list[float] = field(default_factory=list)  # one for each repeat
    failure: WorkerFailure | None = None
    plan: TimingPlan | None = None
    first_call: float = math.inf  # the seconds of the quickest call that followed a set-up
    needs_own_run: bool = False  # it cannot be set up while the others are
    may_share_set_up: bool = False  # it writes no file, so it can set up while others do
    # Whether its threads share one core, as `thread_work` describes. None until that is needed.
    on_one_core: bool | None = None
    fresh: bool | None = None  # an asv benchmark that uses its input up; None until tested


class CandidateFailed(Exception):
    """Ends a repeat. The candidate's `Timing` says what went wrong."""


class MethodChanged(Exception):
    """Ends the turns, which have shown that the candidates need another way of measuring."""


@contextlib.contextmanager
def blaming(timing: Timing) -> Iterator[None]:
    """Record a worker's error inside the block as this candidate's failure."""
    try:
        yield
    except WorkerError as error:
        if error.failure.is_device_full and not timing.needs_own_run:
            timing.needs_own_run = True  # the others hold a part of that memory
        else:
            timing.failure = error.failure
        raise CandidateFailed from None


class CandidateTurns:
    """Has workers set their candidates up, and call them one after the other."""

    def __init__(
        self,
        workers: Sequence[Worker],
        group: Sequence[Timing],
        rng: random.Random,
        workspace: Workspace,
    ) -> None:
        self._members = list(zip(workers, group, strict=True))
        self._rng, self._host = rng, workspace.host(None)
        self._cores = self._host.cores()
        shares_core = all(each.on_one_core for each in group)
        self._shared_core = rng.choice(self._cores) if shares_core else None
        self._is_spinning_untested = any(each.plan is None for each in group)
        self._on_shared_core: dict[Timing, list[Slice]] = {}  # as they were measured
        self._warming: dict[Timing, list[Round]] = {}

    def set_up(self) -> None:
        """Set every candidate up with the same seed, and make its first call."""
        seed = self._rng.getrandbits(32)
        at_once = all(each.may_share_set_up for _, each in self._members)
        for batch in [self._members] if at_once else [[member] for member in self._members]:
            for worker, each in batch:
                case = each.candidate.case
                fresh = each.fresh if case.may_use_up else False
                worker.send("prepare", case=case.name, seed=seed, recipe=case.recipe, fresh=fresh)
            for worker, each in batch:
                with blaming(each):
                    self._check_set_up(worker, each, worker.receive(each.candidate.case.timeout))

    def _check_set_up(self, worker: Worker, timing: Timing, reply: dict[str, Any]) -> None:
        """Keep what a set-up has shown, and find out once whether a call uses its input up."""
        case = timing.candidate.case
        is_last = worker is self._members[-1][0]
        is_too_large = not (is_last or timing.times) and reply["peak"] > (
            self._host.free_memory() or math.inf
        )
        if reply.get("cold") or is_too_large:
            timing.needs_own_run = True
            raise MethodChanged
        timing.first_call = min(timing.first_call, rounds.own_time(Slice(*reply["first"])) / 1e9)
        timing.may_share_set_up = not reply["wrote"]
        if case.may_use_up and timing.fresh is None:
            timing.fresh = worker.ask("uses_up", 3 * case.timeout)["fresh"]
            if timing.fresh:
                worker.ask("make_fresh", case.timeout)

    def calibrate(self, allowance: float) -> None:
        """Trace the candidates' first calls in turns, and give each a plan."""
        traces: dict[Timing, list[TracedSlice]] = {each: [] for _, each in self._members}
        for worker, each in self._members:
            if each.candidate.case.warmup:
                self._slices(worker, each, calls=each.candidate.case.warmup, repeats=1)
        while wanted := [
            (worker, each, turn)
            for worker, each in self._members
            if (turn := calibration.next_turn([traces[each]], allowance, cores=1))
        ]:
            for worker, each, turn in wanted:
                slices = self._slices(worker, each, calls=turn.calls, repeats=turn.slices)
                traces[each] += (TracedSlice(turn.calls, *step) for step in enumerate(slices))
        for each, trace in traces.items():
            each.plan = calibration.plan_from_traces([trace])

    def warm_up(self) -> None:
        """Make the calls that calibrating found to be cold."""
        for worker, each in self._members:
            request = ReadingRequest(case=each.candidate.case, calibration=each.plan)
            with blaming(each), Turns([worker], request, self._rng) as turns:
                self._warming[each] = turns.warm_up()

    def measure(self, seconds: float) -> list[float]:
        """Time rounds for about so long, and return each candidate's seconds per call."""
        plans = [each.plan for _, each in self._members if each.plan]
        core = self._shared_core
        if core is None and self._cores and all(plan.alone for plan in plans):
            core = self._rng.choice(self._cores)
        self._host.pin(core)
        for worker, _ in self._members:  # threads that spin after a call have to be stopped
            worker.successor = None if core is None else worker
        if max(plan.turn_ns for plan in plans) < stopping.ALWAYS_DISTURBED_NS:
            self._round(plans, core)  # the move to that core leaves the caches cold
        timed: list[Round] = []
        self._on_shared_core.clear()
        until, fewest = time.monotonic() + seconds, _fewest_rounds(plans)
        while len(timed) < fewest or time.monotonic() < until:
            timed.append(self._round(plans, core))
        self._host.pin(None)
        if (
            self._shared_core is not None
            and self._is_spinning_untested
            and self._do_threads_spin(plans)
        ):
            self._change_method(on_one_core=False)
        if core is None and self._are_threads_starved(plans, timed):
            self._change_method(on_one_core=True)
        self._revise_plans(plans, timed)
        # Means and medians differ on a noisy machine, so all get the same.
        has_slow_calls = any(plan.period for plan in plans)
        kept = rounds.undisturbed_rounds(timed)
        per_slice = rounds.total_seconds(timed) if has_slow_calls else rounds.typical_seconds(kept)
        return [each / plan.calls for each, plan in zip(per_slice, plans, strict=True)]

    def finish(self) -> None:
        """Check once that each worker ran its own side's code, and tear the candidates down."""
        for worker, each in self._members:
            with blaming(each):
                if not each.times:
                    worker.ask("verify", each.candidate.case.timeout)
                worker.ask("finish", each.candidate.case.timeout)
            worker.pause()

    def _round(self, plans: Sequence[TimingPlan], core: int | None) -> Round:
        """Give every candidate one turn. The round counts each slice as a single call."""
        slices = []
        for (worker, each), plan in zip(self._members, plans, strict=True):
            # An occasional extra call keeps a rare slow one from always being among the discarded.
            discard = plan.discard + self._rng.randrange(2 if plan.period and plan.discard else 1)
            arguments = {"discard": discard, "cpu": core, "threads": plan.threaded}
            slices += self._slices(worker, each, calls=plan.calls, repeats=1, **arguments)
        return Round(1, tuple(slices))

    def _slices(self, worker: Worker, timing: Timing, **arguments: object) -> list[Slice]:
        """Time slices. Those on a shared core are returned as free cores would have given them."""
        if self._shared_core is not None:
            arguments |= {"cpu": self._shared_core, "pin_all": True}
        with blaming(timing):
            reply = worker.ask("slices", max(timing.candidate.case.timeout, 1), **arguments)
        slices = slices_in(reply)
        if self._shared_core is None:
            return slices
        self._on_shared_core.setdefault(timing, []).extend(slices)
        cores = len(self._cores)
        return [thread_work.on_free_cores(Round(1, (each,)), cores).slices[0] for each in slices]

    def _are_threads_starved(self, plans: Sequence[TimingPlan], timed: Sequence[Round]) -> bool:
        """Return whether other programs keep threads from their cores, and one core would help."""
        by_candidate = zip(plans, zip(*(turn.slices for turn in timed), strict=True), strict=True)
        return (
            2 * sum(map(rounds.is_undisturbed, timed)) < len(timed)
            and all(
                plan.alone or statistics.median_low(map(thread_work.computes_on_threads, slices))
                for plan, slices in by_candidate
            )
            # How the threads wait may be the very thing that is being measured.
            and not any(PASSIVE_THREADS.keys() & worker.side.env for worker, _ in self._members)
            and all(each.on_one_core is None for _, each in self._members)
            and self._host.can_share_a_core()
            and self._host.has_busy_cores()
        )

    def _do_threads_spin(self, plans: Sequence[TimingPlan]) -> bool:
        """Return whether a pool spins on its one core, which would hide the work."""
        measured = (self._on_shared_core[each] for _, each in self._members)
        on_one = [Round(1, slices) for slices in zip(*measured, strict=True)]
        core, self._shared_core = self._shared_core, None
        on_all = [self._round(plans, None) for _ in range(2)]
        self._shared_core, self._is_spinning_untested = core, False
        return thread_work.spins(on_one, on_all)

    def _change_method(self, on_one_core: bool) -> NoReturn:
        for _, each in self._members:
            each.on_one_core, each.plan = on_one_core, None
        raise MethodChanged

    def _revise_plans(self, plans: Sequence[TimingPlan], timed: Sequence[Round]) -> None:
        """Drop what noise may have put into the plans, and these rounds did not show again."""
        for index, ((_, each), plan) in enumerate(zip(self._members, plans, strict=True)):
            own = [Round(plan.calls, (turn.slices[index],)) for turn in timed]
            if each in self._warming:  # otherwise this set-up has just made the plan
                plan = calibration.revise_plan(plan, self._warming.pop(each), own)
            is_alone = statistics.median(rounds.runs_alone(turn.slices[0]) for turn in own) == 1
            each.plan = structs.replace(plan, alone=True, threaded=False) if is_alone else plan


def _fewest_rounds(plans: Sequence[TimingPlan]) -> int:
    """Return how many rounds a set-up gets at least: a few, and enough to meet rare slow calls."""
    round_seconds = sum(plan.turn_ns for plan in plans) / 1e9
    for_periods = max(2 * plan.period / plan.calls for plan in plans)
    return math.ceil(
        max(
            min(4, 0.2 / round_seconds), min(for_periods, _MOST_SECONDS_FOR_PERIODS / round_seconds)
        )
    )
