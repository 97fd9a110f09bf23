"""The built-in decoder in PyTorch, with a cache that grows by one position at each step."""

from __future__ import annotations

import math
from typing import Any, Callable

import torch
from torch.nn import functional

from paceline.suites import decoder
from paceline.suites.decoder import EPSILON, HEAD_WIDTH, HEADS, LAYERS, WIDTH, Decoder
from paceline.suites.framework import Work
from paceline.suites.generation import Generation
from paceline.suites.torch.tensors import torch_dtype


def seeded_weights(ctx: str, dtype: str) -> dict[str, Any]:
    """Return the decoder's weights on the device."""
    numbers, weights = torch.tensor(decoder.block(), dtype=torch.float64), {}
    for name, each in decoder.weights().items():
        block = (numbers.roll(-each.offset) * each.scale + each.centre).to(torch_dtype(dtype))
        count = math.prod(each.shape)
        weights[name] = (
            block.repeat(count // len(block) + 1)[:count].view(each.shape).to(ctx, copy=True)
        )
    return weights


def step(weights: dict[str, Any], tokens: Any, cache: list[Any]) -> Any:
    """Return the scores of the next token, after a prompt or one more token. `cache` is updated."""
    (batch, count), start = tokens.shape, cache[0][0].shape[2] if cache else 0

    def linear(name: str, x: Any) -> Any:
        return functional.linear(x, weights[f"{name}.weight"].T, weights[f"{name}.bias"])

    def norm(name: str, x: Any) -> Any:
        scale, shift = weights[f"{name}.weight"], weights[f"{name}.bias"]
        return functional.layer_norm(x, (WIDTH,), scale, shift, EPSILON)

    x = (
        functional.embedding(tokens, weights["tokens"])
        + weights["positions"][start : start + count]
    )
    for layer in range(LAYERS):
        mixed = linear(f"{layer}.attention_in", norm(f"{layer}.attention_norm", x))
        query, key, value = mixed.view(batch, count, 3, HEADS, HEAD_WIDTH).permute(2, 0, 3, 1, 4)
        if start:
            key, value = (torch.cat(each, 2) for each in zip(cache[layer], (key, value)))
        cache[layer : layer + 1] = [(key, value)]
        mixed = functional.scaled_dot_product_attention(query, key, value, is_causal=not start)
        x = x + linear(f"{layer}.attention_out", mixed.transpose(1, 2).flatten(2))
        hidden = functional.gelu(linear(f"{layer}.hidden_in", norm(f"{layer}.hidden_norm", x)))
        x = x + linear(f"{layer}.hidden_out", hidden)
    return functional.linear(norm("norm", x[:, -1]), weights["tokens"])


def build(ctx: str, wrap: Callable[[Any], Any], size: Decoder) -> Work:
    """Set up a call that reads the prompt, and then generates token after token.

    `wrap` may compile the step.
    """
    weights, sequence = seeded_weights(ctx, size.dtype), torch.tensor(size.sequence(), device=ctx)
    inputs = sequence.split([size.length, *[1] * size.new_tokens], dim=1)
    next_scores = wrap(step)

    def generate(count: int, on_token: Callable[[], None]) -> Any:
        cache: list[Any] = []
        scores: list[Any] = []
        with torch.inference_mode():
            for tokens in inputs[:count]:
                scores = [*scores[:1], next_scores(weights, tokens, cache)]
                scores[-1].argmax(-1).tolist()  # waits for the device, as a service would
                on_token()
        return scores

    generation = Generation(generate, size.new_tokens)
    return Work(generation, generation=generation)
