"""A part of a call, whether it is logged or a token, is never reported as longer than the call."""

import pytest
from projects import WIDE

from paceline.measure.parts import logged_within_calls, logged_within_run, results_within_wholes
from paceline.model.results import Result, Verdict
from paceline.stats.paired import tokens

DELAYED = (0.20, 0.26, 0.21, 0.30, 0.22)  # the wall times of a call that takes 0.172 s by itself


def entry(values, walls=DELAYED, metric="decode", unit="ms", **others):
    names = {"benchmark": "net", "metric": metric, "unit": unit}
    return {
        **names,
        "values": list(values),
        "slices": list(zip(values, walls, strict=False)),
        **others,
    }


def reported(*entries, seconds=0.172):
    fitted = logged_within_calls([[each] for each in entries], [seconds] * len(entries))
    return [value for [each] in fitted for value in each["values"]]


@pytest.mark.parametrize("names", [{}, {"metric": "decode_ms", "unit": ""}])
@pytest.mark.parametrize("share", [0.2, 0.9])
def test_a_logged_duration_loses_the_same_delays_as_its_call(share, names):
    assert reported(entry([1e3 * share * wall for wall in DELAYED], **names)) == pytest.approx(
        [172 * share]
    )


def test_each_side_keeps_its_own_share():
    sides = [entry([1e3 * share * wall for wall in DELAYED]) for share in (0.5, 0.9)]
    assert reported(*sides) == pytest.approx([86, 154.8])


@pytest.mark.parametrize(
    "logged",
    [
        entry([50] * 5),  # a constant
        entry([50, 49, 51, 50, 50]),  # by a clock that the delays do not reach
        entry([2e3 * wall for wall in DELAYED]),  # no part, such as the sum of all threads' times
        entry([900 * wall for wall in DELAYED], unit="items"),
        entry([wall / 100 for wall in DELAYED], metric="loss_min", unit=""),
        entry([190], walls=()),  # logged by the set-up
        entry([float("nan")] * 5),
    ],
)
def test_other_values_are_left_alone(logged):
    assert logged_within_calls([[logged]], [0.172]) == [[logged]]


def test_a_duration_that_a_delayed_command_logs_fits_into_its_time():
    [fitted] = logged_within_run([entry([190])], wall=0.2, seconds=0.172)
    assert fitted["values"] == pytest.approx([163.4])


def test_a_cold_call_that_was_logged_too_does_not_count(repo):
    benchmark = """
        import time, paceline

        @paceline.benchmark(memory=False)
        def serve():
            for _ in range(10_000):  # as a warm-up would, and more often than it is timed
                paceline.log_data("serve", "decode", 190, unit="ms")

            def call():
                began = time.perf_counter()
                sum(range(50_000))
                paceline.log_data("serve", "decode", 1e3 * (time.perf_counter() - began), unit="ms")

            return call
    """
    repo.commit({"benchmarks/bench_net.py": benchmark})
    run = repo.paceline("compare", "main", "--full", *WIDE)
    part, whole = run.result("serve", "decode"), run.result("serve")
    for (base, head), (whole_base, whole_head) in zip(
        part["readings"], whole["readings"], strict=False
    ):
        assert (
            whole_base / 2 < base / 1e3 <= whole_base * 1.000001
            and head / 1e3 <= whole_head * 1.000001
        )


def result(metric, base, head, **others):
    return Result("net", {}, metric, Verdict.UNCHANGED, head / base, base=base, head=head, **others)


@pytest.mark.parametrize(
    ("part", "values"),
    [
        (result("time_to_first_token", 0.19, 0.2), (0.1634, 0.172)),
        (
            result("decode", 190, 200, unit="ms", logged=True, readings=((160, 160), (190, 200))),
            (163.4, 172),
        ),
        (result("eta", 190, 200, unit="ms", logged=True, readings=((190, 200),)), (190, 200)),
        (result("load_time", 0.19, 0.2), (0.19, 0.2)),
    ],
)
def test_a_part_that_was_decided_in_slower_pairs_is_shown_within_its_whole(part, values):
    whole = result("time", 0.172, 0.172, readings=((0.172, 0.172),))
    same, fitted = results_within_wholes([whole, part])
    assert same == whole and fitted.ratio == part.ratio
    assert (fitted.base, fitted.head) == pytest.approx(values)


def test_a_step_that_is_always_slow_counts_and_a_disturbed_token_does_not():
    base = [[5000, 1000, 1000, 1000, 1000] for _ in range(9)]
    head = [[5000, 1000, 1000, 3000, 1000] for _ in range(9)]
    base[3][2] = 90_000
    assert [each.typical for each in tokens.later_tokens([base, head])] == pytest.approx(
        [1e-6, 1.5e-6], rel=0.01
    )
    assert [each.typical for each in tokens.first_tokens([base, head])] == pytest.approx(
        [5e-6, 5e-6]
    )


def test_a_tail_needs_twenty_values():
    calls = [[1000 * n, 1000] for n in range(1, 21)]
    assert tokens.first_tokens([calls])[0].tail == pytest.approx(19e-6)
    assert tokens.first_tokens([calls[:19]])[0].tail is None


def test_tokens_are_fitted_into_the_call_without_changing_the_sides_ratio():
    firsts, laters = [tokens.Latencies(4, None)] * 2, [tokens.Latencies(n, None) for n in (2, 4)]
    assert tokens.share_that_fits(firsts, laters, 4, wholes=[9, 16]) == pytest.approx(0.9)
    assert tokens.share_that_fits(firsts, [], 1, wholes=[5, 5]) == 1
