"""The options of each command, declared once for both the command line and Python.

A command's record inherits the records of `shared_options.py` that concern it, and adds the fields
that are its own. `paceline --help` loads this module, so its methods import what they need only
when they are called.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import field
from os import PathLike
from typing import TYPE_CHECKING

from paceline.model.option_records import flag
from paceline.model.shared_options import (
    DeviceOptions,
    FilterOptions,
    GateOptions,
    InterpreterOptions,
    NameOptions,
    PlacementOptions,
    ProjectOptions,
    SelectionOptions,
    ShardOptions,
    SideOptions,
    StoreOptions,
    ThresholdOptions,
    VerdictOptions,
)

if TYPE_CHECKING:
    from paceline.model.results import Comparison


class CompareOptions(
    SideOptions, GateOptions, SelectionOptions, ShardOptions, StoreOptions, PlacementOptions
):
    """The options of `compare`."""

    testbed: str | None = flag(
        "--testbed NAME", "With --engine ray, measure on the nodes that have this label."
    )
    full: bool = flag(
        "--full",
        "Measure every case in full, also those that run no changed code, and also if nothing "
        "differs between the sides.",
        default=False,
        reproduce=True,
    )
    explain: bool = flag(
        "--explain",
        "Profile each regression, and add its causes to the reports. The verdict is printed first, "
        "and never changes. That may take one more budget, up to 10 minutes.",
        default=False,
    )
    on_interrupt: "Callable[[Comparison], None] | None" = None
    on_verdict: "Callable[[Comparison], None] | None" = None


class CompareFilesOptions(VerdictOptions, NameOptions, ProjectOptions):
    """The options of `compare --files`, whose `base` and `head` are paths."""

    base: str = field(kw_only=False)
    head: str = field(kw_only=False)
    format: str | None = None


class CheckOptions(InterpreterOptions, GateOptions, SelectionOptions, StoreOptions):
    """The options of `check`."""

    samples: int | None = flag(
        "--samples 5",
        "How many fresh processes measure each case. The default is the config's samples, or 5.",
        minimum=1,
    )
    update: bool = flag(
        "--update",
        "If the check passes, store this run as a baseline for later commits. If there is no "
        "baseline yet, store the first one.",
        default=False,
    )

    def config_overrides(self) -> dict[str, float]:
        own = {} if self.samples is None else {"samples": max(1, self.samples)}
        return super().config_overrides() | own


class ExplainOptions(
    SideOptions, ThresholdOptions, SelectionOptions, DeviceOptions, ProjectOptions
):
    """The options of `explain`."""

    budget: str | float | None = flag(
        "--budget 40s",
        "The time limit for measuring and profiling. Builds do not count. The default is 40s, "
        "which a slow case may exceed, up to the config's budget, to get three pairs of samples.",
    )
    store: str | PathLike[str] | None = flag(
        "--store STORE", "The store that has the alert, if BASE is an alert's id."
    )

    def config_overrides(self) -> dict[str, float]:
        from paceline.model.units import parse_duration

        own = {} if self.budget is None else {"budget": parse_duration(self.budget)}
        return super().config_overrides() | own


class ProfileOptions(InterpreterOptions, SelectionOptions, DeviceOptions, ProjectOptions):
    """The options of `profile`."""

    revision: str | None = field(default=None, kw_only=False)
    samples: int = flag(
        "--samples 3",
        "How many fresh processes time and profile the case. The default is 3.",
        default=3,
        minimum=1,
    )


class HuntOptions(SideOptions, NameOptions, ProjectOptions):
    """The options of `hunt`."""

    packages: Sequence[str] = flag(
        "--package NAME",
        "Search this whole library or subpackage, by the name that `import` takes. Repeat it for "
        "more.",
        default=(),
    )
    suites: Sequence[str] = flag(
        "--suite NAME",
        "Search a framework's operators, such as onnxruntime.ops. Repeat it for more.",
        default=(),
    )
    keywords: Sequence[str] = flag(
        "-k TEXT",
        "Search only functions with this text in their dotted name. Repeat it to search more.",
        default=(),
    )
    threshold: str | float | None = flag(
        "--threshold 50%",
        "The smallest slowdown to report, from 10% up. The default is the config's "
        "hunt.threshold, or 50%.",
    )
    budget: str | float | None = flag(
        "--budget 10m",
        "The time limit for the search. Builds do not count. The default is the config's "
        "hunt.budget, or 10m.",
    )
    full: bool = flag(
        "--full",
        "Search every function alike, and also if no code differs between the sides.",
        default=False,
    )
    save_benchmarks: str | PathLike[str] | None = flag(
        "--save-benchmarks FILE",
        "Write a new benchmark file with the findings, so that `compare` guards them from now on.",
    )


class TimeOptions(InterpreterOptions, SelectionOptions, ProjectOptions):
    """The options of `time`."""

    statements: Sequence[str] = field(default=(), kw_only=False)
    setup: Sequence[str] = flag(
        "-s --setup CODE",
        "Run this before the statements, or as a command before the commands. It is not timed. "
        "Repeat it for more lines.",
        default=(),
    )
    params: Mapping[str, str | Sequence[str | float]] | None = flag(
        "--param NAME=VALUE",
        "Time everything with each of several values, as in n=10,100. NAME is a variable in "
        "Python, and {NAME} in a command. Repeat it for more params.",
    )
    size: str | None = flag(
        "--size PARAM",
        "Show the times as curves over this param. The default is one that looks like a size.",
    )
    shell: bool = flag(
        "--shell",
        "The statements are shell commands. That is assumed if each starts with a program's name, "
        "and could not work as Python.",
        default=False,
    )
    fresh: bool = flag(
        "--fresh",
        "Run the set-up again before every call, for work that changes its input.",
        default=False,
    )
    budget: str | float | None = flag(
        "--budget 8s",
        "The time after which to stop, unless the ratios are precise sooner. Three repeats are "
        "always made. The default is 8s, or 2.5s with --watch. Slow work whose order is still open "
        "gets up to six.",
    )
    timeout: str | float | None = flag(
        "--timeout 10m",
        "The time limit for one set-up or call. The default is a benchmark's own, or else 10m.",
    )


class ListOptions(InterpreterOptions, SelectionOptions, ProjectOptions):
    """The options of `list`."""


class DoctorOptions(InterpreterOptions, SelectionOptions, ProjectOptions):
    """The options of `doctor`."""

    budget: str | float = flag(
        "--budget 1m",
        "The time limit for each measurement: one of the noise, and one for each alignment of "
        "compiled code. The default is 1m.",
        default="1m",
    )
    alignment: bool = flag(
        "--alignment/--no-alignment",
        "Whether to build a compiled project three more times, with its code moved by a few "
        "bytes, to find the cases whose time depends on where the code lies. It is on by default, "
        "and needs ELF binaries and a build that honours LDFLAGS.",
        default=True,
    )


class RecordingOptions(InterpreterOptions, SelectionOptions, StoreOptions, PlacementOptions):
    """What `run`, `ops`, `bisect` and `nightly` share."""


class SamplingOptions(RecordingOptions, ShardOptions):
    """What `run` and `ops` share."""

    samples: int | None = flag(
        "--samples 5",
        "How many fresh processes measure each case. The default is the config's samples, or 5.",
        minimum=1,
    )
    budget: str | float | None = flag(
        "--budget 10m",
        "The time limit for measuring each commit. Builds do not count. If it runs out, there are "
        "fewer samples, but every case gets one. The default is the config's budget, or 10m.",
    )


class RunOptions(SamplingOptions):
    """The options of `run`."""

    revisions: str | None = field(default=None, kw_only=False)
    every: int = flag(
        "--every N",
        "Measure only every Nth commit of a range, counted from its start, and the last one.",
        default=1,
        minimum=1,
    )
    force: bool = flag(
        "--force", "Measure the commits of a range even if they have results.", default=False
    )


class OpsOptions(SamplingOptions):
    """The options of `ops`."""

    backend: str | None = flag(
        "--backend NAME", "The framework to measure: torch, numpy, jax, onnxruntime, tvm or mxnet."
    )
    model: str | None = flag(
        "--from-model CASE",
        "Write a benchmark file of only the operators that this model calls, and measure it. CASE "
        "is one of the project's cases, a built-in model of --backend, a Hugging Face name with "
        "its owner, a model's folder, an ONNX file, or module:function.",
    )
    warmup: int | None = flag(
        "-w --warmup N",
        "How many untimed calls start each sample. By default Paceline calibrates this.",
        minimum=0,
    )
    runs: int | None = flag(
        "-r --runs N",
        "How many timed calls make each sample. By default Paceline calibrates this.",
        minimum=1,
    )
    profiler: bool = False  # on the command line it takes a value, as it does in opperf


class BisectOptions(RecordingOptions, ThresholdOptions):
    """The options of `bisect`."""

    good: str = field(kw_only=False)
    bad: str = field(kw_only=False)
    metric: str | None = flag("--metric NAME", "Bisect only this metric, such as time.")
    budget: str | float | None = flag(
        "--budget 1h",
        "The time limit for the whole search, including builds. The default is the config's "
        "nightly.budget, or 1h.",
    )
    restart: bool = flag(
        "--restart", "Start again instead of resuming an unfinished search.", default=False
    )


class NightlyOptions(RecordingOptions):
    """The options of `nightly`."""

    budget: str | float | None = flag(
        "--budget 1h",
        "The time limit for the whole job, including builds. The default is the config's "
        "nightly.budget, or 1h.",
    )
    commits: int | None = flag(
        "--commits 8",
        "How many new commits to measure at most: HEAD first, then others spread evenly. "
        "Bisection covers the rest. The default is the config's nightly.commits, or 8.",
        minimum=1,
    )
    reference: str | None = flag(
        "--reference REV",
        "Measure new commits against this commit from now on. In a testbed's first job, the "
        "commits after it count as new.",
    )
    repin: bool = flag(
        "--repin", "Make HEAD the reference commit, once it has been measured.", default=False
    )
    site: str | PathLike[str] | None = flag(
        "--site DIR",
        "The folder to write the dashboard to. The default is the config's nightly.site, or "
        ".paceline/site.",
    )
    dry_run: bool = flag(
        "--dry-run",
        "Measure and store as usual, but print the messages instead of sending them.",
        default=False,
    )


class QueryOptions(FilterOptions, NameOptions):
    """The options of `export` and of `paceline.query`."""

    store: str | PathLike[str] | None = field(default=None, kw_only=False)
    keywords: Sequence[str] = flag(
        "-k TEXT",
        "Keep only cases with this text in their name. Repeat it to keep more.",
        default=(),
    )


class ShowOptions(FilterOptions, NameOptions):
    """The options of `show`, in which `case` takes the place of `-k`."""

    case: str | None = field(default=None, kw_only=False)
    everything: bool = flag(
        "--all",
        "Show every matching case instead of the first 30, and commits of other branches too.",
        default=False,
    )
