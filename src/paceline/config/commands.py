"""The config's `[commands.NAME]` tables, and the cases that they declare."""

import re
from collections.abc import Mapping
from typing import Annotated, Any

from msgspec import Meta

from paceline.config.schema import (
    Duration,
    Level,
    ProjectPath,
    Table,
    Text,
    TextOrNumber,
    ThresholdByMetric,
    Tier,
    Variables,
    Written,
    convert,
    convert_table,
    doc,
)
from paceline.model.cases import ANY_FORMAT, Case, Command, Program
from paceline.model.errors import UsageError, suggest_nearest
from paceline.model.naming import expand, stable_value

_PLACEHOLDER = r"(?<!\$)\{(\w+)\}"


def fill_placeholders(template: str, values: dict[str, str]) -> str:
    """Replace each `{name}` that is in `values`. Others stay, since shells use braces too."""
    return re.sub(_PLACEHOLDER, lambda found: values.get(found[1], found[0]), template)


def _parse_command_line(value: Any) -> str | tuple[str, ...]:
    """Return a shell line as text, or a list of arguments as a tuple of texts."""
    if isinstance(value, list) and value:
        return tuple(item if item == "" else convert(str(item), Text) for item in value)
    return str(convert(value, Text))


def _expand_params(value: Any) -> list[dict[str, Any]]:
    """Return the params of each case, from a table of lists or a list of tables."""
    try:
        return [stable_value(choice) for choice in expand(value)]
    except (TypeError, ValueError) as error:
        raise UsageError(str(error)) from None


class CommandTable(Table, frozen=True):
    """A program to measure, as the config declares it."""

    run: Annotated[
        str | tuple[str, ...],
        Written(Any, _parse_command_line),
        doc(
            "A shell line or a list of arguments. `{name}` stands for a param, and is quoted for "
            "you. `python` and `{python}` are the side's interpreter.",
            example='"python main.py"',
        ),
    ]
    params: Annotated[
        list[dict[str, Any]] | None,
        Meta(title="a table or a list"),
        Written(Any, _expand_params),
        doc(
            "A table of lists gives a case for each combination. A list of tables gives a case "
            "for each table."
        ),
    ] = None
    cwd: Annotated[
        ProjectPath, doc("The folder to run in, relative to the side's copy of the project.")
    ] = "."
    env: Annotated[Variables, doc("More environment variables.")] = {}
    level: Annotated[Level, doc("The level of its cases.")] = "model"
    tier: Annotated[Tier, doc("The tier of its cases.")] = "pr"
    timeout: Annotated[Duration, doc("The time limit for one run.")] = 600.0
    threshold: Annotated[
        ThresholdByMetric,
        doc("The smallest change that counts, for all metrics or by metric.", "the project's"),
    ] = {}
    exclusive: Annotated[bool, doc("Never run both sides at once.")] = False
    format: Annotated[
        str | None,
        Written(Text, str.casefold),
        doc(
            "For a program that times itself, the format of its results: one that can be imported, "
            'or `"auto"`. Each benchmark that it reports is then a case.'
        ),
    ] = None
    output: Annotated[
        ProjectPath | None,
        doc(
            "The file in which such a program leaves its results, relative to `cwd`. It is deleted "
            "before each run.",
            "the file that `{output}` stands for in `run`, or else standard output",
        ),
    ] = None
    version: Annotated[TextOrNumber, doc("A new version starts a new series.")] = ""

    def __post_init__(self) -> None:
        names = {name for params in self.params or () for name in params}
        placeholders = set(re.findall(_PLACEHOLDER, str(self.run)))
        for unknown in placeholders - names - {"python", "output"}:
            if advice := suggest_nearest(unknown, names, ""):
                raise UsageError(f"run has {{{unknown}}}, which is not a param; {advice}")

    def make_command(self, params: dict[str, Any]) -> Command:
        """Return what to run for one choice of params: a `Program`, if it times itself."""
        if self.format is None and self.output is None:
            return Command(self.run, self.cwd, self.env)
        texts = {name: str(value) for name, value in params.items()}
        output = self.output and convert(fill_placeholders(self.output, texts), ProjectPath)
        return Program(self.run, self.cwd, self.env, self.format or ANY_FORMAT, output, params)


def _parse_command(value: Any) -> CommandTable:
    """Convert a command's table, for which its `run` line alone may stand."""
    return convert_table({"run": value} if isinstance(value, str) else value, CommandTable)


CommandEntry = Annotated[CommandTable, Written(Any, _parse_command)]


def make_command_cases(commands: Mapping[str, CommandTable]) -> tuple[Case, ...]:
    """Return a case for each command and each choice of its params."""
    cases = tuple(
        Case(
            benchmark=name,
            params=params,
            command=table.make_command(params),
            level=table.level,
            tier=table.tier,
            timeout=table.timeout,
            thresholds=table.threshold,
            exclusive=table.exclusive,
            version=table.version,
        )
        for name, table in commands.items()
        for params in ([{}] if table.params is None else table.params)
    )
    if len({case.name for case in cases}) < len(cases):
        raise UsageError("a command lists the same params twice; keep one")
    return cases
