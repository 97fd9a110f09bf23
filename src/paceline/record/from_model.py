"""`ops --from-model`: write a suite of the operators that a model calls, and measure it."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from msgspec import structs

from paceline.execution.engine_choice import engine_for
from paceline.execution.engines import SidesToBuild, TaskContext
from paceline.measure.pairs import Pair
from paceline.model.cases import Case, Selection, as_tuple
from paceline.model.errors import MeasurementError, UnknownCase, UsageError
from paceline.model.model_suites import ModelSuite
from paceline.model.naming import TIERS
from paceline.model.placement import Placement
from paceline.model.progress import Progress
from paceline.model.spelling import composed
from paceline.model.stored import Recording
from paceline.model.suites import SuiteRequest, request_suites
from paceline.model.units import plural
from paceline.profiling import model_suites
from paceline.profiling.definitions import text_of
from paceline.record.run import Recorder
from paceline.record.run_parts import surveyor_in
from paceline.record.stores import Location, open_store
from paceline.sources.trees import working_tree
from paceline.store.store import ProjectStore
from paceline.system.output_files import write_output
from paceline.system.worker_process import WorkerError
from paceline.system.workspace import open_workspace

_SECONDS = 4.0  # of timing the model and its operators in turns
_SLOWER_WHEN_RECORDED = 30


def from_model(
    model: str,
    *,
    backend: str | None = None,
    path: Location = ".",
    store: Location | None = None,
    testbed: str | None = None,
    python: str | None = None,
    dtype: str | None = None,
    ctx: str | None = None,
    imports: Sequence[str] = (),
    samples: int | None = None,
    budget: str | float | None = None,
    engine: str | None = None,
    address: str | None = None,
    target: str | None = None,
    progress: Progress | None = None,
) -> Recording:
    """`model` selects one of the project's cases, or else one of `backend`'s built-in models."""
    placement = Placement(engine, address, target)
    framework = backend or model.partition(".models.")[0] * (".models." in model)
    built_in = request_suites([f"{framework}.models"] * bool(framework), dtype, ctx)

    def opened_for(request: SuiteRequest) -> ProjectStore:
        return open_store(path, store, progress, request=request, placement=placement)

    def record(opened: ProjectStore) -> tuple[Case, dict[str, Any]]:
        with engine_for(opened, testbed, python) as chosen, open_workspace() as workspace:
            order = SidesToBuild([working_tree(opened.project, "head", workspace)], workspace)
            return chosen.once(order, functools.partial(_record, model))

    opened = opened_for(structs.replace(built_in, suites=()))
    try:
        case, found = record(opened)
    except _NoSuchModel as error:
        if not framework:
            raise UnknownCase(f"{error}. For a built-in model, add --backend") from None
        case, found = record(opened_for(built_in))
    suite = _write(case, found, as_tuple(imports), opened)
    with engine_for(opened, testbed, python) as chosen:
        recorder = Recorder(
            opened, chosen, Selection((f"{Path(suite.file).stem}.",)), samples, budget, None
        )
        recorder.run(None)
    return structs.replace(recorder.result(), model=suite)


class _NoSuchModel(UnknownCase):
    pass


def _record(model: str, scene: TaskContext) -> tuple[Case, dict[str, Any]]:
    surveyor = surveyor_in(scene, Selection((model,), None, TIERS[-1]))
    side = scene.sides[-1].side
    try:
        selected = [each.case for each in surveyor.selected()]
    except MeasurementError as error:
        raise _NoSuchModel(str(error)) from None

    def is_ours(case: Case) -> bool:
        return text_of(side.suite_folder / case.file).startswith(model_suites.HEADING)

    cases = [case for case in selected if composed(case.name) == composed(model)] or [
        c for c in selected if not is_ours(c)
    ]
    if not cases:
        raise _NoSuchModel(f"found no model with {model!r} in its name, only an earlier suite")
    case = min(cases, key=lambda each: TIERS.index(each.tier))
    if len(cases) > 1:
        scene.progress.warn(f"{plural(len(cases), 'case')} match {model!r}; taking {case.name}")
    if case.command or case.metric:
        raise UsageError(f"{case.name} is not a Python call that is timed; name one that is")
    scene.progress.stage(f"Recording the operators of {case.name}")
    try:
        with Pair([side], 0, scene.workspace) as alone:
            [worker] = alone.ready_for(case, [case.file])
            worker.ask("prepare", case.timeout, case=case.name, seed=0, recipe=case.recipe)
            terms = {
                "action": "operators",
                "recorders": model_suites.RECORDERS,
                "seconds": _SECONDS,
            }
            found = worker.ask("inspect", _SLOWER_WHEN_RECORDED * case.timeout, **terms)
    except WorkerError as failure:
        raise MeasurementError(f"cannot record {case.name}: {failure}") from None
    if not found["calls"]:
        raise UsageError(f"{case.name} calls no operator of PyTorch or ONNX Runtime; name a model")
    return case, found


def _write(
    case: Case, found: dict[str, Any], imports: Sequence[str], opened: ProjectStore
) -> ModelSuite:
    config = opened.config
    file = f"{config.benchmarks}/{model_suites.module_for(case.name)}.py"
    path = opened.project.root / file
    if path.exists() and not text_of(path).startswith(model_suites.HEADING):
        raise UsageError(f"{file} exists, and this command did not write it; rename it")
    sources = model_suites.weighted(found["calls"])
    modules = [name.removeprefix("./").removesuffix(".py").replace("/", ".") for name in imports]
    modules += config.suite_settings.imports
    text = model_suites.suite_text(case.name, sources, found["prelude"], modules, config.threshold)
    write_output(path, [text.encode()])
    coverage = sum(each.share for each in sources)
    return ModelSuite(
        case.name, file, found["seconds"], coverage, tuple(sources), found["left_out"]
    )
