"""The part of a nightly job that profiles the culprits of its testbed's open alerts."""

import functools
import time
from datetime import UTC, datetime

from msgspec import structs

from paceline.execution.commit_pairs import CommitBuildError, CommitPairRunner, first_line
from paceline.execution.engines import TaskContext
from paceline.history.records import INVESTIGATED
from paceline.measure.case_state import Focus
from paceline.measure.comparison import Terms, find_cases
from paceline.model.alerts import Culprit, State
from paceline.model.cases import Selection
from paceline.model.causes import Digest
from paceline.model.errors import MeasurementError, UsageError
from paceline.model.naming import TIERS
from paceline.model.runs import Annotation
from paceline.nightly.detect import Analysis, annotate
from paceline.profiling.explainer import EXPLAINED, Explainer, unexplained
from paceline.store.store import ProjectStore

_MOST_CULPRITS = 3  # of one alert, worst first
_LEAST_SECONDS, _MOST_SECONDS = 10.0, 300.0


def explain_alerts(
    opened: ProjectStore, bench: CommitPairRunner, analysis: Analysis, deadline: float
) -> int:
    """Each culprit is tried once, tonight or when there is time. Returns how many alerts were."""
    testbed, done = bench.testbed.name, 0
    for alert in analysis.detection.alerts:
        finding = alert.finding
        if not (alert.state is State.OPEN and finding and finding.finished):
            continue
        culprits = list(finding.culprits)
        for index, culprit in enumerate(culprits[:_MOST_CULPRITS]):
            left = min(_MOST_SECONDS, deadline - time.monotonic())
            if finding.testbed == testbed and not culprit.explanation and left > _LEAST_SECONDS:
                culprits[index] = structs.replace(
                    culprit, explanation=_digest(bench, culprit, left)
                )
        if tuple(culprits) != finding.culprits:
            explained = structs.replace(finding, culprits=tuple(culprits))
            now = datetime.now(UTC)
            annotate(
                opened,
                [Annotation(1, INVESTIGATED, now, alert.id, testbed=testbed, finding=explained)],
            )
            done += 1
    return done


def _digest(bench: CommitPairRunner, culprit: Culprit, most: float) -> Digest | None:
    """None for a failure or a logged metric, of which a profile says nothing."""
    measured = (s for s in culprit.slowdowns if s.metric in EXPLAINED and not s.logged_as)
    case = next((each.case for each in measured if each.head is not None), None)
    if case is None:
        return None
    selection, only = Selection((case,), None, TIERS[-1]), {case: Focus(EXPLAINED)}
    work = functools.partial(_profile, Terms(bench.suite.config, selection, only=only), most)
    try:
        return bench.once(culprit.good, culprit.bad, work)
    except (CommitBuildError, MeasurementError, UsageError) as error:
        return unexplained(case, first_line(error))


def _profile(terms: Terms, most: float, scene: TaskContext) -> Digest:
    base, head = scene.sides
    lineup, sides = find_cases(base, head, terms, scene.workspace, scene.progress)
    return Explainer(scene, lineup, sides).digest(lineup.states[0], most, with_flames=True)
