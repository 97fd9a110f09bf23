"""Proposes calls that an operator might accept, from its parameters.

A call's arguments are plain JSON, so that a call found on one side can be made on the other. Each
is a literal, `{"tensor": Tensor}`, `{"tensors": [Tensor, ...]}` or `{"dtype": name}`.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from paceline.suites.families import (
    ARGUMENTS,
    ARGUMENTS_BY_KIND,
    DEFAULT_TEMPLATES,
    FAMILIES,
    Family,
)
from paceline.suites.framework import Form, Framework, Parameter
from paceline.suites.tensors import Tensor, parse_dimensions, parse_tensors

FLOAT_DOMAINS = ("signed", "unit", "above")
_OTHER_DOMAINS = ("int", "bool", "complex")
_ATTEMPTS = 3
_TENSOR_LISTS = r"arrays|tensors|tup|operands|xs|arrs|\w+list"
_ABSENT = object()


class Proposal(NamedTuple):
    """One guess at how to call an operator, at any size."""

    form: Form
    family: Family
    template: str
    domain: str
    attempt: int  # an index into each argument's list of values to try


def find_family(name: str, framework: Framework) -> Family:
    """Return the first family that matches an operator's name, or else an empty one."""
    last = name.rpartition(".")[2].lower()
    matching = (f for f in (*framework.families, *FAMILIES) if re.fullmatch(f.names, last))
    return next(matching, Family(""))


def proposals(name: str, forms: Sequence[Form], family: Family, dtype: str) -> Iterator[Proposal]:
    """Yield the guesses at how to call an operator, the likeliest first.

    With the default dtype, integers, booleans and complex numbers are tried after floats.
    """
    rank = re.search(r"([123])d", name.lower())
    family_templates = list(family.templates)
    # Try templates of the operator's rank first, since conv3d also accepts an unbatched image.
    if rank:
        family_templates.sort(
            key=lambda each: len(each.partition(";")[0].split()) != 2 + int(rank[1])
        )
    others = _OTHER_DOMAINS if dtype == "float32" else ()
    for templates, domains in itertools.product(
        (family_templates, DEFAULT_TEMPLATES), (FLOAT_DOMAINS, others)
    ):
        for template, form, attempt in itertools.product(templates, forms, range(_ATTEMPTS)):
            for domain in domains:
                yield Proposal(form, family, template, domain, attempt)


def parameter_kind(parameter: Parameter, framework: Framework, family: Family | None = None) -> str:
    """Return a parameter's declared kind, or else guess it from its name and the tables."""
    if parameter.kind != "any":
        return parameter.kind
    given = _lookup(parameter.name, family.arguments) if family else _ABSENT
    if given is not _ABSENT:
        return "tensor" if given == "=tensor" else "any"
    if re.fullmatch(_TENSOR_LISTS, parameter.name):
        return "tensors"
    if parameter.name.endswith("dtype"):
        return "dtype"
    listed = _lookup(parameter.name, framework.arguments, ARGUMENTS) is not _ABSENT
    return "any" if listed or not parameter.required else "tensor"


def proposed_arguments(
    proposal: Proposal, variant: str, dtype: str, framework: Framework
) -> dict[str, Any] | None:
    """Return a proposal's arguments, at the size and layout of `variant`.

    Return None if a required argument has no known value, or if the variant does not apply.
    """
    listed = parse_tensors(proposal.template, variant, dtype, proposal.domain)
    first = next(filter(None, listed), Tensor((), dtype))
    remaining = itertools.chain(listed, itertools.repeat(listed[-1]))
    spare, arguments = len(listed), {}
    for parameter in proposal.form.parameters:
        kind, value = (
            parameter_kind(parameter, framework, proposal.family),
            _lookup(parameter.name, proposal.family.arguments),
        )
        if value is not _ABSENT and kind not in ("tensor", "tensors"):
            value = _resolve_argument(value, kind, first, variant)
        elif kind in ("tensor", "tensors") and (parameter.required or spare > 0):
            spec, spare = next(remaining), spare - 1
            if spec is None and not parameter.required:
                continue
            value = _tensor_value(spec, kind)
        elif not parameter.required:
            continue
        elif kind == "dtype":
            value = {"dtype": "float16" if dtype == "float32" else "float32"}
        else:
            choices = _lookup(parameter.name, framework.arguments, ARGUMENTS)
            choices = ARGUMENTS_BY_KIND.get(kind) if choices is _ABSENT else choices
            if choices and not (parameter.nullable and proposal.attempt == _ATTEMPTS - 1):
                value = _resolve_argument(
                    choices[proposal.attempt % len(choices)], kind, first, variant
                )
            elif parameter.nullable:
                value = None
            else:
                return None
        arguments[parameter.name] = value
    # A function without arguments is no operator, and might do anything, such as run tests.
    return _with_variant_layout(arguments, variant) if arguments else None


def _tensor_value(spec: Tensor | None, kind: str) -> Any:
    """Return the JSON argument for a parameter that takes a tensor or a list of them."""
    if spec is None:
        return None
    if kind == "tensor":
        return {"tensor": spec}
    return {"tensors": [spec] if spec.domain == "index" else [spec, spec]}


def _lookup(name: str, *tables: Mapping[str, Any]) -> Any:
    """Return the value of the first pattern in `tables` that matches `name`, or `_ABSENT`."""
    found = (v for table in tables for pattern, v in table.items() if re.fullmatch(pattern, name))
    return next(found, _ABSENT)


def _resolve_argument(value: Any, kind: str, first: Tensor, variant: str) -> Any:
    """Expand the notation of `families.py` in a value, and convert it to the type `kind`."""
    if value == "=shape":
        value = list(first.shape)
    elif isinstance(value, str) and value.startswith("="):
        value = parse_dimensions(value[1:], variant)
        value = value[0] if len(value) == 1 and kind != "ints" else value
    elif isinstance(value, str) and value.startswith("*"):
        sides = len(value) - len(value.lstrip("*"))  # two stars: for both ends of each dimension
        value = parse_dimensions(value[sides:], variant) * sides * max(1, len(first.shape) - 2)
    if kind == "ints" and isinstance(value, (int, float)):
        return [int(value)]
    if kind in ("int", "float", "scalar") and isinstance(value, list):
        value = value[0]
    if kind in ("int", "float", "bool") and isinstance(value, (int, float)):
        return {"int": int, "float": float, "bool": bool}[kind](value)
    return value


def tensor_specs(arguments: Mapping[str, Any]) -> list[Tensor]:
    """Return the description of every tensor in a call's arguments."""
    tables = [value for value in arguments.values() if isinstance(value, dict)]
    rows = [row for table in tables for row in table.get("tensors", [table.get("tensor")]) if row]
    return [Tensor(*row) for row in rows]


def recipe_arguments(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Return a call's arguments as a recipe holds them, without dense tensors' empty strides.

    A case's stored definition is a digest of its recipe, so this form must not change.
    """

    def row(spec: Tensor) -> Sequence[Any]:
        return spec if spec.strides else spec[:-1]

    def for_json(value: Any) -> Any:
        rows = [row(spec) for spec in tensor_specs({"": value})]
        if not rows:
            return value
        return {"tensor": rows[0]} if "tensor" in value else {"tensors": rows}

    return {name: for_json(value) for name, value in arguments.items()}


def _with_variant_layout(arguments: dict[str, Any], variant: str) -> dict[str, Any] | None:
    """Make the first tensor strided, or the second broadcast, if `variant` says so.

    Return None if the call has no tensors that allow it.
    """
    names = [
        name for name, value in arguments.items() if isinstance(value, dict) and "tensor" in value
    ]
    specs = [arguments[name]["tensor"] for name in names]
    if variant == "strided":
        if not (specs and specs[0].shape):
            return None
        return {**arguments, names[0]: {"tensor": specs[0]._replace(strided=True)}}
    if variant == "broadcast":
        if len(specs) < 2 or len(specs[0].shape) != 2 or specs[0].shape != specs[1].shape:
            return None
        return {**arguments, names[1]: {"tensor": specs[1]._replace(shape=[1, specs[1].shape[1]])}}
    return arguments


def materialise(arguments: Mapping[str, Any], framework: Framework) -> dict[str, Any]:
    """Replace the descriptions in a call's arguments with the framework's tensors and dtypes.

    Each tensor's seed is its position, so a call has the same values wherever it is made.
    """
    seeds = itertools.count()

    def create(value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        if "tensor" in value:
            return framework.tensor(Tensor(*value["tensor"]), next(seeds))
        if "tensors" in value:
            return [framework.tensor(Tensor(*row), next(seeds)) for row in value["tensors"]]
        return framework.dtype(value["dtype"]) if "dtype" in value else value

    return {name: create(value) for name, value in arguments.items()}
