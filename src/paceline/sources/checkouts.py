"""Makes private copies of a commit or of the working tree, submodules included."""

import hashlib
import os
import posixpath
import shutil
import stat
from collections.abc import Callable, Iterator
from pathlib import Path

from paceline.model.errors import MeasurementError, UsageError
from paceline.sources.git import Git, GitError, git_version
from paceline.system.links import copy_link
from paceline.system.platform import OWN_FOLDER
from paceline.system.workspace import Workspace

MAX_UNVERSIONED_FILES = 100_000
MAX_UNVERSIONED_BYTES = 4 * 2**30
_SUBMODULE_MODE = "160000"
_SPARSE_FLAG_VERSION = (2, 36)
_NOT_SOURCE = {".git", "__pycache__", OWN_FOLDER}
_NOT_SOURCE_MARKS = ("pyvenv.cfg", "conda-meta", "CACHEDIR.TAG")


def export_commit(git: Git, commit: str, target: Path, workspace: Workspace) -> None:
    """Write the files of a commit and of its submodules into `target`."""
    target.mkdir(parents=True, exist_ok=True)
    index = workspace.scratch / "index"
    whole = ("core.sparseCheckout=false", "core.splitIndex=false", "core.bare=false")
    git.run(
        *(part for setting in whole for part in ("-c", setting)),
        *("read-tree", "--reset", "-u", commit),
        env={"GIT_INDEX_FILE": str(index), "GIT_WORK_TREE": str(target)},
    )
    index.unlink(missing_ok=True)
    for record in git.records("ls-tree", "-r", "-z", "--full-tree", commit):
        if record.startswith(_SUBMODULE_MODE):
            fields, _, path = record.partition("\t")
            _export_submodule(git, path, fields.split()[2], target, workspace)


def snapshot_working_tree(git: Git, target: Path, workspace: Workspace, skip: set[Path]) -> None:
    """Copy the files that `git add -A` would commit into `target`, except those in `skip`."""
    target.mkdir(parents=True, exist_ok=True)
    submodules, sparse, files = {}, [], set()
    for record in git.records("ls-files", "-z", "-t", "--stage"):
        fields, _, path = record.partition("\t")
        status, mode, content, _ = fields.split()
        if mode == _SUBMODULE_MODE:
            submodules[path] = content
        elif status == "S" and not os.path.lexists(git.folder / path):
            sparse.append(path)
        else:
            files.add(path)
    if sparse:
        # Before it had this flag, git wrote the sparse files unasked.
        has_flag = (git_version() or _SPARSE_FLAG_VERSION) >= _SPARSE_FLAG_VERSION
        flags = ["--ignore-skip-worktree-bits"] * has_flag
        git.run("checkout-index", "--all", *flags, f"--prefix={target}/")
    for path in files:
        if sparse:
            (target / path).unlink(missing_ok=True)
        _copy_file(f"{git.folder}/{path}", f"{target}/{path}")
    _copy_untracked(git, target, workspace, skip)
    for path, commit in submodules.items():
        if (git.folder / path / ".git").exists():
            snapshot_working_tree(Git(git.folder / path), target / path, workspace, skip)
        else:
            _export_submodule(git, path, commit, target, workspace)


def _folder_filter(git: Git, skip: set[Path]) -> Callable[[Path], bool]:
    """Return the test of whether a folder of the repository, and all above it, may hold sources."""
    wanted = {Path(): True}

    def is_included(folder: Path) -> bool:
        if folder not in wanted:
            wanted[folder] = is_included(folder.parent) and _is_source_folder(
                git.folder / folder, skip
            )
        return wanted[folder]

    return is_included


def _copy_untracked(git: Git, target: Path, workspace: Workspace, skip: set[Path]) -> None:
    """Copy the untracked files that git does not ignore, except environments and caches."""
    is_included = _folder_filter(git, skip)
    for path in map(Path, git.records("ls-files", "-z", "--others", "--exclude-standard")):
        source = git.folder / path
        if (source / ".git").exists() and not source.is_symlink() and is_included(path):
            snapshot_working_tree(Git(source), target / path, workspace, skip)
        elif is_included(path.parent) and source not in skip:
            _copy_file(source, target / path)


def snapshot_folder(folder: Path, target: Path, skip: set[Path]) -> None:
    """Copy a project that is not in git, without its environments and caches."""
    files, size = [], 0
    for file in _source_files(folder, skip):
        files.append(file)
        size += file.lstat().st_size
        if len(files) > MAX_UNVERSIONED_FILES or size > MAX_UNVERSIONED_BYTES:
            raise UsageError(
                f"{folder} holds more than {MAX_UNVERSIONED_FILES:,} files or 4 GiB, too much to "
                "copy; run from the project's own folder, and list its data under `share`"
            )
    target.mkdir(parents=True, exist_ok=True)
    for file in files:
        _copy_file(file, target / file.relative_to(folder))


def working_files(git: Git | None, folder: Path, skip: set[Path]) -> Iterator[Path]:
    """Yield the files that a copy of the working tree has, or of `folder` if there is no git."""
    if git is None:
        yield from _source_files(folder, skip)
        return
    is_included = _folder_filter(git, skip)
    tracked = map(Path, git.records("ls-files", "-z", "--recurse-submodules"))
    untracked = map(Path, git.records("ls-files", "-z", "--others", "--exclude-standard"))
    paths = (*tracked, *(path for path in untracked if is_included(path.parent)))
    yield from {git.folder / path for path in paths} - skip


def _source_files(folder: Path, skip: set[Path]) -> Iterator[Path]:
    """Yield the files below a folder, except those in environments, caches and `skip`."""
    for path in folder.iterdir():
        if path.is_dir() and not path.is_symlink():
            if _is_source_folder(path, skip):
                yield from _source_files(path, skip)
        elif path not in skip and path.name not in _NOT_SOURCE:
            yield path


def _is_source_folder(folder: Path, skip: set[Path]) -> bool:
    """Return whether a folder may hold sources, as a virtual environment or a cache does not."""
    marked = any((folder / mark).exists() for mark in _NOT_SOURCE_MARKS)
    return not (marked or folder.name in _NOT_SOURCE or folder in skip)


def _copy_file(source: str | Path, target: str | Path) -> None:
    """Copy a file or a symbolic link, creating its folder. Skip anything else."""
    # This runs for every file, so it avoids the many extra calls of `pathlib` and `shutil.copy`.
    try:
        mode = os.lstat(source).st_mode
    except (FileNotFoundError, NotADirectoryError):
        return
    if not (stat.S_ISREG(mode) or stat.S_ISLNK(mode)):
        return
    if not os.path.isdir(folder := os.path.dirname(target)):
        os.makedirs(folder)
    if stat.S_ISLNK(mode):
        copy_link(Path(source), Path(target))
        return
    with open(source, "rb", buffering=0) as original, open(target, "wb") as copy:
        shutil.copyfileobj(original, copy)
    os.chmod(target, stat.S_IMODE(mode))


def _export_submodule(git: Git, path: str, commit: str, target: Path, workspace: Workspace) -> None:
    """Write a submodule's commit below `target`, fetching it into the cache if no clone has it."""
    declared = ("config", "-z", "--file", str(target / ".gitmodules"), "--list")
    entries = (record.partition("\n") for record in (git.try_run(*declared) or "").split("\0"))
    settings = {key: value for key, _, value in entries}
    keys = (key for key, value in settings.items() if key.endswith(".path") and value == path)
    section = next(keys, "").removesuffix(".path")
    name = section.removeprefix("submodule.")
    for folder in (git.folder / path, git.path_of("modules") / name):
        is_repository = (folder / ".git").exists() or (folder / "HEAD").is_file()
        if is_repository and _open_submodule(folder).commit_of(commit):
            return export_commit(_open_submodule(folder), commit, target / path, workspace)
    url = git.try_run("config", f"{section}.url") or settings.get(f"{section}.url")
    if url is None:  # a nested repository that was committed by accident; git leaves it empty
        return None
    url = _absolute_url(url, git.try_run("remote", "get-url", "origin") or str(git.folder))
    with workspace.entry("submodules", hashlib.sha256(url.encode()).hexdigest()[:16]) as folder:
        return export_commit(
            _fetch_submodule(folder, url, commit, path), commit, target / path, workspace
        )


class _SubmoduleGitDir(Git):
    """A submodule's repository in `.git/modules`, whose recorded work tree may be gone."""

    def run(self, *arguments: str, env: dict[str, str] | None = None) -> str:
        own = {"GIT_DIR": str(self.folder), "GIT_WORK_TREE": str(self.folder)}
        return super().run(*arguments, env={**own, **(env or {})})


def _open_submodule(folder: Path) -> Git:
    """Return the repository in a submodule's work tree, or in its folder of `.git/modules`."""
    return Git(folder) if (folder / ".git").exists() else _SubmoduleGitDir(folder)


def _absolute_url(url: str, parent: str) -> str:
    """Resolve a submodule's relative URL against the URL of its parent repository."""
    if not url.startswith(("./", "../")):
        return url
    parent = parent.rstrip("/")
    relative = posixpath.normpath(url)
    while relative.startswith("../"):
        cut = max(parent.rfind("/"), parent.rfind(":") + 1)
        parent, relative = parent[:cut], relative[3:]
    return parent + ("" if parent.endswith(":") else "/") + relative


def _fetch_submodule(folder: Path, url: str, commit: str, path: str) -> Git:
    """Fetch a submodule's commit from `url` into a repository in `folder`, and return that."""
    module = Git(folder)
    module.run("init", "--quiet")
    module.run("config", "remote.origin.url", url)
    # Not every server gives out a commit by its hash.
    whole = "--depth=2147483647"
    for depth, wanted in (("--depth=1", commit), (whole, "+refs/*:refs/remotes/origin/*")):
        if module.commit_of(commit):
            break
        module.try_run("fetch", "--quiet", depth, "origin", wanted)
    if not module.commit_of(commit):
        raise MeasurementError(
            f"cannot get commit {commit[:10]} of the submodule {path}; "
            f"run `git submodule update --init {path}` and fetch that commit there"
        )
    return module


def attach_history(git: Git, commit: str, folder: Path) -> None:
    """Make `folder` a repository at `commit`, so that `git describe` works in a build.

    It reads the objects of the user's repository, and copies none.
    """
    own = folder / ".git"
    copy = Git(folder)
    try:
        object_format = git.run("rev-parse", "--show-object-format")
        copy.run("init", "--quiet", "--template=", f"--object-format={object_format}")
        (own / "objects/info/alternates").write_bytes(os.fsencode(git.path_of("objects")) + b"\n")
        (own / "shallow").unlink(missing_ok=True)
        if git.path_of("shallow").exists():
            shutil.copy(git.path_of("shallow"), own / "shallow")
        tags = git.run("for-each-ref", "--format=%(objectname) %(refname)", "refs/tags")
        (own / "packed-refs").write_bytes(os.fsencode(tags + "\n" if tags else ""))
        (own / "HEAD").write_text(f"{commit}\n")
        copy.run("read-tree", commit)
    except GitError:  # most builds never call git, so go on without the history
        shutil.rmtree(own, ignore_errors=True)
