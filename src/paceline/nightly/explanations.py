"""Profiles the commits that a nightly job has blamed for its testbed's open alerts."""

import functools
import time
from collections.abc import Iterator
from datetime import UTC, datetime

from msgspec import structs

from paceline.execution.commit_pairs import CommitBuildError, CommitPairRunner, summarise_error
from paceline.execution.engines import TaskContext
from paceline.history.alert_records import INVESTIGATED
from paceline.impact.sides import find_differences
from paceline.measure.case_plan import MeasurementGoal
from paceline.measure.comparison import ComparisonSettings, find_cases
from paceline.model.alerts import Culprit, State
from paceline.model.cases import Selection
from paceline.model.causes import Digest
from paceline.model.errors import MeasurementError, UsageError
from paceline.model.naming import TIERS
from paceline.model.runs import Annotation
from paceline.nightly.detect import Analysis, store_annotations
from paceline.profiling.explainer import EXPLAINED_METRICS, Explainer, unexplained
from paceline.store.store import ProjectStore

_MOST_CULPRITS = 3  # of one alert, worst first
_LEAST_SECONDS, _MOST_SECONDS = 10.0, 300.0


def explain_alerts(
    store: ProjectStore, runner: CommitPairRunner, analysis: Analysis, deadline: float
) -> int:
    """Explain and store the culprits that have no explanation yet. Return the number of alerts.

    Each culprit is tried once, tonight or on a later night that has time.
    """
    testbed, done = runner.testbed.name, 0
    for alert in analysis.detection.alerts:
        finding = alert.finding
        if not (alert.state is State.OPEN and finding and finding.finished):
            continue
        culprits = list(finding.culprits)
        for index, culprit in enumerate(culprits[:_MOST_CULPRITS]):
            left = min(_MOST_SECONDS, deadline - time.monotonic())
            if finding.testbed == testbed and not culprit.explanation and left > _LEAST_SECONDS:
                culprits[index] = structs.replace(
                    culprit, explanation=_explain_culprit(runner, culprit, left)
                )
        if tuple(culprits) != finding.culprits:
            explained = structs.replace(finding, culprits=tuple(culprits))
            now = datetime.now(UTC)
            store_annotations(
                store,
                [Annotation(1, INVESTIGATED, now, alert.id, testbed=testbed, finding=explained)],
            )
            done += 1
    return done


def explainable_cases(culprit: Culprit) -> Iterator[str]:
    """Yield the cases whose time or memory a culprit made worse, the worst first."""
    measured = (s for s in culprit.slowdowns if s.metric in EXPLAINED_METRICS and not s.logged_as)
    return (each.case for each in measured if each.head is not None)


def _explain_culprit(
    runner: CommitPairRunner, culprit: Culprit, most_seconds: float
) -> Digest | None:
    """Profile the culprit's first slower case, and return a digest of the explanation.

    Return None if it only broke a case or moved a logged metric, of which a profile says nothing.
    """
    case = next(explainable_cases(culprit), None)
    if case is None:
        return None
    selection, only = (
        Selection((case,), None, TIERS[-1]),
        {case: MeasurementGoal(EXPLAINED_METRICS)},
    )
    work = functools.partial(
        _profile, ComparisonSettings(runner.suite.config, selection, only=only), most_seconds
    )
    try:
        return runner.run_on_one(culprit.good, culprit.bad, work)
    except (CommitBuildError, MeasurementError, UsageError) as error:
        return unexplained(case, summarise_error(error))


def _profile(settings: ComparisonSettings, most_seconds: float, context: TaskContext) -> Digest:
    """Find the one selected case on the task's two sides, and explain it."""
    base, head = context.sides
    differences = find_differences(base, head, context.workspace.cache)
    plan, sides = find_cases(base, head, settings, context.workspace, context.progress)
    explainer = Explainer(context, plan, sides, differences)
    return explainer.digest(plan.states[0], most_seconds, with_flames=True)
