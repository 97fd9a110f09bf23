"""A rough measurement of one call on both sides, and what it suggests."""

from collections.abc import Callable, Sequence

from msgspec import Struct, structs

from paceline.model.findings import CRASH
from paceline.model.metrics import PEAK_MEMORY, TIME
from paceline.worker.search.nodes import Call
from paceline.worker.search.timing import Timing

# These are added to both sides, so that a tiny difference gives a ratio near one.
_SECONDS_OF_NOISE, _BYTES_OF_NOISE = 3e-7, 2**20


class Sample(Struct, frozen=True):
    """What came of one call. Head is not tried if the call fails on base."""

    call: Call
    base: Timing
    head: Timing = Timing(error="not tried")
    crash: str = ""  # how head died, or that it ran out of memory

    @property
    def is_valid(self) -> bool:
        """Whether the call works on both sides."""
        return not (self.base.error or self.base.is_too_slow or self.head.error)

    @property
    def seconds(self) -> float:
        """Roughly what it costs to make the input and the call once on each side."""
        return sum(each.seconds + each.set_up_seconds for each in (self.base, self.head))

    def ratio(self, metric: str) -> float:
        """Return head's value of a metric over base's. For a crash it is 1,000 or 1."""
        if metric == CRASH:
            return 1000.0 if self.crash else 1.0
        if not self.is_valid:
            return 1.0
        if metric == PEAK_MEMORY.name:
            return (self.head.peak + _BYTES_OF_NOISE) / (self.base.peak + _BYTES_OF_NOISE)
        return (self.head.seconds + _SECONDS_OF_NOISE) / (self.base.seconds + _SECONDS_OF_NOISE)

    def value(self, metric: str) -> tuple[float, float]:
        """Return base's and head's bytes for memory, and their seconds for any other metric."""
        if metric == PEAK_MEMORY.name:
            return self.base.peak, self.head.peak
        return self.base.seconds, self.head.seconds

    @property
    def worst_ratio(self) -> float:
        return max(self.ratio(TIME.name), self.ratio(PEAK_MEMORY.name))


def typical(samples: Sequence[Sample]) -> Sample:
    """Return the sample with the middle ratio, or the lower of two, and each side's least peak.

    A machine's speed changes within milliseconds, so only times from one sample are compared.
    """
    if invalid := [each for each in samples if not each.is_valid]:
        return invalid[0]
    middle = sorted(samples, key=lambda each: each.ratio(TIME.name))[(len(samples) - 1) // 2]
    base = middle.base._replace(peak=min(each.base.peak for each in samples))
    head = middle.head._replace(peak=min(each.head.peak for each in samples))
    return structs.replace(middle, base=base, head=head)


class Suspect(Struct, frozen=True):
    """A call that looked worse on head several times, and has yet to be confirmed."""

    sample: Sample
    metric: str
    needs: tuple[str, ...] = ()  # without which it is no worse
    growth: tuple[float, float] | None = None  # base's and head's exponents, if they differ
    cause: str = ""  # the function in which the extra time is spent

    @property
    def ratio(self) -> float:
        return self.sample.ratio(self.metric)


Measure = Callable[[Call, bool], Sample]  # the flag asks for the peak memory too
