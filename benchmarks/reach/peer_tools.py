"""The peers, each set up in the project and run as its documentation suggests, at a 2% limit."""

import json
import os
import re
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .environments import PEER_NUMPY
from .outcomes import Outcome
from .paths import template
from .processes import ONE_THREAD, Finished, execute
from .projects import Change, Project


class Peer(ABC):
    def __init__(self, project: Project, python: Path) -> None:
        self.project = project
        self.python = python
        self.env = dict(ONE_THREAD)
        self._set_up()

    def judge(self, change: Change) -> Outcome:
        start = time.perf_counter()
        slower, raw = self._compare(change)
        seconds = time.perf_counter() - start
        verdicts = {w: "regressed" if w in slower else "unchanged" for w in self.project.workloads}
        return Outcome(bool(slower), seconds, verdicts, slower, raw)

    @abstractmethod
    def _set_up(self) -> None:
        """Commit the tool's files to base and do its one-off work, which is not timed."""

    @abstractmethod
    def _compare(self, change: Change) -> tuple[list[str], Any]:
        """Run the tool, and return the workloads that it calls slower, with its own output."""

    def _python(self, *arguments: str | Path, accept: tuple[int, ...] = (0,)) -> Finished:
        argv = [self.python, *arguments]
        return execute(argv, cwd=self.project.root, env=self.env, accept=accept)

    def _measure_sides(self, change: Change, *arguments: str) -> list[Path]:
        """Run a command on base, then on head; its last argument is the file that it writes."""
        outputs = []
        for side, commit in (("base", change.base), ("head", change.head)):
            output = self.project.root.parent / f"{side}.json"
            output.unlink(missing_ok=True)
            self.project.repository.switch("--detach", commit)
            self._python(*arguments, output)
            outputs.append(output)
        return outputs


class Asv(Peer):
    def _set_up(self) -> None:
        config = json.loads(template("asv.conf.json"))
        config["matrix"] = {"req": {"numpy": [PEER_NUMPY]}}
        self.project.extend_base(
            {
                "asv.conf.json": json.dumps(config),
                "pyproject.toml": template("pyproject.toml"),
                "asv_suite/__init__.py": "",
                "asv_suite/suite.py": self.project.suite("asv_suite.py"),
            }
        )
        # asv writes its machine file to the home folder. Give it a scratch one, in which pip
        # still finds the user's settings and cache.
        home = self.project.root.parent / "home"
        home.mkdir()
        for name in (".config", ".cache", ".pip"):
            if (Path.home() / name).exists():
                os.symlink(Path.home() / name, home / name)
        self.env["HOME"] = str(home)
        self._python("-m", "asv", "machine", "--yes")
        self._python("-m", "asv", "setup", accept=(0, 1))  # It exits 1 on success too.

    def _compare(self, change: Change) -> tuple[list[str], Any]:
        arguments = ("continuous", "--factor", "1.02", change.base, change.head)
        finished = self._python("-m", "asv", *arguments, accept=(0, 1))
        slower = re.findall(r"^\| \+ .* suite\.time_(\w+)", finished.stdout, re.MULTILINE)
        if bool(slower) != bool(finished.code) or "failed" in finished.stdout:
            raise finished.error("asv did not finish its comparison")
        return slower, finished.stdout


class PytestBenchmark(Peer):
    def _set_up(self) -> None:
        suite = self.project.suite("test_speed.py")
        self.project.extend_base({"test_speed.py": suite, "pytest.ini": "[pytest]\n"})

    def _compare(self, change: Change) -> tuple[list[str], Any]:
        outputs = self._measure_sides(change, "-m", "pytest", "test_speed.py", "--benchmark-json")
        base, head = (
            {
                entry["name"].removeprefix("test_"): entry["stats"]["min"]
                for entry in json.loads(output.read_text())["benchmarks"]
            }
            for output in outputs
        )
        # The rule of --benchmark-compare-fail=min:2%.
        return [name for name in base if head[name] > 1.02 * base[name]], [base, head]


class Pyperf(Peer):
    def _set_up(self) -> None:
        self.project.extend_base({"pyperf_suite.py": self.project.suite("pyperf_suite.py")})

    def _compare(self, change: Change) -> tuple[list[str], Any]:
        # pyperf's workers start with an empty environment.
        inherit = f"--inherit-environ={','.join(ONE_THREAD)}"
        outputs = self._measure_sides(change, "pyperf_suite.py", "--fast", inherit, "--output")
        table = self._python("-m", "pyperf", "compare_to", "--min-speed", "2", *outputs).stdout
        return re.findall(r"^(\w+): Mean .* slower$", table, re.MULTILINE), table


PEERS: dict[str, Callable[[Project, Path], Peer]] = {
    "asv": Asv,
    "pytest-benchmark": PytestBenchmark,
    "pyperf": Pyperf,
}
