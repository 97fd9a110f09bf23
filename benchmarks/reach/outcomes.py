"""What a tool said about a change, and how often it was right."""

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Outcome:
    blocked: bool
    seconds: float
    verdicts: Mapping[str, str]
    """The verdict on time, by case."""
    blamed: Sequence[str]
    """The cases that regressed on any metric."""
    raw: Any = field(repr=False)
    undecided: bool = False
    """The tool neither passed nor blocked the change, as Paceline's exit code 3 says."""


@dataclass(frozen=True)
class Trial:
    group: str
    planted: Mapping[str, int]
    outcome: Outcome

    def caught(self, case: str) -> bool:
        return self.outcome.blocked and self.outcome.verdicts[case] == "regressed"

    @property
    def innocents(self) -> list[str]:
        return [case for case in self.outcome.verdicts if case not in self.planted]

    def describe(self) -> str:
        outcome = self.outcome
        parts = [
            f"{case} +{size}% {'caught' if self.caught(case) else 'MISSED'}"
            for case, size in self.planted.items()
        ]
        parts += [f"{case} BLAMED" for case in outcome.blamed if case not in self.planted]
        parts += [
            f"{case} {verdict}"
            for case, verdict in outcome.verdicts.items()
            if verdict != "unchanged" and case not in outcome.blamed
        ]
        kind = "planted" if self.planted else "harmless"
        decision = "blocked" if outcome.blocked else "exit 3" if outcome.undecided else "passed"
        return f"{self.group} {kind:8} {decision:7} {outcome.seconds:6.1f} s  {', '.join(parts)}"


@dataclass(frozen=True)
class Share:
    count: int
    total: int

    @classmethod
    def of(cls, flags: Sequence[bool]) -> "Share":
        return cls(sum(flags), len(flags))

    def __str__(self) -> str:
        return f"{self.count} of {self.total}"


def false_blocks(trials: Sequence[Trial]) -> Share:
    return Share.of([trial.outcome.blocked for trial in trials if not trial.planted])


def left_undecided(trials: Sequence[Trial]) -> Share:
    return Share.of([trial.outcome.undecided for trial in trials if not trial.planted])


def unchanged(trials: Sequence[Trial]) -> Share:
    harmless = [trial.outcome for trial in trials if not trial.planted]
    return Share.of([v == "unchanged" for outcome in harmless for v in outcome.verdicts.values()])


def caught(trials: Sequence[Trial], size: int) -> Share:
    return Share.of([t.caught(case) for t in trials for case, s in t.planted.items() if s == size])


def innocents_blamed(trials: Sequence[Trial]) -> Share:
    return Share.of([case in t.outcome.blamed for t in trials for case in t.innocents])


def median_seconds(trials: Sequence[Trial]) -> float:
    return statistics.median(trial.outcome.seconds for trial in trials)
