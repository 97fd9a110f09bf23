"""Generates tokens with an ONNX decoder, whose cache is named as in Hugging Face's exports."""

from __future__ import annotations

import re
from typing import Any, Callable

import numpy as np
import onnxruntime

from paceline.suites.generation import Generation, seeded_tokens

PAST, PRESENT = "past_key_values.", "present."
_OTHER_INPUTS = {"input_ids", "attention_mask", "position_ids", "use_cache_branch"}
_FEWEST_TOKENS = 100  # that a vocabulary is taken to have, if the file does not say


def element_type(declared: Any) -> str | None:
    """Return NumPy's name for the type of a session's input, or None if it is no such tensor."""
    found = re.fullmatch(r"tensor\((float|double|float16|bool|u?int\d+)\)", declared.type)
    return {"float": "float32", "double": "float64"}.get(found[1], found[1]) if found else None


def is_decoder(session: Any) -> bool:
    """Return whether a session takes only tokens and a cache, and returns logits and the cache."""
    inputs = {each.name for each in session.get_inputs()}
    outputs = {each.name for each in session.get_outputs()}
    cache = {name for name in inputs if name.startswith(PAST)}
    return (
        bool(cache)
        and {"input_ids"} <= inputs - cache <= _OTHER_INPUTS
        and {"logits", *(name.replace(PAST, PRESENT) for name in cache)} <= outputs
    )


def generation(
    session: Any, batch: int, length: int, new_tokens: int, device: int | None
) -> Generation:
    """Return a call that reads a seeded prompt and then decodes, one seeded token after another."""
    declared = {each.name: each for each in session.get_inputs()}
    types = {name: element_type(each) for name, each in declared.items()}
    size = next(each for each in session.get_outputs() if each.name == "logits").shape[-1]
    size = size if isinstance(size, int) else _FEWEST_TOKENS
    sequence = np.array(seeded_tokens(batch, length + new_tokens, size, 0))
    empty = {
        name: np.zeros(
            [batch, *(n if isinstance(n, int) else 0 for n in each.shape[1:])], types[name]
        )
        for name, each in declared.items()
        if name.startswith(PAST)
    }
    outputs = ["logits", *(name.replace(PAST, PRESENT) for name in empty)]

    def feeds_for(start: int, end: int) -> dict[str, Any]:
        offered = {
            "input_ids": sequence[:, start:end],
            "attention_mask": np.ones((batch, end)),
            "position_ids": np.tile(np.arange(start, end), (batch, 1)),
            "use_cache_branch": np.array([start > 0]),
        }
        return {name: offered[name].astype(types[name]) for name in offered.keys() & types.keys()}

    steps = [feeds_for(0, length), *(feeds_for(n, n + 1) for n in range(length, sequence.shape[1]))]

    def generate(tokens: int, on_token: Callable[[], None]) -> Any:
        cache = empty
        scores: list[Any] = []
        for feeds in steps[:tokens]:
            logits, *present = _run(session, outputs, {**feeds, **cache}, device)
            cache = dict(zip(empty, present))
            scores = [*scores[:1], logits[:, -1]]  # the first token's and the latest one's
            scores[-1].argmax(-1)  # a real decoder's work, though the next token is a given one
            on_token()
        return scores

    return Generation(generate, new_tokens)


def _run(session: Any, outputs: list[str], feeds: dict[str, Any], device: int | None) -> list[Any]:
    """Run one step. On a GPU, only the first output is copied back, and the cache stays there."""
    if device is None:
        return list(session.run(outputs, feeds))
    binding = session.io_binding()
    for name, value in feeds.items():
        is_on_device = isinstance(value, onnxruntime.OrtValue)
        (binding.bind_ortvalue_input if is_on_device else binding.bind_cpu_input)(name, value)
    binding.bind_output(outputs[0], "cpu")
    for name in outputs[1:]:
        binding.bind_output(name, "cuda", device)
    session.run_with_iobinding(binding)
    binding.synchronize_outputs()
    logits, *present = binding.get_outputs()
    return [logits.numpy(), *present]
