"""Records the calls that rewritten tests and examples make to a package's public functions."""

from __future__ import annotations

import builtins
import collections
import contextlib
import inspect
import itertools
import operator
import os
import re
import sys
from collections.abc import Iterator, Mapping
from types import FrameType, ModuleType
from typing import Any, Callable

from paceline.worker.search import nodes
from paceline.worker.search.encoding import LITERALS, Defined, Encoder, Origin, Step
from paceline.worker.search.names import PublicNames
from paceline.worker.search.nodes import Call, Node
from paceline.worker.search.parameters import Parameters, read_parameters
from paceline.worker.search.rewriting import OPERATORS, RECORDER, Site

TEST_MODULE = re.compile(
    r"(^|\.)_?(tests?|testing|conftest|pytest|unittest|bench(marks?)?|(test|bench)_\w*|\w*_test)(\.|$)"
)
_PLAIN = (*LITERALS, list, tuple, dict, set, range, slice, ModuleType)
_MAX_SEEDS = 40  # of one function, each with other kinds of argument
_MAX_MAKERS = 12  # of one type
_MAX_FAILURES = 5  # to encode one kind of call
_BY_SPECIAL_METHOD = {repr: "__repr__", len: "__len__", hash: "__hash__", abs: "__abs__"}
_LEAVES_PROCESS = ("socket.connect", "socket.getaddrinfo", "subprocess.Popen", "os.system")
_USES_PATH = ("open", "os.listdir", "os.scandir", "os.remove", "os.mkdir", "os.rename", "os.rmdir")


class Recorder:
    """Is called by rewritten code for each call, attribute and operator. There is one a process."""

    def __init__(self, names: PublicNames) -> None:
        self.sites: list[Site] = []
        self.names = names
        self._origins: dict[int, Origin] = {}
        self._defined: dict[int, Defined] = {}
        self._clock = itertools.count()
        self._parameters: dict[str, Parameters] = {}
        self._tries = collections.Counter()  # type: collections.Counter[object]
        self._recorded = collections.Counter()  # type: collections.Counter[str]
        self._seeds: list[Call] = []
        self._makers: list[Node] = []
        self._options: dict[str, dict[str, list[Node]]] = {}
        self._paths: list[str] | None = []  # of the latest call; None if it left the process
        setattr(builtins, RECORDER, self)
        sys.addaudithook(self._on_audit_event)

    def take(self) -> dict[str, Any]:
        """Return what has been recorded since the last time, and forget the objects seen."""
        found = {"seeds": self._seeds, "makers": self._makers, "options": self._options}
        self._seeds, self._makers, self._options = [], [], {}
        self._origins.clear()
        return found

    # The methods that rewritten code calls.

    def function(self, function: Any, site: int) -> Any:
        """Return what to call in place of `function`."""
        if id(function) in self._defined or _is_builtin(function):
            special = next((v for k, v in _BY_SPECIAL_METHOD.items() if k is function), None)
            return function if special is None else self._special(function, special)
        if inspect.ismethod(function) and self.names.own_name(function) is None:
            return self._method(function.__self__, function.__name__, function, site)
        own = self.names.own_name(function)
        is_instance = not (own or inspect.isroutine(function) or isinstance(function, type))
        name = f"{self._name_of(function)}.__call__" if is_instance else own.dotted if own else ""
        return self._calling(name, function, lambda encode: encode(function), site)

    def method(self, owner: Any, name: str, site: int) -> Any:
        """Return what to call in place of `owner.name`."""
        function = getattr(owner, name)
        is_plain = type(owner) in _PLAIN or self._is_from_test(type(owner))
        if is_plain or self.names.own_name(function):
            is_container = type(owner) in _PLAIN and not isinstance(owner, ModuleType)
            return function if is_container else self.function(function, site)
        return self._method(owner, name, function, site)

    def attribute(self, owner: Any, name: str) -> Any:
        if type(owner) in _PLAIN or self._is_from_test(type(owner)):
            return getattr(owner, name)
        dotted = f"{self._name_of(owner)}.{name}"
        member = getattr(type(owner), name, None)
        computes = hasattr(type(member), "__get__") and not callable(member)
        return self._record(
            dotted,
            lambda: getattr(owner, name),
            lambda encode: nodes.attribute(encode(owner), name),
            (owner,),
            is_seed=computes,
        )

    def indexed(self, owner: Any) -> Any:
        return owner if type(owner) in _PLAIN or isinstance(owner, type) else _Indexed(self, owner)

    def get_item(self, owner: Any, key: Any) -> Any:
        name = self._name_of(owner)
        origin, of_class = self._origins.get(id(owner)), self.names.own_name(type(owner))
        is_accessor = origin and origin.name == name != (of_class and of_class.dotted)
        return self._record(
            name if is_accessor else f"{name}.__getitem__",
            lambda: owner[key],
            lambda encode: nodes.expression("{0}[{1}]", encode(owner), encode(key)),
            (owner, key),
        )

    def operate(self, kind: str, left: Any, right: Any) -> Any:
        name, template = OPERATORS[kind]
        function = getattr(operator, name)
        if type(left) in _PLAIN and type(right) in _PLAIN:
            return function(left, right)
        return self._record(
            f"{self._name_of(right if type(left) in _PLAIN else left)}.__{name.rstrip('_')}__",
            lambda: function(left, right),
            lambda encode: nodes.expression(template, encode(left), encode(right)),
            (left, right),
        )

    def defined(self, site: int) -> Callable[[Any], Any]:
        """Return a decorator that notes where a test's function or class is defined."""
        frame = sys._getframe(1)
        scopes = frame.f_locals, frame.f_globals

        def note(value: Any) -> Any:
            self._defined[id(value)] = Defined(value, self.sites[site], scopes)
            return value

        return note

    # Recording

    def _special(self, function: Any, method: str) -> Callable[[Any], Any]:
        """Return what to call in place of a builtin that only calls a special method."""
        return lambda owner: self._record(
            f"{self._name_of(owner)}.{method}",
            lambda: function(owner),
            lambda encode: nodes.call(encode(function), [encode(owner)]),
            (owner,),
        )

    def _method(self, owner: Any, name: str, function: Any, site: int) -> Any:
        dotted = f"{self._name_of(owner)}.{name}"
        calling = self._calling(
            dotted, function, lambda encode: nodes.attribute(encode(owner), name), site, owner
        )

        def call_and_note_change(*arguments: Any, **keywords: Any) -> Any:
            time, fields = next(self._clock), len(getattr(owner, "__dict__", ()))
            count = len(self._seeds)
            result = calling(*arguments, **keywords)
            has_grown = len(getattr(owner, "__dict__", ())) > fields + 1  # one may be a cache
            if id(owner) in self._origins and (result is None or result is owner or has_grown):
                self._origins[id(owner)].steps.append(Step(time, name, arguments, keywords))
            if len(self._seeds) > count and self._seeds[-1].function == dotted:
                self._add_sibling_methods(owner, name, self._seeds[-1])
            return result

        return call_and_note_change

    def _calling(
        self, name: str, function: Any, callee: Callable[[Encoder], Node], site: int, *owner: Any
    ) -> Callable[..., Any]:
        """Return a function that calls `function` and records that. `callee` encodes it."""
        frame = sys._getframe(1)
        while frame.f_back and frame.f_code.co_filename == __file__:
            frame = frame.f_back

        def calling(*arguments: Any, **keywords: Any) -> Any:
            def encode_call(encode: Encoder) -> Node:
                return nodes.call(
                    callee(encode),
                    list(map(encode, arguments)),
                    {key: encode(value) for key, value in keywords.items()},
                    name,
                    self._parameters_of(name, function).positional if name else (),
                )

            given = (*owner, *arguments, *keywords, *keywords.values())
            return self._record(
                name, lambda: function(*arguments, **keywords), encode_call, given, (site, frame)
            )

        return calling

    def _record(
        self,
        name: str,
        run: Callable[[], Any],
        encode_call: Callable[[Encoder], Node],
        given: tuple[Any, ...],
        place: tuple[int, FrameType] | None = None,
        is_seed: bool = True,
    ) -> Any:
        """Make a call and return its result. Keep it as a seed if it is of a new kind and works."""
        node, time = None, next(self._clock)
        key: object = None
        if is_seed and self._recorded[name] < _MAX_SEEDS and self.names.is_searched(name):
            key = (name, *map(_kind_of, given))
            if self._tries[key] < _MAX_FAILURES:
                self._tries[key] += 1
                node = self._encode(encode_call, place)  # first, since the call may change them
        self._paths = []
        result = run()
        if node is not None and not self._has_used_outside_resource(node):
            self._tries[key] = _MAX_FAILURES
            self._recorded[name] += 1
            self._seeds += [Call(name, node, finish) for finish in _ways_to_finish(result)]
        self._note_origin(result, time, encode_call, name, given)
        return result

    def _encode(
        self, encode_call: Callable[[Encoder], Node], place: tuple[int, FrameType] | None = None
    ) -> Node | None:
        """Encode a call by its arguments, or else as a replay of its test, if either works."""
        # The values are a stranger's, so even looking at them may raise anything.
        with contextlib.suppress(Exception):
            return encode_call(self._new_encoder())
        with contextlib.suppress(Exception):
            if place is not None and place[0] >= 0:
                site, frame = place
                return self._new_encoder().replay(
                    self.sites[site], (frame.f_locals, frame.f_globals)
                )
        return None

    def _new_encoder(self) -> Encoder:
        return Encoder(
            self.names, self._origins, self._defined, lambda name: bool(TEST_MODULE.search(name))
        )

    def _note_origin(
        self,
        result: Any,
        time: int,
        encode_call: Callable[[Encoder], Node],
        name: str,
        given: tuple[Any, ...],
    ) -> None:
        """Remember how a result was made, in case it is passed to a later call."""
        if type(result) is tuple:
            for index, item in enumerate(result[:6]):

                def encode_item(encode: Encoder, index: int = index) -> Node:
                    return nodes.expression(f"{{0}}[{index}]", encode_call(encode))

                self._note_origin(item, time, encode_item, name, ())
        elif type(result) not in _PLAIN and id(result) not in self._origins:
            self._origins[id(result)] = Origin(result, time, encode_call, name, [])
            kind = type(result)
            is_sized = bool(given) and all(type(each) in (int, float) for each in given)
            key = ("maker", kind, name)
            if is_sized and name and self.names.own_name(kind) and not self._tries[key]:
                self._tries[key] += 1
                self._tries[kind] += 1
                if self._tries[kind] <= _MAX_MAKERS:
                    self._makers += filter(None, [self._encode(lambda encode: encode(result))])

    def _add_sibling_methods(self, owner: Any, method: str, seed: Call) -> None:
        """Add the seed for each other method with the same parameters, since tests miss some."""
        callee, *arguments = seed.node.children
        key = ("siblings", type(owner), method)
        if callee.kind != nodes.ATTRIBUTE or self._tries[key]:
            return
        self._tries[key] += 1
        prefix, wanted = seed.function[: -len(method)], _later_parameters(getattr(owner, method))
        for name in dir(type(owner)) if len(wanted) > 1 else ():
            function = getattr(type(owner), name, None)
            is_new = inspect.isfunction(function) and not self._recorded[prefix + name]
            if is_new and name[0] != "_" and _later_parameters(getattr(owner, name)) == wanted:
                self._recorded[prefix + name] += 1
                children = (callee._replace(text=name), *arguments)
                node = seed.node._replace(children=children, name=prefix + name)
                self._seeds.append(seed._replace(function=prefix + name, node=node))

    def _parameters_of(self, name: str, function: Any) -> Parameters:
        if name not in self._parameters:
            self._parameters[name] = read_parameters(function)
            self._options[name] = self._parameters[name].choices
        return self._parameters[name]

    def _name_of(self, owner: Any) -> str:
        """Return what a user would call an object: by its own name, its class's, or its origin."""
        if own := self.names.own_name(owner):
            return own.dotted
        of_class, origin = self.names.own_name(type(owner)), self._origins.get(id(owner))
        if of_class and (of_class.is_exported or not (origin and origin.name)):
            return of_class.dotted
        if origin and origin.name and self._is_own_type(type(owner)):
            return re.sub(r"\.__(call|getitem)__$", "", origin.name)
        inherited = filter(None, map(self.names.own_name, type(owner).__mro__))
        return next((each.dotted for each in inherited), "")

    def _is_own_type(self, kind: type) -> bool:
        top = str(kind.__module__).partition(".")[0]
        return any(package.partition(".")[0] == top for package in self.names.packages)

    def _is_from_test(self, kind: type) -> bool:
        """Return whether a test defines a class that has nothing of the packages in it."""
        return id(kind) in self._defined and not any(map(self.names.own_name, kind.__mro__))

    def _on_audit_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event in _LEAVES_PROCESS:
            self._paths = None
        elif event in _USES_PATH and self._paths is not None:
            paths = (each for each in arguments[:1] if isinstance(each, (str, bytes, os.PathLike)))
            self._paths += map(os.fsdecode, paths)

    def _has_used_outside_resource(self, node: Node) -> bool:
        """Return whether the latest call used a program, the network, or a file it was given."""
        if self._paths is None:
            return True
        paths = [path for path in self._paths if not path.endswith((".py", ".pyc", ".so"))]
        parts = {part for path in paths for part in (path, *re.split(r"[/\\]", path))}
        texts = (text.strip("b'\"") for text in _strings_in(node)) if paths else ()
        return any(
            text in parts or (len(text) > 4 and any(text in p for p in paths))
            for text in texts
            if text
        )


class _Indexed:
    """Stands in for an object between the brackets of `object[key]`."""

    def __init__(self, recorder: Recorder, owner: Any) -> None:
        self._recorder, self._owner = recorder, owner

    def __getitem__(self, key: Any) -> Any:
        return self._recorder.get_item(self._owner, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        self._recorder.method(self._owner, "__setitem__", -1)(key, value)


def _is_builtin(function: Any) -> bool:
    return vars(builtins).get(getattr(function, "__name__", "")) is function


def _kind_of(value: Any) -> object:
    """Return what sets an argument apart from others, as far as that can be told cheaply."""
    kind = type(value)
    if kind in (bool, type(None)) or (kind is str and len(value) < 16):
        return value
    if kind in (list, tuple) and value:
        return kind, type(value[0])
    with contextlib.suppress(Exception):
        if hasattr(kind, "ndim") and hasattr(kind, "dtype"):
            return kind, value.ndim, str(value.dtype)
    return kind


def _ways_to_finish(result: Any) -> list[str]:
    """Return the forms in which to time a call with this result, so that lazy work is included."""
    kind = type(result)
    if hasattr(kind, "block_until_ready"):
        return ["{}.block_until_ready()"]
    if hasattr(kind, "__next__") and not hasattr(kind, "read"):
        return ["list({})"]
    is_data = kind in _PLAIN or isinstance(result, (tuple, Mapping)) or hasattr(kind, "shape")
    return ["{}", "list({})"] if hasattr(kind, "__iter__") and not is_data else ["{}"]


def _later_parameters(method: Any) -> list[str]:
    """Return a method's parameters after the first, as they are written."""
    try:
        return list(map(str, inspect.signature(method).parameters.values()))[1:]
    except (TypeError, ValueError):
        return []


def _strings_in(node: Node) -> Iterator[str]:
    """Yield the source of each string in a tree."""
    texts = node.data.recorded if node.data else [node.text] * (node.kind == nodes.LITERAL)
    yield from (text for text in texts if text.endswith(("'", '"')))
    for child in node.children:
        yield from _strings_in(child)
