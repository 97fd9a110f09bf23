"""What the parent and a worker say to each other: one JSON object a line.

The parent schedules and decides; the worker only measures. A request is `{"op": NAME, ...}`:

| op          | arguments                          | reply                                   |
| ----------- | ---------------------------------- | --------------------------------------- |
| load        | file, settings                     | cases, and the modules now imported     |
| subjects    | suite, tier                        | a built-in suite's operators or entries |
| derive      | suite, subject, tier, probe        | found: its cases, and what is left out  |
| cache       | case                               | runs an asv case's `setup_cache`        |
| value       | case, seed                         | value: of a case that is not timed      |
| prepare     | case, seed, recipe, fresh, ...     | sets up; first: the first call's slice  |
| trace       |                                    | hits: the probes hit; and any doubt     |
| time_import | modules                            | slice: of importing them                |
| uses_up     | cpu                                | fresh: each call needs its own set-up   |
| make_fresh  |                                    | sets up before each call from now on    |
| slices      | calls, repeats, discard, cpu, ...  | slices, and whether threads are busy    |
| turns       | counts, pipes, goes_first, ...     | turns: the slices for each count        |
| gpu_time    | calls, cache                       | time: a `GpuTime`, or None without one  |
| profile     | runs                               | seconds: in the framework's kernels     |
| built_in    | action, ...                        | that of the method of `BuiltInSuites`   |
| count       | calls, counters                    | counts: each counter's rise per call    |
| inspect     | action, ...                        | that of the `Inspector`'s method        |
| search      | action, ...                        | that of the `SearchSession`'s method    |
| finish      |                                    | logged: what `log_data` got             |
| verify      |                                    | checks whose code is loaded             |
| compiler    | action, ...                        | that of the `CompilerSession`'s method  |
| memory      | case, seed, recipe                 | the fields of `instance.Peaks`          |
| allocations | case, seed, recipe                 | places: who holds how much of that peak |
| command     | argv, cwd, env, cpu, counters, ... | a `Slice`, bytes, logged and counts     |
| report      | argv, cwd, env, output             | content: its results; ended, and tail   |

A built-in suite is loaded as the file `@NAME`, and each of its cases is set up from a recipe.
A reply may instead be `{"error": KIND, "message": ..., "detail": ...}`. If that also has
`spoiled`, the worker's GPU has failed and the worker cannot be used again.
"""

from __future__ import annotations

import json
from typing import Any, NamedTuple

VERSION = 1
GREETING = b"paceline-worker "

SUITE_MARK = "@"
SLOW_START_SECONDS = 5.0  # a worker whose imports took longer is kept where that is possible

# The styles that a file's benchmarks may be written in.
OWN, ASV, PYTEST = "paceline", "asv", "pytest"

# Kinds of error.
RAISED = "raised"
SKIPPED = "skipped"
MISSING = "missing"
TIMED_OUT = "timed out"
WRONG_CODE = "wrong_code"
WRONG_USAGE = "wrong_usage"

# Environment variables that the parent sets.
IMPORTS_VARIABLE = "PACELINE_IMPORTS"
PATH_VARIABLE = "PACELINE_PYTHONPATH"  # what must stay on PYTHONPATH, whoever else sets it
WATCH_VARIABLE = "PACELINE_WATCH"  # the file that lists a traced worker's probes
SANDBOX_VARIABLE = "PACELINE_SANDBOX"  # the arguments of `sandbox.confine`, as JSON
LOG_VARIABLE = "PACELINE_LOG_FILE"


class RequestError(Exception):
    """Ends a request with an error reply. Its arguments are the kind of error and a message."""


class Slice(NamedTuple):
    """The times of one side's turn, in nanoseconds."""

    timed: int  # wall time of the calls
    elapsed: int  # with any per-call set-up
    processor: int  # processor time of the calling thread
    others: int  # processor time of other threads and of child processes
    waited: int  # the calling thread's wait for a core
    others_waited: int  # the same for the other threads, where asked for
    sleeps: int  # times the calling thread gave up its core; -1 where unknown
    discarded: int  # wall time of the call thrown away after the switch
    on_device: bool = False  # an accelerator worked meanwhile, also while this thread did not


def encode(message: dict[str, Any]) -> bytes:
    """Serialise a request or a reply as one line of JSON."""
    return json.dumps(message, separators=(",", ":")).encode() + b"\n"


def decode(line: bytes) -> dict[str, Any]:
    message: dict[str, Any] = json.loads(line)
    return message
