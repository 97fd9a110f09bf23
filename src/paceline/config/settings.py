"""The settings in `paceline.toml` or `[tool.paceline]`."""

import difflib
import re
from pathlib import Path
from typing import Any

from msgspec import Struct, structs

from paceline.config import tables as read
from paceline.config.notify import Notify, read_notify
from paceline.config.repositories import Repository, read_repositories
from paceline.config.site import Site, read_site
from paceline.config.toml_file import read_toml
from paceline.model.cases import ANY_FORMAT, Case, Command, Program
from paceline.model.errors import UsageError, suggestion
from paceline.model.metrics import DEFAULT_BOUND
from paceline.model.naming import LEVELS, TIERS, expand, stable
from paceline.model.patterns import matches
from paceline.model.spelling import composed
from paceline.model.suites import SuiteRequest, SuiteSettings, ctx_name, dtype_name, suite_name
from paceline.model.units import parse_duration, parse_size, parse_threshold
from paceline.suites.adapters import BUILT_IN
from paceline.system.platform import BENCHMARKS_FOLDER, CONFIG_FILE

_PLACEHOLDER = r"(?<!\$)\{(\w+)\}"
_COMMAND_TIMEOUT = 600.0


class Build(Struct, frozen=True):
    mode: str = "auto"
    command: str | None = None
    fetch: str | None = None
    incremental: bool = False
    align: bool = True
    requirements: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    variables: tuple[str, ...] = ()
    ignore_variables: tuple[str, ...] = ()
    timeout: float = 6 * 3600.0

    @property
    def in_place(self) -> bool:
        return self.command is not None and "{wheel_dir}" not in self.command

    @property
    def is_unset(self) -> bool:
        """Whether it leaves the way of building to asv.conf.json, or to the other side."""
        return structs.replace(self, ignore_variables=()) == Build()


class Nightly(Struct, frozen=True):
    budget: float = 3600.0
    commits: int = 8  # the most to measure in one job
    site: str = ".paceline/site"  # the dashboard's folder


class Config(Struct, frozen=True):
    threshold: float = 0.02
    bound: float = DEFAULT_BOUND
    budget: float = 600.0
    tier: str = "pr"
    python: str | None = None
    store: str | None = None
    testbed: str | None = None
    samples: int = 5
    benchmarks: str = BENCHMARKS_FOLDER
    asv: str | bool = True  # its asv.conf.json, or whether to look for one
    pytest: tuple[str, ...] | None = None  # where its benchmarks are; None: anywhere
    repositories: dict[str, Repository] = {}  # by prefix
    source: tuple[str, ...] = ()
    share: tuple[str, ...] = ()
    import_timeout: float = 300.0
    memory_limit: int | None = None
    env: dict[str, str] = {}
    thresholds: dict[str, dict[str, float]] = {}  # by pattern, then by metric
    outputs: dict[str, bool | float] = {}  # by pattern, as `Case.check_outputs`
    memory: bool = True
    commands: tuple[Case, ...] = ()
    build: Build = Build()
    suites: tuple[str, ...] = ()
    suite_settings: SuiteSettings = SuiteSettings()
    own_benchmarks: bool = True
    nightly: Nightly = Nightly()
    notify: Notify = Notify()
    site: Site = Site()

    def with_request(self, request: SuiteRequest) -> "Config":
        settings = structs.replace(self.suite_settings, **request.settings)
        config = structs.replace(self, suite_settings=settings)
        only = {"suites": request.suites, "own_benchmarks": False, "commands": ()}
        only["repositories"] = {}
        return structs.replace(config, **only) if request.suites else config

    def thresholds_of(self, case: Case) -> dict[str, float]:
        """By metric: the benchmark's own, overridden by each matching pattern in turn."""
        found = dict(case.thresholds)
        for pattern, by_metric in self.thresholds.items():
            if matches(pattern, case.name):
                found.update(by_metric)
            # Without quotes, TOML reads `bench_ops.add = "5%"` as the metric `add` of `bench_ops`.
            for key, threshold in by_metric.items():
                if composed(f"{pattern}.{key}") == composed(case.benchmark):
                    found["*"] = threshold
        return {composed(metric): threshold for metric, threshold in found.items()}

    def outputs_of(self, case: Case) -> bool | float | None:
        """The benchmark's own setting, unless a pattern matches. The last one wins."""
        matching = (each for pattern, each in self.outputs.items() if matches(pattern, case.name))
        return [case.check_outputs, *matching][-1]


def fill(template: str, values: dict[str, str]) -> str:
    """Replace `{name}` for the known names only, since shells use braces too."""
    return re.sub(_PLACEHOLDER, lambda found: values.get(found[1], found[0]), template)


def _by_metric(value: Any) -> dict[str, float]:
    threshold = read.quantity(parse_threshold)
    return dict(read.each(threshold)(value)) if isinstance(value, dict) else {"*": threshold(value)}


def _outputs(value: Any) -> bool | float:
    return value if isinstance(value, bool) else float(read.quantity(parse_threshold)(value))


def _command_line(value: Any) -> str | tuple[str, ...]:
    if isinstance(value, list) and value:
        return tuple(item if item == "" else read.text(str(item)) for item in value)
    return read.text(value)


def _choices(value: Any) -> list[dict[str, Any]]:
    try:
        return [stable(choice) for choice in expand(value)]
    except (TypeError, ValueError) as error:
        raise UsageError(str(error)) from None


_COMMAND_KEYS: dict[str, read.Reader] = {
    "run": _command_line,
    "params": _choices,
    "cwd": read.inner_path,
    "env": read.variables,
    "level": read.one_of("level", LEVELS),
    "tier": read.one_of("tier", TIERS),
    "timeout": read.quantity(parse_duration),
    "threshold": _by_metric,
    "exclusive": read.flag,
    "format": lambda value: read.text(value).casefold(),
    "output": read.inner_path,
    "version": read.label,
}


def _command(value: Any) -> dict[str, Any]:
    fields = read.read_fields({"run": value} if isinstance(value, str) else value, _COMMAND_KEYS)
    if "run" not in fields:
        raise UsageError('nothing to run; add run = "python main.py"')
    names = {name for params in fields.get("params", ()) for name in params}
    for typed in set(re.findall(_PLACEHOLDER, str(fields["run"]))) - names - {"python", "output"}:
        if way_out := suggestion(typed, names, ""):
            raise UsageError(f"run has {{{typed}}}, which is not a param; {way_out}")
    return fields


def _to_run(fields: dict[str, Any], params: dict[str, Any]) -> Command:
    usual = fields["run"], fields.get("cwd", "."), fields.get("env", {})
    if "format" not in fields and "output" not in fields:
        return Command(*usual)
    output = fields.get("output") and fill(fields["output"], {k: str(v) for k, v in params.items()})
    return Program(
        *usual, fields.get("format", ANY_FORMAT), output and read.inner_path(output), params
    )


def _commands(value: Any) -> tuple[Case, ...]:
    cases = tuple(
        Case(
            benchmark=name,
            params=params,
            command=_to_run(fields, params),
            level=fields.get("level", "model"),
            tier=fields.get("tier", "pr"),
            timeout=fields.get("timeout", _COMMAND_TIMEOUT),
            thresholds=fields.get("threshold", {}),
            exclusive=fields.get("exclusive", False),
            version=fields.get("version", ""),
        )
        for name, fields in read.each(_command)(value).items()
        for params in fields.get("params", [{}])
    )
    if len({case.name for case in cases}) < len(cases):
        raise UsageError("a command lists the same params twice; keep one")
    return cases


def _fetch(value: Any) -> str:
    command = read.text(value)
    if "{commit}" not in command or "{wheel_dir}" not in command:
        raise UsageError("the command must put the wheel of {commit} into {wheel_dir}; use both")
    return command


_BUILD_KEYS: dict[str, read.Reader] = {
    "mode": read.one_of("mode", ("auto", "always", "never", "installed")),
    "command": read.text,
    "fetch": _fetch,
    "incremental": read.flag,
    "align": read.flag,
    "requirements": read.several(read.text),
    "ignore": read.several(read.text),
    "variables": read.several(read.text),
    "ignore_variables": read.several(read.text),
    "timeout": read.quantity(parse_duration),
}


_NIGHTLY_KEYS: dict[str, read.Reader] = {
    "budget": read.quantity(parse_duration),
    "commits": read.count,
    "site": read.inner_path,
}


def _benchmarks_folder(value: Any) -> str:
    folder = read.inner_path(value)
    if folder == ".":
        raise UsageError("benchmarks need a folder of their own, since both sides run head's copy")
    return folder


def _test_paths(value: Any) -> tuple[str, ...] | None:
    if isinstance(value, bool):
        return None if value else ()
    return tuple(read.several(read.inner_path)(value))


def _misspelt(framework: str) -> str | None:
    """Only a very near miss, since an outside package may supply any other name."""
    near = difflib.get_close_matches(framework, BUILT_IN, n=1, cutoff=0.8)
    return near[0] if near and near[0] != framework else None


def _inputs(value: Any, prefix: str = "") -> dict[str, list[dict[str, Any]]]:
    """Without quotes, TOML reads `torch.ops.add` as three tables."""
    found: dict[str, list[dict[str, Any]]] = {}
    for key, item in read.table(value).items():
        name = f"{prefix}{key.strip()}"
        if isinstance(item, dict) and not re.search(r"\.ops\.", name):
            found |= _inputs(item, f"{name}.")
        elif not re.search(r"\.ops\.", name):
            raise UsageError(f"{name!r} is not an operator's whole name, such as torch.ops.add")
        elif near := _misspelt(name.partition(".ops.")[0]):
            raise UsageError(f"{name!r} names no framework; did you mean {near}?")
        else:
            found[name] = list(read.several(lambda row: stable(read.table(row)))(item))
    return found


_SUITE_KEYS: dict[str, read.Reader] = {
    "dtype": lambda value: dtype_name(read.text(value)),
    "ctx": lambda value: ctx_name(read.text(value)),
    "imports": read.several(read.text),
    "inputs": _inputs,
    "onnx": read.several(read.inner_path),
}
_KEYS: dict[str, read.Reader] = {
    **_SUITE_KEYS,
    "suites": read.several(lambda value: suite_name(read.text(value))),
    "threshold": read.quantity(parse_threshold),
    "bound": read.quantity(parse_threshold),
    "budget": read.quantity(parse_duration),
    "tier": read.one_of("tier", TIERS),
    "python": read.text,
    "store": read.text,
    "testbed": read.text,
    "samples": read.count,
    "benchmarks": _benchmarks_folder,
    "asv": lambda value: value if isinstance(value, bool) else read.inner_path(value),
    "pytest": _test_paths,
    "repositories": read_repositories,
    "source": read.several(read.inner_path),
    "share": read.several(read.inner_path),
    "import_timeout": read.quantity(parse_duration),
    "memory_limit": read.quantity(parse_size),
    "env": read.variables,
    "thresholds": read.each(_by_metric),
    "outputs": read.each(_outputs),
    "memory": read.flag,
    "commands": _commands,
    "build": lambda value: Build(**read.read_fields(value, _BUILD_KEYS)),
    "nightly": lambda value: Nightly(**read.read_fields(value, _NIGHTLY_KEYS)),
    "notify": read_notify,
    "site": read_site,
}


def _section(table: dict[str, Any]) -> Any:
    tools = table.get("tool")
    return tools.get("paceline") if isinstance(tools, dict) else None


def load_config(root: Path) -> Config:
    """The settings of the project at `root`; the defaults where it has none."""
    name, table = "pyproject.toml", None
    if (root / CONFIG_FILE).exists():
        name, whole = CONFIG_FILE, read_toml(root / CONFIG_FILE, CONFIG_FILE)
        # A section pasted over from pyproject.toml keeps its header.
        table = (_section(whole) if len(whole) == 1 else None) or whole
    elif (root / name).exists():
        table = _section(read_toml(root / name, name))
    try:
        fields = read.read_fields({} if table is None else table, _KEYS)
    except (UsageError, ValueError) as error:
        raise UsageError(f"{name}: {error}") from None
    settings = {key: fields.pop(key) for key in _SUITE_KEYS if key in fields}
    return Config(**fields, suite_settings=SuiteSettings(**settings))
