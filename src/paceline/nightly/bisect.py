"""`bisect`: find the commit behind a step."""

import dataclasses
import time
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from msgspec import structs

from paceline.execution.commit_pairs import CommitPairRunner
from paceline.execution.engine_choice import engine_for
from paceline.gate.terms import config_overrides
from paceline.history.records import INVESTIGATED
from paceline.model.alerts import WHOLE_TREE, Bisection, Finding, Outcome, State
from paceline.model.cases import Selection, as_tuple
from paceline.model.errors import EXIT_FINE, EXIT_NOT_MEASURED, MeasurementError
from paceline.model.naming import TIERS
from paceline.model.placement import Placement
from paceline.model.progress import Progress
from paceline.model.runs import Annotation
from paceline.model.suites import request_suites
from paceline.model.units import parse_duration
from paceline.nightly.detect import Analysis, analyse_and_record, annotate
from paceline.nightly.investigation import Question, first_parents, investigate
from paceline.record.stores import Location, open_store
from paceline.sources.commits import describe_commit
from paceline.sources.revisions import Revisions
from paceline.sources.trees import working_tree
from paceline.store.backend import StoreError
from paceline.store.store import ProjectStore
from paceline.system.workspace import open_workspace


def bisect(
    good: str,
    bad: str,
    *,
    path: Location = ".",
    store: Location | None = None,
    testbed: str | None = None,
    python: str | None = None,
    keywords: Sequence[str] = (),
    metric: str | None = None,
    level: str | None = None,
    tier: str | None = None,
    suites: Sequence[str] = (),
    dtype: str | None = None,
    ctx: str | None = None,
    imports: Sequence[str] = (),
    threshold: str | float | None = None,
    budget: str | float | None = None,
    restart: bool = False,
    engine: str | None = None,
    address: str | None = None,
    target: str | None = None,
    progress: Progress | None = None,
) -> Bisection:
    """Raises `PacelineError` for wrong input, or when an end of the range cannot be measured."""
    began = time.monotonic()
    request = request_suites(suites, dtype, ctx, imports=as_tuple(imports))
    opened = open_store(path, store, progress, True, request, Placement(engine, address, target))
    project, progress = opened.project, opened.log.progress
    assert project.git is not None
    config = structs.replace(opened.config, **config_overrides(threshold, None))
    deadline = began + (config.nightly.budget if budget is None else parse_duration(budget))
    selection = Selection(
        as_tuple(keywords), level, tier or (TIERS[-1] if keywords else config.tier)
    )
    question = Question(selection, None if metric is None else [metric])
    revisions = Revisions(project.git, progress)
    commits = first_parents(project.git, revisions, revisions.resolve(good), revisions.resolve(bad))
    with engine_for(opened, testbed, python) as chosen, open_workspace() as workspace:
        deadline += chosen.take_turn(workspace)
        suite = dataclasses.replace(working_tree(project, "head", workspace), config=config)
        finding = investigate(
            CommitPairRunner(chosen, suite), commits, question, deadline, restart=restart
        )
    if finding.outcome is Outcome.UNMEASURABLE:
        raise MeasurementError(f"cannot compare {good} with {bad}: {finding.reason}")

    worst = next(iter(finding.culprits), None)
    named = worst and describe_commit(project.git, worst.commit)
    decided = finding.finished and finding.outcome is not Outcome.UNDECIDED
    # A looser threshold than the one that raised an alert says nothing against it.
    counts = decided and (bool(worst) or config.threshold <= opened.config.threshold)
    return Bisection(
        commit=worst.commit if worst else None,
        author=(worst.people[0].name if worst.people else named.author)
        if worst and named
        else None,
        ratio=worst.slowdowns[0].ratio if worst else None,
        outcome=finding.outcome,
        good=worst.good if worst else finding.good,
        bad=worst.bad if worst else finding.bad,
        culprits=finding.culprits,
        reason=worst.reason if worst else finding.reason,
        finished=finding.finished,
        exit_code=EXIT_FINE if decided else EXIT_NOT_MEASURED,
        alerts=_tell_alerts(opened, commits, question, finding) if counts else (),
        seconds=time.monotonic() - began,
    )


def _tell_alerts(
    opened: ProjectStore, commits: Sequence[str], question: Question, finding: Finding
) -> tuple[str, ...]:
    try:
        if not opened.log.list():
            return ()
        notes = list(_notes(analyse_and_record(opened), commits, question, finding))
        problem = annotate(opened, notes).problem if notes else None
    except StoreError as error:
        notes, problem = [], str(error)
    if problem:
        opened.log.progress.warn(f"the alerts in {opened.log.address} are not updated: {problem}")
    return tuple(note.target for note in notes)


def _notes(
    analysis: Analysis, commits: Sequence[str], question: Question, finding: Finding
) -> Iterator[Annotation]:
    """For the open alerts whose worst change this experiment has covered."""
    places: dict[str | None, int] = {commit: place for place, commit in enumerate(commits)}
    for alert in analysis.detection.alerts:
        if alert.state is not State.OPEN or not {alert.good, alert.bad} <= places.keys():
            continue
        worst, (earliest, latest) = alert.changes[0], analysis.leeway[alert.id]
        if not question.selection.names(worst.case):
            continue
        if worst.metric not in (question.metrics or [worst.metric]):
            continue
        culprits = tuple(
            culprit
            for culprit in finding.culprits
            if places[culprit.bad] > places.get(earliest, 0)
            and places[culprit.good] < places.get(latest, len(commits))
            and any(each.case in (worst.case, WHOLE_TREE) for each in culprit.slowdowns)
        )
        if culprits or finding.outcome is Outcome.NOT_REPRODUCED:
            own = structs.replace(finding, culprits=culprits)
            yield Annotation(1, INVESTIGATED, datetime.now(UTC), alert.id, finding=own)
