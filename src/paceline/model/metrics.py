"""The table of the metrics that Paceline measures, and the rules by which each is judged.

To add a metric, add a row. If the row names a `counter`, nothing else is needed: the workers read
that counter for every timed call and command. Otherwise a kind of measurement has to return the
metric in its readings (see `paceline.measure.kinds`).
"""

import os
from collections.abc import Mapping
from typing import Any, Literal

from msgspec import Struct

from paceline.model.naming import normalize_name
from paceline.worker.platforms import memory

Direction = Literal["lower", "higher"]

DEFAULT_BOUND = 0.25  # the slowdown that an undecided result has to rule out for a pass
FIRST_CALL_FLOOR = 5e-3
IMPORT_TIME_FLOOR = 50e-3
_TAIL_FLOOR = 0.5e-3  # on a busy machine, the slowest of quick calls are the system's delays
REPORTED_TIME_FLOOR = 0.5e-9  # native code has no interpreter around it; this is a cycle or two


class Metric(Struct, frozen=True):
    """Identifies something that was measured, logged or reported by a benchmark."""

    name: str
    unit: str
    better: Direction | None
    logged_as: str | None = None  # the benchmark name given to `log_data`


class MetricRules(Struct, frozen=True, kw_only=True):
    """How a metric is judged and shown. The defaults apply to metrics that are not in the table."""

    # A difference smaller than this, in the metric's unit, is no change.
    floor: float = 0.0
    # The floor is instead the threshold's share of the case's wall time. A program that mostly
    # waits has too little processor time to matter.
    floor_follows_time: bool = False
    # The floor is instead the resolution of a peak of memory, on the machine that measured it.
    floor_follows_cores: bool = False
    # The general threshold is raised to this. One that names the metric is used as it is.
    least_threshold: float = 0.0
    # When a regression blocks. "unless faster" excuses one that comes with a shorter wall time.
    blocks: Literal["always", "unless faster", "never"] = "always"
    # A process gives one reading of it, with nothing to cancel the noise. So it is read along with
    # the time, gets pairs of its own only as a suspect, and need not be decided for a pass.
    minor: bool = False
    # Every process reads nearly the same, so one pair settles a difference under the floor.
    repeatable: bool = False
    # It is a count that one pair decides, and any difference in it is a change.
    exact: bool = False
    # The console shows its values while it is undecided, as it does those of unchanged metrics.
    show_undecided: bool = False
    # The console prints no row for it while it is unchanged.
    hide_unchanged: bool = False
    # A metric that a benchmark logs under this name is reported as `logged_NAME`.
    reserves_name: bool = False
    # A field of `resource.getrusage`, such as "ru_minflt". The metric is its increase per call.
    counter: str | None = None


TABLE: dict[str, tuple[Metric, MetricRules]] = {}
_ANY_CHANGE = 1e-6  # the threshold of a count
_NO_ROW = MetricRules()
_OWN_CORES = os.cpu_count() or 1


def _row(name: str, unit: str, better: Direction, **rules: Any) -> Metric:
    """Add a metric to the table and return it. `rules` are fields of `MetricRules`."""
    TABLE[name] = Metric(name, unit, better), MetricRules(**rules)
    return TABLE[name][0]


# fmt: off
TIME          = _row("time",          "s", "lower", floor=3e-9, reserves_name=True)
CPU_TIME      = _row("cpu_time",      "s", "lower", floor_follows_time=True, reserves_name=True,
                     blocks="unless faster")
PEAK_MEMORY   = _row("peak_memory",   "B", "lower", floor_follows_cores=True, repeatable=True,
                     hide_unchanged=True, reserves_name=True)
DEVICE_MEMORY = _row("device_memory", "B", "lower", floor_follows_cores=True, repeatable=True,
                     hide_unchanged=True)
FIRST_CALL    = _row("first_call",    "s", "lower", minor=True, least_threshold=0.25,
                     floor=FIRST_CALL_FLOOR, hide_unchanged=True)
TAIL_LATENCY  = _row("tail_latency",  "s", "lower", minor=True, least_threshold=0.25,
                     floor=_TAIL_FLOOR)
COMPILE_TIME  = _row("compile_time",  "s", "lower", minor=True, least_threshold=0.25,
                     show_undecided=True)
WARM_COMPILE_TIME = _row("warm_compile_time", "s", "lower", minor=True, least_threshold=0.25,
                         floor=5e-3, show_undecided=True)
GRAPH_BREAKS      = _row("graph_breaks",      "",  "lower", exact=True)
RECOMPILATIONS    = _row("recompilations",    "",  "lower", exact=True)
# It also falls when eager code gets faster. Slower compiled code blocks by its time.
SPEEDUP           = _row("compile_speedup",   "×", "higher", minor=True, least_threshold=0.25,
                         blocks="never", show_undecided=True)
COMPUTE_TIME  = _row("compute_time",  "s", "lower", minor=True, least_threshold=0.25)
THREADED_TIME = _row("threaded_time", "s", "lower", minor=True, least_threshold=0.25, floor=1e-3,
                     hide_unchanged=True)
IMPORT_TIME   = _row("import_time",   "s", "lower", minor=True, least_threshold=0.25,
                     floor=IMPORT_TIME_FLOOR, repeatable=True, hide_unchanged=True)
LOAD_TIME     = _row("load_time",     "s", "lower", minor=True, least_threshold=0.25, floor=0.25)
PROCESS_MEMORY = _row("process_memory", "B", "lower", least_threshold=0.05)
TIME_TO_FIRST_TOKEN = _row("time_to_first_token", "s", "lower")
TIME_PER_TOKEN      = _row("time_per_token",      "s", "lower")
TAIL_TIME_TO_FIRST_TOKEN = _row("tail_time_to_first_token", "s", "lower", minor=True,
                                least_threshold=0.25, floor=_TAIL_FLOOR)
TAIL_TIME_PER_TOKEN      = _row("tail_time_per_token",      "s", "lower", minor=True,
                                least_threshold=0.25, floor=_TAIL_FLOOR)
# By the state of the cache. Moving work to the GPU adds to these, and may shorten the wall time.
GPU_TIMES     = {cache: _row(f"gpu_time_{cache}", "s", "lower", floor=30e-9, blocks="unless faster")
                 for cache in ("cleared", "hot")}
# fmt: on

MINOR = {name for name, (_, rules) in TABLE.items() if rules.minor}

# These have no row, since they are not measured. Outputs either agree or differ, and a throughput
# is computed from the time and the kind of work that a case declares.
OUTPUTS = Metric("outputs", "", "lower")
THROUGHPUTS = {
    "items": Metric("throughput", "items/s", "higher"),
    "tokens": Metric("throughput", "tokens/s", "higher"),
    "bytes": Metric("bandwidth", "B/s", "higher"),
    "flops": Metric("flops", "FLOP/s", "higher"),
}


def rules_for(name: str, logged: bool = False) -> MetricRules:
    """Return a metric's rules. A logged metric gets the defaults, whatever it is called."""
    return _NO_ROW if logged or name not in TABLE else TABLE[name][1]


def counter_metrics() -> dict[str, Metric]:
    """Return the metrics that name a counter, keyed by that counter."""
    return {rules.counter: metric for metric, rules in TABLE.values() if rules.counter}


def is_measured(name: str) -> bool:
    """Return whether Paceline itself measures a metric of this name."""
    return name in TABLE


def threshold_for(name: str, logged: bool, thresholds: Mapping[str, float]) -> float:
    """Return a metric's threshold, from `thresholds` by metric name, in which "*" is for any."""
    name = normalize_name(name)
    rules = rules_for(name, logged)
    general = _ANY_CHANGE if rules.exact else max(thresholds["*"], rules.least_threshold)
    return thresholds.get(name, general)


def floor_for(
    name: str, logged: bool, threshold: float, time: float, cores: int = _OWN_CORES
) -> float:
    """Return the smallest difference, in the metric's unit, that counts as a change.

    `time` is the case's wall time in seconds. `cores` are those of the machine that measured it.
    """
    rules = rules_for(name, logged)
    if rules.floor_follows_cores:
        return memory.resolution(cores)
    return threshold * time if rules.floor_follows_time else rules.floor
