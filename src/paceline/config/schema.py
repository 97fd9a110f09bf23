"""Converts parsed TOML or JSON to typed settings, and defines the types that many keys share.

A table of the config is a `Table` whose fields are its keys. msgspec checks types, constraints,
and missing and unknown keys. This module adds the spellings that people use (any letter case, one
item for a list, "yes" for true) and messages that name the key at fault.
"""

import re
from collections.abc import Callable, Iterable
from pathlib import PurePosixPath, PureWindowsPath
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, TypeVar, Union, get_args, get_origin

import msgspec
from msgspec import Meta, Struct, structs

from paceline.model.errors import UsageError, suggest_nearest
from paceline.model.naming import LEVELS, TIERS
from paceline.model.units import parse_duration, parse_size, parse_threshold

T = TypeVar("T")

_BOOLEANS = {"true": True, "yes": True, "false": False, "no": False}


class Table(Struct, frozen=True, forbid_unknown_fields=True):
    """A table of the config. Each field is a key, which `doc` describes."""


class Written(NamedTuple):
    """Marks a value that is written as `annotation` in the file and then passed through `parse`."""

    annotation: Any
    parse: Callable[[Any], Any] = lambda value: value


class ConfigKeyError(UsageError):
    """A wrong value, with the dotted path of its key."""

    def __init__(self, key: str, problem: str) -> None:
        super().__init__(f"{key}: {problem}")
        self.key, self.problem = key, problem


def doc(description: str, default: str = "", example: str = "") -> Meta:
    """Describe a key for the reference page.

    `default` says in words what an unset key means. `example` is a TOML value for a required key,
    and is shown when the key is missing.
    """
    return Meta(description=description, extra={"default": default, "example": example})


def normalize_key(key: str) -> str:
    """Return a key in lower case, with `_` for `-`."""
    return key.strip().casefold().replace("-", "_")


def split_annotation(annotation: Any) -> tuple[Any, list[Any]]:
    """Return the type inside an `Annotated`, and its metadata from the outermost inwards."""
    if get_origin(annotation) is not Annotated:
        return annotation, []
    base, *metadata = get_args(annotation)
    return base, metadata[::-1]


def find_title(annotation: Any) -> str | None:
    """Return the words that an annotation gives for its values, such as "a duration"."""
    metadata = split_annotation(annotation)[1]
    return next((each.title for each in metadata if isinstance(each, Meta) and each.title), None)


def find_doc(annotation: Any) -> dict[str, str]:
    """Return the description, default and example that `doc` attached to an annotation."""
    for each in split_annotation(annotation)[1]:
        if isinstance(each, Meta) and each.description:
            return {"description": each.description, **(each.extra or {})}
    return {}


def convert(value: Any, annotation: Any) -> Any:
    """Check a parsed value against an annotation and return it typed, or raise `UsageError`.

    Containers are converted item by item, because msgspec's own error paths leave out the keys of
    a dict, such as the name of a command.
    """
    base, metadata = split_annotation(annotation)
    origin, arguments = get_origin(base), get_args(base)
    if written := next((each for each in metadata if isinstance(each, Written)), None):
        return written.parse(convert(value, written.annotation))
    if origin in (Union, UnionType):
        return convert(value, _choose_union_member(value, arguments))
    if origin is tuple:
        items = value if isinstance(value, list) else [value]
        return tuple(convert(item, arguments[0]) for item in items)
    if origin is dict:
        return _convert_dict(value, *arguments)
    if _is_table(base):
        return convert_table(value, base)
    try:
        return msgspec.convert(_normalize_scalar(value, base), annotation)
    except msgspec.ValidationError:
        raise UsageError(_describe_wrong_scalar(value, annotation)) from None


def convert_table(value: Any, table_type: type[T]) -> T:
    """Convert a parsed table to `table_type`. Keys may have any letter case, and `-` for `_`."""
    fields = {field.encode_name: field for field in structs.fields(table_type)}  # type: ignore[arg-type]
    items: dict[str, Any] = {}
    for written_key, item in _convert_dict(value, str, Any).items():
        key = normalize_key(written_key)
        if key in items:
            raise UsageError(f"{key} is set twice; keep one")
        if key in fields:
            items[key] = _convert_item(written_key, item, fields[key].type)
        else:
            items[written_key] = item
    try:
        return msgspec.convert(items, table_type)
    except msgspec.ValidationError as error:
        raise UsageError(_describe_wrong_keys(items, fields) or str(error)) from None


def _convert_dict(value: Any, key_type: Any, item_type: Any) -> dict[str, Any]:
    """Convert a table whose keys the user chooses. No message quotes what may be a secret URL."""
    try:
        table = msgspec.convert(value, dict[key_type, Any])
    except msgspec.ValidationError:
        expected = find_title(key_type) if isinstance(value, dict) else "a table"
        raise UsageError(f"expected {expected}") from None
    return {key: _convert_item(key, item, item_type) for key, item in table.items()}


def _convert_item(key: str, value: Any, annotation: Any) -> Any:
    """Convert the value of one key, and put that key in front of any error."""
    try:
        return convert(value, annotation)
    except ConfigKeyError as error:
        raise ConfigKeyError(f"{key}.{error.key}", error.problem) from None
    except UsageError as error:
        raise ConfigKeyError(key, str(error)) from None


def _is_table(annotation: Any) -> bool:
    return isinstance(annotation, type) and issubclass(annotation, Table)


def _choose_union_member(value: Any, members: Iterable[Any]) -> Any:
    """Return the member of a union that has the value's own type, or else the last but None."""
    candidates = [member for member in members if member is not NoneType]
    for member in candidates:
        base = split_annotation(member)[0]
        if type(value) is (dict if _is_table(base) else get_origin(base) or base):
            return member
    return candidates[-1]


def _normalize_scalar(value: Any, base: Any) -> Any:
    """Turn text into what it spells for the type `base`, such as " Yes" into true."""
    if not isinstance(value, str) or base is Any:
        return value
    text = value.strip()
    if base is bool:
        return _BOOLEANS.get(text.casefold(), text)
    if base is int and re.fullmatch(r"\d{1,18}", text):
        return int(text)
    return text.casefold() if get_origin(base) is Literal else text


def _describe_wrong_scalar(value: Any, annotation: Any) -> str:
    """Return the message for a value that msgspec refused, with what was expected instead."""
    base, found = split_annotation(annotation)[0], repr(value)[:60]
    if get_origin(base) is Literal:
        choices = get_args(base)
        advice = suggest_nearest(str(value), choices, f"choose from {', '.join(choices)}")
        return f"unknown value {found}; {advice}"
    return f"expected {'true or false' if base is bool else find_title(annotation)}, not {found}"


def _describe_wrong_keys(keys: Iterable[str], fields: dict[str, structs.FieldInfo]) -> str | None:
    """Return the message for a table's first unknown key, or else for its first missing one."""
    for key in keys:
        if key not in fields:
            known = f"the keys here are {', '.join(fields)}" if fields else "this table has no keys"
            return f"unknown key {key!r}; {suggest_nearest(normalize_key(key), fields, known)}"
    for key, field in fields.items():
        if field.required and key not in keys:
            return f"{key} is missing; add it, as in {key} = {find_doc(field.type)['example']}"
    return None


def _parse_project_path(text: str) -> str:
    """Normalize a path, and refuse one that leaves the project, since a side has nothing else."""
    path = PurePosixPath(text.replace("\\", "/"))
    if path.is_absolute() or PureWindowsPath(path).drive or ".." in path.parts:
        raise UsageError(
            f"expected a path inside the project, relative to the config, not {text[:60]!r}"
        )
    return str(path)


def _format_variable(value: Any) -> str:
    """Return a TOML value as the text of an environment variable."""
    if isinstance(value, dict | list) or "\0" in str(value):
        raise UsageError('expected the value of an environment variable, such as "1"')
    return str(value).lower() if isinstance(value, bool) else str(value)


def _index_by_metric(threshold: dict[str, float] | float) -> dict[str, float]:
    """Return thresholds by metric, where a single one applies to `*`, which is every metric."""
    return threshold if isinstance(threshold, dict) else {"*": threshold}


Text = Annotated[str, Meta(title="text in quotes", pattern=r"\A[^\0]+\Z")]
TextOrNumber = Annotated[str, Meta(title="text or a number"), Written(int | float | Text, str)]
Count = Annotated[int, Meta(title="a whole number above zero", gt=0, lt=10**9)]
ProjectPath = Annotated[str, Meta(title="a path"), Written(Text, _parse_project_path)]
Tier = Annotated[str, Written(Literal[TIERS])]
Level = Annotated[str, Written(Literal[LEVELS])]

_Quantity = int | float | Annotated[str, Meta(title='a quantity such as "2%" or "10m"')]
Duration = Annotated[float, Meta(title="a duration"), Written(_Quantity, parse_duration)]
Size = Annotated[int, Meta(title="a size"), Written(_Quantity, parse_size)]
Threshold = Annotated[float, Meta(title="a percentage"), Written(_Quantity, parse_threshold)]
ThresholdByMetric = Annotated[
    dict[str, float], Written(dict[str, Threshold] | Threshold, _index_by_metric)
]
Variables = dict[
    Annotated[str, Meta(title='variables such as { NAME = "1" }', pattern=r"\A[^=\0]+\Z")],
    Annotated[str, Written(Any, _format_variable)],
]
