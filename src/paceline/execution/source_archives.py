"""Packs source trees as bytes, for a node that has neither the checkout nor the repository."""

import contextlib
import dataclasses
import os
import stat
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from msgspec import Struct

from paceline.config.build import Build
from paceline.model.errors import UsageError
from paceline.model.own_models import paths_in_project
from paceline.sources.git import Git, GitError
from paceline.sources.projects import Project
from paceline.sources.trees import Tree
from paceline.system.folders import remove_path
from paceline.system.workspace import Workspace

_MAX_SHARED_BYTES = 2 * 2**30

Files = list[tuple[str, int, bytes]]  # path, mode, and the content or where a link leads


class SourceArchive(Struct, frozen=True):
    """A side's tree, with the contents of its files."""

    tree: Tree
    files: Files


class CheckoutArchive(Struct, frozen=True):
    """What builds need of the user's checkout: shared files, and the history for `git describe`."""

    files: Files
    object_format: str = ""
    objects: bytes = b""
    tags: str = ""
    shallow: bytes = b""


def pack_tree(tree: Tree) -> SourceArchive:
    """Read a tree's files into an archive."""
    # Copying the tree drops its cached properties, which hold this machine's paths.
    return SourceArchive(
        dataclasses.replace(tree), _read_files(tree.snapshot, _walk(tree.snapshot))
    )


def unpack_tree(archive: SourceArchive, checkout: Path, workspace: Workspace) -> Tree:
    """Write an archive's files into the workspace, and return the tree at its new place."""
    snapshot = workspace.scratch / archive.tree.role / "tree"
    _write_files(archive.files, snapshot)
    return dataclasses.replace(archive.tree, checkout=checkout, snapshot=snapshot)


def pack_checkout(project: Project, trees: Sequence[Tree]) -> CheckoutArchive:
    """Pack the config's shared files and, if a tree may be built, the history of its commit."""
    files = _read_files(project.checkout, _list_shared_paths(project, trees[-1]), follow=True)
    commits = sorted({tree.commit for tree in trees if tree.commit})
    if project.git and commits and any(map(_may_be_built, trees)):
        with contextlib.suppress(GitError):  # most builds never run `git describe`
            return _pack_history(files, project.git, commits)
    return CheckoutArchive(files)


def unpack_checkout(archive: CheckoutArchive, checkout: Path) -> None:
    """Replace the folder `checkout` with the archive's shared files and a minimal repository."""
    remove_path(checkout)
    _write_files(archive.files, checkout)
    if not archive.objects:
        return
    git = Git(checkout)
    with contextlib.suppress(GitError):
        git.run("init", "--quiet", "--template=", f"--object-format={archive.object_format}")
        git.call("index-pack", "--stdin", feed=archive.objects)
        (checkout / ".git/packed-refs").write_bytes(os.fsencode(archive.tags))
        if archive.shallow:
            (checkout / ".git/shallow").write_bytes(archive.shallow)


def _may_be_built(tree: Tree) -> bool:
    return (
        tree.config.build != Build() or tree.layout.build != Build() or tree.packaging.installable
    )


def _pack_history(files: Files, git: Git, commits: Sequence[str]) -> CheckoutArchive:
    """Return an archive of `files`, plus these commits' ancestors and their tags.

    Git's tree objects are included only for `commits` themselves, and no file's content is.
    """
    merged = (f"--merged={commit}" for commit in commits)
    tags = git.run("for-each-ref", "--format=%(objectname) %(refname)", *merged, "refs/tags")
    wanted = [
        git.run("rev-list", *commits, "--"),
        git.run("rev-list", "--objects", "--filter=blob:none", "--no-walk", *commits, "--"),
        tags,
    ]
    names = {line.partition(" ")[0] for line in "\n".join(wanted).split("\n") if line}
    feed = "".join(f"{name}\n" for name in sorted(names)).encode()
    shallow = git.path_of("shallow")
    return CheckoutArchive(
        files,
        git.run("rev-parse", "--show-object-format"),
        git.call("pack-objects", "--quiet", "--stdout", feed=feed),
        tags and tags + "\n",
        shallow.read_bytes() if shallow.exists() else b"",
    )


def _list_shared_paths(project: Project, head: Tree) -> list[Path]:
    """Return the paths under the config's `share`, and the files of models that the sides share."""
    models = [n for n in head.config.suite_settings.onnx if not (head.root / n).exists()]
    models += paths_in_project(head.config.suite_settings.models, project.root)
    paths, size = [], 0
    for name in dict.fromkeys([*head.config.share, *models]):
        original = Path(os.path.normpath(project.root / name))
        if name == "." or not (original.exists() and original.is_relative_to(project.checkout)):
            continue  # this is reported when the side is prepared
        for path in [original, *_walk(original)]:
            paths.append(path)
            size += path.stat().st_size if path.is_file() else 0
            if size > _MAX_SHARED_BYTES:
                raise UsageError(
                    f"share: {name!r} brings the total above 2 GiB, too much to send to each "
                    "node; copy it to the nodes, and name its path in [env]"
                )
    return list(dict.fromkeys(paths))


def _walk(folder: Path) -> Iterator[Path]:
    """Yield every file and folder below `folder`."""
    for parent, folders, files in os.walk(folder):
        yield from (Path(parent, name) for name in (*folders, *files))


def _read_files(root: Path, paths: Iterable[Path], follow: bool = False) -> Files:
    """Return the name, mode and content of each path. With `follow`, links are read through.

    A tar file would not do, because unpacking one refuses some links that a repository may hold.
    """
    files = []
    for path in paths:
        mode = (path.stat() if follow and path.exists() else path.lstat()).st_mode
        name = path.relative_to(root).as_posix()
        if stat.S_ISLNK(mode):
            files.append((name, mode, os.fsencode(os.readlink(path))))
        elif stat.S_ISREG(mode) or stat.S_ISDIR(mode):
            files.append((name, mode, path.read_bytes() if stat.S_ISREG(mode) else b""))
    return files


def _write_files(files: Files, root: Path) -> None:
    """Create the files, folders and links that `_read_files` read, below `root`."""
    root.mkdir(parents=True, exist_ok=True)
    for name, mode, content in files:
        path = root / name
        (path if stat.S_ISDIR(mode) else path.parent).mkdir(parents=True, exist_ok=True)
        if stat.S_ISLNK(mode):
            path.symlink_to(os.fsdecode(content))
        elif stat.S_ISREG(mode):
            path.write_bytes(content)
            path.chmod(stat.S_IMODE(mode))
