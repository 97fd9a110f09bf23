"""Confirms a step between two commits, and bisects it."""

from collections.abc import Collection, Sequence

from msgspec import Struct, structs

from paceline.execution.commit_pairs import CommitPairRunner
from paceline.history.bisection import FoundRange, OutOfTime, SearchResult, search_commits
from paceline.model.alerts import Culprit, Finding, Outcome, Probe
from paceline.model.cases import Selection
from paceline.model.errors import UsageError
from paceline.model.units import plural
from paceline.nightly.bisection_journal import open_journal
from paceline.nightly.probing import Prober, Targets
from paceline.sources.authors import summarise_range
from paceline.sources.commits import describe_commit
from paceline.sources.git import Git
from paceline.sources.revisions import Revisions
from paceline.store.files import stable_hash


class Question(Struct, frozen=True):
    """Which cases and metrics to investigate: those in `only`, or else any that are selected."""

    selection: Selection = Selection()
    metrics: Collection[str] | None = None
    only: Targets = {}


def first_parents(git: Git, revisions: Revisions, good: str, bad: str) -> list[str]:
    """Return the commits to bisect: `good`, and then the first-parent line up to `bad`."""
    commits = revisions.commits_in_range(f"{good}..{bad}")
    if good == bad:
        raise UsageError("GOOD and BAD are the same commit; name one before the step and one after")
    if not commits:
        raise UsageError(f"{bad[:10]} comes before {good[:10]}; name the older commit first")
    if git.try_run("merge-base", "--is-ancestor", good, bad) is None:
        raise UsageError(
            f"{good[:10]} is not an ancestor of {bad[:10]}; start from their merge base, or use "
            "`paceline compare`"
        )
    # Where the good commit came in by a merge, the commits beside it are not after it.
    after = set(git.run("rev-list", "--ancestry-path", f"{good}..{bad}", "--").split())
    return [good, *(commit for commit in commits if commit in after)]


def investigate(
    runner: CommitPairRunner,
    commits: Sequence[str],
    question: Question,
    deadline: float,
    known: Sequence[Probe] = (),
    restart: bool = False,
) -> Finding:
    """Confirm that the last commit is worse than the first, and search for the culprits.

    Measurements are kept in a journal, so an unfinished search resumes unless `restart` is set.
    `known` are the measurements of an earlier try, perhaps on another machine.
    """
    suite, testbed = runner.suite, runner.testbed
    files = sorted(suite.suite_files.items())
    settings = structs.replace(suite.config, budget=0.0)
    key = stable_hash(commits[0], commits[-1], testbed.name, testbed.environment, files, settings)
    with open_journal(key, known) as journal:
        if restart:
            journal.discard()
        if journal.probes:
            count = plural(len(journal.probes), "measurement")
            runner.progress.stage(f"Resuming, with {count} of this range already made")
        prober = Prober(runner, commits, deadline, journal)
        try:
            first = prober.ends(question.selection, question.metrics, question.only)
            found = search_commits(len(commits) - 1, first, prober)
        except OutOfTime:
            found = SearchResult(Outcome.UNDECIDED, reason="the budget ended first", finished=False)
        if found.finished:
            journal.discard()
    assert runner.project.git is not None
    reasons = {Outcome.NOT_REPRODUCED: f"not reproduced on {testbed.name}: {found.reason}"}
    return Finding(
        found.outcome,
        commits[0],
        commits[-1],
        testbed.name,
        tuple(_describe_culprit(runner.project.git, commits, each) for each in found.found),
        reasons.get(found.outcome, found.reason),
        found.finished,
        tuple(journal.probes.values()),
        found.good_fails,
    )


def _describe_culprit(git: Git, commits: Sequence[str], found: FoundRange) -> Culprit:
    """Return the commit or range that a search found, with its subject and authors."""
    good, bad = commits[found.good], commits[found.bad]
    span, described = summarise_range(git, good, bad), describe_commit(git, bad)
    return Culprit(
        good,
        bad,
        bad if found.bad - found.good == 1 else None,
        found.slowdowns,
        found.bad - found.good,
        described.subject if described else "",
        span.people if span else (),
        found.reason,
    )
