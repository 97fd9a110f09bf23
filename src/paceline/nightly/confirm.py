"""The part of a nightly job that confirms and bisects its testbed's open alerts."""

import time
from datetime import UTC, datetime

from paceline.execution.commit_pairs import CommitPairRunner, first_line
from paceline.history.records import INVESTIGATED
from paceline.model.alerts import Alert, Finding, Outcome, State
from paceline.model.errors import UsageError
from paceline.model.runs import Annotation
from paceline.nightly.detect import Analysis, annotate
from paceline.nightly.investigation import Question, first_parents, investigate
from paceline.sources.revisions import Revisions
from paceline.store.store import ProjectStore

_MOST_CHANGES = 50  # of one alert, worst first
_SHARED_AMONG = 3  # no alert gets less than this part of the time that is left


def investigate_alerts(
    opened: ProjectStore, bench: CommitPairRunner, analysis: Analysis, deadline: float
) -> int:
    """Newest first. Each finding is stored at once. Returns how many there are."""
    testbed = bench.testbed.name
    wanted = [
        alert
        for alert in analysis.detection.alerts
        if alert.state is State.OPEN
        and not alert.is_older_than(opened.config.notify.max_age, analysis.detection.latest)
        and alert.good
        and alert.bad
        and any(change.testbed == testbed and not change.recovered for change in alert.changes)
        and not analysis.records[alert.id].is_settled_on(testbed)
    ]
    for done, alert in enumerate(wanted):
        now = time.monotonic()
        if now >= deadline:
            return done
        bench.progress.stage(f"Alert {alert.id}: {alert.changes[0].name}")
        own_deadline = now + (deadline - now) / min(len(wanted) - done, _SHARED_AMONG)
        finding = _investigate(bench, analysis, alert, own_deadline)
        note = Annotation(
            1, INVESTIGATED, datetime.now(UTC), alert.id, testbed=testbed, finding=finding
        )
        annotate(opened, [note])
    return len(wanted)


def _investigate(
    bench: CommitPairRunner, analysis: Analysis, alert: Alert, deadline: float
) -> Finding:
    git, testbed = bench.project.git, bench.testbed.name
    assert git is not None and alert.good and alert.bad
    only: dict[str, set[str]] = {}
    changes = [each for each in alert.changes if each.testbed == testbed and not each.recovered]
    for change in changes[:_MOST_CHANGES]:
        only.setdefault(change.case, set()).add(change.metric)
    revisions = Revisions(git, bench.progress)
    earlier = [f for f in analysis.records[alert.id].findings_for(testbed)[-1:] if not f.finished]

    def between(good: str, bad: str) -> Finding:
        try:
            commits = first_parents(git, revisions, *map(revisions.resolve, (good, bad)))
        except UsageError as error:
            return Finding(Outcome.UNMEASURABLE, good, bad, testbed, reason=first_line(error))
        known = earlier[0].probes if earlier else ()
        return investigate(bench, commits, Question(only=only), deadline, known)

    ends = (earlier[0].good, earlier[0].bad) if earlier else (alert.good, alert.bad)
    finding = between(*ends)
    good, bad = analysis.leeway[alert.id]
    if finding.outcome is Outcome.NOT_REPRODUCED and good and bad and (good, bad) != ends:
        wider = between(good, bad)
        return wider if wider.outcome is Outcome.CONFIRMED or not wider.finished else finding
    return finding
