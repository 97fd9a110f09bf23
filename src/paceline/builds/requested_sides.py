"""Turns the revisions and environments that a user named into the two sides' source trees."""

from paceline.builds.sides import PreparedSide, SideSource
from paceline.model.errors import UsageError
from paceline.model.progress import Progress
from paceline.model.results import ROLES, SideSummary
from paceline.model.shared_options import SideOptions
from paceline.sources.projects import Project
from paceline.sources.revisions import Revisions
from paceline.sources.trees import Tree, commit_tree, working_tree
from paceline.system.secrets import Redactor, looks_secret
from paceline.system.workspace import Workspace


def require_two_sides(options: SideOptions, command: str) -> None:
    """Raise `UsageError` unless the user named a base revision, or environments to compare."""
    if options.base is None and (options.head or not any((*options.pythons, *options.envs))):
        raise UsageError(
            f"nothing to compare with; name a revision, as in `paceline {command} main`, "
            "or two environments with --base-python and --head-python"
        )


def requested_trees(
    options: SideOptions, project: Project, workspace: Workspace, progress: Progress
) -> tuple[list[Tree], list[str]]:
    """Copy the trees of base and head into the workspace, and return them in that order.

    The Paceline-Accept trailers of the commits between the two are returned as well.
    """
    if options.base is None or project.git is None:
        return [working_tree(project, role, workspace) for role in ROLES], []
    revisions = Revisions(project.git, progress)
    head_commit = revisions.resolve(options.head or "HEAD")
    base_commit, behind = revisions.resolve_base(options.base, head_commit)
    if options.head is None:
        head = working_tree(project, "head", workspace)
    else:
        head = commit_tree(project, "head", options.head, head_commit, workspace)
    label = f"merge base with {options.base}" if behind else options.base
    base = commit_tree(project, "base", label, base_commit, workspace)
    return [base, head], revisions.accept_trailers(base_commit, head_commit)


def summarise_side(prepared: PreparedSide) -> SideSummary:
    """Return the description of a side that reports show."""
    return summarise_source(prepared.source, prepared.side.env, prepared.built is not None)


def summarise_source(source: SideSource, env: dict[str, str], built: bool = False) -> SideSummary:
    """Return the description of a side from its source, and the variables that it runs with."""
    hide = Redactor(env).text
    return SideSummary(
        label=source.tree.label,
        commit=source.tree.commit,
        python=source.interpreter.executable,
        python_version=source.interpreter.version,
        uncommitted=bool(source.tree.uncommitted),
        built=built,
        # Secrets are hidden, because reports are posted in public.
        env={key: "..." if looks_secret(key) else hide(value) for key, value in source.env.items()},
        threads={key: value for key, value in env.items() if key.endswith("_THREADS")},
    )
