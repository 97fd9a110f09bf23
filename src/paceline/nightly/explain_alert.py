"""`explain ALERT_ID`: profile the commits and the case that an alert is about."""

import dataclasses
import re
import time
from pathlib import Path
from typing import NamedTuple

from msgspec import structs

from paceline.gate.explain import explain, explain_trees
from paceline.history.alerts import find_alert
from paceline.model.alerts import Alert, Kind
from paceline.model.errors import UsageError
from paceline.model.explanations import Explanation
from paceline.model.options import ExplainOptions
from paceline.model.progress import Progress
from paceline.model.results import ROLES
from paceline.model.suites import built_in_suite_of
from paceline.model.units import format_change
from paceline.nightly.detect import analyse
from paceline.nightly.explanations import explainable_cases
from paceline.profiling.explainer import EXPLAINED_METRICS
from paceline.record.stores import open_store
from paceline.sources.projects import open_project
from paceline.sources.revisions import Revisions
from paceline.sources.trees import commit_tree_with_suite, working_tree
from paceline.store.backend import StoreError
from paceline.system.workspace import open_workspace

_ALERT_ID = re.compile(r"#\w+|[0-9a-fA-F]{3,}")
_NO_PROFILE = {
    Kind.SILENCE: "is about a testbed that stopped reporting, so there is nothing to profile",
    Kind.FAILURE: "is about a failure, so there is no time to explain; `paceline alerts` shows it",
    Kind.ENVIRONMENT: "is about a changed environment, not a commit; explain that with "
    "--base-python and --head-python",
    Kind.DEFINITION: "is about an edited benchmark, of which both sides would run one version",
}


class Subject(NamedTuple):
    """What to profile for an alert."""

    good: str
    bad: str
    case: str
    note: str


def explain_sides_or_alert(options: ExplainOptions) -> Explanation:
    """Explain the alert whose id is `options.base`, or else the two sides that the options name."""
    began, alert = time.monotonic(), _named_alert(options)
    if alert is None:
        return explain(options)
    subject, progress = subject_of(alert), options.progress or Progress()
    if not (options.keywords or options.regex or options.suites or options.models):
        suite = built_in_suite_of(subject.case)
        options = dataclasses.replace(options, suites=[suite] if suite else ())
    if not (options.keywords or options.regex):
        options = dataclasses.replace(options, keywords=[subject.case])
    project = open_project(Path(options.path), True, options.suite_request(), options.placement())
    assert project.git is not None
    commits = [Revisions(project.git, progress).resolve(c) for c in (subject.good, subject.bad)]
    with open_workspace(progress) as of_suite, open_workspace() as workspace:
        # Old commits may lack the benchmark, so they get today's, as in the nightly job.
        today = working_tree(project, "head", of_suite)
        trees = [
            commit_tree_with_suite(project, commit, today, workspace, role)
            for commit, role in zip(commits, ROLES, strict=True)
        ]
        found = explain_trees(options, project, trees, workspace)
    notes = subject.note, *found.notes
    return structs.replace(found, notes=notes, seconds=time.monotonic() - began)


def _named_alert(options: ExplainOptions) -> Alert | None:
    """Return the alert that `base` names. A revision of that name wins, unless it starts with #."""
    typed = options.base or ""
    is_meant = typed.startswith("#") or options.store is not None
    if options.head is not None or not _ALERT_ID.fullmatch(typed):
        if options.store is not None:
            raise UsageError(
                "--store is for an alert; name only its id, as `paceline alerts` has it"
            )
        return None
    git = open_project(Path(options.path), True).git
    if not is_meant and git and git.commit_of(typed):
        return None
    try:
        alerts = analyse(open_store(options.path, options.store, options.progress)).detection.alerts
    except StoreError:
        if is_meant:
            raise
        return None
    if is_meant or any(alert.id.startswith(typed.lower()) for alert in alerts):
        return find_alert(alerts, typed)
    return None  # it may be a commit that has yet to be fetched


def subject_of(alert: Alert) -> Subject:
    """Return the narrowest range that is known for an alert, and its worst case with a profile."""
    if why := _NO_PROFILE.get(alert.kind):
        raise UsageError(f"alert {alert.id} {why}")
    changes = [
        each
        for each in alert.standing
        if each.metric in EXPLAINED_METRICS and each.kind is not Kind.FAILURE
    ]
    blamed = [(each, case) for each in alert.culprits for case in explainable_cases(each)]
    if not (blamed or changes):
        raise UsageError(
            f"alert {alert.id} is about {alert.standing[0].metric}, and only time and peak memory "
            "can be explained"
        )
    good, bad, commits = alert.good, alert.bad, alert.commits
    if blamed:
        culprit, case = blamed[0]
        good, bad, commits = culprit.good, culprit.bad, culprit.commits
    else:
        case = changes[0].case or changes[0].name
    if not (good and bad):
        raise UsageError(f"the results of alert {alert.id} name no commits, so none can be built")
    note = f"Alert {alert.id} is about these commits."
    if seen := next((each for each in changes if each.case == case and each.ratio), None):
        size = format_change(seen.ratio or 1.0)
        note = f"Alert {alert.id} saw {size} for {case} on the testbed {seen.testbed}."
    if commits and commits > 1:
        note += f" Its range has {commits:,} commits, which `paceline bisect` can narrow down."
    return Subject(good, bad, case, note)
