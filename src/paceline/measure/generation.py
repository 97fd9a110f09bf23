"""Measures the time to a model's first token and for each later one, while its calls are timed."""

import math
import time
from collections.abc import Sequence

from paceline.measure.readings import Cores, ReadingRequest
from paceline.model.metrics import (
    TAIL_TIME_PER_TOKEN,
    TAIL_TIME_TO_FIRST_TOKEN,
    TIME_PER_TOKEN,
    TIME_TO_FIRST_TOKEN,
    Metric,
)
from paceline.stats.paired import tokens
from paceline.stats.paired.calibration import TimingPlan
from paceline.suites.generation import Times
from paceline.system.worker_process import Worker

_LATER_TOKENS = 100  # of which five lie beyond the 95th percentile
_MOST_SECONDS = 30.0  # of one reading, for the first tokens that its calls have not given


def calls_for_tail(new_tokens: int) -> int:
    """Return how many calls give enough tokens after the first ones for their tail."""
    return math.ceil(_LATER_TOKENS / (new_tokens - 1)) if new_tokens > 1 else 0


class TokenTimer:
    """Collects the times of the tokens that a pair's workers generate during one reading."""

    def __init__(self, workers: Sequence[Worker], request: ReadingRequest, cores: int) -> None:
        self._cores = cores
        self._workers, self._request, self._case = workers, request, request.case
        self._calls: list[list[list[Times]]] = [[] for _ in workers]
        self._is_on_one_core = False

    def begin(self) -> None:
        """Drop the tokens of the first call and of the warm-up."""
        for worker in self._workers:
            self._ask(worker, action="token_times")

    def collect(self, plan: TimingPlan, order: Sequence[int]) -> None:
        """Take the timed calls' tokens, and ask for more first tokens if those are too few.

        The sides take turns in this `order`, as they did for the calls.
        """
        self._calls = [self._ask(worker, action="token_times") for worker in self._workers]
        is_on_cpu = self._workers[0].side.suite_settings.ctx == "cpu"
        self._is_on_one_core = is_on_cpu and (plan.alone or self._request.cores is Cores.SHARED)
        now = time.monotonic()
        until = now + min(_MOST_SECONDS, (self._request.deadline - now) / 2)
        while len(self._calls[0]) < tokens.FEWEST_FOR_TAIL and time.monotonic() < until:
            for side in order:
                self._calls[side] += self._ask(self._workers[side], action="generate", tokens=1)

    def values(self, wholes: Sequence[float]) -> list[dict[Metric, float]]:
        """Return each side's metrics, given the seconds of its whole call."""
        values: list[dict[Metric, float]] = [{} for _ in self._workers]
        if not self._calls[0]:
            return values
        calls = [[list(map(self._nanoseconds, call)) for call in side] for side in self._calls]
        firsts, laters = tokens.first_tokens(calls), tokens.later_tokens(calls)
        share = tokens.share_that_fits(firsts, laters, self._case.new_tokens, wholes)
        for metric, tail, by_side in (
            (TIME_TO_FIRST_TOKEN, TAIL_TIME_TO_FIRST_TOKEN, firsts),
            (TIME_PER_TOKEN, TAIL_TIME_PER_TOKEN, laters),
        ):
            for side, latencies in zip(values, by_side, strict=False):
                side[metric] = share * latencies.typical
                if latencies.tail is not None:
                    side[tail] = share * max(latencies.tail, latencies.typical)
        return values

    def _nanoseconds(self, token: Times) -> int:
        """Return a token's time. On one core, that is what free cores would take, as for a call."""
        if not self._is_on_one_core:
            return token.wall
        return max(token.thread, token.process // max(1, self._cores))

    def _ask(self, worker: Worker, **arguments: object) -> list[list[Times]]:
        calls = worker.ask("built_in", self._case.timeout, **arguments)["calls"]
        return [[Times(*token) for token in call] for call in calls]
