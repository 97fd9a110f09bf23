"""The suite of a framework's operators: finds inputs that each accepts, and sets up its cases."""

from __future__ import annotations

import functools
import json
import re
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from paceline.suites.families import CORE_OPERATORS, EXTRA_INPUTS, MODEL_OPERATORS
from paceline.suites.framework import Form, Framework, LeftOut, Work
from paceline.suites.given_inputs import candidate_calls
from paceline.suites.proposals import (
    Proposal,
    find_family,
    materialise,
    proposals,
    proposed_arguments,
    recipe_arguments,
    tensor_specs,
)
from paceline.worker.definition import TIERS

FORWARD, BACKWARD = "forward", "backward"
VARIANTS = {
    "tiny": "pr",
    "medium": "pr",
    "large": "nightly",
    "broadcast": "nightly",
    "strided": "nightly",
    "huge": "weekly",
}
_MAX_TRIES = 150
_MAX_REASON_LENGTH = 160


class UnsuitableInputs(Exception):
    """The operator ran, but its outputs show that these inputs are not worth timing."""


def set_up_call(
    framework: Framework, name: str, form: Form, arguments: Mapping[str, Any], direction: str
) -> Work:
    """Create the tensors that `arguments` describe, and set up the forward or backward call."""
    make = framework.forward if direction == FORWARD else framework.backward
    return make(name, form, materialise(arguments, framework))


def try_call(
    framework: Framework, name: str, form: Form, arguments: Mapping[str, Any], direction: str
) -> Work:
    """Set up a call and make it once, to check that it is worth timing.

    Raises `UnsuitableInputs`, `LeftOut`, or whatever the operator raises.
    """
    values = materialise(arguments, framework)
    work = (framework.forward if direction == FORWARD else framework.backward)(name, form, values)
    result = work.call()
    if isinstance(result, bool) and re.search("close|equ", name):  # a comparison of whole tensors
        return work
    summary = framework.summarise(result, values)
    if not summary.elements:
        raise UnsuitableInputs("it returns no tensor, or an empty one")
    if not summary.finite:
        raise UnsuitableInputs("its outputs are not finite")
    if summary.views and direction == FORWARD:
        raise UnsuitableInputs("it returns its input or a view of it, and so does no work")
    return work


def has_backward(framework: Framework) -> bool:
    """Return whether the adapter can time gradients."""
    return type(framework).backward is not Framework.backward


def describe_error(error: BaseException) -> str:
    """Return an exception as one short line, to give as the reason for leaving a case out."""
    text = " ".join(str(error).split())[:_MAX_REASON_LENGTH]
    return (
        text
        if isinstance(error, (UnsuitableInputs, LeftOut))
        else f"{type(error).__name__}: {text}"
    )


def first_working_call(
    framework: Framework, name: str, calls: Iterable[tuple[Form, Mapping[str, Any]]], direction: str
) -> tuple[Form, Mapping[str, Any]]:
    """Return the first of `calls` that runs, or raise `LeftOut` with the likeliest cause."""
    causes: list[str] = []
    for form, arguments in calls:
        try:
            try_call(framework, name, form, arguments, direction)
            return form, arguments
        except UnsuitableInputs as error:
            if "finite" not in str(error):  # the user may well want to time a view
                return form, arguments
            causes.insert(0, describe_error(error))
        except Exception as error:
            causes.append(describe_error(error))
    raise LeftOut(causes[0] if causes else "a tensor that it needs is not among the inputs")


def _is_among(pattern: str, operator: str) -> bool:
    return bool(re.fullmatch(pattern, operator.rpartition(".")[2].lower()))


class OperatorSuite:
    """The `ops` suite of one framework."""

    level = "operator"

    def __init__(self, framework: Framework, settings: Mapping[str, Any]) -> None:
        self._framework, self._dtype = framework, settings["dtype"]
        self._names = functools.lru_cache(maxsize=1)(lambda: set(framework.operators()))
        self._inputs: Mapping[str, Sequence[Mapping[str, Any]]] = settings["inputs"]

    def subjects(self, tier: str) -> dict[str, str]:
        """Return each operator's name, mapped to the last part of its benchmark's name."""
        return {name: name for name in sorted(self._names())}

    def derive(self, name: str, tier: str, probe: bool) -> Iterator[dict[str, Any]]:
        """Yield an operator's cases, and `{"left_out": reason}` for each that cannot be made.

        Only calling the operator shows which inputs it accepts, so `probe` is ignored.
        """
        try:
            if name in self._inputs:
                yield from self._configured_cases(name, self._framework.forms(name))
                return
            found = self.find_proposal(name)
        except LeftOut as reason:
            yield {"left_out": str(reason)}
            return
        yield from self._variant_cases(name, found, FORWARD, tier)
        yield from self._extra_cases(name, found)
        if has_backward(self._framework):
            # Use the same call, and another range of values only if the gradient is not finite.
            similar = [found._replace(domain=each) for each in (found.domain, "unit", "above")]
            try:
                found = self._first_working_proposal(
                    name, similar if "complex" not in found.domain else [found], BACKWARD
                )
            except LeftOut as reason:
                yield {"left_out": str(reason), "part": BACKWARD}
            else:
                yield from self._variant_cases(name, found, BACKWARD, tier)

    def find_proposal(self, name: str) -> Proposal:
        """Return the first way to call an operator that works, or raise `LeftOut`."""
        forms, family = self._framework.forms(name), find_family(name, self._framework)
        candidates = proposals(name, forms, family, self._dtype)
        return self._first_working_proposal(name, candidates, FORWARD)

    def _first_working_proposal(
        self, name: str, candidates: Iterable[Proposal], direction: str
    ) -> Proposal:
        """Return the first candidate that runs at medium size, or raise `LeftOut`."""
        tried: set[str] = set()
        cause = unsuitable = None
        for proposal in candidates:
            arguments = proposed_arguments(proposal, "medium", self._dtype, self._framework)
            key = json.dumps([proposal.form.name, arguments], default=str)
            if arguments is None or key in tried:
                continue
            tried.add(key)
            try:
                try_call(self._framework, name, proposal.form, arguments, direction)
                return proposal
            except LeftOut:
                raise
            except UnsuitableInputs as error:
                unsuitable = unsuitable or describe_error(error)
                # Other inputs might force a copy, but the operator's usual job is to make a view.
                if "view" in str(error):
                    break
            except Exception as error:
                cause = cause or describe_error(error)
            if len(tried) >= _MAX_TRIES:
                break
        if unsuitable or direction == BACKWARD:
            raise LeftOut(unsuitable or cause)
        if cause is None:
            raise LeftOut("it needs an argument that has no default input")
        raise LeftOut(f"it took none of the default inputs ({cause})")

    def _variant_cases(
        self, name: str, found: Proposal, direction: str, tier: str
    ) -> Iterator[dict[str, Any]]:
        """Yield a case for each size and layout of a working proposal, up to `tier`."""
        is_core, is_in_models = (
            _is_among(each, name) for each in (CORE_OPERATORS, MODEL_OPERATORS)
        )
        seen = []
        for variant, variant_tier in VARIANTS.items():
            if (is_core and variant_tier == "nightly") or (is_in_models and variant == "large"):
                variant_tier = "pr" if direction == FORWARD else variant_tier
            elif (variant, direction) == ("tiny", BACKWARD):
                # This would mostly time the gradient engine, which all operators share.
                variant_tier = "nightly"
            possible = variant != "strided" or self._framework.has_strides
            if not possible or TIERS.index(variant_tier) > TIERS.index(tier):
                continue
            arguments = proposed_arguments(found, variant, self._dtype, self._framework)
            if arguments is None or arguments in seen:
                continue
            seen.append(arguments)
            try:
                if variant != "medium":  # the medium call has just been tried
                    try_call(self._framework, name, found.form, arguments, direction)
            except Exception as error:
                # Most operators do not broadcast, so that is not reported.
                if variant != "broadcast":
                    yield {"left_out": describe_error(error), "part": f"{direction}, {variant}"}
                continue
            yield self._describe_case(name, found.form, arguments, direction, variant, variant_tier)

    def _extra_cases(self, name: str, found: Proposal) -> Iterator[dict[str, Any]]:
        """Yield a forward case for each of the extra inputs that is meant for it and works."""
        for variant, family in EXTRA_INPUTS.items():
            has_other_dtype = ":int" in family.templates[0] and self._dtype != "float32"
            if has_other_dtype or not _is_among(family.names, name):
                continue
            proposal = found._replace(template=family.templates[0], family=family)
            arguments = proposed_arguments(proposal, "medium", self._dtype, self._framework) or {}
            try:
                try_call(self._framework, name, found.form, arguments, FORWARD)
            except Exception:  # its usual inputs are measured, so this is not reported
                continue
            yield self._describe_case(name, found.form, arguments, FORWARD, variant, "pr")

    def _configured_cases(self, name: str, forms: Sequence[Form]) -> Iterator[dict[str, Any]]:
        """Yield the cases for the inputs that the config gives an operator."""
        for number, entry in enumerate(self._inputs[name], start=1):
            given = {key: value for key, value in entry.items() if key != "name"}
            # Without a name, its arguments make one, so that reordering entries renames nothing.
            checksum = zlib.crc32(json.dumps(given, sort_keys=True).encode())
            variant = entry.get("name", f"given-{checksum:08x}")
            for direction in (FORWARD, BACKWARD)[: 1 + has_backward(self._framework)]:
                try:
                    calls = candidate_calls(given, name, forms, self._dtype, self._framework)
                    form, arguments = first_working_call(self._framework, name, calls, direction)
                except LeftOut as reason:
                    if direction == FORWARD:
                        yield {"refused": f"entry {number} of the inputs for {name}: {reason}"}
                        break
                    yield {"left_out": str(reason), "part": direction}
                else:
                    yield self._describe_case(name, form, arguments, direction, variant, "pr")

    def _describe_case(
        self,
        name: str,
        form: Form,
        arguments: Mapping[str, Any],
        direction: str,
        variant: str,
        tier: str,
    ) -> dict[str, Any]:
        """Return a case's params and tier, and the recipe from which any worker sets it up."""
        specs = tensor_specs(arguments)
        dtypes = [spec.dtype for spec in specs]
        return {
            "params": {
                "pass": direction,
                "inputs": variant,
                "shapes": "+".join("x".join(map(str, spec.shape)) or "1" for spec in specs),
                "dtype": self._dtype if self._dtype in dtypes or not specs else dtypes[0],
            },
            "tier": tier,
            "steady": True,
            "recipe": {
                "operator": name,
                "form": form.name,
                "arguments": recipe_arguments(arguments),
                "pass": direction,
            },
        }

    def build(self, recipe: Mapping[str, Any]) -> Work:
        """Set up the case that `recipe` describes, or raise `LeftOut` if this side lacks it."""
        name = recipe["operator"]
        if name not in self._names():
            raise LeftOut("this side does not have it")
        forms = {form.name: form for form in self._framework.forms(name)}
        if recipe["form"] not in forms:
            raise LeftOut(f"it has no form {recipe['form']}")
        return set_up_call(
            self._framework, name, forms[recipe["form"]], recipe["arguments"], recipe["pass"]
        )
