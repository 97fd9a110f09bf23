"""Runs one case of an asv benchmark: its cache, set-ups, calls and tear-downs."""

from __future__ import annotations

import contextlib
import copy
import functools
import gc
import inspect
import math
import os
import pickle
import statistics
import subprocess
import sys
import textwrap
import types
from collections.abc import Iterator
from typing import Any, Callable

from paceline.worker import asv_names, protocol, seeds
from paceline.worker.asv_suites import state
from paceline.worker.asv_suites.finding import Benchmark
from paceline.worker.clocks import clock
from paceline.worker.definition import Fresh, skip
from paceline.worker.instance import instance_of
from paceline.worker.loops import Renewed, SelfTimed
from paceline.worker.platforms import memory

CACHE_FILE = "cache.pickle"
_SAMPLE_NS = 10_000_000  # asv's default
# A first call is always somewhat slower. One that fills a cache is slower by this much and more.
_FILLING_FACTOR, _FILLING_NS = 5, 300_000
_CHECKSUM_NS = 20_000_000  # at least, for an object; one that the set-up made may take longer
# Imports are what such benchmarks mostly time, so it forgets those that the guard made.
_PROGRAM = """
import sys
for name in getattr(sys.modules.get("sitecustomize"), "imported", ()):
    del sys.modules[name]
import timeit
statement, setup, number = sys.stdin.buffer.read().decode().split("\\0")
print("\\n", timeit.timeit(statement, setup, number=int(number)) / int(number))
"""
_SHARED = (type, types.ModuleType, types.FunctionType, types.BuiltinFunctionType)
_ALIGNMENT = 8


def fill_cache(benchmark: Benchmark, folder: str) -> None:
    """Files that `setup_cache` writes stay in `folder`, where its benchmarks will run."""
    bound = benchmark.bind()
    os.makedirs(folder, exist_ok=True)
    os.chdir(folder)
    seeds.seed_generators(seeds.LASTING)
    with _skipping():
        for setup in reversed(bound.hooks("setup")):
            if not inspect.ismethod(setup) and _needs_no_argument(setup):
                setup()
        made = bound.get("setup_cache")()
    with open(os.path.join(folder, CACHE_FILE), "wb") as file:
        pickle.dump(made, file)


def _needs_no_argument(function: Callable[..., Any]) -> bool:
    try:
        inspect.signature(function).bind()
    except TypeError:
        return False
    return True


@contextlib.contextmanager
def _skipping() -> Iterator[None]:
    try:
        yield
    except NotImplementedError as error:
        skip(str(error) or "its set-up raised NotImplementedError")


class Running:
    """A case between its first set-up and its last tear-down."""

    def __init__(
        self, benchmark: Benchmark, arguments: tuple[Any, ...], cache: str | None, seed: int
    ) -> None:
        self._benchmark, self._seed = benchmark, seed
        self._bound = bound = benchmark.bind()
        if arguments in bound.get("skip_params", ()):
            skip("these params are marked to be skipped")
        if cache is not None:
            if not os.path.exists(os.path.join(cache, CACHE_FILE)):  # head's definition has none
                fill_cache(benchmark, cache)
            os.chdir(cache)
            with open(CACHE_FILE, "rb") as file:
                cached = pickle.load(file)
            arguments = arguments if cached is None else (cached, *arguments)
        self._arguments = arguments
        self._call = functools.partial(bound.function, *arguments) if arguments else bound.function
        self._setups, self._teardowns = bound.hooks("setup")[::-1], bound.hooks("teardown")
        self._is_set_up = self._is_used = False
        self._setup_ns = self._called_ns = 0
        self._before: tuple[state.Checksum, list[state.Checksum]] | None = None

    def __enter__(self) -> Running:
        self._set_up()
        return self

    def __exit__(self, *_: object) -> None:
        self._tear_down()

    def _set_up(self) -> None:
        seeds.seed_generators(self._seed)
        began = clock()
        with _skipping():
            for setup in self._setups:
                setup(*self._arguments)
        self._is_set_up, self._setup_ns = True, clock() - began

    def _tear_down(self) -> None:
        if self._is_set_up:
            self._is_set_up = False
            for teardown in self._teardowns:
                teardown(*self._arguments)

    def _set_up_again(self) -> None:
        self._tear_down()
        self._set_up()

    def work(self, fresh: bool | None) -> Any:
        """What is timed. `fresh` asks for a set-up before each call; None leaves that open."""
        call = self._call
        if self._benchmark.is_raw:
            number, env = int(self._bound.get("number", 1)) or 1, self._bound.get("env", {})
            return SelfTimed(lambda: nanoseconds_of(call(), number, env), in_child=True)
        if not self._setups:
            return call
        if fresh is None and int(self._bound.get("number", 0)) != 1:
            self._before = self._state()
        return Fresh(self._unused, lambda _: call()) if fresh else Renewed(call, self._renew)

    def fresh_work(self) -> Fresh | None:
        """For later calls, once either side has found that they use up their input."""
        self._is_used = True
        work = self.work(True)
        return work if isinstance(work, Fresh) else None

    def _unused(self) -> None:
        if self._is_used:
            self._set_up_again()
        self._is_used = True

    def _renew(self, called_ns: int) -> bool:
        """A sample lasts at least as long as its set-up did, which bounds what set-ups cost."""
        if called_ns - self._called_ns <= max(_SAMPLE_NS, self._setup_ns):
            return False
        self._called_ns = called_ns
        self._set_up_again()
        return True

    def uses_up_input(self, first_ns: int, timed_call: Callable[[], int]) -> bool:
        """After the first call: whether a second on the same set-up would do other work."""
        if self._benchmark.is_raw or not self._setups:
            return False
        if self._before is None or self._has_changed(*self._before):
            return True
        try:
            limit = _FILLING_FACTOR * timed_call() + _FILLING_NS
        except Exception:
            return True
        # The set-up may empty a cache elsewhere. A process's very first call proves nothing.
        for _ in range(2):
            if first_ns < limit:
                return False
            self._set_up_again()
            first_ns = timed_call()
        return first_ns >= limit

    def _has_changed(self, own: state.Checksum, shared: list[state.Checksum]) -> bool:
        if own.is_opaque:
            return True
        own_now, shared_now = self._state()
        both = zip([own, *shared], [own_now, *shared_now])
        return len(shared) != len(shared_now) or any(old.differs_from(new) for old, new in both)

    def _state(self) -> tuple[state.Checksum, list[state.Checksum]]:
        """Of the case's own objects, and of its class's and its module's."""
        bound = self._bound
        holders = [bound.module] + [type(bound.instance)] * (bound.instance is not None)
        shared = (v for h in holders for k, v in list(vars(h).items()) if not k.startswith("__"))
        own = [self._arguments, *getattr(bound.instance, "__dict__", {"": bound.instance}).items()]
        return (
            state.Checksum(own, _CHECKSUM_NS + 2 * self._setup_ns),
            [state.Checksum([value], _CHECKSUM_NS) for value in shared],
        )

    def value(self) -> float:
        """Of a benchmark that is not timed."""
        kind = asv_names.kind_of(self._benchmark.name)
        if kind == "peakmemory":
            gc.collect()
            memory.forget_peak()  # or what the set-up has freed again would hide the call's peak
            instance_of(self._call).first_call()
            return memory.process_peak()
        result = self._call()
        if kind == "memory":
            return size_of_copy(result)
        if isinstance(result, dict) and result.get("samples"):  # as asv's own timers answer
            result = statistics.median(result["samples"])
        if isinstance(result, str) or not hasattr(result, "__float__"):
            raise TypeError(f"a track_ benchmark returns a number, not {type(result).__name__}")
        if math.isnan(result):  # which is how asv itself records a skip
            skip("it returned NaN")
        return float(result)


def nanoseconds_of(code: str | tuple[str, str], number: int, env: dict[str, Any]) -> int:
    statement, setup = code if isinstance(code, tuple) else (code, "")
    if not isinstance(statement, str):
        raise TypeError(f"a timeraw_ benchmark returns code as text, not {type(code).__name__}")
    done = subprocess.run(
        [sys.executable, "-c", _PROGRAM],
        input="\0".join([textwrap.dedent(statement), textwrap.dedent(setup), str(number)]).encode(),
        capture_output=True,
        env={**os.environ, **{str(name): str(value) for name, value in env.items()}},
    )
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip()
        print(said, file=sys.stderr)
        last = said.rpartition("\n")[2] or f"exit status {done.returncode}"
        raise protocol.RequestError(protocol.RAISED, f"its code failed: {last[:400]}")
    return round(float(done.stdout.split()[-1]) * 1e9)


def size_of_copy(value: Any) -> int:
    """As asv defines it: the bytes that a `copy.copy` of the object adds to the object."""
    duplicate, original = copy.copy(value), _reachable(value, {})
    added = _reachable(duplicate, original).values()
    return sum(-(-sys.getsizeof(each) // _ALIGNMENT) * _ALIGNMENT for each in added)


def _reachable(start: Any, known: dict[int, Any]) -> dict[int, Any]:
    found: dict[int, Any] = {}
    waiting = [start]
    while waiting:
        value = waiting.pop()
        if id(value) in found or id(value) in known or isinstance(value, _SHARED):
            continue
        found[id(value)] = value
        # Python makes an instance's table of attributes only once it is asked for.
        if type(value).__dictoffset__:
            waiting.append(vars(value))
        waiting.extend(gc.get_referents(value))
    return found
