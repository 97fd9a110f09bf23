"""The `hunt` command, and the searches that `compare` and `nightly` make on their way."""

import functools
import re
import time
from collections.abc import Collection
from pathlib import Path

from msgspec import structs

from paceline.builds.requested_sides import requested_trees, require_two_sides, summarise_side
from paceline.builds.side_notes import differing_versions, package_versions, side_notes
from paceline.builds.sides import PreparedSide
from paceline.config.hunt import HuntSettings
from paceline.execution.engines import Engine, SidesToBuild, TaskContext
from paceline.impact.sides import find_differences
from paceline.measure.impact import write_watches
from paceline.model.cases import as_tuple
from paceline.model.differences import Differences
from paceline.model.errors import (
    EXIT_NOT_MEASURED,
    EXIT_OK,
    EXIT_REGRESSION,
    MeasurementError,
    UsageError,
)
from paceline.model.findings import SearchResult
from paceline.model.options import HuntOptions
from paceline.model.progress import Progress
from paceline.model.results import Hunt
from paceline.model.suites import SuiteRequest, request_suites
from paceline.model.units import first_few, parse_duration, parse_threshold
from paceline.search import scope as scopes
from paceline.search.scope import Scope
from paceline.search.screening import Effort
from paceline.search.scripts import benchmarks_source, save_scripts
from paceline.search.searcher import Searcher
from paceline.sources.projects import open_project
from paceline.suites.adapters import BUILT_IN
from paceline.system.output_files import write_output
from paceline.system.platform import kernel_can_confine
from paceline.system.workspace import Workspace, open_workspace

_EFFORT = Effort(most_calls=3000, seconds_after_suspect=8.0)
_EFFORT_IN_GATE = Effort(most_calls=300, seconds_after_suspect=1.0)
_LEAST_THRESHOLD = 0.1
_PYTHON_ONLY = (
    "This system cannot confine compiled code, so only Python code was kept from the network and "
    "from writing outside the scratch folder."
)


def hunt(options: HuntOptions) -> Hunt:
    """Search for inputs on which head is worse than base, and write a script for each."""
    began, progress = time.monotonic(), options.progress or Progress()
    require_two_sides(options, "hunt")
    asked, same_tree = _requested_scope(options), options.base is None
    benchmarks = Path(options.save_benchmarks) if options.save_benchmarks else None
    if benchmarks and (benchmarks.exists() or benchmarks.suffix != ".py"):
        problem = "exists already" if benchmarks.exists() else "is not a Python file"
        raise UsageError(
            f"--save-benchmarks: {benchmarks} {problem}; name a new file, in the form "
            "benchmarks/bench_NAME.py"
        )
    path = Path(options.path)
    tops = [name.partition(".")[0] for name in asked.packages]
    is_local = any((path / top).is_dir() or (path / f"{top}.py").is_file() for top in tops)
    project = open_project(
        path, not same_tree, SuiteRequest(needs_files=is_local or not asked.imports)
    )
    with open_workspace(progress) as workspace:
        trees, _ = requested_trees(options, project, workspace, progress)
        settings = _with_flags(trees[0].config.hunt, options)
        sides = SidesToBuild(trees, workspace, options.pythons, options.envs, same_tree)
        engine = Engine(project, trees[1].config, None, options.python, progress)
        result = engine.run_on_one(
            sides, functools.partial(search_sides, asked, settings, options.full)
        )
        began += workspace.job.seconds_waited
    findings = save_scripts(result.findings, project.root)
    if benchmarks and findings:
        write_output(benchmarks, [benchmarks_source(findings).encode(errors="backslashreplace")])
    saved = str(benchmarks) if benchmarks and findings else None
    return structs.replace(
        result, findings=findings, benchmarks=saved, seconds=time.monotonic() - began
    )


def _requested_scope(options: HuntOptions) -> Scope:
    """Return the packages and frameworks that the user has named, after checking their names."""
    packages = tuple(dict.fromkeys(name.strip() for name in as_tuple(options.packages)))
    for name in packages:
        if not re.fullmatch(r"[^\W\d]\w*(\.[^\W\d]\w*)*", name):
            raise UsageError(
                "--package needs the name that `import` takes, such as sklearn or scipy.stats, "
                f"not {name!r}"
            )
    frameworks = []
    for suite in request_suites(options.suites, None, None).suites:
        framework, _, kind = suite.rpartition(".")
        if kind != "ops" or framework not in BUILT_IN:
            known = ", ".join(f"{name}.ops" for name in BUILT_IN)
            raise UsageError(
                f"`hunt` searches the suites {known}; for any other library, use --package"
            )
        frameworks.append(framework)
    return Scope(packages, tuple(frameworks), options.name_filter())


def _with_flags(settings: HuntSettings, options: HuntOptions) -> HuntSettings:
    """Return the settings with the threshold and the budget that the user has typed."""
    threshold = (
        settings.threshold if options.threshold is None else parse_threshold(options.threshold)
    )
    if threshold < _LEAST_THRESHOLD:
        raise UsageError(
            "`hunt` screens with single calls, which cannot show less than 10%; raise the "
            "threshold, or write a benchmark for `compare`"
        )
    budget = settings.budget if options.budget is None else parse_duration(options.budget)
    return structs.replace(settings, threshold=threshold, budget=budget)


def search_sides(asked: Scope, settings: HuntSettings, is_full: bool, context: TaskContext) -> Hunt:
    """Build the sides, decide what to search, and search it."""
    (base, head), workspace = context.sides, context.workspace
    notes = side_notes(base, head) + [_PYTHON_ONLY] * (not kernel_can_confine())
    result = Hunt(
        EXIT_OK,
        summarise_side(base),
        summarise_side(head),
        settings.threshold,
        settings.budget,
        notes=tuple(notes),
    )
    with workspace.time_limit(settings.budget):
        scope = _narrowed(asked, base, head, is_full, workspace)
        if scope is None:
            return structs.replace(result, nothing_differs=True)
        searcher = Searcher(
            [base.side, head.side],
            scope,
            settings.threshold,
            _EFFORT,
            workspace,
            context.progress,
        )
        found = searcher.run(head.side.root)
    if not found.functions:
        raise MeasurementError(_why_nothing_ran(scope, found.is_cut_short))
    code = EXIT_REGRESSION if found.findings else EXIT_NOT_MEASURED if found.undecided else EXIT_OK
    return structs.replace(result, exit_code=code, **structs.asdict(found))


def _narrowed(
    asked: Scope, base: PreparedSide, head: PreparedSide, is_full: bool, workspace: Workspace
) -> Scope | None:
    """Return the scope with the changed functions, or None if nothing differs between the sides."""
    own = scopes.own_packages(head.side)
    versions = differing_versions(package_versions(base), package_versions(head))
    if not (asked.imports or own):
        hint = f" The versions of {', '.join(versions[:4])} differ." if versions else ""
        raise UsageError(
            "there is no project here with a package to search; name a library, as in "
            f"--package scipy.stats.{hint}"
        )
    whole = asked if asked.imports else structs.replace(asked, packages=tuple(own))
    # Between two releases nearly everything differs, and finding out what takes minutes.
    if is_full or versions:
        return whole
    workspace.progress.step("Comparing the sides' code")
    differences = find_differences(base, head, workspace.cache)
    code = scopes.changed_code(differences)
    if not (code or differences.untraceable):
        return None
    changed = {probe: name for probe, name in code.items() if differences.items[probe].is_function}
    # A changed constant reaches any function, and another dtype may reach other compiled code.
    is_placed = changed == code and all(differences.items[p].file.endswith(".py") for p in code)
    holders = scopes.packages_with(differences, changed, own)
    if is_placed and holders and not (asked.imports or differences.untraceable):
        whole = structs.replace(whole, packages=tuple(holders), only_changed=True)
    return _aimed_at(whole, changed, differences, workspace)


def _aimed_at(
    scope: Scope, changed: dict[int, str], differences: Differences, workspace: Workspace
) -> Scope:
    """Return a scope with these changed functions, and with what finds the calls to them."""
    watch = write_watches(differences, workspace.scratch)[1]
    callers = scopes.callers(differences, changed)
    return structs.replace(scope, changed=changed, watch=watch, callers=callers)


def _why_nothing_ran(scope: Scope, is_cut_short: bool) -> str:
    if is_cut_short:
        return "the budget ended before any call was found to start from; raise --budget"
    names = scope.functions
    if names.regexes or names.excluding_flags():
        flags = dict.fromkeys(flag for flag, _ in names.asking_flags() + names.excluding_flags())
        return f"found no call of a selected function; check {' and '.join(flags)}"
    if names.keywords:
        words = " or ".join(names.keywords)
        return f"found no call of a function whose name has {words}; check -k"
    if scope.only_changed:
        return (
            "no test, example or benchmark reaches the changed code, which is "
            f"{first_few(list(scope.changed.values()), 4)}; add a test that calls it"
        )
    return (
        f"found no call of {', '.join(scope.imports)} that works on both sides; `hunt` starts from "
        "tests, docstring examples and benchmarks, so run it in a project that has some, or raise "
        "--budget"
    )


def search_changed_functions(
    context: TaskContext, differences: Differences, probes: Collection[int], threshold: float
) -> SearchResult:
    """Search briefly in those of these changed functions that are the project's own."""
    sides, workspace = [each.side for each in context.sides], context.workspace
    own, code = scopes.own_packages(sides[1]), scopes.changed_code(differences)
    in_project = (p for p in probes if p in code and scopes.packages_with(differences, [p], own))
    changed = {probe: code[probe] for probe in in_project}
    if not changed:
        return SearchResult()
    packages = tuple(scopes.packages_with(differences, changed, own))
    scope = _aimed_at(Scope(packages, only_changed=True), changed, differences, workspace)
    searcher = Searcher(sides, scope, threshold, _EFFORT_IN_GATE, workspace, context.progress)
    return searcher.run(sides[1].root)
