"""Measures for `paceline check`: every case once, then the suspects again in fresh processes."""

from collections.abc import Collection, Sequence

from msgspec import structs

from paceline.cases.definitions import definitions_on
from paceline.config.settings import Config
from paceline.gate.stored_baselines import StoredBaselines
from paceline.history import checks
from paceline.history.baselines import (
    StoredPoint,
    failing_series,
    group_by_series,
    keep_one_definition,
    older_anchor,
    removed_points,
)
from paceline.history.checks import CheckedPoint
from paceline.measure.points import RunContents, with_throughputs
from paceline.measure.sampler import CaseSamples
from paceline.measure.single_side import SingleSideRun
from paceline.measure.verdict import apply_blocking_rules, apply_bound_to_unpaired
from paceline.model.cases import Case, Selection
from paceline.model.errors import BudgetEnded, MeasurementError
from paceline.model.metrics import TIME
from paceline.model.patterns import Acceptance
from paceline.model.results import Edit, Gap, Result, Verdict, unseen_note
from paceline.model.runs import Point, SeriesKey, series_key
from paceline.sources.trees import Tree

_CONFIRMING_RUNS = 2
_FIRST_SHARE = 0.7  # of the budget, after which each run takes one sample


class BaselineCheck:
    """Samples one side, and judges each series against its stored baseline."""

    def __init__(
        self,
        run: SingleSideRun,
        baselines: StoredBaselines,
        config: Config,
        selection: Selection,
        acceptances: Sequence[Acceptance],
    ) -> None:
        """`config` is that of the baseline, with the command line's settings."""
        self._run, self._baselines, self._config = run, baselines, config
        self._selection, self._acceptances = selection, acceptances
        self._cases = {each.case.name: each for each in run.selected(is_strict=True)}
        self._past = group_by_series(baselines.runs)
        self._anchors: dict[str, dict[SeriesKey, list[StoredPoint]]] = {}
        self._series: dict[SeriesKey, CheckedPoint] = {}
        self._found = RunContents()

    def measure(self) -> None:
        """Sample and judge every selected case, then sample the suspects up to twice more."""
        run, count, cases = self._run, self._config.samples, [*self._cases.values()]
        sampler = run.make_sampler(_FIRST_SHARE * run.seconds_left())
        run.sample(sampler, cases, count)
        self._found = run.findings(cases)
        times = {p.name: p.value for p in self._found.points if p.metric == TIME.name}
        for point in self._found.points:
            if series_key(point) in self._past:
                self._series[series_key(point)] = self._start_series(
                    point, times.get(point.name, 0.0)
                )
        self._add_run(self._found.points)
        for _ in range(_CONFIRMING_RUNS):
            suspects = [
                series.point for key, series in self._series.items() if self._is_suspect(key)
            ]
            names = {point.case or point.name for point in suspects}
            again = [
                CaseSamples(each.case, calibration=each.calibration)
                for each in map(self._cases.__getitem__, names)
            ]
            if again:
                run.sample(sampler, again, count, "again, to confirm")
                points = run.findings(again).points
                self._add_run([p for p in points if self._is_suspect(series_key(p))])

    def by_base_definition(self, base: Tree, names: Collection[str]) -> list[Result]:
        """Measure the named cases, which head has edited or dropped, by base's definitions.

        This overwrites head's benchmark files.
        """
        selection = structs.replace(self._selection, keywords=tuple(names), regexes=())
        try:
            run = self._run.with_suite_of(base, selection)
            again = BaselineCheck(run, self._baselines, self._config, selection, self._acceptances)
        except MeasurementError:  # base has no such case, as when its series was only logged
            return []
        except BudgetEnded:
            return [checks.unmeasured_result(Case(name), TIME) for name in names]
        again.measure()
        # A definition that no longer runs on head has no say.
        return [each for each in again.results() if each.case in names and not each.failure]

    def _is_suspect(self, key: SeriesKey) -> bool:
        """Return whether a series seems to have changed, or to be worse than the bound."""
        series = self._series.get(key)
        return series is not None and (
            series.is_suspect or self._bounded_result(series).gap is not None
        )

    def _bounded_result(self, series: CheckedPoint) -> Result:
        """Return the result for a series so far, checked against the bound for a pass."""
        result = checks.judged_result(series, checks.acceptance_of(series.point, self._acceptances))
        pace = series.judgement.pace_ratio
        return apply_bound_to_unpaired(result, self._config.bound, self._acceptances, pace)

    def _add_run(self, points: Sequence[Point]) -> None:
        """Judge each series that has a baseline again, with its point from one more run."""
        for point in points:
            if (key := series_key(point)) in self._series:
                self._series[key] = self._series[key].with_run(point, family=len(self._series))

    def _start_series(self, point: Point, time: float) -> CheckedPoint:
        """Gather the stored points and the rule by which a new point is judged.

        `time` is the wall time of its case.
        """
        key = series_key(point)
        past = keep_one_definition(self._past[key], point.definition)
        case = self._cases[point.case or point.name].case
        if past[-1].point.definition:  # use the baseline's settings, as with the config
            point = structs.replace(point, better=past[-1].point.better or point.better)
            case = structs.replace(case, thresholds=past[-1].point.thresholds)
        thresholds = {"*": self._config.threshold, **self._config.thresholds_of(case)}
        anchor = older_anchor(past)
        if anchor and anchor not in self._anchors:
            self._anchors[anchor] = group_by_series(self._baselines.anchored_at(anchor))
        older = self._anchors[anchor].get(key, []) if anchor else []
        return CheckedPoint(point, past, older, checks.rule_for(point, thresholds, time))

    def results(self) -> list[Result]:
        """Return a result for each metric that was measured, failed, was not reached or is gone."""
        results = apply_blocking_rules([self._result_for(point) for point in self._found.points])
        before = failing_series(self._baselines.runs)
        details = {name: each.failure.detail for name, each in self._cases.items() if each.failure}
        results += [
            checks.failed_result(
                miss, details.get(miss.name, ""), (miss.name, miss.metric) in before
            )
            for miss in self._found.failures
        ]
        results += [
            checks.unmeasured_result(each.case, metric)
            for each in self._cases.values()
            for metric in each.unmeasured_metrics()
        ]
        return results + [
            checks.result_without_comparison(point, Verdict.REMOVED)
            for point in self._removed_points()
        ]

    def _result_for(self, point: Point) -> Result:
        """Return the final result for a measured point, which may have no baseline."""
        series = self._series.get(series_key(point))
        if series is None and self._past:
            return checks.result_without_comparison(point, Verdict.ADDED)
        if series is None:
            blank = checks.result_without_comparison(point, Verdict.INCONCLUSIVE)
            return structs.replace(blank, gap=Gap.NO_BASELINE)
        result = self._bounded_result(series)
        gaps = self._cases[result.case].unseen.items()
        unseen = next((what for metric, what in gaps if metric.name == point.metric), None)
        if series.is_suspect and len(series.judgements) <= _CONFIRMING_RUNS:
            gap = Gap.SUSPECT if result.blocks else None
            return checks.as_inconclusive(result, gap, "it could not be measured again in time")
        if unseen and result.verdict is not Verdict.REGRESSED:
            return checks.as_inconclusive(result, Gap.UNSEEN, unseen_note(unseen))
        return result

    def _removed_points(self) -> list[Point]:
        """Return the baseline's points that the selection covers and that head no longer gives."""
        listing, found = self._run.listing, self._found
        ran = {name for name, each in self._cases.items() if each.samples and not each.failure}
        skipped, failed = ({miss.name for miss in part} for part in (found.skipped, found.failures))
        unloaded = tuple(f"{name}." for name in failed)
        definitions = definitions_on(self._run.prepared.side)
        # A program of another tier has not run, so only its definition says which points are its.
        unrun = [
            definitions.fingerprint(c) for c in listing.cases.values() if c.program and not c.file
        ]
        return [
            point
            for point in removed_points(self._baselines.runs, ran, [*map(series_key, found.points)])
            if point.name not in failed
            and not any(each.startswith(point.definition) for each in unrun)
            and not point.benchmark.startswith(unloaded)
            and point.benchmark not in listing.known  # it is in another tier, or of another dtype
            and self._run.tree.config.own_benchmarks
            and (point.case or point.name in skipped or point.name not in listing.cases)
            and self._selection.names(point.case or point.name)
            and self._selection.level in (None, point.level)
        ]

    def edits(self) -> list[Edit]:
        """Return the cases and metrics that head has edited or removed since the baseline."""
        versions = {key[:3]: past[-1].point.version for key, past in self._past.items()}
        edits = [
            Edit(each.point.case or each.point.name, "edited")
            for each in self._series.values()
            if each.edited
        ]
        edits += [
            Edit(point.case or point.name, "edited", "a new version")
            for point in self._found.points
            if (key := series_key(point)) not in self._past
            and versions.get(key[:3], key.version) != key.version
        ]
        edits += [
            Edit(p.case, "removed", f"its metric {p.metric}") if p.case else Edit(p.name, "removed")
            for p in self._removed_points()
        ]
        return list(dict.fromkeys(edits))

    def to_store(self, commit: str) -> RunContents:
        """Return the points to store for this commit, with their throughputs.

        Each point names its anchor, so that later checks find that commit however old it has
        become.
        """

        def with_anchor(point: Point) -> Point:
            series = self._series.get(series_key(point))
            if series is None:
                return structs.replace(point, anchor=commit)
            moved = series.judgement.verdict is not Verdict.UNCHANGED
            if moved and checks.acceptance_of(point, self._acceptances):
                return structs.replace(point, anchor=commit, accepted=True)
            return structs.replace(point, anchor=checks.anchor_commit(series))

        found = structs.replace(self._found, points=[*map(with_anchor, self._found.points)])
        return with_throughputs(found, self._cases.values())
