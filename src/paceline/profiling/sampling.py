"""From a sampler's stacks to a profile. They give shares, and the timing gives the seconds."""

import itertools
from collections.abc import Iterable, Sequence

from paceline.profiling.origins import Origins, RawFrame
from paceline.profiling.perf import Sample
from paceline.profiling.profiles import WAITING, Frame, Profile, Stack, sum_by_key
from paceline.profiling.programs import Unavailable
from paceline.profiling.py_spy import SampledStack

_INTERPRETER = Frame("native", "the Python interpreter")
_FEWEST = 10


def _of_counts(counts: Iterable[tuple[Stack, float]], seconds: float) -> Profile:
    profile = Profile(sum_by_key(counts))
    if profile.total < _FEWEST:
        raise Unavailable("it took too few samples")
    return profile.scaled(seconds / profile.total)


def of_py_spy(
    side: int, stacks: Sequence[SampledStack], seconds: float, origins: Origins, whole: bool = False
) -> Profile:
    """`whole` is for a command, where all counts and not only what the timed loop calls."""
    place = origins.stack if whole else origins.timed
    working = [each for each in stacks if not (each.in_main_thread or each.waits_for_threads)]
    total = sum(each.samples for each in working)
    others = [(origins.stack(side, _from_python(e)), e.samples / total) for e in working]
    counts: list[tuple[Stack, float]] = []
    for each in stacks:
        if each.in_main_thread and (stack := place(side, _from_python(each))):
            shares = others if others and each.waits_for_threads else [((), 1.0)]
            counts += (((*stack, *below), share * each.samples) for below, share in shares)
    return _of_counts(counts, seconds)


def _from_python(sampled: SampledStack) -> tuple[RawFrame, ...]:
    return tuple(itertools.dropwhile(lambda call: not call.is_python, sampled.calls))


def of_perf(
    side: int, samples: Sequence[Sample], seconds: float, waiting: float, origins: Origins
) -> Profile:
    """perf sees no sample while a program waits, so that part of `seconds` is given."""
    if len(samples) < _FEWEST and waiting > seconds / 2:
        return Profile({(WAITING,): seconds})
    stacks = sum_by_key((sample.calls, 1) for sample in samples)
    counts = ((origins.stack(side, calls) or (_INTERPRETER,), n) for calls, n in stacks.items())
    profile, each = _of_counts(counts, seconds - waiting), (seconds - waiting) / len(samples)
    profile.instructions = sum_by_key((s.instruction, each) for s in samples if s.instruction)
    if waiting:
        profile.seconds[(WAITING,)] = waiting
    return profile
