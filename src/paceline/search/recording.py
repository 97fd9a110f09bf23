"""Collects the seeds of a search: runs examples, tests and benchmarks, or reads schemas."""

import contextlib
import functools
import math
import random
import re
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec
from msgspec import structs

from paceline.model.progress import Forecast, Progress
from paceline.model.sides import Side
from paceline.search.corpus import Corpus, Recorded
from paceline.search.programs import ConflictingNames, write_program
from paceline.search.scope import Scope
from paceline.search.workers import SearchWorker
from paceline.system.folders import files_below
from paceline.system.worker_process import WorkerError
from paceline.system.workspace import Workspace
from paceline.worker.search.nodes import Call

_TEST_FILE = re.compile(r"(^|/)((test|bench)_\w*|\w+_test|bench(marks?)?/(\w+/)*[a-z]\w*)\.py$")
_NAMES_PER_JOB = 8
_EXAMPLES_SHARE = 0.4  # of the time, if there are tests too
_TRACING_SHARE = 0.3
_FILE_SECONDS = (0.2, 8.0)  # the least and the most for one file of tests
_GRACE_SECONDS = 6.0
_MOST_MENTIONING = 40  # files that are run first, since they mention a changed function
_TRACED_SECONDS = 0.3

Job = dict[str, Any]  # a request to a worker
Workers = Callable[[int | None], SearchWorker]
RunOnEachCore = Callable[[Callable[[int | None], None]], None]


def find_test_files(
    places: Sequence[str], packages: Sequence[str], project: Path | None
) -> list[Path]:
    """Return the files of tests and benchmarks in the packages' folders, and in their project.

    `places` has the packages' folders. A subpackage without tests uses its top package's.
    """

    def below(folders: Iterable[Path]) -> list[Path]:
        return [
            f / name
            for f in folders
            if f.is_dir()
            for name in files_below(f)
            if _TEST_FILE.search(name)
        ]

    found = below(map(Path, places))
    tops = {package.partition(".")[0] for package in packages}
    if not found:
        found = below(
            {
                up
                for place in places
                for up in Path(place).parents
                if up.name in tops and (up / "__init__.py").is_file()
            }
        )
    # A project that is built has its packages' tests twice, and only the built ones import.
    outside = [
        f
        for f in below([project] if project else [])
        if not (found and tops & set(f.relative_to(project or "").parts[:2]))
    ]
    return sorted({*found, *outside})


def mentions(file: Path, words: Sequence[str]) -> int:
    """Return how strongly a file points to any of the words, by its name and its text."""
    text = file.read_bytes() if words else b""
    return sum(10 * (word in file.name) + min(10, text.count(word.encode())) for word in words)


class SeedCollector:
    """Fills a corpus on head, and finds out which of its seeds reach the changed functions."""

    def __init__(
        self,
        side: Side,
        scope: Scope,
        workspace: Workspace,
        progress: Progress,
        on_each_core: RunOnEachCore,
        cores: int,
    ) -> None:
        self._side, self._scope, self._workspace, self._progress = side, scope, workspace, progress
        self._on_each_core, self._cores = on_each_core, cores
        self._lock, self._rng = threading.Lock(), random.Random(0)
        self._untraced: list[Call] = []
        self._tracing_seconds = 0.0  # for each round
        self.corpus = Corpus()
        self.is_cut_short = False  # some examples, tests or seeds were left out for lack of time
        # The probes that each seed hits, if it may hit any.
        self.reaching: dict[Call, set[int]] = {}

    def collect(self, files: Sequence[Path], seconds: float) -> None:
        """Record for about `seconds`, not counting the start of workers."""
        self._tracing_seconds = _TRACING_SHARE * seconds
        for framework in self._scope.frameworks:
            opening = {
                "action": "open_operators",
                "provider": "paceline.suites.operator_seeds",
                "framework": framework,
            }
            with self._workers(opening) as workers:
                names = workers(None).opened["operators"]
                wanted = [key for key, dotted in names.items() if self._scope.selects(dotted)]
                self._run(_in_batches("operators", wanted), workers, time.monotonic() + seconds)
            self._trace()
        if self._scope.packages:
            self._record_packages(files, seconds)

    def _record_packages(self, files: Sequence[Path], seconds: float) -> None:
        """Run first what mentions the wanted functions, and the rest unless that was enough."""
        scope, words = self._scope, self._scope.words
        scores = {file: mentions(file, words) for file in self._rng.sample(files, len(files))}
        first_files = sorted(filter(scores.get, scores), key=lambda file: -scores[file])
        del first_files[_MOST_MENTIONING:]
        opening = {
            "action": "survey",
            "packages": scope.packages,
            "also": [*scope.changed.values()],
        }
        with self._workers(opening) as workers:
            names: list[str] = workers(None).opened["documented"]
            self._rng.shuffle(names)
            first_names = [name for name in names if scope.is_mentioned(name)]
            if words:
                seconds /= 2
                self._record(first_names, first_files, workers, time.monotonic() + seconds)
                self._trace()
                if self._has_enough():
                    return
            other_names = [name for name in names if name not in first_names]
            other_files = [file for file in scores if file not in first_files]
            self._record(other_names, other_files, workers, time.monotonic() + seconds)
        self._trace()

    def _has_enough(self) -> bool:
        """Return whether there are seeds for all the changed functions, or for a selected one."""
        scope = self._scope
        if scope.only_changed:
            return set().union(*self.reaching.values()) >= scope.changed.keys()
        return (
            # A regular expression may select functions that its words do not lead to.
            bool(scope.functions.keywords and not scope.functions.regexes)
            and any(map(scope.selects, self.corpus.seeds))
        )

    def _record(
        self,
        names: Sequence[str],
        files: Sequence[Path],
        workers: Workers,
        deadline: float,
    ) -> None:
        """Run the examples of these names, and then these files."""
        now = time.monotonic()
        self._run(
            _in_batches("examples", names),
            workers,
            now + (deadline - now) * (_EXAMPLES_SHARE if files else 1),
        )
        jobs = [
            {"action": "tests", "path": str(file), "words": self._scope.words} for file in files
        ]
        self._run(jobs, workers, deadline)

    @contextlib.contextmanager
    def _workers(self, opening: Job | None, side: Side | None = None) -> Iterator[Workers]:
        """Yield a function that gives the started worker of a core, or with None, any of them."""
        started: dict[int | None, SearchWorker] = {}

        def start(core: int | None) -> None:
            started[core] = SearchWorker(
                side or self._side, self._scope.imports, core, self._workspace, opening
            )
            started[core].start()

        try:
            self._on_each_core(start)
            yield lambda core: started.get(core) or next(iter(started.values()))
        finally:
            for worker in started.values():
                worker.close()

    def _run(self, jobs: Sequence[Job], workers: Workers, deadline: float) -> None:
        """Share the jobs among the cores until the deadline. A job that fails is left out."""
        waiting, most = list(reversed(jobs)), deadline - time.monotonic()
        self._progress.step("Collecting calls", Forecast(most_seconds=most))

        def work(core: int | None) -> None:
            while (left := deadline - time.monotonic()) > 0:
                with self._lock:
                    if not waiting:
                        return
                    job = waiting.pop()
                share = left * self._cores / (len(waiting) + self._cores)
                seconds = min(max(share, _FILE_SECONDS[0]), _FILE_SECONDS[1])
                job = job | ({"seconds": seconds} if "path" in job else {})
                name = Path(job["path"]).name if "path" in job else job["names"][0]
                self._progress.measuring(len(jobs) - len(waiting) - 1, len(jobs), name)
                with contextlib.suppress(WorkerError, msgspec.ValidationError):
                    reply = workers(core).ask(timeout=seconds + _GRACE_SECONDS, **job)
                    with self._lock:
                        self._untraced += self.corpus.add(msgspec.convert(reply, Recorded))
                if workers(core).has_grown:
                    workers(core).close()

        self._on_each_core(work)
        self.is_cut_short |= bool(waiting)

    def _trace(self) -> None:
        """Run each new seed once on a head with probes, those with a changed name first."""
        waiting, scope = self._untraced, self._scope
        if not (scope.changed and waiting):
            return
        waiting.sort(key=lambda seed: (scope.is_mentioned(seed.function), self._rng.random()))

        def work(workers: Workers, deadline: float, core: int | None) -> None:
            while time.monotonic() < deadline:
                with self._lock:
                    if not waiting:
                        return
                    seed = waiting.pop()
                with contextlib.suppress(WorkerError, ConflictingNames):
                    program = write_program(seed)
                    arguments = {
                        "source": program.source,
                        "modules": program.modules,
                        "limit": _TRACED_SECONDS,
                    }
                    reply = workers(core).ask("enters", 4 * _TRACED_SECONDS, **arguments)
                    wanted = self._scope.changed.keys() & reply["hits"]
                    if wanted or reply["doubt"]:
                        self.reaching[seed] = wanted

        with self._workers(None, structs.replace(self._side, watch=self._scope.watch)) as workers:
            deadline = time.monotonic() + self._tracing_seconds
            self._on_each_core(functools.partial(work, workers, deadline))
        self.is_cut_short |= bool(waiting)


def _in_batches(action: str, names: Sequence[str]) -> list[Job]:
    count = math.ceil(len(names) / _NAMES_PER_JOB)
    return [{"action": action, "names": names[start::count]} for start in range(count)]
