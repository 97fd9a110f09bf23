"""The wording of the progress, and when a log gets a line. The clock is simulated."""

import io

import pytest

from paceline.builds.step_runner import latest_output
from paceline.model.progress import STEADY, Forecast
from paceline.model.units import format_estimate
from paceline.report.progress_display import ProgressDisplay
from paceline.report.status import Status


class Log:
    """A display on a stream that is no terminal, with its timer played by `sleep`."""

    def __init__(self):
        self.now, self.times, self._stream = 0.0, [], io.StringIO()
        self.display = ProgressDisplay(self._stream, is_live=False, clock=lambda: self.now)
        self._due = 1.0

    @property
    def lines(self):
        return self._stream.getvalue().splitlines()

    def sleep(self, seconds):
        end = self.now + seconds
        while self._due <= end:
            self.now, before = self._due, len(self.lines)
            self._due += self.display.tick()
            self.times += [self.now] * (len(self.lines) - before)
        self.now = end


def test_a_log_is_never_silent_for_long_and_never_flooded():
    log = Log()
    log.display.stage("Building head")
    log.sleep(3600)
    gaps = [later - earlier for earlier, later in zip([0, *log.times], log.times, strict=False)]
    assert min(gaps) >= 15 and max(gaps) <= 26 and log.times[-1] > 3570
    assert log.lines[:2] == ["Building head", "Building head: 15 s so far"]


def test_quick_work_adds_nothing_to_a_log_however_often_it_reports():
    log = Log()
    for done in range(1000):
        log.display.step("Indexing")
        log.display.measuring(done, 1000, "file")
        log.sleep(0.01)
    assert log.lines == []


def test_a_long_wait_is_named_while_it_lasts():
    log = Log()
    log.display.step("Measuring", Forecast(most_seconds=90))
    log.display.measuring(1, 4, "bench.load")
    with log.display.waiting(lambda: "the set-up on head"):
        log.sleep(16)
    log.sleep(15)
    assert log.lines == [
        "Measuring: 1 of 4 done, 15 s so far, at most 1 min 20 s left | "
        "bench.load: 15 s in the set-up on head",
        "Measuring: 1 of 4 done, 30 s so far, at most 1 min left | bench.load",
    ]


def test_nothing_is_shown_while_the_command_waits_for_the_user():
    log = Log()
    log.display.idle()
    log.sleep(600)
    log.display.step("Timing")
    log.sleep(20)
    assert log.lines == ["Timing: 15 s so far"]


def test_news_leaves_the_step_as_it_is():
    log = Log()
    log.display.step("Deciding")
    log.display.announce("Confirmed a regression")
    log.sleep(16)
    assert log.lines == ["Confirmed a regression", "Deciding: 15 s so far"]


def test_output_of_the_project_stays_text():
    status = Status("::error::x", 0, subject="a\x1b[31m\nb", detail="##[group]\x1b]0;title\x07")
    for line in (status.log_line(1), *status.terminal_lines(1, 80)):
        assert line.isprintable() and not line.startswith("::") and "##[" not in line


def test_a_build_that_outlasts_the_last_one_promises_nothing():
    status = Status("Building", 0, Forecast(last_seconds=280))
    assert status.time_left(45) == "about 4 min left, going by last time"
    assert status.time_left(281) == "longer than last time (4 min 40 s)"


def advanced(forecast, seconds):
    status = Status("Measuring", 0, forecast)
    for second in range(seconds + 1):
        status.advance(second / 100, f"{second} of 100 done", "case", second)
    return status


def test_a_pace_is_extrapolated_only_where_it_is_steady_and_has_been_seen():
    assert advanced(STEADY, 50).time_left(50) == "about 50 s left"
    assert advanced(STEADY, 50).time_left(100) == "about 1 min 40 s left"  # it has stalled
    assert advanced(STEADY, 2).time_left(2) == advanced(Forecast(), 50).time_left(50) == ""
    assert advanced(Forecast(None, 70, True), 50).time_left(50) == "at most 20 s left"
    assert advanced(Forecast(None, 70), 50).time_left(75) == ""


@pytest.mark.parametrize("seconds", [0.01, 9.9, 12, 61, 181, 5399, 5401, 30000])
def test_an_estimate_is_never_rounded_down(seconds):
    words, units = format_estimate(seconds).split(), {"s": 1, "min": 60, "h": 3600}
    shown = sum(float(n) * units[unit] for n, unit in zip(words[::2], words[1::2], strict=True))
    assert seconds <= shown <= max(1, 1.5 * seconds)


def test_live_lines_fit_any_width_and_keep_the_count_and_the_time_left():
    status = advanced(STEADY, 50)
    status.subject, status.detail = "行列" * 40, "round 2"
    for width in range(130):
        first, second = status.terminal_lines(50, width)
        assert len(first) <= width and len(second) + sum(c in "行列" for c in second) <= width
        assert width < 31 or ("50 of 100 done" in first and "50 s left" in first)
        assert width < 21 or second.endswith("round 2")


@pytest.mark.parametrize(
    ("output", "shown"),
    [
        ("", ""),
        ("one\n  two  \n\n", "two"),
        ("[1/9] cc a.c\n[2/9] cc b.c", "[2/9] cc b.c"),
        ("[ 40%] cc b.c\nb.c: warning", "[ 40%] b.c: warning"),
        ("[3/3] Cythonizing a.pyx\ngcc a.c", "gcc a.c"),
    ],
)
def test_a_builds_step_count_outlasts_its_warnings(output, shown):
    assert latest_output(output) == shown
