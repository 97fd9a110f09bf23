"""Fetches the benchmark suites that the config takes from other repositories, and caches them."""

import re
from collections.abc import Collection, Mapping
from pathlib import Path

from msgspec import structs

from paceline.config.repositories import Repository
from paceline.config.settings import load_config
from paceline.model.errors import MeasurementError, UsageError
from paceline.model.progress import Progress
from paceline.model.suite_folders import SuiteFolder, folder_key
from paceline.sources.checkouts import export_commit
from paceline.sources.git import Git, GitError
from paceline.sources.suite_layout import read_layout
from paceline.sources.trees import Tree
from paceline.system.folders import digest, remove_path
from paceline.system.secrets import redact
from paceline.system.workspace import Workspace
from paceline.worker.protocol import OWN

_FETCH_SECONDS = 600
_BRANCHES_AND_TAGS = ("+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*")
_CREDENTIALS = re.compile(r"(?<=://)[^/\s]*@|\?[^\s']*")
_TO_LAST_AT = re.compile(r"(?<=://)(?!/)\S*@")  # a password may have been pasted in with a slash
_DEFAULT_BRANCH = "paceline/default"  # stands for the other repository's HEAD
# A branch is resolved once in a process, so that a bisection measures with one suite throughout.
_resolved_commits: dict[tuple[Path, str], str] = {}


def export_suite_repositories(
    repositories: Mapping[str, Repository],
    tree: Tree,
    packages: Collection[str],
    workspace: Workspace,
    progress: Progress,
) -> dict[str, SuiteFolder]:
    """Copy each repository's suite next to the side's tree, and return its folders by key.

    A repository that cannot be used gives a folder that has a `problem` and no files.
    """
    folders: dict[str, SuiteFolder] = {}
    for prefix, repository in repositories.items():
        target = tree.snapshot.with_name("repositories") / prefix
        try:
            _export_repository(repository, tree, target, workspace, progress)
            folders |= _find_suite_folders(target / repository.path, packages, f"{prefix}.")
        except (MeasurementError, UsageError) as error:
            where = f"{repository.url} at {repository.revision}"
            problem = _without_secrets(f"cannot use repositories.{prefix}, {where}: {error}")
            folders[folder_key(f"{prefix}.", OWN)] = SuiteFolder(
                target, {}, prefix=f"{prefix}.", problem=problem
            )
    return folders


def _without_secrets(text: str) -> str:
    """Remove credentials, query strings and Paceline's secrets from a text that has URLs in it."""
    return redact(_CREDENTIALS.sub("", _TO_LAST_AT.sub("", text)))


def _export_repository(
    repository: Repository, tree: Tree, target: Path, workspace: Workspace, progress: Progress
) -> None:
    """Write the repository's files at its configured revision into `target`."""
    url = repository.url
    if ":" not in url.partition("/")[0]:
        url = str((tree.checkout / tree.prefix / Path(url).expanduser()).resolve())
    # Without the credentials, which change, and which the cache must not keep.
    with workspace.entry("repositories", digest(_CREDENTIALS.sub("", url))) as folder:
        git, key = Git(folder), (folder, repository.revision)
        if not (folder / "HEAD").exists():
            git.run("init", "--quiet", "--bare", "--template=")
            git.run("symbolic-ref", "HEAD", f"refs/heads/{_DEFAULT_BRANCH}")
        if key not in _resolved_commits or not git.commit_of(_resolved_commits[key]):
            _resolved_commits[key] = _resolve_revision(git, url, repository.revision, progress)
        remove_path(target)
        export_commit(git, _resolved_commits[key], target, workspace)


def _resolve_revision(git: Git, url: str, revision: str, progress: Progress) -> str:
    """Return the commit that a revision names, fetching into the cached clone as needed.

    A hash or a tag is fetched only once. A branch is brought up to date if the remote answers.
    """
    known = git.commit_of(revision)
    if known and (known.startswith(revision) or git.commit_of(f"refs/tags/{revision}")):
        return known
    progress.stage(f"Fetching {_without_secrets(url)}")
    try:
        _fetch(
            git,
            url,
            *_BRANCHES_AND_TAGS,
            *[f"+HEAD:refs/heads/{_DEFAULT_BRANCH}"] * (revision == "HEAD"),
        )
        if not git.commit_of(revision):  # on no branch, as a pull request's commit is
            _fetch(git, url, f"+{revision}:refs/{revision.removeprefix('refs/')}")
    except GitError as error:
        if known is None:
            is_missing = re.search("find remote ref|not our ref|unadvertised", str(error))
            raise (
                UsageError("it has no such revision; correct `revision`") if is_missing else error
            ) from None
        progress.warn(
            _without_secrets(f"{url} does not answer, so {revision} is used as last fetched")
        )
    found = git.commit_of(revision)
    if found is None:
        raise UsageError("that revision is not a commit; name a branch, a tag or a commit")
    return found


def _fetch(git: Git, url: str, *refspecs: str) -> None:
    options = ("--quiet", "--no-write-fetch-head", "--end-of-options")
    git.call("fetch", *options, url, *refspecs, timeout=_FETCH_SECONDS)


def _find_suite_folders(
    root: Path, packages: Collection[str], prefix: str
) -> dict[str, SuiteFolder]:
    """Return the benchmark folders of an exported repository; raise `UsageError` if none."""
    if not root.is_dir():
        raise UsageError("it has no such `path`; name a folder of that repository")
    config = load_config(root)
    for folder in (config.benchmarks, "."):  # the repository may be nothing but the suite
        layout = read_layout(root, structs.replace(config, benchmarks=folder), suite_only=True)
        if layout.has_files:
            return layout.folders_at(root, packages, prefix)
    raise UsageError("it holds no benchmark; `path` can name the folder that does")
