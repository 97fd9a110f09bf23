"""What a reader still sees of a report that is too long for a comment."""

import re

from msgspec import structs

from paceline.measure.verdict import worst_first
from paceline.model.results import Comparison, Result, SideSummary, Verdict
from paceline.notify.ci_job import current_job
from paceline.notify.gate_comment import comment_body
from paceline.report.saved import render_saved

RUN = {
    "GITHUB_ACTIONS": "true",
    "GITHUB_SERVER_URL": "https://github.example.invalid",
    "GITHUB_REPOSITORY": "org/lib",
    "GITHUB_RUN_ID": "9",
}


def result(name, ratio, verdict):
    plain = Result(name, {}, "time", verdict, ratio, case=name, base=1.0, head=ratio)
    return structs.replace(plain, better="lower", blocks=verdict is Verdict.REGRESSED)


def comment_on(results):
    side = SideSummary("side", "a" * 40, "python", "3.11")
    saved = Comparison(Verdict.REGRESSED, 1, tuple(worst_first(results)), side, side, 0.02, 600, 5)
    return comment_body(render_saved(saved), current_job(RUN), None)


def test_it_keeps_the_worst_rows_whole_and_links_to_the_rest():
    results = [result(f"op{n}", 1.1 + n / 1000, Verdict.REGRESSED) for n in range(3000)]
    body = comment_on(results)
    rows = re.findall(r"(?m)^\|.*`op(\d+)`.*\|$", body)
    assert len(rows) > 50 and [*map(int, rows)] == [*range(2999, 2999 - len(rows), -1)]
    assert f"|\n\n{3000 - len(rows):,} more did not fit" in body and len(body) < 65_536
    assert body.endswith("(https://github.example.invalid/org/lib/actions/runs/9)")


def test_a_large_but_noisy_slowdown_is_not_folded_away_with_the_unchanged():
    results = [result(f"op{n}", 1.0, Verdict.UNCHANGED) for n in range(3000)]
    body = comment_on([*results, result("noisy", 1.5, Verdict.INCONCLUSIVE)])
    assert re.search(r"`noisy`.*inconclusive.*\+50", body.partition("<details>")[0])
