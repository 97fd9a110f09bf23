"""Builds a tree of one thread's calls, with the time spent in each and when it was spent.

Every call and return is followed. A sampling signal's handler would run only where the interpreter
checks for signals, and so would never see a function such as `return a @ b`.
"""

from __future__ import annotations

import base64
import mmap
import sys
import zlib
from typing import Any, Callable, Tuple, TypeVar

from paceline.worker.clocks import monotonic_clock as clock  # perf can stamp samples with it too

T = TypeVar("T")
Used = Tuple[int, int, int]  # a node, its own nanoseconds or count, and its calls
_CALIBRATING_CALLS = 500
_DEEP_TREE = 100
_MAX_NODES = 100_000
_MAX_INTERVALS = 1_000_000


class CallTree:
    """A call tree whose root is node 0. A function that calls itself stays in one node."""

    def __init__(self, with_timeline: bool) -> None:
        self._parents, self._spent, self._calls = [0], [0], [0]
        self._children: list[dict[object, int]] = [{}]
        self._keys: list[object] = [None]
        self._frames: list[tuple[str, str, int]] = [("", "", 0)]
        self._codes: list[object] = []  # kept alive, so that their ids are not reused
        # Start, end and node of each interval. It is kept off the heap, where a growing buffer
        # would change when the measured code's memory goes back to the system.
        size = 3 * 8 * _MAX_INTERVALS
        self._timeline = memoryview(mmap.mmap(-1, size) if with_timeline else b"").cast("q")
        self._filled = 0

    def follow(self, work: Callable[[], T]) -> tuple[T, dict[str, Any]]:
        """Run `work`, and return its result and the time and calls that it spent in each node."""
        began = clock()
        result, used = self._follow(work, clock, len(self._timeline))
        return result, {"began": began, "ended": clock(), "used": used}

    def count(self, work: Callable[[], object], counter: Callable[[], int]) -> list[Used]:
        """Run `work`, and return by how much a counter rose in each node."""
        return self._follow(work, counter, 0)[1]

    def _follow(
        self, work: Callable[[], T], read: Callable[[], int], max_length: int
    ) -> tuple[T, list[Used]]:
        """Run `work`, and divide the rise of `read` among the nodes."""
        spent, calls, children, path = self._spent, self._calls, self._children, [0]
        timeline, filled = self._timeline, self._filled
        since = 0

        def hook(frame: Any, event: str, argument: Any) -> None:
            nonlocal since, filled
            now, node = read(), path[-1]
            spent[node] += now - since
            if filled < max_length:
                timeline[filled], timeline[filled + 1], timeline[filled + 2] = since, now, node
                filled += 3
            if event == "call" or event == "c_call":
                key = id(frame.f_code) if event == "call" else _builtin_key(argument)
                child = children[node].get(key)
                if child is None:
                    child = self._child_node(
                        node, key, frame.f_code if event == "call" else argument
                    )
                calls[child] += 1
                path.append(child)
            elif len(path) > 1:
                path.pop()
            since = read()

        since = read()
        sys.setprofile(hook)
        try:
            result = work()
        finally:
            sys.setprofile(None)
        used = [(node, rise, calls[node]) for node, rise in enumerate(spent) if rise]
        spent[:] = calls[:] = [0] * len(spent)
        self._filled = filled
        return result, used

    def _child_node(self, parent: int, key: object, callee: Any) -> int:
        """Return the node for the first call from `parent` to `callee`, adding one if needed."""
        ancestors = [parent]
        while ancestors[-1]:
            ancestors.append(self._parents[ancestors[-1]])
        # Functions that call each other go back to their nodes too, once the tree is deep.
        searched = ancestors if len(ancestors) > _DEEP_TREE else ancestors[:1]
        node = next((each for each in searched if self._keys[each] == key), 0)
        if not node and len(self._keys) >= _MAX_NODES:
            node = parent
        elif not node:
            node = len(self._keys)
            self._parents.append(parent)
            self._keys.append(key)
            self._children.append({})
            self._spent.append(0)
            self._calls.append(0)
            self._frames.append(_describe_callee(callee))
        if isinstance(key, int):
            self._codes.append(callee)
        self._children[parent][key] = node
        return node

    def summary(self) -> dict[str, Any]:
        """Return the tree and its compressed timeline, as plain data for the parent.

        Each node is its parent, name, file and line. A built-in function has line 0.
        """
        is_complete = self._filled < len(self._timeline)
        packed = zlib.compress(self._timeline[: self._filled], 1) if is_complete else b""
        return {
            "nodes": [(parent, *frame) for parent, frame in zip(self._parents, self._frames)],
            "timeline": base64.b64encode(packed).decode(),
            "order": sys.byteorder,
        }


def _builtin_key(builtin: Any) -> object:
    """Return a key for a built-in function that is the same for all its bound objects."""
    return builtin.__module__, builtin.__qualname__


def _describe_callee(callee: Any) -> tuple[str, str, int]:
    """Return the name, file and line of a code object or a built-in function."""
    if hasattr(callee, "co_name"):
        return callee.co_name, callee.co_filename, callee.co_firstlineno or 1
    owner = callee.__self__
    module = callee.__module__ or (owner if isinstance(owner, type) else type(owner)).__module__
    file = getattr(sys.modules.get(module), "__file__", None) or ""
    name = callee.__qualname__ if module == "builtins" else f"{module}.{callee.__qualname__}"
    return name, "" if file.endswith(".py") else file, 0


def measure_overhead() -> float:
    """Return the least nanoseconds that tracing adds to an interval between two events."""

    def nothing() -> None:
        pass

    def work() -> None:
        for _ in range(_CALIBRATING_CALLS):
            nothing()

    runs = (CallTree(False).follow(work)[1]["used"] for _ in range(5))
    return float(min(ns / calls for used in runs for _, ns, calls in used if calls > 1))
