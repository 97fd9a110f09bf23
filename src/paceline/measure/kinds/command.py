"""A command benchmark: whole processes are timed, with their processor time and peak memory."""

import math
import random
import statistics
from collections.abc import Mapping, Sequence
from typing import Any

from paceline.cases.commands import invocation
from paceline.measure.kinds import Kind
from paceline.measure.parts import logged_within_run
from paceline.measure.readings import Reading, ReadingRequest, counter_values, logged_values
from paceline.model.cases import Case
from paceline.model.metrics import CPU_TIME, PEAK_MEMORY, TIME, Metric, counter_metrics
from paceline.stats.paired import core_sharing
from paceline.stats.paired.rounds import WAITING_SHARE, own_time
from paceline.stats.paired.sequential import SequentialTest
from paceline.system.worker_process import (
    Worker,
    ask_in_turn,
    receive_all,
)
from paceline.worker.protocol import Slice

_PAIR_NS = 0.5e9  # short commands run several times in a pair
_SPEED_PROBES = 50  # before the command, and again after it


class TimedCommand(Kind):
    profiled_as = "command"

    def takes(self, case: Case) -> bool:
        return case.command is not None and case.program is None

    def expected_metrics(self, case: Case) -> Sequence[Metric]:
        return [TIME]

    def read(self, workers: Sequence[Worker], request: ReadingRequest) -> Reading:
        if request.unpaired:
            return _run_between_speed_probes(workers, request)
        if request.share_core:
            return _run_on_one_core(workers, request)
        return _run_in_turns(workers, request)

    def own_process_key(self, case: Case) -> str | None:
        return case.name

    def runs_one_side_at_a_time(self, case: Case) -> bool:
        return False  # the commands take turns anyway, and their workers are small

    def metrics_helped_by_one_core(
        self, case: Case, trials: Mapping[Metric, SequentialTest], free_memory: int
    ) -> Sequence[Metric]:
        if case.exclusive or {CPU_TIME, PEAK_MEMORY} - trials.keys():
            return ()
        # A program may log its own timings, which sharing a core would spoil.
        awaits_logged = any(m.logged_as and m.better and not t.verdict for m, t in trials.items())
        wall, both_peaks = trials[TIME], sum(trials[PEAK_MEMORY].pairs[0])
        helps = (
            not (awaits_logged or wall.verdict)
            and core_sharing.should_share_core(
                wall.pairs, trials[CPU_TIME].pairs, wall.rule.threshold
            )
            and 2 * both_peaks < free_memory
        )
        return (TIME, CPU_TIME) if helps else ()


def _run_in_turns(workers: Sequence[Worker], request: ReadingRequest) -> Reading:
    """Run the sides' commands one after the other, repeatedly if they are short, and average."""
    order = request.in_running_order(range(len(workers)))
    runs: list[list[dict[Metric, float]]] = [[] for _ in workers]
    messages = [
        (w, {"op": "command", **_arguments(w, request)}, request.case_on(w.side.role).timeout)
        for w in workers
    ]
    spent_ns, rounds_at_once = 0, 1
    while spent_ns < _PAIR_NS:
        indices = []
        for _ in range(rounds_at_once):
            indices += order
            order.reverse()
        replies, _ = ask_in_turn([[messages[index] for index in indices]])
        for index, reply in zip(indices, replies, strict=True):
            spent_ns += Slice(*reply["slice"]).elapsed
            runs[index].append(_values_in(reply))
        if workers[0].side.remote:  # ask a device for all the remaining rounds in one trip
            rounds_at_once = math.ceil((_PAIR_NS - spent_ns) / spent_ns * len(runs[0]))
    host = workers[0].host
    free = (host.free_memory() or 0) if len(workers) > 1 and host.can_share_a_core(True) else 0
    return Reading([_mean_values(each) for each in runs], memory_for_sharing=free)


def _run_on_one_core(workers: Sequence[Worker], request: ReadingRequest) -> Reading:
    """Run both sides' commands at once on one core, and take processor time as their time."""
    host = workers[0].host
    cpu = random.Random(request.seed).choice(host.cores())
    for worker in workers:
        worker.send("command", cpu=cpu, **_arguments(worker, request))
    timeout = sum(request.case_on(worker.side.role).timeout for worker in workers)
    return Reading([_values_in(reply, shares_core=True) for reply in receive_all(workers, timeout)])


def _run_between_speed_probes(workers: Sequence[Worker], request: ReadingRequest) -> Reading:
    """Run one side's command, and time the speed probe before and after, not to disturb it."""
    before = workers[0].host.paces(_SPEED_PROBES)
    reading = _run_in_turns(workers, request)
    after, [values] = workers[0].host.paces(_SPEED_PROBES), reading.values
    if values.get(CPU_TIME, values[TIME]) < WAITING_SHARE * values[TIME]:
        return reading  # it mostly waits, so the machine's speed matters little
    return Reading(reading.values, pace=statistics.fmean(map(statistics.median, (before, after))))


def _arguments(worker: Worker, request: ReadingRequest) -> dict[str, Any]:
    """Return the arguments of the `command` request for this worker's side."""
    case = request.case_on(worker.side.role)
    return {**invocation(case, worker.side), "counters": list(counter_metrics())}


def _values_in(reply: dict[str, Any], shares_core: bool = False) -> dict[Metric, float]:
    """Return the metrics of one run of a command, from the worker's reply."""
    run = Slice(*reply["slice"])
    seconds = (run.processor + run.others if shares_core else own_time(run)) / 1e9
    logged = logged_within_run(reply["logged"], run.elapsed / 1e9, seconds)
    values = {TIME: seconds, **logged_values(logged)}
    if reply["bytes"]:
        values[CPU_TIME] = (run.processor + run.others) / 1e9
        values[PEAK_MEMORY] = reply["bytes"]
    return values | counter_values(reply["counts"])


def _mean_values(runs: Sequence[dict[Metric, float]]) -> dict[Metric, float]:
    """Average each metric of the first run over all the runs that have it."""
    return {
        metric: statistics.fmean(run[metric] for run in runs if metric in run) for metric in runs[0]
    }


KIND = TimedCommand()
