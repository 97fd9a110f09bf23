"""The `log` command: store one point that the user measured."""

import math
import os
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from msgspec import structs

from paceline.builds.testbeds import describe_testbed, explicit_testbed_name
from paceline.formats.quantities import parse_samples
from paceline.model.directions import implied_direction
from paceline.model.errors import UsageError
from paceline.model.metrics import Direction
from paceline.model.naming import MAX_NAME, stable_value
from paceline.model.progress import Progress
from paceline.model.runs import Point, Run
from paceline.model.stored import Recording
from paceline.model.texts import escape_surrogates
from paceline.record.logged_steps import store_step
from paceline.record.recording import recording_of
from paceline.record.stores import Location, open_store
from paceline.sources.commits import describe_commit, has_tracked_edits, parse_commit
from paceline.store.files import pack
from paceline.worker.curves import Curve, choose_summary, summary_name


def log(
    benchmark: str,
    metric: str,
    values: Sequence[str],
    *,
    unit: str | None = None,
    better: Direction | None = None,
    params: Mapping[str, Any] | None = None,
    step: float | None = None,
    summary: str | None = None,
    commit: str | None = None,
    testbed: str | None = None,
    store: Location | None = None,
    path: Location = ".",
    progress: Progress | None = None,
) -> Recording:
    """Store a run with one point, whose samples are `values` or their `summary`.

    With `step`, the point sums up the curve so far, and replaces that of the step before.
    """
    try:
        summary = choose_summary(summary, step is not None)
    except ValueError as error:
        raise UsageError(str(error)) from None
    if step is not None and not math.isfinite(step):
        raise UsageError(f"step must be a finite number, not {step}")
    benchmark, metric = escape_surrogates(benchmark).strip(), escape_surrogates(metric).strip()
    reported = metric and summary_name(metric, summary)
    if not all(0 < len(name) <= MAX_NAME for name in (benchmark, reported)):
        raise UsageError(
            f"a benchmark and a metric each need a name of 1 to {MAX_NAME:,} characters"
        )
    samples, unit = parse_samples(values, escape_surrogates(unit or ""))
    better = better or implied_direction(metric, unit, benchmark)
    point = Point(benchmark, reported, samples, stable_value(params or {}), unit, better)
    if summary and step is None:
        curve = Curve(summary)
        for sample in samples:
            curve.add(sample)
        point = structs.replace(point, samples=tuple(curve.samples()))

    project_store = open_store(path, store, progress)
    git, config = project_store.project.git, project_store.config
    interpreter = project_store.project.interpreter(None, config.python)
    found, environment = describe_testbed(interpreter, config, {**os.environ, **config.env})
    head = git.commit_of("HEAD") if git else None
    run = Run(
        format=1,
        measured=datetime.now(UTC),
        testbed=explicit_testbed_name(testbed, config) or found,
        commit=describe_commit(git, parse_commit(git, commit) if commit else head),
        dirty=bool(git and head and not commit and has_tracked_edits(git)),
        source="log",
        environment=environment,
        points=(point,),
    )
    if summary and step is not None:
        return store_step(run, step, summary, project_store)
    packed = pack(run)
    return recording_of(run.testbed, {packed.id: run}, project_store.store.add([packed]))
