"""Finds the user's own models for the sides, and pins a hub's model to one revision for both."""

import contextlib
import functools
import os
from collections.abc import Sequence
from pathlib import Path

import msgspec
from msgspec import structs

from paceline.model.errors import MeasurementError
from paceline.model.own_models import SUITE, ModelSpec, locate
from paceline.model.progress import Progress
from paceline.model.sides import Side
from paceline.model.units import format_value
from paceline.sources.trees import Tree
from paceline.system.worker_process import Worker, WorkerError
from paceline.system.workspace import Workspace

_LEAST_DOWNLOAD_SECONDS = 6 * 3600.0


def with_models_located(
    sides: Sequence[Side], head: Tree, workspace: Workspace, progress: Progress
) -> list[Side]:
    """Return the sides, with settings that say exactly which files each model is loaded from.

    The first side asks the hub for a model's revision, and the others are given that one.
    """
    root = head.checkout / head.prefix
    specs = [locate(spec, root, root) for spec in head.config.suite_settings.models]
    # The config's models may not be selected, so their weights are fetched on first use.
    with_weights = not head.config.own_benchmarks
    for name in dict.fromkeys(spec.name for spec in specs if spec.source == "hub"):
        progress.stage(f"Fetching {name}")
    located, timeout = [], max(_LEAST_DOWNLOAD_SECONDS, head.config.build.timeout)
    for side in sides:
        with progress.waiting(functools.partial(_describe_download, side, specs)):
            specs = _fetch(side, specs, with_weights, timeout, workspace)
        settings = structs.replace(side.suite_settings, models=tuple(specs))
        # A commit from before a model was listed is measured with it too, as with a new benchmark.
        suites = dict.fromkeys([*side.suites, *[SUITE] * (SUITE in head.config.suites)])
        located.append(structs.replace(side, suite_settings=settings, suites=tuple(suites)))
    return located


def _describe_download(side: Side, specs: Sequence[ModelSpec]) -> str:
    """Say how much of the models is in the hub's cache, where that can be seen from here."""
    home = side.env.get("XDG_CACHE_HOME", "~/.cache") + "/huggingface"
    cache = side.env.get("HF_HUB_CACHE", side.env.get("HF_HOME", home) + "/hub")
    size = 0
    for name in () if side.remote else {spec.name.partition("@")[0] for spec in specs}:
        blobs = Path(os.path.expanduser(cache), f"models--{name.replace('/', '--')}", "blobs")
        with contextlib.suppress(OSError):  # a file is renamed when it is complete
            size += sum(file.stat().st_size for file in blobs.iterdir())
    return f"the download, at {format_value(size, 'B')}" if size else "the download"


def _fetch(
    side: Side, specs: Sequence[ModelSpec], with_weights: bool, timeout: float, workspace: Workspace
) -> list[ModelSpec]:
    """Have the side download the hub's models, and return the specs with its folders for them."""
    if all(spec.source != "hub" for spec in specs):
        return list(specs)
    with contextlib.closing(Worker(side, 0, workspace)) as worker:
        try:
            reply = worker.ask(
                "built_in",
                timeout,
                action="fetch_models",
                settings=msgspec.to_builtins(structs.replace(side.suite_settings, models=specs)),
                with_weights=with_weights,
            )
        except WorkerError as error:
            raise MeasurementError(f"{side.role} could not fetch a model: {error}") from None
    return msgspec.convert(reply["models"], list[ModelSpec])
