"""What benchmark files call: `benchmark`, `fresh` and `skip`."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from typing import Any, Callable, NamedTuple, NoReturn, TypeVar, overload

from paceline.worker.gpu_timing import CACHE_STATES
from paceline.worker.params import expand

LEVELS = ("kernel", "operator", "model")
TIERS = ("pr", "nightly", "weekly")
DEFAULT_TIMEOUT = 60.0
ATTRIBUTE = "_paceline_definition"

F = TypeVar("F", bound=Callable[..., Any])


class Definition(NamedTuple):
    """A benchmark as `@benchmark` declared it. `choices` has the params of each case."""

    function: Callable[..., Any]
    choices: list[dict[str, Any]]
    sync: Callable[..., object] | None
    work: dict[str, float | Callable[..., float]]
    options: dict[str, Any]  # plain values, which the parent acts on


# Every benchmark declared in this process, so that one which would never run can be reported.
declared: list[Definition] = []


class Fresh(NamedTuple):
    """Work that needs a new input for each call, as `fresh` returns it."""

    make: Callable[[], Any]
    call: Callable[[Any], object]


class Skipped(BaseException):
    """Raised by `skip`. It is no `Exception`, so a benchmark's own handlers let it through."""


def skip(reason: str) -> NoReturn:
    """Skip the case being set up, or the whole file when called as it is imported."""
    raise Skipped(reason)


def fresh(make: Callable[[], Any], call: Callable[[Any], object]) -> Fresh:
    """Time `call(state)` on a new, untimed `make()` each time, for work that changes its input."""
    if not (callable(make) and callable(call)):
        raise TypeError("fresh() takes two callables, as in fresh(data.copy, list.sort)")
    return Fresh(make, call)


@overload
def benchmark(function: F, /) -> F: ...


@overload
def benchmark(
    *,
    params: Mapping[str, Any] | Iterable[Mapping[str, Any]] | None = ...,
    level: str = ...,
    tier: str = ...,
    timeout: float = ...,
    threshold: str | float | Mapping[str, str | float] | None = ...,
    items: float | Callable[..., float] | None = ...,
    bytes: float | Callable[..., float] | None = ...,
    flops: float | Callable[..., float] | None = ...,
    sync: Callable[..., object] | None = ...,
    warmup: int = ...,
    exclusive: bool = ...,
    memory: bool = ...,
    gpu_cache: str | None = ...,
    outputs: bool | str | float | None = ...,
    version: str | int | None = ...,
) -> Callable[[F], F]: ...


def benchmark(
    function: Any = None,
    /,
    *,
    params: Any = None,
    level: str = "operator",
    tier: str = "pr",
    timeout: float = DEFAULT_TIMEOUT,
    threshold: Any = None,
    items: Any = None,
    bytes: Any = None,
    flops: Any = None,
    sync: Callable[..., object] | None = None,
    warmup: int = 0,
    exclusive: bool = False,
    memory: bool = True,
    gpu_cache: str | None = None,
    outputs: bool | str | float | None = None,
    version: str | int | None = None,
) -> Any:
    """Declare a benchmark: a function that sets up, then returns or yields what is timed."""
    _require(level in LEVELS, "level", level, " or ".join(LEVELS))
    _require(tier in TIERS, "tier", tier, " or ".join(TIERS))
    _require(_is_positive(timeout), "timeout", timeout, "a positive number of seconds")
    _require(isinstance(warmup, int) and warmup >= 0, "warmup", warmup, "a number of calls")
    _require(sync is None or callable(sync), "sync", sync, "a callable")
    _require(gpu_cache in (None, *CACHE_STATES), "gpu_cache", gpu_cache, " or ".join(CACHE_STATES))
    plain_version = version is None or isinstance(version, (str, int, float))
    _require(plain_version, "version", version, "a number or a short text")
    plain_outputs = outputs is None or isinstance(outputs, (bool, str, float))
    _require(plain_outputs, "outputs", outputs, 'True, False or a tolerance such as "0.1%"')
    by_metric = {"*": threshold} if not isinstance(threshold, Mapping) else threshold
    counts = {"items": items, "bytes": bytes, "flops": flops}
    work = {kind: count for kind, count in counts.items() if count is not None}
    for kind, count in work.items():
        _require(callable(count) or _is_positive(count), kind, count, "a count or a callable")
    options = {
        "level": level,
        "tier": tier,
        "timeout": float(timeout),
        "thresholds": {str(key): str(size) for key, size in by_metric.items() if size is not None},
        "warmup": warmup,
        "exclusive": bool(exclusive),
        "memory": bool(memory),
        "gpu_cache": gpu_cache,
        "check_outputs": outputs,
        "version": "" if version is None else str(version),
    }
    choices = expand(params)
    _require(bool(choices), "params", params, "at least one choice")

    def declare(target: F) -> F:
        if not callable(target):
            raise TypeError("benchmark() takes its settings by keyword, as in params={...}")
        declared.append(Definition(target, choices, sync, work, options))
        setattr(target, ATTRIBUTE, declared[-1])
        return target

    return declare if function is None else declare(function)


def _is_positive(number: Any) -> bool:
    """Return whether `number` is a finite number above zero."""
    try:
        return bool(0 < number < math.inf)
    except TypeError:
        return False


def _require(is_valid: bool, name: str, value: object, expected: str) -> None:
    """Raise `ValueError` about the setting `name`, unless it is valid."""
    if not is_valid:
        raise ValueError(f"{name} must be {expected}, not {value!r}")
