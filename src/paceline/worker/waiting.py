"""Finishes the work that a call has only started: lazy arrays, iterators and device queues."""

from __future__ import annotations

import collections
import dataclasses
import inspect
import io
import itertools
import sys
import types
from collections.abc import Iterable, Iterator
from typing import Any, Callable, NamedTuple

from paceline.worker import devices
from paceline.worker.gpu_timing import Gpu

MAX_ITEMS = 10**8  # an iterator with more items is taken to be endless
SCALARS = frozenset([int, float, complex, bool, str, bytes, type(None)])
_WAITING_METHODS = ("block_until_ready", "wait_to_read")
_LAZY_FRAMEWORKS = ("jax", "mxnet")
_CONTAINERS = (tuple, list, collections.deque, set, frozenset, type({0: 0}.values()))
_NOT_CONSUMED = (io.IOBase, itertools.count, itertools.cycle, itertools.repeat)
_MAX_SEARCHED = 2_000  # the most values of a first result that are searched
_FIRST_ITEMS = 100  # the items that show whether an iterator's items need waiting for

Wait = Callable[[Any], object]


def is_iterator(value: Any) -> bool:
    """Return whether `value` is an iterator to consume, unlike a file or an endless counter."""
    return isinstance(value, Iterator) and not isinstance(value, _NOT_CONSUMED)


def object_fields(value: Any) -> dict[str, Any] | None:
    """Return the fields of a dataclass, attrs class or plain object, or None if it has none."""
    if isinstance(value, (type, types.ModuleType)) or inspect.isroutine(value):
        return None
    if dataclasses.is_dataclass(value):
        names = [field.name for field in dataclasses.fields(value)]
    else:
        slots = getattr(type(value), "__slots__", ())
        slots = [slots] if isinstance(slots, str) else slots
        names = [*getattr(value, "__dict__", ()), *(s for s in slots if not s.startswith("__"))]
    return {name: getattr(value, name, None) for name in names if isinstance(name, str)} or None


def _with_reference_counts(values: Iterable[Any]) -> list[tuple[int, Any]]:
    """Return each value with its reference count, which is 0 where Python has none."""
    references = getattr(sys, "getrefcount", lambda _: 0)
    return [(references(each), each) for each in values]


_ONE_REFERENCE = _with_reference_counts([object()])[0][0]


def _children(value: Any, limit: int | None) -> list[tuple[Any, bool]]:
    """Return up to `limit` of the objects that `value` holds, apart from numbers and text.

    Each comes with whether it is unshared, which means that nothing else refers to it.
    """
    items: Iterable[Any]
    unshared_count, is_plain = _ONE_REFERENCE, True
    if isinstance(value, _CONTAINERS):
        items = value
    elif isinstance(value, dict):
        items = value.values()
    elif isinstance(value, collections.UserDict):
        items = value.data.values()
    else:
        # Any object may hold a framework's lazy arrays, but its iterators are left alone.
        is_plain = dataclasses.is_dataclass(value) or isinstance(value, types.SimpleNamespace)
        if not (is_plain or any(name in sys.modules for name in _LAZY_FRAMEWORKS)):
            return []
        items, unshared_count = (object_fields(value) or {}).values(), unshared_count + 1
    kinds = set(map(type, items)) - SCALARS
    # Put lazy values first, so that the limit does not cut them off.
    if limit is not None and len(kinds) > 1:
        lazy_types = {kind for kind in kinds if issubclass(kind, Iterator) or _waiting_method(kind)}
        items = itertools.chain(_of_types(items, lazy_types), _of_types(items, kinds - lazy_types))
    counted = (
        _with_reference_counts(itertools.islice(_of_types(items, kinds), limit)) if kinds else []
    )
    return [(each, is_plain and count <= unshared_count) for count, each in counted]


def _of_types(items: Iterable[Any], kinds: set[type]) -> Iterator[Any]:
    """Yield the items whose exact type is one of `kinds`."""
    return filter(lambda each: type(each) in kinds, items)


def _waiting_method(kind: type) -> str | None:
    """Return the name of the method that waits for a lazy array of this type, or None."""
    return next((name for name in _WAITING_METHODS if hasattr(kind, name)), None)


def _search(roots: Iterable[tuple[Any, bool]], limit: int | None) -> list[tuple[Any, bool]]:
    """Return the roots and all that they hold, the shallowest first, apart from numbers and text.

    Each comes with whether it, and everything that leads to it, is unshared.
    """
    parts = list(roots)
    seen = {id(value) for value, _ in parts}
    for value, is_unshared in parts:  # grows as children are found
        if limit is not None and len(parts) > 4 * limit:
            break
        if not (is_iterator(value) or _waiting_method(type(value))):
            for child, is_child_unshared in _children(value, limit):
                if id(child) not in seen:
                    seen.add(id(child))
                    parts.append((child, is_unshared and is_child_unshared))
    return parts


def _consume(iterator: Iterator[Any]) -> None:
    """Exhaust an iterator as fast as possible, keeping none of its items."""
    collections.deque(iterator, maxlen=0)


class ConsumedIterator(NamedTuple):
    """What is kept of an iterator that the first call returned."""

    items: list[Any]  # the first ones
    length: int
    last: Any


class Waits(NamedTuple):
    """What finishes the later calls of a case. Each takes a result, or is None if not needed."""

    each_call: Wait | None = None
    # A wait for every call would take longer than a small kernel, and keep calls from overlapping.
    last_call: Wait | None = None
    on_host: Wait | None = None  # the part of `each_call` that is not the benchmark's `sync`


class FirstResult:
    """Finishes the first call's result, and learns from it how to finish later ones.

    An iterator that something else still holds, such as the data loader in a training state, is
    not the call's lazy result. To consume it would leave later calls with nothing to do.
    """

    def __init__(self, box: list[Any], sync: Callable[..., object] | None, keep: int) -> None:
        """Search the result, to which only the list `box` may refer.

        Of each iterator in it, the first `keep` items will be kept.
        """
        self._parts = _search(_children(box, None), _MAX_SEARCHED)
        self.value, self._sync, self._keep = box[0], sync, keep
        self.consumed: dict[int, ConsumedIterator] = {}  # by the iterator's id
        self.devices: list[devices.Device] = []
        self.gpus: list[Gpu] = []
        shared = [
            each for each, is_unshared in self._parts if is_iterator(each) and not is_unshared
        ]
        self._finisher = _Finisher(
            shared, len(shared) < sum(is_iterator(e) for e, _ in self._parts)
        )
        self._has_lazy_items = False

    def finish(self, nested_iterators: bool = True) -> Waits:
        """Wait for the result's arrays and devices, and consume its iterators.

        Return what does the same for later results.
        """
        unfinished = []
        for value, is_unshared in self._parts:
            if method := _waiting_method(type(value)):
                getattr(value, method)()
            elif is_iterator(value) and is_unshared and (nested_iterators or value is self.value):
                self._consume_and_keep(value)
            elif not (value is self.value and is_iterator(value)):
                continue
            unfinished.append(value)
        self.devices = devices.in_use(value for value, _ in self._parts)
        self.gpus = devices.started_gpus()
        sync, lazy, queues = self._device_waiters()
        for waiter in (*sync, *lazy, *queues):
            waiter(self.value)
        if unfinished and all(map(devices.is_on_accelerator, unfinished)):
            queues.insert(0, self._result_waiter(unfinished[0]))
        elif unfinished:
            lazy.insert(0, self._result_waiter(unfinished[0]))
        return Waits(in_order(*lazy, *sync), in_order(*queues), in_order(*lazy))

    def is_on_accelerator(self) -> bool:
        """Return whether the result holds an array that is in an accelerator's memory."""
        return any(devices.is_on_accelerator(value) for value, _ in self._parts)

    def _consume_and_keep(self, iterator: Iterator[Any]) -> None:
        """Exhaust an iterator, finishing any lazy items, and keep its first and last items."""
        first = []
        for item in itertools.islice(iterator, _FIRST_ITEMS):
            inner = (each for each, _ in _search(_children([item], None), _FIRST_ITEMS))
            if any(is_iterator(each) or _waiting_method(type(each)) for each in inner):
                self._has_lazy_items = True
                self._finisher.finish(item)
            first.append(item if self._keep else None)
        rest = map(self._finisher.finish, iterator) if self._has_lazy_items else iterator
        first += itertools.islice(rest, max(0, self._keep - len(first)))
        counted = enumerate(itertools.islice(rest, MAX_ITEMS), len(first) + 1)
        [(length, last)] = collections.deque(counted, maxlen=1) or [(len(first), None)]
        if length > MAX_ITEMS:
            raise ValueError(
                f"the timed call returned a new iterator of more than {MAX_ITEMS:,} items. "
                "Paceline consumes those, so do not return it, or return a part of it"
            )
        self.consumed[id(iterator)] = ConsumedIterator(first[: self._keep], length, last)

    def _result_waiter(self, first_unfinished: Any) -> Wait:
        """Return the cheapest function that finishes later results of this result's kind."""
        if first_unfinished is not self.value or self._has_lazy_items:
            return self._finisher.finish
        if method := _waiting_method(type(self.value)):
            return lambda value: getattr(value, method)()
        if id(self.value) in self.consumed:
            return _consume
        shared = self.value  # consume it only if a later call returns a new one
        return lambda value: None if value is shared else _consume(value)

    def _device_waiters(self) -> tuple[list[Wait], list[Wait], list[Wait]]:
        """Return the benchmark's `sync`, the waits for lazy devices, and those for queues.

        A `sync` takes the place of the frameworks' own waits.
        """
        queues = [_ignoring_result(gpu.wait) for gpu in self.gpus]
        if (sync := self._sync) is not None:
            return [sync if sync_takes_result(sync) else _ignoring_result(sync)], [], queues
        lazy: list[Wait] = []
        for device in self.devices:
            if device.wait and not (device.may_be_cuda and self.gpus):
                (queues if device.is_queue else lazy).append(_ignoring_result(device.wait))
        return [], lazy, queues


class _Finisher:
    """Finishes results whose lazy parts have to be searched for after each call."""

    def __init__(self, shared: list[Any], consumes: bool) -> None:
        self._shared, self._consumes = {id(each): each for each in shared}, consumes

    def finish(self, result: Any) -> Any:
        """Wait for the arrays in `result`, consume its iterators unless shared, and return it."""
        for value, _ in _search(_children([result], None), None):
            if method := _waiting_method(type(value)):
                getattr(value, method)()
            elif self._consumes and is_iterator(value) and id(value) not in self._shared:
                _consume(map(self.finish, value))
        return result


def in_order(*waits: Wait | None) -> Wait | None:
    """Return one function that calls each of `waits` on a result, or None if there is none."""
    steps = [each for each in waits if each is not None]
    if len(steps) < 2:
        return steps[0] if steps else None
    return lambda value: [step(value) for step in steps]


def _ignoring_result(action: Callable[[], object]) -> Wait:
    """Wrap `action` as a function that takes a result and ignores it."""
    return lambda _: action()


def sync_takes_result(sync: Callable[..., object]) -> bool:
    """Return whether a benchmark's `sync` function needs the call's result as an argument."""
    try:
        inspect.signature(sync).bind()
    except TypeError:
        return True
    except ValueError:  # a native function with no signature
        pass
    return False
