"""Words the state of a running command: its step, how far that is, and the time left."""

import unicodedata
from dataclasses import dataclass

from paceline.model.progress import UNKNOWN, Forecast
from paceline.model.units import format_duration, format_estimate
from paceline.report.wording import sanitize

# A pace says little until so much of a step has been seen.
_LEAST_SHARE, _LEAST_SECONDS, _LEAST_REPORTS = 0.05, 3.0, 4
_BAR_WIDTH = 20
_LEAST_TITLE = 12  # columns, before a narrow terminal loses the time so far
_LEAST_CROPPED = 7
_LOG_DETAIL = 200


@dataclass
class Status:
    """The current step of a command. Times are those of one monotonic clock."""

    title: str
    began: float
    forecast: Forecast = UNKNOWN
    share: float | None = None
    done: str = ""  # the same in words
    subject: str = ""
    detail: str = ""
    _first: tuple[float, float] | None = None  # the time and the share of the first report
    _reports: int = 0

    def advance(self, share: float, done: str, subject: str, now: float) -> None:
        """Note how much of the step is done, and what it is working on."""
        self._first = self._first or (now, share)
        self._reports += share != self.share
        self.share, self.done, self.subject = min(share, 1.0), done, subject

    def time_left(self, now: float) -> str:
        """Say how long the step will go on, or return an empty string if nothing tells."""
        last, most, elapsed = (
            self.forecast.last_seconds,
            self.forecast.most_seconds,
            now - self.began,
        )
        if last is not None:
            if elapsed >= last:
                return f"longer than last time ({format_duration(last)})"
            return f"about {format_estimate(last - elapsed)} left, going by last time"
        estimate = self._seconds_at_this_pace(now)
        if estimate is not None and (most is None or estimate < most - elapsed):
            return f"about {format_estimate(estimate)} left"
        if most is not None and most > elapsed:
            return f"at most {format_estimate(most - elapsed)} left"
        return ""

    def _seconds_at_this_pace(self, now: float) -> float | None:
        """Extrapolate a steady step. While it stalls, the estimate grows."""
        if not (self.forecast.is_steady and self._first and self.share and self.share < 1):
            return None
        seconds, gained = now - self._first[0], self.share - self._first[1]
        if gained < _LEAST_SHARE or seconds < _LEAST_SECONDS or self._reports < _LEAST_REPORTS:
            return None
        return seconds * (1 - self.share) / gained

    def log_line(self, now: float, wait: str = "") -> str:
        """Return one line for a log. `wait` says what the command has long been waiting for."""
        facts = _joined(", ", self.done, self._so_far(now), self.time_left(now))
        subject, detail = sanitize(self.subject), sanitize(wait or self.detail)
        work = _joined(": ", subject, _cropped(detail, _LOG_DETAIL))
        return _joined(" | ", f"{sanitize(self.title)}: {facts}", work)

    def terminal_lines(self, now: float, width: int, wait: str = "") -> tuple[str, str]:
        """Return two lines of at most `width` columns. The count and the time left go last."""
        title, left = sanitize(self.title), self.time_left(now)
        facts = _joined(", ", self.done, self._so_far(now), left)
        if len(facts) + 2 + min(_columns(title), _LEAST_TITLE) > width:
            facts = _joined(", ", self.done, left.partition(",")[0] or self._so_far(now))
        first = _joined(": ", _cropped(title, width - len(facts) - 2), facts)
        if self.share is not None and _columns(first) + 1 + _BAR_WIDTH <= width:
            first = f"{('━' * int(_BAR_WIDTH * self.share)).ljust(_BAR_WIDTH, '─')} {first}"
        detail = sanitize(wait or self.detail)
        room = max(width - _columns(detail) - 2 * bool(detail), width // 3)
        second = _joined(": ", _cropped(sanitize(self.subject), room), detail)
        return _cropped(first, width), _cropped(second, width)

    def _so_far(self, now: float) -> str:
        return f"{format_duration(round(now - self.began))} so far"


def _joined(separator: str, *parts: str) -> str:
    return separator.join(filter(None, parts))


def _columns(text: str) -> int:
    """Return how many columns of a terminal the text takes at most."""
    return sum(1 + (unicodedata.east_asian_width(letter) in "WF") for letter in text)


def _cropped(text: str, width: int) -> str:
    """Cut a text to `width` columns and end it with dots, or drop it if too little would stay."""
    if _columns(text) <= width:
        return text
    text = text[: width - 3] if width >= _LEAST_CROPPED else ""
    while text and _columns(text) > width - 3:
        text = text[:-1]
    return text and f"{text}..."
