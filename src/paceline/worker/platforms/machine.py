"""Describes the kind of machine, in terms that are the same on every machine of that kind."""

from __future__ import annotations

import math
import os
import platform
import re
import subprocess
import sys
from typing import Any

from paceline.worker.platforms import read_kernel_file, scheduling

_ELF_MACHINES = {3: "x86", 21: "ppc", 22: "s390", 40: "arm", 62: "x86", 183: "arm", 243: "riscv"}
_MACH_O = (b"\xcf\xfa\xed\xfe", b"\xce\xfa\xed\xfe")


def describe(with_gpus: bool = True) -> dict[str, Any]:
    """Return this machine's system, processor, cores, memory and GPUs."""
    return {
        "kind": f"{platform.system()} {platform.machine()}",
        "system": platform.platform(),
        "processor": processor(),
        "cores": usable_cores(),
        "memory": memory_bytes(),
        "gpus": gpus() if with_gpus else [],
    }


def binary_format(path: str | os.PathLike[str]) -> str | None:
    """Return what a program or library was compiled for, or None for any other file."""
    try:
        with open(path, "rb") as file:
            header = file.read(20)
    except OSError:
        return None
    if header[:4] != b"\x7fELF" or len(header) < 20:
        return "macOS" if header[:4] in _MACH_O else None
    number = int.from_bytes(header[18:], "little" if header[5] == 1 else "big")
    return f"{32 * header[4]}-bit {_ELF_MACHINES.get(number, f'ELF machine {number}')}"


def _command_output(*argv: str) -> str:
    """Run a command and return what it prints, or "" if it fails."""
    try:
        done = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, timeout=30)
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return "" if done.returncode else done.stdout.decode(errors="replace").strip()


def processor() -> str:
    """Return the model name of this machine's processor."""
    if sys.platform == "darwin":
        return _command_output("sysctl", "-n", "machdep.cpu.brand_string") or platform.machine()
    return (
        parse_processor_name(read_kernel_file("/proc/cpuinfo")) or platform.processor() or "unknown"
    )


def parse_processor_name(cpuinfo: str) -> str:
    """Return the processor's model name from the text of /proc/cpuinfo."""
    rows = (line.partition(":") for line in reversed(cpuinfo.splitlines()))
    fields = {key.strip(): " ".join(value.split()) for key, _, value in rows}
    if "CPU part" in fields:
        return f"Arm {fields.get('CPU implementer', '')} {fields['CPU part']}"
    name = fields.get("model name") or fields.get("cpu") or fields.get("uarch", "")
    # A hypervisor may give several generations one name, such as "AMD EPYC".
    if "cpu family" in fields and not re.search(r"\d{3}", name.partition("@")[0]):
        return f"{name.partition('@')[0].strip()} {fields['cpu family']}.{fields.get('model', 0)}"
    return name


def usable_cores() -> int:
    """Return how many cores this process's affinity and its container's quota allow."""
    count = len(scheduling.cores()) or os.cpu_count() or 1
    cgroup_v1 = (
        read_kernel_file(f"/sys/fs/cgroup/cpu/cpu.cfs_{n}_us") for n in ("quota", "period")
    )
    quota = read_kernel_file("/sys/fs/cgroup/cpu.max").split() or " ".join(cgroup_v1).split()
    if len(quota) == 2 and all(map(str.isdigit, quota)):
        return min(count, math.ceil(int(quota[0]) / int(quota[1])))
    return count


def memory_bytes() -> int | None:
    """Return the machine's total memory, if that is known."""
    found = re.search(r"MemTotal:\s*(\d+) kB", read_kernel_file("/proc/meminfo"))
    return int(found[1]) * 1024 if found else None


def gpus() -> list[tuple[str, str]]:
    """Return the name and driver version of each NVIDIA device."""
    listing = _command_output(
        "nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"
    )
    rows = (line.rpartition(",") for line in listing.splitlines())
    return [(name.strip(), driver.strip()) for name, _, driver in rows if name]
