"""The `note` command: a person's words on a commit, which the dashboard's charts show."""

from datetime import UTC, datetime

from msgspec import Struct

from paceline.history import notes
from paceline.model.errors import UsageError, suggestion
from paceline.model.ids import only_match
from paceline.model.progress import Progress
from paceline.model.runs import Annotation
from paceline.model.spelling import contains
from paceline.model.stored import Delivery
from paceline.model.texts import storable
from paceline.record.stores import Location, open_store
from paceline.sources.authors import current_user
from paceline.sources.revisions import Revisions
from paceline.store import files
from paceline.store.index import Index, open_index
from paceline.store.store import ProjectStore

MOST_CHARACTERS = 2_000
_SHORTEST_ID = 4


class Note(Struct, frozen=True):
    id: str
    commit: str
    text: str
    case: str
    testbed: str
    by: str
    date: datetime


def _note(identity: str, a: Annotation) -> Note:
    return Note(identity, a.target, a.text, a.case, a.testbed, a.by, a.date)


def _standing(opened: ProjectStore) -> list[Note]:
    annotations = opened.log.annotations(opened.log.list())
    return [_note(*each) for each in notes.standing(annotations).items()]


def list_notes(
    *, path: Location = ".", store: Location | None = None, progress: Progress | None = None
) -> list[Note]:
    """Oldest first."""
    return _standing(open_store(path, store, progress))


def add_note(
    text: str,
    *,
    commit: str | None = None,
    case: str | None = None,
    testbed: str | None = None,
    path: Location = ".",
    store: Location | None = None,
    progress: Progress | None = None,
) -> tuple[Note, Delivery | None]:
    """There is no delivery if the store has that note already."""
    text, case, testbed = (storable((each or "").strip()) for each in (text, case, testbed))
    if not 0 < len(text) <= MOST_CHARACTERS:
        raise UsageError(f"a note has 1 to {MOST_CHARACTERS:,} characters, not {len(text):,}")
    opened = open_store(path, store, progress)
    index = open_index(opened.log)
    _require_known(index, case, testbed)
    target = _commit(opened, index, commit)
    for note in _standing(opened):
        if (note.commit, note.text, note.case, note.testbed) == (target, text, case, testbed):
            return note, None
    by = current_user(opened.project.git)
    annotation = Annotation(1, notes.NOTE, datetime.now(UTC), target, text, by, testbed, case)
    record = files.pack(annotation)
    return _note(record.id, annotation), opened.log.add([record])


def _require_known(index: Index, case: str, testbed: str) -> None:
    """A misspelt note would never be shown."""
    testbeds = sorted({run.testbed for run in index.runs.values()})
    if testbed and testbed not in testbeds:
        way_out = suggestion(testbed, testbeds, "`paceline store list` shows the testbeds")
        raise UsageError(f"the store has no testbed {testbed!r}; {way_out}")
    if case and not any(contains(label.case.lower(), case.lower()) for label in index.labels):
        names = {label.benchmark for label in index.labels}
        way_out = suggestion(case, names, "leave -k out for a note on every chart")
        raise UsageError(f"no stored case has {case!r} in its name; {way_out}")


def _commit(opened: ProjectStore, index: Index, typed: str | None) -> str:
    git = opened.project.git
    typed = "HEAD" if typed is None else typed.strip()
    if git and (found := git.commit_of(typed)):
        return found
    stored = index.commits()
    matches = [c for c in stored if len(typed) >= _SHORTEST_ID and c.startswith(typed.lower())]
    if len(matches) == 1:
        return matches[0]
    if git and not matches:
        return Revisions(git, opened.log.progress).resolve(typed)
    problem = "several measured commits start" if matches else "no measured commit starts"
    raise UsageError(f"{problem} with {typed!r}; give --commit a hash from `paceline store list`")


def remove_note(
    identity: str,
    *,
    path: Location = ".",
    store: Location | None = None,
    progress: Progress | None = None,
) -> tuple[Note, Delivery]:
    """`identity` is an id or its start."""
    opened, start = open_store(path, store, progress), identity.strip().lower()
    found = [n for n in _standing(opened) if len(start) >= _SHORTEST_ID and n.id.startswith(start)]
    note = only_match(found, "note", identity, "note --list")
    by = current_user(opened.project.git)
    removal = Annotation(1, notes.REMOVAL, datetime.now(UTC), note.id, by=by)
    return note, opened.log.add([files.pack(removal)])
