"""The base class of the records of options, and what derives flags and keywords from them."""

import dataclasses
import functools
import inspect
import textwrap
from collections.abc import Callable
from dataclasses import field
from inspect import Parameter, Signature
from typing import Any, NamedTuple, ParamSpec, TypeVar, cast, dataclass_transform

P = ParamSpec("P")
R = TypeVar("R")
T = TypeVar("T")


class Flag(NamedTuple):
    """How a field of an options record appears on the command line."""

    names: tuple[str, ...]
    metavar: str | None
    help: str
    minimum: int | None  # of a whole number
    reproduce: bool  # whether a report's command to measure a result again repeats it


def flag(
    usage: str,
    help: str,
    *,
    default: Any = None,
    minimum: int | None = None,
    reproduce: bool = False,
) -> Any:
    """Declare a field that is also a flag, whose `usage` reads as in "-r --runs N".

    The field's type decides how the flag is parsed. A `bool` is a switch, a `Sequence` may be
    repeated, a `Mapping` takes NAME=VALUE, and an `int` or a `float` takes a number.
    """
    names = tuple(word for word in usage.split() if word.startswith("-"))
    metavar = " ".join(usage.split()[len(names) :]) or None
    declared = Flag(names, metavar, help, minimum, reproduce)
    return field(default=default, metadata={Flag: declared})


@dataclass_transform(kw_only_default=True, frozen_default=True, field_specifiers=(field,))
class Options:
    """The base of all records. Each subclass is a frozen dataclass of keyword-only fields.

    They share the methods below, because generating methods for each one would make every start of
    the program about a quarter slower.
    """

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(init=False, repr=False, eq=False, kw_only=True)(cls)

    def __init__(self, *args: object, **kwargs: object) -> None:
        bound = _signature_of(type(self)).bind(*args, **kwargs)
        bound.apply_defaults()
        vars(self).update(bound.arguments)

    def __setattr__(self, name: str, value: object) -> None:
        raise dataclasses.FrozenInstanceError(f"cannot assign to the option {name!r}")


def _list_fields(record: type[Any]) -> list[dataclasses.Field[Any]]:
    """Return a record's fields in the order of its bases, followed by its own."""

    def names(cls: type) -> list[str]:
        return [
            *(name for base in cls.__bases__ for name in names(base)),
            *inspect.get_annotations(cls),
        ]

    by_name = {each.name: each for each in dataclasses.fields(record)}
    return [by_name[name] for name in dict.fromkeys(names(record))]


def list_flags(record: type[Options]) -> list[tuple[dataclasses.Field[Any], Flag]]:
    """Return the fields of a record that are flags, each with its `Flag`."""
    return [(each, each.metadata[Flag]) for each in _list_fields(record) if Flag in each.metadata]


def _signature_of(record: type[Options]) -> Signature:
    """Return the signature of a record's constructor, with a parameter for each field."""
    return Signature(
        [
            Parameter(
                each.name,
                Parameter.KEYWORD_ONLY if each.kw_only else Parameter.POSITIONAL_OR_KEYWORD,
                default=Parameter.empty if each.default is dataclasses.MISSING else each.default,
                annotation=each.type,
            )
            for each in sorted(_list_fields(record), key=lambda each: bool(each.kw_only))
        ]
    )


def takes_keywords(record: Callable[P, R]) -> Callable[[Callable[[R], T]], Callable[P, T]]:
    """Make a function of one options record take that record's fields as its arguments instead.

    Type checkers and `help()` show the fields as the function's parameters, and its docstring
    gains the help of each flag.
    """

    record_class = cast(type[Options], record)

    def decorate(function: Callable[[R], T]) -> Callable[P, T]:
        returned = inspect.signature(function).return_annotation
        signature = _signature_of(record_class).replace(return_annotation=returned)

        @functools.wraps(function, assigned=("__module__", "__name__", "__qualname__"))
        def wrapper(*args: P.args, **kwargs: P.kwargs) -> T:
            try:
                signature.bind(*args, **kwargs)
            except TypeError as error:  # name the function, as Python does
                raise TypeError(f"{function.__name__}() {error}") from None
            return function(record(*args, **kwargs))

        keywords = [
            textwrap.fill(f"{each.name} ({flag.names[-1]}): {flag.help}", subsequent_indent="    ")
            for each, flag in list_flags(record_class)
        ]
        wrapper.__doc__ = "\n".join([inspect.getdoc(function) or "", "", *keywords])
        vars(wrapper)["__signature__"] = signature
        return wrapper

    return decorate
