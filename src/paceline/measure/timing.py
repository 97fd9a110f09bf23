"""Times one case in workers that take turns."""

import contextlib
import math
import random
import statistics
import time
from collections.abc import Sequence
from typing import Any

from msgspec import Struct, structs

from paceline.measure.readings import Reading, Traits, logged_values
from paceline.measure.turns import Turns, Visit
from paceline.model.cases import Case
from paceline.model.metrics import (
    COMPILE_TIME,
    COMPUTE_TIME,
    FIRST_CALL,
    TAIL_LATENCY,
    TIME,
    Metric,
)
from paceline.stats.paired import calibration, rounds
from paceline.stats.paired.calibration import Plan
from paceline.stats.paired.rounds import Round
from paceline.system.worker_process import Worker, WorkerError, ask_all
from paceline.worker.protocol import Slice

_PROFILED_NS = 5e6
_MOST_PROFILED = 50
_SHARING_NS = 50e6  # a call that spans many of the kernel's turns
_TRIAL_CALLS = 3  # that the worker may make to see whether a call uses up its input
# A calibrated visit makes about so many calls, and takes at least so many seconds.
_CALIBRATED_CALLS, _CALIBRATED_SECONDS = 12, 1.0


class _Start(Struct, frozen=True):
    """What the set-ups and the first calls showed."""

    prepared: list[dict[str, Any]]  # each side's reply
    first: Round
    second: Round | None  # where the sides have made a second call already
    fresh: bool
    seconds: float  # that they took
    shared_core: int | None = None  # on which the sides make their second calls, at once


def time_case(workers: Sequence[Worker], visit: Visit) -> Reading:
    draw = random.Random(visit.seed)
    try:
        with Turns(workers, visit, draw) as turns:
            return _time(workers, visit, turns, draw)
    except WorkerError:
        for worker in workers:  # the other side still has its tear-down to run
            with contextlib.suppress(WorkerError):
                if worker.alive:
                    worker.ask("finish", visit.case.timeout)
        raise


def _time(workers: Sequence[Worker], visit: Visit, turns: Turns, draw: random.Random) -> Reading:
    case = visit.case
    turns.settle_in(visit.plan)
    start = _start(workers, visit, draw)
    if case.cold or any(each.get("cold") for each in start.prepared):
        reading = _cold(start)
    elif _is_coarse(start, visit):
        reading = _coarse(start, visit, turns)
    else:
        reading = _calibrated(workers, start, visit, turns)
    extras = [_extras(w, case, p, reading) for w, p in zip(workers, start.prepared, strict=True)]
    # Looking through every loaded file takes longer than timing an operator, or a coarse visit.
    subject = "" if case.steady else case.benchmark if reading.is_coarse else case.name
    for worker in workers:
        if visit.plan is None and subject not in worker.verified:
            worker.ask("verify", case.timeout)
            worker.verified.add(subject)
    logs = [logged_values(worker.ask("finish", case.timeout)["logged"]) for worker in workers]
    sides = zip(reading.values, extras, logs, strict=True)
    return structs.replace(
        reading,
        values=[timed | extra | log for timed, extra, log in sides],
        set_ups=[each["set_up"] / 1e9 for each in start.prepared],
        outputs=[each["outputs"] for each in start.prepared],
    )


def _start(workers: Sequence[Worker], visit: Visit, draw: random.Random) -> _Start:
    case, known, began = visit.case, visit.plan or visit.traits, time.monotonic()
    fresh = known.fresh if known else None if case.may_use_up and not case.cold else False
    seed = visit.seed if visit.inputs is None else visit.inputs
    terms = {"case": case.name, "seed": seed, "recipe": case.recipe, "fresh": fresh}
    order = draw.sample(workers, len(workers))
    replies = {
        each: each.ask("prepare", case.timeout, **terms, outputs=visit.inputs is not None)
        for each in order
    }
    prepared, seconds = [replies[worker] for worker in workers], time.monotonic() - began
    first = Round(1, tuple(Slice(*each["first"]) for each in prepared))
    start = _Start(prepared, first, None, bool(fresh), seconds)
    cpu = _core_to_share(workers, first, prepared, draw) if _is_coarse(start, visit) else None
    if fresh is not None:
        return _Start(prepared, first, None, fresh, seconds, cpu)
    timeout = _TRIAL_CALLS * case.timeout
    if cpu is not None:
        answers = ask_all(workers, "uses_up", len(workers) * timeout, cpu=cpu)
    else:
        replies = {each: each.ask("uses_up", timeout) for each in order}
        answers = [replies[worker] for worker in workers]
    if any(each["fresh"] for each in answers):  # both sides must be timed in one way
        ask_all(workers, "make_fresh", case.timeout)
        return _Start(prepared, first, None, True, seconds, cpu)
    pieces = [each["second"] for each in answers]
    second = Round(1, tuple(Slice(*each) for each in pieces)) if all(pieces) else None
    return _Start(prepared, first, second, False, seconds, cpu)


def _core_to_share(
    workers: Sequence[Worker], first: Round, prepared: Sequence[dict[str, Any]], draw: random.Random
) -> int | None:
    """For long calls that only compute. The kernel alternates them, which cancels the noise."""
    host = workers[0].host
    is_fit = (
        all(piece.elapsed > _SHARING_NS and rounds.runs_alone(piece) for piece in first.slices)
        and len(workers) > 1
        and host.can_share_a_core()
        and sum(each["peak"] for each in prepared) < (host.free_memory() or 0)
    )
    return draw.choice(host.cores()) if is_fit else None


def _is_coarse(start: _Start, visit: Visit) -> bool:
    """A visit with a slot is, unless it is the first and the slot has room to calibrate."""
    calls = sum(piece.elapsed for piece in start.first.slices) / 1e9
    needed = max(_CALIBRATED_SECONDS, _CALIBRATED_CALLS * (start.seconds if start.fresh else calls))
    return visit.slot is not None and (visit.traits is not None or visit.slot < needed)


def _cold(start: _Start) -> Reading:
    seconds = rounds.total_seconds([start.first])
    call_ns = max(1.0, *(float(piece.elapsed) for piece in start.first.slices))
    plan = Plan(call_ns, warmup=0, discard=0, period=0, alone=False, threaded=False)
    error = rounds.pair_error([start.first])
    return Reading([{TIME: each} for each in seconds], plan, error=error, is_cold=True)


def _coarse(start: _Start, visit: Visit, turns: Turns) -> Reading:
    """A few rounds, with no calibration. A long first call counts, once it is known as typical."""
    until = min(time.monotonic() - start.seconds + (visit.slot or 0.0), visit.deadline)
    is_typical = bool(visit.traits and visit.traits.first_is_typical)
    if start.shared_core is not None and not (is_typical and visit.first_call_suffices):
        taken = kept = [start.second or turns.round_on_one_core(start.shared_core)]
        is_typical, error = calibration.is_typical(start.first, taken), rounds.SHARED_CORE_ERROR
    else:
        taken = turns.sample_coarsely(start.first if is_typical else start.second, until)
        if visit.traits is None and (is_typical := calibration.is_typical(start.first, taken)):
            taken = [start.first, *taken]
        kept = rounds.undisturbed(taken) if len(taken) > 3 else taken
        error = rounds.pair_error(kept)
    one_round = sum(piece.elapsed - rounds.lost(piece) for piece in taken[-1].slices) / 1e9
    return Reading(
        [{TIME: each} for each in rounds.typical_seconds(kept)],
        error=error,
        traits=Traits(start.fresh, is_typical, one_round),
    )


def _calibrated(workers: Sequence[Worker], start: _Start, visit: Visit, turns: Turns) -> Reading:
    case, settings = visit.case, workers[0].side.suite_settings
    plan = next_plan = visit.plan or structs.replace(
        turns.calibrate_steady() if case.steady else turns.calibrate(visit), fresh=start.fresh
    )
    warming = turns.warm_up(visit.plan, settings.warmup if case.recipe else None)
    counted = case.recipe is not None and settings.runs is not None
    measured = turns.count(settings.runs or 1, visit) if counted else turns.measure(plan, visit)
    if visit.plan is not None and not case.steady:
        next_plan = calibration.revise(plan, warming, measured)

    # A slice with a rare slow call in it is the likeliest to be disturbed, so totals keep those.
    kept = rounds.undisturbed(measured)
    totals = rounds.total_seconds(kept if plan.threaded else measured)
    seconds = totals if plan.period or counted else rounds.typical_seconds(kept)
    values = [{TIME: each} for each in seconds]
    if case.is_built_in_model:
        for side, tail in zip(values, rounds.tail_seconds(measured), strict=True):
            side[TAIL_LATENCY] = tail
    paced = turns.paces and rounds.mostly_computes(kept)
    # An operator has no rare slow calls of its own, so its totals would only add noise.
    return Reading(
        values,
        next_plan,
        () if case.steady else totals,
        statistics.median(turns.paces) if paced else None,
        error=rounds.pair_error(kept, strays_count=False),
    )


def _extras(
    worker: Worker, case: Case, prepared: dict[str, Any], reading: Reading
) -> dict[Metric, float]:
    """What is measured besides the time."""
    found = {COMPILE_TIME: prepared["compile"]} if prepared["compile"] else {}
    # An operator is called as it is set up, so the first call after that is like any other.
    if not (case.steady or reading.is_cold):
        first = Slice(*prepared["first"])
        own = first._replace(timed=first.timed - prepared["collecting"])
        found[FIRST_CALL] = rounds.own_time(own) / 1e9
    if case.recipe is not None and worker.side.suite_settings.profiler and reading.plan:
        runs = min(_MOST_PROFILED, math.ceil(_PROFILED_NS / reading.plan.call_ns))
        seconds = worker.ask("profile", case.timeout, runs=runs)["seconds"]
        found |= {COMPUTE_TIME: seconds} if seconds > 0 else {}
    return found
