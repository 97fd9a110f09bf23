"""Makes the results of `compare --files` from the results that two files hold."""

import re
import statistics
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from msgspec import Struct, structs

from paceline.config.settings import Config
from paceline.formats import records
from paceline.model.cases import Case
from paceline.model.errors import UsageError
from paceline.model.metrics import REPORTED_TIME_FLOOR, TIME
from paceline.model.name_filter import NameFilter
from paceline.model.naming import case_name, normalize_name
from paceline.model.patterns import Acceptance, why_accepted
from paceline.model.results import Failure, Result, Skip, Verdict
from paceline.model.runs import params_key
from paceline.model.units import plural
from paceline.stats.paired.head_vs_base import ChangeRule
from paceline.stats.unpaired.separate_runs import compare_processes

_CaseKey = tuple[str, bytes, str]  # benchmark, params and version
_Metrics = dict[str, list[records.Result]]
_LONG_AGO = datetime.min.replace(tzinfo=UTC)
# The names of metrics that do not depend on the machine's speed. Any other metric may.
_UNTIMED = re.compile(r"alloc|instruction|accuracy|loss|memory|size|graph|bytes$|count$", re.I)


class FileSide(Struct, frozen=True):
    """The results of one file, as one side of a comparison."""

    name: str
    cases: dict[_CaseKey, _Metrics]
    misses: dict[_CaseKey, records.Result]
    commit: str
    machines: frozenset[str]
    notes: tuple[str, ...]


def make_file_side(name: str, results: Sequence[records.Result], selection: NameFilter) -> FileSide:
    """Group a file's selected results by case. Of a file with several commits, take the newest."""
    origins = list({id(result.origin): result.origin for result in results}.values())
    newest = max(reversed(origins), key=lambda each: each.date or each.measured or _LONG_AGO)
    commits = {origin.commit for origin in origins}
    notes = [f"{name} has {len(commits):,} commits; its newest, {newest.commit[:10]}, was judged."]
    cases: dict[_CaseKey, _Metrics] = {}
    misses = {}
    for result in results:
        if result.origin.commit == newest.commit and selection.names(_case_name(result)):
            key = normalize_name(result.benchmark), params_key(result.params), result.version
            if result.failure:
                misses[key] = result
            else:
                cases.setdefault(key, {}).setdefault(normalize_name(result.metric), []).append(
                    result
                )
    for each in (series for metrics in cases.values() for series in metrics.values()):
        if len({_machine_name(result) for result in each}) > 1:
            raise UsageError(f"{name} has {_case_name(each[0])} from several machines; keep one")
    machines = {_machine_name(m[0]) for metrics in cases.values() for m in metrics.values()} - {""}
    return FileSide(
        name, cases, misses, newest.commit, frozenset(machines), tuple(notes * (len(commits) > 1))
    )


def _case_name(result: records.Result) -> str:
    return case_name(result.benchmark, result.params)


def _machine_name(result: records.Result) -> str:
    """Return the machine and variant that a result came from, or "" if its file names neither."""
    origin = result.origin
    return f"{origin.machine or origin.environment.processor} {origin.variant}".strip()


def skipped_cases(base: FileSide, head: FileSide) -> list[Skip]:
    """Return the cases that head skipped and that base has no values for."""
    return [
        Skip(_case_name(miss), miss.failure)
        for key, miss in head.misses.items()
        if miss.skipped and key not in base.cases
    ]


def compare_file_sides(
    base: FileSide, head: FileSide, config: Config, acceptances: Sequence[Acceptance]
) -> Iterator[Result]:
    """Yield a result for each metric of either side: compared, failed, added or removed."""
    family = sum(
        len(base.cases.get(key, {}).keys() & own.keys()) for key, own in head.cases.items()
    )
    for key in {**head.cases, **head.misses, **base.cases, **base.misses}:
        failed = [
            m if (m := side.misses.get(key)) and not m.skipped else None for side in (base, head)
        ]
        if miss := failed[1] or failed[0]:
            failure = Failure(
                "both" if all(failed) else "head" if failed[1] else "base", miss.failure
            )
            result = structs.replace(
                _empty_result(miss, Verdict.FAILED), metric=TIME.name, better="lower"
            )
            yield structs.replace(
                result, failure=failure, reason=failure.cause, blocks=failure.side == "head"
            )
        before, after = base.cases.get(key, {}), head.cases.get(key, {})
        for metric in {**after, **before}:
            if metric in before and metric in after:
                _require_one_unit((base.name, before[metric]), (head.name, after[metric]))
                yield _compare_metric(before[metric], after[metric], config, family, acceptances)
            elif not miss:
                [first, *_] = before.get(metric) or after[metric]
                side, verdict = (
                    ("base", Verdict.REMOVED) if metric in before else ("head", Verdict.ADDED)
                )
                value = statistics.median(first.samples)
                yield structs.replace(_empty_result(first, verdict), **{side: value})


def _require_one_unit(*sides: tuple[str, list[records.Result]]) -> None:
    """Raise a usage error if a metric's results, given by file name, are in different units."""
    found = {r.unit: (name, r) for name, each in sides for r in each}
    if len(found) > 1:
        [(_, result), *_] = found.values()
        units = " and ".join(f"{unit or 'no unit'} in {name}" for unit, (name, _) in found.items())
        what = f"the {result.metric} of {_case_name(result)}"
        raise UsageError(f"{what} has different units, {units}; choose other cases with -k")


def _empty_result(read: records.Result, verdict: Verdict) -> Result:
    """Return a result with this verdict that names a case and a metric, and has no numbers."""
    names = read.benchmark, read.params, read.metric
    return Result(*names, verdict, case=_case_name(read), unit=read.unit, better=read.better)


def _compare_metric(
    before: Sequence[records.Result],
    after: Sequence[records.Result],
    config: Config,
    family: int,
    acceptances: Sequence[Acceptance],
) -> Result:
    """Judge one metric of one case from its results in the two files.

    `family` is the number of metrics that are compared, which share the rate of false blocks.
    """
    first = before[0]
    better = first.better or after[0].better
    own = config.thresholds_of(Case(first.benchmark, first.params))
    threshold = own.get(normalize_name(first.metric), own.get("*", config.threshold))
    rule = ChangeRule(threshold, REPORTED_TIME_FLOOR * (first.unit == "s"), better)
    base, head = ([p for each in side for p in each.by_process()] for side in (before, after))
    untimed = first.unit in ("B", "count") or _UNTIMED.search(first.metric)
    timed = first.unit == "s" or first.unit.endswith("/s") or not untimed
    found = compare_processes(base, head, rule, timed, family)
    verdict, runs, reason, accepted = found.verdict, min(len(base), len(head)), None, None
    if better is None and verdict is not Verdict.UNCHANGED:
        verdict, reason = Verdict.INCONCLUSIVE, "not judged, since it has no direction"
    elif verdict is Verdict.INCONCLUSIVE and abs((found.ratio or 0) - 1) >= threshold:
        processes = plural(runs, "unpaired run")
        reason = (
            f"with {processes} a side, unchanged code may differ by {found.allowance:.0%} or more"
        )
    if verdict is Verdict.REGRESSED:
        accepted = why_accepted(acceptances, [_case_name(first)], first.metric, False, first.unit)
    return structs.replace(
        _empty_result(first, verdict),
        better=better,
        ratio=found.ratio,
        interval=found.interval,
        base=found.base,
        head=found.head,
        threshold=threshold,
        stored_runs=runs,
        blocks=verdict is Verdict.REGRESSED and accepted is None,
        accepted=accepted,
        reason=reason,
    )
