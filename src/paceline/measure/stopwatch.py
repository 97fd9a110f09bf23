"""Times a command in the current folder, without copying the project and without pairs."""

import os
import subprocess
import tempfile
import time
from collections.abc import Sequence

from paceline.model.errors import MeasurementError, UsageError
from paceline.model.progress import STEADY, Progress
from paceline.system.platform import describe_exit
from paceline.system.workspace import open_workspace

_TAIL_BYTES = 2000


def time_command(argv: Sequence[str], runs: int, progress: Progress) -> list[float]:
    """Run a command `runs` times, and return the wall seconds of each run.

    A single argument with spaces in it goes to the shell. Raises `MeasurementError` if a run fails.
    """
    is_line = len(argv) == 1 and " " in argv[0] and not os.path.exists(argv[0])
    command, seconds = argv[0] if is_line else list(argv), []
    with open_workspace(progress) as workspace, tempfile.TemporaryFile("a+b", 0) as output:
        workspace.job.lock_machine(None, progress)
        progress.step("Timing the command", STEADY)
        for run in range(runs):
            progress.measuring(run, runs, " ".join(argv))
            output.truncate(0)
            streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
            began = time.perf_counter()
            try:
                child = workspace.start(command, dict(os.environ), **streams)
            except OSError as error:
                raise UsageError(f"cannot run {argv[0]}: {error.strerror}") from None
            status = child.wait()
            seconds.append(time.perf_counter() - began)
            workspace.end(child)
            if status:
                output.seek(max(0, os.fstat(output.fileno()).st_size - _TAIL_BYTES))
                tail = output.read().decode(errors="replace").strip()
                raise MeasurementError(
                    f"run {run + 1} of the command {describe_exit(status)}\n{tail}"
                )
    return seconds
