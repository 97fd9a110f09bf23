"""The functions that Python programs call, such as `paceline.compare`.

Those that mirror a command take the fields of its record in `model/options.py` as their arguments.
Each imports its use case when it is called, so that reading a store does not load what only
measuring needs.
"""

from collections.abc import Iterable
from typing import Any, SupportsFloat

from paceline.model.explanations import Explanation
from paceline.model.hot_spots import CaseProfile
from paceline.model.listing import CaseList
from paceline.model.option_records import takes_keywords
from paceline.model.options import (
    CheckOptions,
    CompareOptions,
    ExplainOptions,
    HuntOptions,
    ListOptions,
    ProfileOptions,
    QueryOptions,
    RunOptions,
    TimeOptions,
)
from paceline.model.rankings import Ranking
from paceline.model.results import Comparison, Hunt
from paceline.model.steps import Step
from paceline.model.stored import Recording


@takes_keywords(CompareOptions)
def compare(options: CompareOptions) -> Comparison:
    """Measure `head` against `base`, two revisions of the project at `path`, and judge it.

    `head` defaults to the working tree. Without `base`, both sides are the working tree, and they
    differ in their interpreters or environment variables.

    Raises `PacelineError` for wrong input, or when nothing can be measured. If a signal ends the
    measuring, `on_interrupt` is called with the results so far, and the signal's exception is
    raised again. With `explain`, and unless it measures on Ray, `on_verdict` is called with the
    results before their regressions are profiled.
    """
    from paceline.gate.compare import compare

    return compare(options)


@takes_keywords(CheckOptions)
def check(options: CheckOptions) -> Comparison:
    """Measure the working tree at `path`, and judge it against stored runs of its ancestors.

    Raises `PacelineError` for wrong input, or when nothing can be measured.
    """
    from paceline.gate.check import check

    return check(options)


@takes_keywords(HuntOptions)
def hunt(options: HuntOptions) -> Hunt:
    """Search for inputs on which `head` is slower than `base`, which are as for `compare`.

    It searches the `packages` and `suites`, or else the functions that differ. Each finding's
    script is written to `.paceline/findings` in the project at `path`. Raises `PacelineError` for
    wrong input, or when no call works on both sides.
    """
    from paceline.search.hunt import hunt

    return hunt(options)


@takes_keywords(TimeOptions)
def time(options: TimeOptions) -> Ranking:
    """Rank a list of Python `statements` or shell commands, or else the selected cases, by time.

    They run in new processes, in the folder `path`, so `setup` has to import or define all that
    they use. Raises `PacelineError` for wrong input, or when nothing can be timed.
    """
    from paceline.desk.timing import time_candidates

    return time_candidates(options)


@takes_keywords(ExplainOptions)
def explain(options: ExplainOptions) -> Explanation:
    """Profile a case on `base` and `head`, which are as for `compare`, and return what got slower.

    `base` alone may also be an alert's id. Of several selected cases, it takes the one that slowed
    down most. Raises `PacelineError` for wrong input, or when the case does not run on both sides.
    """
    from paceline.nightly.explain_alert import explain_sides_or_alert

    return explain_sides_or_alert(options)


@takes_keywords(ProfileOptions)
def profile(options: ProfileOptions) -> CaseProfile:
    """Profile one case of the project at `path`, and return where its time goes.

    `revision` defaults to the working tree. Of several selected cases, it takes the first. Raises
    `PacelineError` for wrong input, or when the case does not run or cannot be profiled.
    """
    from paceline.desk.profile import profile

    return profile(options)


@takes_keywords(RunOptions)
def run(options: RunOptions) -> Recording:
    """Measure the project at `path`, and store a run for each commit that was measured.

    `revisions` is one revision or a range `A..B`, and defaults to the working tree. Raises
    `PacelineError` for wrong input, or when nothing can be measured.
    """
    from paceline.record.run import run

    return run(options)


@takes_keywords(ListOptions)
def list_cases(options: ListOptions) -> CaseList:
    """Return an object whose `cases` are those that `compare` would select at `path`.

    The project is built first if it cannot be imported otherwise. Raises `PacelineError` for wrong
    input, or when no case is selected.
    """
    from paceline.gate.list_cases import list_cases

    return list_cases(options)


@takes_keywords(QueryOptions)
def query(options: QueryOptions) -> dict[str, Any]:
    """Return stored points, oldest first, as columns for `pandas.DataFrame` or `polars.DataFrame`.

    `store` is a path, `git:BRANCH`, `git:URL#BRANCH` or `s3://BUCKET/PREFIX`, and defaults to the
    store of the project at `path`. Results that are left out are reported through `warnings`.
    """
    from paceline.record.query import query

    return query(options)


def find_changes(values: Iterable[SupportsFloat | None]) -> list[Step]:
    """Return the lasting steps and slow drifts in a series of numbers, given oldest first.

    None, NaN and infinities are gaps, which still count as positions. A step's `index` is its first
    point at the new level. Steps up and down are both returned, however small they are.
    """
    from paceline.history.find_changes import find_changes

    return find_changes(values)
