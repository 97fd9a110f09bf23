"""The `ops` command: measure all of a framework's operators, or those that one model calls."""

import dataclasses
import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from msgspec import structs

from paceline.execution.engine_choice import open_engine_for
from paceline.execution.engines import SidesToBuild, TaskContext
from paceline.measure.pairs import Pair
from paceline.model import own_models
from paceline.model.cases import Case, Selection, as_tuple
from paceline.model.errors import MeasurementError, UnknownCase, UsageError
from paceline.model.naming import TIERS, normalize_name
from paceline.model.options import OpsOptions
from paceline.model.shared_options import MODEL_SETTINGS
from paceline.model.stored import ModelSuite, Recording
from paceline.model.suites import request_suites
from paceline.model.units import plural
from paceline.profiling import model_suites
from paceline.profiling.definitions import read_source
from paceline.record.run import measure_and_store
from paceline.record.run_parts import single_side_run_for
from paceline.record.stores import open_store, open_store_for
from paceline.sources.trees import working_tree
from paceline.store.store import ProjectStore
from paceline.system.output_files import write_output
from paceline.system.worker_process import WorkerError
from paceline.system.workspace import open_workspace

_TIMING_SECONDS = 4.0  # for timing the model and its operators alternately
_RECORDING_TIMEOUT_FACTOR = 30  # a model runs much slower while its calls are recorded


def measure_operators(options: OpsOptions) -> tuple[Recording, list[Case]]:
    """Measure the selected operators of `options.backend`, and store the results.

    The cases are returned too, because opperf's reports show their inputs.
    """
    request = request_suites(
        [f"{options.backend}.ops"],
        options.dtype,
        options.ctx,
        imports=as_tuple(options.imports),
        profiler=options.profiler,
        warmup=options.warmup,
        runs=options.runs,
    )
    project_store = open_store(
        options.path, options.store, options.progress, False, request, options.placement()
    )
    return measure_and_store(options, project_store)


def measure_operators_of_model(options: OpsOptions, model: str) -> Recording:
    """Write a benchmark file of the operators that a model calls, measure it, and store the run.

    `model` is one that `--model` would take. Otherwise it selects one of the project's cases, or
    else a built-in model of `options.backend`.
    """
    # The written file imports the modules itself, and has the sizes in its calls.
    plain = dataclasses.replace(options, imports=(), **MODEL_SETTINGS)
    project_store = open_store_for(plain, needs_git=False)
    if own_models.is_own_model(model, Path(options.path)):
        named = dataclasses.replace(options, models=[model])
        case, recorded = _record_model(named, f"{own_models.SUITE}.")
    else:
        case, recorded = _record_case(dataclasses.replace(options, imports=()), model)
    suite = _write_suite(case, recorded, as_tuple(options.imports), project_store)
    of_suite = dataclasses.replace(plain, keywords=[f"{Path(suite.file).stem}."], tier=TIERS[0])
    return structs.replace(measure_and_store(of_suite, project_store)[0], model=suite)


def _record_case(options: OpsOptions, model: str) -> tuple[Case, dict[str, Any]]:
    """Record the project's case that `model` selects, or else the built-in model."""
    framework = options.backend or model.partition(".models.")[0] * (".models." in model)
    try:
        return _record_model(options, model)
    except _NoSuchModel as error:
        if not framework:
            raise UnknownCase(f"{error}. For a built-in model, add --backend") from None
        return _record_model(dataclasses.replace(options, suites=[f"{framework}.models"]), model)


def _record_model(options: OpsOptions, model: str) -> tuple[Case, dict[str, Any]]:
    """Run `_record_calls` on the working tree, on the machine that `options` choose."""
    project_store = open_store_for(options, needs_git=False)
    with (
        open_engine_for(options, project_store) as engine,
        open_workspace(engine.progress) as workspace,
    ):
        sides = SidesToBuild([working_tree(project_store.project, "head", workspace)], workspace)
        return engine.run_on_one(sides, functools.partial(_record_calls, model))


class _NoSuchModel(UnknownCase):
    """The searched cases do not include the model, though a built-in suite may."""


def _record_calls(model: str, context: TaskContext) -> tuple[Case, dict[str, Any]]:
    """Find the case that `model` names, and run it in a worker that records its operator calls."""
    run = single_side_run_for(context, Selection((model,), None, TIERS[-1]))
    side = context.sides[-1].side
    try:
        selected = [each.case for each in run.selected()]
    except MeasurementError as error:
        raise _NoSuchModel(str(error)) from None

    def is_generated(case: Case) -> bool:
        return read_source(side.suite_folder / case.file).startswith(model_suites.HEADING)

    cases = [case for case in selected if normalize_name(case.name) == normalize_name(model)] or [
        c for c in selected if not is_generated(c)
    ]
    if not cases:
        raise _NoSuchModel(f"found no model with {model!r} in its name, only an earlier suite")
    case = min(cases, key=lambda each: TIERS.index(each.tier))
    if len(cases) > 1:
        context.progress.warn(f"{plural(len(cases), 'case')} match {model!r}; taking {case.name}")
    if case.command or case.metric:
        raise UsageError(f"{case.name} is not a Python call that is timed; name one that is")
    context.progress.stage(f"Recording the operators of {case.name}")
    try:
        with Pair([side], 0, context.workspace) as pair:
            [worker] = pair.workers_ready_for(case, [case.file])
            worker.ask("prepare", case.timeout, case=case.name, seed=0, recipe=case.recipe)
            request = {
                "action": "operators",
                "recorders": model_suites.RECORDERS,
                "seconds": _TIMING_SECONDS,
            }
            recorded = worker.ask("inspect", _RECORDING_TIMEOUT_FACTOR * case.timeout, **request)
    except WorkerError as failure:
        raise MeasurementError(f"cannot record {case.name}: {failure}") from None
    if not recorded["calls"]:
        raise UsageError(f"{case.name} calls no operator of PyTorch or ONNX Runtime; name a model")
    return case, recorded


def _write_suite(
    case: Case, recorded: dict[str, Any], imports: Sequence[str], project_store: ProjectStore
) -> ModelSuite:
    """Write the benchmark file for a model's recorded calls, never over a user's own file."""
    config = project_store.config
    file = f"{config.benchmarks}/{model_suites.module_for(case.name)}.py"
    path = project_store.project.root / file
    if path.exists() and not read_source(path).startswith(model_suites.HEADING):
        raise UsageError(f"{file} exists, and this command did not write it; rename it")
    sources = model_suites.operator_sources(recorded["calls"])
    modules = [name.removeprefix("./").removesuffix(".py").replace("/", ".") for name in imports]
    modules += config.suite_settings.imports
    text = model_suites.suite_text(
        case.name, sources, recorded["prelude"], modules, config.threshold
    )
    write_output(path, [text.encode()])
    coverage = sum(each.share for each in sources)
    return ModelSuite(
        case.name, file, recorded["seconds"], coverage, tuple(sources), recorded["left_out"]
    )
