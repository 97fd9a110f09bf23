"""The `show` command: read the stored history of a case."""

import functools
from collections.abc import Sequence

from msgspec import structs

from paceline.config.settings import Config
from paceline.history.grid import History
from paceline.history.grid_builder import build_history, stored_thresholds
from paceline.history.order import order_runs
from paceline.history.selection import Filter, SelectedResults
from paceline.history.series import build_series, with_levels
from paceline.model.errors import UsageError
from paceline.model.naming import normalize_name
from paceline.model.option_records import takes_keywords
from paceline.model.options import ShowOptions
from paceline.model.series import Series, ShowResult
from paceline.model.units import plural
from paceline.record.query import dirty_run_notes, explain_empty_result, main_line_of, read_index
from paceline.record.stores import open_store
from paceline.sources.commits import commits_outside_history
from paceline.store.index import Index

_MAX_CASES = 30


@takes_keywords(ShowOptions)
def show(options: ShowOptions) -> ShowResult:
    """Return the stored series of the case named `case`, or else of all the selected ones."""
    everything, commit = options.everything, options.commit
    cases = options.name_filter()
    if options.case is not None:
        cases = structs.replace(cases, keywords=(options.case,))
    project_store = open_store(options.path, options.store, options.progress)
    index, wanted = read_index(project_store, options, cases)
    found = {
        n: normalize_name(e.case) for n, e in enumerate(index.labels) if wanted.admits_label(e)
    }
    named = set(map(normalize_name, cases.keywords)).intersection(found.values())
    names = sorted(named if named and not cases.regexes else set(found.values()))
    shown = set(names if everything else names[:_MAX_CASES])

    line, git = main_line_of(project_store, index), project_store.project.git
    in_order = order_runs(index.runs, line)
    ordered = [n for n in in_order if wanted.admits_run(index.runs[n])]
    off_line = commits_outside_history(git, index.commits(), line) if git else set()
    off_main_line = set() if everything or commit else off_line
    labels = [number for number, name in found.items() if name in shown]
    selected = SelectedResults(
        index, labels, [n for n in ordered if index.runs[n].commit not in off_main_line]
    )
    if not selected.count(selected.runs):  # it was measured only on other branches
        selected.runs, off_main_line = ordered, set()

    notes = dirty_run_notes(selected, wanted)
    if elsewhere := selected.count([n for n in ordered if index.runs[n].commit in off_main_line]):
        notes.append(f"left out {plural(elsewhere, 'result')} off the first-parent line; see --all")
    series = build_series(selected)
    if not series:
        raise UsageError(
            notes[0]
            if notes
            else explain_empty_result(index, wanted, str(project_store.store.address))
        )
    main_line = [n for n in in_order if index.runs[n].commit not in off_line]
    series = with_levels(series, _history_of(series, index, main_line, project_store.config))
    return ShowResult(tuple(series), len(names) - len(shown), tuple(notes))


def _history_of(
    series: Sequence[Series], index: Index, main_line: Sequence[int], config: Config
) -> History:
    """Return the whole history of these series' cases, whatever part of it was asked for."""
    cases, testbeds = {each.case for each in series}, {each.testbed for each in series}
    usable = filter(lambda n: Filter().admits_run(index.runs[n]), main_line)
    runs = [n for n in usable if index.runs[n].testbed in testbeds]
    labels = [n for n, label in enumerate(index.labels) if label.case in cases]
    results = list(SelectedResults(index, labels, runs).batches())
    return build_history(index, runs, 0, functools.partial(stored_thresholds, config), results)
