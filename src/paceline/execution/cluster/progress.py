"""Carries progress and warnings from the nodes to the command, through a Ray actor.

Neither end waits with `ray.get`. In a task, that would release the node's cores to other jobs
while it waits. In the command, it would turn the exit code after a signal into 1.
"""

import contextlib
import time
from typing import Any, Literal, NamedTuple

from paceline.model.progress import UNKNOWN, Forecast, Progress
from paceline.model.texts import escape_surrogates

_COUNT_INTERVAL_SECONDS, _DETAIL_INTERVAL_SECONDS = 1.0, 5.0
_ANSWER_SECONDS = 5.0  # after which either end goes on without the mailbox's answer
_START_SECONDS = 30.0  # without a sign of any task, after which the user is told why


class Event(NamedTuple):
    """One call of a `Progress` method on a node."""

    part: int  # which of the command's tasks made it, from 1
    kind: Literal["start", "stage", "announce", "step", "detail", "warn", "measuring"]
    text: str = ""
    decided: int = 0
    total: int = 0
    forecast: Forecast = UNKNOWN


class Mailbox:
    """Holds the nodes' events until the command has read them. It runs as a Ray actor."""

    def __init__(self) -> None:
        self._events: list[Event] = []
        self._discarded = 0

    def post(self, event: Event) -> None:
        self._events.append(event)

    def read(self, already_read: int) -> list[Event]:
        """Return the events after the first `already_read`, and discard those before.

        So an answer that comes too late loses nothing: the next call returns its events again.
        """
        del self._events[: already_read - self._discarded]
        self._discarded = already_read
        return self._events


def _wait_for(reference: Any) -> Any:
    """Return the result of a call to the mailbox, or None if it fails or is late."""
    from ray.exceptions import RayError

    with contextlib.suppress(RayError, TimeoutError):
        return reference.future().result(_ANSWER_SECONDS)
    return None


class ProgressSender(Progress):
    """A task's `Progress`, which posts to the mailbox."""

    def __init__(self, mailbox: Any, part: int) -> None:
        self._mailbox, self._part = mailbox, part
        self._last_detail = 0.0
        self._post(Event(part, "start"))

    def stage(self, text: str) -> None:
        self._post(Event(self._part, "stage", escape_surrogates(text)))

    def announce(self, text: str) -> None:
        self._post(Event(self._part, "announce", escape_surrogates(text)))

    def step(self, text: str, forecast: Forecast = UNKNOWN) -> None:
        self._post(Event(self._part, "step", escape_surrogates(text), forecast=forecast))

    def detail(self, text: str) -> None:
        if not text or time.monotonic() - self._last_detail > _DETAIL_INTERVAL_SECONDS:
            self._last_detail = time.monotonic()
            self._post(Event(self._part, "detail", escape_surrogates(text)))

    def warn(self, text: str) -> None:
        self._post(Event(self._part, "warn", escape_surrogates(text)))

    def measuring(self, decided: int, total: int, case: str) -> None:
        if time.monotonic() - self._last_post > _COUNT_INTERVAL_SECONDS:
            self._post(Event(self._part, "measuring", escape_surrogates(case), decided, total))

    def _post(self, event: Event) -> None:
        # Waiting keeps the mailbox's work out of the next measurement, and before the task's end.
        _wait_for(self._mailbox.post.remote(event))
        self._last_post = time.monotonic()


class ProgressReceiver:
    """Starts the mailbox, and shows its events on the command's `Progress`."""

    def __init__(self, progress: Progress) -> None:
        import ray
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        # On the command's own node, the mailbox survives the loss of any other.
        here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=True)
        actor: Any = ray.remote(Mailbox)
        self.mailbox = actor.options(num_cpus=0, scheduling_strategy=here).remote()
        self._progress, self._events_read = progress, 0
        self.expect(parts=0)

    def expect(self, parts: int) -> None:
        """Prepare for the events of a new set of so many tasks."""
        self._parts = parts
        self._counts: dict[int, Event] = {}
        self._start_deadline: float | None = time.monotonic() + _START_SECONDS

    def show_new_events(self) -> None:
        """Pass on the events since the last call, and the total of cases decided."""
        for event in _wait_for(self.mailbox.read.remote(self._events_read)) or ():
            self._events_read += 1
            self._start_deadline = None
            text = f"Part {event.part}: {event.text}" if self._parts > 1 else event.text
            if event.kind == "stage":
                self._progress.stage(text)
            elif event.kind == "announce":
                self._progress.announce(text)
            elif event.kind == "step":
                self._counts.pop(event.part, None)
                self._progress.step(text, event.forecast if self._parts == 1 else UNKNOWN)
            elif event.kind == "detail":
                self._progress.detail(event.text and text)
            elif event.kind == "warn":
                self._progress.warn(text)
            else:
                self._counts.pop(event.part, None)  # a task that starts again counts from zero
                if event.kind == "measuring":
                    self._counts[event.part] = event
        if counts := list(self._counts.values()):
            decided, total = sum(e.decided for e in counts), sum(e.total for e in counts)
            self._progress.measuring(decided, total, counts[-1].text)
        if self._start_deadline is not None and time.monotonic() > self._start_deadline:
            self._start_deadline = None
            self._progress.stage("Waiting for a node to have all its cores free")
