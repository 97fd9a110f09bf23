"""Makes the candidates of `paceline time`, from typed text or from a project's benchmarks."""

import dataclasses
import math
import os
import re
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from msgspec import Struct, structs

from paceline.builds.sides import PreparedSide, SideSource, prepare_sides
from paceline.cases.discovery import discover
from paceline.cases.selection import nothing_selected, require_each_request_met, select
from paceline.config.settings import load_config
from paceline.desk.candidates import Candidate, check_count, is_shell_command, parse_params
from paceline.measure.kinds import main_kind
from paceline.model.cases import Case, Command, as_tuple
from paceline.model.errors import MeasurementError, UsageError
from paceline.model.naming import DEFAULT_TIMEOUT, expand
from paceline.model.options import TimeOptions
from paceline.model.progress import Progress
from paceline.model.rankings import NotTimed
from paceline.model.shared_options import SelectionOptions
from paceline.model.sides import Side
from paceline.model.suite_folders import SuiteFolder, module_name
from paceline.model.units import parse_duration
from paceline.sources.projects import Project
from paceline.sources.trees import Tree
from paceline.system.platform import memory
from paceline.system.secrets import Redactor
from paceline.system.workspace import Workspace
from paceline.worker import protocol

_MODULE = "bench_statements"
_TIMEOUT_FLAG = "--timeout"
_TYPED_TIMEOUT = 10 * DEFAULT_TIMEOUT  # someone is watching, and can stop it
_MEMORY_SHARE = 0.9  # of what is free, for one process


class Typed(Struct, frozen=True):
    """The statements or commands that a user typed, with what applies to them all."""

    texts: tuple[str, ...]
    setup: str
    choices: list[dict[str, Any]]  # of params
    is_shell: bool
    fresh: bool
    timeout: float


class Found(Struct, frozen=True):
    """The candidates of one side, and the selected benchmarks that cannot be timed."""

    candidates: list[Candidate]
    not_timed: Sequence[NotTimed] = ()


def read_typed(options: TimeOptions) -> Typed | None:
    """Check the options, and return what was typed, or None if they select cases instead."""
    texts, setups = as_tuple(options.statements), as_tuple(options.setup)
    if not all(isinstance(each, str) for each in (*texts, *setups)):
        raise TypeError("time() takes statements as text, as in time(['f(x)', 'g(x)'], setup=...)")
    fields = dataclasses.fields(SelectionOptions)
    selects = any(getattr(options, each.name) for each in fields)
    if not texts:
        if not selects:
            raise UsageError(
                "nothing to time; give statements, as in `paceline time 'sum(range(99))'`, "
                "or select benchmarks with -k"
            )
        if setups or options.params or options.shell or options.fresh:
            raise UsageError(
                "-s, --param, --shell and --fresh are for statements and commands; leave them out"
            )
        return None
    if selects:
        raise UsageError("give statements, or select benchmarks as with -k, but not both")
    if not all(each.strip() for each in texts):
        raise UsageError("one of the statements is empty; write `pass` to time nothing")
    are_commands = [options.shell or is_shell_command(each, bool(setups)) for each in texts]
    if any(are_commands) and not all(are_commands):
        command, other = (texts[are_commands.index(each)] for each in (True, False))
        raise UsageError(
            f"{command!r} is a shell command, but {other!r} may be Python; "
            "pass --shell if all are commands"
        )
    params = parse_params(options.params or {})
    check_count(len(texts) * math.prod(map(len, params.values())))
    timeout = _TYPED_TIMEOUT if options.timeout is None else parse_duration(options.timeout)
    setup = "\n".join(map(textwrap.dedent, setups))
    return Typed(texts, setup, expand(params), all(are_commands), options.fresh, timeout)


def side_in_place(project: Project, options: TimeOptions, workspace: Workspace) -> Side:
    """Return a side that runs in the user's own folder, with nothing copied or built."""
    config = load_config(project.root)
    interpreter = project.interpreter(options.python, config.python)
    empty = workspace.scratch / "head" / "tree"
    empty.mkdir(parents=True)
    folder, free = Path(options.path).resolve(), memory.available()
    paths = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    return Side(
        role="head",
        python=interpreter.executable,
        snapshot=empty,
        root=folder,
        checkout=empty,
        allowed=(),
        paths=tuple(map(Path, paths)),
        packages={},
        folders={},
        env={**os.environ, **config.env},
        import_timeout=config.import_timeout,
        memory_limit=config.memory_limit or (free and int(free * _MEMORY_SHARE)),
    )


def typed_candidates(typed: Typed, side: Side) -> Found:
    """Return a candidate for each text and choice of params, and write their benchmark file."""
    folder, file = side.snapshot.with_name("statements"), f"{_MODULE}.py"
    suite = SuiteFolder(folder, {file: protocol.OWN}, package="paceline_statements")
    side = structs.replace(side, folders={"": suite}, timeout_flag=_TIMEOUT_FLAG)
    hide = Redactor(side.env).text
    lines = ["from paceline.worker.statements import statement_benchmark"]
    candidates: list[Candidate] = []
    for text in typed.texts:
        for params in typed.choices:
            name = f"s{len(candidates)}"
            case = Case(f"{_MODULE}.{name}", file=file, timeout=typed.timeout)
            if typed.is_shell:
                case = Case(name, params, command=Command(text), timeout=typed.timeout)
            else:
                arguments = (textwrap.dedent(text), typed.setup, params, typed.fresh)
                lines.append(f"{name} = statement_benchmark{arguments!a}")
            candidates.append(Candidate(hide(text), params, case, side, is_typed=True))
    folder.mkdir(exist_ok=True)
    (folder / file).write_text("\n".join(lines), encoding="ascii")
    return Found(candidates)


def prepare_tree(
    tree: Tree, project: Project, options: TimeOptions, workspace: Workspace, progress: Progress
) -> PreparedSide:
    """Build a copy of the working tree if it needs that, and return its side."""
    interpreter = project.interpreter(options.python, tree.config.python)
    [prepared] = prepare_sides([SideSource(tree, interpreter)], True, workspace, progress)
    return prepared


def selected_candidates(
    prepared: PreparedSide, options: TimeOptions, workspace: Workspace, progress: Progress
) -> Found:
    """Return a candidate for each selected case that has a time."""
    side = structs.replace(prepared.side, timeout_flag=_TIMEOUT_FLAG)
    config = prepared.source.tree.config
    selection = options.selection(config.tier)
    [listing] = discover([side], [config], selection, workspace, progress)
    selected = select([listing], selection)
    if not selected:
        raise nothing_selected(listing, selection, config)
    require_each_request_met([listing], selection, config)
    not_timed = [
        NotTimed(module_name(file), failure.cause, failure.detail, failure.kind == protocol.SKIPPED)
        for file, failure in selected.unloaded.items()
    ]
    candidates = []
    for case in (listing.cases[name] for name in selected.names):
        if options.timeout is not None:
            case = structs.replace(case, timeout=parse_duration(options.timeout))
        if main_kind(case).profiled_as is None:
            not_timed.append(NotTimed(case.name, "it gives a value, and not a time", skipped=True))
        else:
            candidates.append(Candidate(case.benchmark, case.params, case, side))
    if not candidates:
        raise nothing_timed(not_timed)
    return Found(candidates, not_timed)


def nothing_timed(not_timed: Sequence[NotTimed]) -> MeasurementError:
    """Return the error for a ranking in which everything failed or was skipped."""
    first = min(not_timed, key=lambda each: each.skipped)
    if re.fullmatch(r"[\w.]+", first.name) and first.cause.startswith("NameError"):
        return MeasurementError(
            f"could not time {first.name}: {first.cause}; define it with -s, "
            f"or pass `-k {first.name}` if it is a benchmark"
        )
    detail = f"\n{first.detail}" if first.detail.strip().count("\n") else ""
    return MeasurementError(f"could not time {first.name}: {first.cause}{detail}")
