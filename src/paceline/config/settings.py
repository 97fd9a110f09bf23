"""The settings in `paceline.toml` or `[tool.paceline]`.

The types here and in the modules beside this one are the schema of that file, and the source of
docs/reference/configuration.md.
"""

import difflib
import re
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import structs

from paceline.config.build import Build
from paceline.config.commands import CommandEntry, make_command_cases
from paceline.config.hunt import HuntSettings
from paceline.config.models import ModelEntry, make_model_spec
from paceline.config.notify import Notify
from paceline.config.repositories import Prefix, Repository
from paceline.config.schema import (
    Count,
    Duration,
    ProjectPath,
    Size,
    Table,
    Text,
    Threshold,
    ThresholdByMetric,
    Tier,
    Variables,
    Written,
    convert,
    convert_table,
    doc,
    normalize_key,
)
from paceline.config.site import Site
from paceline.config.toml_file import read_toml
from paceline.model import own_models
from paceline.model.cases import Case
from paceline.model.errors import UsageError
from paceline.model.metrics import DEFAULT_BOUND
from paceline.model.naming import normalize_name, stable_value
from paceline.model.patterns import matches
from paceline.model.suites import (
    DTYPES,
    SuiteRequest,
    SuiteSettings,
    parse_ctx,
    parse_dtype,
    parse_suite_name,
)
from paceline.suites.adapters import BUILT_IN
from paceline.system.platform import BENCHMARKS_FOLDER, CONFIG_FILE


class Nightly(Table, frozen=True):
    """The settings of `paceline nightly`."""

    budget: Annotated[Duration, doc("The time for the whole job, builds included.")] = 3600.0
    commits: Annotated[
        Count,
        doc(
            "The most new commits to measure: HEAD first, then others evenly between. Bisection "
            "covers the rest."
        ),
    ] = 8
    site: Annotated[ProjectPath, doc("The dashboard's folder.")] = ".paceline/site"


def _check_benchmarks_folder(folder: str) -> str:
    """Return the folder, unless it is the project's root."""
    if folder == ".":
        raise UsageError("benchmarks need a folder of their own, since both sides run head's copy")
    return folder


def _parse_pytest_paths(value: bool | tuple[str, ...]) -> tuple[str, ...] | None:
    """Return the paths to search: none for false, and None, which means anywhere, for true."""
    if isinstance(value, bool):
        return None if value else ()
    return value


def _parse_inputs(table: dict[str, Any], prefix: str = "") -> dict[str, list[dict[str, Any]]]:
    """Return each operator's inputs by its whole name.

    Nested tables are joined, because TOML reads an unquoted `torch.ops.add` as three tables.
    """
    inputs: dict[str, list[dict[str, Any]]] = {}
    for key, item in table.items():
        name = f"{prefix}{key.strip()}"
        framework, is_operator, _ = name.partition(".ops.")
        # Only a very near miss is refused, since another package may supply any other framework.
        near = difflib.get_close_matches(framework, BUILT_IN, n=1, cutoff=0.8)
        if isinstance(item, dict) and not is_operator:
            inputs |= _parse_inputs(item, f"{name}.")
        elif not is_operator:
            raise UsageError(f"{name!r} is not an operator's whole name, such as torch.ops.add")
        elif near and near[0] != framework:
            raise UsageError(f"{name!r} names no framework; did you mean {near[0]}?")
        else:
            inputs[name] = [stable_value(row) for row in convert(item, tuple[dict[str, Any], ...])]
            _check_input_names(name, [row["name"] for row in inputs[name] if "name" in row])
    return inputs


def _check_input_names(operator: str, names: list[object]) -> None:
    """Raise `UsageError` unless each name of an operator's inputs can be a param of its own."""
    for name in names:
        if not (isinstance(name, str) and re.fullmatch(r"[\w.+-]{1,60}", name)):
            raise UsageError(
                f"{name!r} cannot name inputs of {operator}; write a text of up to 60 letters, "
                'digits and "_.+-", such as "first_layer"'
            )
        if names.count(name) > 1:
            raise UsageError(f"two inputs of {operator} are named {name!r}; rename one")


class _SharedKeys(Table, frozen=True):
    """The top-level keys that `Config` holds under the names that they have in the file."""

    threshold: Annotated[Threshold, doc("The smallest change that counts.")] = 0.02
    bound: Annotated[
        Threshold, doc("The slowdown that an undecided result has to rule out for a pass.")
    ] = DEFAULT_BOUND
    budget: Annotated[
        Duration, doc("The time for finding and measuring cases, not counting builds.")
    ] = 600.0
    tier: Annotated[Tier, doc("The tier to run.")] = "pr"
    python: Annotated[
        Text | None,
        doc(
            "An interpreter or an environment's folder, on this machine. With `--target`, it is "
            "used only for building, and `--python` names the device's interpreter.",
            "that of the active virtual or conda environment, or else Paceline's own",
        ),
    ] = None
    store: Annotated[Text | None, doc("Where results are stored.", '`".paceline/store"`')] = None
    testbed: Annotated[
        Text | None, doc("The name of this kind of machine.", "derived from the machine")
    ] = None
    samples: Annotated[
        Count, doc("The number of fresh processes for each case of `run` and `check`.")
    ] = 5
    benchmarks: Annotated[
        str, Written(ProjectPath, _check_benchmarks_folder), doc("The folder of benchmark files.")
    ] = BENCHMARKS_FOLDER
    asv: Annotated[
        bool | ProjectPath,
        doc(
            "The `asv.conf.json` of an asv suite, or its folder. `true` looks for that file at the "
            'root, in a folder there, and one level further down if it has `"repo": "../.."`. '
            "`false` ignores asv's files."
        ),
    ] = True
    pytest: Annotated[
        tuple[str, ...] | None,
        Written(bool | tuple[ProjectPath, ...], _parse_pytest_paths),
        doc(
            "The files and folders that hold pytest-benchmark tests. `true` looks for them in the "
            "whole project, and `false` takes none.",
            "`true`",
        ),
    ] = None
    source: Annotated[
        tuple[ProjectPath, ...],
        doc(
            "The folders that hold the project's packages.",
            "the root, `src`, `python`, `lib` and the folder that `pyproject.toml` names for "
            "setuptools",
        ),
    ] = ()
    share: Annotated[
        tuple[ProjectPath, ...],
        doc(
            "Files or folders of your checkout that both sides see through a link. A device gets "
            "one copy."
        ),
    ] = ()
    import_timeout: Annotated[
        Duration, doc("The time limit for importing one benchmark file or built-in suite.")
    ] = 300.0
    case_timeout: Annotated[
        Duration | None,
        doc(
            "The time limit for a case's set-up and first call, and for each later call. A "
            "benchmark's own `timeout` counts if it is longer.",
            "each benchmark's own",
        ),
    ] = None
    memory: Annotated[
        bool, doc("Whether to measure the peak memory of functions and built-in cases.")
    ] = True
    memory_limit: Annotated[
        Size | None, doc("A case that holds more memory fails. Linux only.", "90% of free memory")
    ] = None
    env: Annotated[Variables, doc("Environment variables for both sides.")] = {}
    thresholds: Annotated[
        dict[str, ThresholdByMetric],
        doc(
            "Thresholds by pattern of case names, for all metrics or by metric. They override the "
            "decorator's, and later entries win."
        ),
    ] = {}
    outputs: Annotated[
        dict[str, bool | Threshold],
        doc(
            "Whether both sides' outputs must agree, by pattern of case names: `true`, `false` or "
            "a tolerance, as for the decorator's `outputs`. Later entries win."
        ),
    ] = {}
    repositories: Annotated[
        dict[Prefix, Repository], doc("[Suites in other repositories](#repositoriesprefix).")
    ] = {}
    build: Annotated[Build, doc("[How to build a side](#build).")] = Build()
    hunt: Annotated[HuntSettings, doc("[The search for slower inputs](#hunt).")] = HuntSettings()
    nightly: Annotated[Nightly, doc("[The nightly job](#nightly).")] = Nightly()
    notify: Annotated[Notify, doc("[Where alerts are sent](#notify).")] = Notify()
    site: Annotated[Site, doc("[The dashboard](#site).")] = Site()
    suites: Annotated[
        tuple[Annotated[str, Written(Text, parse_suite_name)], ...],
        doc(
            "Built-in suites to measure along with your own benchmarks: `FRAMEWORK.ops`, "
            "`FRAMEWORK.kernels`, `FRAMEWORK.models` or `torch.compile`. `--suite` measures only "
            "those it names."
        ),
    ] = ()


class ConfigFile(_SharedKeys, frozen=True):
    """The top level of the file, with the keys that `Config` holds in another form."""

    commands: Annotated[dict[str, CommandEntry], doc("[Programs to measure](#commandsname).")] = {}
    dtype: Annotated[
        str,
        Written(Text, parse_dtype),
        doc(f"The element type for built-in suites, as `--dtype`: `{'`, `'.join(DTYPES)}`."),
    ] = SuiteSettings().dtype
    ctx: Annotated[
        str,
        Written(Text, parse_ctx),
        doc(
            "Where built-in suites run, as `--ctx`: `cpu`, `cuda` or `cuda:N`. A device that is "
            "not there is an error."
        ),
    ] = SuiteSettings().ctx
    gpu_cache: Annotated[
        Literal["cleared", "hot"],
        doc(
            "Whether the GPU's cache is `cleared` before each call that is [timed on its own clock]"
            "(../how-to/gpu.md), or left `hot`. A benchmark's own `gpu_cache` comes first."
        ),
    ] = "cleared"
    imports: Annotated[
        tuple[Text, ...],
        doc("Modules to import first, for the operators that they register, as `--import`."),
    ] = ()
    onnx: Annotated[
        tuple[ProjectPath, ...],
        doc("Your own ONNX files, as models of `onnxruntime.models` and `tvm.models`."),
    ] = ()
    models: Annotated[
        tuple[Annotated[own_models.ModelSpec, Written(ModelEntry | Text, make_model_spec)], ...],
        doc("[Your own models](#models), to measure along with your benchmarks."),
    ] = ()
    inputs: Annotated[
        dict[str, list[dict[str, Any]]],
        Written(dict[str, Any], _parse_inputs),
        doc("[Your own inputs](#inputs) for built-in operators."),
    ] = {}


class Config(_SharedKeys, frozen=True):
    """A project's settings, from its file and from the command line."""

    commands: tuple[Case, ...] = ()
    suite_settings: SuiteSettings = SuiteSettings()
    own_benchmarks: bool = True  # false where `--suite` asks for built-in suites alone

    def with_request(self, request: SuiteRequest) -> "Config":
        """Apply the command line's options. Naming a suite or a model drops all other benchmarks.

        A suite that compiles models takes the named ones, which are then not measured alone.
        """
        compiles = any(name.endswith(".compile") for name in request.suites)
        configured = self.suite_settings.models if compiles or not request.suites else ()
        models = tuple(
            structs.replace(spec, **request.model_settings) for spec in request.models or configured
        )
        settings = structs.replace(self.suite_settings, **request.settings, models=models)
        config = structs.replace(self, suite_settings=settings)
        if not (request.suites or request.models):
            return structs.replace(config, own_benchmarks=request.needs_files)
        suites = (*request.suites, *[own_models.SUITE] * bool(request.models and not compiles))
        return structs.replace(
            config, suites=suites, own_benchmarks=False, commands=(), repositories={}
        )

    def thresholds_of(self, case: Case) -> dict[str, float]:
        """Return a case's thresholds by metric: its own, overridden by each matching pattern."""
        thresholds = dict(case.thresholds)
        for pattern, by_metric in self.thresholds.items():
            if matches(pattern, case.name):
                thresholds.update(by_metric)
            # Without quotes, TOML reads `bench_ops.add = "5%"` as the metric `add` of `bench_ops`.
            for key, threshold in by_metric.items():
                if normalize_name(f"{pattern}.{key}") == normalize_name(case.benchmark):
                    thresholds["*"] = threshold
        return {normalize_name(metric): threshold for metric, threshold in thresholds.items()}

    def outputs_of(self, case: Case) -> bool | float | None:
        """Return how to compare a case's outputs: as the last matching pattern or the case says."""
        matching = (each for pattern, each in self.outputs.items() if matches(pattern, case.name))
        return [case.check_outputs, *matching][-1]


def _find_tool_section(document: dict[str, Any]) -> Any:
    """Return the `[tool.paceline]` table of a TOML document, or None."""
    tools = document.get("tool")
    return tools.get("paceline") if isinstance(tools, dict) else None


def _check_nesting(document: dict[str, Any]) -> None:
    """Refuse a key that is in the wrong table, and say where it belongs.

    In TOML, a line that is added at the end of the file lands in the last table.
    """
    top = ConfigFile.__struct_fields__
    tables = {"build": Build, "nightly": Nightly, "notify": Notify, "site": Site}
    keys_of = {name: table.__struct_fields__ for name, table in tables.items()} | {"env": ()}
    for key, value in document.items():
        if normalize_key(key) not in top:
            for name, keys in keys_of.items():
                if key in keys:
                    raise UsageError(f"unknown key {key!r}; it belongs under [{name}]")
        elif key in keys_of and isinstance(value, dict):
            for inner in value:
                if inner in top and inner not in keys_of[key]:
                    raise UsageError(f"{inner} is under [{key}]; move it above the first table")


def load_config(root: Path) -> Config:
    """Read and check the settings of the project at `root`. Without any, return the defaults."""
    name, table = "pyproject.toml", None
    if (root / CONFIG_FILE).exists():
        name, document = CONFIG_FILE, read_toml(root / CONFIG_FILE, CONFIG_FILE)
        # A section pasted over from pyproject.toml keeps its header.
        table = (_find_tool_section(document) if len(document) == 1 else None) or document
    elif (root / name).exists():
        table = _find_tool_section(read_toml(root / name, name))
    try:
        _check_nesting(table if isinstance(table, dict) else {})
        keys = structs.asdict(convert_table({} if table is None else table, ConfigFile))
    except (UsageError, ValueError) as error:
        raise UsageError(f"{name}: {error}") from None
    try:
        keys["commands"] = make_command_cases(keys["commands"])
    except UsageError as error:
        raise UsageError(f"{name}: commands: {error}") from None
    keys["suites"] += (own_models.SUITE,) * bool(keys["models"])
    suite_keys = {key: keys.pop(key) for key in SuiteSettings.__struct_fields__ if key in keys}
    return Config(**keys, suite_settings=SuiteSettings(**suite_keys))
