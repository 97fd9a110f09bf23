"""The `show` command: read the stored history of a case."""

from paceline.history.order import in_order
from paceline.history.selection import Selected
from paceline.history.series import series_of
from paceline.model.errors import UsageError
from paceline.model.options import ShowOptions, takes_keywords
from paceline.model.series import Shown
from paceline.model.spelling import composed
from paceline.model.units import plural
from paceline.record.query import dirty_run_notes, explain_empty_result, main_line_of, read_index
from paceline.record.stores import open_store
from paceline.sources.commits import off_line

_MAX_CASES = 30


@takes_keywords(ShowOptions)
def show(options: ShowOptions) -> Shown:
    """Return the stored series of the case named `case`, or else of those that contain the name."""
    case, everything, commit = options.case, options.everything, options.commit
    project_store = open_store(options.path, options.store, options.progress)
    index, wanted = read_index(project_store, options, [case])
    found = {n: composed(e.case) for n, e in enumerate(index.labels) if wanted.admits_label(e)}
    names = [composed(case)] if composed(case) in found.values() else sorted(set(found.values()))
    shown = set(names if everything else names[:_MAX_CASES])

    line, git = main_line_of(project_store, index), project_store.project.git
    ordered = [n for n in in_order(index.runs, line) if wanted.admits_run(index.runs[n])]
    off_main_line = (
        off_line(git, index.commits(), line) if git and not (everything or commit) else set()
    )
    labels = [number for number, name in found.items() if name in shown]
    selected = Selected(
        index, labels, [n for n in ordered if index.runs[n].commit not in off_main_line]
    )
    if not selected.count(selected.runs):  # it was measured only on other branches
        selected.runs, off_main_line = ordered, set()

    notes = dirty_run_notes(selected, wanted)
    if elsewhere := selected.count([n for n in ordered if index.runs[n].commit in off_main_line]):
        notes.append(f"left out {plural(elsewhere, 'result')} off the first-parent line; see --all")
    series = series_of(selected)
    if not series:
        raise UsageError(
            notes[0]
            if notes
            else explain_empty_result(index, wanted, str(project_store.log.address))
        )
    return Shown(tuple(series), len(names) - len(shown), tuple(notes))
