"""The options that several commands share: one record for each concern.

A command's record in `options.py` inherits those that it needs. A field that is made with `flag` is
a flag of every command whose record has it, and a keyword of that command's Python function. So to
add a flag, add a field, and read it where it takes effect.

The fields hold values as the user typed them, and the methods parse them. `paceline --help` loads
this module, so the methods import what they need only when they are called.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import field
from datetime import date
from os import PathLike
from typing import TYPE_CHECKING, Any

from paceline.model.option_records import Options, flag
from paceline.model.progress import Progress

if TYPE_CHECKING:
    from paceline.model.cases import Selection
    from paceline.model.name_filter import NameFilter
    from paceline.model.placement import Placement
    from paceline.model.suites import SuiteRequest


# The fields of `SelectionOptions` that concern only a user's own model, with their defaults.
MODEL_SETTINGS: dict[str, Any] = {
    **dict.fromkeys(("batch", "length", "new_tokens", "shapes")),
    "trust_remote_code": False,
}


class ProjectOptions(Options):
    """Which project to work on, and where to report progress. Only Python callers set these."""

    path: str | PathLike[str] = "."
    progress: Progress | None = None


class NameOptions(Options):
    """Which cases or functions to take, by their names."""

    keywords: Sequence[str] = flag(
        "-k TEXT",
        "Select only cases with this text in their name. Repeat it to select more.",
        default=(),
    )
    regex: Sequence[str] = flag(
        "--regex PATTERN",
        "Select the names in which this Python regular expression finds a match. Repeat it to "
        "select more.",
        default=(),
    )
    exclude: Sequence[str] = flag(
        "--exclude TEXT",
        "Leave out the names that have this text, even if they are selected. Repeat it for more.",
        default=(),
        reproduce=True,
    )
    exclude_regex: Sequence[str] = flag(
        "--exclude-regex PATTERN",
        "Like --exclude, but with a regular expression.",
        default=(),
        reproduce=True,
    )

    def name_filter(self) -> "NameFilter":
        """Return the filter on names. Raises `UsageError` for a pattern that cannot be used."""
        from paceline.model.cases import as_tuple
        from paceline.model.name_filter import NameFilter

        return NameFilter(
            keywords=as_tuple(self.keywords),
            regexes=_pattern_texts(self.regex),
            excluded=as_tuple(self.exclude),
            excluded_regexes=_pattern_texts(self.exclude_regex),
        )


def _pattern_texts(given: Any) -> tuple[str, ...]:
    """Return the texts of one or several regular expressions, which may be compiled."""
    patterns = [given] if isinstance(given, str | re.Pattern) else given
    return tuple(
        each if isinstance(each, str) else "(?i)" * bool(each.flags & re.IGNORECASE) + each.pattern
        for each in patterns
    )


class SelectionOptions(NameOptions):
    """Which cases to measure."""

    level: str | None = flag(
        "--level LEVEL", "Select only cases of this level: kernel, operator or model."
    )
    tier: str | None = flag(
        "--tier TIER",
        "Select the cases of this tier and of those before it: pr, nightly or weekly. Unless the "
        "command says otherwise, the default is the config's tier, or pr.",
        reproduce=True,
    )
    suites: Sequence[str] = flag(
        "--suite NAME",
        "Use this built-in suite instead of the project's benchmarks: FRAMEWORK.ops, "
        "FRAMEWORK.kernels or FRAMEWORK.models, such as torch.ops, or else torch.compile. Repeat "
        "it for more.",
        default=(),
    )
    models: Sequence[str] = flag(
        "--model NAME",
        "Measure this model instead of the project's benchmarks: a Hugging Face name, which may "
        "end in @REVISION, a folder, an ONNX file, or module:function. Repeat it for more.",
        default=(),
    )
    batch: int | None = flag(
        "--batch 1", "How many inputs a model gets in one call. The default is 1.", minimum=1
    )
    length: int | None = flag(
        "--length 64",
        "The length of a model's input: 64 tokens by default, or 16000 samples of sound.",
        minimum=1,
    )
    new_tokens: int | None = flag(
        "--new-tokens 16",
        "How many tokens a model generates in one call, if it can. The default is 16. With 0, "
        "only a forward pass is timed.",
        minimum=0,
    )
    shapes: Mapping[str, str | Sequence[int]] | None = flag(
        "--shape INPUT=1x3x224x224", "The shape of one of a model's inputs. Repeat it for more."
    )
    trust_remote_code: bool = flag(
        "--trust-remote-code",
        "Run the Python code that comes with a Hugging Face model, if it needs that.",
        default=False,
    )
    dtype: str | None = flag(
        "--dtype float32",
        "The type of the tensors in built-in suites and models: float32 (default), float64, "
        "float16, bfloat16, int32, int64, int8 or uint8.",
    )
    ctx: str | None = flag(
        "--ctx cpu", "Where built-in suites and models compute: cpu (default), cuda or cuda:N."
    )
    imports: Sequence[str] = flag(
        "--import MODULE",
        "Import this module first, so that built-in suites find the operators that it registers. "
        "Repeat it for more.",
        default=(),
    )

    def selection(self, default_tier: str) -> "Selection":
        """Return the filter on cases, with `default_tier` if the user named no tier."""
        from msgspec import structs

        from paceline.model.cases import Selection

        names = structs.asdict(self.name_filter())
        return Selection(**names, level=self.level, tier=self.tier or default_tier)

    def suite_request(self) -> "SuiteRequest":
        """Return the built-in suites, the models and their settings that override the config's."""
        from paceline.model.cases import as_tuple
        from paceline.model.suites import request_suites, with_models

        request = request_suites(self.suites, self.dtype, self.ctx, imports=as_tuple(self.imports))
        sizes = {"batch": self.batch, "length": self.length, "new_tokens": self.new_tokens}
        return with_models(request, self.models, sizes, self.shapes or {}, self.trust_remote_code)


class InterpreterOptions(Options):
    """Which Python runs the benchmarks."""

    python: str | None = flag(
        "--python PATH",
        "The interpreter that runs the benchmarks, or its environment's folder. The default is the "
        "config's python, or else that of the active environment.",
        reproduce=True,
    )


class SideOptions(InterpreterOptions):
    """What base and head are: two revisions, two interpreters or two sets of variables."""

    base: str | None = field(default=None, kw_only=False)
    head: str | None = field(default=None, kw_only=False)
    base_python: str | None = flag(
        "--base-python PATH", "Like --python, but only for base.", reproduce=True
    )
    head_python: str | None = flag(
        "--head-python PATH", "Like --python, but only for head.", reproduce=True
    )
    base_env: Mapping[str, str] | None = flag(
        "--base-env NAME=VALUE", "Set an environment variable for base. Repeat it for more."
    )
    head_env: Mapping[str, str] | None = flag(
        "--head-env NAME=VALUE", "Set an environment variable for head. Repeat it for more."
    )

    @property
    def pythons(self) -> tuple[str | None, str | None]:
        return self.base_python, self.head_python

    @property
    def envs(self) -> tuple[dict[str, str], dict[str, str]]:
        for name, env in (("base_env", self.base_env), ("head_env", self.head_env)):
            if isinstance(env, str):
                raise TypeError(f"{name} must be a dict, such as {{'NAME': 'VALUE'}}, not a string")
        return dict(self.base_env or {}), dict(self.head_env or {})


class ThresholdOptions(Options):
    """How large a change has to be to count."""

    threshold: str | float | None = flag(
        "--threshold 2%",
        "The smallest change that counts. The default is the config's threshold, or 2%. A "
        "benchmark with a threshold of its own keeps it.",
        reproduce=True,
    )

    def config_overrides(self) -> dict[str, float]:
        """Return the parsed values that replace the config's, by config key."""
        from paceline.model.units import parse_threshold

        return {} if self.threshold is None else {"threshold": parse_threshold(self.threshold)}


class VerdictOptions(ThresholdOptions):
    """Which results pass and which block, wherever the numbers come from."""

    bound: str | float | None = flag(
        "--bound 25%",
        "An inconclusive case passes only if a slowdown of this size is ruled out. The default is "
        "the config's bound, or 25%.",
        reproduce=True,
    )
    accept: Sequence[str] = flag(
        "--accept PATTERN",
        "Report the regressions of these cases, but do not block on them. PATTERN is the name of a "
        "case, benchmark, function or module, in which * stands for any text. Repeat it for more.",
        default=(),
    )
    strict: bool = flag(
        "--strict",
        "Also fail on inconclusive results, on edits to benchmarks or to the gate's settings, and "
        "on cases that fail on both sides.",
        default=False,
    )

    def config_overrides(self) -> dict[str, float]:
        from paceline.model.units import parse_threshold

        own = {} if self.bound is None else {"bound": parse_threshold(self.bound)}
        return super().config_overrides() | own


class GateOptions(VerdictOptions):
    """How `compare` and `check` judge a change, and how long they may take."""

    trailers: bool = flag(
        "--trailers/--no-trailers",
        "Whether Paceline-Accept lines in commit messages accept regressions, as they do by "
        "default. If not, the report lists them as waiting for a maintainer.",
        default=True,
    )
    budget: str | float | None = flag(
        "--budget 10m",
        "The time limit for finding and measuring the cases. Builds do not count. The default is "
        "the config's budget, or 10m.",
    )

    def config_overrides(self) -> dict[str, float]:
        from paceline.model.units import parse_duration

        own = {} if self.budget is None else {"budget": parse_duration(self.budget)}
        return super().config_overrides() | own


class StoreOptions(ProjectOptions):
    """Where results are kept, and under which testbed's name."""

    store: str | PathLike[str] | None = flag(
        "--store STORE",
        "The store of results: a path, git:BRANCH, git:URL#BRANCH or s3://BUCKET/PREFIX. The "
        "default is PACELINE_STORE, or the config's store, or .paceline/store.",
    )
    testbed: str | None = flag(
        "--testbed NAME",
        "The name under which this kind of machine's results are stored. The default is "
        "PACELINE_TESTBED, or the config's testbed, or a name made from the hardware and the "
        "runtime. On a Ray cluster, it selects the nodes with this label.",
    )


class DeviceOptions(Options):
    """Whether to measure on another machine, through ssh."""

    target: str | None = flag(
        "--target ssh://HOST",
        "Measure on this device, through ssh. Interpreters are then paths on the device.",
        reproduce=True,
    )

    def placement(self) -> "Placement":
        """Return where to measure, after checking that the flags for that fit together."""
        from paceline.model.placement import Placement

        return Placement(target=self.target)


class PlacementOptions(DeviceOptions):
    """Where to measure: on this machine, on a device or on a Ray cluster."""

    engine: str | None = flag(
        "--engine ray",
        "With ray, divide the cases among the nodes of a Ray cluster. The default is local.",
    )
    address: str | None = flag(
        "--address HOST:PORT",
        "The Ray cluster to join. The default is RAY_ADDRESS. Without either, or with local, a "
        "cluster of one node is started on this machine.",
    )

    def placement(self) -> "Placement":
        from paceline.model.placement import Placement

        return Placement(self.engine, self.address, self.target)


class ShardOptions(Options):
    """Which part of the suite this job measures."""

    shard: str | None = flag(
        "--shard I/N",
        "Measure only part I of N, counted from 1. The parts are balanced by the durations in the "
        "store, and each has the whole budget.",
    )


class FilterOptions(StoreOptions):
    """Which stored results to read."""

    testbed: str | None = flag("--testbed NAME", "Keep only results of this testbed.")
    metric: str | None = flag("--metric NAME", "Keep only this metric, such as time.")
    level: str | None = flag(
        "--level LEVEL", "Keep only cases of this level: kernel, operator or model."
    )
    since: str | date | None = flag("--since DATE", "Keep only results of this date or later.")
    until: str | date | None = flag("--until DATE", "Keep only results of this date or earlier.")
    commit: str | None = flag(
        "--commit REV", "Keep only results of this commit, or of the commits in the range A..B."
    )
    dirty: bool = flag(
        "--dirty", "Include runs of working trees that had uncommitted edits.", default=False
    )
