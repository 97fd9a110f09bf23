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

from paceline.cases.commands import invocation
from paceline.measure.readings import Reading
from paceline.model.cases import Case
from paceline.model.metrics import CPU_TIME, TIME
from paceline.profiling import perf, py_spy, sampling
from paceline.profiling.call_traces import CallTrace
from paceline.profiling.profiler import Profiler, side_of
from paceline.profiling.profiles import Profile, SystemUse
from paceline.profiling.tools import PERF, PY_SPY, first_error_line
from paceline.stats.paired import rounds
from paceline.system.platform import scheduling
from paceline.system.worker_process import Worker, WorkerError
from paceline.worker.protocol import Slice

_SECONDS = 0.6  # for each side of a pair
_SLOWER_WHEN_PROFILED = 30
_COUNTERS = ("ru_minflt", "ru_majflt", "ru_stime", "ru_utime")
_PYTHON_SHARE = 0.3  # of perf's samples, above which the command counts as a Python program
_NO_TOOL = "Without perf, only a command that starts with `python` can be profiled."
_CANNOT_SEPARATE = (
    "The program's other benchmarks would mix with this one, since no function bears its name. "
    "Declare a command that runs only this one."
)


class CommandProfiler(Profiler):
    """Profiles whole runs of a command with py-spy, by tracing its calls, or with perf."""

    reports_one_case = False  # it is a program that has no other benchmark
    _runs_python = False  # according to perf's samples

    def _measure_system_use(self, workers: Sequence[Worker], reading: Reading) -> list[SystemUse]:
        """Run the command once more on each side, in the first pair only."""
        if self._case.program or all(self._system_uses[side_of(each)] for each in workers):
            return []
        replies = [
            each.ask("command", self._case.timeout, **self._invocation(each), counters=_COUNTERS)
            for each in workers
        ]
        return [
            SystemUse.from_counters(reply["counts"], rounds.own_time(Slice(*reply["slice"])) / 1e9)
            for reply in replies
            if reply["counts"]
        ]

    def _profile(self, workers: Sequence[Worker], reading: Reading) -> list[Profile]:
        """Profile each side with the first means that suits the command and is available."""
        tools, argv = self._tools, self._invocation(workers[0])["argv"]
        is_script = not isinstance(argv, str) and argv[0] == workers[0].side.python
        is_python = is_script or self._runs_python or bool(re.search(r"\bpython", str(argv)))
        is_whole_command = self._case.program is None
        if is_python and is_whole_command and (program := tools.want(PY_SPY)):
            self._current_tool, self.names = PY_SPY, [PY_SPY]
            both = zip(workers, reading.values, strict=True)
            return [
                self._profile_with_py_spy(program, worker, values[TIME]) for worker, values in both
            ]
        if (
            is_script
            and is_whole_command
            and workers[0].pid
            and not re.match(r"-[^mc]", [*argv, "--"][1])
        ):
            self.names = ["following calls"]
            both = zip(workers, reading.values, strict=True)
            return [self._profile_by_tracing_calls(worker, values[TIME]) for worker, values in both]
        if program := tools.want(PERF):
            self._current_tool, self.names = PERF, [PERF]
            return self._native(program, workers, reading)
        self._give_up(_NO_TOOL)
        return []

    def _invocation(self, worker: Worker) -> dict[str, Any]:
        """Return the arguments with which this worker's side runs the command."""
        case = self._definition(worker.side.role)
        return invocation(structs.replace(case, params=(case.program or case).params), worker.side)

    def _run(self, worker: Worker, arguments: dict[str, Any]) -> None:
        """Run the command once, with a timeout that allows for the profiler."""
        timeout = _SLOWER_WHEN_PROFILED * self._case.timeout
        if self._case.program:
            worker.ask("report", timeout, **arguments, output=None)
        else:
            worker.ask("command", timeout, **arguments)

    def _native(self, program: str, workers: Sequence[Worker], reading: Reading) -> list[Profile]:
        """Run the sides in turns while perf, at the path `program`, samples them."""
        case, longest = self._case, max(values[TIME] for values in reading.values)
        used = max(values.get(CPU_TIME, len(scheduling.cores())) for values in reading.values)
        busy = len(workers) * (used if case.program else used * math.ceil(_SECONDS / longest))
        spans: dict[Worker, list[range]] = {worker: [] for worker in workers}
        order, pids = random.sample(workers, len(workers)), [each.pid or 0 for each in workers]
        with perf.recording(program, pids, busy, self._workspace) as found:
            until = time.monotonic() + _SECONDS * len(workers)
            while not spans[order[0]] or time.monotonic() < until:
                for worker in order:
                    began = time.monotonic_ns()
                    self._run(worker, self._invocation(worker))
                    spans[worker].append(range(began, time.monotonic_ns()))
        of_commands = [each for each in found.samples if each.thread not in pids]
        self._runs_python = sum(each.in_python for each in of_commands) > _PYTHON_SHARE * len(
            of_commands
        )
        profiles = []
        for worker, values in zip(workers, reading.values, strict=True):
            samples = [s for s in of_commands if any(s.time in span for span in spans[worker])]
            if case.program and not (samples := self._samples_of_benchmark(case, samples)):
                self._give_up(_CANNOT_SEPARATE)
                return []
            samples = self.debug_info.with_sources(side_of(worker), samples)
            waiting = max(0.0, values[TIME] - values.get(CPU_TIME, values[TIME]))
            profiles.append(
                sampling.profile_from_perf(
                    side_of(worker), samples, values[TIME], waiting, self._origins
                )
            )
        return profiles

    def _samples_of_benchmark(self, case: Case, samples: list[perf.Sample]) -> list[perf.Sample]:
        """Keep the samples of a program that lie within a function named like this benchmark."""
        if self.reports_one_case:
            return samples
        stem = re.split(r"[/<]", case.benchmark)[0].rpartition(".")[2]
        name = re.compile(rf"(\b|Benchmark){re.escape(stem)}(\b|_Benchmark)")
        return [each for each in samples if any(name.search(call.name) for call in each.calls)]

    def _profile_with_py_spy(self, program: str, worker: Worker, seconds: float) -> Profile:
        """Run the command repeatedly under py-spy, and scale the profile to `seconds`."""
        arguments, stacks = self._invocation(worker), []
        argv = (
            ["sh", "-c", arguments["argv"]]
            if isinstance(arguments["argv"], str)
            else arguments["argv"]
        )
        until = time.monotonic() + _SECONDS
        while time.monotonic() < until:
            with tempfile.TemporaryDirectory(dir=self._workspace.scratch) as folder:
                output, why_not = Path(folder, "stacks"), "it took no sample"
                spy = [
                    *py_spy.command_line(program, output, self._wants_native_frames),
                    "--subprocesses",
                    "--",
                    *argv,
                ]
                try:
                    self._run(worker, {**arguments, "argv": spy})
                except WorkerError as error:  # it may also fail after writing its stacks
                    if not worker.alive:
                        raise
                    why_not = first_error_line(error.failure.detail.encode())
                stacks += py_spy.read_stacks(output, why_not)
        return sampling.profile_from_py_spy(
            side_of(worker), stacks, seconds, self._origins, whole=True
        )

    def _profile_by_tracing_calls(self, worker: Worker, seconds: float) -> Profile:
        """Run a Python script once with its calls traced, and scale the profile to `seconds`."""
        arguments, side = self._invocation(worker), side_of(worker)
        python, *words = arguments["argv"]
        with tempfile.TemporaryDirectory(dir=self._workspace.scratch) as folder:
            output = Path(folder, "calls")
            script = [python, "-m", "paceline.worker.inspection.script", str(output), *words]
            self._run(worker, {**arguments, "argv": script})
            if not output.exists():  # it left through os._exit
                return Profile()
            found = json.loads(output.read_bytes())
        profile = self.counted[side] = CallTrace(side, found, self._origins).profile([found], 1)
        return profile.scaled(seconds / profile.total)
