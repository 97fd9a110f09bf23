"""Turns the values that a script passed to `log_data` into a stored run."""

import sys
from pathlib import Path

from paceline.builds.testbeds import describe_testbed
from paceline.model.errors import UsageError
from paceline.model.runs import Run
from paceline.model.texts import escape_surrogates
from paceline.sources.commits import describe_commit
from paceline.store.address import configured_address, parse_address
from paceline.store.files import pack
from paceline.store.spools import LoggedValues
from paceline.store.store import ProjectStore, Store
from paceline.system.interpreter import describe_interpreter


def store_logged_run(logged: LoggedValues, project_store: ProjectStore) -> None:
    """Write one process's logged values as a run, to the store that it named or to the outbox."""
    header, project, config = logged.header, project_store.project, project_store.config
    try:
        interpreter = describe_interpreter(header.python)
    except UsageError:  # its environment is gone
        interpreter = describe_interpreter(sys.executable)
    found, environment = describe_testbed(interpreter, config, header.env)
    run = Run(
        format=1,
        measured=logged.measured,
        testbed=escape_surrogates(header.testbed or "").strip() or config.testbed or found,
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
    Store(address, project, project_store.store.progress).save_locally(
        {packed.name: packed.content}
    )
