"""Turns the inputs that a user wrote, in the config or for `run_performance_test`, into calls.

As in opperf, a tuple of sizes given for a tensor is its shape.
"""

from __future__ import annotations

import difflib
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from paceline.suites.framework import Form, Framework, LeftOut, Parameter
from paceline.suites.proposals import (
    FLOAT_DOMAINS,
    Proposal,
    find_family,
    parameter_kind,
    proposed_arguments,
    tensor_specs,
)
from paceline.suites.tensor_descriptions import LAYOUT_KEYS, is_shape, parse_description
from paceline.suites.tensors import Tensor

_OPPERF_ORDER = {"lhs": 0, "data": 0, "rhs": 1}


def candidate_calls(
    given: Mapping[str, Any], name: str, forms: Sequence[Form], dtype: str, framework: Framework
) -> Iterator[tuple[Form, dict[str, Any]]]:
    """Yield each call of the operator that the `given` inputs could mean, with its form.

    There is one for each form and range of values. A required argument that is not given gets its
    default value, unless it is a tensor.
    """
    family = find_family(name, framework)
    for template, domain, form in itertools.product(
        [*family.templates[:1], "a b"], FLOAT_DOMAINS, forms
    ):
        assigned = _assign_to_parameters(given, form, framework)
        defaults = proposed_arguments(
            Proposal(form, family, template, domain, 0), "tiny", dtype, framework
        )
        arguments = {}
        for parameter in form.parameters:
            default = (defaults or {}).get(parameter.name)
            if parameter.name in assigned:
                default_spec = next(iter(tensor_specs({"": default})), Tensor((), dtype, domain))
                kind = parameter_kind(parameter, framework)
                arguments[parameter.name] = _call_argument(
                    parameter.name, kind, default_spec, assigned, framework
                )
            elif parameter.required and parameter.nullable and tensor_specs({"": default}):
                arguments[parameter.name] = None
            elif parameter.required:
                if defaults is None or tensor_specs({"": default}):  # its shape would be a guess
                    break
                arguments[parameter.name] = default
        else:
            known = {parameter.name for parameter in form.parameters}
            default_spec = Tensor((), dtype, domain)
            for other in (key for key in assigned if key not in known):
                arguments[other] = _call_argument(other, "any", default_spec, assigned, framework)
            yield form, arguments


def _is_description(value: Any) -> bool:
    """Return whether `value` describes a tensor, as `{"shape": [2, 3]}` does."""
    return isinstance(value, Mapping) and "shape" in value


def _is_tensor(value: Any) -> bool:
    """Return whether `value` is a tensor, a shape or a description.

    A table without a shape counts too, so that the error can say that its shape is missing.
    """
    return is_shape(value) or hasattr(value, "shape") or isinstance(value, Mapping)


def _holds_tensors(value: Any) -> bool:
    """Return whether `value` stands for a tensor or for a list of them."""
    return _is_tensor(value) or (isinstance(value, (list, tuple)) and all(map(_is_tensor, value)))


def _assign_to_parameters(
    given: Mapping[str, Any], form: Form, framework: Framework
) -> dict[str, Any]:
    """Return the `given` inputs under the names of the form's parameters.

    Tensors with other names fill the free tensor parameters in order, opperf's `lhs` first.
    """
    by_name: dict[str, Parameter] = {parameter.name: parameter for parameter in form.parameters}
    free = [
        parameter.name
        for parameter in form.parameters
        if parameter.name not in given
        and parameter_kind(parameter, framework) in ("tensor", "tensors")
    ]
    assigned, slots = {}, [*free]
    for name in sorted(given, key=lambda name: _OPPERF_ORDER.get(name, 1)):
        value = given[name]
        is_unassigned = name not in by_name and (_holds_tensors(value) or name in _OPPERF_ORDER)
        if is_unassigned and free and not _is_misspelt_setting(name, form, framework):
            name = free.pop(0)
        wants_tensor = name in by_name and parameter_kind(by_name[name], framework) == "tensor"
        if wants_tensor and isinstance(value, (list, tuple)) and not is_shape(value):
            raise LeftOut(f"{name} is a tensor, and {value!r:.40} is not a shape of whole numbers")
        assigned[name] = value
    takes_tensors = slots or any(
        parameter_kind(each, framework) == "tensor" for each in form.parameters
    )
    if takes_tensors and not any(map(_holds_tensors, given.values())):
        raise LeftOut("none of the inputs is a tensor; give a shape, such as (1024,)")
    return assigned


def _is_misspelt_setting(name: str, form: Form, framework: Framework) -> bool:
    """Return whether an unknown name resembles a setting's, so that its list is no shape."""
    settings = [
        parameter.name
        for parameter in form.parameters
        if parameter_kind(parameter, framework) not in ("tensor", "tensors")
    ]
    return name in LAYOUT_KEYS or bool(difflib.get_close_matches(name, settings, cutoff=0.8))


def _call_argument(
    name: str, kind: str, default_spec: Tensor, assigned: Mapping[str, Any], framework: Framework
) -> Any:
    """Convert the user's value for the parameter `name` to the JSON form of `proposals.py`.

    A tensor takes its dtype and range of values from `default_spec`, unless it names its own.
    """
    value = assigned[name]
    if kind == "dtype" and isinstance(value, str):
        return {"dtype": value}
    is_list = isinstance(value, (list, tuple))
    try:
        if is_list and (kind == "tensors" or any(map(_is_description, value))):
            items = [value] if is_shape(value) else value
            specs = [_tensor_spec(item, default_spec, assigned, framework) for item in items]
            if not all(specs) and any(isinstance(item, Mapping) for item in items):
                raise LeftOut("it mixes descriptions with other things; describe every tensor")
            return {"tensors": specs} if all(specs) else value
        is_tensor = kind == "tensor" or (kind == "tensors" and isinstance(value, Mapping))
        if is_tensor or _is_description(value):
            spec = _tensor_spec(value, default_spec, assigned, framework)
            return {"tensor": spec} if spec else value
    except LeftOut as reason:
        raise LeftOut(f"the tensor {name}: {reason}") from None
    return value


def _tensor_spec(
    value: Any, default_spec: Tensor, assigned: Mapping[str, Any], framework: Framework
) -> Tensor | None:
    """Return the tensor that a shape or a description stands for, or None for other values."""
    if isinstance(value, Mapping):
        return parse_description(value, default_spec, framework)
    if not is_shape(value):
        return None
    # Indices must be valid in each dimension of the first tensor.
    if default_spec.domain == "index":
        shapes = (each["shape"] if _is_description(each) else each for each in assigned.values())
        default_spec = default_spec._replace(
            bound=[min(next(filter(is_shape, shapes), None) or [1])]
        )
    return default_spec._replace(shape=list(value))
