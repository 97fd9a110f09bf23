"""Writes what is kept of a finding: a script that needs no Paceline, and a benchmark."""

import math
import re
import sys
import textwrap
from collections.abc import Sequence
from pathlib import Path

from msgspec import structs

from paceline.model.findings import Finding
from paceline.model.metrics import PEAK_MEMORY
from paceline.search import trees
from paceline.search.data_source import is_array
from paceline.search.programs import MOST_INLINE_ITEMS
from paceline.search.workers import THREAD_VARIABLES
from paceline.system.folders import digest
from paceline.system.output_files import write_output
from paceline.system.platform import make_own_folder
from paceline.worker.search.nodes import Call

_SET_UP = "def set_up():\n"
_ONE_THREAD = f"""import os
import timeit

for name in {THREAD_VARIABLES}:
    os.environ.setdefault(name, "1")
""".replace("'", '"')
_TIMING = """# The least of many short times is the one that other programs disturbed least.
timer = timeit.Timer(set_up())
calls = max(1, int(0.002 / min(timer.repeat(2, 1))))
times = timer.repeat(3, calls)
while sum(times) < 2:
    times.append(timer.timeit(calls))
print(min(times) / calls)
"""
_FRESH_TIMING = """# A call uses up its input, so each one gets its own.
times, began = [], timeit.default_timer()
while len(times) < 3 or timeit.default_timer() < began + 2:
    times.append(timeit.timeit(set_up(), number=1))
print(min(times))
"""
_RESIDENT_PEAK = """def kilobytes(field):
    return int(open("/proc/self/status").read().split(field + ":")[1].split()[0])


call = set_up()
ctypes.CDLL(None).malloc_trim(0)
with open("/proc/self/clear_refs", "w") as file:
    file.write("5")  # resets the peak
before = kilobytes("VmRSS")
call()
print("peak memory:", 1024 * (kilobytes("VmHWM") - before), "bytes")

"""
_TRACED_PEAK = """call = set_up()
tracemalloc.start()
call()
print("peak memory:", tracemalloc.get_traced_memory()[1], "bytes")
tracemalloc.stop()

"""
_MOST_DESCRIBED = 3


def describe_input(call: Call) -> str:
    """Return the types and shapes of a call's largest arrays and containers."""
    texts = []
    for data in trees.data_of(call):
        shape = "×".join(f"{length:,}" for length in data.shape)
        if is_array(data):
            texts.append(f"{data.dtype}[{shape}]")
        elif math.prod(data.shape) > MOST_INLINE_ITEMS:
            texts.append(f"{data.container} of {shape}")
    return ", ".join(texts[:_MOST_DESCRIBED] + ["..."] * (len(texts) > _MOST_DESCRIBED))


def script_source(finding: Finding) -> str:
    """Return a program that prints the seconds of one call last, and any peak memory before."""
    what = finding.function.encode("unicode_escape").decode().replace('"', "'")
    imports, _, body = finding.code.partition(_SET_UP)
    peak = ""
    if finding.metric == PEAK_MEMORY.name:
        module, peak = (
            ("ctypes", _RESIDENT_PEAK) if sys.platform == "linux" else ("tracemalloc", _TRACED_PEAK)
        )
        imports = f"import {module}\n{imports}"
    return (
        f'"""Prints the seconds of one call of {what}. Run it with each version."""\n\n'
        f"{_ONE_THREAD}\n{imports}{_SET_UP}{body}\n\n{peak}"
        + (_FRESH_TIMING if finding.fresh_input else _TIMING)
    )


def benchmark_function(name: str, code: str, fresh_input: bool, decorator: str) -> str:
    """Return a benchmark's function, whose set-up is that of `code`."""
    body = code.partition(_SET_UP)[2]
    if fresh_input:
        inner = textwrap.indent(_SET_UP + body, "    ")
        body = f"{inner}\n    return paceline.fresh(set_up, lambda call: call())\n"
    return f"@paceline.{decorator}\ndef {name}():\n{body}"


def benchmark_file(codes: Sequence[str], functions: Sequence[str], title: str) -> str:
    """Return a benchmark file with these functions, and with the imports of these programs."""
    imports = {line for code in codes for line in code.partition(_SET_UP)[0].splitlines() if line}
    header = "\n".join(sorted(imports, key=lambda line: (line.startswith("from"), line)))
    return f'"""{title}"""\n\n{header}\n\nimport paceline\n\n\n' + "\n\n".join(functions)


def benchmarks_source(findings: Sequence[Finding]) -> str:
    """Return a benchmark file with the worst finding of each group, for the gate to guard."""
    leaders = {each.group: each for each in reversed(findings)}
    functions = [
        benchmark_function(f"{_stem(each)}_{group}", each.code, each.fresh_input, "benchmark")
        for group, each in sorted(leaders.items())
    ]
    title = "Inputs that once got slower, as `paceline hunt` found them."
    return benchmark_file([each.code for each in leaders.values()], functions, title)


def save_scripts(findings: Sequence[Finding], root: Path) -> tuple[Finding, ...]:
    """Write each finding's script into the project at `root`, and return them with their paths.

    A script's name comes from its content, so no search overwrites the script of another.
    """
    saved = []
    for finding in findings:
        source = script_source(finding)
        path = make_own_folder(root) / "findings" / f"{_stem(finding)}_{digest(source)[:6]}.py"
        write_output(path, [source.encode(errors="backslashreplace")])
        saved.append(structs.replace(finding, script=str(path)))
    return tuple(saved)


def _stem(finding: Finding) -> str:
    return re.sub(r"[^A-Za-z0-9]+", "_", finding.function).strip("_")[:80]
