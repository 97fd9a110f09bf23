"""The commands that an alert's page offers."""

import shlex
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from paceline.config.settings import Config
from paceline.model.alerts import Alert, Change, Culprit, Finding, Kind, Outcome, Slowdown, State
from paceline.model.causes import Digest
from paceline.report.reproduction import alert_command
from paceline.site.alerts import AlertPages


@pytest.mark.parametrize(
    ("case", "suite"),
    [
        ("torch.ops.add[scale=0.5]", "torch.ops"),
        ("bench_lib.parse", None),
        ("torch.bench_lib.parse", None),  # from another repository, with that prefix
        ("numpy", None),
    ],
)
def test_they_name_the_suite_of_a_built_in_case_and_no_other(case, suite):
    good, bad, now = "a" * 40, "b" * 40, datetime.now(UTC)
    change = Change(case, {}, "time", "box", 2.0, good, bad, now, case=case)
    culprit = Culprit(good, bad, bad, (Slowdown(case, "time"),), explanation=Digest(case, "Slow"))
    finding = Finding(Outcome.CONFIRMED, good, bad, "box", (culprit,))
    alert = Alert("3fa9", Kind.STEP, State.OPEN, good, bad, now, (change,), (), finding=finding)
    [shown] = AlertPages(SimpleNamespace(grids=[]), []).detail(alert)["finding"]["culprits"]
    for command in (shown["explanation"]["command"], alert_command(alert, Config())):
        words = shlex.split(command)
        assert (words[words.index("--suite") + 1] if "--suite" in words else None) == suite
