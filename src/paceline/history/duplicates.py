"""Finds the results of an import that are stored already, so that none is added twice."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from typing import TypeVar

from msgspec import structs

from paceline.history.commit_values import make_series_key
from paceline.model.runs import Miss, Point, Run, params_key

_Times = tuple[datetime | None, datetime | None]  # the date, and when it was measured

Draft = tuple[datetime | None, datetime | None, Run]  # with the times that its rows gave, if any
_Key = tuple[object, ...]
R = TypeVar("R", Point, Miss)


def without_stored(drafts: Iterable[Draft], stored: Sequence[Run]) -> Iterator[Draft]:
    """Yield the drafts without the results that `stored` already has. All are of one commit."""
    return _without_matches(drafts, stored, _match_key)


def repeats_retracted(draft: Draft, retracted: Sequence[Run]) -> bool:
    """Return whether a draft has nothing but results that were retracted.

    A draft that corrects any of them is imported whole.
    """
    return bool(retracted) and not any(_without_matches([draft], retracted, _key_with_direction))


def _without_matches(
    drafts: Iterable[Draft], stored: Sequence[Run], key: Callable[[Run, Point | Miss], _Key]
) -> Iterator[Draft]:
    """Yield the drafts without the results that match a stored one by `key` and by their times.

    Each stored result cancels only one row, since a value may really have been measured twice.
    """
    unmatched: dict[_Key, list[_Times]] = {}
    for run in stored:
        results: list[Point | Miss] = [*run.points, *run.failures]
        for result in results:
            unmatched.setdefault(key(run, result), []).append((run.date, run.measured))

    def keep_new(results: Iterable[R], run: Run, given: _Times) -> tuple[R, ...]:
        return tuple(
            r
            for r in results
            if not (unmatched and _remove_match(unmatched.get(key(run, r), []), given))
        )

    for date, measured, run in drafts:
        given = date, measured if run.commit else None
        points, failures = keep_new(run.points, run, given), keep_new(run.failures, run, given)
        if points or failures:
            yield date, measured, structs.replace(run, points=points, failures=failures)


def _match_key(run: Run, result: Point | Miss) -> _Key:
    """Return what two results must share to be the same: testbed, series and value."""
    names = result.benchmark, params_key(result.params), result.metric
    if isinstance(result, Point):
        return (
            run.testbed,
            run.dirty,
            make_series_key(*names, result.unit, result.version),
            result.value,
        )
    return run.testbed, run.dirty, make_series_key(*names, "", "")


def _key_with_direction(run: Run, result: Point | Miss) -> _Key:
    return *_match_key(run, result), isinstance(result, Point) and result.better


def _remove_match(candidates: list[_Times], given: _Times) -> bool:
    """Remove the first candidate that agrees with the times `given`, and return whether one did."""
    for place, times in enumerate(candidates):
        if all(own in (None, other) for own, other in zip(given, times, strict=True)):
            del candidates[place]
            return True
    return False
