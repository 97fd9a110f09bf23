"""The measuring of a check: every case once, then its suspects again, in fresh processes."""

from collections.abc import Collection, Sequence

from msgspec import structs

from paceline.cases.definitions import definitions_on
from paceline.config.settings import Config
from paceline.gate.stored_baselines import Baselines
from paceline.history import checks
from paceline.history.baselines import (
    Past,
    by_series,
    failing,
    for_definition,
    older_anchor,
    removed,
)
from paceline.history.checks import Held
from paceline.measure.points import Findings, with_throughputs
from paceline.measure.sampler import Sampled
from paceline.measure.single_side import SingleSideRun
from paceline.measure.verdict import bounded_unpaired, excusing_cpu_time
from paceline.model.cases import Case, Selection
from paceline.model.errors import BudgetEnded, MeasurementError
from paceline.model.metrics import PEAK_MEMORY, TIME
from paceline.model.patterns import Acceptance
from paceline.model.results import Edit, Gap, Result, Verdict, unseen_note
from paceline.model.runs import Point, SeriesKey, series_key
from paceline.sources.trees import Tree

_CONFIRMING_RUNS = 2
_FIRST_SHARE = 0.7  # of the budget, after which each run takes one sample


class Checking:
    def __init__(
        self,
        surveyor: SingleSideRun,
        baselines: Baselines,
        config: Config,
        selection: Selection,
        acceptances: Sequence[Acceptance],
    ) -> None:
        """`config` is that of the baseline, with the command line's settings."""
        self._surveyor, self._baselines, self._config = surveyor, baselines, config
        self._selection, self._acceptances = selection, acceptances
        self._cases = {each.case.name: each for each in surveyor.selected()}
        self._past = by_series(baselines.runs)
        self._anchors: dict[str, dict[SeriesKey, list[Past]]] = {}
        self._held: dict[SeriesKey, Held] = {}
        self._found = Findings()

    def measure(self) -> None:
        surveyor, count, cases = self._surveyor, self._config.samples, [*self._cases.values()]
        survey = surveyor.survey(_FIRST_SHARE * surveyor.seconds_left())
        surveyor.sample(survey, cases, count)
        self._found = surveyor.findings(cases)
        times = {p.name: p.value for p in self._found.points if p.metric == TIME.name}
        for point in self._found.points:
            if series_key(point) in self._past:
                self._held[series_key(point)] = self._hold(point, times.get(point.name, 0.0))
        self._judge(self._found.points)
        for _ in range(_CONFIRMING_RUNS):
            suspects = [held.point for key, held in self._held.items() if self._is_suspect(key)]
            names = {point.case or point.name for point in suspects}
            again = [
                Sampled(each.case, plan=each.plan) for each in map(self._cases.__getitem__, names)
            ]
            if again:
                surveyor.sample(survey, again, count, "again, to confirm")
                points = surveyor.findings(again).points
                self._judge([p for p in points if self._is_suspect(series_key(p))])

    def by_base_definition(self, base: Tree, names: Collection[str]) -> list[Result]:
        """Of the cases that head has edited or dropped. It overwrites head's benchmark files."""
        selection = structs.replace(self._selection, keywords=tuple(names))
        try:
            surveyor = self._surveyor.with_suite_of(base, selection)
            again = Checking(surveyor, self._baselines, self._config, selection, self._acceptances)
        except MeasurementError:  # base has no such case, as when its series was only logged
            return []
        except BudgetEnded:
            return [checks.unmeasured(Case(name), TIME) for name in names]
        again.measure()
        # A definition that no longer runs on head has no say.
        return [each for each in again.results() if each.case in names and not each.failure]

    def _is_suspect(self, key: SeriesKey) -> bool:
        held = self._held.get(key)
        return held is not None and (held.is_suspect or self._bounded(held).gap is not None)

    def _bounded(self, held: Held) -> Result:
        result = checks.judged(held, checks.acceptance_of(held.point, self._acceptances))
        pace = held.judgement.pace_ratio
        return bounded_unpaired(result, self._config.bound, self._acceptances, pace)

    def _judge(self, points: Sequence[Point]) -> None:
        for point in points:
            if (key := series_key(point)) in self._held:
                self._held[key] = self._held[key].with_run(point, family=len(self._held))

    def _hold(self, point: Point, time: float) -> Held:
        key = series_key(point)
        past = for_definition(self._past[key], point.definition)
        case = self._cases[point.case or point.name].case
        if past[-1].point.definition:  # the baseline's own terms, as with the config
            point = structs.replace(point, better=past[-1].point.better or point.better)
            case = structs.replace(case, thresholds=past[-1].point.thresholds)
        thresholds = {"*": self._config.threshold, **self._config.thresholds_of(case)}
        anchor = older_anchor(past)
        if anchor and anchor not in self._anchors:
            self._anchors[anchor] = by_series(self._baselines.anchored_at(anchor))
        older = self._anchors[anchor].get(key, []) if anchor else []
        return Held(point, past, older, checks.rule_for(point, thresholds, time))

    def results(self) -> list[Result]:
        results = excusing_cpu_time([self._result(point) for point in self._found.points])
        before = failing(self._baselines.runs)
        details = {name: each.trouble.detail for name, each in self._cases.items() if each.trouble}
        results += [
            checks.failed(miss, details.get(miss.name, ""), (miss.name, miss.metric) in before)
            for miss in self._found.failures
        ]
        results += [
            checks.unmeasured(each.case, metric)
            for each in self._cases.values()
            for metric in each.unreached()
        ]
        return results + [checks.unjudged(point, Verdict.REMOVED) for point in self._removed()]

    def _result(self, point: Point) -> Result:
        held = self._held.get(series_key(point))
        if held is None and self._past:
            return checks.unjudged(point, Verdict.ADDED)
        if held is None:
            blank = checks.unjudged(point, Verdict.INCONCLUSIVE)
            return structs.replace(blank, gap=Gap.NO_BASELINE)
        result = self._bounded(held)
        unseen = self._cases[result.case].unseen if point.metric == PEAK_MEMORY.name else None
        if held.is_suspect and len(held.judgements) <= _CONFIRMING_RUNS:
            gap = Gap.SUSPECT if result.blocks else None
            return checks.undecided(result, gap, "it could not be measured again in time")
        if unseen and result.verdict is not Verdict.REGRESSED:
            return checks.undecided(result, Gap.UNSEEN, unseen_note(unseen))
        return result

    def _removed(self) -> list[Point]:
        listing, found = self._surveyor.listing, self._found
        ran = {name for name, each in self._cases.items() if each.samples and not each.trouble}
        skipped, failed = ({miss.name for miss in part} for part in (found.skipped, found.failures))
        unloaded = tuple(f"{name}." for name in failed)
        definitions = definitions_on(self._surveyor.prepared.side)
        # A program of another tier has not run, so only its definition says which points are its.
        unrun = [
            definitions.fingerprint(c) for c in listing.cases.values() if c.program and not c.file
        ]
        return [
            point
            for point in removed(self._baselines.runs, ran, [*map(series_key, found.points)])
            if point.name not in failed
            and not any(each.startswith(point.definition) for each in unrun)
            and not point.benchmark.startswith(unloaded)
            and point.benchmark not in listing.known  # it is in another tier, or of another dtype
            and self._surveyor.tree.config.own_benchmarks
            and (point.case or point.name in skipped or point.name not in listing.cases)
            and self._selection.names(point.case or point.name)
            and self._selection.level in (None, point.level)
        ]

    def edits(self) -> list[Edit]:
        versions = {key[:3]: past[-1].point.version for key, past in self._past.items()}
        edits = [
            Edit(h.point.case or h.point.name, "edited") for h in self._held.values() if h.edited
        ]
        edits += [
            Edit(point.case or point.name, "edited", "a new version")
            for point in self._found.points
            if (key := series_key(point)) not in self._past
            and versions.get(key[:3], key.version) != key.version
        ]
        edits += [
            Edit(p.case, "removed", f"its metric {p.metric}") if p.case else Edit(p.name, "removed")
            for p in self._removed()
        ]
        return list(dict.fromkeys(edits))

    def to_store(self, commit: str) -> Findings:
        """Each point names its anchor, which later checks find there however old it has become."""

        def anchored(point: Point) -> Point:
            held = self._held.get(series_key(point))
            if held is None:
                return structs.replace(point, anchor=commit)
            moved = held.judgement.verdict is not Verdict.UNCHANGED
            if moved and checks.acceptance_of(point, self._acceptances):
                return structs.replace(point, anchor=commit, accepted=True)
            return structs.replace(point, anchor=checks.anchor_commit(held))

        found = structs.replace(self._found, points=[*map(anchored, self._found.points)])
        return with_throughputs(found, self._cases.values())
