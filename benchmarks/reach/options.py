"""The options that scenarios share."""

from collections.abc import Callable
from typing import Any

import click

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


def noise_and_seed(*, noisy: bool = True) -> Decorator:
    noise = click.option("--noise/--no-noise", "noisy", default=noisy, help="Add noisy neighbours.")
    seed = click.option("--seed", default=0, help="Seeds the noise and the edits.")
    return lambda command: noise(seed(command))


def rounds(default: int, meaning: str) -> Decorator:
    return click.option("--rounds", default=default, type=click.IntRange(min=1), help=meaning)


def comparisons(kind: str, default: int) -> Decorator:
    meaning = f"Comparisons of a {kind} change."
    return click.option(f"--{kind}", default=default, type=click.IntRange(min=0), help=meaning)
