"""Starting, stopping, waiting for and ending processes."""

from __future__ import annotations

import contextlib
import os
import select
import signal
import sys
import time
from typing import TYPE_CHECKING, Any, Callable, NamedTuple

from paceline.worker.platforms import LINUX, WINDOWS, call_libc, read_kernel_file, scheduling

if TYPE_CHECKING:
    import subprocess

_PR_SET_PDEATHSIG = 1
_MOST_PAUSE_SECONDS = 0.002
_CREATE_NEW_PROCESS_GROUP = 0x200
_CTRL_BREAK_EVENT = 1

SCRIPTS_FOLDER = "Scripts" if WINDOWS else "bin"
PYTHON_PROGRAM = "python.exe" if WINDOWS else "python"


def own_group() -> dict[str, Any]:
    """Return the `Popen` arguments that give a child its own process group, safe from Ctrl-C."""
    return {"creationflags": _CREATE_NEW_PROCESS_GROUP} if WINDOWS else {"start_new_session": True}


def signal_leader(send: Callable[[int], None], number: int) -> None:
    """Signal a child that was started with `own_group`, by way of `Popen.send_signal`.

    Windows cannot send SIGINT, and such a child ignores Ctrl-C there, so it gets Ctrl-Break.
    """
    if not (WINDOWS and number == signal.SIGINT):
        send(number)
        return
    try:
        send(_CTRL_BREAK_EVENT)
    except OSError:  # a service has no console, so all that it can do is end the child
        send(signal.SIGTERM)


def _signal_group(group: int, name: str) -> None:
    """Send the signal called `name` to a process group, if it exists and the system can."""
    if not WINDOWS:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(group, getattr(signal, name))


def pause_group(group: int) -> None:
    _signal_group(group, "SIGSTOP")


def await_pause(child: int) -> None:
    """Wait briefly until every thread of a child that was just paused has stopped.

    A signal takes effect only once its thread gets a core, and until then the others spin on.
    """
    until = time.monotonic() + _MOST_PAUSE_SECONDS
    while LINUX and time.monotonic() < until:
        try:
            if os.waitid(os.P_PID, child, os.WSTOPPED | os.WEXITED | os.WNOHANG | os.WNOWAIT):
                return
        except ChildProcessError:
            return
        time.sleep(0.00002)


def resume_group(group: int) -> None:
    _signal_group(group, "SIGCONT")


def interrupt(pid: int) -> bool:
    """Ask a worker to give up its call. Returns whether the system can do that."""
    if not WINDOWS:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.kill(pid, signal.SIGUSR2)
    return not WINDOWS


def on_interrupt(handler: Callable[[], None]) -> None:
    """Call `handler` whenever the parent uses `interrupt` on this process."""
    if not WINDOWS:
        signal.signal(signal.SIGUSR2, lambda *_: handler())


def descendants() -> tuple[int, str]:
    """Return this process's number of Python threads, and the ids of its children as text."""
    import threading

    return threading.active_count(), read_kernel_file(f"/proc/self/task/{os.getpid()}/children")


def kill_group(group: int) -> None:
    if WINDOWS:
        import subprocess

        subprocess.run(["taskkill", "/F", "/T", "/PID", str(group)], capture_output=True)
    _signal_group(group, "SIGKILL")


def kill_marked(mark: str) -> int:
    """Kill the processes with `mark` in their environment, and return how many there were.

    This finds children that have left their process group.
    """
    killed = 0
    for pid in filter(str.isdigit, os.listdir("/proc") if LINUX else []):
        if mark in read_kernel_file(f"/proc/{pid}/environ").split("\0"):
            with contextlib.suppress(OSError):
                os.kill(int(pid), signal.SIGKILL)
                killed += 1
    return killed


def termination_signals() -> list[signal.Signals]:
    """Return SIGTERM and SIGHUP, as far as the system has them."""
    return [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


def ignore_interrupts() -> None:
    """Ignore Ctrl-C and termination signals from now on, so that a clean-up can finish."""
    for number in (signal.SIGINT, *termination_signals()):
        signal.signal(number, signal.SIG_IGN)


def block_signals() -> None:
    """Leave all signals to the other threads of this process."""
    if not WINDOWS:
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())


def can_redraw(terminal: int) -> bool:
    """Return whether this process may overwrite the last lines of a terminal now.

    It may not from the background, or while a program such as ssh asks for a password there.
    """
    if WINDOWS:
        return "WT_SESSION" in os.environ  # the old console shows escape codes as they are
    import termios

    with contextlib.suppress(OSError, termios.error):  # as if it does not control this process
        is_in_front = os.tcgetpgrp(terminal) == os.getpgrp()
        return is_in_front and bool(termios.tcgetattr(terminal)[3] & termios.ECHO)
    return True


def make_expendable() -> None:
    """Make this process die with its parent, go first if memory runs out, and dump no core."""
    if not LINUX:
        return
    import resource

    call_libc("prctl", _PR_SET_PDEATHSIG, int(signal.SIGKILL), 0, 0, 0)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with contextlib.suppress(OSError), open("/proc/self/oom_score_adj", "w") as file:
        file.write("1000")


def readable(pipe: int, seconds: float) -> bool:
    """Wait up to `seconds` until reading `pipe` would not block. Return whether that is so."""
    if sys.platform == "win32":
        import _winapi
        import msvcrt

        end = time.monotonic() + seconds
        with contextlib.suppress(OSError):  # the pipe is closed, which the read will report
            while not _winapi.PeekNamedPipe(msvcrt.get_osfhandle(pipe), 0)[0]:
                if time.monotonic() > end:
                    return False
                time.sleep(0.001)
        return True
    return bool(select.select([pipe], [], [], seconds)[0])


def describe_exit(status: int) -> str:
    """Return words such as `exited with status 1` for a child's return code."""
    if status >= 0:
        return f"exited with status {status}"
    try:
        name = signal.Signals(-status).name
    except ValueError:
        return f"was killed by signal {-status}"
    if name == "SIGKILL":
        return "was killed by SIGKILL, which usually means that it ran out of memory"
    return f"crashed with {name} ({signal.strsignal(-status)})"


class ChildExit(NamedTuple):
    """How a child ended. Times are nanoseconds; what the system does not report is 0."""

    status: int
    clock: int
    main_processor: int = 0
    all_processor: int = 0
    waited: int = 0
    peak_bytes: int = 0


def wait_for(child: subprocess.Popen[bytes]) -> ChildExit:
    """Wait for a child to exit, and return its status and the resources that it used."""
    if WINDOWS:
        return ChildExit(child.wait(), time.perf_counter_ns())
    ran = waited = 0
    if LINUX:
        # The scheduler's statistics are gone once the child is reaped, so read them first.
        os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOWAIT)
        ran, waited = scheduling.ran_and_waited(str(child.pid))
    _, raw, used = os.wait4(child.pid, 0)
    clock = time.perf_counter_ns()
    child.returncode = -os.WTERMSIG(raw) if os.WIFSIGNALED(raw) else os.WEXITSTATUS(raw)
    processor = int((used.ru_utime + used.ru_stime) * 1e9)
    peak = used.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return ChildExit(child.returncode, clock, ran, processor, waited, peak)


def quote(argument: str) -> str:
    """Quote an argument for this system's shell."""
    if WINDOWS:
        import subprocess

        return subprocess.list2cmdline([argument])
    import shlex

    return shlex.quote(argument)


def write_launcher(path: str, argv: list[str], first_on_path: str | None = None) -> None:
    """Write a script that runs `argv` with its own arguments added.

    `first_on_path` names a variable whose value it puts in front of PYTHONPATH.
    """
    line = " ".join(map(quote, argv))
    if WINDOWS:
        lines = ["@setlocal", f"@set PYTHONPATH=%{first_on_path}%;%PYTHONPATH%", f"@{line} %*"]
    else:
        setting = f'export PYTHONPATH="${first_on_path}${{PYTHONPATH:+:$PYTHONPATH}}"'
        lines = ["#!/bin/sh", setting, f'exec {line} "$@"']
    if first_on_path is None:
        del lines[1]
    with open(path + (".bat" if WINDOWS else ""), "w", encoding="utf-8") as file:
        file.write("\n".join(lines) + "\n")
        os.chmod(file.name, 0o755)
