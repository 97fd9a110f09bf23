"""The object that a test gets as its `benchmark` fixture."""

from __future__ import annotations

import functools
import statistics
import sys
from collections.abc import Mapping, Sequence
from typing import Any, Callable

from paceline.worker.definition import Fresh
from paceline.worker.instance import FirstCall, instance_of

# Times the work, and returns the seconds of a call in each slice.
Measure = Callable[[Any], "Sequence[float]"]


class FixtureAlreadyUsed(Exception):
    """Raised when a test uses its `benchmark` fixture twice."""


class Stats:
    """Timings for tests that read their own, as `stats.stats.mean` or as `stats["mean"]`."""

    def __init__(self, seconds: Sequence[float]) -> None:
        self.stats, self.data, self.sorted_data = self, list(seconds), sorted(seconds)
        self.rounds, self.iterations, self.total = len(seconds), 1, sum(seconds)
        self.min, self.max = min(seconds), max(seconds)
        self.mean, self.median = statistics.fmean(seconds), statistics.median(seconds)
        self.stddev, self.ops = statistics.pstdev(seconds), 1 / max(self.mean, 1e-9)
        self.q1, self.q3 = (self.sorted_data[self.rounds * part // 4] for part in (1, 3))
        self.iqr = self.q3 - self.q1

    def __getitem__(self, name: str) -> Any:
        return vars(self)[name]

    def get(self, name: str, default: Any = None) -> Any:
        return vars(self).get(name, default)


class BenchmarkFixture:
    """Has the interface of pytest-benchmark's fixture, but lets Paceline do the timing."""

    enabled, disabled = True, False

    def __init__(self, node: Any, measure: Measure) -> None:
        marker, callspec = node.get_closest_marker("benchmark"), getattr(node, "callspec", None)
        self.name, self.fullname = node.name, node.nodeid
        self.param, self.params = getattr(callspec, "id", None), getattr(callspec, "params", None)
        self.group = marker.kwargs.get("group") if marker else None
        self.extra_info: dict[str, Any] = {}
        self.stats: Stats | None = None
        self.is_used = False
        self.only_call: FirstCall | None = None  # set if the test allows only one call
        self._measure = measure

    def __call__(self, function_to_benchmark: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Measure a function, and return the result of one more call to the test."""
        self._mark_used()
        call = _bind(function_to_benchmark, args, kwargs)
        self.stats = Stats(self._measure(call))
        return call()

    def pedantic(
        self,
        target: Callable[..., Any],
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
        setup: Callable[[], Any] | None = None,
        teardown: Callable[..., Any] | None = None,
        rounds: int = 1,
        warmup_rounds: int = 0,
        iterations: int = 1,
    ) -> Any:
        """Measure `target` with an optional set-up and tear-down around each call.

        Paceline chooses the number of calls, unless the test asks for exactly one.
        """
        self._mark_used()
        round_maker = _Rounds(target, args, kwargs or {}, setup, teardown)
        if (rounds, warmup_rounds, iterations) != (1, 0, 1):
            work = (
                Fresh(round_maker.next, lambda call: call())
                if setup or teardown
                else round_maker.next()
            )
            self.stats = Stats(self._measure(work))
        result = self._call_once(round_maker.next()) if self.stats is None else round_maker.next()()
        round_maker.end()
        return result

    def _call_once(self, call: Callable[[], Any]) -> Any:
        """Time a single call, and return its result.

        An iterator is consumed within that time, so the test gets a new one over the same items.
        """
        self.only_call = instance_of(call).first_call(sys.maxsize, nested_iterators=False)
        self.stats = Stats([self.only_call.slice.timed / 1e9])
        result = self.only_call.result
        consumed = result.consumed.get(id(result.value))
        return result.value if consumed is None else iter(consumed.items)

    def weave(self, *_: Any, **__: Any) -> None:
        """Refuse pytest-benchmark's patching of functions, which is not supported."""
        raise NotImplementedError("benchmark.weave is not supported; call benchmark(function)")

    patch = weave

    def _mark_used(self) -> None:
        """Note that the test has used this fixture, or raise if it had already."""
        if self.is_used:
            raise FixtureAlreadyUsed("a test can use the benchmark fixture only once")
        self.is_used = True


class _Rounds:
    """Prepares each round of `pedantic`. A tear-down waits for the next round, to be untimed."""

    def __init__(
        self,
        target: Callable[..., Any],
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        setup: Callable[[], Any] | None,
        teardown: Callable[..., Any] | None,
    ) -> None:
        self._target, self._given = target, (args, kwargs)
        self._setup, self._teardown = setup, teardown
        self._pending_teardown: Callable[[], Any] | None = None

    def next(self) -> Callable[[], Any]:
        """Tear the last round down, set the next one up, and return its call."""
        self.end()
        made = self._setup() if self._setup else None
        if made and any(self._given):
            raise TypeError("pedantic takes arguments from `setup` or from `args`, not from both")
        args, kwargs = made or self._given
        self._pending_teardown = self._teardown and _bind(self._teardown, args, kwargs)
        return _bind(self._target, args, kwargs)

    def end(self) -> None:
        """Tear the last round down, if that is still to do."""
        teardown, self._pending_teardown = self._pending_teardown, None
        if teardown is not None:
            teardown()


def _bind(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Callable[[], Any]:
    """Return `function` with its arguments bound, or unwrapped if there are none."""
    call: Callable[[], Any] = function
    return functools.partial(function, *args, **kwargs) if args or kwargs else call
