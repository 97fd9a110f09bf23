"""Keeps a model's operator calls as source that repeats them, and times each against the model."""

from __future__ import annotations

import statistics
from time import perf_counter as clock
from types import ModuleType
from typing import Any, Callable, List, Tuple

from paceline.worker.devices import started_gpus

_MIN_ROUNDS = 5
_WARM_UP_SECONDS = 0.02

# Is given what each call's source evaluates to, with its count. Returns a function that warms
# the calls up, makes them all, and returns the seconds of each with its repeats.
MakeTimer = Callable[[List[Tuple[Any, int]]], Callable[[], List[float]]]


class RecordedCalls:
    """The distinct operator calls of a model, and how often it makes each."""

    def __init__(self, replay: ModuleType) -> None:
        """Each call's source will be an expression that uses the module `replay`."""
        self._replay = replay
        self._calls: dict[object, dict[str, Any]] = {}
        self.left_out: dict[str, str] = {}

    def add(self, key: object, name: str, shapes: list[Any], source: Callable[[], str]) -> None:
        """Count one call, and ask for its source if its `key` is new.

        Calls with the same key differ only in their tensors' values.
        """
        if key not in self._calls:
            try:
                self._calls[key] = {"name": name, "shapes": shapes, "source": source(), "count": 0}
            except Exception as error:
                self.left_out[name] = _first_line(error)
                return
        self._calls[key]["count"] += 1

    def measure_shares(
        self, model: Callable[[], float], seconds: float, make_timer: MakeTimer
    ) -> dict[str, Any]:
        """Time each call for about `seconds`, and return its share of the model's time.

        `model` runs the model and returns its seconds. It takes turns with the calls, so that noise
        hits both alike. The calls follow each other as in the model, so that none finds its weights
        still in the cache.
        """
        calls = [(each, call) for each in self._calls.values() if (call := self._build_call(each))]
        time_calls = make_timer([(call, each["count"]) for each, call in calls])
        model_seconds: list[float] = []
        shares: list[list[float]] = [[] for _ in calls]
        until = clock() + seconds
        while calls and (len(model_seconds) < _MIN_ROUNDS or clock() < until):
            warm_up(model)
            model_seconds.append(model())
            for part, call_shares in zip(time_calls(), shares):
                call_shares.append(part / model_seconds[-1])
        with open(str(self._replay.__file__), encoding="utf-8") as file:
            prelude = file.read()
        return {
            "calls": [
                {**each, "share": statistics.median(s)} for (each, _), s in zip(calls, shares)
            ],
            "seconds": statistics.median(model_seconds or [0.0]),
            "left_out": self.left_out,
            "prelude": prelude,
        }

    def _build_call(self, recorded: dict[str, Any]) -> Any:
        """Evaluate a recorded call's source and try it. If that fails, note why and return None."""
        try:
            call = eval(recorded["source"], vars(self._replay))
            self._replay.in_turn([(call, 1)])()
        except Exception as error:
            self.left_out[recorded["name"]] = f"it fails alone: {_first_line(error)}"
            return None
        return call


def warm_up(call: Callable[[], object]) -> None:
    """Make a call, and repeat a short one, which takes several to fill the caches again."""
    until = clock() + _WARM_UP_SECONDS
    while clock() < until:
        call()


def timer_of_functions(calls: list[tuple[Any, int]]) -> Callable[[], list[float]]:
    """Return a timer for calls that are Python functions. It fits `MakeTimer`."""

    def time_all() -> list[float]:
        return [_time_calls(call, count) for call, count in calls]

    def time_warm() -> list[float]:
        warm_up(time_all)
        return time_all()

    return time_warm


def _time_calls(call: Callable[[], object], count: int) -> float:
    """Return the total seconds of `count` calls, with the work that they queue on a GPU."""
    gpus, began = started_gpus(), clock()
    for _ in range(count):
        call()
    for gpu in gpus:
        gpu.wait()
    return clock() - began


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0][:200] or type(error).__name__


def format_bounds(low: float, high: float) -> str:
    """Return `low, high` as source text, with floats rounded and limited to ±10,000.

    Random values are drawn between these, which keeps them in the operator's domain.
    """
    ends = (min(1e4, max(-1e4, end)) if isinstance(end, float) else end for end in (low, high))
    return ", ".join(f"{end:.3g}" if isinstance(end, float) else str(int(end)) for end in ends)
