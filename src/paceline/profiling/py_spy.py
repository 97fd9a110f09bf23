"""Samples Python and native stacks with py-spy, which slows calls far less than tracing does."""

import contextlib
import re
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from paceline.profiling.origins import RawFrame
from paceline.profiling.tools import ToolUnavailable, first_error_line, tool_environment
from paceline.system.platform import LINUX, WINDOWS
from paceline.system.workspace import Workspace

# Unwinding native stacks stops the process, and at a higher rate would hardly let it run.
_PYTHON_ONLY, _NATIVE_TOO = ["-r", "1000", "--nonblocking"], ["-r", "200", "--native"]
_END_SECONDS = 30
_FRAME = re.compile(r"(.*?) \((?!anonymous )(.*?)(?::(\d+))?\)")
_TITLE = re.compile(r"(process \d+:.*;)?thread \([^)]*\)(?:: ([^;]*))?;?")
_WAITS = re.compile(r"[/\\](threading|queue|selectors|futures[/\\](_base|thread))\.py$")


class SampledStack(NamedTuple):
    """A stack that py-spy saw, with the number of samples in which it did."""

    in_main_thread: bool
    calls: tuple[RawFrame, ...]
    samples: int

    @property
    def waits_for_threads(self) -> bool:
        """Whether the thread is waiting on a lock, queue or future, or runs no Python code."""
        innermost = next((call for call in reversed(self.calls) if call.is_python), None)
        return innermost is None or bool(_WAITS.search(innermost.file))


def command_line(py_spy: str, output: Path, native: bool) -> list[str]:
    """Return the py-spy command that records to `output`, without the process to record."""
    options = _NATIVE_TOO if native and (LINUX or WINDOWS) else _PYTHON_ONLY
    options = [*options, "--idle", "--threads", "--full-filenames"]
    return [py_spy, "record", *options, "-f", "raw", "-o", str(output)]


@contextlib.contextmanager
def attach(
    py_spy: str, pid: int, native: bool, workspace: Workspace
) -> Iterator[list[SampledStack]]:
    """Sample a process while the block runs. The yielded list is filled when the block ends."""
    found: list[SampledStack] = []
    with tempfile.TemporaryDirectory(dir=workspace.scratch) as folder:
        output, log = Path(folder, "stacks"), Path(folder, "log")
        with log.open("wb") as errors:
            child = workspace.start(
                [*command_line(py_spy, output, native), "-p", str(pid)],
                tool_environment(),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=errors,
            )
        try:
            yield found
            child.send_signal(signal.SIGINT)
            with contextlib.suppress(subprocess.TimeoutExpired):
                child.wait(_END_SECONDS)
        finally:
            workspace.end(child)
        found += read_stacks(output, first_error_line(log.read_bytes()))


def read_stacks(output: Path, why_not: str) -> list[SampledStack]:
    """Read py-spy's output file. If it has no stacks, raise `ToolUnavailable` with `why_not`."""
    text = output.read_text("utf-8", "replace") if output.exists() else ""
    if found := list(parse_stacks(text)):
        return found
    raise ToolUnavailable(why_not)


def parse_stacks(text: str) -> Iterator[SampledStack]:
    """Parse py-spy's raw format, which has a stack and its count on each line."""
    for line in text.split("\n"):
        stack, _, count = line.rpartition(" ")
        if (title := _TITLE.match(stack)) and count.isdigit():
            frames = filter(None, map(_FRAME.fullmatch, stack[title.end() :].split(";")))
            calls = (RawFrame(re.sub("^0x.*", "", f[1]), f[2], int(f[3] or 0)) for f in frames)
            yield SampledStack(title[2] in (None, "MainThread"), tuple(calls), int(count))
