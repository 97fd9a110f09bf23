"""From what a survey sampled to the points, failures and skips of a run."""

import math
import statistics
from collections.abc import Callable, Iterable

from msgspec import Struct, structs

from paceline.measure.readings import NOT_FINITE, reported_names
from paceline.measure.sampler import Sampled
from paceline.model.base_units import in_base_unit
from paceline.model.cases import Case
from paceline.model.metrics import FIRST_CALL, FIRST_CALL_FLOOR, THROUGHPUTS, TIME, Metric
from paceline.model.runs import Miss, Point
from paceline.worker import protocol

_DIGITS = 5  # of a time: far finer than any machine repeats, and half the bytes of a float
_RATIO_DIGITS = 6
_DEFINITION_DIGITS = 8


class Findings(Struct):
    points: list[Point] = []
    failures: list[Miss] = []
    skipped: list[Miss] = []


def findings_of(surveyed: Iterable[Sampled], fingerprint: Callable[[Case], str]) -> Findings:
    found = Findings()
    for each in surveyed:
        case, trouble = each.case, each.trouble
        if trouble is not None:
            misses = found.failures if trouble.kind == protocol.RAISED else found.skipped
            misses.append(Miss(case.benchmark, trouble.cause, case.params, version=case.version))
            continue
        duration = each.seconds / max([1, *map(len, each.samples.values())])
        for metric, samples in each.samples.items():
            if metric == FIRST_CALL and not _first_call_stands_out(each):
                continue
            if all(map(math.isfinite, samples)):
                found.points.append(_point(each, metric, fingerprint(case), duration))
                duration = 0.0  # once for a case
            else:
                benchmark, name = reported_names(case, metric)
                found.failures.append(Miss(benchmark, NOT_FINITE, case.params, name, case.version))
    return found


def _first_call_stands_out(sampled: Sampled) -> bool:
    """Otherwise its series would only repeat the time's."""
    if sampled.case.is_built_in_model or sampled.case.program:
        return True
    first, usual = (statistics.median(sampled.samples[each]) for each in (FIRST_CALL, TIME))
    return first > 2 * usual + FIRST_CALL_FLOOR


def with_throughputs(found: Findings, surveyed: Iterable[Sampled]) -> Findings:
    """For the store. They follow from the times, so there is nothing in them to judge."""
    work = {each.case.name: each.case.work for each in surveyed}
    taken = {(point.name, point.metric) for point in found.points}
    rates = [
        Point(
            point.benchmark,
            THROUGHPUTS[kind].name,
            tuple(float(f"{count / sample:.{_DIGITS}g}") for sample in point.samples),
            point.params,
            THROUGHPUTS[kind].unit,
            THROUGHPUTS[kind].better,
            point.level,
            point.version,
            ratio=point.ratio and float(f"{1 / point.ratio:.{_DIGITS}g}"),
            error=point.error,
        )
        for point in found.points
        if point.metric == TIME.name and not point.case
        for kind, count in work[point.name].items()
        if (point.name, THROUGHPUTS[kind].name) not in taken
    ]
    return structs.replace(found, points=[*found.points, *rates])


def _point(sampled: Sampled, metric: Metric, fingerprint: str, duration: float) -> Point:
    case, samples, pace = sampled.case, sampled.samples[metric], None
    benchmark, name = reported_names(case, metric)
    if metric.unit == "s" and not metric.logged_as:
        samples = [float(f"{sample:.{_DIGITS}g}") for sample in samples]
        pace = float(f"{statistics.median(sampled.paces):.3g}") if sampled.paces else None
    ratio, error = sampled.ratios.get(metric, (None, 0.0))
    values, unit = in_base_unit(map(float, samples), metric.unit)
    return Point(
        benchmark,
        name,
        values,
        case.params,
        unit,
        metric.better,
        case.level,
        case.version,
        fingerprint[:_DEFINITION_DIGITS],
        case=case.name if metric.logged_as else "",
        pace=pace,
        implementation=case.implementation if metric == TIME else "",
        thresholds=case.thresholds,
        ratio=ratio and float(f"{ratio:.{_RATIO_DIGITS}g}"),
        error=float(f"{error:.2g}"),
        duration=float(f"{duration:.2g}"),
    )
