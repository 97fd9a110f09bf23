"""Times the code that a `timeraw_` benchmark returns, in an interpreter of its own."""

from __future__ import annotations

import os
import subprocess
import sys
import textwrap
from typing import Any

from paceline.worker import protocol

# Imports are what such benchmarks mostly time, so it forgets those that the guard made.
_PROGRAM = """
import sys
for name in getattr(sys.modules.get("sitecustomize"), "imported", ()):
    del sys.modules[name]
import timeit
statement, setup, number = sys.stdin.buffer.read().decode().split("\\0")
print("\\n", timeit.timeit(statement, setup, number=int(number)) / int(number))
"""


def nanoseconds_of(code: str | tuple[str, str], number: int, env: dict[str, Any]) -> int:
    statement, setup = code if isinstance(code, tuple) else (code, "")
    if not isinstance(statement, str):
        raise TypeError(f"a timeraw_ benchmark returns code as text, not {type(code).__name__}")
    done = subprocess.run(
        [sys.executable, "-c", _PROGRAM],
        input="\0".join([textwrap.dedent(statement), textwrap.dedent(setup), str(number)]).encode(),
        capture_output=True,
        env={**os.environ, **{str(name): str(value) for name, value in env.items()}},
    )
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip()
        print(said, file=sys.stderr)
        last = said.rpartition("\n")[2] or f"exit status {done.returncode}"
        raise protocol.RequestError(protocol.RAISED, f"its code failed: {last[:400]}")
    return round(float(done.stdout.split()[-1]) * 1e9)
