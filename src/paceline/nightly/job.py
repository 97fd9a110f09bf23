"""The `nightly` command: measure, detect, confirm, bisect, explain, notify, and publish.

Each stage stores what it has done and starts from what the store holds, so a job may be killed at
any point and run again. It has no shards, because a single job has to choose the reference commit
and send the messages.
"""

import contextlib
import time
from collections.abc import Iterator
from pathlib import Path

from paceline.execution.commit_pairs import CommitPairRunner
from paceline.execution.engine_choice import open_engine_for
from paceline.model.alerts import State
from paceline.model.command_results import NightlyResult
from paceline.model.devices import DeviceError
from paceline.model.errors import EXIT_NOT_MEASURED, EXIT_OK, ClusterError, MeasurementError
from paceline.model.options import NightlyOptions
from paceline.model.units import parse_duration, plural
from paceline.nightly.confirm import investigate_alerts
from paceline.nightly.detect import analyse_and_record
from paceline.nightly.explanations import explain_alerts
from paceline.nightly.notify import send_alerts
from paceline.nightly.runs import NightlyRuns
from paceline.nightly.site import check_destination, write_site
from paceline.nightly.weekly_search import search_last_week
from paceline.record.stores import open_store_for
from paceline.sources.trees import working_tree
from paceline.store.rows import summarise_run
from paceline.system.workspace import open_workspace

_MEASURING_SHARE = 0.95  # of the budget; the rest is for the messages and the dashboard


def nightly(options: NightlyOptions) -> NightlyResult:
    """Run every stage of the nightly job, and return what it did.

    A stage that fails is listed among the result's problems, and the later ones still run. Raises
    `PacelineError` for wrong input.
    """
    began = time.monotonic()
    project_store = open_store_for(options, needs_git=True)
    project, config, store = project_store.project, project_store.config, project_store.store
    seconds = config.nightly.budget if options.budget is None else parse_duration(options.budget)
    selection = options.selection(default_tier="nightly")
    out = project.root / config.nightly.site if options.site is None else Path(options.site)
    check_destination(out, project_store)
    problems: list[str] = []

    with (
        open_engine_for(options, project_store) as engine,
        open_workspace(store.progress) as workspace,
    ):
        deadline = began + _MEASURING_SHARE * seconds + engine.lock_machine(workspace)
        runner = CommitPairRunner(engine, working_tree(project, "head", workspace))
        if runner.suite.has_tracked_edits:
            store.progress.warn(
                "commits are measured without your edits, except those to benchmarks"
            )
        runs = NightlyRuns(project_store, runner, selection)
        with _collect_errors(problems, MeasurementError, ClusterError, OSError):
            commits = options.commits or config.nightly.commits
            runs.measure(seconds, commits, options.reference, options.repin)
        analysis = initial = analyse_and_record(project_store)
        investigated = True  # if the cluster fails half way, some findings may be stored
        with _collect_errors(problems, ClusterError, DeviceError):
            investigated = investigate_alerts(project_store, runner, initial, deadline) > 0
        if investigated:
            analysis = analyse_and_record(project_store)
        with _collect_errors(problems, ClusterError, DeviceError):
            if explain_alerts(project_store, runner, analysis, deadline):
                analysis = analyse_and_record(project_store)
        hunt = None
        if selection.tier == "weekly" and config.hunt.weekly and not selection.asks_for_names:
            with _collect_errors(problems, ClusterError):
                hunt = search_last_week(runner, config.hunt, deadline, runs.notes)

    notified = send_alerts(project_store, analysis.detection, dry_run=options.dry_run)
    if notified.sent:  # so that the alerts say who has been told
        analysis = analyse_and_record(project_store)
    site_folder = None
    with _collect_errors(problems, MeasurementError, OSError):
        write_site(project_store, analysis, out)
        site_folder = str(out)
    delivery = store.send_waiting()
    for run in runs.runs.values():
        if run.failures and run.commit_hash == runner.suite.commit:
            problems.append(f"{plural(len(run.failures), 'case')} failed: {run.failures[0].reason}")
    was_open = {alert.id for alert in initial.detection.alerts if alert.state is State.OPEN}
    failed = problems or delivery.waiting or notified.exit_code
    return NightlyResult(
        exit_code=EXIT_NOT_MEASURED if failed else EXIT_OK,
        testbed=runner.testbed.name,
        reference=runs.reference,
        runs=tuple(summarise_run(key, run) for key, run in runs.runs.items()),
        alerts=tuple(
            alert
            for alert in analysis.detection.alerts
            if alert.state is State.OPEN or alert.id in was_open
        ),
        notified=notified,
        site=site_folder,
        delivery=delivery,
        problems=tuple(problems),
        notes=(*dict.fromkeys(runs.notes), *analysis.detection.notes),
        seconds=time.monotonic() - began,
        hunt=hunt,
    )


@contextlib.contextmanager
def _collect_errors(problems: list[str], *kinds: type[Exception]) -> Iterator[None]:
    """Add these kinds of error to `problems` instead of raising them.

    Yesterday's alerts still have to go out when today's commit cannot be measured.
    """
    try:
        yield
    except kinds as error:
        problems.append(str(error))
