"""Fetches the runs of a commit's nearest measured ancestors, and the terms that those had."""

import collections
import tempfile
from collections.abc import Collection, Sequence
from pathlib import Path

from paceline.builds.testbeds import Testbed
from paceline.config.settings import Config, load_config
from paceline.history.baselines import comparable
from paceline.model.errors import UsageError
from paceline.model.runs import Run
from paceline.sources.commits import has_tracked_edits, main_line
from paceline.sources.revisions import Revisions
from paceline.stats.unpaired.history import LEVEL_RUNS
from paceline.store.by_commit import ByCommit
from paceline.store.store import ProjectStore
from paceline.system.platform import CONFIG_FILE

_COMMITS = 60  # measured on this testbed
_ENOUGH_COMMITS = 20  # to stop deepening a shallow clone
_MOST_FETCHED = 1_000
_MOST_ANCESTORS = 20_000
_LOGGED = ("log", "log_data")


class Baselines:
    def __init__(
        self, opened: ProjectStore, revisions: Revisions, head: str, testbed: Testbed
    ) -> None:
        self._opened, self._testbed = opened, testbed
        self._stored = ByCommit(opened.log, opened.log.list())
        self._by_commit: dict[str, list[Run]] = {}
        self._measured: list[str] = []  # nearest first
        self.elsewhere = collections.Counter[str]()  # runs on other testbeds
        stored, git = self._stored.commits(), opened.project.git
        assert git is not None
        self.is_empty = not stored
        self.other_threads: dict[str, str] | None = None
        for ancestors in revisions.ancestries(head, _MOST_ANCESTORS):
            self._measured = [commit for commit in ancestors if commit in stored]
            # A run on a side branch was never gated, even if that branch has been merged.
            line = set(main_line(git, self._measured))
            self._measured = [c for c in self._measured if c in line] or self._measured
            window = self._window()
            if len(window) >= _ENOUGH_COMMITS or len(self._measured) == len(stored):
                break
        self.runs = [run for commit in reversed(window) for run in self._by_commit[commit]]
        # Held against a run of itself, a commit would always pass.
        others = [run for run in self.runs if run.commit_hash != head or run.source == "check"]
        if any(run.source not in _LOGGED for run in others) and not has_tracked_edits(git):
            self.runs = others
        measured = [run for run in self.runs if run.source not in _LOGGED] or self.runs
        self.nearest = measured[-1].commit_hash if measured else None

    def _window(self) -> list[str]:
        window: list[str] = []
        candidates, counted = self._measured[:_MOST_FETCHED], 0
        while candidates and counted < _COMMITS:
            batch, candidates = candidates[:_COMMITS], candidates[_COMMITS:]
            self._fetch(batch)
            for commit in (commit for commit in batch if self._by_commit[commit]):
                window += [commit] * (counted < _COMMITS)
                # A script that logs at every commit must not crowd the benchmarks' runs out.
                counted += any(run.source not in _LOGGED for run in self._by_commit[commit])
        return window

    def _fetch(self, commits: Collection[str]) -> None:
        missing = [commit for commit in commits if commit not in self._by_commit]
        for commit, found in self._stored.each_commit(missing):
            runs = (stored.run for stored in found if not stored.withdrawn)
            usable = self._by_commit[commit or ""] = []
            for run in sorted(runs, key=lambda run: run.measured):
                if comparable(run, self._testbed.name, self._testbed.environment):
                    usable.append(run)
                elif run.testbed == self._testbed.name and not run.dirty:
                    self.other_threads = run.environment.threads
                elif not run.dirty:
                    self.elsewhere[run.testbed] += 1

    def anchored_at(self, commit: str) -> Sequence[Run]:
        """The runs of an older commit and of the next few, oldest first."""
        place = self._measured.index(commit) if commit in self._measured else None
        commits = [commit] if place is None else self._measured[: place + 1][::-1][:LEVEL_RUNS]
        self._fetch(commits)
        return [run for each in commits for run in self._by_commit[each]]

    def config(self) -> Config:
        """The nearest measured commit's, so that a change cannot loosen its own gate."""
        project = self._opened.project
        if project.git is None or self.nearest is None:
            return self._opened.config
        with tempfile.TemporaryDirectory() as folder:
            for name in (CONFIG_FILE, "pyproject.toml"):
                [(_, content)] = project.git.objects([f"{self.nearest}:{project.prefix}{name}"])
                if content is not None:
                    Path(folder, name).write_bytes(content)
            try:
                return load_config(Path(folder)).with_request(project.request)
            except UsageError:  # it was measured with another config, which is not to be had
                return self._opened.config
