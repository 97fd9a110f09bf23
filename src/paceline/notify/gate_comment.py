"""Posts the gate's result on a pull request: one comment for each job, edited in place."""

import re
from collections.abc import Collection

from paceline.model.errors import EXIT_OK, EXIT_REGRESSION, UsageError
from paceline.model.notifications import RenderedReport
from paceline.notify.ci_job import CiJob
from paceline.notify.errors import RefusedError
from paceline.notify.forge import Forge, Pull, Status, StatusState, Thread
from paceline.notify.github import GitHub
from paceline.report.alert_message import clipped
from paceline.report.markdown_parts import code
from paceline.store.files import stable_hash

_STATE_BY_EXIT_CODE: dict[int, StatusState] = {EXIT_OK: "success", EXIT_REGRESSION: "failure"}


def _marker(key: str) -> str:
    """Return the start of the hidden first line by which a job finds its own comment again."""
    return f"<!-- paceline report {stable_hash(key)[:16]} "


def _safe_link(job: CiJob) -> str:
    """Return the job's URL if it is safe to put into Markdown, and otherwise an empty string."""
    return job.link if re.fullmatch(r"https?://[\w.:/%~+=?&-]{1,500}", job.link) else ""


def comment_body(rendered: RenderedReport, job: CiJob, commit: str | None) -> str:
    """Return the comment's text: a hidden marker, the report, and a footer about the job.

    Only the marker's line is ever read back, and no text from the result is in it.
    """
    footer = [
        f"For commit {commit}" if commit else "",
        f"job {code(clipped(job.key))}" if job.key else "",
        f"[full report]({_safe_link(job)})" if _safe_link(job) else "",
    ]
    ending = " · ".join(filter(None, footer))
    return f"{_marker(job.key)}{commit or 'none'} -->\n{rendered.markdown}\n{ending}".rstrip()


def _find_pull(forge: Forge, job: CiJob) -> Pull | None:
    """Return the pull request that a job ran for, or None if there is none.

    Under `workflow_run` its number may come from a fork's artifact, so it must match the event.
    """
    if job.number is None:
        assert job.source is not None and job.commit and isinstance(forge, GitHub)
        pulls = forge.pulls_from(job.source, job.commit)
        return min(pulls, key=lambda pull: (pull.head != job.commit, -pull.number), default=None)
    try:
        pull = forge.pull(job.number)
    except RefusedError as refusal:
        if job.source is not None or refusal.status not in (403, 404):
            raise
        return Pull(job.number, job.commit or "")  # a token may see comments and nothing else
    if job.source and pull.source != job.source:
        raise UsageError(
            f"pull request {job.number} is not the one that the workflow ran for; leave out "
            "--pull-request"
        )
    return pull


def post_or_update_comment(
    forge: Forge, job: CiJob, rendered: RenderedReport, measured: Collection[str]
) -> tuple[str, str | None]:
    """Create or update the job's comment, unless the pull request has a newer commit.

    Return a sentence that says what was done, and the commit that the result is for. `measured` has
    the commits that the result may stand for, in case the job does not say.
    """
    pull = _find_pull(forge, job)
    if pull is None:
        return "Not posted: the workflow ran for no pull request.", job.commit
    where, thread = f"{forge.pull_request_term} {pull.number}", Thread("pull", str(pull.number))
    commit = job.commit or (pull.head if pull.head in measured else rendered.commit)
    outdated = f"Not posted: {where} has a newer commit than the one that was measured."
    if job.commit and job.commit != pull.head:
        return outdated, commit
    marker, body = _marker(job.key), comment_body(rendered, job, commit)
    try:
        earlier = forge.own_post(thread, marker)
    except RefusedError as refusal:
        if refusal.status != 404:
            raise
        raise UsageError(
            f"{forge.name} shows this token no {where}; check the number and the repository"
        ) from None
    if earlier is None:
        url = forge.create_once(thread, marker, "", body)
        return f"Commented on {where} {url}", commit
    if commit not in (None, pull.head) and earlier.body.startswith(f"{marker}{pull.head} "):
        return outdated, commit
    if earlier.body.strip() != body:
        forge.edit(pull.number, earlier, body)
    return f"Updated the comment on {where} {earlier.url}", commit


def gate_status(rendered: RenderedReport, job: CiJob, commit: str) -> Status:
    """Return the commit status that shows the gate's verdict."""
    context = "/".join(filter(None, ("paceline", clipped(job.key))))
    state = _STATE_BY_EXIT_CODE.get(rendered.exit_code, "error")
    return Status(commit, state, context, rendered.headline, _safe_link(job))
