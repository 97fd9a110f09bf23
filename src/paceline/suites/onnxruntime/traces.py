"""Records the nodes that this process's sessions run, with ONNX Runtime's profiler."""

from __future__ import annotations

import gc
import json
import os
import tempfile
from typing import Any

import onnxruntime

from paceline.suites.framework import Call
from paceline.suites.onnxruntime.private_api import reopen

_SUFFIX = "_kernel_time"


def live_sessions() -> list[Any]:
    """Return every `InferenceSession` that exists in this process."""
    gc.collect()
    return [
        each for each in gc.get_objects() if issubclass(type(each), onnxruntime.InferenceSession)
    ]


def node_events(session: Any) -> list[Any]:
    """End a session's profiling, and return an event for each node that it ran."""
    with open(session.end_profiling(), encoding="utf-8") as file:
        events = [event for event in json.load(file) if event["name"].endswith(_SUFFIX)]
    return [{**event, "name": event["name"][: -len(_SUFFIX)]} for event in events]


class Trace:
    """Profiles every session from its creation until `stop`."""

    def __init__(self) -> None:
        self._folder, self._sessions = tempfile.TemporaryDirectory(), live_sessions()
        for number, session in enumerate(self._sessions):
            prefix = os.path.join(self._folder.name, str(number))
            reopen(session, enable_profiling=True, profile_file_prefix=prefix)

    def kernels(self, call: Call) -> list[tuple[int, str]]:
        """Return nothing, since the rows of `stop` already name each node's kernel."""
        return []

    def stop(self) -> list[list[Any]]:
        """Stop profiling, and return a row for each operator call.

        A row has its start and length in nanoseconds, its name, input shapes, kernel and node.
        """
        rows = []
        with self._folder:
            for session in self._sessions:
                began = session.get_profiling_start_time_ns()
                for event in node_events(session):
                    details, node = event["args"], event["name"]
                    inputs = details.get("input_type_shape", ())
                    shapes = [shape for each in inputs for shape in each.values() if shape]
                    kernel = details["provider"] + ", blocked (NCHWc)" * node.endswith("_nchwc")
                    start, length = began + 1000 * event["ts"], 1000 * event["dur"]
                    rows.append([start, length, details["op_name"], shapes, kernel, node])
        return rows
