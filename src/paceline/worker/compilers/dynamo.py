"""Watches `torch.compile`. It is imported only where the benchmark itself uses that.

PyTorch's own count of graph breaks leaves out branches on data and breaks in loops, and counts a
break again for each function around it. So they are read from its log instead.
"""

from __future__ import annotations

import contextlib
import linecache
import logging
import os
import re
import traceback
from typing import Any, ContextManager

import torch

from paceline.worker import private_api
from paceline.worker.compilers.watcher import Compiled, Event, make_event

_BREAK = re.compile(r"Graph break\b.* in user code at (.+):(\d+)\n(?:Graph Break )?Reason: (.*)")
_SKIPPED = "Graph break: skip:"  # how releases up to 2.9 begin when a whole function runs eagerly
_EXPLAINED = re.compile(r"(?m)^(?:.*Reason: )?(.+)\n\s+Explanation: (.+)")
_FRAME = re.compile(r'(?m)^\s*File "(.+)", line (\d+), in ')
_SENTENCE_END = re.compile(r"(?<!e\.g)(?<!i\.e)\. ")
_ENTRY = os.path.join("_dynamo", "eval_frame.py")


class DynamoWatcher(logging.Handler):
    """Collects the graph breaks that Dynamo logs, and reads its record of each compilation."""

    def __init__(self) -> None:
        super().__init__()
        # By the calls that lead there, so that a recompilation does not add its breaks again.
        self._breaks: dict[tuple[tuple[str, int], ...], Event] = {}
        private_api.keep_all_dynamo_records()
        for logger in private_api.graph_break_loggers():
            logger.setLevel(logging.DEBUG)
            logger.addHandler(self)
            logger.propagate = False

    def start(self, backend: str, device: str) -> None:
        """Compile trivial functions, so that no case's time includes the compiler's start.

        Raises `RuntimeError` if this release's log is not understood, which would read as no break.
        """
        torch.compile(_with_one_break, backend="eager")(torch.ones(1, device="cpu"))
        if len(self._breaks) != 1:
            raise RuntimeError(f"the graph breaks of PyTorch {torch.__version__} cannot be counted")
        with contextlib.suppress(Exception):  # the case may need less, such as no C++ compiler
            tensor = torch.ones(64, device=device, dtype=torch.float32)
            torch.compile(lambda x: x.sin() + 1, backend=backend)(tensor)

    def reset(self, folder: str) -> None:
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = folder
        os.environ["TRITON_CACHE_DIR"] = os.path.join(folder, "triton")
        torch.compiler.reset()
        private_api.clear_dynamo_records_and_caches()
        self._breaks.clear()

    def compiled(self) -> Compiled | None:
        records = private_api.dynamo_records()
        if not records:
            return None
        seconds = sum(each.duration_us or 0 for each in records) / 1e6
        again = [_recompilation(each) for each in records if _is_recompilation(each)]
        return Compiled(seconds, again, list(self._breaks.values()))

    def eager(self) -> ContextManager[Any]:
        context: ContextManager[Any] = torch.compiler.set_stance("force_eager")
        return context

    def emit(self, record: logging.LogRecord) -> None:
        """Note the graph break that a message of the log tells of."""
        message = record.getMessage()
        private_api.log_repeated_graph_breaks_in_full()
        if found := _BREAK.match(message):
            file, line = found[1], int(found[2])
            calls = (*_calls_in_compiled_code(message), (file, line))
            self._breaks.setdefault(calls, _graph_break(file, line, message, found[3]))
        elif message.startswith(_SKIPPED) and (places := _FRAME.findall(message)):
            file, line = places[-1][0], int(places[-1][1])
            error = str(record.exc_info[1]) if record.exc_info else ""
            if all(calls[-1] != (file, line) for calls in self._breaks):
                event = _graph_break(file, line, error, error.partition("\n")[0])
                self._breaks[(file, line),] = event


def _with_one_break(tensor: Any) -> Any:
    return tensor.sin() + 1 if tensor.sum() > 0 else tensor


def _graph_break(file: str, line: int, message: str, brief: str) -> Event:
    """Describe a graph break by the explanation in its message, or else by its `brief` reason."""
    # The last explanation is that of the first cause.
    title, explanation = (_EXPLAINED.findall(message) or [(brief, "")])[-1]
    reason = f"{title.rstrip('.')}. {_SENTENCE_END.split(explanation)[0]}".strip(" .")
    # Releases word their reasons differently, so the line's text identifies it.
    return make_event(file, line, reason, linecache.getline(file, line).strip())


def _calls_in_compiled_code(message: str) -> list[tuple[str, int]]:
    """Return the places in a message's traceback, without those that called the compiled code."""
    callers = set()
    for frame in traceback.extract_stack():
        if frame.filename.endswith(_ENTRY):
            break
        callers.add((frame.filename, frame.lineno))
    places = _FRAME.findall(message.rpartition("User code traceback:")[2])
    torchs_own = os.path.dirname(torch.__file__) + os.sep  # it shows some only when they are run
    return [
        (file, int(line))
        for file, line in places
        if (file, int(line)) not in callers and not file.startswith(torchs_own)
    ]


def _is_recompilation(record: Any) -> bool:
    """Return whether Dynamo had compiled the function of this record before."""
    return bool(getattr(record, "recompile_reason", None) or record.cache_size)


def _recompilation(record: Any) -> Event:
    """Name the function that was compiled again, and the first assumption that no longer held."""
    given = getattr(record, "recompile_reason", None) or ""
    reason = re.split(r"\n|\s+# ", re.sub(r"^\S*\d+/\d+: ", "", given))[0]
    name = re.sub(r"^(torch_dynamo_resume_in_)+|(_at_\d+)+$", "", record.co_name or "")
    text = f"{name} was compiled again" + (f", as this check failed: {reason}" if reason else "")
    return make_event(record.co_filename or "", record.co_firstlineno or 0, text, text)
