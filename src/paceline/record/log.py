"""`log`, and the runs that `log_data`'s spools become."""

import os
import sys
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from paceline.builds.testbeds import describe_testbed, named_testbed
from paceline.formats.quantities import parse_samples
from paceline.model.directions import implied_direction
from paceline.model.errors import UsageError
from paceline.model.metrics import Direction
from paceline.model.naming import MAX_NAME, stable
from paceline.model.progress import Progress
from paceline.model.runs import Point, Run
from paceline.model.stored import Recording
from paceline.model.texts import storable
from paceline.record.recording import recording_of
from paceline.record.stores import Location, open_store
from paceline.sources.commits import describe_commit, has_tracked_edits, named_commit
from paceline.store.address import configured_address, parse_address
from paceline.store.files import pack
from paceline.store.spools import Logged
from paceline.store.store import ProjectStore, Store
from paceline.system.interpreter import describe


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
    """Store one point, whose samples are `values`."""
    benchmark, metric = storable(benchmark).strip(), storable(metric).strip()
    if not all(0 < len(name) <= MAX_NAME for name in (benchmark, metric)):
        raise UsageError(
            f"a benchmark and a metric each need a name of 1 to {MAX_NAME:,} characters"
        )
    samples, unit = parse_samples(values, storable(unit or ""))
    better = better or implied_direction(metric, unit, benchmark)
    point = Point(benchmark, metric, samples, stable(params or {}), unit, better)

    opened = open_store(path, store, progress)
    git, config = opened.project.git, opened.config
    interpreter = opened.project.interpreter(None, config.python)
    found, environment = describe_testbed(interpreter, config, {**os.environ, **config.env})
    head = git.commit_of("HEAD") if git else None
    run = Run(
        format=1,
        measured=datetime.now(UTC),
        testbed=named_testbed(testbed, config) or found,
        commit=describe_commit(git, named_commit(git, commit) if commit else head),
        dirty=bool(git and head and not commit and has_tracked_edits(git)),
        source="log",
        environment=environment,
        points=(point,),
    )
    packed = pack(run)
    return recording_of(run.testbed, {packed.id: run}, opened.log.add([packed]))


def keep_logged(logged: Logged, opened: ProjectStore) -> None:
    """In the store that the logging process named, or in the outbox for it."""
    header, project, config = logged.header, opened.project, opened.config
    try:
        interpreter = describe(header.python)
    except UsageError:  # its environment is gone
        interpreter = describe(sys.executable)
    found, environment = describe_testbed(interpreter, config, header.env)
    run = Run(
        format=1,
        measured=logged.measured,
        testbed=storable(header.testbed or "").strip() or config.testbed or found,
        commit=describe_commit(project.git, header.commit),
        dirty=header.dirty,
        source="log_data",
        environment=environment,
        points=logged.points,
        failures=logged.failures,
    )
    if header.store and header.store.strip():
        address = parse_address(header.store, Path(header.folder))
    else:
        address = configured_address(config, project.root)
    packed = pack(run)
    Store(address, project, opened.log.progress).keep({packed.name: packed.content})
