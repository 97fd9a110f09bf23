"""Builds profiles from sampled stacks. The samples give the shares, and the timing the seconds."""

import itertools
from collections.abc import Iterable, Sequence

from paceline.profiling.origins import Origins, RawFrame
from paceline.profiling.perf import Sample
from paceline.profiling.profiles import WAITING, Frame, Profile, Stack, sum_by_key
from paceline.profiling.py_spy import SampledStack
from paceline.profiling.tools import ToolUnavailable

_INTERPRETER = Frame("native", "the Python interpreter")
_FEWEST_SAMPLES = 10


def _profile_from_counts(counts: Iterable[tuple[Stack, float]], seconds: float) -> Profile:
    """Divide `seconds` among stacks by their sample counts, unless there are too few."""
    profile = Profile(sum_by_key(counts))
    if profile.total < _FEWEST_SAMPLES:
        raise ToolUnavailable("it recorded too few samples")
    return profile.scaled(seconds / profile.total)


def profile_from_py_spy(
    side: int, stacks: Sequence[SampledStack], seconds: float, origins: Origins, whole: bool = False
) -> Profile:
    """Build the profile of a call that takes `seconds`, from py-spy's stacks.

    Time in which the main thread waits for others is divided among their stacks. With `whole`, as
    for a command, everything counts, and not only what the timed loop calls.
    """
    place = origins.stack if whole else origins.timed
    working = [each for each in stacks if not (each.in_main_thread or each.waits_for_threads)]
    total = sum(each.samples for each in working)
    others = [
        (origins.stack(side, _from_first_python_frame(e)), e.samples / total) for e in working
    ]
    counts: list[tuple[Stack, float]] = []
    for each in stacks:
        if each.in_main_thread and (stack := place(side, _from_first_python_frame(each))):
            shares = others if others and each.waits_for_threads else [((), 1.0)]
            counts += (((*stack, *below), share * each.samples) for below, share in shares)
    return _profile_from_counts(counts, seconds)


def _from_first_python_frame(sampled: SampledStack) -> tuple[RawFrame, ...]:
    """Return a sampled stack without the native frames above its first Python function."""
    return tuple(itertools.dropwhile(lambda call: not call.is_python, sampled.calls))


def profile_from_perf(
    side: int, samples: Sequence[Sample], seconds: float, waiting: float, origins: Origins
) -> Profile:
    """Build the profile of a call that takes `seconds`, from perf's samples.

    perf takes no sample while a program waits, so those seconds are given as `waiting`.
    """
    if len(samples) < _FEWEST_SAMPLES and waiting > seconds / 2:
        return Profile({(WAITING,): seconds})
    stacks = sum_by_key(((sample.calls, sample.system), 1) for sample in samples)
    counts = (
        ((*(origins.stack(side, calls) or (_INTERPRETER,)), *system), count)
        for (calls, system), count in stacks.items()
    )
    profile, each = (
        _profile_from_counts(counts, seconds - waiting),
        (seconds - waiting) / len(samples),
    )
    profile.instructions = sum_by_key((s.instruction, each) for s in samples if s.instruction)
    if waiting:
        profile.seconds[(WAITING,)] = waiting
    return profile
