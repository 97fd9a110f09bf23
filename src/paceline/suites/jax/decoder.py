"""The built-in decoder in JAX, with a cache of fixed size that each step updates in place."""

from __future__ import annotations

import functools
from time import perf_counter
from typing import Any, Callable

import jax
import jax.numpy as jnp
import numpy as np

from paceline.suites import decoder
from paceline.suites.decoder import EPSILON, HEAD_WIDTH, HEADS, LAYERS, Decoder
from paceline.suites.framework import Framework, Work
from paceline.suites.generation import Generation
from paceline.suites.jax.compiling import precision_context


def _step(weights: dict[str, Any], tokens: Any, start: Any, cache: Any) -> tuple[Any, Any, Any]:
    """Return the scores of the next token, the likeliest one, and the cache with `tokens` in it."""
    batch, count = tokens.shape

    def linear(name: str, x: Any) -> Any:
        return x @ weights[f"{name}.weight"] + weights[f"{name}.bias"]

    def norm(name: str, x: Any) -> Any:
        x = (x - x.mean(-1, keepdims=True)) * jax.lax.rsqrt(x.var(-1, keepdims=True) + EPSILON)
        return x * weights[f"{name}.weight"] + weights[f"{name}.bias"]

    positions, updated = start + jnp.arange(count), []
    is_seen = jnp.arange(cache[0][0].shape[1]) <= positions[:, None]
    x = weights["tokens"][tokens] + weights["positions"][positions]
    for layer, past in enumerate(cache):
        mixed = linear(f"{layer}.attention_in", norm(f"{layer}.attention_norm", x))
        query, *new = jnp.moveaxis(mixed.reshape(batch, count, 3, HEADS, HEAD_WIDTH), 2, 0)
        key, value = (
            jax.lax.dynamic_update_slice_in_dim(*each, start, 1) for each in zip(past, new)
        )
        updated.append((key, value))
        scores = jnp.einsum("bqhw,bkhw->bhqk", query, key) * HEAD_WIDTH**-0.5
        shares = jax.nn.softmax(jnp.where(is_seen, scores, -jnp.inf))
        mixed = jnp.einsum("bhqk,bkhw->bqhw", shares, value).reshape(x.shape)
        x = x + linear(f"{layer}.attention_out", mixed)
        hidden = linear(f"{layer}.hidden_in", norm(f"{layer}.hidden_norm", x))
        x = x + linear(f"{layer}.hidden_out", jax.nn.gelu(hidden, approximate=False))
    logits = norm("norm", x[:, -1]) @ weights["tokens"].T
    return logits, logits.argmax(-1), updated


def _read_prompt(capacity: int, weights: dict[str, Any], tokens: Any) -> tuple[Any, Any, Any]:
    """Make the first step, with an empty cache for `capacity` positions."""
    empty = jnp.zeros((len(tokens), capacity, HEADS, HEAD_WIDTH), weights["tokens"].dtype)
    return _step(weights, tokens, 0, [(empty, empty)] * LAYERS)


def build(framework: Framework, size: Decoder) -> Work:
    """Compile both steps, and return a call that reads the prompt and then generates."""
    arrays, sequence = decoder.numpy_weights(size.dtype), np.array(size.sequence(), np.int32)
    weights = {name: framework.from_numpy(array) for name, array in arrays.items()}
    prompt = framework.from_numpy(sequence[:, : size.length])
    later = [
        (framework.from_numpy(sequence[:, n : n + 1]), framework.from_numpy(np.array(n, np.int32)))
        for n in range(size.length, sequence.shape[1])
    ]
    began = perf_counter()
    with precision_context([weights["tokens"]]):
        # New functions each time keep JAX's caches from hiding the compile time.
        first = jax.jit(functools.partial(_read_prompt, sequence.shape[1]))
        first = first.lower(weights, prompt).compile()
        step = jax.jit(functools.partial(_step), donate_argnums=3)
        step = step.lower(weights, *later[0], first(weights, prompt)[2]).compile()
    seconds = perf_counter() - began

    def generate(count: int, on_token: Callable[[], None]) -> Any:
        first_scores, token, cache = first(weights, prompt)
        scores = first_scores
        token.block_until_ready()
        on_token()
        for tokens, position in later[: count - 1]:
            scores, token, cache = step(weights, tokens, position, cache)
            token.block_until_ready()
            on_token()
        return [first_scores, scores]

    generation = Generation(generate, size.new_tokens)
    generation.compiled = first  # type: ignore[attr-defined]  # its plan has the cache's memory
    return Work(generation, seconds, generation=generation)
