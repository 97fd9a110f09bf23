"""`report`: a saved result of the gate, or its shards as one, on its pull request."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec import structs

from paceline.config.notify import ForgeSettings
from paceline.config.settings import load_config
from paceline.formats.input_files import naming_if_out_of_memory
from paceline.gate.shards import merge
from paceline.model.errors import UsageError
from paceline.model.messages import Rendered
from paceline.model.results import Comparison
from paceline.notify.ci import Job, current_job
from paceline.notify.configured import FORGES
from paceline.notify.forge import Forge
from paceline.notify.gate_comment import comment_body, gate_status, keep_comment
from paceline.record.stores import Location
from paceline.report.saved import read_saved
from paceline.sources.projects import Project, open_project
from paceline.system.output_files import append_output

_SUMMARY_VARIABLE = "GITHUB_STEP_SUMMARY"


def load(files: Sequence[Location]) -> tuple[Comparison | str, bool]:
    """The result, or why there is none; and whether it was merged from shards."""
    saved = []
    for file in files:
        with naming_if_out_of_memory(file):
            saved.append((str(file), read_saved(Path(file))))
    only = saved[0][1]
    if len(saved) == 1 and (isinstance(only, str) or only.shard is None):
        return only, False
    return merge(saved), True


def add_to_summary(rendered: Rendered) -> None:
    if file := os.environ.get(_SUMMARY_VARIABLE):
        append_output(Path(file), f"\n{rendered.markdown}".encode())


def publish(
    rendered: Rendered,
    *,
    post: bool = True,
    status: bool = False,
    key: str | None = None,
    pull_request: int | None = None,
    dry_run: bool = False,
    path: Location = ".",
) -> Iterator[str]:
    """Lines that say what was done, each as soon as it is."""
    job = current_job(os.environ)
    job = structs.replace(job, key=key or job.key, number=pull_request or job.number)
    commit = job.commit or rendered.commit
    if dry_run:
        yield from _rehearsal(rendered, job, commit, post, status)
        return
    if post and job.number is None and job.source is None:
        raise UsageError("this job runs for no pull request; name one with --pull-request N")
    project = open_project(Path(path), needs_git=False)
    forge = _connect(job, project)
    with contextlib.closing(forge.api):
        if post:
            done, commit = keep_comment(forge, job, rendered, _measured(rendered, project))
            yield done
        if status:
            if commit is None:
                raise UsageError("neither the job nor the result names a commit for --status")
            forge.set_status(gate_status(rendered, job, commit))
            yield f"Set the status of {commit[:10]}."


def _rehearsal(
    rendered: Rendered, job: Job, commit: str | None, post: bool, status: bool
) -> Iterator[str]:
    if post:
        yield f"Would comment on {f'request {job.number}' if job.number else 'the pull request'}:"
        yield from comment_body(rendered, job, commit).splitlines()
    if status and commit:
        would = gate_status(rendered, job, commit)
        yield f"Would set {would.context} on {commit[:10]} to {would.standing}."


def _measured(rendered: Rendered, project: Project) -> list[str]:
    """Jenkins measures a merge of its own making, with the pull request's head as a parent."""
    if rendered.commit is None:
        return []
    listed = project.git and project.git.attempt("rev-parse", f"{rendered.commit}^@")
    parents = listed.split() if listed else []
    return [rendered.commit, *(parents if len(parents) > 1 else ())]


def _connect(job: Job, project: Project) -> Forge:
    notify = load_config(project.root).notify
    configured = [name for name in FORGES if getattr(notify, name)]
    name = job.forge or (configured[0] if len(configured) == 1 else None)
    if name is None:
        raise UsageError(
            "cannot tell where to post; set GITHUB_REPOSITORY or CI_PROJECT_ID, or add one of "
            "[notify.github] and [notify.gitlab] to the config"
        )
    settings = getattr(notify, name) or ForgeSettings()
    # The job's word goes first, since the config may be the pull request's own.
    repository, api_url = job.repository or settings.repository, job.api_url or settings.api_url
    return FORGES[name](structs.replace(settings, repository=repository, api_url=api_url))
