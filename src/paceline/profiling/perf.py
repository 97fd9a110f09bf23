"""Samples native stacks, with the time and instruction of each, by running Linux's perf."""

import contextlib
import os
import re
import signal
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from paceline.profiling.origins import RawFrame
from paceline.profiling.profiles import MAPPING, PAGE_FAULTS, SLEEPING, SYSTEM_CALLS, Frame, Symbol
from paceline.profiling.symbols import is_interpreter
from paceline.profiling.tools import ToolUnavailable, first_error_line, run_tool, tool_environment
from paceline.system.platform import readable
from paceline.system.workspace import Workspace

_START_SECONDS = 20
_SAMPLES = 6000  # in one recording; each holds 8 kB of stack
_SHORTEST_PERIOD = 250e-6
_HEADING = re.compile(r"\s*(\d+)\s+(\d+)\.(\d{9}):")
_FRAME = re.compile(r"\s*([0-9a-f]+) (.*?)(?:\+0x([0-9a-f]+))? \(([/\[].*)\)")
_INTERPRETER_LOOPS = ("_PyEval_EvalFrame", "_TAIL_CALL_")
_KERNEL_WORK = {  # by a function of Linux that is on the stack; the first that fits counts
    PAGE_FAULTS: re.compile(r"page_fault|handle_mm_fault|do_mem_abort"),
    MAPPING: re.compile(r"sys_(brk|mmap|munmap|mremap|madvise)\b"),
    SLEEPING: re.compile(r"do_nanosleep|futex_wait|io_schedule|schedule_(hr)?timeout"),
    SYSTEM_CALLS: re.compile(r"do_syscall|entry_SYSCALL|el0_svc"),
}
_JIT_CODE = RawFrame("code compiled at run time", "")


class Sample(NamedTuple):
    """The native stack of one thread at one moment."""

    time: int  # nanoseconds on the monotonic clock
    thread: int
    calls: tuple[RawFrame, ...]  # the outermost first, from the last Python function on
    instruction: tuple[Symbol, int] | None
    in_python: bool
    offsets: tuple[int, ...] = ()  # of each call, in its file
    system: tuple[Frame, ...] = ()  # what the operating system was doing for it, if anything


class Recording(NamedTuple):
    """The samples of one run of perf, which were taken every `period` seconds."""

    samples: list[Sample]  # filled when the recording ends
    period: float


@contextlib.contextmanager
def recording(
    perf: str, pids: Sequence[int], busy: float, workspace: Workspace
) -> Iterator[Recording]:
    """Sample these processes and their children with perf while the block runs.

    `busy` is about how much processor time they will use, which sets the sampling rate.
    """
    found = Recording([], max(_SHORTEST_PERIOD, busy / _SAMPLES))
    with tempfile.TemporaryDirectory(dir=workspace.scratch) as folder:
        data = os.path.join(folder, "samples")
        argv = [perf, "record", "-e", "cpu-clock", "-c", str(round(found.period * 1e9))]
        argv += ["-k", "mono", "--call-graph", "dwarf,8192", "-N", "-B", "--no-bpf-event"]
        with _run_attached([*argv, "-o", data, "-p", ",".join(map(str, pids))], workspace):
            yield found
        fields = "tid,time,ip,sym,symoff,dso"
        script = [perf, "script", "-i", data, "--no-inline", "--ns", "-F", fields]
        found.samples.extend(parse_samples(run_tool(script, workspace)))
    if not found.samples:
        raise ToolUnavailable("it recorded no samples")


@contextlib.contextmanager
def _run_attached(argv: list[str], workspace: Workspace) -> Iterator[None]:
    """Run perf during the block, first waiting until it has attached, or a short call is missed."""
    with tempfile.TemporaryFile(dir=workspace.scratch) as errors:
        child = workspace.start(
            [*argv, "-D", "-1", "--control", "fd:0,1"],
            tool_environment(),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=errors,
            bufsize=0,
        )
        assert child.stdin is not None and child.stdout is not None
        try:
            with contextlib.suppress(OSError):
                child.stdin.write(b"enable\n")
            ready = readable(child.stdout.fileno(), _START_SECONDS)
            if not (ready and child.stdout.read(64).startswith(b"ack")):
                errors.seek(0)
                raise ToolUnavailable(first_error_line(errors.read(4096)))
            yield
            child.send_signal(signal.SIGINT)
            with contextlib.suppress(subprocess.TimeoutExpired):
                child.wait(_START_SECONDS)
        finally:
            workspace.end(child)
            child.stdin.close()
            child.stdout.close()


def parse_samples(text: str) -> Iterator[Sample]:
    """Parse the output of `perf script` into samples."""
    known: dict[str, Sample] = {}
    for block in text.split("\n\n"):
        heading, _, frames = block.lstrip("\n").partition("\n")
        if found := _HEADING.match(heading):
            if frames not in known:
                known[frames] = _parse_stack(frames)
            yield known[frames]._replace(time=int(found[2] + found[3]), thread=int(found[1]))


def _parse_stack(frames: str) -> Sample:
    """Parse one sample's frames into a sample that has no time and thread yet.

    Time in the operating system counts for the instruction that called it, or that faulted.
    """
    calls: list[RawFrame] = []
    instruction, in_python, offsets, kernel = None, False, [], ""
    for found in filter(None, map(_FRAME.fullmatch, frames.split("\n"))):
        address, name, offset, library = found.groups()
        if in_python := name.startswith(_INTERPRETER_LOOPS):
            break
        if library.startswith("[kernel"):
            kernel += f"{name} "
        if library.startswith("[") or name.endswith("@plt"):
            continue
        offsets.append(int(address, 16))
        if re.fullmatch(r"/tmp/perf-\d+\.map|//anon", library):
            calls.append(_JIT_CODE)
            continue
        if offset and not (calls or is_interpreter(library)):
            at = int(offset, 16)
            instruction = Symbol(library, name, int(address, 16) - at), at
        calls.append(RawFrame(name if offset else "", library))
    system = tuple(work for work, names in _KERNEL_WORK.items() if names.search(kernel))[:1]
    return Sample(0, 0, tuple(calls[::-1]), instruction, in_python, tuple(offsets[::-1]), system)
