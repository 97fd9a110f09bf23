"""Checks one table of the config, naming the key at fault and the way out."""

from collections.abc import Callable, Mapping
from pathlib import PurePosixPath, PureWindowsPath
from typing import Any

from paceline.model.cases import require_one_of
from paceline.model.errors import UsageError, suggestion

Reader = Callable[[Any], Any]


class ConfigKeyError(UsageError):
    def __init__(self, key: str, problem: str) -> None:
        super().__init__(f"{key}: {problem}")
        self.key, self.problem = key, problem


def read_fields(value: Any, readers: Mapping[str, Reader]) -> dict[str, Any]:
    """Read a table of known keys, in any letter case and with `-` or `_`."""
    fields: dict[str, Any] = {}
    for typed, item in table(value).items():
        key = typed.strip().casefold().replace("-", "_")
        if key not in readers:
            way_out = suggestion(key, readers, f"the keys here are {', '.join(readers)}")
            raise UsageError(f"unknown key {typed!r}; {way_out}")
        if key in fields:
            raise UsageError(f"{key} is set twice; keep one")
        fields[key] = _under(typed, readers[key], item)
    return fields


def each(reader: Reader) -> Reader:
    """For a table whose keys are the user's own."""
    return lambda value: {key: _under(key, reader, item) for key, item in table(value).items()}


def _under(key: str, reader: Reader, value: Any) -> Any:
    try:
        return reader(value)
    except ConfigKeyError as problem:
        raise ConfigKeyError(f"{key}.{problem.key}", problem.problem) from None
    except UsageError as error:
        raise ConfigKeyError(key, str(error)) from None


def _expected(kind: str, value: Any) -> UsageError:
    return UsageError(f"expected {kind}, not {repr(value)[:60]}")


def table(value: Any) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise _expected("a table", value)
    return value


def text(value: Any) -> str:
    if not isinstance(value, str) or not value.strip() or "\0" in value:
        raise _expected("text in quotes", value)
    return value.strip()


def label(value: Any) -> str:
    """Text, for which a bare number may stand."""
    return str(value) if type(value) in (int, float) else text(value)


def count(value: Any) -> int:
    digits = str(value).strip()
    if not (digits.isdecimal() and len(digits) < 10 and int(digits)):
        raise _expected("a whole number above zero", value)
    return int(digits)


def several(reader: Reader) -> Reader:
    """For a list, where one item may stand alone."""
    return lambda value: tuple(map(reader, value if isinstance(value, list) else [value]))


def flag(value: Any) -> bool:
    word = str(value).strip().casefold()
    if word not in ("true", "false", "yes", "no"):
        raise _expected("true or false", value)
    return word in ("true", "yes")


def quantity(parse: Callable[[str | float], Any]) -> Reader:
    def read(value: Any) -> Any:
        if isinstance(value, bool) or not isinstance(value, str | int | float):
            raise _expected("a quantity in quotes", value)
        return parse(value)

    return read


def one_of(what: str, choices: tuple[str, ...]) -> Reader:
    def read(value: Any) -> str:
        word = text(value).casefold()
        require_one_of(what, word, choices)
        return word

    return read


def inner_path(value: Any) -> str:
    """A path inside the project, which is all that a side has."""
    path = PurePosixPath(text(value).replace("\\", "/"))
    if path.is_absolute() or PureWindowsPath(path).drive or ".." in path.parts:
        raise _expected("a path inside the project, relative to the config", value)
    return str(path)


def variables(value: Any) -> dict[str, str]:
    for name, item in table(value).items():
        if not name or "=" in name or "\0" in f"{name}{item}" or isinstance(item, dict | list):
            raise _expected('environment variables, such as { NAME = "1" }', {name: item})
    return {
        name: str(item).lower() if isinstance(item, bool) else str(item)
        for name, item in value.items()
    }
