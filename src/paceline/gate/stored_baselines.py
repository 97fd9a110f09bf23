"""Finds the stored runs that `check` compares with, and the config that they were judged by."""

import collections
import tempfile
from collections.abc import Collection, Sequence
from pathlib import Path

from paceline.builds.testbeds import Testbed
from paceline.config.settings import Config, load_config
from paceline.history.baselines import is_comparable
from paceline.model.errors import UsageError
from paceline.model.runs import Run
from paceline.sources.commits import has_tracked_edits, main_history
from paceline.sources.revisions import Revisions
from paceline.stats.unpaired.stored_runs import LEVEL_RUNS
from paceline.store.by_commit import RunsByCommit
from paceline.store.store import ProjectStore
from paceline.system.platform import CONFIG_FILE

_WINDOW_COMMITS = 60  # measured on this testbed
_ENOUGH_COMMITS = 20  # to stop deepening a shallow clone
_MAX_FETCHED_COMMITS = 1_000
_MAX_ANCESTORS = 20_000
_LOGGED_SOURCES = ("log", "log_data")


class StoredBaselines:
    """The runs of HEAD's nearest measured ancestors on one testbed.

    `runs` has them, oldest first, and `nearest` is the latest of their commits. If there are none,
    `is_empty`, `elsewhere` and `other_threads` help to say why.
    """

    def __init__(
        self, project_store: ProjectStore, revisions: Revisions, head: str, testbed: Testbed
    ) -> None:
        self._project_store, self._testbed = project_store, testbed
        self._stored = RunsByCommit(project_store.store, project_store.store.list())
        self._by_commit: dict[str, list[Run]] = {}
        self._measured: list[str] = []  # nearest first
        self.elsewhere = collections.Counter[str]()  # runs on other testbeds
        stored, git = self._stored.commits(), project_store.project.git
        assert git is not None
        self.is_empty = not stored
        self.other_threads: dict[str, str] | None = None
        for ancestors in revisions.ancestor_lists(head, _MAX_ANCESTORS):
            self._measured = [commit for commit in ancestors if commit in stored]
            # A run on a side branch was never gated, even if that branch has been merged.
            line = set(main_history(git, self._measured))
            self._measured = [c for c in self._measured if c in line] or self._measured
            window = self._fetch_window()
            if len(window) >= _ENOUGH_COMMITS or len(self._measured) == len(stored):
                break
        self.runs = [run for commit in reversed(window) for run in self._by_commit[commit]]
        # Compared with a run of itself, a commit would always pass.
        others = [run for run in self.runs if run.commit_hash != head or run.source == "check"]
        if any(run.source not in _LOGGED_SOURCES for run in others) and not has_tracked_edits(git):
            self.runs = others
        measured = [run for run in self.runs if run.source not in _LOGGED_SOURCES] or self.runs
        self.nearest = measured[-1].commit_hash if measured else None

    def _fetch_window(self) -> list[str]:
        """Fetch runs until enough commits have comparable ones. Return those, nearest first."""
        window: list[str] = []
        candidates, counted = self._measured[:_MAX_FETCHED_COMMITS], 0
        while candidates and counted < _WINDOW_COMMITS:
            batch, candidates = candidates[:_WINDOW_COMMITS], candidates[_WINDOW_COMMITS:]
            self._fetch(batch)
            for commit in (commit for commit in batch if self._by_commit[commit]):
                window += [commit] * (counted < _WINDOW_COMMITS)
                # A script that logs at every commit must not crowd the benchmarks' runs out.
                counted += any(run.source not in _LOGGED_SOURCES for run in self._by_commit[commit])
        return window

    def _fetch(self, commits: Collection[str]) -> None:
        """Load these commits' runs, keep the comparable ones, and note why the others are not."""
        missing = [commit for commit in commits if commit not in self._by_commit]
        for commit, found in self._stored.group_by_commit(missing):
            runs = (stored.run for stored in found if not stored.withdrawn)
            usable = self._by_commit[commit or ""] = []
            for run in sorted(runs, key=lambda run: run.measured):
                if is_comparable(run, self._testbed.name, self._testbed.environment):
                    usable.append(run)
                elif run.testbed == self._testbed.name and not run.dirty:
                    self.other_threads = run.environment.threads
                elif not run.dirty:
                    self.elsewhere[run.testbed] += 1

    def anchored_at(self, commit: str) -> Sequence[Run]:
        """Return the runs of an older commit and of the next few measured ones, oldest first."""
        position = self._measured.index(commit) if commit in self._measured else None
        commits = (
            [commit] if position is None else self._measured[: position + 1][::-1][:LEVEL_RUNS]
        )
        self._fetch(commits)
        return [run for each in commits for run in self._by_commit[each]]

    def config(self) -> Config:
        """Return the nearest measured commit's config, so that a change cannot loosen its gate."""
        project = self._project_store.project
        if project.git is None or self.nearest is None:
            return self._project_store.config
        with tempfile.TemporaryDirectory() as folder:
            for name in (CONFIG_FILE, "pyproject.toml"):
                [(_, content)] = project.git.objects([f"{self.nearest}:{project.prefix}{name}"])
                if content is not None:
                    Path(folder, name).write_bytes(content)
            try:
                return load_config(Path(folder)).with_request(project.request)
            except UsageError:  # that commit was measured with some other config, now unknown
                return self._project_store.config
