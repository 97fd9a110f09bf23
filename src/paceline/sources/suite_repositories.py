"""Brings in the suites that other repositories hold, by way of the cache."""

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
from paceline.sources.layouts import read_layout
from paceline.sources.trees import Tree
from paceline.system.folders import digest, remove
from paceline.system.secrets import redact
from paceline.system.workspace import Workspace
from paceline.worker.protocol import OWN

_FETCH_SECONDS = 600
_ALL = ("+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*")
_CREDENTIALS = re.compile(r"(?<=://)[^/\s]*@|\?[^\s']*")
_TO_LAST_AT = re.compile(r"(?<=://)(?!/)\S*@")  # a password may have been pasted in with a slash
_DEFAULT_BRANCH = "paceline/default"  # stands for the other repository's HEAD
# A branch stays where it was first seen, so that one bisection measures with one suite.
_seen: dict[tuple[Path, str], str] = {}


def place_repositories(
    repositories: Mapping[str, Repository],
    tree: Tree,
    packages: Collection[str],
    workspace: Workspace,
    progress: Progress,
) -> dict[str, SuiteFolder]:
    """Each side gets copies of its own, beside its snapshot."""
    folders: dict[str, SuiteFolder] = {}
    for prefix, repository in repositories.items():
        target = tree.snapshot.with_name("repositories") / prefix
        try:
            _export(repository, tree, target, workspace, progress)
            folders |= _folders(target / repository.path, packages, f"{prefix}.")
        except (MeasurementError, UsageError) as error:
            where = f"{repository.url} at {repository.revision}"
            problem = _public(f"cannot use repositories.{prefix}, {where}: {error}")
            folders[folder_key(f"{prefix}.", OWN)] = SuiteFolder(
                target, {}, prefix=f"{prefix}.", problem=problem
            )
    return folders


def _public(text: str) -> str:
    return redact(_CREDENTIALS.sub("", _TO_LAST_AT.sub("", text)))


def _export(
    repository: Repository, tree: Tree, target: Path, workspace: Workspace, progress: Progress
) -> None:
    url = repository.url
    if ":" not in url.partition("/")[0]:
        url = str((tree.checkout / tree.prefix / Path(url).expanduser()).resolve())
    # Without the credentials, which change, and which the cache must not keep.
    with workspace.entry("repositories", digest(_CREDENTIALS.sub("", url))) as folder:
        git, key = Git(folder), (folder, repository.revision)
        if not (folder / "HEAD").exists():
            git.run("init", "--quiet", "--bare", "--template=")
            git.run("symbolic-ref", "HEAD", f"refs/heads/{_DEFAULT_BRANCH}")
        if key not in _seen or not git.commit_of(_seen[key]):
            _seen[key] = _resolve(git, url, repository.revision, progress)
        remove(target)
        export_commit(git, _seen[key], target, workspace)


def _resolve(git: Git, url: str, revision: str, progress: Progress) -> str:
    """A hash or a tag is fetched once. A branch is brought up to date, if that is possible."""
    known = git.commit_of(revision)
    if known and (known.startswith(revision) or git.commit_of(f"refs/tags/{revision}")):
        return known
    progress.stage(f"Fetching {_public(url)}")
    try:
        _fetch(git, url, *_ALL, *[f"+HEAD:refs/heads/{_DEFAULT_BRANCH}"] * (revision == "HEAD"))
        if not git.commit_of(revision):  # on no branch, as a pull request's commit is
            _fetch(git, url, f"+{revision}:refs/{revision.removeprefix('refs/')}")
    except GitError as error:
        if known is None:
            lacks = re.search("find remote ref|not our ref|unadvertised", str(error))
            raise UsageError("it has no such revision") if lacks else error from None
        progress.warn(_public(f"{url} does not answer, so {revision} is as last fetched"))
    found = git.commit_of(revision)
    if found is None:
        raise UsageError("that revision is not a commit")
    return found


def _fetch(git: Git, url: str, *refspecs: str) -> None:
    options = ("--quiet", "--no-write-fetch-head", "--end-of-options")
    git.call("fetch", *options, url, *refspecs, timeout=_FETCH_SECONDS)


def _folders(root: Path, packages: Collection[str], prefix: str) -> dict[str, SuiteFolder]:
    if not root.is_dir():
        raise UsageError("it has no such `path`")
    config = load_config(root)
    for folder in (config.benchmarks, "."):  # the repository may be nothing but the suite
        layout = read_layout(root, structs.replace(config, benchmarks=folder), whole=True)
        if layout.has_files:
            return layout.placed(root, packages, prefix)
    raise UsageError("it holds no benchmark; `path` can name the folder that does")
