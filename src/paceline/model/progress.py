"""How long operations tell their caller what they are doing."""

import contextlib
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, TypeVar

T = TypeVar("T")


class Forecast(NamedTuple):
    """What is known beforehand about how long a step will take."""

    last_seconds: float | None = None  # that it took the last time
    most_seconds: float | None = None  # after which a budget ends it
    is_steady: bool = False  # its items take similar times, or come in a random order


UNKNOWN, STEADY = Forecast(), Forecast(is_steady=True)


class Progress:
    """Receives reports of progress. This base class shows only warnings; displays override it.

    A display keeps time by itself, so work that blocks only has to say beforehand what it is.
    """

    def stage(self, text: str) -> None:
        """Report that a step, such as a build, has begun, in a line that stays."""

    def announce(self, text: str) -> None:
        """Report news in a line that stays, while the current step goes on."""
        self.stage(text)

    def step(self, text: str, forecast: Forecast = UNKNOWN) -> None:
        """Report that a step has begun, which is worth showing only while it lasts."""

    def measuring(self, decided: int, total: int, case: str) -> None:
        """Report that `case` is about to be measured, with `decided` of `total` cases done."""

    def searching(self, share: float, status: str) -> None:
        """Report that a step which ends at a set time has used this share of it."""

    def detail(self, text: str) -> None:
        """Report where the current step stands, such as the latest line of a build's output."""

    def waiting(self, describe: Callable[[], str]) -> contextlib.AbstractContextManager[None]:
        """Report a wait for the duration of a `with` block, at next to no cost.

        `describe` names the work, such as "the download". It is called only if the wait is long,
        and from any thread.
        """
        return contextlib.nullcontext()

    def idle(self) -> None:
        """Report that nothing goes on until the next step, as while waiting for the user."""

    def warn(self, text: str) -> None:
        """Report that something was left out or postponed, while the work goes on."""
        warnings.warn(text, stacklevel=2)

    def count(self, items: Iterable[T], total: int) -> Iterator[T]:
        """Yield the items, and report how many of the `total` are done."""
        for done, item in enumerate(items):
            self.measuring(done, total, "")
            yield item
