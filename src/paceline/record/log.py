"""The `log` command: store one point that the user measured."""

import os
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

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
from paceline.record.recording import recording_of
from paceline.record.stores import Location, open_store
from paceline.sources.commits import describe_commit, has_tracked_edits, parse_commit
from paceline.store.files import pack


def log(
    benchmark: str,
    metric: str,
    values: Sequence[str],
    *,
    unit: str | None = None,
    better: Direction | None = None,
    params: Mapping[str, Any] | None = None,
    commit: str | None = None,
    testbed: str | None = None,
    store: Location | None = None,
    path: Location = ".",
    progress: Progress | None = None,
) -> Recording:
    """Store a run with one point, whose samples are `values`."""
    benchmark, metric = escape_surrogates(benchmark).strip(), escape_surrogates(metric).strip()
    if not all(0 < len(name) <= MAX_NAME for name in (benchmark, metric)):
        raise UsageError(
            f"a benchmark and a metric each need a name of 1 to {MAX_NAME:,} characters"
        )
    samples, unit = parse_samples(values, escape_surrogates(unit or ""))
    better = better or implied_direction(metric, unit, benchmark)
    point = Point(benchmark, metric, samples, stable_value(params or {}), unit, better)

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
    packed = pack(run)
    return recording_of(run.testbed, {packed.id: run}, project_store.store.add([packed]))
