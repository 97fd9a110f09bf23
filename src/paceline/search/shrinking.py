"""Reduces a suspect to its plainest input, and finds out what it needs in order to be slow."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence

from paceline.model.findings import CRASH
from paceline.model.metrics import PEAK_MEMORY
from paceline.search import data_source, trees
from paceline.search.corpus import Corpus
from paceline.search.programs import argument_text
from paceline.search.samples import Measure, Sample, Suspect, typical
from paceline.search.variations import KEEPING_RESULTS, MOST_ELEMENTS, dtypes_for, with_dtype
from paceline.worker.search import nodes
from paceline.worker.search.nodes import Call

_STEP = 4  # between the sizes that are tried
_KEPT_POWER = 0.8  # a plainer input has to keep the ratio to this power
_MARGIN = 1.2  # over the least ratio, so that a plainer input is still confirmed
_SLOW_SECONDS = 0.1  # such a call is shrunk as long as it stays well beyond the least ratio
_QUICK_SECONDS = 0.01  # such a call is measured three times, and any other twice
_LEAST_LENGTH = 8
_MOST_DTYPES = 6
_EXPONENT_RISE = 0.45


class Shrinker:
    """Shrinks one suspect, for as long as `has_time` returns True."""

    def __init__(
        self,
        suspect: Suspect,
        measure: Measure,
        corpus: Corpus,
        least_ratio: float,
        has_time: Callable[[], bool],
    ) -> None:
        self._best, self._metric = suspect.sample, suspect.metric
        self._measure_once, self._corpus, self._has_time = measure, corpus, has_time
        self._least_ratio = least_ratio
        wanted = max(suspect.ratio**_KEPT_POWER, _MARGIN * least_ratio)
        self._kept_ratio = min(wanted, 0.95 * suspect.ratio)
        self._needs: list[str] = []
        self._growth: tuple[float, float] | None = None

    def shrink(self) -> Suspect:
        """Return the suspect on its plainest input, with what it needs and how it grows."""
        size_need = self._reduce_size()
        self._simplify()
        if self._metric != CRASH:
            self._survey_dtypes()
        needs = dict.fromkeys(filter(None, (*self._needs, size_need)))
        return Suspect(self._best, self._metric, tuple(needs), self._growth)

    def _measure(self, call: Call) -> Sample | None:
        """Return a call's sample, or None if it is invalid or there is no time left."""
        if not self._has_time():
            return None
        with_memory = self._metric == PEAK_MEMORY.name
        sample = self._measure_once(call, with_memory)
        if sample.is_valid and not sample.head.is_too_slow:
            repeats = range(1 + (sample.seconds < _QUICK_SECONDS))
            more = [self._measure_once(sample.call, with_memory) for _ in repeats]
            sample = typical([sample, *more])
        return sample if sample.is_valid or (sample.crash and self._metric == CRASH) else None

    def _is_gone(self, sample: Sample) -> bool:
        """Return whether a call is clearly not worse, as opposed to less so."""
        return sample.ratio(self._metric) < math.sqrt(self._least_ratio)

    def _is_as_bad(self, sample: Sample) -> bool:
        is_slow = self._best.head.seconds > _SLOW_SECONDS or self._best.head.is_too_slow
        wanted = min(self._kept_ratio, 4 * self._least_ratio) if is_slow else self._kept_ratio
        if self._best.head.is_too_slow and not sample.head.is_too_slow:
            wanted = self._least_ratio * _MARGIN
        return sample.ratio(self._metric) >= wanted

    def _simplify(self) -> None:
        """Take each simplification that keeps the ratio, and note those that remove it."""
        tried: set[str] = set()
        while self._has_time():
            options = simplifications(self._best.call, self._corpus)
            key, need, call = next(
                (each for each in options if each[0] not in tried), ("", "", None)
            )
            if call is None:
                return
            tried.add(key)
            if sample := self._measure(call):
                if self._is_as_bad(sample):
                    self._best = sample
                elif self._is_gone(sample):
                    self._needs.append(need)

    def _survey_dtypes(self) -> None:
        """Note which types are slow, if there are any that are not."""
        call = self._best.call
        for main in trees.data_of(call)[:1]:
            alike = [each for each in trees.data_of(call) if each.dtype == main.dtype]
            others = [each for each in dict.fromkeys(dtypes_for(call, main)) if each != main.dtype]
            # A type that cannot hold these values would differ in more than the type.
            others = [each for each in others if with_dtype(main, each).high == main.high]
            slow, fine = [main.dtype], []
            for dtype in sorted(others, key=_is_unusual)[:_MOST_DTYPES]:
                convert = functools.partial(with_dtype, dtype=dtype)
                if sample := self._measure(trees.change_data(call, alike, convert)):
                    slow += [dtype] * (sample.ratio(self._metric) >= self._least_ratio)
                    fine += [dtype] * self._is_gone(sample)
            if fine:
                self._needs.insert(0, f"only {_listed(slow, 'and')}, not {_listed(fine, 'or')}")

    def _reduce_size(self) -> str:
        """Shorten each long length for as long as the ratio stays, and say from where it shows."""
        smallest: tuple[Call, int] | None = None
        for length in lengths_of(self._best.call)[:3]:
            start = self._best
            series = {length: start}
            for smaller in _smaller_sizes(length):
                sample = self._measure(trees.resize(start.call, length, smaller))
                if sample is None:
                    break
                series[smaller] = sample
                if self._is_as_bad(sample):
                    self._best = sample
                if sample.ratio(self._metric) < self._least_ratio:
                    least = min(n for n in series if n > smaller)
                    smallest = smallest or (series[least].call, least)
                    break
            if self._growth is None and self._metric != CRASH:
                self._find_growth(start.call, length, series)
        return _describe_size(*smallest, self._best.call) if smallest else ""

    def _find_growth(self, call: Call, length: int, series: dict[int, Sample]) -> None:
        """Compare how the sides grow over the largest sizes that both can finish."""
        ratios = [series[size].ratio(self._metric) for size in sorted(series)]
        if len(ratios) < 2 or max(ratios) < 1.3 * ratios[0]:
            return
        for size in (_STEP * length, _STEP**2 * length):
            top = series[max(series)]
            is_quick = top.head.seconds < _SLOW_SECONDS / (1 if size == _STEP * length else 20)
            if is_quick and trees.element_count(top.call) < MOST_ELEMENTS:
                larger = self._measure(trees.resize(call, length, size))
                series = series | ({size: larger} if larger else {})
        rows = [
            (max(size, trees.element_count(each.call)), *each.value(self._metric))
            for size, each in sorted(series.items())
            if not each.head.is_too_slow
        ]
        self._growth = changed_growth(rows[-3:])


def changed_growth(rows: Sequence[Sequence[float]]) -> tuple[float, float] | None:
    """Return base's and head's exponents if they differ, from three rows of size, base and head.

    The last two rows give the exponents, and the first shows whether head merely made one step. A
    fixed overhead makes linear work look sublinear, so base counts as linear unless it is flat.
    """
    if len(rows) < 3 or min(map(min, rows)) <= 0 or len({row[0] for row in rows}) < 3:
        return None

    def exponent(small: Sequence[float], large: Sequence[float], side: int) -> float:
        return math.log(large[side] / small[side]) / math.log(large[0] / small[0])

    base, head = (exponent(rows[1], rows[2], side) for side in (1, 2))
    usual = 0.2 if base < 0.15 else max(base, 1)
    has_risen_before = exponent(rows[0], rows[1], 2) > exponent(rows[0], rows[1], 1) + 0.15
    if head < usual + _EXPONENT_RISE or not has_risen_before:
        return None
    return round(max(base, 0), 1), round(head, 1)


def lengths_of(call: Call) -> list[int]:
    """Return a call's lengths and numbers that may be worth reducing, the largest first."""
    lengths = {length for data in trees.data_of(call) for length in data.shape}
    return sorted(
        (n for n in {*lengths, *trees.numbers_of(call)} if n > _LEAST_LENGTH), reverse=True
    )


def _smaller_sizes(length: int) -> list[int]:
    """Return round sizes below a length, in steps of about three, the largest first."""
    rounded = (factor * 10**power for power in range(7, -1, -1) for factor in (3, 1))
    return [size for size in rounded if 3 <= size <= length / 2]


def _describe_size(smallest: Call, length: int, final: Call) -> str:
    """Say from which size a call is worse. Its other lengths may have been shortened since."""
    if not any(length in data.shape for data in trees.data_of(smallest)):
        return f"from a size of {length:,}"
    return f"from {min(map(trees.element_count, (smallest, final))):,} elements"


def simplifications(call: Call, corpus: Corpus) -> Iterator[tuple[str, str, Call]]:
    """Yield plainer calls, each with a key and with what the call needs if that one is not slow."""
    if call.finish == KEEPING_RESULTS:
        yield "results", "many results that are kept", call._replace(finish="{}")
    for _, node in trees.parts(call.node):
        plain = corpus.parameters(node.name).get(nodes.CALLEE) if node.kind == nodes.CALL else None
        if plain and node.children[0] != plain[0]:
            simpler = trees.with_argument(node, nodes.CALLEE, plain[0])
            need = f"to run {node.children[0].name.replace('_', ' ')}"
            yield "context", need, trees.substitute(call, node, simpler)
        for name in trees.keywords_of(node):
            value = trees.arguments_of(node).get(name)
            if (
                value
                and not trees.is_protected(name, value)
                and not (call.is_operator and value.data)
            ):
                simpler = trees.with_argument(node, name, None)
                yield (
                    f"{node.name} {name}",
                    f"{name}={argument_text(value)}",
                    trees.substitute(call, node, simpler),
                )
        for step in node.children[1:] if node.kind == nodes.STEPS else ():
            rest = tuple(each for each in node.children if each is not step)
            simpler = node._replace(children=rest) if len(rest) > 1 else rest[0]
            yield f"step {hash(step)}", "", trees.substitute(call, node, simpler)
        if node.kind == nodes.EXPRESSION and node.children[-1].kind == nodes.SIZE:
            yield (
                f"repeat {node.text}",
                "many items",
                trees.substitute(call, node, node.children[0]),
            )
    all_data = [
        each for each in trees.data_of(call) if not data_source.is_as_recorded(each) or each.layout
    ]
    for field, plainest in (("layout", ""), ("order", ""), ("values", nodes.RANDOM)):
        for kind in dict.fromkeys(getattr(each, field) for each in all_data):
            if kind in data_source.DESCRIPTIONS:
                chosen = [each for each in all_data if getattr(each, field) == kind]
                plainer = trees.change_data(call, chosen, lambda d: d._replace(**{field: plainest}))  # type: ignore[arg-type]  # noqa: B023
                yield kind, data_source.DESCRIPTIONS[kind], plainer
    for main in [
        each for each in all_data[:1] if len(each.shape) > 1 and data_source.is_array(each)
    ]:
        alike = [each for each in all_data if each.shape == main.shape]
        flat = trees.change_data(
            call,
            alike,
            lambda d: d._replace(
                shape=(math.prod(d.shape),), layout=d.layout.replace("fortran", "")
            ),
        )
        yield "shape", f"{len(main.shape)} dimensions", flat


def _is_unusual(dtype: str) -> bool:
    return dtype not in ("float64", "float32", "int64", "int32", "complex128", "uint8", "str")


def _listed(names: Sequence[str], conjunction: str) -> str:
    return f" {conjunction} ".join(filter(None, (", ".join(names[:-1]), names[-1])))


def cause_of(profiles: Sequence[dict[str, float]]) -> str:
    """Return the innermost function that holds most of the extra time, by two sides' profiles."""
    if len(profiles) < 2 or not all(profiles):
        return ""
    base, head = profiles
    extra = max(head.values()) - max(base.values())
    holders = [name for name, seconds in head.items() if seconds - base.get(name, 0) >= 0.6 * extra]
    return min(holders, key=head.__getitem__, default="") if extra > 0 else ""
