"""Profiles a command benchmark, in whole runs."""

import json
import math
import random
import re
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from msgspec import structs

from paceline.measure.commands import invocation
from paceline.measure.readings import Reading
from paceline.model.cases import Case
from paceline.model.metrics import CPU_TIME, TIME
from paceline.profiling import perf, py_spy, sampling
from paceline.profiling.call_traces import Followed
from paceline.profiling.profiler import Profiler, side_of
from paceline.profiling.profiles import Profile
from paceline.profiling.programs import complaint
from paceline.profiling.tools import PERF, PY_SPY
from paceline.system.platform import scheduling
from paceline.system.worker_process import Worker, WorkerError

_SECONDS = 0.6  # for each side of a pair
_SLOWER_WHEN_PROFILED = 30
_IN_PYTHON = 0.3
_NO_TOOL = "Without perf, only a command that starts with `python` can be profiled."
_NOT_APART = (
    "The program's other benchmarks would mix with this one, since no function bears its name. "
    "Declare a command that runs only this one."
)


class CommandProfiler(Profiler):
    is_alone = False  # a program that reports no other benchmark
    _runs_python = False  # as perf saw it

    def _profile(self, workers: Sequence[Worker], reading: Reading) -> list[Profile]:
        tools, argv = self._tools, self._terms(workers[0])["argv"]
        is_script = not isinstance(argv, str) and argv[0] == workers[0].side.python
        is_python = is_script or self._runs_python or bool(re.search(r"\bpython", str(argv)))
        is_own = self._contest.case.program is None
        if is_python and is_own and (program := tools.want(PY_SPY)):
            self._using, self.names = PY_SPY, [PY_SPY]
            both = zip(workers, reading.values, strict=True)
            return [self._sampled(program, worker, values[TIME]) for worker, values in both]
        if is_script and is_own and workers[0].pid and not re.match(r"-[^mc]", [*argv, "--"][1]):
            self.names = ["following calls"]
            both = zip(workers, reading.values, strict=True)
            return [self._followed(worker, values[TIME]) for worker, values in both]
        if program := tools.want(PERF):
            self._using, self.names = PERF, [PERF]
            return self._native(program, workers, reading)
        self._despair(_NO_TOOL)
        return []

    def _terms(self, worker: Worker) -> dict[str, Any]:
        case = self._contest.definition(worker.side.role)
        return invocation(structs.replace(case, params=(case.program or case).params), worker.side)

    def _run(self, worker: Worker, terms: dict[str, Any]) -> None:
        timeout = _SLOWER_WHEN_PROFILED * self._contest.case.timeout
        if self._contest.case.program:
            worker.ask("report", timeout, **terms, output=None)
        else:
            worker.ask("command", timeout, **terms)

    def _native(self, program: str, workers: Sequence[Worker], reading: Reading) -> list[Profile]:
        case, longest = self._contest.case, max(values[TIME] for values in reading.values)
        used = max(values.get(CPU_TIME, len(scheduling.cores())) for values in reading.values)
        busy = len(workers) * (used if case.program else used * math.ceil(_SECONDS / longest))
        spans: dict[Worker, list[range]] = {worker: [] for worker in workers}
        order, pids = random.sample(workers, len(workers)), [each.pid or 0 for each in workers]
        with perf.recording(program, pids, busy, self._workspace) as found:
            until = time.monotonic() + _SECONDS * len(workers)
            while not spans[order[0]] or time.monotonic() < until:
                for worker in order:
                    began = time.monotonic_ns()
                    self._run(worker, self._terms(worker))
                    spans[worker].append(range(began, time.monotonic_ns()))
        theirs = [each for each in found.samples if each.thread not in pids]
        self._runs_python = sum(each.in_python for each in theirs) > _IN_PYTHON * len(theirs)
        profiles = []
        for worker, values in zip(workers, reading.values, strict=True):
            samples = [s for s in theirs if any(s.time in span for span in spans[worker])]
            if case.program and not (samples := self._of_benchmark(case, samples)):
                self._despair(_NOT_APART)
                return []
            waiting = max(0.0, values[TIME] - values.get(CPU_TIME, values[TIME]))
            profiles.append(
                sampling.of_perf(side_of(worker), samples, values[TIME], waiting, self._origins)
            )
        return profiles

    def _of_benchmark(self, case: Case, samples: list[perf.Sample]) -> list[perf.Sample]:
        """A program runs all its benchmarks, each in a function of about its name."""
        if self.is_alone:
            return samples
        stem = re.split(r"[/<]", case.benchmark)[0].rpartition(".")[2]
        name = re.compile(rf"(\b|Benchmark){re.escape(stem)}(\b|_Benchmark)")
        return [each for each in samples if any(name.search(call.name) for call in each.calls)]

    def _sampled(self, program: str, worker: Worker, seconds: float) -> Profile:
        terms, stacks = self._terms(worker), []
        argv = ["sh", "-c", terms["argv"]] if isinstance(terms["argv"], str) else terms["argv"]
        until = time.monotonic() + _SECONDS
        while time.monotonic() < until:
            with tempfile.TemporaryDirectory(dir=self._workspace.scratch) as folder:
                output, why_not = Path(folder, "stacks"), "it took no sample"
                spy = [
                    *py_spy.command_line(program, output, self._origins.binaries_differ),
                    "--subprocesses",
                    "--",
                    *argv,
                ]
                try:
                    self._run(worker, {**terms, "argv": spy})
                except WorkerError as failure:  # it may also fail after writing its stacks
                    if not worker.alive:
                        raise
                    why_not = complaint(failure.trouble.detail.encode())
                stacks += py_spy.read_stacks(output, why_not)
        return sampling.of_py_spy(side_of(worker), stacks, seconds, self._origins, whole=True)

    def _followed(self, worker: Worker, seconds: float) -> Profile:
        terms, side = self._terms(worker), side_of(worker)
        python, *arguments = terms["argv"]
        with tempfile.TemporaryDirectory(dir=self._workspace.scratch) as folder:
            output = Path(folder, "calls")
            script = [python, "-m", "paceline.worker.inspection.script", str(output), *arguments]
            self._run(worker, {**terms, "argv": script})
            if not output.exists():  # it left through os._exit
                return Profile()
            found = json.loads(output.read_bytes())
        profile = self.counted[side] = Followed(side, found, self._origins).profile([found], 1)
        return profile.scaled(seconds / profile.total)
