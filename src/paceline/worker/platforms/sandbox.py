"""Confines a process that calls other people's functions with arguments that they never saw.

On Linux, Landlock forbids writes outside some folders, and a seccomp filter forbids sockets. Both
need no privileges, hold for compiled code, and pass to child processes. Where the kernel lacks one,
an audit hook refuses the same things to Python code, and refuses to start programs.
"""

from __future__ import annotations

import contextlib
import ctypes
import errno
import os
import platform
import struct
import sys
from collections.abc import Sequence
from typing import Any

from paceline.worker.platforms import LINUX, WINDOWS, call_libc

MAX_FILE_BYTES = 2**30

_PR_SET_SECCOMP, _PR_SET_NO_NEW_PRIVS, _SECCOMP_MODE_FILTER = 22, 38, 2
_LANDLOCK_CREATE_RULESET, _LANDLOCK_ADD_RULE, _LANDLOCK_RESTRICT_SELF = 444, 445, 446
_WRITE_FILE, _REMOVE_FILE, _MAKE_FILE, _REFER, _TRUNCATE = 1 << 1, 1 << 5, 1 << 8, 1 << 13, 1 << 14
_MAKE_AND_REMOVE = 0x1FF0  # files, folders, links, pipes, sockets and devices
_SCOPE_SIGNAL = 2
# By machine: its number for seccomp, the system calls that are refused, and those that do nothing.
# The first are `socket`, `io_uring_setup` and `truncate`. The second change a file's mode, owner,
# times or attributes, which Landlock does not cover, and on which copying a file relies.
_SYSTEM_CALLS = {
    "x86_64": (
        0xC000003E,
        (41, 425, 76),
        (90, 91, 92, 93, 94, 132, 188, 189, 190, 197, 198, 199, 235, 260, 261, 268, 280, 452),
    ),
    "aarch64": (0xC00000B7, (198, 425, 45), (5, 6, 7, 14, 15, 16, 52, 53, 54, 55, 88, 452)),
}
_WRITE_FLAGS = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_REFUSED_EVENTS = (
    *("socket.connect", "socket.bind", "socket.sendto", "socket.sendmsg", "socket.getaddrinfo"),
    *("socket.gethostbyname", "socket.gethostbyaddr", "os.kill", "os.killpg", "os.startfile"),
    *("subprocess.Popen", "os.system", "os.exec", "os.spawn", "os.posix_spawn"),
)
# By event, how many of its first arguments are paths that it changes.
_WRITING_EVENTS = {
    **dict.fromkeys(("os.remove", "os.rmdir", "os.mkdir", "os.truncate", "shutil.rmtree"), 1),
    **dict.fromkeys(("os.chmod", "os.chown", "os.utime", "sqlite3.connect"), 1),
    **dict.fromkeys(("os.rename", "os.link", "os.symlink"), 2),
}


def kernel_can_confine() -> bool:
    """Return whether `confine` also holds for compiled code on this machine."""
    return _landlock_version() > 0 and platform.machine() in _SYSTEM_CALLS


def confine(folders: Sequence[str], memory_bytes: int) -> None:
    """Move into the first folder, and from now on allow no network and no writes outside them.

    Call it before any thread starts.
    """
    os.chdir(folders[0])
    _limit_resources(memory_bytes)
    is_ready = kernel_can_confine() and call_libc("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0
    if not (is_ready and _restrict_writes(folders) and _filter_system_calls()):
        confine_python_code(folders)


def confine_python_code(folders: Sequence[str]) -> None:
    """Refuse Python code the network, other programs, and writes outside `folders`."""
    allowed = [os.path.join(os.path.realpath(folder), "") for folder in folders]

    def check(event: str, arguments: tuple[Any, ...]) -> None:
        count = _WRITING_EVENTS.get(event, 0)
        if event == "open":
            count = int(bool(arguments[2] & _WRITE_FLAGS) and arguments[0] != os.devnull)
        elif event in _REFUSED_EVENTS:
            raise PermissionError(errno.EPERM, f"paceline hunt does not allow {event}")
        for path in (each for each in arguments[:count] if not isinstance(each, int)):
            real = os.path.join(os.path.realpath(os.fsdecode(path)), "")
            if not real.startswith(tuple(allowed)):
                raise PermissionError(errno.EACCES, "paceline hunt does not allow writing", path)

    sys.addaudithook(check)


def _limit_resources(memory_bytes: int) -> None:
    if WINDOWS:
        return
    import resource

    limits = {"RLIMIT_DATA": memory_bytes, "RLIMIT_FSIZE": MAX_FILE_BYTES, "RLIMIT_CORE": 0}
    for name, limit in limits.items():
        with contextlib.suppress(ValueError, OSError):  # a lower limit is in force
            resource.setrlimit(getattr(resource, name), (limit, limit))


def _system_call(*arguments: int | bytes) -> int:
    words: Any = (each if isinstance(each, bytes) else ctypes.c_long(each) for each in arguments)
    return call_libc("syscall", *words)


def _landlock_version() -> int:
    return _system_call(_LANDLOCK_CREATE_RULESET, 0, 0, 1) if LINUX else -1


def _restrict_writes(folders: Sequence[str]) -> bool:
    """Forbid writes outside the folders, and signals to other processes. Return if that worked."""
    version = _landlock_version()
    writing = _WRITE_FILE | _TRUNCATE * (version >= 3)
    everything = writing | _MAKE_AND_REMOVE | _REFER * (version >= 2)
    settings = struct.pack("QQQ", everything, 0, _SCOPE_SIGNAL * (version >= 6))
    ruleset = _system_call(_LANDLOCK_CREATE_RULESET, settings, len(settings), 0)
    rights = {
        **dict.fromkeys(folders, everything),
        **dict.fromkeys((os.devnull, f"/proc/{os.getpid()}/clear_refs"), writing),
        "/dev/shm": writing | _MAKE_FILE | _REMOVE_FILE,  # for the locks of a pool of processes
    }
    for path in filter(os.path.exists, rights if ruleset >= 0 else ()):
        # It stays open, since the kernel would give a file under /proc a new identity.
        rule = struct.pack("=Qi", rights[path], os.open(path, os.O_PATH))
        _system_call(_LANDLOCK_ADD_RULE, ruleset, 1, rule, 0)
    return _system_call(_LANDLOCK_RESTRICT_SELF, ruleset, 0) == 0


def _filter_system_calls() -> bool:
    """Install the seccomp filter for this machine, and return whether that worked."""
    load, jump_if_equal, give, allow, fail = 0x20, 0x15, 0x06, 0x7FFF0000, 0x00050000
    machine, refused, ignored = _SYSTEM_CALLS[platform.machine()]
    program = [(load, 0, 0, 4), (jump_if_equal, 1, 0, machine), (give, 0, 0, fail | errno.EPERM)]
    program.append((load, 0, 0, 0))
    for number in (*refused, *ignored):
        result = fail | errno.EPERM * (number in refused)
        program += [(jump_if_equal, 0, 1, number), (give, 0, 0, result)]
    program.append((give, 0, 0, allow))
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *each) for each in program))
    header: Any = struct.pack("HP", len(program), ctypes.addressof(code))
    return call_libc("prctl", _PR_SET_SECCOMP, _SECCOMP_MODE_FILTER, header, 0, 0) == 0
