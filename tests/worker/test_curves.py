import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from paceline.measure.readings import logged_values
from paceline.worker import logged
from paceline.worker.logged import log_data

EXPECTED = {
    "last": lambda values: values[-1],
    "min": min,
    "max": max,
    "mean": np.mean,
    "median": np.median,
    "p5": lambda values: np.percentile(values, 5),
    "p99.9": lambda values: np.percentile(values, 99.9),
}


@pytest.fixture(scope="module", autouse=True)
def as_in_a_worker():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(logged, "_entries", {})
        yield


def judged():
    return {metric.name: value for metric, value in logged_values(logged.drain()).items()}


@given(st.lists(st.floats(-1e6, 1e6), min_size=1))
def test_each_summary_is_numpys_and_has_a_name_of_its_own(values):
    for value in values:
        for summary in EXPECTED:
            log_data("net", "loss", value, summary=summary)
    expected = {f"loss_{name}".removesuffix("_last"): f(values) for name, f in EXPECTED.items()}
    assert judged() == pytest.approx(expected, abs=1e-6)


def test_the_highest_step_counts_whatever_the_order_and_its_repeats_give_their_median():
    for step, value in [(2, 1), (9, 5), (3, 100), (9, 6), (9, 70), (0, 200)]:
        log_data("net", "loss", value, step=np.int64(step))
    assert judged() == {"loss": 6}


def test_a_long_curve_keeps_its_end():
    for step in range(150_000):
        log_data("net", "loss", step, step=step)
        log_data("net", "loss", step, summary="p90")
    assert judged() == {"loss": 149_999, "loss_p90": pytest.approx(135_000, rel=0.01)}


@pytest.mark.parametrize("summary", [None, "last", "max", "p50"])
def test_a_value_that_is_not_finite_fails_the_metric_however_late_it_comes(summary):
    for value in [*range(10_001), math.nan, 1]:
        log_data("net", "loss", value, summary=summary)
    assert [math.isnan(value) for value in judged().values()] == [True]


def test_the_direction_follows_from_the_name_without_its_summary():
    log_data("net", "step_ms", 1, summary="p95")
    [metric] = logged_values(logged.drain())
    assert (metric.name, metric.better) == ("step_ms_p95", "lower")


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        (
            {"summary": "best"},
            "last, min, max, mean, median or a percentile such as p95, not 'best'",
        ),
        ({"summary": "p100"}, "not 'p100'"),
        ({"summary": min}, "not <built-in"),
        ({"step": "one"}, "step must be one number, not str"),
        ({"step": math.inf}, "step must be a finite number"),
        ({"step": 1}, "both with and without a step"),
    ],
)
def test_a_mistake_is_named(keywords, message):
    log_data("net", "loss", 1)
    with pytest.raises((TypeError, ValueError), match=message):
        log_data("net", "loss", 1, **keywords)
    assert judged() == {"loss": 1}
