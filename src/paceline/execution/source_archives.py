"""A tree as bytes, for a machine that has neither the checkout nor the repository."""

import contextlib
import dataclasses
import os
import stat
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from msgspec import Struct

from paceline.config.settings import Build
from paceline.model.errors import UsageError
from paceline.sources.git import Git, GitError
from paceline.sources.projects import Project
from paceline.sources.trees import Tree
from paceline.system.folders import remove
from paceline.system.workspace import Workspace

_MOST_SHARED_BYTES = 2 * 2**30

Files = list[tuple[str, int, bytes]]  # path, mode, and the content or where a link leads


class SourceArchive(Struct, frozen=True):
    tree: Tree
    files: Files


class Surroundings(Struct, frozen=True):
    """What sides take from the user's checkout: shared files, and enough for `git describe`."""

    files: Files
    object_format: str = ""
    objects: bytes = b""
    tags: str = ""
    shallow: bytes = b""


def pack(tree: Tree) -> SourceArchive:
    # The copy leaves behind what the tree has cached, which has this machine's paths.
    return SourceArchive(dataclasses.replace(tree), _read(tree.snapshot, _below(tree.snapshot)))


def unpack(parcel: SourceArchive, checkout: Path, workspace: Workspace) -> Tree:
    snapshot = workspace.scratch / parcel.tree.role / "tree"
    _write(parcel.files, snapshot)
    return dataclasses.replace(parcel.tree, checkout=checkout, snapshot=snapshot)


def pack_surroundings(project: Project, trees: Sequence[Tree]) -> Surroundings:
    files = _read(project.checkout, _shared(project, trees[-1]), follow=True)
    commits = sorted({tree.commit for tree in trees if tree.commit})
    if project.git and commits and any(map(_may_be_built, trees)):
        with contextlib.suppress(GitError):  # most builds never ask
            return _with_history(files, project.git, commits)
    return Surroundings(files)


def unpack_surroundings(surroundings: Surroundings, checkout: Path) -> None:
    remove(checkout)
    _write(surroundings.files, checkout)
    if not surroundings.objects:
        return
    git = Git(checkout)
    with contextlib.suppress(GitError):
        git.run("init", "--quiet", "--template=", f"--object-format={surroundings.object_format}")
        git.call("index-pack", "--stdin", feed=surroundings.objects)
        (checkout / ".git/packed-refs").write_bytes(os.fsencode(surroundings.tags))
        if surroundings.shallow:
            (checkout / ".git/shallow").write_bytes(surroundings.shallow)


def _may_be_built(tree: Tree) -> bool:
    return tree.config.build != Build() or tree.layout.build != Build() or tree.facts.installable


def _with_history(files: Files, git: Git, commits: Sequence[str]) -> Surroundings:
    """Every earlier commit and its tags, but the folders of these commits only, and no file."""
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
    return Surroundings(
        files,
        git.run("rev-parse", "--show-object-format"),
        git.call("pack-objects", "--quiet", "--stdout", feed=feed),
        tags and tags + "\n",
        shallow.read_bytes() if shallow.exists() else b"",
    )


def _shared(project: Project, head: Tree) -> list[Path]:
    models = (n for n in head.config.suite_settings.onnx if not (head.root / n).exists())
    paths, size = [], 0
    for name in dict.fromkeys([*head.config.share, *models]):
        original = Path(os.path.normpath(project.root / name))
        if name == "." or not (original.exists() and original.is_relative_to(project.checkout)):
            continue  # preparing the side says so
        for path in [original, *_below(original)]:
            paths.append(path)
            size += path.stat().st_size if path.is_file() else 0
            if size > _MOST_SHARED_BYTES:
                raise UsageError(
                    f"share: {name!r} makes more than 2 GiB, too much to send to each node; put "
                    "it on the nodes, and name its place in [env]"
                )
    return list(dict.fromkeys(paths))


def _below(folder: Path) -> Iterator[Path]:
    for parent, folders, files in os.walk(folder):
        yield from (Path(parent, name) for name in (*folders, *files))


def _read(root: Path, paths: Iterable[Path], follow: bool = False) -> Files:
    """Not as a tar file, whose unpacking refuses the links that a repository may hold."""
    files = []
    for path in paths:
        mode = (path.stat() if follow and path.exists() else path.lstat()).st_mode
        name = path.relative_to(root).as_posix()
        if stat.S_ISLNK(mode):
            files.append((name, mode, os.fsencode(os.readlink(path))))
        elif stat.S_ISREG(mode) or stat.S_ISDIR(mode):
            files.append((name, mode, path.read_bytes() if stat.S_ISREG(mode) else b""))
    return files


def _write(files: Files, root: Path) -> None:
    root.mkdir(parents=True, exist_ok=True)
    for name, mode, content in files:
        path = root / name
        (path if stat.S_ISDIR(mode) else path.parent).mkdir(parents=True, exist_ok=True)
        if stat.S_ISLNK(mode):
            path.symlink_to(os.fsdecode(content))
        elif stat.S_ISREG(mode):
            path.write_bytes(content)
            path.chmod(stat.S_IMODE(mode))
