"""The nodes that any session of this process runs, by ONNX Runtime's profiler."""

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
    gc.collect()
    return [
        each for each in gc.get_objects() if issubclass(type(each), onnxruntime.InferenceSession)
    ]


def node_events(session: Any) -> list[Any]:
    """Ends its profiling."""
    with open(session.end_profiling(), encoding="utf-8") as file:
        events = [event for event in json.load(file) if event["name"].endswith(_SUFFIX)]
    return [{**event, "name": event["name"][: -len(_SUFFIX)]} for event in events]


class Trace:
    def __init__(self) -> None:
        self._folder, self._sessions = tempfile.TemporaryDirectory(), live_sessions()
        for number, session in enumerate(self._sessions):
            prefix = os.path.join(self._folder.name, str(number))
            reopen(session, enable_profiling=True, profile_file_prefix=prefix)

    def kernels(self, call: Call) -> list[tuple[int, str]]:
        return []  # the events themselves say

    def stop(self) -> list[list[Any]]:
        """Each operator's start and length in nanoseconds, name, shapes, kernel and node."""
        rows = []
        with self._folder:
            for session in self._sessions:
                began = session.get_profiling_start_time_ns()
                for event in node_events(session):
                    facts, node = event["args"], event["name"]
                    inputs = facts.get("input_type_shape", ())
                    shapes = [shape for each in inputs for shape in each.values() if shape]
                    kernel = facts["provider"] + ", blocked (NCHWc)" * node.endswith("_nchwc")
                    start, length = began + 1000 * event["ts"], 1000 * event["dur"]
                    rows.append([start, length, facts["op_name"], shapes, kernel, node])
        return rows
