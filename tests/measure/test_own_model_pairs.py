"""Which pairs a model of the user's own gets, once its first readings are in."""

from paceline.measure.case_plan import MAIN_TASK, CasePlan
from paceline.measure.case_state import CaseState
from paceline.measure.readings import Reading
from paceline.model.cases import Case
from paceline.model.metrics import LOAD_TIME, TIME
from paceline.model.results import Verdict

CASE = Case("model.net", recipe={"suite": "model", "model": "0"})


def with_loads(*seconds):
    """Return a model whose calls are as fast on both sides, and whose head loaded in these times."""
    state = CaseState(CasePlan(CASE, CASE, {"*": 0.02}, is_full=True))
    for each in seconds:
        state.record(MAIN_TASK, Reading([{TIME: 1, LOAD_TIME: 10}, {TIME: 1, LOAD_TIME: each}]), 1)
    return state


def test_an_undecided_load_time_gets_more_pairs_but_not_without_end():
    assert with_loads(5, 20, 5, 20).open_metrics(MAIN_TASK) == [LOAD_TIME]
    assert with_loads(10, 10.1, 9.9, 10).open_metrics(MAIN_TASK) == []
    assert with_loads(*[3, 30] * 5).open_metrics(MAIN_TASK) == []


def test_a_pair_that_only_loads_does_not_keep_a_check_from_reopening_the_time():
    state = with_loads(5, 20, 5, 20)
    state.record(MAIN_TASK, Reading([{LOAD_TIME: 10}] * 2, is_partial=True), 1)
    assert state.trials[TIME].verdict is Verdict.UNCHANGED
    state.record(MAIN_TASK, Reading([{TIME: 1}, {TIME: 3}]), 1, check=True)
    assert TIME in state.open_metrics(MAIN_TASK)
