"""`paceline time --watch`: ranks again after each save, in turns with the files of the start."""

import dataclasses
import os
import shutil
import time
from collections.abc import Generator
from pathlib import Path

from msgspec import Struct, structs

from paceline.desk import sources
from paceline.desk.sources import Found, Typed
from paceline.desk.timing import measure
from paceline.model.errors import PacelineError, UsageError
from paceline.model.options import TimeOptions
from paceline.model.progress import Progress
from paceline.model.rankings import Ranking
from paceline.model.units import parse_duration
from paceline.sources.checkouts import working_files
from paceline.sources.projects import Project, open_project
from paceline.sources.trees import Tree, working_tree
from paceline.system.folders import have_same_bytes, remove_path
from paceline.system.workspace import Workspace, open_workspace

_DEFAULT_BUDGET = 2.5  # from the save on
_POLL_SECONDS, _POLL_SHARE = 0.1, 0.1  # at least, and the most of its time that looking may take
_SETTLE_SECONDS = 0.05  # an editor or a formatter writes in several steps
# Editors' own files, and prose.
_IGNORED_NAMES = ("*.md", "*.rst", "*~", ".*.sw?", "#*#", ".#*", "4913", "*.tmp", "*___jb_*___")


class Answer(Struct, frozen=True):
    """The ranking after a save, or why there is none."""

    saved: list[str]  # the files that changed; empty for the first answer
    outcome: Ranking | PacelineError


def watch(options: TimeOptions, ignored: set[Path]) -> Generator[Answer, None, None]:
    """Yield a ranking now and after each save, without end. Changes to `ignored` files are none.

    Raises `PacelineError` if the files cannot be timed as they are at the start.
    """
    typed, progress = sources.read_typed(options), options.progress or Progress()
    budget = parse_duration(options.budget or _DEFAULT_BUDGET)
    options = dataclasses.replace(options, budget=budget)  # a rough tie does not extend it
    project = open_project(Path(options.path), False, options.suite_request())
    with open_workspace(progress) as workspace:
        files = _Files(project, {workspace.cache, *ignored})
        with workspace.job.local_machine_locked(progress):
            start_tree = working_tree(project, "base", workspace)
            start = _find(start_tree, project, typed, options, workspace)
            first = measure(start, typed, options, budget, workspace)
        assert first is not None
        yield Answer([], first)
        at_start = [structs.replace(each, is_start=True) for each in start.candidates]
        while True:
            progress.idle()
            saved, began = files.wait_for_change(), time.monotonic()
            outcome: Ranking | PacelineError | None
            try:
                with workspace.job.local_machine_locked(progress):
                    remove_path(workspace.scratch / "head")
                    tree = working_tree(project, "head", workspace)
                    _reuse_bytecode(start_tree.snapshot, tree.snapshot)
                    now = _find(tree, project, typed, options, workspace)
                    names = {each.case.name for each in now.candidates}
                    both = now.candidates + [each for each in at_start if each.case.name in names]
                    # Copying counts against the budget, but a build must not use it up.
                    left = max(budget / 2, began + budget - time.monotonic())
                    found = Found(both, now.not_timed)
                    outcome = measure(found, typed, options, left, workspace, files.have_changed)
            except PacelineError as error:
                outcome = error
            if outcome is not None:
                yield Answer(saved, outcome)


def _find(
    tree: Tree, project: Project, typed: Typed | None, options: TimeOptions, workspace: Workspace
) -> Found:
    """Build a copy of the working tree if it needs that, and return its candidates."""
    progress = options.progress or Progress()
    prepared = sources.prepare_tree(tree, project, options, workspace, progress)
    if prepared.installed:
        raise UsageError(
            'with build.mode = "installed", a save changes nothing; choose another mode'
        )
    if typed is None:
        return sources.selected_candidates(prepared, options, workspace, progress)
    folder = tree.snapshot / Path(options.path).resolve().relative_to(tree.checkout)
    folder.mkdir(parents=True, exist_ok=True)
    return sources.typed_candidates(typed, structs.replace(prepared.side, root=folder))


def _reuse_bytecode(old: Path, new: Path) -> None:
    """Copy the bytecode of unchanged modules, since compiling a library takes seconds."""
    for compiled in old.rglob("__pycache__/*.pyc"):
        source = compiled.parent.with_name(compiled.name.partition(".")[0] + ".py")
        copy = new / source.relative_to(old)
        if have_same_bytes(source, copy) and not copy.is_symlink():
            shutil.copystat(source, copy)  # bytecode is valid only for the source's time
            copy.with_name(compiled.parent.name).mkdir(exist_ok=True)
            shutil.copy(compiled, new / compiled.relative_to(old))


class _Files:
    """Notices changes to the files of which a side is a copy.

    It looks at their times, so that it also works on network and container mounts, and never has
    to watch a folder that git ignores.
    """

    def __init__(self, project: Project, ignored: set[Path]) -> None:
        self._project, self._ignored = project, ignored
        # With `> log.txt`, each answer would otherwise count as a save.
        self._own_output = [os.fstat(descriptor) for descriptor in (1, 2)]
        self._known = self._read()

    def have_changed(self) -> bool:
        return self._read() != self._known

    def wait_for_change(self) -> list[str]:
        """Wait until files have changed and are quiet again, and return their names."""
        while True:
            began, now = time.monotonic(), self._read()
            if now != self._known:
                break
            time.sleep(max(_POLL_SECONDS, (time.monotonic() - began) / _POLL_SHARE))
        time.sleep(_SETTLE_SECONDS)
        before, self._known = self._known, self._read()
        changed = {path for path, _ in before.items() ^ now.items()}
        return sorted(os.path.relpath(path, self._project.root) for path in changed)

    def _read(self) -> dict[Path, tuple[int, int]]:
        """Return each file's size and time of change."""
        found = {}
        for path in working_files(self._project.git, self._project.root, self._ignored):
            if not any(map(path.match, _IGNORED_NAMES)):
                try:
                    status = path.stat()
                except OSError:  # it is being replaced, or is a link to nothing
                    continue
                if not any(os.path.samestat(status, each) for each in self._own_output):
                    found[path] = status.st_size, status.st_mtime_ns
        return found
