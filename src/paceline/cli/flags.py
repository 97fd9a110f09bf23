"""Turns the fields of the records in `model/options.py` into click's options."""

import dataclasses
import functools
import types
import typing
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import click

from paceline.model.option_records import Flag, Options, list_flags
from paceline.model.shared_options import StoreOptions

Function = Callable[..., Any]
Decorator = Callable[[Function], Function]

# These name what to work on, so a second value reads as "that too". For a setting such as
# --budget, the last value wins as usual, which lets a script's caller override it.
_SELECTING_FLAGS = {
    *("--backend", "--branch", "--ci", "--commit", "--ctx", "--dtype", "--from-model"),
    *("--gate-runner", "--level", "--metric", "--pull-request", "--remove", "--runner"),
    *("--shard", "--target", "--test-name", "--testbed", "--tests", "--tier"),
}


def flags_of(
    record: type[Options], only: Collection[str] | None = None, without: Collection[str] = ()
) -> Decorator:
    """Give a command the flags of an options record. `only` and `without` name its fields."""
    return combine(
        *(
            _as_click_option(field, flag)
            for field, flag in list_flags(record)
            if (only is None or field.name in only) and field.name not in without
        )
    )


def combine(*decorators: Decorator) -> Decorator:
    """Return one decorator that acts like all of these, written from top to bottom."""
    return lambda command: functools.reduce(lambda f, wrap: wrap(f), decorators[::-1], command)


def _as_click_option(field: dataclasses.Field[Any], flag: Flag) -> Decorator:
    """Return the option for a field, parsed according to the field's type: the first of a union."""
    kind = typing.get_args(field.type)[0] if _is_union(field.type) else field.type
    kind = typing.get_origin(kind) or kind
    settings: dict[str, Any] = {"default": field.default}
    if kind is bool:
        settings["is_flag"] = True
    elif kind is Sequence:
        settings["multiple"] = True
    elif kind is Mapping:
        settings = {"multiple": True, "callback": parse_assignments}
    elif flag.minimum is not None:
        settings["type"] = click.IntRange(flag.minimum)
    else:
        settings["type"] = kind
    return click.option(*flag.names, field.name, metavar=flag.metavar, help=flag.help, **settings)


def _is_union(annotation: object) -> bool:
    return typing.get_origin(annotation) in (typing.Union, types.UnionType)


def parse_assignments(
    _context: click.Context, _option: click.Parameter, typed: tuple[str, ...]
) -> dict[str, str]:
    """Return the values of a repeated NAME=VALUE flag as a dict."""
    settings: dict[str, str] = {}
    for setting in typed:
        name, equals, value = setting.partition("=")
        if not (name.strip() and equals):
            raise click.BadParameter(f"write NAME=VALUE, not {setting!r}.")
        if settings.setdefault(name.strip(), value) != value:
            raise click.BadParameter(f"{name.strip()} is given twice.")
    return settings


def find_given_flag(names: Collection[str]) -> str | None:
    """Return the first flag on the command line that sets one of these parameters, if any."""
    context = click.get_current_context()
    for option in context.command.params:
        source = context.get_parameter_source(option.name or "")
        if option.name in names and source is click.core.ParameterSource.COMMANDLINE:
            return option.opts[-1]
    return None


def refuse_dropped_values(command: click.Command, arguments: Sequence[str]) -> None:
    """Refuse a selecting flag that takes one value and was given several."""
    options = [p for p in command.params if isinstance(p, click.Option) and not p.is_flag]
    # A choice may come without its value, and its copy would then swallow the next flag.
    options = [p for p in options if not isinstance(p.type, click.Choice)]
    # Click forgets all but a flag's last value, so a copy in which every flag repeats reads them.
    copies = [click.Option([*p.opts, p.name or ""], multiple=True, nargs=p.nargs) for p in options]
    typed = click.Command(None, params=[*copies], add_help_option=False).make_context(
        None,
        list(arguments),
        resilient_parsing=True,
        ignore_unknown_options=True,
    )
    for option in options:
        values = list(dict.fromkeys(typed.params.get(option.name or "") or ()))
        if len(values) > 1 and not option.multiple and option.opts[-1] in _SELECTING_FLAGS:
            raise click.UsageError(
                f"{option.opts[-1]} takes one value, but got {values[0]!r} and {values[1]!r}; "
                "give it once."
            )


store_flag = flags_of(StoreOptions, only=["store"])
