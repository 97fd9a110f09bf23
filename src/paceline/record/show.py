"""The `show` command: read the stored history of a case."""

from paceline.history.order import order_runs
from paceline.history.selection import SelectedResults
from paceline.history.series import build_series
from paceline.model.errors import UsageError
from paceline.model.naming import normalize_name
from paceline.model.option_records import takes_keywords
from paceline.model.options import ShowOptions
from paceline.model.series import ShowResult
from paceline.model.units import plural
from paceline.record.query import dirty_run_notes, explain_empty_result, main_line_of, read_index
from paceline.record.stores import open_store
from paceline.sources.commits import commits_outside_history

_MAX_CASES = 30


@takes_keywords(ShowOptions)
def show(options: ShowOptions) -> ShowResult:
    """Return the stored series of the case named `case`, or else of those that contain the name."""
    case, everything, commit = options.case, options.everything, options.commit
    project_store = open_store(options.path, options.store, options.progress)
    index, wanted = read_index(project_store, options, [case])
    found = {
        n: normalize_name(e.case) for n, e in enumerate(index.labels) if wanted.admits_label(e)
    }
    names = (
        [normalize_name(case)]
        if normalize_name(case) in found.values()
        else sorted(set(found.values()))
    )
    shown = set(names if everything else names[:_MAX_CASES])

    line, git = main_line_of(project_store, index), project_store.project.git
    ordered = [n for n in order_runs(index.runs, line) if wanted.admits_run(index.runs[n])]
    off_main_line = (
        commits_outside_history(git, index.commits(), line)
        if git and not (everything or commit)
        else set()
    )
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
    return ShowResult(tuple(series), len(names) - len(shown), tuple(notes))
