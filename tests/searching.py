"""Calls to start a search from, and a simulated pair that gives them planted costs."""

import math
import random

from paceline.search import trees
from paceline.search.corpus import Corpus, Recorded
from paceline.search.samples import Sample
from paceline.search.screening import Effort, Screening
from paceline.search.variations import Variations
from paceline.worker.search import nodes
from paceline.worker.search.nodes import Call, Data, Node
from paceline.worker.search.timing import Timing


def array(*shape, container=nodes.NUMPY, dtype="float64", **fields):
    return Node(nodes.DATA, data=Data(container, shape, dtype, **fields))


def seed(function, *arguments, **keywords):
    return Call(function, nodes.call(nodes.named(function), arguments, keywords, function))


def corpus_of(*seeds, **choices):
    corpus = Corpus()
    values = {name: list(map(nodes.literal, each)) for name, each in choices.items()}
    corpus.add(Recorded(list(seeds), options={each.function: values for each in seeds}))
    return corpus


class SimulatedPair:
    """Base takes 10 ns an element. `slowdown` gives head's factor from a call and its data."""

    def __init__(self, slowdown, noise=0.0):
        self._slowdown, self._noise, self._rng = slowdown, noise, random.Random(1)
        self.now, self.measured = 0.0, []

    def measure(self, call, with_memory=False):
        data = trees.data_of(call)[0]
        seconds = 1e-6 + 1e-8 * math.prod(data.shape)
        base, head = (
            seconds * factor * (1 + (self._rng.random() < self._noise))
            for factor in (1, self._slowdown(call, data))
        )
        self.now += 1e-3 + base + min(head, 2)
        self.measured.append(call)
        return Sample(call, Timing(base), Timing(min(head, 2), is_too_slow=head > 2))

    def screen(self, corpus, seconds):
        rng = random.Random(0)
        seeds = [each for known in corpus.seeds.values() for each in known]
        screening = Screening(
            seeds, {}, Variations(corpus, rng), 1.5, Effort(10**6, 60), rng, lambda: self.now
        )
        screening.run(self.measure, lambda: None, lambda _: self.now < seconds)
        return screening.suspects()
