"""Answers the requests that `protocol` lists, in a worker."""

from __future__ import annotations

import contextlib
import faulthandler
import functools
import gc
import importlib
import os
import random
import traceback
from collections.abc import Container, Sequence
from typing import TYPE_CHECKING, Any

from paceline.worker import devices, logged, protocol, relay
from paceline.worker.benchmark_files import Suite
from paceline.worker.built_in import BuiltInSuites
from paceline.worker.clocks import clock, process_clock
from paceline.worker.compilers.session import CompilerSession, compilers_in_use, lasting_cache
from paceline.worker.failures import error_reply
from paceline.worker.gpu_timing import LONGEST_CALL_NS, GpuError
from paceline.worker.imports import guard
from paceline.worker.instance import FirstCall, Instance, Peaks, instance_of, read_counters
from paceline.worker.outputs import MAX_ITEMS, summarise
from paceline.worker.phases import marker
from paceline.worker.platforms import LINUX, memory, processes, scheduling
from paceline.worker.request_loop import Pipes, RequestLoop

if TYPE_CHECKING:
    from paceline.worker.asv_suites.running import ActiveCase
    from paceline.worker.tracing.tracer import Tracer

_OPS_THAT_WAIT = ("slices", "turns", "gpu_time")  # for the GPU, as a part of their timing


class _Interrupted(BaseException):
    """Abandons a call that timed out. A benchmark's own `except Exception` does not catch it."""


class Server:
    """Holds the loaded suites and the current case. Each request has a method of its name."""

    def __init__(self, layout_seed: int, pipes: Pipes) -> None:
        self._pipes = pipes
        self._guard = guard()
        self._suite = Suite(self._guard.suite_folder, self._guard.suite_package)
        self._built_in = BuiltInSuites()
        self._instance: Instance | None = None
        self._inspector: Any = None
        self._search: Any = None
        self._compilers = CompilerSession()
        self._directory = os.getcwd()
        self._padding = _pad_heap(layout_seed)
        self._running: ActiveCase | None = None  # the asv case that is set up
        self._loading_ns = 0
        self._began = 0  # the processor time at which the latest case began
        self._written = 0  # the bytes that this process had written by then
        self._is_busy = self._is_interruptible = False
        self._descendants: object = None  # the child processes when the latest case began
        self._tracer = _start_tracer()
        self._hits: set[int] = set()  # that the parent has not yet asked for
        logged.drain()

    def load(self, file: str, settings: dict[str, Any]) -> dict[str, Any]:
        """Import a benchmark file and describe its cases, or open a built-in suite."""
        self._is_interruptible, began = False, clock()
        if not file.startswith(protocol.SUITE_MARK):
            cases = self._suite.load(file, settings)
            self._loading_ns += clock() - began
            modules, seconds = self._guard.imported_modules(), self._loading_ns / 1e9
            return {"cases": cases, "modules": modules, "seconds": seconds}
        self._built_in.open(file[len(protocol.SUITE_MARK) :], settings)
        return {}

    def trace(self) -> dict[str, Any]:
        """Return the probes that were hit since the last such request, and arm all again.

        `doubt` says why changed code may have run unseen, if it may have.
        """
        assert self._tracer is not None
        hits, self._hits = self._hits | self._tracer.take_hits(), set()
        reply = {"hits": sorted(hits), "doubt": self._tracer.take_doubt()}
        self._tracer.arm()
        return reply

    def time_import(self, modules: list[str]) -> dict[str, Any]:
        """Import those of these modules that this side has, and return the slice of that."""

        def import_all() -> None:
            for name in found:
                # Some submodules can be imported only after what a benchmark file did first.
                with contextlib.suppress(*[Exception] * ("." in name)):
                    importlib.import_module(name)

        found = [name for name in modules if self._guard.has_package(name.partition(".")[0])]
        return {"slice": instance_of(import_all).first_call().slice}

    def subjects(self, suite: str, tier: str) -> dict[str, Any]:
        """List the operators, kernels or models that a built-in suite has in a tier."""
        return dict(self._built_in[suite].subjects(tier))

    def derive(self, suite: str, subject: str, tier: str, probe: bool) -> dict[str, Any]:
        """Describe the cases of one subject of a built-in suite."""
        return {"found": self._built_in[suite].derive(subject, tier, probe)}

    def cache(self, case: str) -> dict[str, Any]:
        """Run the `setup_cache` of an asv case."""
        self._begin_case(case, self._suite.asv_cases)
        self._suite.asv_cases[case].fill_cache()
        return {}

    def uses_up(self, cpu: int | None = None) -> dict[str, Any]:
        """Test whether a call of the current asv case consumes its input, and say so as `fresh`.

        `second` is the slice of the second call, if one was needed to tell.
        """
        running, instance, slices = self._running, self._instance, []
        if running is None or instance is None:
            return {"fresh": False, "second": None}

        def timed_call() -> int:
            slices.append(instance.slice(0, 1, False, renew=False))
            return slices[-1].timed - slices[-1].waited

        scheduling.pin(cpu)
        fresh = running.uses_up_input(instance.call_ns, timed_call)
        return {"fresh": fresh, "second": slices[0] if slices else None}

    def make_fresh(self) -> dict[str, Any]:
        """Set the current asv case up again before each call, from now on."""
        if self._running and self._instance and (work := self._running.fresh_work()):
            self._instance.loop.set_up_each_call(work)
        return {}

    def value(self, case: str, seed: int) -> dict[str, Any]:
        """Run an asv case that gives a value and is not timed."""
        self._begin_case(case, self._suite.asv_cases)
        with self._suite.asv_cases[case].running(seed) as running:
            marker.end_set_up()
            value = running.value()
        self._verify_code()
        return {"value": value, "logged": logged.drain()}

    def prepare(
        self,
        case: str,
        seed: int,
        recipe: dict[str, Any] | None,
        fresh: bool | None = False,
        outputs: bool = False,
        cpu: int | None = None,
        warm: bool = False,
    ) -> dict[str, Any]:
        """Set a case up and make its first call. With `outputs`, summarise that call's result.

        `fresh` says whether each call needs a set-up of its own. If it is None, `uses_up` follows.
        With `warm`, the case may load what earlier workers of this side have compiled.
        """
        scheduling.pin(cpu)
        if case in self._suite.pytest_cases:
            self._begin_case(case, self._suite.pytest_cases)
            self._is_interruptible = False  # pytest would take it for the test's own error
            serve = functools.partial(self._serve_inside_test, outputs)
            once = self._suite.pytest_cases[case].run(seed, serve)
            if once is None:
                return self.finish()
            self._instance = instance_of(once[1])
            return {**self._describe_first_call(once[0], outputs), "cold": True}
        if recipe is not None:
            memory.keep_freed_memory()
        with lasting_cache() if warm else contextlib.nullcontext():
            self._instance = self._set_up(case, seed, recipe, fresh)
            if case in self._suite.asv_cases:
                self._running = self._suite.asv_cases[case].current
            first = self._instance.first_call(MAX_ITEMS * outputs)
        return self._describe_first_call(first, outputs)

    def _serve_inside_test(self, outputs: bool, work: Any) -> list[float]:
        """Answer requests up to `finish` from within a pytest test, and return the times of calls.

        A test calls its benchmark fixture, so the timing has to happen inside that call. The test
        then goes on, and its end gives the reply to `finish`.
        """
        self._instance, seconds = instance_of(work), []
        prepared = self._describe_first_call(
            self._instance.first_call(MAX_ITEMS * outputs), outputs
        )
        self._pipes.reply(prepared)
        for request in self._pipes.requests():
            if request["op"] == "finish":
                break
            reply = getattr(self, request.pop("op"))(**request)
            counts = request.get("counts") or [request.get("calls", 1)]
            for calls, slices in zip(counts, reply.get("turns") or [reply.get("slices", ())]):
                seconds += [each.timed / calls / 1e9 for each in slices]
            self._pipes.reply(reply)
        self._tear_down()
        return seconds or [prepared["first"].timed / 1e9]

    def _describe_first_call(self, first: FirstCall, outputs: bool) -> dict[str, Any]:
        """Return the reply to `prepare`."""
        value = first.result.value
        if value is None and first.arguments:  # work in place has its result in its state
            value = first.arguments[0]
        private = (self._guard.suite_folder, self._directory)
        self._hits |= self._tracer.take_hits() if self._tracer else set()
        return {
            "has_hits": bool(self._hits),
            "wrote": marker.other_bytes_written() > self._written,
            "first": first.slice,
            "set_up": first.began - self._began,
            "peak": memory.process_peak() if LINUX else 0,
            "collecting": first.collecting,
            "compile": self._built_in.compile_seconds(),
            "compilers": compilers_in_use(),
            "outputs": summarise(value, first.result, private) if outputs else None,
        }

    def profile(self, runs: int) -> dict[str, Any]:
        """Return the seconds that a call of a built-in case spends in the framework's kernels."""
        return {"seconds": self._built_in.compute_seconds(runs)}

    def built_in(self, action: str, **arguments: Any) -> dict[str, Any]:
        """Call the `BuiltInSuites` method named `action`, which concerns a model."""
        return dict(getattr(self._built_in, action)(**arguments))

    def count(self, calls: int, counters: list[str]) -> dict[str, Any]:
        """Make some untimed calls of the current case, and return each counter's rise per call."""
        assert self._instance is not None
        return {"counts": self._instance.count(calls, counters)}

    def slices(
        self,
        calls: int,
        repeats: int,
        discard: int = 0,
        cpu: int | None = None,
        threads: bool = False,
        watch: bool = False,
        renew: bool = True,
        pin_all: bool = False,
    ) -> dict[str, Any]:
        """Time `repeats` slices of the current case, pinned to `cpu` if that is given.

        With `pin_all`, every thread is pinned there. With `watch`, also report whether other
        threads are still busy afterwards. The other arguments are those of `Instance.slice`.
        """
        assert self._instance is not None
        scheduling.pin_all_threads(cpu if pin_all else None)
        scheduling.pin(None if pin_all else cpu)
        if self._instance.call_ns < LONGEST_CALL_NS:
            self._instance.loop.probe_gpu()
        if watch:  # a pool that earlier work woke must not be taken for this work's
            scheduling.wait_for_idle_threads()
        slices = [self._instance.slice(discard, calls, threads, renew) for _ in range(repeats)]
        return {"slices": slices, "busy": watch and scheduling.others_running()}

    def turns(
        self, counts: list[int], pipes: list[str], goes_first: bool, **arguments: Any
    ) -> dict[str, Any]:
        """Do as for a `slices` request for each count of calls, in turns with the other worker."""
        turns = (functools.partial(self.slices, calls, **arguments) for calls in counts)
        return {"turns": [each["slices"] for each in relay.take_turns(turns, pipes, goes_first)]}

    def gpu_time(self, calls: int, cache: str) -> dict[str, Any]:
        """Time up to so many calls of the current case on the GPU's own clock."""
        assert self._instance is not None
        return {"time": self._instance.loop.time_on_gpu(calls, cache)}

    def finish(self) -> dict[str, Any]:
        """Tear the current case down, and return what it logged."""
        self._tear_down()
        return {"logged": logged.drain()}

    def memory(self, case: str, seed: int, recipe: dict[str, Any] | None) -> dict[str, Any]:
        """Set a case up, measure its peak memory, and tear it down."""
        memory.make_repeatable()
        self._instance = self._set_up(case, seed, recipe)
        marker.end_set_up()
        peak = self._built_in.peak_memory()
        peaks = self._instance.peak_memory() if peak is None else Peaks(peak)
        self._tear_down()
        return peaks._asdict()

    def inspect(self, action: str, **arguments: Any) -> dict[str, Any]:
        """Call the `Inspector` method named `action`, to profile the current case."""
        from paceline.worker.inspection.inspector import Inspector

        assert self._instance is not None
        self._inspector = self._inspector or Inspector(self._instance)
        return dict(getattr(self._inspector, action)(**arguments))

    def search(self, action: str, **arguments: Any) -> dict[str, Any]:
        """Call the `SearchSession` method named `action`, for `paceline hunt`."""
        from paceline.worker.search.session import SearchSession

        self._search = self._search or SearchSession(self._tracer)
        return dict(getattr(self._search, action)(**arguments))

    def allocations(self, case: str, seed: int, recipe: dict[str, Any] | None) -> dict[str, Any]:
        """Set a case up, and return the places in its code that hold memory at its peak."""
        from paceline.worker.inspection.allocations import AllocationTracker, track_allocations

        memory.make_repeatable()
        self._instance, tracker = self._set_up(case, seed, recipe), AllocationTracker()
        if recipe is not None:  # as in `memory`, what a first call keeps does not count
            self._instance.loop.run(1)
        self._instance.peak_memory(track_allocations(tracker))
        self._tear_down()
        return {"places": [each for each in tracker.at_peak.items() if each[1]]}

    def compiler(self, action: str, **arguments: Any) -> dict[str, Any]:
        """Call the `CompilerSession` method named `action`, to measure a case's compilation."""
        return self._compilers.answer(action, self._instance, **arguments)

    def verify(self) -> dict[str, Any]:
        """Fail if this process has loaded any of the project's code from outside its own side."""
        self._verify_code()
        return {}

    def command(
        self,
        argv: list[str] | str,
        cwd: str,
        env: dict[str, str],
        cpu: int | None = None,
        counters: Sequence[str] = (),
        as_typed: bool = False,
    ) -> dict[str, Any]:
        """Run a command once, and return its times, peak memory, counters and logged values."""
        from paceline.worker import command

        scheduling.pin(cpu)
        before = read_counters(counters, children_only=True)
        reply = command.run(argv, cwd, env, as_typed)
        after = read_counters(counters, children_only=True)
        return {**reply, "counts": {name: after[name] - before[name] for name in after}}

    def report(self, **arguments: Any) -> dict[str, Any]:
        """Run a program that times itself once, and return what it reported."""
        from paceline.worker import command

        return command.report(**arguments)

    def answer_all(self) -> None:
        """Serve requests until the parent closes the pipe."""
        RequestLoop(self._pipes, self._suite, self.answer).run()

    def answer(self, request: dict[str, Any]) -> dict[str, Any]:
        """Serve one request. If it fails, tear the case down and return an error reply."""
        op = request.pop("op")
        if "case" in request:
            self._is_interruptible = self._loading_ns > protocol.SLOW_START_SECONDS * 1e9
            self._descendants = self._is_interruptible and processes.descendants()
        try:
            try:
                self._is_busy = True
                reply: dict[str, Any] = getattr(self, op)(**request)
                if op not in _OPS_THAT_WAIT:
                    _drain_gpus()
                return reply
            finally:
                self._is_busy = False
        except _Interrupted:
            if processes.descendants() != self._descendants:  # they would disturb later cases
                os._exit(1)
            reply = {"error": protocol.TIMED_OUT, "message": protocol.TIMED_OUT, "detail": ""}
        except BaseException as error:  # sys.exit() in a benchmark is a failure like any other
            reply = error_reply(error)
        try:
            self._tear_down()
        except BaseException:  # the first error is the cause
            traceback.print_exc()
        try:
            _drain_gpus()
        except GpuError:  # an illegal access or an assertion fails all later work
            return {**reply, "message": reply["message"].partition("\n")[0], "spoiled": True}
        return reply

    def interrupt(self) -> None:
        """Handle the signal that a call has timed out, by ending this process or only the call.

        A new process is the cleaner way to go on, unless its imports take long.
        """
        if self._is_busy and self._is_interruptible:
            raise _Interrupted
        if self._is_busy:
            os._exit(1)

    def _begin_case(self, case: str, known: Container[str]) -> None:
        """Check that the case exists, and reset the log, the folder and the set-up's clock."""
        if case not in known:
            raise protocol.RequestError(protocol.MISSING, "is not defined on this side")
        logged.drain()
        os.chdir(self._directory)
        marker.begin_set_up()
        self._written, self._began = marker.other_bytes_written(), process_clock()

    def _set_up(
        self, case: str, seed: int, recipe: dict[str, Any] | None, fresh: bool | None = False
    ) -> Instance:
        """Set up a built-in, asv or Paceline case."""
        asv_case = self._suite.asv_cases.get(case)
        self._begin_case(case, [case] if recipe is not None or asv_case else self._suite.cases)
        if recipe is not None:
            return Instance(self._built_in.definition(recipe), {}, seed)
        if asv_case is not None:
            return Instance(asv_case.definition(seed, fresh), {}, None)
        return Instance(*self._suite.cases[case], seed)

    def _tear_down(self) -> None:
        """Unpin this process, and tear the current case down if there is one."""
        scheduling.pin_all_threads(None)
        scheduling.pin(None)
        self._built_in.release()
        instance, self._instance = self._instance, None
        self._inspector = self._running = None
        if instance is not None:
            instance.close()
            # The young generations only: a full pass takes 0.1 s beside a large framework.
            gc.collect(1)

    def _verify_code(self) -> None:
        """Raise `RequestError` if a module or library of the project came from the wrong place."""
        intruder = self._guard.find_foreign_file(memory.loaded_libraries())
        if intruder is not None:
            raise protocol.RequestError(protocol.WRONG_CODE, intruder)


def _drain_gpus() -> None:
    """Wait for queued work, which would go on during the other side's turn or fail a later case."""
    for gpu in devices.started_gpus():
        gpu.wait()


def _start_tracer() -> Tracer | None:
    """Set the probes that the parent has listed for this worker, if it has listed any."""
    path = os.environ.pop(protocol.WATCH_VARIABLE, None)
    if path is None:
        return None
    from paceline.worker.tracing.tracer import Tracer

    with open(path, "rb") as file:
        return Tracer(protocol.decode(file.read()))


def _pad_heap(seed: int) -> list[bytes]:
    """Allocate random blocks of each size class, to shift where later objects land."""
    rng = random.Random(seed)
    sizes = [size for size in range(8, 480, 16) for _ in range(rng.randrange(4096 // (size + 32)))]
    sizes += [rng.randrange(512, 32768) for _ in range(rng.randrange(1, 16))]
    return [bytes(size) for size in sizes]


def serve(layout_seed: int) -> None:
    """Greet the parent, and answer its requests until it closes the pipe."""
    # The pipes become private, so nothing a benchmark prints or reads can reach them.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    marker.open()
    faulthandler.enable()
    processes.make_expendable()
    if limits := os.environ.pop(protocol.SANDBOX_VARIABLE, None):
        from paceline.worker.platforms.sandbox import confine

        confine(**protocol.decode(limits.encode()))
    pipes = Pipes(requests, replies)
    server = Server(layout_seed, pipes)
    processes.on_interrupt(server.interrupt)
    pipes.reply({"version": protocol.VERSION}, before=b"\n" + protocol.GREETING)
    server.answer_all()
