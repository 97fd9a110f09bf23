"""The projects that are measured, and the changes made to them.

A project's source is a template with one placeholder a workload: its extra units of work. A
workload does 100 units, so a planted unit is 1% more of the same work.
"""

import random
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from string import Template

from .edits import add_unused_functions
from .paths import template
from .repository import Repository


@dataclass(frozen=True)
class Change:
    base: str
    head: str
    planted: Mapping[str, int]
    """Extra units by workload; empty for a harmless change."""


class Project:
    """A repository whose `main` is the base of every change."""

    def __init__(self, root: Path, source: str) -> None:
        self.root = root
        self.source = Path(source)
        self._template = Template(template(source))
        self.workloads = tuple(self._template.get_identifiers())
        self.repository = Repository(root)
        self.base = self.repository.commit({source: self._render({})}, "Add the library")

    def extend_base(self, files: Mapping[str, str]) -> None:
        """Commit `files` to `main`, so that later changes have them on both sides."""
        self.repository.switch("main")
        self.base = self.repository.commit(files, f"Write {', '.join(files)}")

    def change(self, rng: random.Random, planted: Mapping[str, int] | None = None) -> Change:
        """Commit a harmless edit and any planted work on top of base, and leave it checked out."""
        planted = planted or {}
        text = add_unused_functions(self._render(planted), self.source.suffix, rng)
        self.repository.switch("--detach", self.base)
        head = self.repository.commit({str(self.source): text}, "Edit the library")
        return Change(self.base, head, planted)

    def advance(
        self, rng: random.Random, planted: Mapping[str, int], author: str | None = None
    ) -> str:
        """Make a change the new base, with another harmless edit in place of the last one."""
        text = add_unused_functions(self._render(planted), self.source.suffix, rng)
        self.repository.switch("--force-create", "main", self.base)
        self.base = self.repository.commit({str(self.source): text}, "Edit the library", author)
        return self.base

    def rotation(self, turn: int, sizes: Iterable[int] = (3, 5, 10)) -> dict[str, int]:
        """Choose the workloads to plant `sizes` in. In as many turns as there are workloads, each
        gets each size once.
        """
        count = len(self.workloads)
        return {self.workloads[(turn + 3 * i) % count]: size for i, size in enumerate(sizes)}

    def suite(self, name: str) -> str:
        """Return a tool's benchmark file, in which the template's last block is repeated for each
        workload.
        """
        header, entry = template(name).rsplit("\n\n\n", 1)
        parts = [header + "\n", *[entry] * len(self.workloads)]
        return "\n\n".join(
            Template(part).substitute(module=self.source.stem, workload=workload)
            for part, workload in zip(parts, ("", *self.workloads), strict=True)
        )

    def _render(self, planted: Mapping[str, int]) -> str:
        return self._template.substitute({name: planted.get(name, 0) for name in self.workloads})


def make_library(root: Path, source: str = "reachlib.py") -> Project:
    """Create a library with a Paceline benchmark for each workload.

    The default is the ten NumPy and Python workloads, which are meant to be run with
    `processes.ONE_THREAD`.
    """
    project = Project(root, source)
    project.extend_base({"benchmarks/bench_library.py": project.suite("bench_library.py")})
    return project
