"""`show`: the history of a case."""

from paceline.history.order import in_order
from paceline.history.selection import Filter, Selected
from paceline.history.series import series_of
from paceline.model.errors import UsageError
from paceline.model.progress import Progress
from paceline.model.series import Shown
from paceline.model.spelling import composed
from paceline.model.units import plural
from paceline.record.query import left_out, line_of, read_index, why_empty
from paceline.record.stores import Location, open_store
from paceline.sources.commits import off_line

_MOST_CASES = 30


def show(
    case: str,
    *,
    path: Location = ".",
    store: Location | None = None,
    metric: str | None = None,
    level: str | None = None,
    testbed: str | None = None,
    since: str | None = None,
    until: str | None = None,
    commit: str | None = None,
    dirty: bool = False,
    everything: bool = False,
    progress: Progress | None = None,
) -> Shown:
    """The case of that name, or else those with `case` in theirs."""
    opened = open_store(path, store, progress)
    wanted = Filter((case,), metric, level, testbed, dirty=dirty)
    index, wanted = read_index(opened, wanted, since, until, commit)
    found = {n: composed(e.case) for n, e in enumerate(index.labels) if wanted.admits_label(e)}
    names = [composed(case)] if composed(case) in found.values() else sorted(set(found.values()))
    shown = set(names if everything else names[:_MOST_CASES])

    line, git = line_of(opened, index), opened.project.git
    ordered = [n for n in in_order(index.runs, line) if wanted.admits_run(index.runs[n])]
    aside = off_line(git, index.commits(), line) if git and not (everything or commit) else set()
    labels = [number for number, name in found.items() if name in shown]
    selected = Selected(index, labels, [n for n in ordered if index.runs[n].commit not in aside])
    if not selected.count(selected.runs):  # it was measured only on other branches
        selected.runs, aside = ordered, set()

    notes = left_out(selected, wanted)
    if elsewhere := selected.count([n for n in ordered if index.runs[n].commit in aside]):
        notes.append(f"left out {plural(elsewhere, 'result')} off the first-parent line; see --all")
    series = series_of(selected)
    if not series:
        raise UsageError(notes[0] if notes else why_empty(index, wanted, str(opened.log.address)))
    return Shown(tuple(series), len(names) - len(shown), tuple(notes))
