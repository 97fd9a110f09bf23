"""From the revisions, interpreters and settings that a user named to the two sides' trees."""

from msgspec import Struct

from paceline.builds.sides import PreparedSide
from paceline.model.errors import UsageError
from paceline.model.progress import Progress
from paceline.model.results import ROLES, SideSummary
from paceline.sources.projects import Project
from paceline.sources.revisions import Revisions
from paceline.sources.trees import Tree, commit_tree, working_tree
from paceline.system.secrets import Redactor, looks_secret
from paceline.system.workspace import Workspace


class Request(Struct, frozen=True):
    base: str | None
    head: str | None
    pythons: tuple[str | None, str | None]
    envs: tuple[dict[str, str], dict[str, str]]
    command: str = "compare"

    def __post_init__(self) -> None:
        if self.base is None and (self.head or not any((*self.pythons, *self.envs))):
            raise UsageError(
                f"nothing to compare with; name a revision, as in `paceline {self.command} main`, "
                "or two environments with --base-python and --head-python"
            )


def requested_trees(
    request: Request, project: Project, workspace: Workspace, progress: Progress
) -> tuple[list[Tree], list[str]]:
    """Base's and head's, and the accepting trailers of the commits between them."""
    if request.base is None or project.git is None:
        return [working_tree(project, role, workspace) for role in ROLES], []
    revisions = Revisions(project.git, progress)
    head_commit = revisions.resolve(request.head or "HEAD")
    base_commit, behind = revisions.resolve_base(request.base, head_commit)
    if request.head is None:
        head = working_tree(project, "head", workspace)
    else:
        head = commit_tree(project, "head", request.head, head_commit, workspace)
    label = f"merge base with {request.base}" if behind else request.base
    base = commit_tree(project, "base", label, base_commit, workspace)
    return [base, head], revisions.accept_trailers(base_commit, head_commit)


def summarise(prepared: PreparedSide) -> SideSummary:
    source, env = prepared.source, prepared.side.env
    hide = Redactor(env).text
    return SideSummary(
        label=source.tree.label,
        commit=source.tree.commit,
        python=source.interpreter.executable,
        python_version=source.interpreter.version,
        uncommitted=bool(source.tree.uncommitted),
        built=prepared.built is not None,
        # Reports are posted in public.
        env={key: "..." if looks_secret(key) else hide(value) for key, value in source.env.items()},
        threads={key: value for key, value in env.items() if key.endswith("_THREADS")},
    )
