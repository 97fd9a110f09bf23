"""Times one generated program roughly, with as few calls as will show a large difference."""

from __future__ import annotations

import functools
import gc
import importlib
import itertools
import random
import re
import sys
from collections.abc import Sequence
from typing import Any, Callable, NamedTuple

from paceline.worker.clocks import clock
from paceline.worker.platforms import memory, scheduling
from paceline.worker.search.time_limit import TimeLimitReached, time_limit

SET_UP = "set_up"  # a program defines this function, which returns the call
_BATCH_SECONDS = 1e-4
_MAX_BATCHES = 2
_ENOUGH_SECONDS = 4e-3  # after so much, another batch is not worth its time
_LONG_CALL_SECONDS = 0.05  # cold caches cost such a call next to nothing
_SET_UP_SECONDS = 3.0
_CACHED_FACTOR, _LEAST_CACHED_SECONDS = 8, 2e-4
_MAX_PROFILES, _MAX_PROFILED = 5, 300  # calls, and functions in each

Work = Callable[[], Any]


class Timing(NamedTuple):
    """What came of a program on one side."""

    seconds: float = 0.0  # of a call, or the limit that it reached
    peak: int = 0  # bytes, if that was asked for
    set_up_seconds: float = 0.0
    error: str = ""
    is_too_slow: bool = False
    needs_fresh_input: bool = False  # a second call on the same input fails, or finds its work done


def load(source: str, modules: Sequence[str]) -> Callable[[], Work]:
    """Run a program's source, and return its function that sets the call up."""
    for module in modules:  # outside any time limit, since half an import spoils the process
        importlib.import_module(module)
    scope: dict[str, Any] = {"__name__": "__main__"}
    exec(source, scope)

    def set_up() -> Work:
        random.seed(0)
        if "numpy.random" in sys.modules:
            sys.modules["numpy.random"].seed(0)
        with time_limit(_SET_UP_SECONDS):
            work: Work = scope[SET_UP]()
        return work

    return set_up


@functools.lru_cache(maxsize=1)  # a call that looks worse is timed again
def _prepare(source: str, modules: tuple[str, ...]) -> tuple[Callable[[], Work], Work, float]:
    """Return a program's set-up function, its call, and the seconds that setting it up took."""
    set_up = load(source, modules)
    began = clock()
    return set_up, set_up(), (clock() - began) / 1e9


def time_program(
    source: str, modules: Sequence[str], is_fresh: bool | None, limit: float, with_memory: bool
) -> Timing:
    """Time a program's call, each of which may take `limit` seconds.

    `is_fresh` says whether each call needs an input of its own. With None, that is tested.
    """
    prepare = _prepare.__wrapped__ if is_fresh else _prepare
    try:
        set_up, work, set_up_seconds = prepare(source, tuple(modules))
    except BaseException as error:
        return Timing(error=_describe(error))
    try:
        peak = 0
        if with_memory:
            with memory.PeakMeter() as meter:
                first = _time(work, 1, limit)
            peak = meter.bytes
        else:
            first = _time(work, 1, limit)
        seconds = _time_again(set_up, work, first, is_fresh, limit)
    except TimeLimitReached:
        return Timing(limit, set_up_seconds=set_up_seconds, is_too_slow=True)
    except BaseException as error:  # sys.exit() and a Rust panic are no `Exception`
        return Timing(error=_describe(error))
    return Timing(seconds or first, peak, set_up_seconds, needs_fresh_input=seconds is None)


def _time_again(
    set_up: Callable[[], Work], work: Work, first: float, is_fresh: bool | None, limit: float
) -> float | None:
    """Return the least seconds of a few more calls, or None if they each need a new input."""
    if is_fresh:
        more = _MAX_BATCHES if first < _ENOUGH_SECONDS else int(first < _LONG_CALL_SECONDS)
        return min([first, *(_time(set_up(), 1, limit) for _ in range(more))])
    if first > 4 * _LONG_CALL_SECONDS:
        return first
    try:
        with time_limit(limit):
            # What returns nothing works by changing its input, which might grow with each call.
            if is_fresh is None and work() is None:
                return None
        best = spent = _time(work, 1, limit)
    except Exception:
        return None
    # The first call of all may have filled a cache that every input shares.
    cached = max(_CACHED_FACTOR * best, _LEAST_CACHED_SECONDS)
    is_suspicious = is_fresh is None and first > cached
    if is_suspicious and all(_time(set_up(), 1, limit) > cached for _ in range(2)):
        return None
    for _ in range(_MAX_BATCHES):
        if spent < _ENOUGH_SECONDS:
            calls = max(1, int(_BATCH_SECONDS / best))
            seconds = _time(work, calls, limit)
            best, spent = min(best, seconds), spent + calls * seconds
    return min(first, best)


def _time(work: Work, calls: int, limit: float) -> float:
    """Return the seconds of one of `calls` calls, less any wait for a core."""
    repeats = itertools.repeat(None, calls)
    gc.disable()
    try:
        with time_limit(limit):
            waited, began = scheduling.waited(), clock()
            for _ in repeats:
                work()
            elapsed = clock() - began
            waited = scheduling.waited() - waited
    finally:
        gc.enable()
    return max(elapsed - waited if waited < elapsed else elapsed, 1) / calls / 1e9


def profile_program(
    source: str, modules: Sequence[str], is_fresh: bool, limit: float
) -> dict[str, float]:
    """Return the seconds of a call in each function that it enters, with what that calls."""
    import cProfile

    set_up, profiles = load(source, modules), []
    work = set_up()
    first = _time(work, 1, 4 * limit)
    for _ in range(_MAX_PROFILES if first < _LONG_CALL_SECONDS else 1):
        work = set_up() if is_fresh else work
        with time_limit(4 * limit), cProfile.Profile() as profile:
            work()
        profiles.append(profile.getstats())
    # In the others, some function was charged for a disturbance.
    entries = min(profiles, key=lambda each: sum(entry.inlinetime for entry in each))
    modules_by_file = {
        vars(m).get("__file__"): n for n, m in list(sys.modules.items()) if hasattr(m, "__dict__")
    }
    seconds: dict[str, float] = {}
    for entry in sorted(entries, key=lambda each: -each.totaltime)[:_MAX_PROFILED]:
        code = entry.code
        if isinstance(code, str):  # such as "<built-in method numpy.array>"
            name = code.strip("<>").replace("built-in method ", "")
        else:
            module = modules_by_file.get(code.co_filename)
            name = f"{module}.{getattr(code, 'co_qualname', code.co_name)}" if module else ""
        if name and not re.search("paceline|cProfile|_lsprof|contextlib", name):
            seconds.setdefault(name, entry.totaltime)
    return seconds


def _describe(error: BaseException) -> str:
    return type(error).__name__
