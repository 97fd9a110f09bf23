"""Turns the samples of one side into the points, failures and skips of a run."""

import math
import statistics
from collections.abc import Callable, Iterable

from msgspec import Struct, structs

from paceline.measure.kinds import main_kind
from paceline.measure.readings import NOT_FINITE, reported_names
from paceline.measure.sampler import CaseSamples
from paceline.model.cases import Case
from paceline.model.metrics import THROUGHPUTS, TIME, Metric
from paceline.model.runs import Miss, Point
from paceline.model.units import in_base_unit
from paceline.worker import protocol

_DIGITS = 5  # of a time: far finer than any machine repeats, and half the bytes of a float
_RATIO_DIGITS = 6
_DEFINITION_DIGITS = 8


class RunContents(Struct):
    """The points, failures and skips that make up a run."""

    points: list[Point] = []
    failures: list[Miss] = []
    skipped: list[Miss] = []


def run_contents_of(
    sampled: Iterable[CaseSamples], fingerprint: Callable[[Case], str]
) -> RunContents:
    """Make a point of each sampled metric, and a failure or a skip of each case that did not run.

    `fingerprint` gives the digest of a case's definition.
    """
    found = RunContents()
    for each in sampled:
        case, failure = each.case, each.failure
        if failure is not None:
            misses = found.failures if failure.kind == protocol.RAISED else found.skipped
            misses.append(Miss(case.benchmark, failure.cause, case.params, version=case.version))
            continue
        kind = main_kind(case)
        duration = each.seconds / max([1, *map(len, each.samples.values())])
        for metric, samples in each.samples.items():
            if not kind.is_worth_storing(case, metric, each.samples):
                continue
            if all(map(math.isfinite, samples)):
                found.points.append(_make_point(each, metric, fingerprint(case), duration))
                duration = 0.0  # only a case's first point carries it
            else:
                benchmark, name = reported_names(case, metric)
                found.failures.append(Miss(benchmark, NOT_FINITE, case.params, name, case.version))
    return found


def with_throughputs(found: RunContents, sampled: Iterable[CaseSamples]) -> RunContents:
    """Add a throughput point for each timed case that declares how much work a call does.

    These are only for the store. They follow from the times, so there is nothing in them to judge.
    """
    work = {each.case.name: each.case.work for each in sampled}
    existing = {(point.name, point.metric) for point in found.points}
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
        if (point.name, THROUGHPUTS[kind].name) not in existing
    ]
    return structs.replace(found, points=[*found.points, *rates])


def _make_point(sampled: CaseSamples, metric: Metric, fingerprint: str, duration: float) -> Point:
    """Make the point for one metric of a case, rounded and in its base unit."""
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
