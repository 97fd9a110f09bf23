"""The `bisect` command: find the commit that caused a slowdown."""

import dataclasses
import time
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from msgspec import structs

from paceline.execution.commit_pairs import CommitPairRunner
from paceline.execution.engine_choice import open_engine_for
from paceline.history.alert_records import INVESTIGATED
from paceline.model.alerts import Bisection, Finding, Outcome, State
from paceline.model.errors import EXIT_NOT_MEASURED, EXIT_OK, MeasurementError
from paceline.model.naming import TIERS
from paceline.model.options import BisectOptions
from paceline.model.runs import Annotation
from paceline.model.units import parse_duration
from paceline.nightly.bisect_range import Question, first_parents, investigate
from paceline.nightly.detect import Analysis, analyse, analyse_and_record, store_annotations
from paceline.record.stores import open_store_for
from paceline.sources.commits import describe_commit
from paceline.sources.revisions import Revisions
from paceline.sources.trees import working_tree
from paceline.store.backend import StoreError
from paceline.store.store import ProjectStore
from paceline.system.workspace import open_workspace


def bisect(options: BisectOptions) -> Bisection:
    """Confirm that `bad` is worse than `good`, find the commits that caused it, and update alerts.

    Raises `PacelineError` for wrong input, or when an end of the range cannot be measured.
    """
    began, good, bad = time.monotonic(), options.good, options.bad
    project_store = open_store_for(options, needs_git=True)
    project = project_store.project
    assert project.git is not None
    config = structs.replace(project_store.config, **options.config_overrides())
    seconds = config.nightly.budget if options.budget is None else parse_duration(options.budget)
    selection = options.selection(TIERS[-1] if options.keywords or options.regex else config.tier)
    question = Question(selection, None if options.metric is None else [options.metric])
    revisions = Revisions(project.git, project_store.store.progress)
    commits = first_parents(project.git, revisions, revisions.resolve(good), revisions.resolve(bad))
    with (
        open_engine_for(options, project_store) as engine,
        open_workspace(engine.progress) as workspace,
    ):
        deadline = began + seconds + engine.lock_machine(workspace)
        suite = dataclasses.replace(working_tree(project, "head", workspace), config=config)
        runner = CommitPairRunner(engine, suite)
        finding = investigate(runner, commits, question, deadline, restart=options.restart)
    if finding.outcome is Outcome.UNMEASURABLE:
        raise MeasurementError(f"cannot compare {good} with {bad}: {finding.reason}")

    worst = next(iter(finding.culprits), None)
    described = worst and describe_commit(project.git, worst.commit)
    author = None
    if worst and described:
        author = worst.people[0].name if worst.people else described.author
    decided = finding.finished and finding.outcome is not Outcome.UNDECIDED
    # Finding nothing at a looser threshold than the one that raised an alert does not refute it.
    settles_alerts = decided and (bool(worst) or config.threshold <= project_store.config.threshold)
    return Bisection(
        commit=worst.commit if worst else None,
        author=author,
        ratio=worst.slowdowns[0].ratio if worst else None,
        outcome=finding.outcome,
        good=worst.good if worst else finding.good,
        bad=worst.bad if worst else finding.bad,
        culprits=finding.culprits,
        reason=worst.reason if worst else finding.reason,
        finished=finding.finished,
        exit_code=EXIT_OK if decided else EXIT_NOT_MEASURED,
        alerts=_update_alerts(project_store, commits, question, finding) if settles_alerts else (),
        seconds=time.monotonic() - began,
    )


def _update_alerts(
    project_store: ProjectStore, commits: Sequence[str], question: Question, finding: Finding
) -> tuple[str, ...]:
    """Store the finding on the open alerts that it covers, and return the settled ids.

    A store that fails only causes a warning.
    """
    try:
        if not project_store.store.list():
            return ()
        annotations = list(
            _annotations_for_alerts(analyse_and_record(project_store), commits, question, finding)
        )
        problem = store_annotations(project_store, annotations).problem if annotations else None
        settled = [annotation.target for annotation in annotations]
        if settled and not finding.culprits:  # other testbeds may keep an alert open
            alerts = analyse(project_store).detection.alerts
            settled = [a.id for a in alerts if a.id in settled and a.state is State.DISMISSED]
    except StoreError as error:
        settled, problem = [], str(error)
    if problem:
        project_store.store.progress.warn(
            f"the alerts in {project_store.store.address} are not updated: {problem}"
        )
    return tuple(settled)


def _annotations_for_alerts(
    analysis: Analysis, commits: Sequence[str], question: Question, finding: Finding
) -> Iterator[Annotation]:
    """Yield an annotation with the finding for each open alert whose worst change it covers."""
    positions: dict[str | None, int] = {commit: position for position, commit in enumerate(commits)}
    for alert in analysis.detection.alerts:
        if alert.state is not State.OPEN or not {alert.good, alert.bad} <= positions.keys():
            continue
        worst = alert.changes[0]
        earliest, latest = analysis.widest_range(analysis.placed[alert.id][0])
        if not question.selection.names(worst.case):
            continue
        if worst.metric not in (question.metrics or [worst.metric]):
            continue
        culprits = tuple(
            culprit
            for culprit in finding.culprits
            if positions[culprit.bad] > positions.get(earliest, 0)
            and positions[culprit.good] < positions.get(latest, len(commits))
            and culprit.affects(worst.case)
        )
        # A machine that shows no slowdown speaks only for its own testbed.
        if culprits or (
            finding.outcome is Outcome.NOT_REPRODUCED and finding.testbed in alert.testbeds
        ):
            of_alert = structs.replace(finding, culprits=culprits)
            yield Annotation(1, INVESTIGATED, datetime.now(UTC), alert.id, finding=of_alert)
