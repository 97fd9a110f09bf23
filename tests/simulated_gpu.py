"""An asynchronous GPU for tests, with a queue, a cache and errors that last.

It runs on any clock: a simulated one for tests in milliseconds, or the real one inside a worker.
It needs only the standard library, so that a benchmark file can import it.
"""

import random
import time

from paceline.worker import devices
from paceline.worker.gpu_timing import GpuError

LAUNCH_NS, WAIT_NS, EVENT_NS, CLEARING_NS = 6_000, 8_000, 1_000, 40_000
SWITCH_NS = 300_000
QUEUE_LENGTH = 1024


class SimulatedClock:
    def __init__(self):
        self.now = 0

    def __call__(self):
        return self.now

    def spend(self, nanoseconds):
        self.now += max(0, int(nanoseconds))


class RealClock:
    def __call__(self):
        return time.perf_counter_ns()

    def spend(self, nanoseconds):
        until = self() + nanoseconds
        while self() < until:  # CUDA's waits spin too
            pass


class SimulatedGpu:
    """Work starts when the host has queued it and all earlier work is done."""

    can_time = True

    def __init__(self, clock):
        self.clock, self._rng = clock, random.Random(0)
        self.jitter = 0.0  # of a kernel's time, as a share
        self._ends, self._spans, self._cached = [0], {}, set()
        self._error = None
        self._is_switched_out = False
        self.waits = 0

    @property
    def is_idle(self):
        return self._ends[-1] <= self.clock()

    def launch(self, nanoseconds, reads=None, cold_ns=0, host_ns=LAUNCH_NS):
        """Queue a kernel, which takes `cold_ns` more unless what it `reads` is in the cache."""
        self.clock.spend(host_ns)
        self._queue(
            self._rng.gauss(1, self.jitter) * nanoseconds + cold_ns * (reads not in self._cached)
        )
        self._cached.add(reads)

    def launch_faulty(self):
        """Queue a kernel whose error shows at the next wait, and at everything after that."""
        self._error = self._error or "queued"

    def run_other_process(self):
        self._is_switched_out, self._cached = True, set()

    def _queue(self, nanoseconds):
        if self._error == "seen":
            raise GpuError("an illegal memory access was encountered")
        if len(self._ends) > QUEUE_LENGTH:
            self.clock.spend(self._ends.pop(0) - self.clock())
        start = max(self._ends[-1], self.clock()) + SWITCH_NS * self._is_switched_out
        self._is_switched_out = False
        self._ends.append(start + nanoseconds)
        return self._ends[-1]

    def wait(self):
        self.waits += 1
        self.clock.spend(max(0, self._ends[-1] - self.clock()) + WAIT_NS)
        if self._error:
            self._error = "seen"
            raise GpuError("an illegal memory access was encountered")

    def hold(self, nanoseconds):
        self._queue(nanoseconds)

    def clear_cache(self):
        self._cached = set()
        self._queue(CLEARING_NS)

    def begin(self, span):
        self._spans[span] = [self._queue(0)]

    def end(self, span):
        self._spans[span].append(self._queue(EVENT_NS))

    def has_begun(self, span):
        return self._spans[span][0] <= self.clock()

    def nanoseconds(self, span):
        start, end = self._spans[span]
        assert end <= self.clock(), "an event cannot be read before it is reached"
        return end - start


def install():
    """Give this worker a simulated GPU on the real clock, and return it."""
    gpu = SimulatedGpu(RealClock())
    devices.started_gpus = lambda: [gpu]
    return gpu
