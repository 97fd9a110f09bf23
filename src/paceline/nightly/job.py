"""`nightly`: measure, store, detect, confirm, bisect, explain, notify, and rebuild the dashboard.

Each stage stores what it has done and starts from what the store holds, so a job may be killed at
any point and run again.
"""

import contextlib
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from paceline.execution.commit_pairs import CommitPairRunner
from paceline.execution.engine_choice import engine_for
from paceline.model.alerts import State
from paceline.model.cases import Selection, as_tuple
from paceline.model.devices import DeviceError
from paceline.model.errors import EXIT_FINE, EXIT_NOT_MEASURED, ClusterError, MeasurementError
from paceline.model.naming import TIERS
from paceline.model.nights import Night
from paceline.model.placement import Placement
from paceline.model.progress import Progress
from paceline.model.suites import request_suites
from paceline.model.units import parse_duration, plural
from paceline.nightly.confirm import investigate_alerts
from paceline.nightly.detect import analyse_and_record
from paceline.nightly.explanations import explain_alerts
from paceline.nightly.notify import notify_of
from paceline.nightly.runs import NightRuns
from paceline.nightly.site import check_destination, write_site
from paceline.record.stores import Location, open_store
from paceline.sources.trees import working_tree
from paceline.store.rows import summary_of
from paceline.system.workspace import open_workspace

_UNTIL_MESSAGES = 0.95  # of the budget


def nightly(
    *,
    path: Location = ".",
    store: Location | None = None,
    testbed: str | None = None,
    python: str | None = None,
    keywords: Sequence[str] = (),
    level: str | None = None,
    tier: str | None = None,
    suites: Sequence[str] = (),
    dtype: str | None = None,
    ctx: str | None = None,
    imports: Sequence[str] = (),
    budget: str | float | None = None,
    commits: int | None = None,
    reference: str | None = None,
    repin: bool = False,
    site: Location | None = None,
    dry_run: bool = False,
    engine: str | None = None,
    address: str | None = None,
    target: str | None = None,
    progress: Progress | None = None,
) -> Night:
    """`dry_run` only holds the messages back. Raises `PacelineError` for wrong input."""
    began = time.monotonic()
    request = request_suites(suites, dtype, ctx, imports=as_tuple(imports))
    opened = open_store(path, store, progress, True, request, Placement(engine, address, target))
    project, config, progress = opened.project, opened.config, opened.log.progress
    seconds = config.nightly.budget if budget is None else parse_duration(budget)
    selection = Selection(as_tuple(keywords), level, tier or TIERS[1])
    out = project.root / config.nightly.site if site is None else Path(site)
    check_destination(out, opened)
    problems: list[str] = []

    with engine_for(opened, testbed, python) as chosen, open_workspace() as workspace:
        deadline = began + _UNTIL_MESSAGES * seconds + chosen.take_turn(workspace)
        bench = CommitPairRunner(chosen, working_tree(project, "head", workspace))
        if bench.suite.has_tracked_edits:
            progress.warn("commits are measured without your edits, but with edited benchmarks")
        runs = NightRuns(opened, bench, selection)
        with _going_on(problems, MeasurementError, ClusterError, OSError):
            runs.measure(seconds, commits or config.nightly.commits, reference, repin)
        analysis = first = analyse_and_record(opened)
        investigated = True  # for all we know, where the cluster fails half way
        with _going_on(problems, ClusterError, DeviceError):
            investigated = investigate_alerts(opened, bench, first, deadline) > 0
        if investigated:
            analysis = analyse_and_record(opened)
        with _going_on(problems, ClusterError, DeviceError):
            if explain_alerts(opened, bench, analysis, deadline):
                analysis = analyse_and_record(opened)

    notified = notify_of(opened, analysis.detection, dry_run=dry_run)
    if notified.sent:  # so that the alerts say who has been told
        analysis = analyse_and_record(opened)
    written = None
    with _going_on(problems, MeasurementError, OSError):
        write_site(opened, analysis, out)
        written = str(out)
    delivery = opened.log.send_waiting()
    for run in runs.runs.values():
        if run.failures and run.commit_hash == bench.suite.commit:
            problems.append(f"{plural(len(run.failures), 'case')} failed: {run.failures[0].reason}")
    was_open = {alert.id for alert in first.detection.alerts if alert.state is State.OPEN}
    failed = problems or delivery.waiting or notified.exit_code
    return Night(
        exit_code=EXIT_NOT_MEASURED if failed else EXIT_FINE,
        testbed=bench.testbed.name,
        reference=runs.reference,
        runs=tuple(summary_of(key, run) for key, run in runs.runs.items()),
        alerts=tuple(
            alert
            for alert in analysis.detection.alerts
            if alert.state is State.OPEN or alert.id in was_open
        ),
        notified=notified,
        site=written,
        delivery=delivery,
        problems=tuple(problems),
        notes=(*dict.fromkeys(runs.notes), *analysis.detection.notes),
        seconds=time.monotonic() - began,
    )


@contextlib.contextmanager
def _going_on(problems: list[str], *kinds: type[Exception]) -> Iterator[None]:
    """Yesterday's alerts still have to go out when today's commit cannot be measured."""
    try:
        yield
    except kinds as error:
        problems.append(str(error))
