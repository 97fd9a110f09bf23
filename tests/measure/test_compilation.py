"""How compilation is scheduled and judged, on the simulated machine."""

import pytest
from simulated import Workload, play

from paceline.measure.case_plan import MAIN_TASK, CasePlan, Task
from paceline.measure.case_state import CaseState
from paceline.measure.kinds.compilation import KIND
from paceline.measure.outcomes import results_of
from paceline.measure.readings import Reading
from paceline.model.cases import Case
from paceline.model.metrics import (
    COMPILE_TIME,
    FIRST_CALL,
    GRAPH_BREAKS,
    RECOMPILATIONS,
    SPEEDUP,
    TIME,
    threshold_for,
)
from paceline.model.results import ROLES, Verdict

COMPILING = Task(extra=KIND)


def case(compiler="inductor"):
    return Case("net", {}, memory=False, compilers=dict.fromkeys(ROLES, (compiler,)))


def compilations(played):
    return sum(event.kind == "Compilation" for event in played.events)


def state_after(*readings, compiler="inductor", thresholds=None):
    """Return the state after readings, each of which is a task and the pairs of its metrics."""
    state = CaseState(CasePlan(case(compiler), case(compiler), {"*": 0.02, **(thresholds or {})}))
    for task, pairs, *events in readings:
        values = [{metric: pair[side] for metric, pair in pairs.items()} for side in (0, 1)]
        state.record(task, Reading(values, events=events), 1)
    return state


def result_of(state, metric):
    [found] = [each for each in results_of(state, ()) if each.metric == metric.name]
    return found


@pytest.mark.parametrize("metric", [GRAPH_BREAKS, RECOMPILATIONS], ids=lambda each: each.name)
@pytest.mark.parametrize(
    ("counts", "verdict", "code"),
    [
        ((0, 1), Verdict.REGRESSED, 1),
        ((200, 201), Verdict.REGRESSED, 1),
        ((3, 3), Verdict.UNCHANGED, 0),
        ((1, 0), Verdict.IMPROVED, 0),
    ],
)
def test_one_pair_decides_a_count(metric, counts, verdict, code):
    played = play([Workload(case(), others={metric: counts})], 600)
    result = played.result("net", metric.name)
    assert (result.verdict, (result.base, result.head), result.exact) == (verdict, counts, True)
    assert (played.exit_code, compilations(played)) == (code, 1)


def test_only_a_threshold_that_names_a_count_lets_it_grow():
    reading = COMPILING, {GRAPH_BREAKS: (10, 11)}
    for thresholds, blocks in [({"*": 0.5}, True), ({"graph_breaks": 0.5}, False)]:
        assert result_of(state_after(reading, thresholds=thresholds), GRAPH_BREAKS).blocks is blocks
    assert threshold_for("graph_breaks", False, {"*": 0.5}) < 1e-5  # as `check` and alerts ask


def test_a_doubled_compile_time_blocks_and_a_lost_speedup_alone_does_not():
    doubled = play([Workload(case(), others={COMPILE_TIME: (5, 10)})], 600)
    assert doubled.exit_code == 1 and doubled.result("net", "compile_time").blocks
    assert play([Workload(case(), others={SPEEDUP: (3, 1)})], 600).exit_code == 0


def test_a_case_that_compiles_nothing_is_not_read_for_it():
    assert compilations(play([Workload(Case("net", {}))], 600)) == 0


def test_only_the_events_that_one_side_lacks_are_named():
    old, moved, new = ("a.py:3: old", "x"), ("a.py:4: old", "x"), ("a.py:9: print", "y")
    fewer, more = {GRAPH_BREAKS: [old]}, {GRAPH_BREAKS: [moved, new]}
    added = state_after((COMPILING, {GRAPH_BREAKS: (1, 2)}, fewer, more))
    assert result_of(added, GRAPH_BREAKS).reason == "new at a.py:9: print"
    removed = state_after((COMPILING, {GRAPH_BREAKS: (2, 1)}, more, fewer))
    assert result_of(removed, GRAPH_BREAKS).reason == "gone at a.py:9: print"


def test_a_confirmed_first_call_is_kept_while_the_compilation_is_only_suspected():
    timed = [(MAIN_TASK, {TIME: (1e-3, 1e-3), FIRST_CALL: (5, 10)})] * 12
    compiled = COMPILING, {COMPILE_TIME: (5, 10)}
    assert result_of(state_after(*timed, compiled), FIRST_CALL).blocks
    blocking = [r.metric for r in results_of(state_after(*timed, *[compiled] * 12), ()) if r.blocks]
    assert blocking == ["compile_time"]


def test_timing_starts_warm_once_nothing_else_needs_a_cold_start():
    timed, compiled = (
        (MAIN_TASK, {TIME: (1, 1), FIRST_CALL: (5, 5)}),
        (COMPILING, {COMPILE_TIME: (4, 4)}),
    )
    slow_start = MAIN_TASK, {TIME: (1, 1), FIRST_CALL: (5, 20)}
    assert state_after(timed, compiled).may_start_warm
    assert not state_after(timed).may_start_warm
    assert not state_after(slow_start, compiled).may_start_warm
    assert not state_after(timed, compiled, compiler="inductor on a GPU").may_start_warm


def test_a_compilation_that_cannot_be_read_is_reported_and_blocks_nothing():
    state = state_after((MAIN_TASK, {TIME: (1, 1)}))
    state.record(COMPILING, Reading([{}, {}], unmeasured={RECOMPILATIONS: "it crashed"}), 1)
    result = result_of(state, RECOMPILATIONS)
    assert (result.verdict, result.reason, result.blocks) == (
        Verdict.INCONCLUSIVE,
        "it crashed",
        False,
    )
    assert COMPILING not in state.tasks()
