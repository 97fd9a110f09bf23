"""Answers the parent's requests."""

from __future__ import annotations

import faulthandler
import functools
import gc
import os
import random
import sys
import traceback
from collections.abc import Container
from typing import IO, TYPE_CHECKING, Any

from paceline.worker import logged, protocol
from paceline.worker.built_in import BuiltInSuites
from paceline.worker.clocks import clock, process_clock
from paceline.worker.failures import describe
from paceline.worker.imports import guard
from paceline.worker.instance import FirstCall, Instance, Peaks, instance_of
from paceline.worker.outputs import MOST_ITEMS, summarise
from paceline.worker.platforms import LINUX, memory, processes, scheduling
from paceline.worker.suite import Suite

if TYPE_CHECKING:
    from paceline.worker.asv_suites.running import Running


class _Interrupted(BaseException):
    """Not an `Exception`, so that a benchmark's own handlers let it through."""


class Pipes:
    def __init__(self, requests: IO[bytes], replies: IO[bytes]) -> None:
        self.requests = map(protocol.decode, requests)
        self._replies, self._pid = replies, os.getpid()

    def reply(self, reply: dict[str, Any], before: bytes = b"") -> None:
        if os.getpid() != self._pid:  # a benchmark forked, and the copy came back
            os._exit(0)
        if "slices" not in reply and sys.__stdout__ is not None and not sys.__stdout__.closed:
            sys.__stdout__.flush()
        self._replies.write(before + protocol.encode(reply))
        self._replies.flush()


class Server:
    def __init__(self, layout_seed: int, pipes: Pipes) -> None:
        self._pipes = pipes
        self._guard = guard()
        self._suite = Suite(self._guard.suite_folder, self._guard.suite_package)
        self._built_in = BuiltInSuites()
        self._instance: Instance | None = None
        self._inspector: Any = None
        self._directory = os.getcwd()
        self._padding = _pad_heap(layout_seed)
        self._running: Running | None = None  # the asv case that is set up
        self._loading_ns = 0
        self._began = 0  # the processor time at which the latest case began
        self._is_busy = self._is_interruptible = False
        self._descendants: object = None  # as the case began
        logged.drain()

    def load(self, file: str, terms: dict[str, Any]) -> dict[str, Any]:
        self._is_interruptible, began = False, clock()
        if not file.startswith(protocol.SUITE_MARK):
            cases = self._suite.load(file, terms)
            self._loading_ns += clock() - began
            return {"cases": cases}
        self._built_in.open(file[len(protocol.SUITE_MARK) :], terms)
        return {}

    def subjects(self, suite: str, tier: str) -> dict[str, Any]:
        return dict(self._built_in[suite].subjects(tier))

    def derive(self, suite: str, subject: str, tier: str, probe: bool) -> dict[str, Any]:
        return {"found": self._built_in[suite].derive(subject, tier, probe)}

    def cache(self, case: str) -> dict[str, Any]:
        self._begin(case, self._suite.asv_cases)
        self._suite.asv_cases[case].fill_cache()
        return {}

    def uses_up(self, cpu: int | None = None) -> dict[str, Any]:
        """`second` is the slice of the second call, where it took one to tell."""
        running, instance, pieces = self._running, self._instance, []
        if running is None or instance is None:
            return {"fresh": False, "second": None}

        def timed_call() -> int:
            pieces.append(instance.slice(0, 1, False, renew=False))
            return pieces[-1].timed - pieces[-1].waited

        scheduling.pin(cpu)
        fresh = running.uses_up_input(instance.call_ns, timed_call)
        return {"fresh": fresh, "second": pieces[0] if pieces else None}

    def make_fresh(self) -> dict[str, Any]:
        if self._running and self._instance and (work := self._running.fresh_work()):
            self._instance.loop.set_up_each_call(work)
        return {}

    def value(self, case: str, seed: int) -> dict[str, Any]:
        self._begin(case, self._suite.asv_cases)
        with self._suite.asv_cases[case].running(seed) as running:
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
    ) -> dict[str, Any]:
        """With `fresh` as None, `uses_up` is to follow. `outputs` asks for the call's result."""
        if case in self._suite.pytest_cases:
            self._begin(case, self._suite.pytest_cases)
            self._is_interruptible = False  # pytest would take it for the test's own error
            serve = functools.partial(self._serve_inside_test, outputs)
            once = self._suite.pytest_cases[case].run(seed, serve)
            if once is None:
                return self.finish()
            self._instance = instance_of(once[1])
            return {**self._prepared(once[0], outputs), "cold": True}
        if recipe is not None:
            memory.keep_freed_memory()
        self._instance = self._set_up(case, seed, recipe, fresh)
        if case in self._suite.asv_cases:
            self._running = self._suite.asv_cases[case].current
        return self._prepared(self._instance.first_call(MOST_ITEMS * outputs), outputs)

    def _serve_inside_test(self, outputs: bool, work: Any) -> list[float]:
        """A test calls its fixture, so the requests up to `finish` are answered within that call.

        The test then goes on, and its end gives the reply to `finish`.
        """
        self._instance, seconds = instance_of(work), []
        prepared = self._prepared(self._instance.first_call(MOST_ITEMS * outputs), outputs)
        self._pipes.reply(prepared)
        for request in self._pipes.requests:
            if request["op"] == "finish":
                break
            reply = getattr(self, request.pop("op"))(**request)
            seconds += [each.timed / request["calls"] / 1e9 for each in reply.get("slices", ())]
            self._pipes.reply(reply)
        self._tear_down()
        return seconds or [prepared["first"].timed / 1e9]

    def _prepared(self, first: FirstCall, outputs: bool) -> dict[str, Any]:
        value = first.result.value
        if value is None and first.arguments:  # work in place has its result in its state
            value = first.arguments[0]
        private = (self._guard.suite_folder, self._directory)
        return {
            "first": first.slice,
            "set_up": first.began - self._began,
            "peak": memory.process_peak() if LINUX else 0,
            "collecting": first.collecting,
            "compile": self._built_in.compile_seconds(),
            "outputs": summarise(value, first.result, private) if outputs else None,
        }

    def profile(self, runs: int) -> dict[str, Any]:
        return {"seconds": self._built_in.compute_seconds(runs)}

    def slices(
        self,
        calls: int,
        repeats: int,
        discard: int = 0,
        cpu: int | None = None,
        threads: bool = False,
        watch: bool = False,
        renew: bool = True,
    ) -> dict[str, Any]:
        assert self._instance is not None
        scheduling.pin(cpu)
        if watch:  # a pool that earlier work woke must not be taken for this work's
            scheduling.await_still_threads()
        pieces = [self._instance.slice(discard, calls, threads, renew) for _ in range(repeats)]
        return {"slices": pieces, "busy": watch and scheduling.others_running()}

    def finish(self) -> dict[str, Any]:
        self._tear_down()
        return {"logged": logged.drain()}

    def memory(self, case: str, seed: int, recipe: dict[str, Any] | None) -> dict[str, Any]:
        memory.make_repeatable()
        self._instance = self._set_up(case, seed, recipe)
        peak = self._built_in.peak_memory()
        peaks = self._instance.peak_memory() if peak is None else Peaks(peak)
        self._tear_down()
        return peaks._asdict()

    def inspect(self, action: str, **terms: Any) -> dict[str, Any]:
        from paceline.worker.inspection.inspector import Inspector

        assert self._instance is not None
        self._inspector = self._inspector or Inspector(self._instance)
        return dict(getattr(self._inspector, action)(**terms))

    def allocations(self, case: str, seed: int, recipe: dict[str, Any] | None) -> dict[str, Any]:
        from paceline.worker.inspection.allocations import Ledger, watching

        memory.make_repeatable()
        self._instance, ledger = self._set_up(case, seed, recipe), Ledger()
        if recipe is not None:  # as in `memory`, what a first call keeps does not count
            self._instance.loop.run(1)
        self._instance.peak_memory(watching(ledger))
        self._tear_down()
        return {"places": [each for each in ledger.at_peak.items() if each[1]]}

    def verify(self) -> dict[str, Any]:
        self._verify_code()
        return {}

    def command(
        self, argv: list[str] | str, cwd: str, env: dict[str, str], cpu: int | None = None
    ) -> dict[str, Any]:
        from paceline.worker import command

        scheduling.pin(cpu)
        return command.run(argv, cwd, env)

    def report(self, **terms: Any) -> dict[str, Any]:
        from paceline.worker import command

        return command.report(**terms)

    def answer(self, request: dict[str, Any]) -> dict[str, Any]:
        op = request.pop("op")
        if "case" in request:
            self._is_interruptible = self._loading_ns > protocol.SLOW_START_SECONDS * 1e9
            self._descendants = self._is_interruptible and processes.descendants()
        try:
            try:
                self._is_busy = True
                reply: dict[str, Any] = getattr(self, op)(**request)
                return reply
            finally:
                self._is_busy = False
        except _Interrupted:
            if processes.descendants() != self._descendants:  # they would disturb later cases
                os._exit(1)
            reply = {"error": protocol.TIMED_OUT, "message": protocol.TIMED_OUT, "detail": ""}
        except BaseException as error:  # sys.exit() in a benchmark is a failure like any other
            reply = describe(error)
        try:
            self._tear_down()
        except BaseException:  # the first error is the cause
            traceback.print_exc()
        return reply

    def interrupt(self) -> None:
        """A call has timed out. A new process is the cleaner way on, unless it takes long."""
        if self._is_busy and self._is_interruptible:
            raise _Interrupted
        if self._is_busy:
            os._exit(1)

    def _begin(self, case: str, known: Container[str]) -> None:
        if case not in known:
            raise protocol.RequestError(protocol.MISSING, "is not defined on this side")
        logged.drain()
        os.chdir(self._directory)
        self._began = process_clock()

    def _set_up(
        self, case: str, seed: int, recipe: dict[str, Any] | None, fresh: bool | None = False
    ) -> Instance:
        of_asv = self._suite.asv_cases.get(case)
        self._begin(case, [case] if recipe is not None or of_asv else self._suite.cases)
        if recipe is not None:
            return Instance(self._built_in.definition(recipe), {}, seed)
        if of_asv is not None:
            return Instance(of_asv.definition(seed, fresh), {}, None)
        return Instance(*self._suite.cases[case], seed)

    def _tear_down(self) -> None:
        scheduling.pin(None)
        self._built_in.release()
        instance, self._instance = self._instance, None
        self._inspector = self._running = None
        if instance is not None:
            instance.close()
            # The young generations only: a full pass takes 0.1 s beside a large framework.
            gc.collect(1)

    def _verify_code(self) -> None:
        intruder = self._guard.intruder(memory.loaded_libraries())
        if intruder is not None:
            raise protocol.RequestError(protocol.WRONG_CODE, intruder)


def _pad_heap(seed: int) -> list[bytes]:
    """Shift where later objects land, in each of the allocators' size classes."""
    draw = random.Random(seed)
    sizes = [size for size in range(8, 480, 16) for _ in range(draw.randrange(4096 // (size + 32)))]
    sizes += [draw.randrange(512, 32768) for _ in range(draw.randrange(1, 16))]
    return [bytes(size) for size in sizes]


def serve(layout_seed: int) -> None:
    # The pipes become private, so nothing a benchmark prints or reads can reach them.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    faulthandler.enable()
    processes.make_expendable()
    pipes = Pipes(requests, replies)
    server = Server(layout_seed, pipes)
    processes.on_interrupt(server.interrupt)
    pipes.reply({"version": protocol.VERSION}, before=b"\n" + protocol.GREETING)
    for request in pipes.requests:
        pipes.reply(server.answer(request))
